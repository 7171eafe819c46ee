package swarm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ipfs/go-cid"
	ma "github.com/multiformats/go-multiaddr"

	"starling/identity"
	"starling/swarm/internal/endpoint"
	"starling/swarm/internal/peers"
	"starling/swarm/internal/wire"
)

const (
	// DefaultName is the swarm that a Config without a Name joins.
	DefaultName = "commons"
	// PeersFile is the name of the file in Config.Folder.
	PeersFile = peers.BookFile
	// MaxBlockSize is the most bytes that a block may have.
	MaxBlockSize = wire.MaxBlockSize
	// MaxTagSize is the most bytes that a tag may have.
	MaxTagSize = wire.MaxTagSize
	// MaxNoteSize is the most bytes that Config.Note may return. A longer note is not sent.
	MaxNoteSize = wire.MaxNoteSize

	maxNameSize  = 64
	maxAboutSize = 280
	minBandwidth = 4 << 10
)

// Config says which swarm to join, and how. Its zero value listens on every
// interface, in the default swarm, and waits for others to join.
type Config struct {
	// Name and SwarmKey determine the swarm. With a key it is private, and
	// uses TCP alone.
	Name     string
	SwarmKey *identity.SwarmKey
	// Key is the node's own. If nil, a new one is made for this run.
	Key *identity.Key

	// Listen holds multiaddresses or HOST:PORT pairs; a pair means both TCP
	// and QUIC. Port 0 is the last run's if that is free, or else any. A node that
	// listens only on loopback maps no ports and sends no multicast.
	Listen []string
	// Advertise adds addresses that lead to this node but that it cannot see,
	// such as a cloud machine's public one or a forwarded port.
	Advertise []string
	// Join holds addresses of members, as Status.Addresses or /dnsaddr/NAME.
	Join []string
	// Public meets members through the public IPFS DHT and the BitTorrent DHT.
	// Bootstrap, if not empty, replaces their usual entry points: a multiaddress
	// is the first's and HOST:PORT the second's, and a network with none is not used.
	Public    bool
	Bootstrap []string
	// About is the swarm's purpose, in a line of at most 280 bytes, for whoever asks.
	About string
	// Note, if set, returns what the node says of itself, for whoever asks. Neighbours
	// ask a few times a minute. It is called concurrently, from before Join returns.
	Note func() []byte
	// List has a Public node enter its swarm among the Listings.
	List bool
	// Visitor is for a node that only looks, or fetches files. It enters itself
	// nowhere, and unless Listen is set takes any port.
	Visitor bool
	// LAN meets members on the local network, by mDNS.
	LAN bool
	// Folder, if set, is where peers and ports are remembered between runs, in PeersFile. It must stay open until Close.
	Folder *os.Root

	// Seed makes this node a meeting point: it counts as reachable, relays for
	// peers behind NAT, and forwards blocks on a fixed budget.
	Seed bool
	// MaxBandwidth caps traffic in each direction, in bytes a second. Zero
	// leaves only the budget's own limits.
	MaxBandwidth int64

	// Want reports whether a block with this tag is worth fetching. It sees
	// every announcement, so it must not block. Nil wants everything.
	Want func(tag []byte) bool
	// Check judges a fetched block, whose bytes match its CID, and keeps it if
	// it has a use for it. It must compare the tag with the block, and return
	// soon after ctx ends. Nil accepts everything. Want and Check are called
	// concurrently, from before Join returns, and never on the node's own blocks.
	Check func(ctx context.Context, block Block) Verdict

	// Library, if set, is served to neighbours and filled from theirs.
	Library Library

	// Logger receives events. Nil discards them.
	Logger *slog.Logger
	// QuietWarnings keeps Status.Warnings out of Logger, for a program that reports them itself.
	QuietWarnings bool
}

// A Block is what a neighbour sent. Its slices may be kept, but not changed.
type Block struct {
	CID  cid.Cid // version 1, DAG-CBOR, sha2-256 of Data
	Tag  []byte
	Data []byte
	From identity.ID // the neighbour, who need not be the author
	// Origin is the same for neighbours that dialled in from one address. Keys
	// cost nothing, so fair shares go by this. It is opaque.
	Origin string
}

// A Verdict is Check's judgement of a block.
type Verdict int

const (
	// Ignore drops the block and blames nobody.
	Ignore Verdict = iota
	// Accept serves the block to peers, and announces it to them.
	Accept
	// Reject drops the block and lowers the neighbour's score. It is only for
	// blocks that no honest node or seed, of any version, would have accepted.
	Reject
)

// ID returns the swarm's ID, 32 hexadecimal digits: a hash of its name and of
// the fingerprint of its key, which may be nil. No name means DefaultName.
func ID(name string, key *identity.SwarmKey) string {
	fingerprint := ""
	if key != nil {
		fingerprint = key.Fingerprint()
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "starling swarm\x00%s\x00%s", cmp.Or(name, DefaultName), fingerprint))
	return hex.EncodeToString(sum[:16])
}

// Validate reports the first mistake in c, without touching the network.
func (c Config) Validate() error {
	switch {
	case !printable(c.Name, maxNameSize):
		return fmt.Errorf("the swarm name %.80q must be printable text of at most %d bytes", c.Name, maxNameSize)
	case !printable(c.About, maxAboutSize):
		return fmt.Errorf("--about must be one line of printable text, of at most %d bytes", maxAboutSize)
	case c.List && !c.Public:
		return errors.New("--list enters the swarm in the public networks: add --public")
	case c.Public && c.SwarmKey != nil:
		return errors.New("--public cannot be used with --swarm-key: a private swarm stays off the public DHT, so join it with --join or --lan")
	case len(c.Bootstrap) > 0 && !c.Public:
		return errors.New("--bootstrap names entry points of the public DHT: add --public, or use --join for a member of the swarm")
	case c.MaxBandwidth != 0 && c.MaxBandwidth < minBandwidth:
		return fmt.Errorf("--max-bandwidth must be at least %d bytes a second, or 0 for no cap", minBandwidth)
	}
	_, err := c.addresses()
	return err
}

func printable(text string, size int) bool {
	return len(text) <= size && utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

// addresses are those of a Config, parsed.
type addresses struct {
	listen, advertise, join, bootstrap []ma.Multiaddr
}

func (c Config) addresses() (addresses, error) {
	private := c.SwarmKey != nil
	listen, badListen := endpoint.ParseListen(c.Listen, private)
	advertise, badAdvertise := endpoint.ParseAdvertise(c.Advertise, private)
	join, badJoin := endpoint.ParsePeers("--join", c.Join, private)
	bootstrap, badBootstrap := endpoint.ParseEntryPoints(c.Bootstrap)
	return addresses{listen, advertise, join, bootstrap}, cmp.Or(badListen, badAdvertise, badJoin, badBootstrap)
}

func (c Config) withDefaults() Config {
	c.Name = cmp.Or(c.Name, DefaultName)
	if c.Key == nil {
		c.Key = identity.Generate()
	}
	if c.Visitor && len(c.Listen) == 0 {
		c.Listen = []string{"0.0.0.0:0"}
		if addrs, _ := c.addresses(); !c.LAN && (!c.Public || len(c.Bootstrap) > 0) && endpoint.AllLoopback(append(addrs.join, addrs.bootstrap...)) {
			c.Listen = []string{"127.0.0.1:0"}
		}
	}
	if c.Want == nil {
		c.Want = func([]byte) bool { return true }
	}
	if c.Check == nil {
		c.Check = func(context.Context, Block) Verdict { return Accept }
	}
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	return c
}
