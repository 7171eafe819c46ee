// Package api is the HTTP face of one node, or of several in one process: status, pause and
// resume, health, Prometheus metrics, and the dashboard with the snapshots that it draws.
package api

import (
	"encoding/json"
	"net/http"
	"slices"

	"starling/node/internal/dashboard"
	"starling/node/internal/report"
)

// Node is what the API needs of a node. No method waits for training.
type Node interface {
	Status() report.Status
	Snapshot() report.Snapshot
	Pause()
	Resume()
}

type handler struct {
	url   string
	nodes []Node
}

// NewHandler serves nodes, of which there is at least one, to the requests that guard admits. The
// nodes' status gives url as their API.
func NewHandler(url string, guard Guard, nodes ...Node) http.Handler {
	h := handler{url, nodes}
	mux := http.NewServeMux()
	mux.Handle("GET /status", h.choose(h.status))
	mux.Handle("POST /pause", h.choose(h.control(Node.Pause)))
	mux.Handle("POST /resume", h.choose(h.control(Node.Resume)))
	mux.Handle("GET /health", h.choose(health))
	mux.Handle("GET /snapshots", h.choose(h.snapshots))
	mux.Handle("GET /metrics", metricsHandler(nodes))
	mux.Handle("GET /{$}", dashboard.Handler())
	mux.Handle("GET /assets/", dashboard.Handler())
	return guard.protect(mux)
}

// route answers for the nodes that a request is about.
type route func(w http.ResponseWriter, nodes []Node)

// choose gives a route every node, or the one that ?node=ID names.
func (h handler) choose(answer route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id := r.URL.Query().Get("node")
		if id == "" {
			answer(w, h.nodes)
			return
		}
		i := slices.IndexFunc(h.nodes, func(n Node) bool { return n.Status().ID == id })
		if i < 0 {
			refuse(w, http.StatusNotFound, "no node with that ID runs here")
			return
		}
		answer(w, h.nodes[i:i+1])
	}
}

func (h handler) status(w http.ResponseWriter, nodes []Node) {
	reply(w, http.StatusOK, h.complete(nodes[0].Status()))
}

func (h handler) control(action func(Node)) route {
	return func(w http.ResponseWriter, nodes []Node) {
		for _, n := range nodes {
			action(n)
		}
		h.status(w, nodes)
	}
}

func health(w http.ResponseWriter, nodes []Node) {
	if slices.ContainsFunc(nodes, func(n Node) bool { return n.Status().Phase == report.Stopped }) {
		refuse(w, http.StatusServiceUnavailable, "the node has stopped")
		return
	}
	reply(w, http.StatusOK, map[string]bool{"ok": true})
}

func (h handler) snapshots(w http.ResponseWriter, nodes []Node) {
	snapshots := make([]report.Snapshot, len(nodes))
	for i, n := range nodes {
		snapshots[i] = n.Snapshot()
		snapshots[i].Status = h.complete(snapshots[i].Status)
	}
	reply(w, http.StatusOK, map[string]any{"nodes": snapshots})
}

// complete adds the API's URL, and keeps scripts from meeting null where they expect a list.
func (h handler) complete(status report.Status) report.Status {
	status.API = h.url
	status.Addresses = append([]string{}, status.Addresses...)
	status.Warnings = append([]report.Warning{}, status.Warnings...)
	return status
}

// problem is the body of a refusal.
type problem struct {
	Error string `json:"error"`
}

func refuse(w http.ResponseWriter, code int, reason string) { reply(w, code, problem{reason}) }

func reply(w http.ResponseWriter, code int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		refuse(w, http.StatusInternalServerError, err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(append(body, '\n')) // fails only if the client has left
}
