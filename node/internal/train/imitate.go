package train

import (
	"context"
	"errors"

	"starling/engine"
)

// Imitate takes the next supervised step, on the known answers of this many
// questions, and returns the mean loss of their tokens.
func (t *Trainer) Imitate(ctx context.Context, questions int, rate float64) (loss float64, err error) {
	problems, _, err := draw(t.Course, questions, Stream(t.Seed, "imitation", t.Imitated))
	if err != nil {
		return 0, err
	}
	var lessons []lesson
	for _, p := range problems {
		if target := p.Target(t.Dialect.Style); target != "" {
			tokens := t.Dialect.Completion(target, true)
			if len(tokens) > 0 && len(p.Prompt)+len(tokens) <= t.Policy.Info().Context {
				lessons = append(lessons, lesson{prompt: p.Prompt, samples: []sample{{tokens, 1}}})
			}
		}
	}
	if len(lessons) == 0 {
		return 0, errors.New("--supervised-steps needs known answers that fit the model, and these questions have none: name their column with --answer, or drop the flag")
	}
	report, err := t.Policy.Update(ctx, weighted(lessons), engine.Step{Rate: rate, Temperature: 1})
	if err != nil {
		return 0, err
	}
	t.Imitated++
	return report.Loss, nil
}
