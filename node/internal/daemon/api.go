package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"syscall"
	"time"

	"starling/node/internal/report"

	"starling/node/internal/api"
	"starling/node/internal/dashboard"
	"starling/node/internal/spec"
)

// APIConfig says where the HTTP API and the dashboard are served, and to whom.
type APIConfig struct {
	// Address is a HOST:PORT pair. Empty means a free port on loopback.
	Address string
	// Token, if set, must come with every request. An Address beyond loopback needs one.
	Token string
	// Hosts are further names that requests may use for this machine, such as a reverse proxy's.
	Hosts []string
	// Log receives the HTTP server's complaints. Nil discards them.
	Log *slog.Logger
}

// API is the HTTP API and dashboard of one node, or of several in one process, or the API of a model alone.
type API struct {
	listener net.Listener
	server   http.Server
	guard    api.Guard
	pages    *dashboard.Pages
	url      string
	homes    []string
	release  func() error // frees what ServeModel loaded
}

// ListenAPI takes the address, so that a port in use shows before any model is loaded. Requests
// wait until Serve is called.
func ListenAPI(c APIConfig) (*API, error) {
	address := cmp.Or(c.Address, "127.0.0.1:0")
	bind, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, spec.Invalidf("--api %q must be HOST:PORT, such as 127.0.0.1:7827", address)
	}
	guard := api.Guard{Token: c.Token, Hosts: c.Hosts}
	if !bind.IP.IsLoopback() {
		if c.Token == "" {
			return nil, spec.Invalidf("--api %s is open to other machines, so it needs a token: set STARLING_API_TOKEN or --api-token", address)
		}
		guard.AnyAddress = true
		if name, err := os.Hostname(); err == nil {
			guard.Hosts = append([]string{name, name + ".local"}, guard.Hosts...)
		}
	}
	if name, _, _ := net.SplitHostPort(address); name != "" {
		guard.Hosts = append([]string{name}, guard.Hosts...)
	}

	listener, err := net.ListenTCP("tcp", bind)
	if err != nil {
		return nil, fmt.Errorf("cannot serve the API: %w; choose another address with --api", err)
	}
	local := *listener.Addr().(*net.TCPAddr)
	if local.IP.IsUnspecified() {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	a := &API{listener: listener, guard: guard, pages: dashboard.NewPages(), url: "http://" + local.String()}
	a.server.ReadTimeout, a.server.WriteTimeout, a.server.IdleTimeout = 10*time.Second, time.Minute, time.Minute
	a.server.ErrorLog = slog.NewLogLogger(cmp.Or(c.Log, slog.New(slog.DiscardHandler)).Handler(), slog.LevelWarn)
	return a, nil
}

// URL is where the dashboard is, seen from this machine.
func (a *API) URL() string { return a.url }

// Serve starts answering for nodes, and leaves the address in their homes for a Remote to find.
// Call it once. It does not block.
func (a *API) Serve(nodes ...*Node) error {
	if len(nodes) == 0 {
		return errors.New("the API needs a node to serve")
	}
	all := make([]served, len(nodes))
	for i, n := range nodes {
		all[i] = n
		if home := string(n.home); home != "" {
			endpoint := api.Endpoint{URL: a.url, Node: n.Status().ID, Token: a.guard.Token}
			if err := endpoint.Save(home); err != nil {
				n.log.Warn("cannot record the API's address, so status, pause and resume will not find this node", "error", err)
				continue
			}
			a.homes = append(a.homes, home)
		}
	}
	a.start(newHandler(a.url, a.guard, a.pages, all...))
	return nil
}

func (a *API) start(handler http.Handler) {
	a.server.Handler = handler
	go func() {
		if err := a.server.Serve(a.listener); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			a.server.ErrorLog.Print(err)
		}
	}()
}

// Close gives open dashboards the last figures, stops serving, and takes the address out of the nodes' homes.
func (a *API) Close() error {
	a.pages.Close()
	err := a.server.Close()
	_ = a.listener.Close() // closed already, unless Serve was never called
	if a.release != nil {
		err = errors.Join(err, a.release())
	}
	for _, home := range a.homes {
		err = errors.Join(err, api.RemoveEndpoint(home, a.url))
	}
	return err
}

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
	// The lock is asked first, because a node that was killed leaves its address behind.
	if !Running(r.Home) {
		return status, fmt.Errorf("no node is running in %s; start one with `starling node`, or name its --home", r.Home)
	}
	endpoint, err := api.LoadEndpoint(r.Home)
	if err == nil {
		err = endpoint.Call(ctx, method, path, &status)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) || os.IsTimeout(err) {
		return status, fmt.Errorf("the node in %s is starting or stopping; try again in a moment", r.Home)
	}
	return status, err
}
