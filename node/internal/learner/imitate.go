package learner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"starling/engine"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// Reading is how far supervised steps have come through the files.
type Reading struct {
	Rows    map[string]int `json:"rows,omitempty"`     // read so far, by file; past a file's length, in a later epoch
	LeftOut int            `json:"left_out,omitempty"` // solutions that could not be imitated; a row counts once
}

// An Imitation tells of a supervised step. Its loss is the mean over the tokens that were trained on.
type Imitation struct {
	engine.Report
	TrainedTokens int
	LeftOut       error // why the last solution that was left out was; nil if none was
}

// ErrWrongSolution is why a row is left out whose two columns disagree.
var ErrWrongSolution = errors.New("its solution ends in another answer than the row's own")

// Imitate takes the next supervised step, on the known answers of this many questions. Target gives the text to imitate, or "".
func (l *Learner) Imitate(ctx context.Context, questions int, rate float64, target func(tasks.Question, tasks.Style) string) (Imitation, error) {
	drawn, _, err := l.draw(l.Questions, l.unlisted(), questions, Stream(l.Seed, "imitation", l.Imitated))
	if err != nil {
		return Imitation{}, err
	}
	b := lesson{Reading: l.Reading}
	for _, q := range drawn {
		answer, err := l.KnownAnswer(q, target(q, l.Style))
		b.add(answer, err, true)
	}
	return l.imitate(ctx, b, rate)
}

// ImitateWhole takes the next supervised step, on this many worked solutions. Where a question has none, its known answer
// stands in. A file is read in shuffled epochs, so that no row comes twice before every row has come once.
func (l *Learner) ImitateWhole(ctx context.Context, solutions int, rate float64) (Imitation, error) {
	if l.books == nil {
		l.books = openBooks(l.Questions.Set)
	}
	random, generated := Stream(l.Seed, "imitation", l.Imitated), l.Questions.generated()
	b := lesson{Reading: Reading{Rows: map[string]int{}, LeftOut: l.Reading.LeftOut}}
	maps.Copy(b.Rows, l.Reading.Rows)
	patience := maxUnfit
	for _, book := range l.books {
		patience += len(book.rows)
	}
	for misses := 0; len(b.solutions) < solutions && misses < patience && ctx.Err() == nil; misses++ {
		before := len(b.solutions)
		if book := l.pickBook(len(generated.Sources), random); book != nil {
			l.readRow(book, &b)
		} else if len(generated.Sources) > 0 {
			q, err := generated.Draw(l.unlisted(), random)
			if err != nil {
				return Imitation{}, err
			}
			answer, err := l.Imitation(q, nil)
			b.add(answer, err, true)
		}
		if len(b.solutions) > before {
			misses = -1
		}
	}
	if err := ctx.Err(); err != nil {
		return Imitation{}, err
	}
	return l.imitate(ctx, b, rate)
}

// A lesson is the batch of a supervised step, with the reading as it will be after that step.
type lesson struct {
	solutions []sample.Encoded
	leftOut   error
	Reading
}

func (b *lesson) add(solution sample.Encoded, unfit error, firstSight bool) {
	if len(solution.Samples) > 0 {
		b.solutions = append(b.solutions, solution)
	} else if b.leftOut = cmp.Or(unfit, b.leftOut); unfit != nil && firstSight {
		b.LeftOut++
	}
}

func (l *Learner) imitate(ctx context.Context, b lesson, rate float64) (Imitation, error) {
	switch {
	case len(b.solutions) > 0:
	case b.leftOut != nil:
		return Imitation{}, fmt.Errorf("--supervised-steps found no solution that it can imitate: %w; "+
			"use shorter ones, or a model with a longer context", b.leftOut)
	default:
		return Imitation{}, errors.New("--supervised-steps needs known answers, and these questions have none: " +
			"name their column with --answer, or give --supervised-steps 0")
	}
	report, err := l.Policy.Update(ctx, weighted(b.solutions), engine.Step{Rate: rate, Temperature: 1, LoRAAlpha: l.LoRAAlpha})
	if err != nil {
		return Imitation{}, err
	}
	l.Imitated++
	l.Reading, l.HeldOut.Imitating = b.Reading, true
	return Imitation{Report: report, TrainedTokens: trainedTokens(b.solutions), LeftOut: b.leftOut}, nil
}

// A book is a file's training rows, in the order of one epoch.
type book struct {
	tasks.File
	rows  []int
	epoch int
	order []int // of rows; nil until the first is read
}

func openBooks(set *tasks.Set) (books []*book) {
	for _, file := range set.Files() {
		if rows := file.TrainingRows(); len(rows) > 0 {
			books = append(books, &book{File: file, rows: rows})
		}
	}
	return books
}

// pickBook gives each file the same share as each of so many tasks. It returns nil for a task.
func (l *Learner) pickBook(tasks int, random *rand.Rand) *book {
	if len(l.books) == 0 {
		return nil
	}
	if i := random.IntN(len(l.books) + tasks); i < len(l.books) {
		return l.books[i]
	}
	return nil
}

// readRow adds a file's next row to a lesson.
func (l *Learner) readRow(from *book, b *lesson) {
	name := from.Source.Task
	epoch, place := b.Rows[name]/len(from.rows), b.Rows[name]%len(from.rows)
	b.Rows[name]++
	if from.order == nil || from.epoch != epoch {
		from.epoch, from.order = epoch, Stream(l.Seed, "epoch of "+name, epoch).Perm(len(from.rows))
	}
	row := from.rows[from.order[place]]
	solution, err := EncodeRow(l.Encoder, from.File, row)
	if err != nil {
		err = fmt.Errorf("row %d: %w", row+1, err)
	}
	b.add(solution, err, epoch == 0)
}

// EncodeRow returns what ImitateWhole trains on for a row, or why it leaves the row out.
func EncodeRow(e sample.Encoder, file tasks.File, row int) (sample.Encoded, error) {
	q, solution, right, err := file.Solution(row)
	if err != nil {
		return sample.Encoded{}, err
	} else if !right {
		return sample.Encoded{}, fmt.Errorf("%s: %w", file.Source, ErrWrongSolution)
	}
	return e.Imitation(q, solution)
}

// generated returns the questions without those of files.
func (s Questions) generated() Questions {
	s.Sources = slices.DeleteFunc(slices.Clone(s.Sources), tasks.Source.IsData)
	s.ladders = slices.DeleteFunc(slices.Clone(s.ladders), func(levels []tasks.Source) bool { return levels[0].IsData() })
	return s
}
