package testnet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"starling/engine"
	"starling/identity"
	"starling/node/internal/cli/internal/cards"
	"starling/node/internal/daemon"
	"starling/node/internal/settings"
)

const (
	swarmName = "testnet"
	// introductions is how many earlier nodes each new one dials.
	introductions = 4
	// mixedPace keeps a starter from taking the cores from a real model beside it.
	mixedPace = time.Second
)

func (t *Testnet) open(ctx context.Context, c Config) error {
	key, err := c.swarmKey()
	if err != nil {
		return err
	}
	var addresses []string
	for i := range c.Nodes {
		config := c.node(i)
		config.Rounds = t.Limit.Rounds
		config.Swarm = &settings.Swarm{
			Name: swarmName, Key: key, Listen: []string{"/ip4/127.0.0.1/tcp/0"}, Join: slices.Clone(addresses[max(0, i-introductions):]),
			Trust: c.Swarm.Trust, NoFilter: c.Swarm.NoFilter,
		}
		if c.Dir != "" {
			config.Swarm.KeyFile = c.keyFile()
		}
		n, err := daemon.Open(ctx, config)
		if err != nil {
			return err
		}
		t.Nodes, addresses = append(t.Nodes, n), append(addresses, n.Status().Addresses[0])
	}
	return nil
}

// Home returns the folder of the i'th node, counted from 0. It is empty if nothing is kept.
func (c Config) Home(i int) string {
	if c.Dir == "" {
		return ""
	}
	return filepath.Join(c.Dir, fmt.Sprintf("node-%d", i+1))
}

// node returns the configuration of the i'th node, but for its swarm.
func (c Config) node(i int) settings.Config {
	config := c.Node
	config.Home, config.Model.Name = c.Home(i), c.Models[i%len(c.Models)]
	// The testnet decides these afresh at each start, whatever a home remembers.
	config.Forget = slices.Concat(config.Forget, []string{"rounds", "local", "min-round-time", "device", "max-memory"})
	if config.Log != nil {
		config.Log = config.Log.With("node", i+1)
	}
	if i >= c.Nodes-c.Listeners {
		config.Training.Local = new(0)
	}
	if config.Model.Name == engine.Starter && !c.allStarters() {
		config.Training.MinRoundTime = max(config.Training.MinRoundTime, mixedPace)
	}
	config.Model = cards.Deal(config.Model, i, c.Nodes)
	return config
}

func (c Config) allStarters() bool {
	dealt := c.Models[:min(c.Nodes, len(c.Models))]
	return !slices.ContainsFunc(dealt, func(model string) bool { return model != engine.Starter })
}

// swarmKey keeps the key in the testnet's folder, so that another node can join.
func (c Config) swarmKey() (*identity.SwarmKey, error) {
	key := identity.GenerateSwarmKey()
	if c.Dir == "" {
		return key, nil
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("cannot create the testnet's folder: %w; choose another with --dir", err)
	}
	if err := key.Save(c.keyFile()); !errors.Is(err, fs.ErrExist) {
		return key, err
	}
	return identity.LoadSwarmKey(c.keyFile())
}

func (c Config) keyFile() string { return filepath.Join(c.Dir, "swarm.key") }

// awaitPeers gives the nodes a moment to meet, so that a short run trades groups
// from its first round. Any that are late go on dialling while they train.
func (t *Testnet) awaitPeers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	wanted := min(len(t.Nodes)-1, introductions)
	for _, n := range t.Nodes {
		await(ctx, func() bool { return n.Status().Peers >= wanted })
	}
}

// await returns when the condition holds or ctx ends.
func await(ctx context.Context, condition func() bool) {
	for ctx.Err() == nil && !condition() {
		time.Sleep(20 * time.Millisecond)
	}
}
