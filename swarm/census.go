package swarm

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"

	"starling/swarm/internal/endpoint"
	"starling/swarm/internal/wire"
)

// A Census is what a sample of members say of their swarm. They may be lying.
type Census struct {
	About     string // the Config.About that most of them have
	Seen      int    // members that answered or were named, without this node
	Estimated int    // with those that were missed
	// Notes holds the Config.Note of each member that answered, by its ID.
	Notes map[string][]byte
}

// Await returns once the node has a neighbour. If ctx ends first, or every address to join has failed and
// one is of another swarm, the error says why in the words of Status.Warnings.
func (s *Swarm) Await(ctx context.Context) error {
	for len(s.peers.All()) == 0 {
		warnings := s.warnings()
		hopeless := 0
		var causes []string
		for _, w := range warnings {
			if strings.HasPrefix(w.Code, "wrong-") {
				hopeless++
			}
			if w.Code != "no-peers" || len(warnings) == 1 {
				causes = append(causes, w.Message)
			}
		}
		onlyJoin := !s.config.Public && !s.config.LAN
		if onlyJoin && hopeless > 0 && len(causes) >= len(s.config.Join) || ctx.Err() != nil || !s.host.Work.Sleep(50*time.Millisecond, nil) {
			return errors.New(cmp.Or(strings.Join(causes, "; "), "no peer is connected"))
		}
	}
	return nil
}

// Census asks some two dozen members who their neighbours are. It returns what it has when ctx ends.
func (s *Swarm) Census(ctx context.Context) Census {
	census := s.finder.Search.TakeCensus(ctx)
	notes := map[string][]byte{}
	for member, hello := range census.Greetings {
		notes[member.String()] = hello.Note
	}
	return Census{About: commonAbout(census.Greetings), Seen: census.Seen(), Estimated: census.Estimate(), Notes: notes}
}

func commonAbout(greetings map[peer.ID]wire.Hello) (about string) {
	votes := map[string]int{}
	for _, hello := range greetings {
		if hello.About != "" && printable(hello.About, maxAboutSize) {
			if votes[hello.About]++; votes[hello.About] > votes[about] {
				about = hello.About
			}
		}
	}
	return about
}

// A Listing is a swarm that chose to be listed. All of it is strangers' text, though printable.
type Listing struct {
	Name    string `json:"name"`
	About   string `json:"about"`
	Members int    `json:"members_listed"` // that list it and answered
	Address string `json:"address"`        // of one of them, fit for Config.Join
}

// Listings looks in the public networks for swarms with Config.List, and returns those that answer before
// ctx ends, the best attended first. The node needs Config.Public. It fails if neither network can be reached.
func (s *Swarm) Listings(ctx context.Context) ([]Listing, error) {
	var mu sync.Mutex
	greetings, addresses := map[string]map[peer.ID]wire.Hello{}, map[string]string{}
	err := s.finder.Listed(ctx, func(hello wire.Hello, info peer.AddrInfo) {
		at, _ := s.host.Link(info.ID)
		addrs := endpoint.Best(info.Addrs)
		if at != nil {
			addrs = append(addrs[:0], at)
		}
		if len(addrs) == 0 || hello.Version != s.host.Version || hello.Swarm != ID(hello.Name, nil) || !printable(hello.Name, maxNameSize) {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		if greetings[hello.Name] == nil {
			greetings[hello.Name], addresses[hello.Name] = map[peer.ID]wire.Hello{}, addrs[0].String()+"/p2p/"+info.ID.String()
		}
		greetings[hello.Name][info.ID] = hello
	})
	listings := []Listing{}
	for name, members := range greetings {
		listings = append(listings, Listing{name, commonAbout(members), len(members), addresses[name]})
	}
	slices.SortFunc(listings, func(a, b Listing) int { return cmp.Or(b.Members-a.Members, strings.Compare(a.Name, b.Name)) })
	return listings, err
}
