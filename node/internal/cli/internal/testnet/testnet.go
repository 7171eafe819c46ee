// Package testnet runs a private swarm in one process, over real libp2p on loopback.
package testnet

import (
	"cmp"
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
	Nodes     int      // 4 if zero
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

// Result holds each node's achievement, in order.
type Result struct {
	Nodes []report.Summary `json:"nodes"`
}

// Open opens the nodes, and lets them meet.
func Open(ctx context.Context, c Config) (t *Testnet, err error) {
	c.Nodes = cmp.Or(c.Nodes, 4)
	if len(c.Models) == 0 {
		c.Models = []string{engine.Starter}
	}
	if c.Listeners >= c.Nodes || c.Node.Local != nil && *c.Node.Local == 0 {
		return nil, settings.Invalidf("every node would only listen, and none would make a group: keep --local above 0, and --listeners below --nodes")
	}
	t = &Testnet{Limit: c.limit(), makers: c.Nodes - c.Listeners}
	if t.Nodes, err = c.open(ctx, t.Limit); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	awaitPeers(ctx, t.Nodes)
	return t, nil
}

// Train runs the nodes until the limit is reached or ctx ends. They stay connected afterwards.
func (t *Testnet) Train(ctx context.Context) (result Result, err error) {
	if err := train(ctx, t.Nodes, t.makers, t.Limit.Duration); err != nil {
		return result, err
	}
	for _, n := range t.Nodes {
		result.Nodes = append(result.Nodes, n.Summary())
	}
	return result, nil
}

// Close closes the nodes.
func (t *Testnet) Close() (err error) {
	// Later nodes dial earlier ones, and would complain if those left first.
	for _, n := range slices.Backward(t.Nodes) {
		err = errors.Join(err, n.Close())
	}
	return err
}
