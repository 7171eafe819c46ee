package swarm

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// eventually waits for a condition, for longer than a starved machine needs.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	within(t, 2*time.Minute, what, holds)
}

// within waits for a condition and returns how long that took. Under synctest
// the limit is exact.
func within(t *testing.T, limit time.Duration, what string, holds func() bool) time.Duration {
	t.Helper()
	start := time.Now()
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Since(start) > limit {
			t.Fatalf("not within %v: %s", limit, what)
		}
		time.Sleep(pause)
	}
	return time.Since(start)
}

// A member is a node under test. It accepts every block but those that start
// with "bad" or "dull", and wants every tag but "unwanted".
type member struct {
	*Swarm
	*site // in a simulation

	mu     sync.Mutex
	blocks []Block
}

const loopback = "/ip4/127.0.0.1/tcp/0"

// start joins on loopback, unless config says where to listen.
func start(t *testing.T, config Config, changes ...func(*environment)) *member {
	t.Helper()
	m := &member{}
	if config.Listen == nil {
		config.Listen = []string{loopback}
	}
	if config.Check == nil {
		config.Want, config.Check = func(tag []byte) bool { return string(tag) != "unwanted" }, m.check
	}
	env := realWorld()
	for _, change := range changes {
		change(&env)
	}
	var err error
	if m.Swarm, err = join(config, env); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Close() })
	return m
}

func (m *member) check(_ context.Context, block Block) Verdict {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.blocks = append(m.blocks, block)
	switch text := string(block.Data[:min(4, len(block.Data))]); {
	case strings.HasPrefix(text, "bad"):
		return Reject
	case text == "dull":
		return Ignore
	}
	return Accept
}

// checked returns the blocks that reached Check and start with prefix.
func (m *member) checked(prefix string) []Block {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.blocks), func(b Block) bool { return !bytes.HasPrefix(b.Data, []byte(prefix)) })
}

func (m *member) has(prefix string) bool { return len(m.checked(prefix)) > 0 }

func (m *member) address() []string { return m.Status().Addresses[:1] }

func (m *member) count() int { return len(m.Status().Peers) }

func (m *member) publish(format string, args ...any) {
	if err := m.Publish([]byte(trainableTag), fmt.Appendf(nil, format, args...)); err != nil {
		panic(err)
	}
}

// warning returns the text of the warning with this code, if there is one.
func (m *member) warning(code string) string {
	for _, w := range m.Status().Warnings {
		if w.Code == code {
			return w.Message
		}
	}
	return ""
}

// awaitGossip returns once to has been offered an announcement by from.
func awaitGossip(t *testing.T, from, to *member) {
	t.Helper()
	before, i := to.Status().Drops.Unwanted, 0
	eventually(t, "gossip flows", func() bool {
		i++
		_ = from.Publish([]byte("unwanted"), fmt.Appendf(nil, "probe %d for %s", i, to.host.ID()))
		return to.Status().Drops.Unwanted > before
	})
}
