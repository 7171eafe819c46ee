// Package serve answers HTTP requests: a node's status, dashboard and metrics, and OpenAI's routes.
package serve

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"starling/node/internal/api"
	"starling/node/internal/dashboard"
	"starling/node/internal/home"
	"starling/node/internal/settings"
)

// portFile holds the port that a home's API was last given, so that a dashboard left open finds the next run.
const portFile = "api.port"

// Config says where the HTTP API and the dashboard are served, and to whom.
type Config struct {
	// Address is a HOST:PORT pair. Empty means a port on loopback: the last one of Home if that is free, or else any.
	Address string
	Home    string
	// Token, if set, must come with every request. An Address beyond loopback needs one.
	Token string
	// Hosts are further names that requests may use for this machine, such as a reverse proxy's.
	Hosts []string
	// Log receives the HTTP server's complaints. Nil discards them.
	Log *slog.Logger
}

// A Server is the HTTP API and dashboard of one node, or of several in one process, or the API of a model alone.
type Server struct {
	listener net.Listener
	server   http.Server
	guard    api.Guard
	pages    *dashboard.Pages
	log      *slog.Logger
	url      string
	port     int // to keep for the next run. One that the user chose may be forwarded from outside, and that run may have no token
	homes    []home.Dir
	release  func() error // frees what ServeModel loaded
}

// Listen takes the address, so that a port in use shows before any model is loaded. Requests
// wait until Serve is called.
func Listen(c Config) (*Server, error) {
	address := cmp.Or(c.Address, "127.0.0.1:0")
	bind, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, settings.Invalidf("--api %q must be HOST:PORT, such as 127.0.0.1:7827", address)
	}
	guard := api.Guard{Token: c.Token, Hosts: c.Hosts}
	if c.Token == "" { // the API shows the user's questions, which are no business of the machine's other users
		const root = 0
		guard.Users = []int{os.Geteuid(), root}
	}
	if !bind.IP.IsLoopback() {
		if c.Token == "" {
			return nil, settings.Invalidf("--api %s is open to other machines, so it needs a token: set STARLING_API_TOKEN or --api-token", address)
		}
		guard.AnyAddress = true
		if name, err := os.Hostname(); err == nil {
			guard.Hosts = append([]string{name, name + ".local"}, guard.Hosts...)
		}
	}
	if name, _, _ := net.SplitHostPort(address); name != "" {
		guard.Hosts = append([]string{name}, guard.Hosts...)
	}

	if c.Address == "" {
		_ = home.At(c.Home).ReadJSON(portFile, &bind.Port) // any other will do
	}
	listener, err := net.ListenTCP("tcp", bind)
	if err != nil && c.Address == "" {
		listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: bind.IP})
	}
	if err != nil {
		return nil, fmt.Errorf("cannot serve the API: %w; choose another address with --api", err)
	}
	local := *listener.Addr().(*net.TCPAddr)
	if local.IP.IsUnspecified() {
		local.IP = net.IPv4(127, 0, 0, 1)
	}
	s := &Server{listener: listener, guard: guard, pages: dashboard.NewPages(), url: "http://" + local.String()}
	if c.Address == "" {
		s.port = local.Port
	}
	s.server.ReadTimeout, s.server.WriteTimeout, s.server.IdleTimeout = 10*time.Second, time.Minute, time.Minute
	s.log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	s.server.ConnContext = api.WithUser
	s.server.ErrorLog = slog.NewLogLogger(s.log.Handler(), slog.LevelWarn)
	return s, nil
}

// URL is where the dashboard is, seen from this machine.
func (s *Server) URL() string { return s.url }

// Serve starts answering for one node or more, and leaves the address in their homes for a Remote to find.
// Call it once. It does not block.
func (s *Server) Serve(nodes ...Node) {
	for _, n := range nodes {
		s.homes = append(s.homes, n.Home())
		err := n.Home().WriteJSON(endpointFile, endpoint{endpointVersion, s.url, n.Status().ID, s.guard.Token})
		if err == nil && s.port != 0 {
			err = n.Home().WriteJSON(portFile, s.port)
		}
		if err != nil {
			s.log.Warn("cannot record the API's address, so status, pause and resume may not find this node", "error", err)
		}
	}
	s.start(newHandler(s.url, s.guard, s.pages, nodes...))
}

func (s *Server) start(handler http.Handler) {
	s.server.Handler = handler
	go func() {
		if err := s.server.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, net.ErrClosed) {
			s.server.ErrorLog.Print(err)
		}
	}()
}

// Close gives open dashboards the last figures, stops serving, and takes the address out of the nodes' homes.
func (s *Server) Close() error {
	s.pages.Close()
	err := s.server.Close()
	_ = s.listener.Close() // closed already, unless Serve was never called
	if s.release != nil {
		err = errors.Join(err, s.release())
	}
	for _, dir := range s.homes {
		if e := (endpoint{}); dir.ReadJSON(endpointFile, &e) == nil && e.URL == s.url { // the home may have passed to another node
			err = errors.Join(err, dir.Remove(endpointFile))
		}
	}
	return err
}
