package peers

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"starling/identity"
	"starling/swarm/internal/endpoint"
)

// What one neighbour may ask of a node. An honest one stays well within these.
const (
	announcementRate  = 80
	announcementBurst = 512
	requestRate       = 200
	RequestsAtOnce    = 32
)

const (
	firstRest     = 250 * time.Millisecond
	restDoublings = 6
	// maxWaste bounds how long a neighbour's past blocks count, for it or against it.
	maxWaste = 16
)

// A Neighbour is a directly connected member of the swarm.
type Neighbour struct {
	Peer  peer.ID
	ID    identity.ID
	Since time.Time
	// Origin names it for the purpose of fair shares. Keys cost nothing, so all
	// that dial in from one IPv4 address or IPv6 /56 count as one.
	Origin string
	// site is the public address or /56 that it is at. It is empty on a local network, where no stranger is.
	site string

	Announcements, requests *rate.Limiter
	Fetches, Serving        *semaphore.Weighted
	Listing, probing        sync.Mutex // only ever tried, so that one of each runs at a time

	Chosen   atomic.Bool   // this node dialled it, to keep
	Cursor   atomic.Uint64 // how far its shelf has been read
	Accepted atomic.Uint64 // blocks from it
	Fetched  atomic.Uint64 // of this node's own blocks, by it
	Refusals atomic.Int32  // in a row
	hello    atomic.Pointer[greeting]
	listed   atomic.Pointer[[]ma.Multiaddr] // where it says that it listens
	heard    atomic.Int64                   // when it last sent anything, as a time.Duration after Since
	restEnds atomic.Int64                   // likewise
	waste    atomic.Int32                   // blocks that did not pass, less those that did, lately
}

// NewNeighbour returns the record of a peer whose connection leads to an address.
func NewNeighbour(id identity.ID, at ma.Multiaddr, dialled bool) *Neighbour {
	n := &Neighbour{
		Peer: id.Peer(), ID: id, Since: time.Now(), Origin: string(id.Peer()),
		Announcements: rate.NewLimiter(announcementRate, announcementBurst),
		requests:      rate.NewLimiter(requestRate, requestRate),
		Fetches:       semaphore.NewWeighted(RequestsAtOnce / 2),
		Serving:       semaphore.NewWeighted(RequestsAtOnce),
	}
	ip := endpoint.IP(at)
	subscriber := ip.String()
	if ip.Is6() {
		subscriber = netip.PrefixFrom(ip, 56).Masked().String()
	}
	if !dialled && ip.IsValid() && !ip.IsLoopback() {
		n.Origin = subscriber
	}
	if manet.IsPublicAddr(at) {
		n.site = subscriber
	}
	return n
}

// Rest leaves a neighbour alone after it has refused a block, as an honest one
// does at its bandwidth cap, and for longer each time in a row.
func (n *Neighbour) Rest() {
	if !n.Resting() {
		pause := firstRest << min(n.Refusals.Add(1)-1, restDoublings)
		n.restEnds.Store(int64(time.Since(n.Since) + pause))
	}
}

func (n *Neighbour) Resting() bool { return time.Since(n.Since) < time.Duration(n.restEnds.Load()) }

// NoteBlock records whether a block from it passed the check.
func (n *Neighbour) NoteBlock(passed bool) {
	step := int32(1)
	if passed {
		step = -1
		n.Accepted.Add(1)
	}
	n.waste.Store(min(max(n.waste.Load()+step, -maxWaste), maxWaste)) // a lost update does no harm
}

// Wasteful reports whether most of its blocks fail. That is no fault: a seed passes on what it cannot score.
func (n *Neighbour) Wasteful() bool { return n.waste.Load() > 0 }

func (n *Neighbour) Hear() { n.heard.Store(int64(time.Since(n.Since))) }

func (n *Neighbour) Silence() time.Duration {
	return time.Since(n.Since) - time.Duration(n.heard.Load())
}

func (n *Neighbour) IsSeed() bool {
	hello := n.hello.Load()
	return hello != nil && hello.Seed
}

// Note returns the note in its last greeting, or nil.
func (n *Neighbour) Note() []byte {
	if hello := n.hello.Load(); hello != nil {
		return hello.Note
	}
	return nil
}
