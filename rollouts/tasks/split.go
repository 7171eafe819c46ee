package tasks

import "starling/rollouts/tasks/internal/dataset"

// A Split says what a question may be used for.
type Split int

// A hash of the problem itself holds out 5% for validation and 5% for test.
const (
	Train      Split = iota
	Validation       // curves and the best checkpoint
	Test             // final figures
)

func (s Split) String() string {
	switch s {
	case Validation:
		return "validation"
	case Test:
		return "test"
	}
	return "train"
}

func splitOf(problem string) Split { return splitOfHash(dataset.HashProblem(problem)) }

func splitOfHash(hash uint64) Split {
	switch hash % 20 {
	case 0:
		return Validation
	case 1:
		return Test
	}
	return Train
}
