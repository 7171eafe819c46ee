package learner

import (
	"context"
	"slices"
	"unicode/utf8"

	"starling/node/internal/sample"
)

// A Scored is an answer to a question of the exam, with what the user's own reward paid for it.
// A reward may read any file or server, so only asking it again shows whether it is still the same.
type Scored struct {
	Question int     `json:"question"` // its place in the exam
	Text     string  `json:"text"`
	Reward   float64 `json:"reward"`
}

const (
	mostScored = 48 // answers that are kept of an exam
	mostAlike  = 16 // of those with one reward, so that rare rewards are among them
)

// keepScored adds an answer to those that are kept, if it is of use and there is room.
func (e Exam) keepScored(kept []Scored, question int, c sample.Completion) []Scored {
	alike := 0
	for _, s := range kept {
		if s.Reward == c.Reward {
			alike++
		}
	}
	// A checkpoint's JSON would change a text that is not UTF-8.
	usable := e.Questions[question].RunsCommand() && c.Ended && c.Err == nil && utf8.ValidString(c.Text)
	if !usable || len(kept) == mostScored || alike == mostAlike {
		return kept
	}
	return append(kept, Scored{question, c.Text, c.Reward})
}

// RewardChanged reports whether answers of an earlier sitting of this exam now earn other rewards.
// A reward that differs from one call to the next has not changed by that, and nor has one that fails.
func (l *Learner) RewardChanged(ctx context.Context, earlier HeldOut) bool {
	if earlier.Exam != l.Exam.ID {
		return false
	}
	l.Questions.Set.SetProgress(earlier.Round, l.Schedule.Last)
	rescore := func() []Scored {
		now := slices.Clone(earlier.Scored)
		for i, s := range now {
			if s.Question < 0 || s.Question >= len(l.Exam.Questions) {
				continue
			}
			reward, err := l.Exam.Questions[s.Question].Score(ctx, s.Text, true)
			if err != nil { // each further one might take the whole time limit
				break
			}
			now[i].Reward = reward
		}
		return now
	}
	now := rescore()
	return !slices.Equal(now, earlier.Scored) && slices.Equal(now, rescore())
}
