package lab

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync/atomic"
	"syscall"
	"time"

	"starling/engine"
	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/guard"
	"starling/node/internal/health"
	"starling/node/internal/learner"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// An Experiment describes one member of a lockstep.
type Experiment struct {
	// Config's Home and Seed are not used, nor anything of its Swarm but Trust and NoFilter.
	Config settings.Config
	// WarmUpTasks and WarmUpSteps change the starter's supervised warm-up, to make nodes of unlike skill.
	WarmUpTasks []string
	WarmUpSteps int
	// Control makes the node take nothing from peers. In place of each foreign
	// group, it samples questions of its own until one has rewards that differ.
	Control bool
}

// A Member is a learner and its exchange, whose clock counts rounds.
type Member struct {
	*setup.Run
	id          identity.ID
	Exchange    *exchange.Exchange
	informative int // for a control: further own groups, each sampled until its rewards differ
	guard       *guard.Guard
	best        guard.InMemory
	sampled     learner.Exam // what a sweep's curves show, beside the greedy exam that the guard goes by
	rounds      atomic.Int64
	outbox      outbox               // what it publishes in this round
	sent        []block              // and did in the last
	used        []rollouts.RepeatKey // the exchange's set of repeats, for checkpoints
}

// A block is a whole group with its tag, or a library's solutions with their label.
type block struct {
	Tag   []byte `json:"tag"`
	Label []byte `json:"label,omitempty"`
	Data  []byte `json:"data"`
}

// An outbox is the transport of a member's exchange.
type outbox struct{ blocks []block }

func (*outbox) SetIntake(float64) {}
func (*outbox) CatchUp(int)       {}

func (o *outbox) Publish(tag, data []byte) error {
	o.blocks = append(o.blocks, block{Tag: tag, Data: data})
	return nil
}

// openMember loads the member at a place in a lockstep. Its key follows from that and the seed.
func openMember(ctx context.Context, e Experiment, place int, seed uint64) (*Member, error) {
	given, log := e.Config, cmp.Or(e.Config.Log, slog.New(slog.DiscardHandler))
	trust := cmp.Or(given.Swarm, &settings.Swarm{})
	given.Seed, given.Swarm = &seed, &settings.Swarm{Name: fmt.Sprint("lockstep-", seed), ShareData: true, RewardPeers: true, NoFilter: trust.NoFilter, Trust: trust.Trust}
	s, err := settings.Record{}.Resolve(given, false, 0)
	if err != nil {
		return nil, err
	}
	var secret [32]byte
	random := learner.Stream(*s.Seed, "key", place)
	for i := range secret {
		secret[i] = byte(random.Uint32())
	}
	key := identity.FromSeed(secret)
	m := &Member{id: key.ID()}
	if m.Run, err = setup.Open(ctx, s, m.id, setup.Origin{Log: log}); err != nil {
		return nil, err
	}

	c := setup.Exchange(s, key)
	c.Tasks, c.Health = m.Set, &health.Monitor{}
	c.Now = func() time.Time { return time.Unix(1<<30+m.rounds.Load(), 0) }
	c.OnUse = func(keys ...rollouts.RepeatKey) { m.used = append(m.used, keys...) }
	if err = m.configureExperiment(ctx, e, log); err == nil {
		m.Exchange, err = exchange.New(c)
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	m.Exchange.Attach(&m.outbox)
	m.best.Learner = m.Learner
	m.guard = &guard.Guard{Exchange: m.Exchange, Learner: m.Learner, Best: &m.best}
	m.Learner.Attach(m.guard)
	return m, nil
}

// configureExperiment applies a member's warm-up and control settings.
func (m *Member) configureExperiment(ctx context.Context, e Experiment, log *slog.Logger) error {
	l := m.Learner
	if test, err := m.Set.HeldOut(ctx, tasks.Test, 1); err != nil {
		return err
	} else if len(l.Exam.Questions) == 0 || len(test) == 0 {
		return errors.New("there is no held-out question to measure on: about one row in twenty is held out " +
			"for validation, and one for the test, so give --data more rows")
	}
	m.sampled = m.Exam(2, l.Temperature)
	m.sampled.Seed = l.Seed // so that the exam's luck averages out over nodes and seeds
	if e.Control {
		l.External, m.informative = 0, l.Extra
	}
	if len(e.WarmUpTasks) == 0 && e.WarmUpSteps == 0 {
		return nil
	}
	if m.Config.Model.Name != engine.Starter {
		return settings.Invalidf("only the starter has a warm-up, and this node's model is %s", m.Config.Model.Name)
	}
	warmUp, err := setup.WarmUps[m.Record.WarmUp].Vary(e.WarmUpSteps, e.WarmUpTasks)
	if err != nil {
		return err
	}
	weights, err := warmUp.Weights(ctx, m.Config.Threads, log)
	if err != nil {
		return err
	}
	return m.Policy.Restore(bytes.NewReader(weights))
}

// Conditions names what the member's results depend on that its settings leave open.
func (m *Member) Conditions() (string, error) {
	questions := sha256.New()
	_, _ = fmt.Fprint(questions, m.sampled.ID)
	for _, file := range m.Set.Files() {
		for row := range file.Rows {
			q, err := file.Question(row)
			if err != nil {
				return "", err
			}
			_, _ = fmt.Fprint(questions, q.Ref)
		}
	}
	info := m.Policy.Info()
	if info.Plan.EightBit {
		info.Precision += " with 8-bit moments"
	}
	return fmt.Sprintf("weights %.12s trained %s in %s, default rate %g, up to %d tokens, questions %.4x",
		info.Fingerprint, setup.Manner(info.Plan.LoRARank), info.Precision, *m.Record.Defaults.Rate, m.Config.MaxTokens, questions.Sum(nil)), nil
}

func (m *Member) grade(ctx context.Context, split tasks.Split, greedy bool) (*learner.Grade, error) {
	exam := m.sampled
	if split != tasks.Validation {
		var err error
		if exam.Questions, err = m.Set.HeldOut(ctx, split, m.Config.EvalQuestions); err != nil {
			return nil, err
		}
	}
	if greedy {
		exam.Samples, exam.Temperature = 1, 0
	}
	grade, err := exam.Grade(ctx, m.Learner.Encoder)
	if err == nil && !grade.Scale.KnowsRight() {
		err = settings.Invalidf("a sweep compares accuracies, and these rewards do not say which answers are right: give --right-at")
	}
	if err == nil {
		grade.Round, grade.Time = m.Learner.Round, time.Time{} // a sweep's results repeat bit for bit
	}
	return grade, err
}

// receive does what a swarm would with all that was sent in the last round. It takes the solutions that the library lacks,
// and a random sample of the whole groups: no more than this round takes, so that the pool is empty between rounds.
func (m *Member) receive(ctx context.Context, members []*Member, outside ...swarm.Block) {
	if m.Learner.External == 0 {
		return
	}
	var blocks []swarm.Block
	shared := m.Exchange.Shared()
	for _, peer := range members {
		if peer == m {
			continue
		}
		for _, b := range peer.sent {
			if b.Label == nil {
				blocks = append(blocks, swarm.Block{Tag: b.Tag, Data: b.Data, Origin: peer.id.String()})
			} else if m.Learner.Rule.Imitates() && shared.Lacks(string(b.Label)) {
				m.Exchange.Keep(ctx, swarm.Block{Data: b.Data})
			}
		}
	}
	for _, b := range outside {
		m.Exchange.Keep(ctx, b)
	}
	blocks = append(blocks, outside...)
	missing := m.Learner.External
	for _, i := range learner.Stream(m.Learner.Seed, "lottery", m.Learner.Round).Perm(len(blocks)) {
		if missing > 0 && m.Exchange.Want(blocks[i].Tag) && m.Exchange.Check(ctx, blocks[i]) == swarm.Accept {
			missing--
		}
	}
}

// offer puts in the outbox the solutions that have come to the library since it had so many entries.
func (m *Member) offer(after uint64) {
	shared := m.Exchange.Shared()
	for _, o := range shared.Offers(after, math.MaxUint64, math.MaxInt).Offers {
		data, _ := shared.Read(o.Number)
		m.outbox.blocks = append(m.outbox.blocks, block{Label: []byte(o.Label), Data: data})
	}
}

func (m *Member) endRound(sent []block) {
	m.sent, m.outbox.blocks = sent, nil
	m.rounds.Store(int64(m.Learner.Round))
}

func (m *Member) onCard() bool { return m.Policy.Info().Device != "cpu" }

// clock is the process's CPU time for a member on the CPU, and the time of day for one on a card.
func (m *Member) clock() time.Duration {
	var usage syscall.Rusage
	if m.onCard() || syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return time.Duration(time.Now().UnixNano())
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
