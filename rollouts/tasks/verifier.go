package tasks

import (
	"slices"

	"starling/rollouts/tasks/internal/dataset"
	"starling/rollouts/tasks/internal/verify"
)

// verifierOf returns a row's built-in verifier, given its file's. Under a reward
// command it is the one that suits the answer, for lenient figures, or nil.
func verifierOf(row *dataset.Row, file dataset.Verifier) (dataset.Verifier, verify.Verifier) {
	name := row.Verifier
	if (file == dataset.Math || file == dataset.Choices) && name != dataset.Choice {
		name = file
	}
	accepts := buildVerifier(name, row.Answer, row)
	if len(row.Aliases) == 0 {
		return name, accepts
	}
	each, others := []verify.Verifier{accepts}, name
	if name == dataset.Number { // "1972" may be listed with "14 December", which is not 14
		others = dataset.Text
	}
	for _, alias := range row.Aliases {
		each = append(each, buildVerifier(others, alias, row))
	}
	return name, func(answer string) bool {
		return slices.ContainsFunc(each, func(accepts verify.Verifier) bool { return accepts(answer) })
	}
}

func buildVerifier(name dataset.Verifier, answer string, row *dataset.Row) verify.Verifier {
	switch name {
	case dataset.Countdown:
		return verify.Countdown(row.Puzzle.Numbers, row.Puzzle.Target)
	case dataset.Choice:
		return verify.Choice(answer, row.Turns[len(row.Turns)-1].Content)
	case dataset.Choices:
		return verify.Choices(answer)
	case dataset.Regexp:
		accepts, _ := verify.Regexp(answer) // reading has checked it
		return accepts
	case dataset.Math:
		if accepts, err := verify.Math(dataset.Padded.ReplaceAllString(answer, "$1$2")); err == nil {
			return func(given string) bool { return given == answer || accepts(given) }
		}
	case dataset.Number, dataset.Command:
		if value, ok := verify.ParseNumber(answer); ok {
			return verify.Number(value)
		}
	}
	if answer == "" {
		return nil
	}
	return verify.Text(answer)
}
