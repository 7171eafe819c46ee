package daemon

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/health"
	"starling/node/internal/invite"
	"starling/node/internal/settings"
	"starling/node/internal/share"
	"starling/swarm"
)

// keyCheckInterval is how often a private swarm's key file is read again.
const keyCheckInterval = 2 * time.Second

// A membership is a node's place in its swarm, and the invitation that it gives out. When the
// key file changes it moves to the new key, while training goes on.
type membership struct {
	spec     settings.Config
	network  swarm.Config
	sharing  share.Policy
	passOn   *invite.Questions // in place of the spec's, if not nil
	exchange *exchange.Exchange
	health   *health.Monitor
	log      *slog.Logger

	current  atomic.Pointer[joined]
	stop     context.CancelFunc
	watching sync.WaitGroup
}

// joined is a membership under one key.
type joined struct {
	*swarm.Swarm
	invitation invite.Invitation // without its addresses, which change
}

func (m *membership) open() error {
	if m.network.Public && m.network.Name == swarm.DefaultName && m.network.About == "" {
		m.network.About = commonsAbout
	}
	if err := m.join(); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	m.stop = stop
	// An embedder's key need not be the file's, and only a change to the file is a wish to move.
	if first, err := identity.LoadSwarmKey(m.spec.KeyFile); err == nil {
		m.watching.Go(func() { m.followKey(ctx, first.Fingerprint()) })
	}
	return nil
}

func (m *membership) join() error {
	s, err := swarm.Join(m.network)
	if err != nil {
		return err
	}
	status := s.Status()
	v := invite.Invitation{Name: status.Name, About: m.network.About, Fingerprint: status.Fingerprint}
	for _, who := range m.spec.Trust { // but never "all": each member decides that for itself
		if id, err := identity.ParseID(who); err == nil {
			v.Trust = append(v.Trust, id)
		}
	}
	for _, model := range append(slices.Clone(m.spec.Suggest), m.spec.Model.Name) {
		if invite.IsModelName(model) && !slices.Contains(v.Models, model) {
			v.Models = append(v.Models, model)
		}
	}
	v.Questions = invite.Describe(m.spec.Questions, func(path string) (swarm.File, bool) {
		if !m.sharing.Rows() {
			return swarm.File{}, false
		}
		opened, _ := os.Open(path)
		file, err := s.ShareFile(opened)
		if err != nil {
			m.log.Warn("whoever joins will need their own copy of a file that cannot be shared", "error", err)
		} else {
			m.log.Info("whoever has this node's invitation can fetch a file", "file", path, "bytes", file.Size)
		}
		return file, err == nil
	})
	v.Questions = *cmp.Or(m.passOn, &v.Questions)
	m.current.Store(&joined{s, v})
	m.exchange.Attach(s)
	return nil
}

func (m *membership) followKey(ctx context.Context, fingerprint string) {
	for tick := time.Tick(keyCheckInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		key, err := identity.LoadSwarmKey(m.spec.KeyFile)
		if err != nil || key.Fingerprint() == fingerprint { // it may be half copied, or on a disk that was taken away
			continue
		}
		_ = m.current.Load().Close()
		m.network.SwarmKey = key
		m.exchange.SetSwarm(swarm.ID(m.network.Name, key))
		err = m.join()
		if m.health.Check(health.KeyChange, err); err == nil {
			fingerprint = key.Fingerprint()
			m.log.Info("the swarm's key has changed, so the node has left those who lack the new one", "fingerprint", fingerprint)
		}
	}
}

func (m *membership) status() swarm.Status { return m.current.Load().Status() }

func (m *membership) invitation(status swarm.Status) string {
	v := m.current.Load().invitation
	v.SetAddresses(status, m.network.Join)
	return v.String()
}

func (m *membership) close() error {
	m.stop()
	m.watching.Wait()
	return m.current.Load().Close()
}
