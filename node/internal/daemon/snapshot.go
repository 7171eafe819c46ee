package daemon

import (
	"slices"

	"starling/node/internal/exchange"
	"starling/node/internal/group"
	"starling/node/internal/report"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/transcript"
)

// Snapshot never waits for training. What its maps and pointers hold is shared,
// and must not be changed.
func (n *Node) Snapshot() report.Snapshot {
	s := report.Snapshot{Status: n.Status(), Groups: []report.RecentGroup{}}
	starter := n.trainer != nil && n.trainer.Learner.Style == tasks.Compact
	for _, recent := range slices.Backward(n.exchange.Recent()) {
		s.Groups = append(s.Groups, shown(recent, s.Status.ID, starter))
	}
	s.MinRoundTime = n.config.MinRoundTime.Seconds()
	n.progress.mu.Lock()
	defer n.progress.mu.Unlock()
	history := n.progress.state.History
	s.Last, s.Rounds, s.Evaluations = n.progress.last, slices.Clone(history.Rounds), slices.Clone(history.Evaluations)
	s.Steps, s.HeldOutLosses = slices.Clone(history.Steps), history.HeldOutLosses
	if !n.progress.state.HeldOut.Scale.KnowsRight() { // which may have come out since they were measured
		for i := range s.Evaluations {
			s.Evaluations[i].Accuracy, s.Evaluations[i].Lenient, s.Evaluations[i].Tasks = nil, nil, nil
		}
	}
	return s
}

// maxShown is how many bytes of each text a RecentGroup keeps.
const maxShown = 2000

func shown(g exchange.Recent, self string, starter bool) report.RecentGroup {
	r := report.RecentGroup{
		Round: g.Round, Author: self, Foreign: g.Foreign, Task: g.Question.Source.String(),
		Question: group.Clip(g.Question.Text(), maxShown), Answer: group.Clip(g.Question.Answer, maxShown),
	}
	prompt := g.Question.Text()
	if starter && !g.Question.Source.IsData() { // the starter has each built-in task in a short wording of its own
		prompt = g.Question.Compact()
	}
	if len(g.Question.Turns()) == 1 && len(prompt) <= maxShown {
		r.Prompt = prompt
	}
	if g.Foreign {
		r.Author = g.Author.String()
	}
	for _, c := range g.Completions {
		completion := report.RecentCompletion{Text: c.Text, Ended: c.Ended, Reward: c.Reward}
		if g.Question.Interactive() {
			completion.Text, completion.Turns = shownEpisode(c.Text)
		}
		completion.Text = group.Clip(completion.Text, maxShown)
		r.Completions = append(r.Completions, completion)
	}
	return r
}

// shownEpisode keeps an episode's last messages. Its opening is shown as the question.
func shownEpisode(completion string) (lastWords string, turns []tasks.Message) {
	const mostMessages = 32
	transcript, _ := transcript.Read(completion) // this node wrote it, if only in a replay
	transcript.Opening = ""
	turns = transcript.Messages()
	turns = turns[max(len(turns)-mostMessages, 0):]
	for i, m := range turns {
		if turns[i].Content = group.Clip(m.Content, maxShown/4); m.Role == "assistant" {
			lastWords = m.Content
		}
	}
	return lastWords, turns
}
