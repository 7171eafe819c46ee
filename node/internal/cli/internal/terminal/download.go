package terminal

import (
	"fmt"
	"log/slog"
	"sync"
	"time"
)

// smallFile is the size under which a download is not worth a mention.
const smallFile = 100_000

// Downloads returns a function to call as files arrive. It draws a bar on a live screen, and
// otherwise logs a line every few seconds. A total of zero or less means an unknown size.
func Downloads(screen *Screen, log *slog.Logger) func(file string, done, total int64) {
	interval := 5 * time.Second
	if screen.Live() {
		interval = 100 * time.Millisecond
	}
	var (
		mu    sync.Mutex
		shown time.Time
	)
	return func(file string, done, total int64) {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case total > 0 && total < smallFile:
			return
		case total > 0 && done >= total:
			screen.Show("")
			log.Info("downloaded", "file", file, "size", Bytes(total))
		case time.Since(shown) < interval:
			return
		case !screen.Live() || total <= 0:
			log.Info("downloading", "file", file, "done", Bytes(done), "size", Bytes(max(total, 0)))
		default:
			screen.Show(fmt.Sprintf("%s  %s  %s of %s", Line(file), Bar(float64(done)/float64(total), 24), Bytes(done), Bytes(total)))
		}
		shown = time.Now()
	}
}
