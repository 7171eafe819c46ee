package serve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"syscall"

	"starling/node/internal/api"
	"starling/node/internal/home"
	"starling/node/internal/report"
)

// Remote is the node that another process runs in Home, reached through its API.
type Remote struct {
	Home string
}

// Status asks the node how it is doing.
func (r Remote) Status(ctx context.Context) (report.Status, error) {
	return r.call(ctx, http.MethodGet, "/status")
}

// Pause stops the node's training. It stays in its swarm.
func (r Remote) Pause(ctx context.Context) (report.Status, error) {
	return r.call(ctx, http.MethodPost, "/pause")
}

// Resume undoes Pause.
func (r Remote) Resume(ctx context.Context) (report.Status, error) {
	return r.call(ctx, http.MethodPost, "/resume")
}

func (r Remote) call(ctx context.Context, method, path string) (status report.Status, err error) {
	err = r.reach(func(e api.Endpoint) error { return e.Call(ctx, method, path, &status) })
	return status, err
}

func (r Remote) reach(ask func(api.Endpoint) error) error {
	// The lock is asked first, because a node that was killed leaves its address behind.
	if !home.At(r.Home).Locked() {
		return fmt.Errorf("no node is running in %s; start one with `starling node`, or name its --home", r.Home)
	}
	endpoint, err := api.LoadEndpoint(home.At(r.Home))
	if err == nil {
		err = ask(endpoint)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) || os.IsTimeout(err) {
		return fmt.Errorf("the node in %s is starting or stopping; try again in a moment", r.Home)
	}
	return err
}
