package doctor

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/multiformats/go-multiaddr"
)

func expect(t *testing.T, got Check, isProblem bool, text string) {
	t.Helper()
	if got.Problem != isProblem || !strings.Contains(got.Detail, text) {
		t.Errorf("got %+v; want Problem %v, and %q", got, isProblem, text)
	}
}

func TestHome(t *testing.T) {
	folder := t.TempDir()
	expect(t, checkHome(filepath.Join(folder, "not", "yet")), false, "free")
	if made, _ := os.ReadDir(folder); len(made) > 0 {
		t.Errorf("it made %v", made)
	}
	file := filepath.Join(folder, "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	expect(t, checkHome(file), true, "--home")
	expect(t, checkHome(filepath.Join(file, "under")), true, "--home")
}

func TestAddresses(t *testing.T) {
	var addresses []multiaddr.Multiaddr
	for _, c := range [][2]string{
		{"/ip4/127.0.0.1", "loopback only"}, {"/ip6/fe80::1", "loopback only"},
		{"/ip4/192.168.1.5", "192.168.1.5: private"}, {"/ip4/100.64.0.1", "100.64.0.1: private"}, {"/ip4/1.2.3.4", "1.2.3.4: public"},
	} {
		addresses = append(addresses, multiaddr.StringCast(c[0]))
		expect(t, describeAddresses(addresses), false, c[1])
	}
}

func TestHubAndPeers(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/down" {
			w.WriteHeader(http.StatusBadGateway)
		}
	}))
	defer server.Close()
	port := server.Listener.Addr().(*net.TCPAddr).Port
	peer := fmt.Sprintf("/ip4/127.0.0.1/tcp/%d/p2p/12D3KooWD3eckifWpRn9wQpMG9R9hX3sD158z7EqHWmweQAJU5SA", port)
	hub := func(endpoint, offline string) Check {
		t.Setenv("HF_ENDPOINT", endpoint)
		t.Setenv("HF_HUB_OFFLINE", offline)
		t.Setenv("TRANSFORMERS_OFFLINE", "")
		return checkHub(t.Context())
	}
	expect(t, hub(server.URL, ""), false, "answers")
	expect(t, hub(server.URL+"/down", "0"), true, "HTTP 502")
	expect(t, hub(server.URL+"/down", "1"), false, "not tried")
	expect(t, hub("no url", ""), true, "must be a URL")
	expect(t, checkPeer(t.Context(), peer), false, "accepts connections")
	expect(t, checkPeer(t.Context(), fmt.Sprintf("/ip4/127.0.0.1/udp/%d/quic-v1", port)), false, "not tried")
	expect(t, checkPeer(t.Context(), "nonsense"), true, "is not an address")

	server.Close()
	expect(t, hub(server.URL, ""), true, "does not answer")
	expect(t, checkPeer(t.Context(), peer), true, "does not answer")
}
