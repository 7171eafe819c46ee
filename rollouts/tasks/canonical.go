package tasks

import (
	"strings"

	"starling/rollouts/tasks/internal/verify"
	"starling/rollouts/tasks/kind"
)

// Canonical writes the solution in a right completion again, in the one form that
// the question gives it, as a completion of the prompt in the given style. None of
// the writer's own text is kept, so it is safe to train on whoever wrote it. Where
// the answer is known, it is [Question.Target].
//
// There is no such form for a wrong completion, for a question that a reward command
// judges or that was adopted from a peer, or where the model is asked to think first:
// a bare answer would teach it not to.
func (q Question) Canonical(completion string, style Style) (string, bool) {
	if q.RunsCommand() || q.Source == (Source{Task: "peers"}) || q.AsksForSteps(style) {
		return "", false
	}
	if q.Interactive() {
		return q.canonicalEpisode(completion)
	}
	if q.check.rewrite == nil {
		target := q.Target(style)
		if target == "" || !q.check.Strict(completion) {
			return "", false
		}
		return target, true
	}
	solution, right := q.check.rewrite(verify.Extract(completion))
	if !right {
		return "", false
	}
	return q.styled(solution, style), true
}

// Guess returns a well-formed answer to a search task, made with no regard to
// whether it is right, as a completion in the given style. Imitating guesses teaches
// the form of an answer and no more. It is empty for other questions.
func (q Question) Guess(style Style) string {
	if q.kind == kind.Game && q.rules.game.Guess != nil {
		completion, _ := q.perform(q.rules.game.Guess)
		return completion
	}
	if q.check.guess == nil {
		return ""
	}
	return q.styled(q.check.guess(), style)
}

// styled writes a solution as a completion. The starter pays a token for every space.
func (q Question) styled(solution string, style Style) string {
	if style == Compact {
		solution = strings.ReplaceAll(solution, " ", "")
	}
	q.Answer = solution
	return q.Target(style)
}
