package tasks

import (
	"fmt"
	"hash/maphash"
	"slices"

	"starling/rollouts/tasks/internal/dataset"
)

func (f *file) notef(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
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

func (f *file) noteOwnInstructions() {
	if i := slices.IndexFunc(f.Rows, func(r dataset.Row) bool { return r.Turns[0].Role == "system" }); i >= 0 {
		f.notef("--system does not apply to rows that have their own system message, such as %s", f.Rows[i].Place)
	}
}
