package member

import (
	"context"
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
	"starling/rollouts/tasks"
	"starling/swarm"
)

// keyCheckInterval is how often a private swarm's key file is read again.
const keyCheckInterval = 2 * time.Second

// A Membership is a node's place in its swarm, and the invitation that it gives out. When the
// key file changes it moves to the new key, while training goes on. Set its fields, then Open it.
type Membership struct {
	Host
	Run      settings.Config
	Sharing  share.Policy
	Arrival  *Arrival   // nil unless the node came by invitation
	Tasks    *tasks.Set // nil for a seed
	Exchange *exchange.Exchange

	network  swarm.Config
	current  atomic.Pointer[joined]
	stop     context.CancelFunc
	watching sync.WaitGroup
}

// joined is a membership under one key.
type joined struct {
	*swarm.Swarm
	invitation invite.Invitation // without its addresses, which change
}

// Open joins the swarm. Close it after use, unless it fails.
func (m *Membership) Open(ctx context.Context) (err error) {
	if own := ownSources(m.Run, m.Home.String()); m.Sharing.Unconfirmed && len(own) > 0 {
		m.Health.Raise(health.Unconfirmed, "%s would share %q with the swarm %q, which you have not agreed to on this account, "+
			"so they stay here: to share them, start once with --share-data", m.Home, own, m.Run.Swarm.Name)
	}
	m.network = m.Run.Network()
	m.network.Key, m.network.Seed, m.network.Logger, m.network.QuietWarnings = m.Key, m.Tasks == nil, m.Log, true
	m.network.Want, m.network.Check = m.Exchange.Want, m.Exchange.Check
	defer func() {
		if err != nil {
			m.closeFiles()
		}
	}()
	if !m.Home.None() {
		if m.network.Folder, err = m.Home.Folder("."); err != nil {
			return err
		}
	}
	if m.network.Public && m.network.Name == swarm.DefaultName && m.network.About == "" {
		m.network.About = commonsAbout
	}
	if err := m.join(); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	m.stop = stop
	// An embedder's key need not be the file's, and only a change to the file is a wish to move.
	if first, err := identity.LoadSwarmKey(m.Run.KeyFile); err == nil {
		m.watching.Go(func() { m.followKey(ctx, first.Fingerprint()) })
	}
	return nil
}

func (m *Membership) join() error {
	s, err := swarm.Join(m.network)
	if err != nil {
		return err
	}
	status := s.Status()
	v := invite.Invitation{Name: status.Name, About: m.network.About, Fingerprint: status.Fingerprint}
	for _, who := range m.Run.Trust { // but never "all": each member decides that for itself
		if id, err := identity.ParseID(who); err == nil {
			v.Trust = append(v.Trust, id)
		}
	}
	for _, model := range append(slices.Clone(m.Run.Suggest), m.Run.Model.Name) {
		if invite.IsModelName(model) && !slices.Contains(v.Models, model) {
			v.Models = append(v.Models, model)
		}
	}
	v.Questions = invite.Describe(m.Run.Questions, func(path string) (swarm.File, bool) {
		if !m.Sharing.Rows() {
			return swarm.File{}, false
		}
		opened, _ := os.Open(path)
		file, err := s.ShareFile(opened)
		if err != nil {
			m.Log.Warn("whoever joins will need their own copy of a file that cannot be shared", "error", err)
		} else {
			m.Log.Info("whoever has this node's invitation can fetch a file", "file", path, "bytes", file.Size)
		}
		return file, err == nil
	})
	if a := m.Arrival; m.Tasks == nil && a != nil && !a.ownWork {
		v.Questions = a.Questions // a seed hands them on as it got them, since it has no command and may lack files
	}
	m.current.Store(&joined{s, v})
	m.Exchange.Attach(s)
	return nil
}

func (m *Membership) followKey(ctx context.Context, fingerprint string) {
	for tick := time.Tick(keyCheckInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		key, err := identity.LoadSwarmKey(m.Run.KeyFile)
		if err != nil || key.Fingerprint() == fingerprint { // it may be half copied, or on a disk that was taken away
			continue
		}
		_ = m.current.Load().Close()
		m.network.SwarmKey = key
		m.Exchange.SetSwarm(swarm.ID(m.network.Name, key))
		err = m.join()
		if m.Health.Check(health.KeyChange, err); err == nil {
			fingerprint = key.Fingerprint()
			m.Log.Info("the swarm's key has changed, so the node has left those who lack the new one", "fingerprint", fingerprint)
		}
	}
}

// Status is the swarm's, under its current key.
func (m *Membership) Status() swarm.Status { return m.current.Load().Status() }

// Invitation returns the text with which others join, by the addresses in status.
func (m *Membership) Invitation(status swarm.Status) string {
	v := m.current.Load().invitation
	v.SetAddresses(status, m.network.Join)
	return v.String()
}

// Close leaves the swarm.
func (m *Membership) Close() error {
	defer m.closeFiles()
	m.stop()
	m.watching.Wait()
	return m.current.Load().Close()
}

func (m *Membership) closeFiles() {
	if m.network.Folder != nil {
		_ = m.network.Folder.Close()
	}
}
