package learner

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"starling/node/internal/rule"
	"starling/rollouts/tasks"
)

// Questions draws from some of a set's sources: evenly, unless it has a curriculum.
type Questions struct {
	Set     *tasks.Set
	Sources []tasks.Source

	ladders [][]tasks.Source // each source's levels, easiest first
}

// WithCurriculum returns Questions that draw where most can be learnt. It adds the harder
// levels of the sources' tasks, as far as the token limit leaves room for their answers.
func (s Questions) WithCurriculum(maxTokens int) Questions {
	for _, source := range s.Sources {
		s.ladders = append(s.ladders, slices.DeleteFunc(s.Set.Levels(source), func(level tasks.Source) bool {
			return level != source && (slices.Contains(s.Sources, level) || s.Set.MaxTokens(level) > maxTokens)
		}))
	}
	return s
}

// Draw returns a round's next question, given how the node has fared.
func (s Questions) Draw(round *rule.Round, random *rand.Rand) (tasks.Question, error) {
	var source tasks.Source
	if s.ladders != nil {
		source = round.Record.Pick(s.ladders, random)
	} else {
		source = s.Sources[random.IntN(len(s.Sources))]
	}
	return s.Set.Draw(source, round.Next(source, random))
}

// only returns Questions that draw from one source.
func (s Questions) only(source tasks.Source) Questions {
	return Questions{Set: s.Set, Sources: []tasks.Source{source}}
}

// All lists the sources that Draw may give questions of.
func (s Questions) All() []tasks.Source {
	if s.ladders == nil {
		return s.Sources
	}
	return slices.Concat(s.ladders...)
}

// Asks reports whether Draw may give questions of this source.
func (s Questions) Asks(source tasks.Source) bool {
	return slices.Contains(s.Sources, source) || slices.Contains(slices.Concat(s.ladders...), source)
}

// unlisted returns a round for draws that are no part of the swarm's search, and so are not from its list.
func (l *Learner) unlisted() *rule.Round { return &rule.Round{State: l.State.State} }

// maxUnfit is how many unusable questions in a row prove that there are no others.
const maxUnfit = 1000

// draw returns n questions that fit the policy, and why the last that did not was passed over.
// After one that does not fit, it draws from all of the learner's sources.
func (l *Learner) draw(from Questions, round *rule.Round, n int, random *rand.Rand) (questions []tasks.Question, passedOver, err error) {
	for misses := 0; len(questions) < n; {
		q, err := from.Draw(round, random)
		if err != nil {
			return nil, nil, err
		}
		switch unfit := l.Encoder.Check(q); {
		case unfit == nil:
			questions, misses = append(questions, q), 0
		case misses == maxUnfit:
			return nil, nil, fmt.Errorf("%w; no question fits, so change them or the model", unfit)
		default:
			from, passedOver, misses = l.Questions, unfit, misses+1
		}
	}
	return questions, passedOver, nil
}
