package node

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"starling/engine"
	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/train"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// A member is a node of a Lockstep, and the transport of its exchange.
type member struct {
	*Node
	sent, sending []swarm.Block        // in the last round, and in this one
	used          []rollouts.RepeatKey // the exchange's replay set, for checkpoints
}

func seededKey(seed uint64, place int) *identity.Key {
	var secret [32]byte
	random := train.Stream(seed, "key", place)
	for i := range secret {
		secret[i] = byte(random.Uint32())
	}
	return identity.FromSeed(secret)
}

// adapt gives the node what no ordinary one has.
func (m *member) adapt(ctx context.Context, spec Member) error {
	if len(m.exam.Questions) == 0 || len(m.set.HeldOut(tasks.Test, 1)) == 0 {
		return errors.New("there is no held-out question to measure on: about one row in twenty is held out for validation, and one for the test, so give --data more rows")
	}
	m.exam.Seed = m.trainer.Seed // so that the exam's luck averages out over nodes and seeds
	if spec.Control {
		m.trainer.External, m.trainer.Informative = 0, m.trainer.External
	}
	if len(spec.WarmUpTasks) == 0 && spec.WarmUpSteps == 0 {
		return nil
	}
	if m.config.Model.Name != engine.Starter {
		return configErrorf("only the starter has a warm-up, and this node's model is %s", m.config.Model.Name)
	}
	w := starterWarmUp
	w.Steps = cmp.Or(spec.WarmUpSteps, w.Steps)
	if len(spec.WarmUpTasks) > 0 {
		w.Practice = map[string]int{}
	}
	for _, task := range spec.WarmUpTasks {
		if w.Practice[task] = starterWarmUp.Practice[task]; w.Practice[task] == 0 {
			return configErrorf("the starter cannot warm up on %q: choose among %s", task, strings.Join(slices.Sorted(maps.Keys(starterWarmUp.Practice)), ", "))
		}
	}
	weights, err := w.weights(ctx, m.config.Model.Threads, m.log)
	if err != nil {
		return err
	}
	return m.policy.Restore(bytes.NewReader(weights))
}

// conditions names what the member's results depend on that its Config leaves open.
func (m *member) conditions() string {
	questions := sha256.New()
	_, _ = fmt.Fprint(questions, m.examID())
	for _, file := range m.set.Files() {
		for q := range file.Questions {
			_, _ = fmt.Fprint(questions, q.Ref)
		}
	}
	defaults, precision := m.config.Model.profile(), m.info.Precision
	if m.info.Plan.EightBit {
		precision += " with 8-bit moments"
	}
	return fmt.Sprintf("weights %.12s trained %s in %s, default rate %g, up to %d tokens, questions %.4x",
		m.info.Fingerprint, manner(m.info.Plan.LoRARank), precision, defaults.rateFor(m.info.Plan), m.trainer.MaxTokens, questions.Sum(nil))
}

// grade measures the member on one split of the held-out questions.
func (m *member) grade(ctx context.Context, split tasks.Split, greedy bool) (Evaluation, error) {
	exam := m.exam
	if split != tasks.Validation {
		exam.Questions = m.set.HeldOut(split, cmp.Or(m.config.EvalQuestions, m.config.Model.profile().evalQuestions))
	}
	if greedy {
		exam.Samples, exam.Temperature = 1, 0
	}
	outcomes, err := exam.Sit(ctx, m.trainer.Dialect)
	if err != nil {
		return Evaluation{}, err
	}
	grade, judged := exam.Grade(outcomes)
	if !judged {
		return grade, fmt.Errorf("no %s question could be judged: they are too long for %s, or the reward command skips them", split, m.config.Model.Name)
	}
	grade.Round = m.trainer.State.Round
	return grade, nil
}

// attach opens an exchange whose clock counts rounds, and whose transport is m.
func (m *member) attach(context.Context) (err error) {
	c := m.exchangeConfig()
	c.Now = func() time.Time {
		m.mu.Lock()
		defer m.mu.Unlock()
		return time.Unix(1<<30+int64(m.state.Round), 0)
	}
	c.OnUse = func(keys ...rollouts.RepeatKey) { m.used = append(m.used, keys...) }
	if m.exchange, err = exchange.New(c); err != nil {
		return err
	}
	m.closers = append(m.closers, m.exchange.Close)
	m.exchange.Attach(m)
	m.trainer.Exchange = m.exchange
	return nil
}

func (m *member) Publish(tag, block []byte) error {
	m.sending = append(m.sending, swarm.Block{Tag: tag, Data: block, Origin: m.origin()})
	return nil
}

func (m *member) origin() string { return m.key.ID().String() }

func (*member) SetAppetite(float64) {}
func (*member) CatchUp(int)         {}

func (m *member) endRound(sent []swarm.Block) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state.State, m.sent, m.sending = m.trainer.State, sent, nil
}

// receive fetches a random sample of the last round's groups, as a swarm would, and
// no more than this round takes. So the pool is empty between rounds.
func (m *member) receive(ctx context.Context, members []*member) {
	var blocks []swarm.Block
	for _, peer := range members {
		if peer != m {
			blocks = append(blocks, peer.sent...)
		}
	}
	missing := m.trainer.External
	for _, i := range train.Stream(m.trainer.Seed, "lottery", m.trainer.State.Round).Perm(len(blocks)) {
		if missing > 0 && m.exchange.Want(blocks[i].Tag) && m.exchange.Check(ctx, blocks[i]) == swarm.Accept {
			missing--
		}
	}
}

func (m *member) clock() time.Duration {
	var usage syscall.Rusage
	if m.info.Device != "cpu" || syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return time.Since(m.started)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
