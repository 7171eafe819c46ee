// Package api is the plumbing of a node's HTTP API: its guard and its replies.
package api

import (
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Guard decides which requests reach the API. The zero value suits a loopback listener.
//
// Listening on loopback is not enough: any page in the user's browser can send requests there, and
// can read the replies by pointing its own name at 127.0.0.1. The first shows in the Origin header
// and the second in Host.
type Guard struct {
	Token string   // if set, every request must carry it
	Users []int    // if not nil, the only users of this machine who may connect; see [WithUser]
	Hosts []string // names and addresses of this machine, besides loopback's
	// AnyAddress admits every numeric Host, for a listener that may be behind a port mapping.
	// A page cannot point a number at another machine.
	AnyAddress bool
}

// contentPolicy lets the dashboard load nothing from outside, and never turn text into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Protect refuses the requests that the guard does not admit, and passes on the rest.
func (g Guard) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		switch {
		case !g.knowsHost(r.Host):
			Refuse(w, r, http.StatusForbidden, "the Host header does not name this machine; use its address, or add the name with --api-host")
		case !sameOrigin(r):
			Refuse(w, r, http.StatusForbidden, "requests from other sites are refused")
		case !g.knowsUser(r):
			Refuse(w, r, http.StatusForbidden, "another user runs this server; to let others in, start it with STARLING_API_TOKEN, and send that token")
		case !g.hasToken(r):
			w.Header().Set("WWW-Authenticate", `Basic realm="Starling: the password is the API token"`)
			Refuse(w, r, http.StatusUnauthorized, "send the node's --api-token as `Authorization: Bearer TOKEN`, or as the password")
		default:
			next.ServeHTTP(&jsonErrors{ResponseWriter: w, request: r}, r)
		}
	})
}

// knowsHost ignores the port, which a tunnel changes.
func (g Guard) knowsHost(header string) bool {
	host := strings.TrimSuffix((&url.URL{Host: header}).Hostname(), ".")
	if address, err := netip.ParseAddr(host); err == nil && (address.IsLoopback() || g.AnyAddress) {
		return true
	}
	isHost := func(name string) bool { return strings.EqualFold(name, host) }
	return isHost("localhost") || slices.ContainsFunc(g.Hosts, isHost)
}

func sameOrigin(r *http.Request) bool {
	return !slices.ContainsFunc(r.Header.Values("Origin"), func(origin string) bool {
		return !strings.EqualFold(origin, "http://"+r.Host) && !strings.EqualFold(origin, "https://"+r.Host)
	})
}

// hasToken takes a bearer token from programs, and a password from browsers, which ask for one by themselves.
func (g Guard) hasToken(r *http.Request) bool {
	if g.Token == "" {
		return true
	}
	_, token, _ := r.BasicAuth()
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		token = bearer
	}
	return subtle.ConstantTimeCompare([]byte(token), []byte(g.Token)) == 1
}
