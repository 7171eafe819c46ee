// Package exchange is all that lies between the swarm and the round.
//
// Inwards, it picks announcements by their tags, rebuilds each question, scores
// the completions again and pools what the learning rule can use. Outwards, it
// signs, stores and publishes the node's own groups. Nothing that a peer says
// reaches the round except the text of its completions and whether they ended.
package exchange

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"starling/identity"
	"starling/node/internal/report"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

// Config says who the node is, and what it trusts and shares.
type Config struct {
	Key     *identity.Key
	Swarm   string     // the swarm's ID; empty for a lone node
	Private bool       // the swarm has a key
	Tasks   *tasks.Set // nil for a seed, which forwards groups without scoring them
	Model   string     // the name that peers see

	Dir      string // for the store and the replay set; if empty, nothing is kept on disk
	MaxStore int64  // bytes; zero means rollouts.StoreSize

	// Wanted says which groups the learning rule can use. It must not block.
	// Nil wants those whose rewards vary; on a seed, those of use to any rule.
	Wanted func(Summary) bool
	// PublishOnly says that no round will take groups, so none is asked for.
	PublishOnly bool

	// Block lists authors to ignore. If Allow is not empty, all others are ignored too.
	Allow, Block []identity.ID

	ShareData     bool // publish groups on the user's data even if the swarm has no key
	PeerQuestions bool // train on peers' rows that this node lacks; needs Private
	RewardPeers   bool // show peers' text to the reward command even if the swarm has no key

	// OnUse, if set, is told of each group that is made here or handed to a round.
	// It must not call the exchange.
	OnUse func(...rollouts.RepeatKey)

	// OnWarning, if set, is told of each of the Warnings within a second of its start.
	OnWarning func(report.Warning)

	Now func() time.Time // nil means time.Now; frozen, it makes the exchange deterministic
}

// A Transport carries blocks to peers, and passes theirs to Want and Check.
// None of its methods may wait for the network. A *swarm.Swarm is one.
type Transport interface {
	Publish(tag, block []byte) error
	SetAppetite(blocksPerSecond float64)
	CatchUp(n int)
}

// nowhere is the transport of an exchange that has none.
type nowhere struct{}

func (nowhere) Publish(_, _ []byte) error { return nil }
func (nowhere) SetAppetite(float64)       {}
func (nowhere) CatchUp(int)               {}

// A Completion is one answer to a question.
type Completion = rollouts.Completion

// A Group is a peer's group that has passed every check. Its question and its
// rewards are this node's own.
type Group struct {
	Question    tasks.Question
	Author      identity.ID
	Model       string // as the author names it
	Completions []Completion

	key       rollouts.RepeatKey
	neighbour string
	arrived   time.Time
}

// An Exchange is one node's side of the trade in groups. It is safe for concurrent use.
type Exchange struct {
	config  Config
	sources map[string]bool // built-in sources worth fetching, as tags name them
	hasData bool

	commandTurn chan struct{} // held while a peer's group is with the reward command
	arrived     chan struct{}
	stop        func()

	authors *authors
	archive *archive
	ledger  *ledger

	mu          sync.Mutex
	transport   Transport
	pool        rollouts.Pool[*Group]
	used        *rollouts.ReplaySet // groups made here, or handed to a round
	demand      demand
	lastUseless time.Time // when a group that no rule can use was last announced
}

// New returns an exchange that is ready for Want and Check. Close it after use.
func New(config Config) (*Exchange, error) {
	if config.PeerQuestions && !config.Private {
		return nil, errors.New("--peer-questions trusts peers' answers, so it needs a private swarm: add --swarm-key")
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.Wanted == nil {
		config.Wanted = func(s Summary) bool { return s.Varied || config.Tasks == nil && s.useful() }
	}
	used, err := openReplaySet(config.Dir)
	if err != nil {
		return nil, err
	}
	x := &Exchange{
		config:      config,
		commandTurn: make(chan struct{}, 1),
		arrived:     make(chan struct{}, 1),
		authors:     newAuthors(config.Allow, config.Block),
		archive:     newArchive(config.Dir, config.MaxStore),
		ledger:      newLedger(config.Now),
		transport:   nowhere{},
		pool:        rollouts.Pool[*Group]{Capacity: 256, PerAuthor: 32, PerNeighbour: 64, MaxAge: 30 * time.Minute},
		used:        used,
	}
	if config.Tasks != nil {
		x.sources, x.hasData = wantedSources(config.Tasks)
		if !config.PublishOnly {
			x.demand.last = firstDemand
		}
	}
	done := make(chan struct{})
	var background sync.WaitGroup
	background.Go(func() { x.maintain(done) })
	x.stop = sync.OnceFunc(func() { close(done); background.Wait() })
	return x, nil
}

func openReplaySet(dir string) (*rollouts.ReplaySet, error) {
	if dir == "" {
		return rollouts.OpenReplaySet("")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return rollouts.OpenReplaySet(filepath.Join(dir, "replay"))
}

// Attach gives the exchange its transport. Until then it publishes to nobody.
func (x *Exchange) Attach(t Transport) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.transport = t
}

// Close writes the last groups to the store. Close the transport first.
func (x *Exchange) Close() error {
	x.stop()
	return x.archive.flush()
}

// maintain does what must go on while the round is busy or paused.
func (x *Exchange) maintain(done <-chan struct{}) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	var told []report.Warning
	for {
		select {
		case <-done:
			return
		case <-x.archive.due:
		case <-ticker.C:
			x.reviewDemand()
			told = x.tellWarnings(told)
		}
		x.ledger.noteDisk(x.archive.flush())
	}
}

// Take returns up to n groups from the pool, without waiting. No group is
// handed out twice. Call it every round, even when the pool is empty: the
// calls tell the transport how much to fetch.
func (x *Exchange) Take(n int, rng *rand.Rand) []*Group {
	now := x.config.Now()
	x.mu.Lock()
	x.ledger.add(expired, x.pool.Expire(now))
	// The pool must be able to fill up from a single peer.
	x.pool.PerAuthor = max(x.pool.PerAuthor, 2*n)
	x.pool.PerNeighbour = 2 * x.pool.PerAuthor
	x.pool.Capacity = 8 * x.pool.PerAuthor

	missing := 2*n - x.pool.Len() // for this round and the next
	var groups []*Group
	var keys []rollouts.RepeatKey
	for _, entry := range x.pool.Take(n, rng) {
		groups, keys = append(groups, entry.Value), append(keys, entry.Key)
	}
	x.use(keys...)
	appetite, changed := x.demand.record(now, n)
	transport := x.transport
	x.mu.Unlock()

	if changed {
		transport.SetAppetite(appetite)
	}
	if missing > 0 {
		transport.CatchUp(missing)
	}
	return groups
}

// MarkUsed makes the exchange refuse these groups as repeats.
func (x *Exchange) MarkUsed(keys ...rollouts.RepeatKey) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.use(keys...)
}

// use needs x.mu.
func (x *Exchange) use(keys ...rollouts.RepeatKey) {
	x.ledger.noteDisk(x.used.Add(keys...))
	if x.config.OnUse != nil {
		x.config.OnUse(keys...)
	}
}

// Arrived is signalled when a peer's group enters the pool. Signals that find
// one waiting are merged with it.
func (x *Exchange) Arrived() <-chan struct{} { return x.arrived }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
