package serve

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"starling/node/internal/daemon"
	"starling/node/internal/home"
	"starling/node/internal/report"
	"starling/node/internal/settings"
)

func TestAnAPIBeyondLoopbackNeedsAToken(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0"} {
		if _, err := Listen(Config{Address: address}); !errors.Is(err, settings.ErrInvalid) || !strings.Contains(err.Error(), "token") {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestARemoteFollowsANodeThroughItsLife(t *testing.T) {
	remote := Remote{Home: t.TempDir()}
	expect := func(want string) {
		t.Helper()
		if _, err := remote.Call(t.Context(), "GET", "/status"); !strings.Contains(fmt.Sprint(err), want) {
			t.Fatalf("got %v, want %s", err, want)
		}
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	expect("no node is running")

	api, err := Listen(Config{Token: "secret"})
	check(err)
	if _, err := Listen(Config{Address: strings.TrimPrefix(api.URL(), "http://")}); !strings.Contains(fmt.Sprint(err), "choose another") {
		t.Errorf("taking the port twice gave %v", err)
	}
	seed, err := daemon.OpenSeed(t.Context(), settings.Config{Home: remote.Home, Swarm: &settings.Swarm{Listen: []string{"/ip4/127.0.0.1/tcp/0"}}})
	check(err)
	expect("starting or stopping")

	api.Serve(seed)
	status, err := remote.Call(t.Context(), "GET", "/status")
	check(err)
	if status.ID != seed.Status().ID || status.API != api.URL() {
		t.Errorf("the status is %+v", status)
	}
	response, err := http.Get(api.URL() + "/status")
	check(err)
	check(response.Body.Close())
	if response.StatusCode != http.StatusUnauthorized {
		t.Errorf("without the token: %s", response.Status)
	}

	check(api.Close())
	expect("starting or stopping")
	check(seed.Close())
	expect("no node is running")
}

func TestWithoutATokenOtherUsersAreRefused(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux names a socket's user")
	}
	for others, want := range []int{http.StatusOK, http.StatusForbidden} {
		s, err := Listen(Config{})
		if err != nil {
			t.Fatal(err)
		}
		for i := range s.guard.Users {
			s.guard.Users[i] += others * 12345 // as if someone else had started it
		}
		s.Serve(newFakeNode(0, 1))
		response, err := http.Get(s.URL() + "/snapshots")
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(response.Body.Close(), s.Close()); err != nil || response.StatusCode != want {
			t.Errorf("got %s, %v; want %d", response.Status, err, want)
		}
	}
}

func TestTheAPIComesBackOnItsPortIfThatIsFree(t *testing.T) {
	n := &fakeNode{home: home.At(t.TempDir())}
	first := startServer(t, Config{}, n)
	_ = startServer(t, Config{Address: "127.0.0.1:0"}, n).Close() // the user's own choice is not kept
	_ = first.Close()
	if again := startServer(t, Config{}, n); again.URL() != first.URL() {
		t.Errorf("it moved from %s to %s", first.URL(), again.URL())
	}
	if beside := startServer(t, Config{}, n); beside.URL() == first.URL() {
		t.Errorf("two have %s", first.URL())
	}
}

func TestAHomeLeadsToItsNode(t *testing.T) {
	dir, err := home.At(t.TempDir()).Lock(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = dir.Unlock() }()
	n, remote, path := newFakeNode(1, 2), Remote{Home: dir.String()}, filepath.Join(dir.String(), endpointFile)
	n.home = dir
	earlier := startServer(t, Config{}, n)
	s := startServer(t, Config{Token: "secret"}, newFakeNode(0, 2), n)
	_ = earlier.Close() // the address in the home is no longer its own
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the file that holds the token is %v, %v", info, err)
	}
	status, err := remote.Call(t.Context(), "POST", "/pause")
	if err != nil || status.ID != fakeID(1) || status.Phase != report.Paused || status.API != s.URL() {
		t.Errorf("pausing gave %+v, %v", status, err)
	}
	if err := dir.WriteJSON(endpointFile, endpoint{endpointVersion, s.URL(), fakeID(1), "stale"}); err != nil {
		t.Fatal(err)
	}
	if _, err := remote.Call(t.Context(), "GET", "/status"); !strings.Contains(fmt.Sprint(err), "--api-token") {
		t.Errorf("a wrong token gave %v", err)
	}
	_ = s.Close()
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("after the server closed: %v", err)
	}
}

func startServer(t *testing.T, c Config, nodes ...Node) *Server {
	t.Helper()
	c.Home = nodes[0].Home().String()
	s, err := Listen(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	s.Serve(nodes...)
	return s
}
