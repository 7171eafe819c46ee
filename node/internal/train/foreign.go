package train

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"starling/engine"
	"starling/node/internal/exchange"
	"starling/node/internal/rule"
)

// borrow takes groups from the pool, without waiting, and returns those that have
// something to teach this policy.
func (t *Trainer) borrow(ctx context.Context, round int) ([]lesson, error) {
	if t.Exchange == nil || t.External == 0 {
		return nil, nil
	}
	random := Stream(t.Seed, "pool", round)
	var lessons []lesson
	for _, group := range t.Exchange.Take(t.External, random) {
		if l := t.translate(group, random); !l.idle() {
			lessons = append(lessons, l)
		}
	}
	if t.Unfiltered || len(lessons) == 0 {
		return lessons, nil
	}
	if err := t.dropUnlikely(ctx, lessons); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(lessons, lesson.idle), nil
}

// translate puts a foreign group into this policy's tokens. Advantages come from
// the whole group, before it is thinned or loses any completion.
func (t *Trainer) translate(group *exchange.Group, random *rand.Rand) lesson {
	prompt, err := t.Dialect.Prompt(group.Question)
	if err != nil {
		cause := exchange.TemplateRefused
		if errors.Is(err, engine.ErrTooLong) {
			cause = exchange.PromptTooLong
		}
		t.Exchange.Count(cause)
		return lesson{}
	}
	rewards := make([]float64, len(group.Completions))
	for i, c := range group.Completions {
		rewards[i] = c.Reward
	}
	advantages := t.Rule.Weigh(rule.Group{Foreign: true, Rewards: rewards, Usual: t.Record.Of(group.Question.Source).Reward})

	l := lesson{prompt: prompt, origin: group}
	room := t.Policy.Info().Context - len(prompt)
	for _, i := range rule.Thin(len(rewards), t.Completions, random) {
		c := group.Completions[i]
		if exchange.OverlongText(c.Text, t.MaxTokens) {
			t.Exchange.Count(exchange.CompletionOverlong)
			continue
		}
		tokens := t.Dialect.Completion(c.Text, c.Ended)
		if len(tokens) > room || exchange.Overlong(len(tokens), t.MaxTokens) {
			t.Exchange.Count(exchange.CompletionOverlong)
		} else if len(tokens) > 0 {
			l.samples = append(l.samples, sample{tokens, advantages[i]})
		}
	}
	return l
}

// dropUnlikely removes the completions that this policy finds wildly unlikely.
func (t *Trainer) dropUnlikely(ctx context.Context, lessons []lesson) error {
	logProbs, err := t.Policy.Score(ctx, weighted(lessons), 1)
	if err != nil {
		return err
	}
	for i, l := range lessons {
		var kept []sample
		scored := logProbs[i]
		for _, s := range l.samples {
			if s.advantage != 0 {
				unlikely := exchange.Unlikely(scored[0])
				if scored = scored[1:]; unlikely {
					t.Exchange.Count(exchange.CompletionUnlikely)
					continue
				}
			}
			kept = append(kept, s)
		}
		lessons[i].samples = kept
	}
	return nil
}
