package endpoint

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"syscall"

	"github.com/libp2p/go-libp2p/core/host"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

// DefaultPort is the port that a node takes when it is free.
const DefaultPort = 7413

// Listen listens on every one of addrs, or fails. libp2p on its own is content
// if any one of them works.
func Listen(h host.Host, addrs []ma.Multiaddr) error {
	for _, addr := range addrs {
		err := checkFree(addr)
		if err == nil {
			err = h.Network().Listen(addr)
		}
		if errors.Is(err, syscall.EADDRINUSE) {
			return fmt.Errorf("cannot listen on %s: the port is in use; choose another with --listen, or port 0 for any", addr)
		}
		if err != nil {
			return fmt.Errorf("cannot listen on %s (%w): check --listen", addr, err)
		}
	}
	return nil
}

// checkFree binds a TCP port for a moment. libp2p shares its ports, for hole
// punching, so two nodes on one port would each get half of the connections.
func checkFree(addr ma.Multiaddr) error {
	if isQUIC(addr) || Port(addr) == 0 {
		return nil
	}
	listener, err := manet.Listen(addr)
	if err != nil {
		return err
	}
	return listener.Close()
}

// ListenEverywhere listens on all interfaces and returns the port: last, the
// previous run's, if that is free, so that the node's address stays the same.
func ListenEverywhere(h host.Host, last int, private bool) (int, error) {
	port := 0
	for _, candidate := range []int{last, DefaultPort} {
		if candidate != 0 && port == 0 {
			port = tryPort(candidate)
		}
	}
	for attempt := 0; port == 0 && attempt < 8; attempt++ {
		port = tryPort(0)
	}
	on := func(ip string) error {
		addrs, err := ParseListen([]string{net.JoinHostPort(ip, strconv.Itoa(port))}, private)
		if err != nil {
			return err
		}
		return Listen(h, addrs)
	}
	if err := on("0.0.0.0"); err != nil {
		return 0, err
	}
	_ = on("::") // many machines have no IPv6
	return port, nil
}

// tryPort returns the port bound if it is free for both TCP and UDP, else zero.
func tryPort(port int) int {
	tcp, err := net.ListenTCP("tcp4", &net.TCPAddr{Port: port})
	if err != nil {
		return 0
	}
	defer discard(tcp)
	port = tcp.Addr().(*net.TCPAddr).Port
	udp, err := net.ListenUDP("udp4", &net.UDPAddr{Port: port})
	if err != nil {
		return 0
	}
	discard(udp)
	return port
}

func discard(c io.Closer) { _ = c.Close() }
