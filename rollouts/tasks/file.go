package tasks

import (
	"iter"
	"slices"

	"starling/rollouts/tasks/internal/dataset"
)

// A File tells how one of a set's files was read.
type File struct {
	Path           string
	Source         Source
	Format         string // in words, such as "CSV with semicolons, UTF-16"
	Columns        []string
	Prompt, Answer string   // the columns or templates in use
	Verifier       string   // of most rows
	Notes          []string // what was assumed or passed over

	// Questions yields every row in file order, held-out and repeated ones too.
	Questions iter.Seq[Question]
}

// Files describes the set's Data files, then its EvalData and ValidData files.
func (s *Set) Files() []File {
	var files []File
	for _, f := range s.data.files {
		files = append(files, File{
			Path: f.path, Source: f.source, Format: f.Format, Columns: slices.Clone(f.Columns),
			Prompt: f.Prompt, Answer: f.Answer, Verifier: string(f.Verifier), Notes: slices.Clone(f.Notes),
			Questions: func(yield func(Question) bool) {
				for i := 0; i < len(f.Rows) && yield(s.data.question(f, &f.Rows[i])); i++ {
				}
			},
		})
	}
	return files
}

// A file is the rows of one source.
type file struct {
	*dataset.File
	path      string
	source    Source
	use       Split                    // Train for Data, whose rows are split by their hash
	splits    [Test + 1][]*dataset.Row // distinct rows in order of their hash, so that file order does not matter
	framing   *framing
	maxTokens int
	classes   bool // its answers are a few texts that recur
}

const (
	choiceTokens    = 256 // chat models give the letter, and then their reasons
	reasoningTokens = 384
	mathTokens      = 1024
)
