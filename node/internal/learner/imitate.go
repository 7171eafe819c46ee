package learner

import (
	"context"
	"errors"

	"starling/engine"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// Imitate takes the next supervised step, on the known answers of this many
// questions, and returns the mean loss of their tokens. Target gives the text to imitate, or "".
func (l *Learner) Imitate(ctx context.Context, questions int, rate float64, target func(tasks.Question, tasks.Style) string) (loss float64, err error) {
	drawn, _, err := l.draw(questions, Stream(l.Seed, "imitation", l.Imitated))
	if err != nil {
		return 0, err
	}
	var answers []sample.Encoded
	for _, q := range drawn {
		text := target(q, l.Style)
		if text == "" {
			continue
		}
		prompt, _ := l.Prompt(q) // draw has checked it
		if s := l.Answer(q, text, true); s.Size() > 0 && len(prompt)+s.Size() <= l.Policy.Info().Context {
			s.Advantage, s.Spans[0].Trained = 1, true // any empty thought too: the policy must learn to reach its answer
			answers = append(answers, sample.Encoded{Prompt: prompt, Samples: []sample.Sample{s}})
		}
	}
	if len(answers) == 0 {
		return 0, errors.New("--supervised-steps needs known answers that fit the model, and these questions have none: " +
			"name their column with --answer, or give --supervised-steps 0")
	}
	report, err := l.Policy.Update(ctx, weighted(answers), engine.Step{Rate: rate, Temperature: 1, LoRAAlpha: l.LoRAAlpha})
	if err != nil {
		return 0, err
	}
	l.Imitated++
	l.HeldOut.Imitating = true
	return report.Loss, nil
}
