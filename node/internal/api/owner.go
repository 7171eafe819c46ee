package api

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/procfs"
)

type userKey struct{}

// WithUser is a server's ConnContext. It lets a [Guard] ask which of the machine's users has made a connection.
func WithUser(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, userKey{}, sync.OnceValues(func() (int, bool) { return userOf(c) }))
}

// knowsUser admits anyone whom the system does not name: only Linux does, and only for its own programs.
func (g Guard) knowsUser(r *http.Request) bool {
	lookUp, ok := r.Context().Value(userKey{}).(func() (int, bool))
	if !ok || g.Users == nil {
		return true
	}
	user, named := lookUp()
	return !named || slices.Contains(g.Users, user)
}

// userOf finds the other end of a connection in the system's table of sockets.
func userOf(c net.Conn) (user int, named bool) {
	const nobody = -1
	server, _ := c.LocalAddr().(*net.TCPAddr)
	client, _ := c.RemoteAddr().(*net.TCPAddr)
	system, err := procfs.NewDefaultFS()
	if err != nil || server == nil || client == nil {
		return nobody, false
	}
	// The table is read twice, since a reader can miss a row while other sockets come and go.
	//nolint:staticcheck // netlink would be faster on a host with very many sockets, but this runs once for a connection
	for _, table := range slices.Repeat([]func() (procfs.NetTCP, error){system.NetTCP, system.NetTCP6}, 2) {
		sockets, _ := table() // a system may have no IPv6
		for _, s := range sockets {
			if int(s.LocalPort) != client.Port || int(s.RemPort) != server.Port || !s.LocalAddr.Equal(client.IP) || !s.RemAddr.Equal(server.IP) {
				continue
			}
			if s.Inode == 0 { // it has been closed, and is now listed as root's
				return nobody, true
			}
			return int(s.UID), true
		}
	}
	return nobody, false
}
