package learner

import (
	"context"
	"errors"
	"slices"

	"starling/engine"
	"starling/node/internal/group"
	"starling/node/internal/rule"
)

// takeForeign takes groups from the pool, without waiting, and adds to the batch those
// that have something to teach this policy.
func (col collector) takeForeign(ctx context.Context) (err error) {
	if col.exchange == nil || col.External == 0 {
		return nil
	}
	random := Stream(col.Seed, "pool", col.batch.Round)
	var weighed []Encoded
	col.batch.seen = col.exchange.Take(col.External, random)
	for _, g := range col.batch.seen {
		if !g.Trusted && !col.Questions.Asks(g.Question.Source) {
			col.exchange.Count(group.NotOwnTask)
			continue
		}
		if rule.Replays(col.Rule) {
			if s, solved := col.solutionOf(g, random); solved {
				if refused := col.learnSolution(g, s, random); refused != "" {
					col.exchange.Count(refused)
				}
				continue
			}
		}
		thinned := rule.Thin(g, col.Completions, random)
		advantages, err := col.weigh(thinned)
		if err != nil {
			return err
		}
		if encoded := col.encode(thinned, advantages); !encoded.idle() {
			weighed = append(weighed, encoded)
		}
	}
	if !col.Unfiltered && len(weighed) > 0 {
		err = col.dropUnlikely(ctx, weighed)
	}
	col.batch.Foreign = append(col.batch.Foreign, slices.DeleteFunc(weighed, Encoded.idle)...)
	return err
}

// encode puts a foreign group into this policy's tokens. Of a stranger's group, only
// the solutions count, and in their canonical form.
func (col collector) encode(g *group.Group, advantages []float64) Encoded {
	prompt, refused := col.foreignPrompt(g)
	if refused != "" {
		col.exchange.Count(refused)
		return Encoded{}
	}
	encoded := Encoded{Group: g, Prompt: prompt.Tokens}
	for i, c := range g.Completions {
		if !g.Trusted {
			if advantages[i] <= 0 || !c.Ended {
				continue
			}
			var ok bool
			if c.Text, ok = col.canonical(g, c.Text); !ok {
				col.exchange.Count(group.NoCanonicalForm)
				continue
			}
		}
		if s, fits := col.sampleOf(prompt, c.Text, c.Ended, advantages[i]); !fits {
			col.exchange.Count(group.CompletionOverlong)
		} else if s.Size() > 0 {
			encoded.Samples = append(encoded.Samples, s)
		}
	}
	return encoded
}

// canonical writes a stranger's solution in this node's words. A policy that works
// in steps gets none, since a bare answer would teach it to skip them.
func (col collector) canonical(g *group.Group, text string) (string, bool) {
	text, ok := g.Question.Canonical(text, col.Style)
	if g.Question.Interactive() { // its length is in its turns, not in their words
		return text, ok && !col.Thinks(g.Question)
	}
	return text, ok && !col.Thinks(g.Question) && !writesSteps(col.Record.Of(g.Question.Source).Length, text)
}

func (col collector) foreignPrompt(g *group.Group) (p Prompt, refused group.Cause) {
	tokens, err := col.Prompt(g.Question)
	if errors.Is(err, engine.ErrTooLong) {
		return p, group.PromptTooLong
	} else if err != nil {
		return p, group.TemplateRefused
	}
	return Prompt{Question: g.Question, Tokens: tokens}, ""
}

// sampleOf encodes a text, and says whether it is within what this policy could have written.
func (l *Learner) sampleOf(p Prompt, text string, ended bool, advantage float64) (s Sample, fits bool) {
	if overlongText(text, l.MaxTokens) {
		return s, false
	}
	s = l.Answer(p.Question, text, ended, advantage)
	return s, len(p.Tokens)+s.Size() <= l.Policy.Info().Context && !overlong(s.Len(), l.MaxTokens)
}

// dropUnlikely removes the samples that this policy finds wildly unlikely.
func (col collector) dropUnlikely(ctx context.Context, foreign []Encoded) error {
	logProbs, err := col.Policy.Score(ctx, weighted(foreign), 1)
	if err != nil {
		return err
	}
	for i, encoded := range foreign {
		var kept []Sample
		scored := logProbs[i] // one for each sample that has an advantage
		for _, s := range encoded.Samples {
			if s.Advantage != 0 {
				own := scored[0]
				scored = scored[1:]
				if unlikely(s.written(own)) {
					col.exchange.Count(group.CompletionUnlikely)
					continue
				}
			}
			kept = append(kept, s)
		}
		foreign[i].Samples = kept
	}
	return nil
}
