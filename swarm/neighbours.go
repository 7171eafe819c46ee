package swarm

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
	"golang.org/x/time/rate"

	"starling/identity"
	"starling/swarm/internal/endpoint"
)

// What one neighbour may ask of a node. An honest one stays well within these.
const (
	announcementRate  = 80
	announcementBurst = 512
	requestRate       = 200
	requestsAtOnce    = 32
)

// A penalty fades with a half-life, and outlasts a connection. A peer is muted
// above one level, so not heard or asked, and banned above another.
const (
	badBlockPenalty = 4     // a rejected block, or a malformed message
	withheldPenalty = 1     // a fetch that was neither answered nor refused
	floodPenalty    = 0.005 // a message beyond the neighbour's limits
	deliveryCredit  = 0.25  // a block that passed

	toleratedPenalty = 3 // what a poor link costs an honest peer
	mutePenalty      = 8
	banPenalty       = 24
	maxPenalty       = 16 * banPenalty // a ban lasts four half-lives
	penaltyHalfLife  = time.Minute
	penalisedPeers   = 4096
)

const (
	firstRest     = 250 * time.Millisecond
	restDoublings = 6
)

// A neighbour is a directly connected member of the swarm.
type neighbour struct {
	peer  peer.ID
	id    identity.ID
	since time.Time
	// origin is what it shares a budget with: see originOf.
	origin string
	// site is the public address that it is at, if any: see siteOf.
	site string

	announcements, requests *rate.Limiter
	fetches, serving        slots
	listing, probing        slots

	hello    atomic.Pointer[greeting]
	listed   atomic.Pointer[[]ma.Multiaddr] // where it says that it listens
	chosen   atomic.Bool                    // this node dialled it, to keep
	heard    atomic.Int64                   // when it last sent anything, as a time.Duration after since
	cursor   atomic.Uint64                  // how far its shelf has been read
	accepted atomic.Uint64
	waste    atomic.Int32 // blocks that did not pass, less those that did, lately
	refusals atomic.Int32 // in a row
	restEnds atomic.Int64 // as a time.Duration after since
}

// originOf names a neighbour for the purpose of fair shares. Keys cost nothing,
// so all that dial in from one IPv4 address or IPv6 /56 count as one.
func originOf(p peer.ID, from netip.Addr, dialled bool) string {
	if dialled || !from.IsValid() || from.IsLoopback() {
		return string(p)
	}
	return subscriber(from)
}

// siteOf is empty for a local network's addresses, which no stranger has.
func siteOf(addr ma.Multiaddr) string {
	if !manet.IsPublicAddr(addr) {
		return ""
	}
	return subscriber(endpoint.IP(addr))
}

func subscriber(ip netip.Addr) string {
	if ip.Is4() {
		return ip.String()
	}
	return netip.PrefixFrom(ip, 56).Masked().String()
}

// rest leaves a neighbour alone after it has refused a block, as an honest one
// does at its bandwidth cap, and for longer each time in a row.
func (n *neighbour) rest() {
	if !n.resting() {
		pause := firstRest << min(n.refusals.Add(1)-1, restDoublings)
		n.restEnds.Store(int64(time.Since(n.since) + pause))
	}
}

func (n *neighbour) resting() bool { return time.Since(n.since) < time.Duration(n.restEnds.Load()) }

// maxWaste bounds how long a neighbour's past counts, for it or against it.
const maxWaste = 16

func (n *neighbour) noteBlock(passed bool) {
	step := int32(1)
	if passed {
		step = -1
	}
	n.waste.Store(min(max(n.waste.Load()+step, -maxWaste), maxWaste)) // a lost update does no harm
}

// wasteful is no fault: a seed passes on groups that it cannot score.
func (n *neighbour) wasteful() bool { return n.waste.Load() > 0 }

func (n *neighbour) hear() { n.heard.Store(int64(time.Since(n.since))) }

func (n *neighbour) silence() time.Duration {
	return time.Since(n.since) - time.Duration(n.heard.Load())
}

// slots bound how many of something run at once.
type slots chan struct{}

func (s slots) take() bool {
	select {
	case s <- struct{}{}:
		return true
	default:
		return false
	}
}

func (s slots) release() { <-s }

// neighbours is the set of them, with the penalties of peers past and present.
type neighbours struct {
	mu        sync.Mutex
	connected map[peer.ID]*neighbour
	penalties *simplelru.LRU[peer.ID, penalty]
}

type penalty struct {
	points float64
	at     time.Time
}

func (p penalty) now() float64 {
	if p.points == 0 {
		return 0
	}
	return p.points * math.Exp2(-float64(time.Since(p.at))/float64(penaltyHalfLife))
}

func newNeighbours() *neighbours {
	return &neighbours{connected: map[peer.ID]*neighbour{}, penalties: newLRU[peer.ID, penalty](penalisedPeers)}
}

// add returns the neighbour with this ID, and whether it is new.
func (ns *neighbours) add(id identity.ID, origin, site string) (n *neighbour, isNew bool) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	if n := ns.connected[id.Peer()]; n != nil {
		return n, false
	}
	n = &neighbour{
		peer: id.Peer(), id: id, origin: origin, site: site, since: time.Now(),
		announcements: rate.NewLimiter(announcementRate, announcementBurst),
		requests:      rate.NewLimiter(requestRate, requestRate),
		fetches:       make(slots, requestsAtOnce/2),
		serving:       make(slots, requestsAtOnce),
		listing:       make(slots, 1),
		probing:       make(slots, 1),
	}
	ns.connected[n.peer] = n
	return n, true
}

// choose marks n as chosen, unless it is already or its site has its fill.
func (ns *neighbours) choose(n *neighbour) bool {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	crowd := 0
	for _, other := range ns.connected {
		if n.site != "" && other.site == n.site && other.chosen.Load() {
			crowd++
		}
	}
	return crowd < chosenPerSite && !n.chosen.Swap(true)
}

// remove reports whether p was a neighbour.
func (ns *neighbours) remove(p peer.ID) bool {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	_, found := ns.connected[p]
	delete(ns.connected, p)
	return found
}

// get returns a neighbour, or nil.
func (ns *neighbours) get(p peer.ID) *neighbour {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return ns.connected[p]
}

func (ns *neighbours) all() []*neighbour {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return slices.Collect(maps.Values(ns.connected))
}

// trusted returns the neighbours that are not muted.
func (ns *neighbours) trusted() []*neighbour {
	return slices.DeleteFunc(ns.all(), func(n *neighbour) bool { return ns.muted(n.peer) })
}

func (ns *neighbours) count() int {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	return len(ns.connected)
}

// charge adds points, which may be negative, and reports whether that bans p.
func (ns *neighbours) charge(p peer.ID, points float64) (banned bool) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	old, _ := ns.penalties.Peek(p)
	total := old.now() + points
	if total <= 0 {
		ns.penalties.Remove(p)
		return false
	}
	if points > 0 && total > banPenalty {
		total, banned = maxPenalty, old.now() <= banPenalty
	}
	ns.penalties.Add(p, penalty{total, time.Now()})
	return banned
}

func (ns *neighbours) penalty(p peer.ID) float64 {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	current, _ := ns.penalties.Peek(p)
	return current.now()
}

func (ns *neighbours) muted(p peer.ID) bool  { return ns.penalty(p) > mutePenalty }
func (ns *neighbours) banned(p peer.ID) bool { return ns.penalty(p) > banPenalty }

// score is zero for a peer in good standing, and otherwise negative.
func (ns *neighbours) score(p peer.ID) float64 { return min(0, toleratedPenalty-ns.penalty(p)) }
