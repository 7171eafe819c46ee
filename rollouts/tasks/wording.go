package tasks

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/dataset"
)

const (
	maxExamples     = 4
	maxExampleBytes = 400
)

// These show the form of an answer. They are ours and not the file's, because a model's prompt goes wherever the model goes.
var (
	textExamples   = []example{{"What is the capital of France?", "Paris"}, {"What colour is a ripe banana?", "yellow"}}
	numberExamples = []example{{"What is 12 + 30?", "42"}, {"A box holds 5 pens. How many pens are in 3 boxes?", "15"}}
	choiceExamples = []example{
		{"Which of these is a fruit?\nA) Granite\nB) Apple\nC) Copper", "B"},
		{"Which of these is the largest?\nA) The Sun\nB) The Moon\nC) The Earth", "A"},
	}
)

// frame chooses the instruction, the examples and the room for an answer. The examples are so many of the
// file's rows or, if that is zero, invented ones.
func (f *file) frame(system string, rows int) (err error) {
	f.framing, f.maxTokens = &framing{}, reasoningTokens
	classes := ""
	switch {
	case f.Verifier == dataset.Command:
	case f.Verifier == dataset.Choice:
		f.framing.instruction, f.maxTokens = "Answer with the letter of the right option.", choiceTokens
		f.framing.examples = choiceExamples
	case f.Verifier == dataset.Choices:
		f.framing.instruction, f.maxTokens = "Answer with the letters of all the right options, separated by commas.", choiceTokens
	case f.Verifier == dataset.Math:
		f.framing.reasoned, f.framing.examples, f.maxTokens = true, numberExamples, mathTokens
	case f.Verifier == dataset.Number:
		f.framing.reasoned, f.framing.examples = true, numberExamples
	case f.Verifier != dataset.Text, f.Multiline: // only tags can hold several lines
		f.framing.reasoned = true
	default:
		f.framing.examples, f.framing.chatExamples = textExamples, true
		if labels := f.labels(rows > 0); len(labels) > 0 {
			classes, f.framing.examples = "Reply with one of: "+strings.Join(labels, ", ")+".", classExamples(labels)
			f.classes = true
		}
		f.framing.instruction, f.maxTokens = cmp.Or(classes, "Reply with the answer alone."), min(f.LongestAnswer+8, 1024)
	}
	if system != "" { // the user's instruction may ask for anything
		if classes != "" {
			system += "\n" + classes
		}
		f.framing = &framing{instruction: system}
		f.maxTokens = max(f.maxTokens, reasoningTokens)
	}
	f.framing.invented = rows == 0 && len(f.framing.examples) > 0
	if rows > 0 && f.Verifier != dataset.Regexp && f.Verifier != dataset.Countdown { // whose answers are no solutions
		f.framing.examples, err = f.rowExamples(rows)
	}
	return err
}

// classExamples are made of the classes' names alone, which the instruction lists anyway.
func classExamples(labels []string) (examples []example) {
	n := min(len(labels), maxExamples)
	for i := range n {
		label := labels[i*len(labels)/n]
		examples = append(examples, example{"This is about " + strings.ReplaceAll(label, "_", " ") + ".", label})
	}
	return examples
}

// rowExamples are up to n short training rows with unlike answers.
func (f *file) rowExamples(n int) (examples []example, err error) {
	const searched = 100_000 // rows, so that a large file of long rows is not read through
	for _, i := range f.splits[Train][:min(len(f.splits[Train]), searched)] {
		row, err := f.Row(int(i))
		if err != nil {
			return nil, err
		}
		e := example{row.Turns[0].Content, row.Answer}
		repeated := slices.ContainsFunc(examples, func(shown example) bool { return shown.answer == e.answer })
		if len(row.Turns) > 1 || e.answer == "" || repeated || len(e.question)+len(e.answer) > maxExampleBytes {
			continue
		}
		if examples = append(examples, e); len(examples) == n {
			break
		}
	}
	return examples, nil
}

// labels returns the answers, if they are a few that recur, as classes do. An answer that only one row has
// is that row's own text and no class, so it is listed only where rows may be shown.
func (f *file) labels(showRows bool) []string {
	rows := maps.Clone(f.Classes())
	maps.DeleteFunc(rows, func(_ string, n int) bool { return n == 1 && !showRows })
	return slices.Sorted(maps.Keys(rows))
}
