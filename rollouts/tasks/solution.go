package tasks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/dataset"
	"starling/rollouts/tasks/internal/verify"
	"starling/rollouts/tasks/kind"
)

// TrainingRows lists the rows that supervised steps may imitate: all of a Data file's that are not held out,
// counting from 0. Rows with one prompt and answer are all there, since their solutions may differ.
func (f File) TrainingRows() (rows []int) {
	for i, key := range f.file.Keys {
		if split, _ := f.data.split(key.Problems); split == Train && f.file.use == Train {
			rows = append(rows, i)
		}
	}
	return rows
}

// HeldOutRows lists the rows of a split whose loss stands in for a score, if no verifier can judge the file.
// As with questions, a file that was given for that split takes the place of all others.
func (f File) HeldOutRows(split Split) (rows []int) {
	given := slices.ContainsFunc(f.data.files, func(other *file) bool { return other.unjudged && other.use == split })
	if !f.Unjudged || given && f.file.use != split {
		return nil
	}
	for _, row := range f.file.splits[split] {
		rows = append(rows, int(row))
	}
	return rows
}

// Solution returns a row's worked solution as messages, from the assistant's first turn to its last, and the question
// that they follow. There are no messages if the row has only an answer. If the solution ends in another answer
// than the row's own, right is false.
func (f File) Solution(row int) (asked Question, solution []Message, right bool, err error) {
	r, err := f.file.Row(row)
	if err != nil {
		return Question{}, nil, false, fmt.Errorf("%s: %w", f.Path, err)
	}
	q, solution := f.data.question(f.file, r), r.Solution.Turns
	if solution == nil {
		return q, nil, true, nil
	}
	if q.framing = f.file.workedFraming; f.file.Solutions.Thoughts {
		q.thinkByDefault()
	}
	right = true
	if last := &solution[len(solution)-1]; r.Solution.Apart && last.Role == "assistant" {
		last.Content, right = q.concluded(last.Content)
	}
	start := len(r.Turns) - r.Solution.Repeats
	whole := slices.Concat(r.Turns[:start], solution)
	// An earlier exchange may be a held-out row of its own. It is then only shown, with all before it.
	heldOut := false
	for i := start; i <= len(r.Turns) && i < len(whole); i++ {
		if whole[i].Role != "assistant" {
			continue
		}
		if heldOut {
			start = i
		}
		heldOut = i < len(r.Turns) && f.data.heldOutProblems()[dataset.ProblemOf(r.Turns[:i]...)]
	}
	if heldOut {
		return f.data.question(f.file, r), nil, true, nil
	}
	q.turns = whole[:start:start]
	return q, whole[start:], right, nil
}

// concluded makes steps from one column end in the answer from another, as a completion must to earn its reward.
func (q Question) concluded(steps string) (completion string, right bool) {
	stated, marked := verify.Marked(verify.AfterThought(steps))
	switch {
	case q.Answer == "" || q.check.name == dataset.Regexp:
		return steps, true
	case q.kind == kind.Judged && (marked || strings.Contains(steps, q.Answer)): // the user's own reward wants its own form
		return steps, true
	case q.kind == kind.Judged:
		return steps + "\n" + q.Answer, true
	case q.check.Strict(steps):
		return steps, true
	case marked && !q.check.Accepts(stated):
		return steps, false
	}
	return steps + "\n<answer>" + q.Answer + "</answer>", true
}

func (d *data) findHeldOutProblems() map[uint64]bool {
	problems := map[uint64]bool{}
	for problem := range d.reserved {
		problems[problem] = true
	}
	for _, f := range d.files {
		for _, row := range slices.Concat(f.splits[Validation], f.splits[Test]) {
			problems[f.Keys[row].Problems.Full] = true
		}
	}
	return problems
}

// thinkByDefault turns thinking on, unless the user or the row has chosen.
func (q *Question) thinkByDefault() {
	if _, chosen := q.TemplateOptions()[thinkingOption]; !chosen {
		options := map[string]any{thinkingOption: true}
		maps.Copy(options, q.rowOptions)
		q.rowOptions = options
	}
}

// studySolutions decides how a file's worked solutions are asked for, and whether it is good for nothing else.
func (d *data) studySolutions(f *file, sample []*dataset.Row, c Config) {
	freeForm := d.isFreeForm(f, sample)
	f.workedFraming = f.framing
	// "Reply with the answer alone" and its examples would contradict the solutions.
	if freeForm || f.Verifier == dataset.Text && !f.classes && 2*f.Solutions.Rows > len(f.Keys) {
		f.workedFraming = &framing{instruction: c.System}
	} else if f.framing.chatExamples && c.Examples == 0 && f.Solutions.Longest > f.LongestAnswer {
		f.workedFraming = &framing{instruction: f.framing.instruction}
	}
	const sentence, paragraph = 48, 400 // bytes
	switch f.unjudged = 2*f.Solutions.Unanswered > len(f.Keys) || c.Worked && freeForm; {
	case f.unjudged && f.use == Train:
		f.Notef("no verifier can judge these replies, so only supervised steps use the file")
	case f.unjudged:
		f.Notef("no verifier can judge these replies, so they are measured by their loss")
	case f.Verifier == dataset.Text && (f.LongestAnswer > paragraph || f.AnswerBytes > sentence*len(f.Keys)):
		f.Notef("answers of up to %d bytes must be matched word for word; "+
			"choose a column of final answers with --answer, or have a model score them with --judge", f.LongestAnswer)
	}
	if c.Worked || f.unjudged {
		const bytesPerToken, mostTokens = 3, 2048
		longest := cmp.Or(f.Solutions.Longest, f.LongestAnswer)
		f.framing, f.thinks = f.workedFraming, f.Solutions.Thoughts
		f.maxTokens = max(f.maxTokens, min(longest/bytesPerToken, mostTokens))
	}
	if f.thinks && f.use == Train && d.options[thinkingOption] == false {
		f.Notef("thinking is off, so a model with a thinking mode imitates these solutions without their thoughts; give --thinking on to keep them")
	}
}

// isFreeForm reports whether the answers are prose, which a right completion would not match word for word,
// or are replies on which the verifier that was guessed mostly fails.
func (d *data) isFreeForm(f *file, sample []*dataset.Row) bool {
	const phrase, paragraph = 32, 200 // bytes
	if !f.guessed || f.Verifier == dataset.Command {
		return false
	}
	var t tally
	bytes := 0
	for _, row := range sample {
		found := sound
		if f.Replies {
			found = f.flaw(d.question(f, row))
		}
		t.add(row, found)
		bytes += len(verify.AfterThought(row.Answer))
	}
	long := bytes > paragraph*t.rows || f.Replies && bytes > phrase*t.rows
	return t.isMost() || long && f.Verifier == dataset.Text && !f.classes && !f.exact
}
