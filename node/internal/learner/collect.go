package learner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"starling/node/internal/group"
	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// A Batch is what one round learns from, and the troubles met in collecting it.
type Batch struct {
	Round int
	sample.Yield
	Foreign  []sample.Encoded
	Replayed []sample.Encoded // solutions to imitate, which belong to no group

	Started time.Time
	Unfit   error // why a question was last passed over

	pupil    pupil
	plan     *rule.Round
	unsolved []tasks.Question // drawn, and yet to be sampled
}

// ErrEmptyRound is wrapped by Collect's error when the user's reward or environment failed on
// every completion. Such a round does not count, and the next try draws other questions.
var ErrEmptyRound = errors.New("no completion of the round could be scored")

// ErrStarved is Collect's error when a node that samples nothing has nothing to learn from. Such a round does not count.
var ErrStarved = errors.New("no peer has sent anything to learn from")

// Collect takes peers' groups and solutions, samples the node's own in place of any that are missing, and
// publishes those. It does not change the weights, nor the State unless it fails with [ErrStarved].
func (l *Learner) Collect(ctx context.Context) (*Batch, error) {
	pupil := l.newPupil()
	b := &Batch{Round: l.Round + 1, Started: time.Now(), pupil: pupil, plan: pupil.newRound()}
	l.Questions.Set.SetProgress(l.Round, l.Schedule.Last)
	if err := l.takeForeign(ctx, b); err != nil {
		return nil, err
	}
	random := Stream(l.Seed+l.emptyRounds, "questions", b.Round)
	if err := l.read(ctx, b, random); err != nil {
		return nil, err
	}
	if l.Local == 0 && len(b.Foreign)+len(l.Memory) == 0 {
		l.Bookmark = b.plan.Bookmark // or it would be offered the same useless solutions for ever
		l.emptyRounds++
		return nil, ErrStarved
	}
	if err := l.Explore(ctx, b, len(b.unsolved), random); err != nil {
		return nil, err
	}
	if b.RewardError != nil && len(b.Own)+len(b.Foreign) == 0 {
		l.emptyRounds++
		return nil, fmt.Errorf("%w: %w", ErrEmptyRound, b.RewardError)
	}
	l.emptyRounds = 0
	if l.exchange != nil {
		for _, own := range b.Own {
			l.exchange.Publish(b.Round, own.Group)
		}
	}
	return b, nil
}

// queued is how many questions a round that carries over lines up for each group that it wants. A group lasts
// as long as its longest completion, so a full batch has about two under way for each that it finishes.
const queued = 4

// slowRounds is how many rounds in a row must wait for their rewards before each round samples the next one's groups, so
// that those are scored while it learns. One is not enough, since a reward may be slow only to start.
const slowRounds = 2

// noteWait counts a round as slow if its wait for rewards is worth learning from groups that are a step old.
// Once the node samples ahead, the waits say no more, and so it goes on.
func (l *Learner) noteWait(r Result) {
	switch {
	case !l.Overlap || l.slowRounds >= slowRounds:
	case r.RewardTime > max(time.Second, r.Time/10):
		l.slowRounds++
	default:
		l.slowRounds = 0
	}
}

// Explore adds n groups of the node's own to a batch. With CarryOver it keeps the decode batch full, first with the groups that
// earlier rounds began, until n are finished. A question that has been started is always finished, or short answers would be favoured.
func (l *Learner) Explore(ctx context.Context, b *Batch, n int, random *rand.Rand) error {
	s := sample.Sampler{
		Model: l.Encoder, Workers: l.RewardWorkers,
		Options: sample.Options{MaxTokens: l.MaxTokens, Temperature: l.Temperature, Rounded: true},
	}
	var requests []sample.Request
	wanted := n
	if l.CarryOver && n > 0 {
		requests, wanted, s.Enough = slices.Clone(l.Drafts), queued*n-len(l.Drafts), n
	} else if l.slowRounds >= slowRounds && n > 0 {
		requests, wanted = slices.Clone(l.Drafts), max(2*n-len(l.Drafts), 0)
		if b.Round == l.Schedule.Last { // no round would collect them
			wanted = max(n-len(l.Drafts), 0)
		}
		s.Ahead = len(requests) + wanted - n
	}
	drawn := b.unsolved[:min(len(b.unsolved), max(wanted, 0))]
	further, unfit, err := l.draw(l.Questions, b.plan, wanted-len(drawn), random)
	if err != nil {
		return err
	}
	questions := slices.Concat(drawn, further)
	b.unsolved = nil
	if b.Unfit = cmp.Or(unfit, b.Unfit); slices.ContainsFunc(questions, tasks.Question.Interactive) {
		questions, s.Enough, s.Ahead = questions[:min(n, len(questions))], 0, 0 // an episode cannot outlast its round
	}
	for _, q := range questions {
		requests = append(requests, sample.NewRequest(q, l.Completions, random.Uint64()))
	}
	return s.Groups(ctx, requests, l.HeldOut.Floor(), &b.Yield)
}

// weigh has the rule give the batch's own samples their advantages and add its solutions, and returns the rule's next state.
func (l *Learner) weigh(b *Batch) (rule.State, error) {
	var groups []*group.Group
	for _, own := range b.Own {
		groups = append(groups, own.Group)
	}
	advantages, next, err := b.plan.Finish(groups, Stream(l.Seed, "replay", b.Round))
	for i, weights := range advantages {
		for j, advantage := range weights {
			b.Own[i].Samples[j].Advantage = advantage
		}
	}
	b.Replayed = b.pupil.encode(b.plan.Replayed)
	return next, err
}

// recallDrafts rebuilds restored drafts' questions. It drops those that the node would not ask now.
func (l *Learner) recallDrafts(saved []sample.Request) (drafts []sample.Request) {
	for _, d := range saved {
		q, err := l.Questions.Set.Rebuild(d.Ref)
		if err == nil && l.Questions.Asks(q.Source) && l.Encoder.Check(q) == nil && len(d.Completions) == l.Completions && d.MaxTokens == l.MaxTokens {
			d.Question = q
			drafts = append(drafts, d)
		}
	}
	return drafts
}
