package exchange

import (
	"context"

	"starling/swarm"
)

// connect joins exchanges in one process, with no network: each one's Publish
// has reached all the others when it returns. Give them the same Config.Swarm.
// With a frozen Config.Now, the same order of calls gives the same result.
func connect(members ...*Exchange) {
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
			x.Check(context.Background(), swarm.Block{Tag: tag, Data: block, Origin: d.from.config.Key.ID().String()})
		}
	}
	return nil
}
