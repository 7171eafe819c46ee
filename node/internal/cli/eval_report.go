package cli

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"starling/node/internal/cli/internal/accuracy"
	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/learner"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/transcript"
)

// A modelResult is one model's figures. The first home's, or else the first model's, are also the top level of --json.
type modelResult struct {
	Model string `json:"model"`
	Home  string `json:"home,omitempty"`
	Round int    `json:"round"`
	accuracy.Summary
	Tasks   map[string]accuracy.Summary `json:"tasks"`
	VsFirst *accuracy.Difference        `json:"vs_first,omitempty"`
	// Loss is on the held-out rows of the files that no verifier can judge.
	Loss *learner.Loss `json:"heldout_loss,omitempty"`
	// Episodes has the first of each task of several turns.
	Episodes map[string]shownEpisode `json:"episodes,omitempty"`

	outcomes []learner.Outcome
}

type shownEpisode struct {
	Question string `json:"question"`
	transcript.Transcript
}

// note keeps an answer for --answers, and the first episode of each task for the report.
func (e *evaluation) note(r *modelResult, q tasks.Question, c sample.Completion) {
	task := e.taskName(q.Source)
	if e.answers != nil {
		line := answerLine{r.label(), task, q.Text(), q.Answer, c.Text, c.Extracted, nil}
		if c.Err == nil {
			line.Reward = &c.Reward
		}
		e.answers.add(line)
	}
	if _, kept := r.Episodes[task]; kept || !q.Interactive() || c.Err != nil {
		return
	}
	if r.Episodes == nil {
		r.Episodes = map[string]shownEpisode{}
	}
	transcript, _ := transcript.Read(c.Text) // this program wrote it
	r.Episodes[task] = shownEpisode{q.Text(), transcript}
}

func (e *evaluation) tables(results []modelResult) (text string) {
	for _, r := range results {
		if text != "" {
			text += "\n"
		}
		if text += terminal.Line(r.label()) + "\n"; r.Loss != nil {
			text += fmt.Sprintf("Loss %.4g on %d held-out rows that no verifier can judge.\n", r.Loss.Loss, r.Loss.Rows)
		}
		if len(e.questions) == 0 {
			continue
		}
		text += r.table()
		if r.Accuracy == nil {
			text += "The rewards do not say which answers are right; give --right-at for an accuracy.\n"
		} else if math.Abs(r.Reward-*r.Accuracy) > 1e-9 {
			text += fmt.Sprintf("Mean reward %.3f.\n", r.Reward)
		}
		if d := r.VsFirst; d != nil {
			text += fmt.Sprintf("%+.1f points against %s (95%% interval %+.1f to %+.1f).\n",
				100*d.Mean, terminal.Line(results[0].label()), 100*d.Interval[0], 100*d.Interval[1])
		}
		for _, task := range slices.Sorted(maps.Keys(r.Episodes)) {
			episode := r.Episodes[task]
			text += fmt.Sprintf("\nThe first episode of %s: %s\n    %s\n", task, terminal.Clip(episode.Question+episode.Opening, 200),
				strings.ReplaceAll(describeEpisode(episode.Completion()), "\n", "\n    "))
		}
	}
	return text
}

// table has a row for each task: of accuracies or, where the rewards do not say what is right, of mean rewards.
func (r modelResult) table() string {
	var table terminal.Table
	header, ks := []any{"TASK", "QUESTIONS", "MEAN REWARD", "95% INTERVAL"}, slices.Sorted(maps.Keys(r.PassAt))
	if r.Accuracy != nil {
		header, ks = append(header, "LENIENT"), ks[1:] // pass@1 is the accuracy
		header[2] = "ACCURACY"
	}
	for _, k := range ks {
		header = append(header, fmt.Sprint("PASS@", k))
	}
	table.Row(append(header, "TOKENS")...)
	add := func(name string, s accuracy.Summary) {
		row := []any{name, s.Questions, reward(&s.Reward), fmt.Sprintf("%.3g to %.3g", s.Reward-s.RewardMargin, s.Reward+s.RewardMargin)}
		if s.Accuracy != nil {
			row = append(row[:2], percent(s.Accuracy), percent(&s.Interval[0])+" to "+percent(&s.Interval[1]), percent(s.Lenient))
		}
		for _, k := range ks {
			row = append(row, terminal.Percent(s.PassAt[k]))
		}
		table.Row(append(row, fmt.Sprintf("%.0f", s.Length))...)
	}
	for _, task := range slices.Sorted(maps.Keys(r.Tasks)) {
		add(task, r.Tasks[task])
	}
	if len(r.Tasks) > 1 {
		add("all", r.Summary)
	}
	return table.String()
}
