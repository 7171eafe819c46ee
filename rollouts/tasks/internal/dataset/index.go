package dataset

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
)

var totals = regexp.MustCompile(`(?i)^(?:(?:grand |sub)?totals?|summe|gesamt):?$`)

// index settles each of the store's rows, and keeps its key.
func (f *File) index(ctx context.Context) error {
	type indexed struct {
		row *Row
		key Key
		err error
	}
	work := func(stored storedRow) indexed {
		row, _ := decode(stored.encoded)
		err := f.settle(row)
		return indexed{row, Key{row.ID(), stored.length, stored.offset, row.Problems()}, err}
	}
	var first, last *Row
	take := func(i indexed) error {
		if i.err != nil {
			return f.leaveOut(i.row.Place, i.err)
		}
		f.Keys, first, last = append(f.Keys, i.key), cmp.Or(first, i.row), i.row
		f.summarize(i.row)
		return nil
	}
	if err := inOrder(ctx, f.store.all(), storedRow.size, work, take); err != nil {
		return err
	}
	if err := f.checkLeftOut(len(f.Keys)); err != nil {
		return err
	}
	if f.separator != 0 && totals.MatchString(last.Turns[0].Content) {
		return last.Place.Wrap(fmt.Errorf("%q looks like a row of totals, not a question; remove it", last.Turns[0].Content))
	}
	f.noteLeftOut()
	order := make([]ranked, len(f.Keys))
	if err := f.findDistinct(order); err != nil {
		return err
	}
	if err := f.noteConflicts(order[:len(f.Distinct)]); err != nil {
		return err
	}
	f.noteSurprises(first)
	return nil
}

func (r storedRow) size() int { return len(r.encoded) }

// A ranked row has what it is sorted by beside it, which is several times as fast as looking into its key.
type ranked struct {
	rank uint64
	row  int32
}

func (f *File) findDistinct(order []ranked) error {
	for i := range f.Keys {
		order[i] = ranked{binary.BigEndian.Uint64(f.Keys[i].ID[:]), int32(i)}
	}
	slices.SortFunc(order, func(a, b ranked) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		return cmp.Or(bytes.Compare(f.Keys[a.row].ID[:], f.Keys[b.row].ID[:]), int(a.row-b.row))
	})
	f.Distinct = make([]int32, 0, len(order))
	for start, end := 0, 1; start < len(order); start, end = end, end+1 {
		first := order[start]
		for end < len(order) && order[end].rank == first.rank && f.Keys[order[end].row].ID == f.Keys[first.row].ID {
			end++
		}
		if f.Verifier != Command || end-start == 1 {
			f.Distinct = append(f.Distinct, first.row)
		} else if err := f.addVariants(order[start:end]); err != nil {
			return err
		}
	}
	if repeats := len(f.Keys) - len(f.Distinct); repeats > 0 {
		but := ""
		if f.Solutions.Rows > 0 {
			but = ", except that supervised steps imitate the worked solution of each"
		}
		f.Notef("%d of the rows repeat another's prompt and answer; only the first of them is used%s", repeats, but)
	}
	return nil
}

// addVariants keeps the rows of one ID that a reward could tell apart, as by their unit tests.
func (f *File) addVariants(rows []ranked) error {
	seen := map[uint64]bool{}
	for _, r := range rows {
		encoded, err := f.store.read(f.Keys[r.row].span())
		if err != nil {
			return err
		}
		_, columns := decode(encoded)
		if hash := shortHash([]byte(columns)); !seen[hash] {
			seen[hash], f.Distinct = true, append(f.Distinct, r.row)
		}
	}
	return nil
}

// Find returns the index of the first row with an ID.
func (f *File) Find(id ID) (row int, ok bool) {
	i, ok := slices.BinarySearchFunc(f.Distinct, id, func(row int32, id ID) int { return bytes.Compare(f.Keys[row].ID[:], id[:]) })
	if !ok {
		return 0, false
	}
	return int(f.Distinct[i]), true
}

// noteConflicts tells of prompts with several answers: a completion that one row rewards, the other punishes.
func (f *File) noteConflicts(order []ranked) error {
	if f.Verifier == Command { // it may accept them all
		return nil
	}
	for i, row := range f.Distinct {
		order[i] = ranked{f.Keys[row].Problems.Full, row}
	}
	slices.SortFunc(order, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.rank, b.rank), int(a.row-b.row)) })
	conflicts, example := 0, ""
	for first, i := 0, 1; i < len(order); i++ {
		if order[i].rank != order[first].rank {
			first = i
			continue
		}
		a, errA := f.Row(int(order[first].row))
		b, errB := f.Row(int(order[i].row))
		if err := cmp.Or(errA, errB); err != nil {
			return err
		}
		if a.Answer != b.Answer && slices.Equal(a.Turns, b.Turns) {
			if conflicts++; conflicts == 1 {
				example = fmt.Sprintf("%s and %s", a.Place, b.Place)
			}
		}
	}
	if conflicts > 0 {
		f.Notef("%d of the rows give an earlier prompt another answer, as in %s; each is scored by its own", conflicts, example)
	}
	return nil
}
