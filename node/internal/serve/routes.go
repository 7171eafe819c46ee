package serve

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"starling/node/internal/api"
	"starling/node/internal/dashboard"
	"starling/node/internal/frame"
	"starling/node/internal/home"
	"starling/node/internal/model"
	"starling/node/internal/openai"
	"starling/node/internal/report"
	"starling/node/internal/solutions"
	"starling/swarm"
)

// A Node is what the server needs of one. No method waits for training.
type Node interface {
	Status() report.Status
	Snapshot() report.Snapshot
	Pause()
	Resume()
	Home() home.Dir
	Solutions() solutions.Library
	Served() *model.Served // nil for a seed
}

type handler struct {
	url   string
	nodes []Node
}

// newHandler serves nodes, of which there is at least one, to the requests that guard admits. The
// nodes' status gives url as their API.
func newHandler(url string, guard api.Guard, pages *dashboard.Pages, nodes ...Node) http.Handler {
	h := handler{url, nodes}
	mux := http.NewServeMux()
	mux.Handle("GET /status", h.choose(h.status))
	mux.Handle("POST /pause", h.choose(h.control(Node.Pause)))
	mux.Handle("POST /resume", h.choose(h.control(Node.Resume)))
	mux.Handle("GET /health", h.choose(alive))
	mux.Handle("GET /snapshots", pages.Hold(h.choose(h.snapshots)))
	mux.Handle("GET /solutions", h.choose(exportSolutions))
	mux.Handle("POST /solutions", h.choose(importSolutions))
	mux.Handle("GET /metrics", metricsHandler(nodes))
	var buffers int64 // a seed needs none
	if served := nodes[0].Served(); served != nil {
		buffers = served.Buffers
	}
	openai.Handle(mux, h.models, buffers)
	mux.Handle("GET /{$}", dashboard.Handler())
	mux.Handle("GET /assets/", dashboard.Handler())
	return guard.Protect(mux)
}

// route answers for the nodes that a request is about.
type route func(w http.ResponseWriter, r *http.Request, nodes []Node)

// choose gives a route every node, or the one that ?node=ID names.
func (h handler) choose(answer route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		nodes, err := h.about(r)
		if err != nil {
			api.Refuse(w, r, http.StatusNotFound, err.Error())
			return
		}
		answer(w, r, nodes)
	}
}

func (h handler) about(r *http.Request) ([]Node, error) {
	id := r.URL.Query().Get("node")
	if id == "" {
		return h.nodes, nil
	}
	i := slices.IndexFunc(h.nodes, func(n Node) bool { return n.Status().ID == id })
	if i < 0 {
		return nil, errors.New("no node with that ID runs here")
	}
	return h.nodes[i : i+1], nil
}

func (h handler) models(r *http.Request) ([]openai.Model, error) {
	nodes, err := h.about(r)
	if err != nil {
		return nil, err
	}
	served := nodes[0].Served()
	if served == nil {
		return nil, errors.New("this node is a seed or a teacher, and serves no model")
	}
	// The dashboard names the task of a question that it has shown. A curriculum's further levels have no frames of their own.
	source := r.URL.Query().Get("task")
	task, _, _ := strings.Cut(source, ":")
	for _, name := range []string{task, source} {
		if f, found := frame.Named(served.Frames, name); found {
			served.Frame = f
		}
	}
	return modelsOf(*served), nil
}

func (h handler) status(w http.ResponseWriter, _ *http.Request, nodes []Node) {
	api.Reply(w, http.StatusOK, h.complete(nodes[0].Status()))
}

func (h handler) control(action func(Node)) route {
	return func(w http.ResponseWriter, r *http.Request, nodes []Node) {
		for _, n := range nodes {
			action(n)
		}
		h.status(w, r, nodes)
	}
}

func alive(w http.ResponseWriter, r *http.Request, nodes []Node) {
	if slices.ContainsFunc(nodes, func(n Node) bool { return n.Status().Phase == report.Stopped }) {
		api.Refuse(w, r, http.StatusServiceUnavailable, "the node has stopped")
		return
	}
	api.Reply(w, http.StatusOK, map[string]bool{"ok": true})
}

func (h handler) snapshots(w http.ResponseWriter, _ *http.Request, nodes []Node) {
	snapshots := make([]report.Snapshot, len(nodes))
	for i, n := range nodes {
		snapshots[i] = n.Snapshot()
		snapshots[i].Status = h.complete(snapshots[i].Status)
	}
	api.Reply(w, http.StatusOK, map[string]any{"nodes": snapshots})
}

// complete adds the API's URL, and keeps scripts from meeting null where they expect a list.
func (h handler) complete(status report.Status) report.Status {
	status.API = h.url
	status.Addresses = append([]string{}, status.Addresses...)
	status.Warnings = append([]swarm.Warning{}, status.Warnings...)
	return status
}
