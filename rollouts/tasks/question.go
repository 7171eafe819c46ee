package tasks

import (
	"context"
	"errors"

	"starling/rollouts/tasks/internal/dataset"
	"starling/rollouts/tasks/internal/reward"
	"starling/rollouts/tasks/internal/verify"
	"starling/rollouts/tasks/kind"
	"starling/rollouts/tasks/transcript"
)

// Errors of [Question.Score] and [Question.Grade].
var (
	// ErrSkip says that the reward command or the [Rewarder] declines to judge a completion.
	ErrSkip = errors.New("the reward skipped this completion")
	// ErrRewardBroken says that the reward command could not start, died or wrote
	// nonsense before it had ever replied. Training cannot go on.
	ErrRewardBroken = reward.ErrBroken
)

// A Question is a prompt and the means to score its completions. It is
// immutable and safe for concurrent use.
type Question struct {
	Ref    string // lets any node rebuild it: ASCII, 80 bytes at most
	Source Source
	Split  Split
	Answer string // the final answer; may be empty where a reward command judges

	prompt
	kind    kind.Kind
	check   check          // of a Known answer or a Search; if Judged, only for lenient figures
	judge   *judge         // if Judged
	fields  map[string]any // the whole row, for the judge
	rules   *rules         // of a Game or an Environment
	limits  limits
	rightAt *float64
}

// A check is a question's built-in verifier.
type check struct {
	verify.Grader
	name    dataset.Verifier // empty for a task's question
	choice  bool             // see [Question.IsChoice]
	rewrite verify.Rewriter  // writes a Search's solutions in their canonical form; may be nil
	guess   func() string    // see [Question.Guess]; may be nil
}

// Kind says what decides the question's reward.
func (q Question) Kind() kind.Kind { return q.kind }

// IsChoice reports whether the question is a row whose Known answer is one of a
// fixed set that its prompt lists: a class, or the letter of an option.
func (q Question) IsChoice() bool { return q.check.choice }

// Verifier names what scores a row of data, as --verifier does, or is "command". It is empty for a task's question.
func (q Question) Verifier() string { return string(q.check.name) }

// Target returns the known answer as a completion of the prompt in the given
// style, for supervised steps. The caller adds the end token or line break.
// It is empty if no answer is known.
func (q Question) Target(style Style) string {
	switch {
	case q.Interactive():
		return q.solvedEpisode()
	case q.Answer == "" || q.check.name == dataset.Regexp:
		return ""
	case style == Plain:
		return " " + q.Answer
	case q.AsksForSteps(style) && verify.AfterThought(q.Answer) == q.Answer: // one with a thought is a whole reply
		return "<answer>" + q.Answer + "</answer>"
	}
	return q.Answer
}

// Score returns a completion's reward: 0 or 1, unless a reward command or a
// [Rewarder] says otherwise. A completion that did not end by itself earns 0.
// Score waits while all of [Set.RewardWorkers] are busy.
//
// Only a reward command, a Rewarder or an episode's replay can fail or return
// [ErrSkip]. The completion then has no reward and must be left out, never counted as 0.
func (q Question) Score(ctx context.Context, completion string, ended bool) (float64, error) {
	switch {
	case q.kind == kind.Judged || q.Interactive():
		grade, err := q.Grade(ctx, completion, ended)
		return grade.Reward, err
	case ended && q.check.Strict(completion):
		return 1, nil
	}
	return 0, nil
}

// A Grade is a completion's reward, with what it rests on.
type Grade struct {
	Reward    float64            // any finite number
	Parts     map[string]float64 // named parts of it, for the metrics; may be nil
	Extracted string             // the completion's final answer; empty if it has none
}

// Grade is Score with the reward's parts and the answer that was judged.
// With [ErrSkip] it still gives that answer.
func (q Question) Grade(ctx context.Context, completion string, ended bool) (Grade, error) {
	switch {
	case q.GradesGroups():
		grades, errs := q.GradeGroup(ctx, []transcript.Completion{{Text: completion, Ended: ended}})
		return grades[0], errs[0]
	case !ended:
		return Grade{}, nil
	case q.Interactive():
		return q.gradeEpisode(ctx, completion)
	case q.kind == kind.Judged:
		return q.judge.grade(ctx, q, completion)
	}
	value, err := q.Score(ctx, completion, true)
	return Grade{Reward: value, Extracted: verify.Extract(completion)}, err
}

// Lenient reports whether a completion gives the right answer in any format,
// even if it was cut off. Set beside Score, it tells learning a task from
// learning its format. It is never a reward, and never runs a reward command.
func (q Question) Lenient(completion string) bool {
	return q.check.Accepts != nil && q.check.Lenient(completion)
}

// RunsCommand reports whether Score hands completions to the user's program,
// be it a reward command, a [Rewarder] or an [Environment].
func (q Question) RunsCommand() bool { return q.kind == kind.Judged || q.kind == kind.Environment }

// RightAt returns the least reward of a right answer. Under the user's own reward that is 1 unless
// [Config.RightAt] states it, and then only rewards that are all 0 or 1 bear it out.
func (q Question) RightAt() (least float64, stated bool) {
	if q.RunsCommand() && q.rightAt != nil {
		return *q.rightAt, true
	}
	return 1, !q.RunsCommand()
}
