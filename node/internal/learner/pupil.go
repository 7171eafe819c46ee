package learner

import (
	"errors"
	"slices"

	"starling/engine"
	"starling/node/internal/group"
	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// A pupil is a learner as its rule sees it, for one round. A text may be ranked, checked against the policy's limits
// and then trained on, so the pupil keeps what it has put into tokens.
type pupil struct {
	*Learner
	seen map[questionKey]*encodedQuestion
}

// A questionKey tells prompts apart. Two files may word one row differently, and an environment may open one seed in several ways.
type questionKey struct {
	source       tasks.Source
	ref, opening string
}

// An encodedQuestion is a question in the policy's tokens, with the texts that have been put after it.
type encodedQuestion struct {
	prompt  []int32
	refused group.Cause // why there is no prompt
	answers map[answerKey]sample.Sample
}

type answerKey struct {
	text  string
	ended bool
}

func (l *Learner) newPupil() pupil { return pupil{l, map[questionKey]*encodedQuestion{}} }

func (p pupil) newRound() *rule.Round {
	r := &rule.Round{Rule: p.Rule, Size: p.Size, State: p.State.State, Pupil: p, OwnReward: p.ownReward}
	if p.exchange != nil {
		r.Swarm = p.exchange.Swarm()
	}
	return r
}

func (p pupil) Asks(source tasks.Source) bool { return p.Questions.Asks(source) }

func (p pupil) Canonical(q tasks.Question, completion string) (string, bool) {
	text, ok := q.Canonical(completion, p.Style)
	return text, ok && !p.Thinks(q)
}

func (p pupil) Refuses(q tasks.Question, text string) group.Cause {
	if refused := p.question(q).refused; refused != "" {
		return refused
	}
	if s, fits := p.sampleOf(q, text, true); !fits || s.Size() == 0 {
		return group.CompletionOverlong
	}
	return ""
}

// encode puts examples into this policy's tokens, without what the policy could not have written.
func (p pupil) encode(examples []rule.Example) []sample.Encoded {
	encoded := make([]sample.Encoded, len(examples))
	for i, e := range examples {
		asked := p.question(e.Question)
		encoded[i] = sample.Encoded{Group: e.Group, Prompt: asked.prompt}
		if asked.refused != "" {
			p.count(asked.refused)
			continue
		}
		for _, target := range e.Targets {
			if s, fits := p.sampleOf(e.Question, target.Text, target.Ended); !fits {
				p.count(group.CompletionOverlong)
			} else if s.Advantage = target.Advantage; s.Size() > 0 {
				encoded[i].Samples = append(encoded[i].Samples, slices.Repeat([]sample.Sample{s}, max(e.Copies, 1))...)
			}
		}
	}
	return encoded
}

func (p pupil) question(q tasks.Question) *encodedQuestion {
	key := questionKey{q.Source, q.Ref, q.Opening()}
	if e := p.seen[key]; e != nil {
		return e
	}
	e := &encodedQuestion{answers: map[answerKey]sample.Sample{}}
	switch tokens, err := p.Prompt(q); {
	case errors.Is(err, engine.ErrTooLong):
		e.refused = group.PromptTooLong
	case err != nil:
		e.refused = group.TemplateRefused
	default:
		e.prompt = tokens
	}
	p.seen[key] = e
	return e
}

// sampleOf encodes a text, and says whether it is within what this policy could have written.
func (p pupil) sampleOf(q tasks.Question, text string, ended bool) (_ sample.Sample, fits bool) {
	if overlongText(text, p.MaxTokens) {
		return sample.Sample{}, false
	}
	asked, key := p.question(q), answerKey{text, ended}
	s, known := asked.answers[key]
	if !known {
		s = p.Answer(q, text, ended)
		asked.answers[key] = s
	}
	return s, len(asked.prompt)+s.Size() <= p.Policy.Info().Context && !overlong(s.Len(), p.MaxTokens)
}
