package endpoint

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/libp2p/go-libp2p/core/peer"
	ma "github.com/multiformats/go-multiaddr"
	manet "github.com/multiformats/go-multiaddr/net"
)

const noQUIC = "a private swarm cannot use QUIC, so give a /tcp/ address"

// ParseListen reads addresses to listen on. HOST:PORT stands for TCP and, unless
// the swarm is private, QUIC.
func ParseListen(texts []string, private bool) ([]ma.Multiaddr, error) {
	addrs, err := parseOwn("--listen", texts, private)
	for _, addr := range addrs {
		if !IP(addr).IsValid() {
			return nil, fmt.Errorf("--listen %s: give an IP address of this machine, or 0.0.0.0 for all of them", addr)
		}
	}
	return addrs, err
}

// ParseAdvertise is like ParseListen, but allows DNS names.
func ParseAdvertise(texts []string, private bool) ([]ma.Multiaddr, error) {
	addrs, err := parseOwn("--advertise", texts, private)
	for _, addr := range addrs {
		if IP(addr).IsUnspecified() || Port(addr) == 0 {
			return nil, fmt.Errorf("--advertise %s: give the host and port that others reach this node at", addr)
		}
	}
	return addrs, err
}

func parseOwn(flag string, texts []string, private bool) ([]ma.Multiaddr, error) {
	var addrs []ma.Multiaddr
	for _, text := range texts {
		for _, form := range expand(strings.TrimSpace(text), private) {
			addr, err := ma.NewMultiaddr(form)
			switch {
			case err != nil || !isPlain(addr):
				return nil, fmt.Errorf("%s %q: give HOST:PORT, /ip4/HOST/tcp/PORT or /ip4/HOST/udp/PORT/quic-v1", flag, text)
			case private && isQUIC(addr):
				return nil, fmt.Errorf("%s %s: %s", flag, addr, noQUIC)
			}
			addrs = append(addrs, addr)
		}
	}
	return addrs, nil
}

// expand turns HOST:PORT into multiaddresses, and leaves other text as it is.
func expand(text string, private bool) []string {
	host, port, err := net.SplitHostPort(text)
	if err != nil || strings.HasPrefix(text, "/") {
		return []string{text}
	}
	switch host {
	case "":
		host = "0.0.0.0"
	case "localhost":
		host = "127.0.0.1"
	}
	prefix := "/dns/" + host
	if ip, err := netip.ParseAddr(host); err == nil && ip.Is4() {
		prefix = "/ip4/" + host
	} else if err == nil {
		prefix = "/ip6/" + host
	}
	if private {
		return []string{prefix + "/tcp/" + port}
	}
	return []string{prefix + "/tcp/" + port, prefix + "/udp/" + port + "/quic-v1"}
}

// ParsePeers reads addresses to dial, for the flag that errors should name.
// Each ends in a node's ID, or is a /dnsaddr name that stands for such addresses.
func ParsePeers(flag string, texts []string, private bool) ([]ma.Multiaddr, error) {
	var addrs []ma.Multiaddr
	for _, text := range texts {
		addr, err := ma.NewMultiaddr(strings.TrimSpace(text))
		transport, id := peer.SplitAddr(addr)
		switch {
		case err != nil || len(transport) == 0 || id == "" && !IsDNSAddr(addr):
			return nil, fmt.Errorf("%s %q: give a whole address, such as /ip4/HOST/tcp/PORT/p2p/ID or /dnsaddr/NAME; `starling status` on a member shows its own", flag, text)
		case private && isQUIC(addr):
			return nil, fmt.Errorf("%s %s: %s", flag, addr, noQUIC)
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

// ParseEntryPoints reads those of the public networks: an IPFS node's whole address, or a BitTorrent DHT
// node's HOST:PORT, for which IsBitTorrent holds.
func ParseEntryPoints(texts []string) (addrs []ma.Multiaddr, err error) {
	for _, text := range texts {
		forms := expand(strings.TrimSpace(text), false)
		if len(forms) == 1 {
			whole, err := ParsePeers("--bootstrap", forms, false)
			if err != nil {
				return nil, fmt.Errorf("%w; for the BitTorrent DHT, give HOST:PORT", err)
			}
			addrs = append(addrs, whole...)
			continue
		}
		addr, err := ma.NewMultiaddr(strings.TrimSuffix(forms[1], "/quic-v1"))
		if err != nil || !IsBitTorrent(addr) || Port(addr) == 0 || IP(addr).IsUnspecified() || IP(addr).Is6() {
			return nil, fmt.Errorf("--bootstrap %q: give the name or IPv4 address of a BitTorrent DHT node, and its port", text)
		}
		addrs = append(addrs, addr)
	}
	return addrs, nil
}

// IsBitTorrent reports whether addr is a bare UDP port.
func IsBitTorrent(addr ma.Multiaddr) bool { return len(addr) == 2 && addr[1].Code() == ma.P_UDP }

func has(addr ma.Multiaddr, code int) bool {
	return slices.ContainsFunc(addr, func(c ma.Component) bool { return c.Code() == code })
}

func isQUIC(addr ma.Multiaddr) bool { return has(addr, ma.P_QUIC_V1) }

// isPlain reports whether addr is a host and a TCP or QUIC port, and no more.
func isPlain(addr ma.Multiaddr) bool {
	return len(addr) == 2 && addr[1].Code() == ma.P_TCP ||
		len(addr) == 3 && addr[1].Code() == ma.P_UDP && isQUIC(addr)
}

// HasOurTransport reports whether addr, or the relay that it leads through, is reached by TCP or QUIC alone.
func HasOurTransport(addr ma.Multiaddr) bool {
	transport, _ := ma.SplitFunc(addr, func(c ma.Component) bool { return c.Code() == ma.P_P2P })
	return isPlain(transport)
}

// IsDNSAddr reports whether addr names TXT records that hold addresses.
func IsDNSAddr(addr ma.Multiaddr) bool { return has(addr, ma.P_DNSADDR) }

// IsRelayed reports whether addr leads through a relay.
func IsRelayed(addr ma.Multiaddr) bool { return has(addr, ma.P_CIRCUIT) }

// IP returns the IP address that addr starts with, or the zero value.
func IP(addr ma.Multiaddr) netip.Addr {
	if len(addr) == 0 || addr[0].Code() != ma.P_IP4 && addr[0].Code() != ma.P_IP6 {
		return netip.Addr{}
	}
	ip, _ := netip.AddrFromSlice(addr[0].RawValue())
	return ip.Unmap()
}

// Port returns the TCP or UDP port of addr, or zero.
func Port(addr ma.Multiaddr) int {
	if len(addr) < 2 || addr[1].Code() != ma.P_TCP && addr[1].Code() != ma.P_UDP {
		return 0
	}
	raw := addr[1].RawValue()
	return int(raw[0])<<8 | int(raw[1])
}

// AllLoopback reports whether there are addresses, and none leaves the machine.
func AllLoopback(addrs []ma.Multiaddr) bool {
	return len(addrs) > 0 && !slices.ContainsFunc(addrs, func(a ma.Multiaddr) bool { return !IP(a).IsLoopback() })
}

// Best returns the addresses worth giving to others, the most widely reachable
// first and TCP before QUIC. Loopback is left out unless there is nothing else.
func Best(addrs []ma.Multiaddr) []ma.Multiaddr {
	addrs = slices.Clone(addrs)
	if !AllLoopback(addrs) {
		addrs = slices.DeleteFunc(addrs, func(a ma.Multiaddr) bool { return IP(a).IsLoopback() })
	}
	rank := func(a ma.Multiaddr) int {
		switch {
		case IsRelayed(a):
			return 2
		case manet.IsPublicAddr(a):
			return 0
		}
		return 1
	}
	// As text, /dns sorts before /ip4 before /ip6, and /tcp before /udp.
	slices.SortFunc(addrs, func(a, b ma.Multiaddr) int {
		return cmp.Or(rank(a)-rank(b), strings.Compare(a.String(), b.String()))
	})
	return slices.CompactFunc(addrs, ma.Multiaddr.Equal)
}

// Hearsay returns those of the addresses, learnt from another peer, that are
// fit to dial. A stranger must not point this node at its own loopback
// services, or at link-local ones such as a cloud's metadata server.
func Hearsay(addrs []ma.Multiaddr, allowLoopback bool) []ma.Multiaddr {
	return slices.DeleteFunc(slices.Clone(addrs), func(a ma.Multiaddr) bool {
		ip := IP(a)
		if !ip.IsValid() {
			return !manet.IsPublicAddr(a)
		}
		return !ip.IsGlobalUnicast() && (!ip.IsLoopback() || !allowLoopback)
	})
}
