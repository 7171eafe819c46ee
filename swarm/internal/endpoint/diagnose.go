package endpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/core/sec"
	"github.com/libp2p/go-libp2p/p2p/net/pnet"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"

	"starling/identity"
)

// A KeyError says that a peer and this node do not have the same swarm key.
type KeyError string

func (e KeyError) Error() string { return string(e) }

// opening is what every libp2p listener says first. In a private swarm it comes
// after a nonce, encrypted.
const (
	opening   = "\x13/multistream/1.0.0\n"
	nonceSize = 24
)

// Diagnose puts the failure of a dial into words, with the fix. To libp2p a
// wrong key is just a broken handshake, so it connects once more, and listens.
func Diagnose(ctx context.Context, addr ma.Multiaddr, key *identity.SwarmKey, cause error) error {
	var mismatch sec.ErrPeerIDMismatch
	var lookup *net.DNSError
	switch {
	case errors.As(cause, &mismatch):
		return fmt.Errorf("another node, %s, is at that address now: copy the address again from `starling status` there", mismatch.Actual)
	case errors.As(cause, &lookup):
		return fmt.Errorf("the name %q does not resolve: check its spelling, and this machine's DNS", lookup.Name)
	case errors.Is(cause, syscall.ECONNREFUSED):
		return errors.New("nothing is listening there: check that the node is running, and the port")
	case errors.Is(cause, syscall.ENETUNREACH), errors.Is(cause, syscall.EHOSTUNREACH):
		return errors.New("this machine has no route to it: check the network connection, and the address")
	}
	heard, err := overhear(ctx, addr)
	switch {
	case errors.As(err, &lookup):
		return Diagnose(ctx, addr, key, err)
	case err != nil:
		return errors.New("it does not answer: check that the node is running, and that its firewall or router lets the port through")
	case bytes.HasPrefix(heard, []byte(opening)):
		if key != nil {
			return KeyError("it is in an open swarm, which has no key: leave out --swarm-key")
		}
	case len(heard) < nonceSize+len(opening) || utf8.Valid(heard):
		return errors.New("what listens there is not a starling node, or it takes no more connections: check the port")
	case key == nil:
		return KeyError("it is in a private swarm: get the key file from a member, and pass it with --swarm-key")
	case !opens(key, heard):
		return KeyError(fmt.Sprintf("it has a different swarm key from this node's (fingerprint %s): copy the key file from a member", key.Fingerprint()))
	}
	return fmt.Errorf("it answers, but the handshake failed (%.200q)", strings.Join(strings.Fields(cause.Error()), " "))
}

// overhear returns the first bytes that a TCP listener sends.
func overhear(ctx context.Context, addr ma.Multiaddr) ([]byte, error) {
	transport, _ := peer.SplitAddr(addr)
	if !isPlain(transport) || isQUIC(transport) {
		return nil, errors.ErrUnsupported
	}
	network, hostPort, err := manet.DialArgs(transport)
	if err != nil {
		return nil, err
	}
	const patience = 3 * time.Second
	conn, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, network, hostPort)
	if err != nil {
		return nil, err
	}
	defer discard(conn)
	defer context.AfterFunc(ctx, func() { discard(conn) })()
	_ = conn.SetReadDeadline(time.Now().Add(patience))
	heard := make([]byte, nonceSize+len(opening))
	n, _ := io.ReadFull(conn, heard[:len(opening)])
	if n == len(opening) && string(heard[:n]) != opening {
		more, _ := io.ReadFull(conn, heard[n:])
		n += more
	}
	return heard[:n], nil
}

// opens reports whether key decrypts what a listener said.
func opens(key *identity.SwarmKey, heard []byte) bool {
	secret := key.Secret()
	conn, err := pnet.NewProtectedConn(secret[:], recording{r: bytes.NewReader(heard)})
	if err != nil {
		return false
	}
	plain, _ := io.ReadAll(conn)
	return string(plain) == opening
}

// A recording is a connection that can only be read.
type recording struct {
	net.Conn
	r io.Reader
}

func (c recording) Read(p []byte) (int, error) { return c.r.Read(p) }
