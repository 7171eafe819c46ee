package lab

import (
	"context"
	"strconv"

	"starling/engine"
	"starling/node/internal/learner"
	"starling/rollouts/tasks"
)

// A scripted policy computes as a real one, but the benchmark decides its prompts, how long
// its completions are and which are right. So the learner that drives it needs no benchmark mode.
type scripted struct {
	*engine.Policy
	alphabet     []int32
	promptTokens int
	ragged       *RaggedRound // nil if every completion has the most tokens

	places   map[uint64]int // the order in which groups began, by their seeds
	decoding                // of the last round
}

// decoding counts a round's decode steps, and the completions in them.
type decoding struct{ steps, tokens, largest int }

func newScripted(policy *engine.Policy, promptTokens int, ragged *RaggedRound) *scripted {
	s := &scripted{Policy: policy, promptTokens: promptTokens, ragged: ragged, places: map[uint64]int{}}
	for c := '!'; c <= '~'; c++ {
		s.alphabet = append(s.alphabet, policy.EncodeCompletion(string(c))[0])
	}
	return s
}

const rightAnswer = "right"

// scriptedTask has questions that differ only in their number.
type scriptedTask struct{}

func (scriptedTask) Info() tasks.GeneratorInfo { return tasks.GeneratorInfo{Name: "bench"} }

func (scriptedTask) Generate(_ int, seed uint64) tasks.Problem {
	return tasks.Problem{Text: strconv.FormatUint(seed, 10), Answer: rightAnswer}
}

// EncodePrompt returns random tokens, the same for the same text.
func (s *scripted) EncodePrompt(text string) []int32 {
	random, prompt := learner.Stream(0, text, 0), make([]int32, s.promptTokens)
	for i := range prompt {
		prompt[i] = s.alphabet[random.IntN(len(s.alphabet))]
	}
	return prompt
}

// Generate makes every other completion of an informative group right.
func (s *scripted) Generate(ctx context.Context, prompts []engine.Prompt, sampling engine.Sampling) ([][]engine.Completion, error) {
	places, next := make([]int, len(prompts)), len(s.places)
	for i, p := range prompts {
		place, begun := s.places[p.Seed]
		if !begun {
			place, next = next, next+1
		}
		places[i], p.Tokens[0] = place, s.alphabet[place%len(s.alphabet)] // so that no two share a prefix
		if s.ragged != nil {
			sampling.Lengths = append(sampling.Lengths, s.ragged.Lengths[place%len(s.ragged.Lengths)])
		}
	}
	pause := sampling.Pause
	s.decoding, sampling.IgnoreEnd = decoding{}, true
	sampling.Pause = func(batch, finished int) bool {
		s.decoding = decoding{s.steps + 1, s.tokens + batch, max(s.largest, batch)}
		return pause != nil && pause(batch, finished)
	}
	groups, err := s.Policy.Generate(ctx, prompts, sampling)
	for i, group := range groups {
		informative := s.ragged == nil || s.ragged.Informative[places[i]%len(s.ragged.Informative)]
		for j := range group {
			c := &group[j]
			if len(c.Tokens) > 0 {
				s.places[prompts[i].Seed] = places[i]
			}
			if c.Ended, c.Text = !c.Paused, "wrong"; informative && j%2 == 0 {
				c.Text = rightAnswer
			}
		}
	}
	return groups, err
}
