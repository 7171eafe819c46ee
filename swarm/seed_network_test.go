//go:build network && linux

package swarm

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/network"
	dialer "github.com/libp2p/go-libp2p/p2p/net/swarm"
	ma "github.com/multiformats/go-multiaddr"

	"starling/rollouts"
	"starling/swarm/internal/peers"
	"starling/swarm/internal/work"
)

// The real command, on loopback, with as many peers as it takes. They can dial
// nobody else, and send it enough groups to fill its memory and its store.
func TestFullSeedStaysUnder100MB(t *testing.T) {
	starling, home := filepath.Join(t.TempDir(), "starling"), t.TempDir()
	if built := os.Getenv("TEST_BINARY"); built != "" {
		starling = built
	} else if out, err := exec.Command("go", "build", "-o", starling, "starling/cmd/starling").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	seed := exec.CommandContext(t.Context(), starling, "seed", "--home", home, "--listen", "/ip4/127.0.0.1/udp/0/quic-v1")
	seed.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	seed.Stderr = t.Output()
	if err := seed.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = seed.Wait() })
	var status struct {
		Addresses []string
		Peers     int
		Received  int `json:"groups_received"`
	}
	poll := func(what string, holds func() bool) {
		within(t, 5*time.Minute, what, func() bool {
			time.Sleep(time.Second)
			out, _ := exec.Command(starling, "status", "--json", "--home", home).Output()
			return json.Unmarshal(out, &status) == nil && holds()
		})
	}
	poll("the seed starts", func() bool { return len(status.Addresses) > 0 })

	at := ma.StringCast(listenPart(status.Addresses)[0])
	onlyTheSeed := func(e *environment) {
		e.options = []libp2p.Option{libp2p.ForceReachabilityPrivate(), libp2p.SwarmOpts(dialer.WithDialRanker(func(addrs []ma.Multiaddr) []network.AddrDelay {
			if slices.ContainsFunc(addrs, at.Equal) {
				return []network.AddrDelay{{Addr: at}}
			}
			return nil
		}))}
	}
	var members []*member
	for range peers.MaxInbound {
		members = append(members, start(t, Config{
			Listen: []string{"/ip4/127.0.0.1/udp/0/quic-v1"}, Join: status.Addresses,
			Check: func(context.Context, Block) Verdict { return Ignore },
		}, onlyTheSeed))
	}
	poll("all have joined", func() bool { return status.Peers == peers.MaxInbound })
	for _, m := range members {
		m.SetIntake(0)
		m.host.Work.Go(func() {
			for m.host.Work.Sleep(work.Jitter(3*usualRound), nil) {
				_ = m.Publish(largeGroup(m))
			}
		})
	}
	poll("the seed is full", func() bool { return status.Received*largeGroupSize > 2*rollouts.StoreSize })

	memory := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", seed.Process.Pid)))
	peak := must(strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(memory)[1]), 64)) * 1024 / 1e6
	t.Logf("with %d peers and %d groups, the seed peaked at %.0f MB", status.Peers, status.Received, peak)
	if peak >= 100 {
		t.Fail()
	}
}

const largeGroupSize = 120_000

// largeGroup returns a group that a seed accepts, and its tag.
func largeGroup(m *member) (tag, block []byte) {
	const source = "add/1/1"
	signed := must(rollouts.Sign(rollouts.Group{
		Swarm: m.host.Swarm, Time: time.Now(),
		Question:    rollouts.Question{Ref: fmt.Sprint(source, "/", time.Now().UnixNano()), Messages: []rollouts.Message{{Role: "user", Content: "?"}}},
		Completions: []rollouts.Completion{{Text: rand.Text(), Reward: 1}, {Text: strings.Repeat("x", largeGroupSize)}},
	}, m.config.Key))
	return append([]byte{1, 2, 1, 1}, source...), signed.Block
}
