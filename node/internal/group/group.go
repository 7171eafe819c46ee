// Package group holds the words that the learner, the rules and the exchange share: a
// scored group, what an announcement says of one, and why one went no further.
package group

import (
	"slices"
	"strconv"
	"strings"

	"starling/identity"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/kind"
)

// A Group is a question and its scored completions. The question and the rewards are
// this node's own, whoever wrote the completions.
type Group struct {
	Question    tasks.Question
	Completions []rollouts.Completion

	Foreign bool
	Trusted bool        // its author's own words may be imitated
	Author  identity.ID // of a foreign group
	Model   string      // as its author names it: untrusted text
}

// Rewards lists the reward of each completion.
func (g *Group) Rewards() []float64 {
	rewards := make([]float64, len(g.Completions))
	for i, c := range g.Completions {
		rewards[i] = c.Reward
	}
	return rewards
}

// FloorCutOffs gives each completion that was cut off the lowest reward of the finished ones, or
// floor if that is lower. So on no scale of rewards does running on beat giving an answer.
func (g *Group) FloorCutOffs(floor float64) {
	if g.Question.GradesGroups() { // whose reward has judged them too
		return
	}
	for _, c := range g.Completions {
		if c.Ended {
			floor = min(floor, c.Reward)
		}
	}
	for i, c := range g.Completions {
		if !c.Ended {
			g.Completions[i].Reward = floor
		}
	}
}

// Brevity is the share of the usual length under which an answer counts as having skipped its steps.
const Brevity = 0.25

// StepsLength returns the median bytes of the completions of a question with a known answer. For
// any other question it is 0: a search has no steps to skip, and the user's own reward may well want brevity.
func StepsLength(q tasks.Question, completions []rollouts.Completion) float64 {
	if q.Kind() != kind.Known || q.Interactive() || len(completions) == 0 {
		return 0
	}
	var lengths []int
	for _, c := range completions {
		lengths = append(lengths, len(c.Text))
	}
	slices.Sort(lengths)
	return float64(lengths[(len(lengths)-1)/2])
}

// A Summary is enough of a group to tell whether it is worth fetching.
type Summary struct {
	Source string // "task/version/level", or "row" for a user's data
	Size   int    // completions
	Right  int    // those with a reward above zero
	Varied bool   // not all rewards are equal
}

// Useful reports whether any rule could learn from the group.
func (s Summary) Useful() bool { return s.Varied || s.Right > 0 }

// Task returns the built-in task and level that the group is on, if it is on one.
func (s Summary) Task() (source tasks.Source, builtIn bool) {
	task, _, _ := strings.Cut(s.Source, "/")
	level, err := strconv.Atoi(s.Source[strings.LastIndexByte(s.Source, '/')+1:])
	return tasks.Source{Task: task, Level: level}, err == nil
}

// Demand is what a learner wants of its peers, as of its last round. It never changes
// once made, so the network reads it without a lock.
type Demand struct {
	Groups int // for each round
	Wants  func(Summary) bool
}

// A Cause is a reason why a group, or a completion, went no further. Its text is a key
// of the status and a label of the metrics.
type Cause string

// The causes that only a learner can find. The exchange has its own.
const (
	PromptTooLong      Cause = "prompt_too_long"
	TemplateRefused    Cause = "template_refused"
	CompletionOverlong Cause = "completion_overlong"
	CompletionUnlikely Cause = "completion_unlikely"
	NoCanonicalForm    Cause = "no_canonical_form"
	NotOwnTask         Cause = "not_own_task"
	SolutionRepeated   Cause = "solution_repeated"
	SkipsSteps         Cause = "skips_steps"
)

// Clip cuts text to about n bytes. It keeps both ends, as answers come last.
func Clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n/2], "") + " … " + strings.ToValidUTF8(text[len(text)-n/2:], "")
}
