// Package testnet runs a private swarm in one process, over real libp2p on loopback.
package testnet

import (
	"context"
	"errors"
	"slices"
	"time"

	"starling/engine"
	"starling/node/internal/daemon"
	"starling/node/internal/report"
	"starling/node/internal/settings"
)

// Config describes a testnet.
type Config struct {
	Nodes     int
	Listeners int      // the last so many nodes learn from peers alone
	Models    []string // dealt out in turn; the starter if there are none
	Dir       string   // holds the homes node-1, node-2 and so on; empty keeps nothing

	Node  settings.Config // the pattern for every node
	Swarm settings.Swarm  // of which only Trust and NoFilter are used
	// Duration ends the testnet, evaluations included. If it and Node.Rounds are
	// both zero, a limit is chosen that suits the models.
	Duration time.Duration
}

// A Testnet is a swarm whose nodes have met. Call Train once, then Close.
type Testnet struct {
	Nodes []*daemon.Node
	Limit Limit

	makers int // the first so many nodes make groups
}

// Open opens the nodes, and lets them meet.
func Open(ctx context.Context, c Config) (*Testnet, error) {
	if len(c.Models) == 0 {
		c.Models = []string{engine.Starter}
	}
	if c.Listeners >= c.Nodes || c.Node.Local != nil && *c.Node.Local == 0 {
		return nil, settings.Invalidf("every node would only listen, and none would make a group: keep --local above 0, and --listeners below --nodes")
	}
	t := &Testnet{Limit: c.limit(), makers: c.Nodes - c.Listeners}
	if err := t.open(ctx, c); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	t.awaitPeers(ctx)
	return t, nil
}

// Summaries returns what each node has achieved so far.
func (t *Testnet) Summaries() (summaries []report.Summary) {
	for _, n := range t.Nodes {
		summaries = append(summaries, n.Summary())
	}
	return summaries
}

// Close closes the nodes.
func (t *Testnet) Close() (err error) {
	// Later nodes dial earlier ones, and would complain if those left first.
	for _, n := range slices.Backward(t.Nodes) {
		err = errors.Join(err, n.Close())
	}
	return err
}
