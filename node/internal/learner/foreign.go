package learner

import (
	"context"
	"errors"
	"slices"

	"starling/engine"
	"starling/node/internal/group"
	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

func (l *Learner) newRound() *rule.Round {
	r := &rule.Round{Rule: l.Rule, Size: l.Size, State: l.State.State, Pupil: pupil{l}, OwnReward: l.ownReward}
	if l.exchange != nil {
		r.Swarm = l.exchange.Swarm()
	}
	return r
}

// takeForeign takes groups from the pool, without waiting, and adds to the batch those
// that have something to teach this policy.
func (l *Learner) takeForeign(ctx context.Context, b *Batch) error {
	if l.exchange == nil || l.External == 0 {
		return nil
	}
	random := Stream(l.Seed, "pool", b.Round)
	if err := b.plan.Admit(l.exchange.Take(l.External, random), random); err != nil {
		return err
	}
	contrasts := slices.DeleteFunc(l.encodeForeign(b.plan.Foreign), idle)
	if !l.Unfiltered && len(contrasts) > 0 {
		if err := l.dropUnlikely(ctx, contrasts); err != nil {
			return err
		}
	}
	b.Foreign = append(b.Foreign, slices.DeleteFunc(contrasts, idle)...)
	return nil
}

func (l *Learner) encodeForeign(examples []rule.Example) (encoded []sample.Encoded) {
	for _, e := range examples {
		encoded = append(encoded, l.encode(e))
	}
	return encoded
}

// encode puts an example into this policy's tokens, without what the policy could not have written.
func (l *Learner) encode(e rule.Example) sample.Encoded {
	prompt, refused := l.promptOf(e.Question)
	encoded := sample.Encoded{Group: e.Group, Prompt: prompt}
	if refused != "" {
		l.count(refused)
		return encoded
	}
	for _, target := range e.Targets {
		if s, fits := l.sampleOf(e.Question, prompt, target.Text, target.Ended); !fits {
			l.count(group.CompletionOverlong)
		} else if s.Advantage = target.Advantage; s.Size() > 0 {
			encoded.Samples = append(encoded.Samples, slices.Repeat([]sample.Sample{s}, max(e.Copies, 1))...)
		}
	}
	return encoded
}

func (l *Learner) count(cause group.Cause) {
	if l.exchange != nil {
		l.exchange.Count(cause)
	}
}

func (l *Learner) promptOf(q tasks.Question) ([]int32, group.Cause) {
	tokens, err := l.Prompt(q)
	if errors.Is(err, engine.ErrTooLong) {
		return nil, group.PromptTooLong
	} else if err != nil {
		return nil, group.TemplateRefused
	}
	return tokens, ""
}

// sampleOf encodes a text, and says whether it is within what this policy could have written.
func (l *Learner) sampleOf(q tasks.Question, prompt []int32, text string, ended bool) (s sample.Sample, fits bool) {
	if overlongText(text, l.MaxTokens) {
		return s, false
	}
	s = l.Answer(q, text, ended)
	return s, len(prompt)+s.Size() <= l.Policy.Info().Context && !overlong(s.Len(), l.MaxTokens)
}

// A pupil is a learner as its rule sees it.
type pupil struct{ *Learner }

func (p pupil) Asks(source tasks.Source) bool { return p.Questions.Asks(source) }

func (p pupil) Canonical(q tasks.Question, completion string) (string, bool) {
	text, ok := q.Canonical(completion, p.Style)
	return text, ok && !p.Thinks(q)
}

func (p pupil) Refuses(q tasks.Question, text string) group.Cause {
	prompt, refused := p.promptOf(q)
	if refused != "" {
		return refused
	}
	if s, fits := p.sampleOf(q, prompt, text, true); !fits || s.Size() == 0 {
		return group.CompletionOverlong
	}
	return ""
}

// dropUnlikely removes the samples that this policy finds wildly unlikely.
func (l *Learner) dropUnlikely(ctx context.Context, foreign []sample.Encoded) error {
	logProbs, err := l.Policy.Score(ctx, weighted(foreign), 1)
	if err != nil {
		return err
	}
	for i, encoded := range foreign {
		var kept []sample.Sample
		scored := logProbs[i] // one for each sample that has an advantage
		for _, s := range encoded.Samples {
			if s.Advantage != 0 {
				own := scored[0]
				scored = scored[1:]
				if unlikely(written(s, own)) {
					l.count(group.CompletionUnlikely)
					continue
				}
			}
			kept = append(kept, s)
		}
		foreign[i].Samples = kept
	}
	return nil
}
