package tasks

import (
	"fmt"
	"hash/maphash"
	"regexp"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/dataset"
)

func (f *file) notef(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

var secondOption = regexp.MustCompile(`(?i)\bb\b`)

// noteSurprises tells of rows that would not teach what the user expects.
func (f *file) noteSurprises(system string) {
	f.noteConflicts()
	if row := f.find(func(r *dataset.Row) bool { return r.Turns[0].Role == "system" }); row != nil && system != "" {
		f.notef("--system does not apply to rows that have their own system message, such as %s", row.Place)
	}
	if row := f.find(func(r *dataset.Row) bool { return strings.HasPrefix(r.Turns[0].Content, "<|") }); row != nil {
		f.notef("%s begins with a chat template's marker, which the model is shown as text; give the bare question", row.Place)
	}
	if row := f.find(func(r *dataset.Row) bool { return len(r.Aliases) > 0 }); row != nil {
		f.notef("where a row lists several answers, as %s does, any one of them earns the reward", row.Place)
	}
	if row := &f.Rows[0]; f.Verifier == dataset.Choice && !secondOption.MatchString(flatten(row.Turns)) {
		f.notef(`the answers are letters, but %s shows no options; add their columns, as in --prompt '{1}\nA) {2}\nB) {3}'`, row.Place)
	}
	if f.Verifier == dataset.Number && f.Answer == "label" && f.labels(true) != nil {
		f.notef("the answers look like the numbers of classes; write their names instead, or explain them with --system")
	}
	if f.Verifier != dataset.Command {
		f.noteOddAnswers()
	}
	const sentence = 48 // bytes
	longest, total := 0, 0
	for _, row := range f.Rows {
		longest, total = max(longest, len(row.Answer)), total+len(row.Answer)
	}
	if f.Verifier == dataset.Text && (longest > maxExampleBytes || total > sentence*len(f.Rows)) {
		f.notef("answers of up to %d bytes must be matched word for word; "+
			"choose a column of final answers with --answer, or judge with --reward-command", longest)
	}
}

// encoded matches a list of texts or an object, as JSON or Python spells it.
var encoded = regexp.MustCompile(`^[\[{]\s*["']`)

// noteOddAnswers tells of a column that loads, but hardly holds the answers as a model should give them.
func (f *file) noteOddAnswers() {
	const several = 5
	first := &f.Rows[0]
	if len(f.Rows) >= several && f.find(func(r *dataset.Row) bool { return r.Answer != first.Answer }) == nil {
		f.notef("every row has the answer %.40q, as if the true ones were withheld; choose another column or file", first.Answer)
	}
	if encoded.MatchString(first.Answer) {
		f.notef("the answer of %s is a list or an object saved as text, and a completion must copy its brackets and quotes; "+
			"save it as a real list, or judge with --reward-command", first.Place)
	}
}

func (f *file) find(match func(*dataset.Row) bool) *dataset.Row {
	for i := range f.Rows {
		if match(&f.Rows[i]) {
			return &f.Rows[i]
		}
	}
	return nil
}

// noteConflicts tells of prompts with several answers: a completion that one row rewards, the other punishes.
func (f *file) noteConflicts() {
	if f.Verifier == dataset.Command { // it may accept them all
		return
	}
	seed, firstWith := maphash.MakeSeed(), make(map[uint64]*dataset.Row, len(f.Rows))
	conflicts, example := 0, ""
	for i := range f.Rows {
		row := &f.Rows[i]
		key := maphash.String(seed, row.Turns[len(row.Turns)-1].Content)
		switch first := firstWith[key]; {
		case first == nil:
			firstWith[key] = row
		case first.Answer != row.Answer && slices.Equal(first.Turns, row.Turns):
			if conflicts++; conflicts == 1 {
				example = fmt.Sprintf("%s and %s", first.Place, row.Place)
			}
		}
	}
	if conflicts > 0 {
		f.notef("%d of the rows give an earlier prompt another answer, as in %s; each is scored by its own", conflicts, example)
	}
}

// noteFewHeldOut tells when the curve and the choice of the best checkpoint would be mostly noise.
func (d *data) noteFewHeldOut() {
	const enough = 30
	files, rows := d.heldOutFiles(Validation), 0
	for _, f := range files {
		rows += len(f.splits[Validation])
	}
	switch f := files[0]; {
	case rows >= enough:
	case f.use == Validation:
		f.notef("the curve and the best checkpoint rest on only %d rows; add more", rows)
	case rows == 0:
		f.notef("too few rows for any to be held out for validation (about 1 in 20 is); give a file of them as --valid-data")
	default:
		f.notef("the curve and the best checkpoint rest on only %d validation rows (about 1 in 20 of --data, "+
			"and none of --eval-data); give a file of more as --valid-data", rows)
	}
}
