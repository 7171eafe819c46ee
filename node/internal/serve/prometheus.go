package serve

import (
	"net/http"
	"strings"

	"starling/node/internal/report"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func metricsHandler(nodes []Node) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collector(nodes),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// collector reads the nodes at each scrape, so training keeps no second set of counts.
type collector []Node

// Describe sends nothing, since which metrics exist depends on how far a node has come.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, n := range c {
		snapshot := n.Snapshot()
		m := metrics{out, snapshot.Status.ID}
		m.status(snapshot.Status)
		m.swarm(snapshot.Status)
		if snapshot.Last != nil {
			m.round(*snapshot.Last)
		}
		if count := len(snapshot.Evaluations); count > 0 {
			m.heldOut(snapshot.Evaluations[0], snapshot.Evaluations[count-1])
		}
	}
}

// metrics emits one node's figures.
type metrics struct {
	out  chan<- prometheus.Metric
	node string
}

func (m metrics) status(s report.Status) {
	m.emit("info", "What the node runs.", 1, "model", s.Model, "device", s.Device, "precision", s.Precision, "rule", s.Rule, "swarm", s.Swarm)
	m.emit("phase", "What the node is doing.", 1, "phase", string(s.Phase))
	m.emit("rounds_total", "Rounds done, in every run of this home.", float64(s.Round))
	m.emit("memory_planned_bytes", "Memory that the plan allows for.", float64(s.PlannedMemory))
	m.emit("memory_peak_bytes", "Most memory held on the device.", float64(s.PeakMemory))
	counts := map[string]int{}
	for _, warning := range s.Warnings {
		counts[warning.Code]++
	}
	for code, count := range counts {
		m.emit("warnings", "Warnings in force.", float64(count), "code", code)
	}
}

func (m metrics) swarm(s report.Status) {
	m.emit("peers", "Open connections.", float64(s.Peers))
	m.emit("received_bytes_total", "Bytes from peers.", float64(s.BytesIn))
	m.emit("sent_bytes_total", "Bytes to peers.", float64(s.BytesOut))
	m.emit("groups_published_total", "Own groups published.", float64(s.GroupsPublished))
	m.emit("groups_fetched_total", "Own groups that a peer has fetched.", float64(s.GroupsFetched))
	m.emit("given_total", "Times that a peer fetched a group or solution of this node's.", float64(s.Given))
	m.emit("library_questions", "Questions that the library has solutions to.", float64(s.Library.Questions))
	m.emit("library_solved_first", "Those that this node solved before it had a peer's solution.", float64(s.Library.SolvedFirst))
	if s.PeersShare != nil {
		m.emit("training_from_peers_ratio", "Share of the rounds' training that came from peers.", *s.PeersShare)
	}
	m.emit("groups_received_total", "Peers' groups that passed the checks.", float64(s.GroupsReceived))
	m.emit("groups_trained_foreign_total", "Peers' groups trained on.", float64(s.GroupsTrainedForeign))
	m.emit("groups_pooled", "Peers' groups waiting in the pool.", float64(s.GroupsPooled))
	for reason, count := range s.MessagesDropped {
		m.emit("messages_dropped_total", "Peers' messages dropped before they gave a group.", float64(count), "reason", reason)
	}
	for reason, count := range s.GroupsDropped {
		m.emit("groups_dropped_total", "Peers' groups dropped.", float64(count), "reason", reason)
	}
}

func (m metrics) round(r report.Round) {
	m.emit("tokens_total", "Prompt and completion tokens.", float64(r.NumTokens))
	if r.GroupsLocal > 0 {
		m.emit("reward", "Mean reward of the node's own completions in the last round.", r.Reward)
	}
	for name, value := range r.RewardParts {
		m.emit("reward_part", "Mean of a named part of the reward in the last round.", value, "part", name)
	}
	m.emit("reward_seconds", "Wait for rewards in the last round.", r.RewardTime)
	m.emit("entropy", "Entropy of the last round's sampled tokens.", r.Entropy)
	m.emit("loss", "Loss in the last round.", r.Loss)
	m.emit("grad_norm", "Gradient norm in the last round, before clipping.", r.GradNorm)
	m.emit("completion_length_tokens", "Mean completion length in the last round.", r.MeanLength)
	m.emit("round_seconds", "Length of the last round.", r.StepTime)
	m.emit("last_round_timestamp_seconds", "When the last round ended.", float64(r.Time.Unix()))
}

func (m metrics) heldOut(first, latest report.Evaluation) {
	if first.Accuracy != nil && latest.Accuracy != nil {
		m.emit("heldout_start_accuracy", "Held-out accuracy of the starting model.", *first.Accuracy)
		m.emit("heldout_accuracy", "Latest held-out accuracy.", *latest.Accuracy)
	}
	if latest.Reward != nil {
		m.emit("heldout_reward", "Latest mean reward on the held-out questions.", *latest.Reward)
	}
	for task, accuracy := range latest.Tasks {
		m.emit("heldout_task_accuracy", "Latest held-out accuracy by task.", accuracy, "task", task)
	}
}

// emit sends one sample: a counter if its name ends in _total, else a gauge. Labels alternate names and values.
func (m metrics) emit(name, help string, value float64, labels ...string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	named := prometheus.Labels{"node": m.node}
	for i := 0; i < len(labels); i += 2 {
		named[labels[i]] = strings.ToValidUTF8(labels[i+1], "\uFFFD")
	}
	m.out <- prometheus.MustNewConstMetric(prometheus.NewDesc("starling_"+name, help, nil, named), kind, value)
}
