package lab

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"syscall"
	"time"

	"starling/engine"
	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/learner"
	"starling/node/internal/rule"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// An Experiment holds the settings that no ordinary node has. node.Member explains them.
type Experiment struct {
	WarmUpTasks []string
	WarmUpSteps int
	Control     bool
}

// A Member is a learner and its exchange, whose clock counts rounds.
type Member struct {
	*setup.Run
	id          identity.ID
	Exchange    *exchange.Exchange
	informative int // for a control: further own groups, each sampled until its rewards differ
	rounds      atomic.Int64
	outbox      outbox               // what it publishes in this round
	sent        []block              // and did in the last
	used        []rollouts.RepeatKey // the exchange's replay set, for checkpoints
}

type block struct {
	Tag  []byte `json:"tag"`
	Data []byte `json:"data"`
}

// An outbox is the transport of a member's exchange.
type outbox struct{ blocks []block }

func (*outbox) SetAppetite(float64) {}
func (*outbox) CatchUp(int)         {}

func (o *outbox) Publish(tag, data []byte) error {
	o.blocks = append(o.blocks, block{tag, data})
	return nil
}

// OpenMember loads the member at a place in a lockstep. Its key follows from that and its seed.
func OpenMember(ctx context.Context, given settings.Config, place int, e Experiment, log *slog.Logger) (*Member, error) {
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
	m.Learner.Attach(m.Exchange)
	return m, nil
}

// configureExperiment applies a member's warm-up and control settings.
func (m *Member) configureExperiment(ctx context.Context, e Experiment, log *slog.Logger) error {
	l := m.Learner
	if len(l.Exam.Questions) == 0 || len(m.Set.HeldOut(tasks.Test, 1)) == 0 {
		return errors.New("there is no held-out question to measure on: about one row in twenty is held out " +
			"for validation, and one for the test, so give --data more rows")
	}
	l.Exam.Seed = l.Seed // so that the exam's luck averages out over nodes and seeds
	if e.Control {
		l.External, m.informative = 0, l.StandIns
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

// maxRefills ends a control's search for informative groups by a policy that makes none.
const maxRefills = 16

func (m *Member) round(ctx context.Context) (learner.Result, error) {
	l := m.Learner
	b, err := l.Collect(ctx)
	random := learner.Stream(l.Seed, "control", l.Round)
	for refills, missing := 0, m.informative; err == nil && missing > 0 && refills < maxRefills; refills++ {
		before := len(b.Own)
		err = l.Explore(ctx, b, missing, random)
		for _, own := range b.Own[before:] {
			if rule.Informative(own.Rewards()) {
				missing--
			}
		}
	}
	if err != nil {
		return learner.Result{}, err
	}
	return l.Learn(ctx, b)
}

// Conditions names what the member's results depend on that its settings leave open.
func (m *Member) Conditions() string {
	questions := sha256.New()
	_, _ = fmt.Fprint(questions, m.Learner.Exam.ID)
	for _, file := range m.Set.Files() {
		for q := range file.Questions {
			_, _ = fmt.Fprint(questions, q.Ref)
		}
	}
	info := m.Policy.Info()
	if info.Plan.EightBit {
		info.Precision += " with 8-bit moments"
	}
	return fmt.Sprintf("weights %.12s trained %s in %s, default rate %g, up to %d tokens, questions %.4x",
		info.Fingerprint, setup.Manner(info.Plan.LoRARank), info.Precision, *m.Record.Defaults.Rate, m.Config.MaxTokens, questions.Sum(nil))
}

func (m *Member) grade(ctx context.Context, split tasks.Split, greedy bool) (*learner.Grade, error) {
	exam := m.Learner.Exam
	if split != tasks.Validation {
		exam.Questions = m.Set.HeldOut(split, m.Config.EvalQuestions)
	}
	if greedy {
		exam.Samples, exam.Temperature = 1, 0
	}
	grade, err := exam.Grade(ctx, m.Learner.Encoder)
	if err == nil {
		grade.Round, grade.Time = m.Learner.Round, time.Time{} // a sweep's results repeat bit for bit
	}
	return grade, err
}

// receive fetches a random sample of the last round's groups, as a swarm would, and
// no more than this round takes. So the pool is empty between rounds.
func (m *Member) receive(ctx context.Context, members []*Member) {
	var blocks []swarm.Block
	for _, peer := range members {
		if peer != m {
			origin := peer.id.String()
			for _, b := range peer.sent {
				blocks = append(blocks, swarm.Block{Tag: b.Tag, Data: b.Data, Origin: origin})
			}
		}
	}
	missing := m.Learner.External
	for _, i := range learner.Stream(m.Learner.Seed, "lottery", m.Learner.Round).Perm(len(blocks)) {
		if missing > 0 && m.Exchange.Want(blocks[i].Tag) && m.Exchange.Check(ctx, blocks[i]) == swarm.Accept {
			missing--
		}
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

// memberState is what a member's checkpoint holds beside the tensors.
type memberState struct {
	learner.State
	Sent []block              `json:"sent"`
	Used []rollouts.RepeatKey `json:"used"`
}

func (m *Member) save(path string) error {
	state := memberState{m.Learner.State, m.sent, m.used}
	return home.WriteCheckpoint(path, state, func(w io.Writer) error { return m.Policy.Save(w, true) })
}

func (m *Member) restore(path string) error {
	var s memberState
	checkpoint, err := home.OpenCheckpoint(path, &s)
	if err != nil {
		return err
	}
	defer checkpoint.Close()
	err = m.Learner.Restore(s.State, checkpoint.Tensors())
	m.Exchange.MarkUsed(s.Used...)
	m.endRound(s.Sent)
	return err
}
