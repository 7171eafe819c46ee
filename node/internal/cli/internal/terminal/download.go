package terminal

import (
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
)

// smallFile is the size under which a download is not worth a mention.
const smallFile = 100_000

// Downloads returns a function to call as files arrive. It draws a bar on a live screen, and
// otherwise logs a line every few seconds. A total of zero or less means an unknown size.
func Downloads(screen *Screen, log *slog.Logger) func(file string, done, total int64) {
	sometimes := rate.Sometimes{Interval: 5 * time.Second}
	if screen.Live() {
		sometimes.Interval = 100 * time.Millisecond
	}
	return func(file string, done, total int64) {
		switch {
		case total > 0 && total < smallFile:
		case total > 0 && done >= total:
			screen.Show("")
			log.Info("downloaded", "file", file, "size", Bytes(total))
		case !screen.Live() || total <= 0:
			sometimes.Do(func() { log.Info("downloading", "file", file, "done", Bytes(done), "size", Bytes(max(total, 0))) })
		default:
			sometimes.Do(func() {
				screen.Show(fmt.Sprintf("%s  %s  %s of %s", Line(file), Bar(float64(done)/float64(total), 24), Bytes(done), Bytes(total)))
			})
		}
	}
}
