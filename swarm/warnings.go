package swarm

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// maxClockOffset is how far a clock may be from its neighbours' unreported.
	maxClockOffset = 10 * time.Minute
	// warnInterval is long enough for a node that is joining to find its first peer.
	warnInterval = 15 * time.Second
)

// warnings holds the current warning about each subject, and logs changes.
type warnings struct {
	log     *slog.Logger
	mu      sync.Mutex
	current map[string]Warning
}

func (w *warnings) set(subject string, warning Warning) {
	w.mu.Lock()
	changed := w.current[subject] != warning
	if w.current == nil {
		w.current = map[string]Warning{}
	}
	w.current[subject] = warning
	w.mu.Unlock()
	if changed {
		w.log.Warn(warning.Text)
	}
}

func (w *warnings) clear(subject string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.current, subject)
}

func (w *warnings) list() []Warning {
	w.mu.Lock()
	defer w.mu.Unlock()
	list := []Warning{}
	for _, subject := range slices.Sorted(maps.Keys(w.current)) {
		list = append(list, w.current[subject])
	}
	return list
}

// warnLoop logs each of the neighbourWarnings when it begins.
func (s *Swarm) warnLoop() {
	var logged []Warning
	for s.sleep(warnInterval, nil) {
		neighbours := s.neighbours.all()
		current := s.neighbourWarnings(neighbours)
		for _, w := range current {
			if !slices.ContainsFunc(logged, func(old Warning) bool { return old.Code == w.Code }) {
				s.log.Warn(w.Text)
			}
		}
		logged = current
		if clockOffset(neighbours).Abs() > maxClockOffset {
			for _, n := range neighbours { // to notice when either clock is put right
				s.spawn(func() { s.greet(n) })
			}
		}
	}
}

// neighbourWarnings are those that follow from the set of neighbours.
func (s *Swarm) neighbourWarnings(neighbours []*neighbour) (list []Warning) {
	if len(neighbours) == 0 {
		list = append(list, Warning{"no-peers", "no peer is connected: " + s.whyAlone()})
	}
	if offset := clockOffset(neighbours); offset.Abs() > maxClockOffset {
		direction := "ahead of"
		if offset < 0 {
			direction = "behind"
		}
		list = append(list, Warning{"clock", fmt.Sprintf("this machine's clock is %v %s its peers': groups still flow, but check the date here and there", offset.Abs().Round(time.Minute), direction)})
	}
	return list
}

func (s *Swarm) whyAlone() string {
	switch {
	case len(s.addrs.join) == 1 && strings.HasSuffix(s.addrs.join[0].String(), s.host.ID().String()):
		return "the --join address has this node's own ID; if it is another node's, the two share a key, and one needs a new --home"
	case len(s.addrs.join) > 0:
		return "no --join address has led to a member, and the node keeps trying"
	case s.config.Public:
		return "the public DHT has led to no reachable member, and the node keeps looking; a swarm needs one, such as `starling seed --public` on a machine with an open port"
	case s.config.LAN:
		return "no member has answered on the local network, and the node keeps asking"
	case len(s.book.remembered(1)) > 0:
		return "no remembered peer answers, and the node keeps trying; --join gives it another"
	}
	return "the node is waiting for others to join it; to look for them, pass --join, --lan or --public"
}

// clockOffset returns the median over neighbours. Of two middle values it takes
// the smaller, so that one wrong neighbour of two does not accuse this node.
func clockOffset(neighbours []*neighbour) time.Duration {
	var offsets []time.Duration
	for _, n := range neighbours {
		if hello := n.hello.Load(); hello != nil {
			offsets = append(offsets, hello.clockOffset)
		}
	}
	if len(offsets) == 0 {
		return 0
	}
	slices.Sort(offsets)
	low, high := offsets[(len(offsets)-1)/2], offsets[len(offsets)/2]
	if low.Abs() < high.Abs() {
		return low
	}
	return high
}
