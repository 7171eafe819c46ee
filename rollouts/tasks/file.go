package tasks

import (
	"slices"

	"starling/rollouts/tasks/internal/dataset"
)

// A File tells how one of a set's files was read.
type File struct {
	Path           string
	Source         Source
	Format         string // in words, such as "CSV with semicolons, gzipped"
	Columns        []string
	Prompt, Answer string   // the columns or templates in use
	Verifier       string   // of most rows
	Notes          []string // what was assumed or passed over
	Rows           int      // held-out and repeated ones too
	WorkedRows     int      // that have a worked solution
	Unjudged       bool     // no verifier can judge its replies, so only supervised steps can use it

	file *file
	data *data
}

// Question returns a row, counting from 0 in file order. It fails only if the disk does.
func (f File) Question(row int) (Question, error) { return f.data.questionAt(f.file, row) }

// DataMemory returns about how many bytes of memory the set needs for its files.
func (s *Set) DataMemory() int64 { return s.data.memory() }

// Files describes the set's Data files, then its EvalData and ValidData files.
func (s *Set) Files() []File {
	var files []File
	for _, f := range s.data.files {
		files = append(files, File{
			Path: f.path, Source: f.source, Format: f.Format, Columns: slices.Clone(f.Columns),
			Prompt: f.Prompt, Answer: f.Answer, Verifier: f.verifierName(), Notes: slices.Clone(f.Notes),
			Rows: len(f.Keys), WorkedRows: f.Solutions.Rows, Unjudged: f.unjudged, file: f, data: s.data,
		})
	}
	return files
}

// A file is the rows of one source.
type file struct {
	*dataset.File
	path      string
	source    Source
	use       Split             // Train for Data, whose rows are split by their hash
	splits    [Test + 1][]int32 // distinct rows in order of their hash, so that file order does not matter
	framing   *framing
	maxTokens int
	classes   bool // its answers are a few texts that recur
	guessed   bool // the user chose no verifier
	exact     bool // the case and spacing of its texts count
	corrects  bool // many of its answers are their questions unchanged, as in a file of corrections, and the rest are not
	unjudged  bool // it is only imitated

	workedFraming *framing // of its worked solutions
	thinks        bool     // its rows are asked with thinking on, as its worked solutions were written
}

const (
	choiceTokens    = 256 // chat models give the letter, and then their reasons
	reasoningTokens = 384
	mathTokens      = 1024
)
