package sample

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"starling/node/internal/group"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

// A Sampler has a model answer questions, and grades the answers.
type Sampler struct {
	Model Model
	Options
	Workers int // completions that the user's reward scores at once
	// Ahead is how many of the last requests are written but not waited for. They are left unfinished
	// while their rewards come in, and cost a later round only the time that those still need.
	Ahead int
	// GiveUp, if set, says of a failure to grade whether to stop, and with what error.
	// It is called concurrently. A broken reward command always stops the sampling.
	GiveUp func(error) error
}

// Times says where sampling spent its time.
type Times struct {
	GenerateTime time.Duration
	RewardTime   time.Duration // waiting for rewards or environments, with nothing to write
}

// Answer returns each request's graded completions, or episodes.
func (s Sampler) Answer(ctx context.Context, requests []Request, times *Times) ([][]Completion, error) {
	answers := make([][]Completion, len(requests))
	for _, interactive := range []bool{false, true} {
		var alike []Request
		var places []int
		for i, r := range requests {
			if r.Question.Interactive() == interactive {
				alike, places = append(alike, r), append(places, i)
			}
		}
		if len(alike) == 0 {
			continue
		}
		answer, start := s.complete, time.Now()
		if interactive {
			answer = s.play
		}
		completions, waited, err := answer(ctx, alike)
		if err != nil {
			return nil, err
		}
		times.GenerateTime, times.RewardTime = times.GenerateTime+time.Since(start)-waited, times.RewardTime+waited
		for i, place := range places {
			answers[place] = completions[i]
		}
	}
	return answers, nil
}

// A Yield is what sampling has given so far in a round.
type Yield struct {
	Own        []Encoded
	Unfinished []Request // that the next round goes on with

	Times
	Parts           map[string][]float64 // the values of each named part of the reward
	Judged, Skipped int                  // finished completions that got a reward, and that the user's reward skipped
	RewardError     error                // the last failure to score a completion
	Failures        []error              // why each completion that was not skipped has no reward
}

// Groups answers requests, and adds them to y as groups. A completion that gets no reward is left
// out, and so is a group that has no other. Floor is the lowest reward that the user's own is known to give.
func (s Sampler) Groups(ctx context.Context, requests []Request, floor float64, y *Yield) error {
	answers, err := s.Answer(ctx, requests, &y.Times)
	for i, completions := range answers {
		if slices.ContainsFunc(completions, func(c Completion) bool { return c.Paused }) {
			if rest, begun := requests[i].rest(completions, s.MaxTokens); begun {
				y.Unfinished = append(y.Unfinished, rest)
			}
			continue
		}
		for _, c := range completions {
			y.count(c)
		}
		if own := groupOf(requests[i].Question, completions, floor); len(own.Samples) > 0 {
			y.Own = append(y.Own, own)
		}
	}
	return err
}

// groupOf keeps the sampled tokens, since encoding the text again could give different ones. An environment may open
// differently on the same seed, so the group's prompt is what all start with, and the rest of each is a span that is not trained on.
func groupOf(q tasks.Question, completions []Completion, floor float64) Encoded {
	kept := slices.DeleteFunc(slices.Clone(completions), func(c Completion) bool { return c.Err != nil })
	finished := slices.ContainsFunc(kept, func(c Completion) bool { return c.Ended })
	// A dead environment would leave only those that were cut off before they reached it, and they would pass for zeros.
	if len(kept) == 0 || q.Interactive() && len(kept) < len(completions) && !finished {
		return Encoded{}
	}
	own := Encoded{Group: &group.Group{Question: *cmp.Or(kept[0].opened, &q)}, Prompt: kept[0].Prompt}
	kept = slices.DeleteFunc(kept, func(c Completion) bool { // only without a chat template can prompts share nothing
		return len(c.Prompt) > 0 && c.Prompt[0] != own.Prompt[0]
	})
	for _, c := range kept {
		own.Prompt = commonStart(own.Prompt, c.Prompt)
	}
	for _, c := range kept {
		own.Completions = append(own.Completions, rollouts.Completion{Text: c.Text, Ended: c.Ended, Reward: c.Reward, LogProb: c.Drawn.logProb()})
		if rest := c.Prompt[len(own.Prompt):]; len(rest) > 0 {
			c.Drawn.Spans = slices.Concat([]Span{{Tokens: rest}}, c.Drawn.Spans)
		}
		own.Samples = append(own.Samples, c.Drawn)
	}
	if finished || !q.RunsCommand() { // then the group shows its own scale
		floor = 0
	}
	own.FloorCutOffs(floor)
	return own
}

func commonStart(a, b []int32) []int32 {
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	return a[:same]
}

func (y *Yield) count(c Completion) {
	switch {
	case errors.Is(c.Err, tasks.ErrSkip):
		y.Skipped++
	case c.Err != nil:
		y.RewardError, y.Failures = c.Err, append(y.Failures, c.Err)
	case c.Ended || c.Parts != nil: // a reward for whole groups judges cut-offs too
		y.Judged++
		for name, value := range c.Parts {
			if y.Parts == nil {
				y.Parts = map[string][]float64{}
			}
			y.Parts[name] = append(y.Parts[name], min(max(value, -largestReward), largestReward))
		}
	}
}
