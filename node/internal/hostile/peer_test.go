package hostile

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p"
	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/protocol"
	"github.com/libp2p/go-libp2p/p2p/muxer/yamux"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	"google.golang.org/protobuf/proto"

	"starling/identity"
	"starling/swarm"
)

var (
	swarmID        = swarm.ID(swarmName, nil)
	gossipProtocol = protocol.ID("/starling/" + swarmID + "/1/gossip")
	blocksProtocol = protocol.ID("/starling/" + swarmID + "/1/blocks")
)

// The first byte of a request.
const (
	getRequest    = 1
	recentRequest = 2
	offersRequest = 4
	readRequest   = 5
)

const (
	swarmName  = "hostile-test"
	normalRate = 8 // announcements a second: the most that a node makes of its own groups
	batchSize  = 16
	heldBlocks = 4096

	slowReadRate = 100_000 // bytes a second
)

// A testPeer is one key that misbehaves in one way towards some nodes.
type testPeer struct {
	conduct
	key  *identity.Key
	host host.Host

	mu      sync.Mutex
	made    int
	blocks  map[[sha256.Size]byte][]byte
	library [][]byte // numbered from 1
	loot    [][]byte // honest nodes' blocks
}

// misbehave connects to the nodes at addresses under a new key, and keeps at it until ctx ends.
func misbehave(ctx context.Context, c conduct, addresses []string) {
	p := &testPeer{conduct: c, key: identity.Generate(), blocks: map[[sha256.Size]byte][]byte{}}
	p.host = must(libp2p.New(
		libp2p.Identity(must(crypto.UnmarshalEd25519PrivateKey(p.key.PrivateKey()))),
		libp2p.Transport(tcp.NewTCPTransport), libp2p.Muxer(yamux.ID, p), libp2p.NoListenAddrs, libp2p.DisableMetrics(),
		libp2p.ResourceManager(&network.NullResourceManager{}),
	))
	p.host.SetStreamHandler(blocksProtocol, p.serve)
	p.host.SetStreamHandler(gossipProtocol, func(s network.Stream) {
		if !p.readsSlowly {
			_, _ = io.Copy(io.Discard, s)
		}
	})
	var wg sync.WaitGroup
	for _, address := range addresses {
		target := must(peer.AddrInfoFromString(address))
		wg.Go(func() {
			if p.host.Connect(ctx, *target) == nil {
				wg.Go(func() { p.steal(ctx, target.ID) })
				p.announce(ctx, target.ID)
			}
		})
	}
	<-ctx.Done()
	_ = p.host.Close()
	wg.Wait()
}

// NewConn slows a slow reader's whole connection. Leaving its streams unread is
// not enough: its own multiplexer would buffer them, and the node would never wait.
func (p *testPeer) NewConn(conn net.Conn, isServer bool, scope network.PeerScope) (network.MuxedConn, error) {
	if p.readsSlowly {
		conn = slowConn{conn}
	}
	return yamux.DefaultTransport.NewConn(conn, isServer, scope)
}

type slowConn struct{ net.Conn }

func (c slowConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	time.Sleep(time.Duration(n) * time.Second / slowReadRate)
	return n, err
}

// offer makes a block and returns its announcement, or nil if there is nothing to offer yet.
func (p *testPeer) offer() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.made++
	tag, block := p.make(p, p.made)
	if block == nil {
		return nil
	}
	if len(p.blocks) >= heldBlocks {
		clear(p.blocks)
	}
	digest := sha256.Sum256(block)
	p.blocks[digest] = block
	return append(binary.BigEndian.AppendUint32(digest[:], uint32(len(block))), tag...)
}

func (p *testPeer) announce(ctx context.Context, to peer.ID) {
	s, err := p.host.NewStream(ctx, to, gossipProtocol)
	send := func(rpc *pb.RPC) {
		message := must(proto.Marshal(rpc))
		_, err = s.Write(append(binary.AppendUvarint(nil, uint64(len(message))), message...))
	}
	if err == nil {
		send(&pb.RPC{Subscriptions: []*pb.RPC_SubOpts{{Subscribe: new(true), Topicid: &swarmID}}})
	}
	for err == nil && pause(ctx, time.Second/normalRate) {
		for range max(p.speed, 1) {
			if announcement := p.offer(); announcement != nil {
				send(&pb.RPC{Publish: []*pb.Message{{Data: announcement, Topic: &swarmID}}})
			}
		}
	}
}

// serve never runs out: a node that asks for recent blocks gets new ones.
func (p *testPeer) serve(s network.Stream) {
	request, err := readFrame(s)
	if err != nil || len(request) == 0 {
		_ = s.Reset()
		return
	}
	var answer []byte
	switch request[0] {
	case getRequest:
		if p.withholds {
			return // and leaves the stream open
		}
		p.mu.Lock()
		for digest := range slices.Chunk(request[1:], sha256.Size) {
			answer = appendFrame(answer, p.blocks[[sha256.Size]byte(digest)])
		}
		p.mu.Unlock()
	case recentRequest:
		listing := make([]byte, 8) // the cursor
		for range batchSize {
			if announcement := p.offer(); announcement != nil {
				listing = append(append(listing, byte(len(announcement))), announcement...)
			}
		}
		answer = appendFrame(nil, listing)
	case offersRequest:
		answer = appendFrame(nil, p.page(binary.BigEndian.Uint64(request[9:]) > 0))
	case readRequest:
		if p.withholds {
			return
		}
		p.mu.Lock()
		for number := range slices.Chunk(request[5:], 8) {
			answer = appendFrame(answer, p.library[binary.BigEndian.Uint64(number)-1])
		}
		p.mu.Unlock()
	default:
		answer = appendFrame(nil, nil)
	}
	_, _ = s.Write(answer)
	_ = s.Close()
}

// page shows a library that has no past, and endless news. Its labels all name a question that nobody has solved.
func (p *testPeer) page(news bool) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	page := make([]byte, 24) // the edition, the library's last number and the page's
	if !news {
		return page
	}
	label, rise := "hint"+anyQuestion().Ref, len(p.library)+1
	for range batchSize {
		p.made++
		_, block := p.make(p, p.made)
		p.library = append(p.library, block)
		page, rise = append(append(binary.AppendUvarint(page, uint64(rise)), byte(len(label))), label...), 1
	}
	binary.BigEndian.PutUint64(page[8:], uint64(len(p.library)))
	binary.BigEndian.PutUint64(page[16:], uint64(len(p.library)))
	return page
}

// steal fetches a node's newest block, again and again. A slow reader instead
// asks for it many times over, and never takes the answer.
func (p *testPeer) steal(ctx context.Context, from peer.ID) {
	for (p.steals || p.readsSlowly) && pause(ctx, time.Second/normalRate) {
		listing := p.ask(ctx, from, []byte{recentRequest, 0, 0, 0, 0, 0, 0, 0, 0, 1})
		if len(listing) < 9+sha256.Size {
			continue
		}
		digest := listing[9:][:sha256.Size]
		if p.readsSlowly {
			p.abandon(ctx, from, append([]byte{getRequest}, slices.Repeat(digest, 128)...))
			return
		}
		if block := p.ask(ctx, from, append([]byte{getRequest}, digest...)); len(block) > 0 {
			p.mu.Lock()
			p.loot = append(p.loot[max(0, len(p.loot)-64):], block)
			p.mu.Unlock()
		}
	}
}

// abandon sends a request until ctx ends, and never reads. It names the protocol by hand,
// since the host would start a goroutine to await the reply, which would be counted with the nodes'.
func (p *testPeer) abandon(ctx context.Context, to peer.ID, request []byte) {
	var opening []byte
	for _, line := range []protocol.ID{"/multistream/1.0.0\n", blocksProtocol + "\n"} {
		opening = append(binary.AppendUvarint(opening, uint64(len(line))), line...)
	}
	message := appendFrame(opening, request)
	for pause(ctx, time.Second/normalRate) {
		for range 8 {
			if s, err := p.host.Network().NewStream(network.WithNoDial(ctx, "one connection"), to); err == nil {
				_, _ = s.Write(message)
			}
		}
	}
}

// ask returns the first frame of the answer, or nil.
func (p *testPeer) ask(ctx context.Context, to peer.ID, request []byte) []byte {
	s, err := p.host.NewStream(network.WithNoDial(ctx, "one connection"), to, blocksProtocol)
	if err != nil {
		return nil
	}
	defer func() { _ = s.Close() }()
	_, _ = s.Write(appendFrame(nil, request))
	frame, _ := readFrame(s)
	return frame
}

func appendFrame(data, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(data, uint32(len(body))), body...)
}

func readFrame(r io.Reader) ([]byte, error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r, int64(size)))
}

// pause reports whether ctx outlasted d.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
