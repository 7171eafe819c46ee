package cli

import (
	"log/slog"
	"testing"

	"starling/node/internal/home"
	"starling/node/internal/serve"
)

func TestTheAPIComesBackOnItsPortIfThatIsFree(t *testing.T) {
	a, dir := &app{log: slog.New(slog.DiscardHandler)}, t.TempDir()
	start := func(c serve.Config) *serve.Server {
		api, err := listenAPI(c, dir)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = api.Close() })
		a.keepPort(api, c, home.At(dir))
		return api
	}
	first := start(serve.Config{})
	_ = start(serve.Config{Address: "127.0.0.1:0"}).Close() // the user's own choice is not kept
	_ = first.Close()
	if again := start(serve.Config{}); again.URL() != first.URL() {
		t.Errorf("it moved from %s to %s", first.URL(), again.URL())
	}
	if beside := start(serve.Config{}); beside.URL() == first.URL() {
		t.Errorf("two have %s", first.URL())
	}
}
