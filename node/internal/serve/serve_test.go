package serve

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"starling/node/internal/daemon"
)

func TestAnAPIBeyondLoopbackNeedsAToken(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0"} {
		if _, err := Listen(Config{Address: address}); !errors.Is(err, daemon.ErrConfig) || !strings.Contains(err.Error(), "token") {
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
	seed, err := daemon.OpenSeed(t.Context(), daemon.Config{Home: remote.Home, Swarm: &daemon.SwarmConfig{Listen: []string{"/ip4/127.0.0.1/tcp/0"}}})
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
