package discover

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"starling/swarm/internal/peers"
	"starling/swarm/internal/wire"
)

const (
	// A census asks this many members whom they know. Each gives 16 neighbours at a time, drawn
	// at random, so it is asked until it names nobody new.
	censusMembers  = 24
	censusRequests = 24
	censusTag      = "census"
	// A neighbour that has only just connected is of no use to a look-up until it has named its protocols.
	censusPause = time.Second / 2
)

// A Census is what some members said.
type Census struct {
	Greetings map[peer.ID]wire.Hello
	// named counts, for each member that was seen, the members that named it.
	named map[peer.ID]int
}

// TakeCensus asks members drawn at random who their neighbours are, until ctx ends or enough have answered.
func (s *Search) TakeCensus(ctx context.Context) Census {
	census, asked := Census{Greetings: map[peer.ID]wire.Hello{}, named: map[peer.ID]int{}}, map[peer.ID]bool{}
	var mu sync.Mutex
	var interviews sync.WaitGroup
	ask := func(info peer.AddrInfo) {
		if asked[info.ID] || len(asked) >= censusMembers {
			return
		}
		asked[info.ID] = true
		interviews.Go(func() {
			hello, known := s.interview(ctx, info)
			mu.Lock()
			defer mu.Unlock()
			if len(known) > 0 {
				census.Greetings[info.ID] = hello
			}
			for p := range known {
				census.named[p]++
			}
		})
	}
	for idle := 0; idle < 3 && len(asked) < censusMembers && ctx.Err() == nil; idle++ {
		before := len(asked)
		// One look-up's results are each other's neighbours, so take only some.
		for _, info := range s.LookUp(ctx) {
			if len(asked) < before+peers.Degree/2 {
				ask(info)
			}
		}
		if len(asked) > before {
			idle = -1
		} else {
			s.host.Work.Sleep(censusPause, nil)
		}
	}
	for _, n := range s.peers.Trusted() {
		ask(peer.AddrInfo{ID: n.Peer})
	}
	interviews.Wait()
	return census
}

// interview returns a member's greeting, and who it and its neighbours are.
func (s *Search) interview(ctx context.Context, info peer.AddrInfo) (wire.Hello, map[peer.ID]bool) {
	s.host.ConnManager().Protect(info.ID, censusTag)
	defer s.host.ConnManager().Unprotect(info.ID, censusTag)
	n := s.peers.Get(info.ID)
	if n == nil {
		if n, _ = s.dial(ctx, info); n == nil {
			return wire.Hello{}, nil
		}
	}
	hello, _ := s.peers.Greeter.Ask(ctx, n.Peer) // it is a member all the same
	known := map[peer.ID]bool{n.Peer: true}
	for range censusRequests {
		before := len(known)
		addrs, _ := peers.Ask(ctx, s.peers.Requests, n, wire.Request{Kind: wire.Peers}, wire.DecodeAddresses)
		for _, addr := range addrs {
			if _, p := peer.SplitAddr(addr); p != "" && len(known) <= peers.Max {
				known[p] = true
			}
		}
		if len(known) == before {
			break
		}
	}
	return hello, known
}

// Seen returns how many members answered or were named.
func (c Census) Seen() int { return len(c.named) }

// Estimate adds the members that nobody named, by the bias-corrected Chao2 estimator: the more that
// were named only once, against those named twice, the more were missed.
func (c Census) Estimate() int {
	var once, twice float64
	for _, times := range c.named {
		switch times {
		case 1:
			once++
		case 2:
			twice++
		}
	}
	lists := float64(max(len(c.Greetings), 1))
	return c.Seen() + int(math.Round((lists-1)/lists*once*(once-1)/(2*(twice+1))))
}
