package serve

import (
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"starling/node/internal/daemon"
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
		if _, err := remote.Status(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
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

	check(api.Serve(seed))
	status, err := remote.Status(t.Context())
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
		if err := s.Serve(newFakeNode(0, 1)); err != nil {
			t.Fatal(err)
		}
		response, err := http.Get(s.URL() + "/snapshots")
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(response.Body.Close(), s.Close()); err != nil || response.StatusCode != want {
			t.Errorf("got %s, %v; want %d", response.Status, err, want)
		}
	}
}
