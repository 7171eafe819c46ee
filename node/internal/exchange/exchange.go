// Package exchange is all that lies between the swarm and the learner.
//
// Inwards, it picks announcements by their tags, rebuilds each question, scores
// the completions again, pools what the learner wants and keeps solutions in the library.
// Outwards, it signs, stores and publishes the node's own groups. Nothing that a peer says
// reaches the learner except the text of its completions and whether they ended.
package exchange

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"starling/identity"
	"starling/node/internal/group"
	"starling/node/internal/health"
	"starling/node/internal/library"
	"starling/node/internal/share"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

// Config says who the node is, and what it trusts and shares.
type Config struct {
	Key    *identity.Key
	Swarm  string     // the swarm's ID; empty for a lone node
	Tasks  *tasks.Set // nil for a seed, which forwards groups without scoring them
	Model  string     // the name that peers see
	Health *health.Monitor

	Dir      *os.Root // for the store and the set of repeats; if nil, nothing is kept on disk
	MaxStore int64    // bytes; zero means rollouts.StoreSize

	LibraryDir *os.Root // if nil, the library is in memory
	MaxLibrary int64    // bytes; zero keeps the size that it had
	// Grader describes the user's own reward or environment. When it changes, stored solutions are verified again.
	Grader string
	// Visiting is for a command that uses the library while no node runs. The library stays in the swarm that it was last in.
	Visiting bool

	// Block lists authors to ignore. If Allow is not empty, all others are ignored too.
	Allow, Block []identity.ID
	Trust        Trust

	share.Policy // what may be published

	PeerQuestions bool // train on peers' rows that this node lacks; counts only if Private
	RewardPeers   bool // show peers' text to the reward command even if the swarm has no key

	// OnUse, if set, is told of each group that is made here or handed to a round.
	// It must not call the exchange.
	OnUse func(...rollouts.RepeatKey)

	Now func() time.Time // nil means time.Now; frozen, it makes the exchange deterministic
}

// A Transport carries blocks to peers, and passes theirs to Want and Check.
// None of its methods may wait for the network. A *swarm.Swarm is one.
type Transport interface {
	Publish(tag, block []byte) error
	SetIntake(blocksPerSecond float64)
	CatchUp(n int)
}

// nowhere is the transport of an exchange that has none.
type nowhere struct{}

func (nowhere) Publish(_, _ []byte) error { return nil }
func (nowhere) SetIntake(float64)         {}
func (nowhere) CatchUp(int)               {}

// An Exchange is one node's side of the trade in groups. One goroutine at a time may call
// Take and Publish, which wait for the disk. Any may call the rest, which never do.
type Exchange struct {
	*Ledger
	config  Config
	checker *checker
	authors *authors
	archive *archive
	auditor *auditor
	pool    rollouts.Pool[*group.Group]
	intake  intake

	library     *library.Library
	unopened    error         // why the library is in memory, though it has a folder
	migrated    chan struct{} // closed once the stored groups are in the library
	bookmarks   *bookmarks
	seedChecker *checker      // nil unless the node is a seed
	swarmNumber atomic.Uint32 // the library's, for the present swarm
	loneNumber  uint32        // and for none
	allowance   allowance

	transport   atomic.Pointer[Transport]
	arrived     chan struct{}
	stop        func()
	lastUseless time.Time // when a group that no rule can use was last announced
	untaught    stretch   // of the library, in which Taught has found nothing
}

// New returns an exchange that is ready for Want and Check. Close it after use.
func New(config Config) (*Exchange, error) {
	if config.Now == nil {
		config.Now = time.Now
	}
	config.PeerQuestions = config.PeerQuestions && config.Private
	x := &Exchange{
		Ledger:    newLedger(config.Health),
		config:    config,
		checker:   newChecker(config),
		authors:   newAuthors(config.Allow, config.Block),
		archive:   newArchive(config.Dir, config.MaxStore),
		auditor:   newAuditor(),
		pool:      rollouts.Pool[*group.Group]{OnUse: config.OnUse, PerAuthor: 32},
		arrived:   make(chan struct{}, 1),
		migrated:  make(chan struct{}),
		allowance: make(allowance, maxAllowance),
	}
	var err error
	if x.pool.Used, err = rollouts.OpenRepeatSet(config.Dir); err != nil {
		return nil, err
	}
	if config.Tasks == nil {
		if x.seedChecker, err = newSeedChecker(); err != nil {
			return nil, err
		}
	}
	if err := x.openLibrary(); err != nil {
		return nil, err
	}
	x.Attach(nowhere{})
	x.SetDemand(group.Demand{Wants: group.Summary.Useful}) // a seed's, for good

	ctx, cancel := context.WithCancel(context.Background())
	var background sync.WaitGroup
	background.Go(func() { x.maintain(ctx.Done()) })
	background.Go(func() { x.migrate(ctx) })
	x.stop = sync.OnceFunc(func() { cancel(); background.Wait() })
	return x, nil
}

// Attach gives the exchange its transport. Until then it publishes to nobody.
func (x *Exchange) Attach(t Transport) { x.transport.Store(&t) }

// SetDemand says which groups to fetch from now on.
func (x *Exchange) SetDemand(d group.Demand) { x.checker.demand.Store(&d) }

// Close writes the last groups to the store. Close the transport first.
func (x *Exchange) Close() error {
	x.stop()
	x.auditor.close()
	x.noteDisk(x.pool.Used.Save())
	x.bookmarks.save(x.library)
	return errors.Join(x.archive.flush(), x.library.Close())
}

// maintain does what must go on while the learner is busy or paused.
func (x *Exchange) maintain(done <-chan struct{}) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-x.archive.due:
		case <-x.library.Due():
		case <-ticker.C:
			x.Refill()
		}
		x.noteDisk(x.pool.Used.Save())
		x.noteDisk(x.archive.flush())
		x.saveLibrary()
	}
}

// Take returns up to n groups from the pool, without waiting for more. No group is
// handed out twice. Call it every round, even when the pool is empty: the
// calls tell the transport how much to fetch.
func (x *Exchange) Take(n int, random *rand.Rand) []*group.Group {
	transport, missing := *x.transport.Load(), 2*n-x.Pooled() // for this round and the next
	groups := x.pool.Take(n, random)
	x.noteDisk(x.pool.Used.Save())
	if rate, changed := x.intake.record(x.config.Now(), n); changed {
		transport.SetIntake(rate)
	}
	if missing > 0 {
		transport.CatchUp(missing)
	}
	return groups
}

// Pooled counts the groups that wait for a round.
func (x *Exchange) Pooled() int {
	dropped, left := x.pool.Expire(x.config.Now())
	x.add(expired, dropped)
	return left
}

// Refill adjusts the fetching while the learner is not calling Take. It asks for groups if
// the pool is short, since the learner may be waiting for them, and otherwise lowers the intake.
func (x *Exchange) Refill() {
	transport, wanted := *x.transport.Load(), x.checker.demand.Load().Groups
	if missing := wanted - x.Pooled(); missing > 0 {
		transport.CatchUp(missing)
	} else if rate, changed := x.intake.decay(x.config.Now(), wanted); changed {
		transport.SetIntake(rate)
	}
}

// MarkUsed makes the exchange refuse these groups as repeats.
func (x *Exchange) MarkUsed(keys ...rollouts.RepeatKey) { x.pool.Use(keys...) }

// Arrived is signalled when a peer's group enters the pool, or its solution the library. Signals that find
// one waiting are merged with it.
func (x *Exchange) Arrived() <-chan struct{} { return x.arrived }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// SetSwarm changes the swarm's ID, as a new key does. Close the old transport first, and attach the new one after.
func (x *Exchange) SetSwarm(id string) { x.enter(id, true) }

// Swarm returns the swarm's ID, which is empty for a lone node.
func (x *Exchange) Swarm() string { return *x.checker.swarm.Load() }
