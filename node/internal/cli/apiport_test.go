package cli

import (
	"log/slog"
	"testing"

	"starling/node/internal/daemon"
)

func TestTheAPIComesBackOnItsPortIfThatIsFree(t *testing.T) {
	a, dir := &app{log: slog.New(slog.DiscardHandler)}, t.TempDir()
	start := func(c daemon.APIConfig) *daemon.API {
		api, err := listenAPI(c, dir)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = api.Close() })
		a.keepPort(api, c, dir)
		return api
	}
	first := start(daemon.APIConfig{})
	_ = start(daemon.APIConfig{Address: "127.0.0.1:0"}).Close() // the user's own choice is not kept
	_ = first.Close()
	if again := start(daemon.APIConfig{}); again.URL() != first.URL() {
		t.Errorf("it moved from %s to %s", first.URL(), again.URL())
	}
	if beside := start(daemon.APIConfig{}); beside.URL() == first.URL() {
		t.Errorf("two have %s", first.URL())
	}
}
