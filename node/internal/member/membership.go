package member

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/health"
	"starling/node/internal/invite"
	"starling/node/internal/report"
	"starling/node/internal/settings"
	"starling/node/internal/share"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// fileCheckInterval is how often the key file and the shared data files are looked at again.
const fileCheckInterval = 2 * time.Second

// A Membership is a node's place in its swarm, and the invitation that it gives out. When the
// key file changes it moves to the new key, while training goes on. Set its fields, then Open it.
type Membership struct {
	Host
	Run       settings.Config
	Sharing   share.Policy
	MaxTokens int        // as it was given; a default would not suit other members' models
	Arrival   *Arrival   // nil unless the node came by invitation
	Tasks     *tasks.Set // nil for a seed
	Exchange  *exchange.Exchange
	Claim     func() report.Claim // what peers are told of the node

	network  swarm.Config
	data     []string         // the files that members are to train on
	offers   map[string]offer // by the path of a data file
	given    given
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
	m.network.Note = func() []byte { return m.Claim().Encode() }
	m.loadGiven()
	m.network.Want, m.network.Check, m.network.Library = m.Exchange.Want, m.Exchange.Check, m.Exchange.Shared()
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
	if err := m.prepareOffers(ctx); err != nil {
		return err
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
	first, _ := identity.LoadSwarmKey(m.Run.KeyFile)
	m.watching.Go(func() { m.watchFiles(ctx, first) })
	return nil
}

func (m *Membership) join() error {
	s, err := swarm.Join(m.network)
	if err != nil {
		return err
	}
	status := s.Status()
	v := invite.Invitation{Name: status.Name, About: m.network.About, Fingerprint: status.Fingerprint}
	v.MaxTokens = uint32(m.MaxTokens)
	v.Trust = m.Run.TrustedIDs() // but never "all": each member decides that for itself
	models := slices.Clone(m.Run.Suggest)
	if !m.Run.Teaches { // a teacher's model is no advice to its pupils
		models = append(models, m.Run.Model.Name)
	}
	for _, model := range models {
		if invite.IsModelName(model) && !slices.Contains(v.Models, model) {
			v.Models = append(v.Models, model)
		}
	}
	v.Questions = m.serveOffers(s)
	if a := m.Arrival; m.Tasks == nil && a != nil && !a.ownWork {
		v.Questions = a.Questions // a seed hands them on as it got them, since it has no command and may lack files
	}
	if old := m.current.Swap(&joined{s, v}); old != nil {
		m.given.earlier.Add(int64(old.Status().Traffic.Delivered))
	}
	m.Exchange.Attach(s)
	return nil
}

// watchFiles looks out for changes to the user's data files, and to the key file if it held a key at first.
// It also keeps the count of what the node has given on disk.
func (m *Membership) watchFiles(ctx context.Context, key *identity.SwarmKey) {
	for tick := time.Tick(fileCheckInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		if m.checkOriginals(); key != nil {
			key = m.followKey(key)
		}
		if time.Since(m.given.savedAt) >= givenInterval {
			m.saveGiven()
		}
	}
}

// followKey moves the node to the key in its file if that has changed, and returns the key in use.
func (m *Membership) followKey(old *identity.SwarmKey) *identity.SwarmKey {
	key, err := identity.LoadSwarmKey(m.Run.KeyFile)
	if err != nil || key.Fingerprint() == old.Fingerprint() { // it may be half copied, or on a disk that was taken away
		return old
	}
	_ = m.current.Load().Close()
	m.network.SwarmKey = key
	m.Exchange.SetSwarm(swarm.ID(m.network.Name, key))
	err = m.join()
	if m.Health.Check(health.KeyChange, err); err != nil {
		return old
	}
	m.Log.Info("the swarm's key has changed, so the node has left those who lack the new one", "fingerprint", key.Fingerprint())
	return key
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
	defer m.saveGiven()
	return m.current.Load().Close()
}

func (m *Membership) closeFiles() {
	for _, o := range m.offers {
		_ = o.file.Close()
	}
	if m.network.Folder != nil {
		_ = m.network.Folder.Close()
	}
}
