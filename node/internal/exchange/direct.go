package exchange

import (
	"context"

	"starling/swarm"
)

// Connect joins exchanges in one process, with no network: each one's Publish
// has reached all the others when it returns. Give them the same Config.Swarm.
// With a frozen Config.Now, the same order of calls gives the same result.
func Connect(members ...*Exchange) {
	for _, x := range members {
		x.Attach(direct{from: x, members: members})
	}
}

type direct struct {
	nowhere
	from    *Exchange
	members []*Exchange
}

func (d direct) Publish(tag, block []byte) error {
	for _, x := range d.members {
		if x != d.from && x.Want(tag) {
			x.Check(context.Background(), swarm.Block{Tag: tag, Data: block, From: d.from.config.Key.ID()})
		}
	}
	return nil
}

// nowhere is the transport of an exchange that has none.
type nowhere struct{}

func (nowhere) Publish(_, _ []byte) error { return nil }
func (nowhere) SetAppetite(float64)       {}
func (nowhere) CatchUp(int)               {}
