package train

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"starling/engine"
	"starling/rollouts/tasks"
)

// A Problem is a question in a policy's tokens.
type Problem struct {
	tasks.Question
	Prompt []int32
}

// A Course supplies a node's own questions and rewards their completions.
type Course interface {
	// Draw returns a question to train on. [engine.ErrTooLong] asks for another draw.
	Draw(random *rand.Rand) (Problem, error)
	// Reward scores a completion. One that gets an error is left out of its group.
	Reward(ctx context.Context, p Problem, c engine.Completion) (float64, error)
}

// Uniform is the Course that draws evenly from some of a set's sources.
type Uniform struct {
	Set     *tasks.Set
	Sources []tasks.Source
	Dialect Dialect
}

// Draw implements Course.
func (u Uniform) Draw(random *rand.Rand) (Problem, error) {
	q, err := u.Set.Draw(u.Sources[random.IntN(len(u.Sources))], random.Uint64())
	if err != nil {
		return Problem{}, err
	}
	prompt, err := u.Dialect.Prompt(q)
	return Problem{q, prompt}, err
}

// Reward implements Course.
func (Uniform) Reward(ctx context.Context, p Problem, c engine.Completion) (float64, error) {
	return p.Score(ctx, c.Text, c.Ended)
}

// patience is how many unusable questions in a row prove that a course has no others.
const patience = 1000

// draw returns n problems that fit the policy, and how many on the way did not.
func draw(course Course, n int, random *rand.Rand) (problems []Problem, tooLong int, err error) {
	for misses := 0; len(problems) < n; {
		p, err := course.Draw(random)
		switch {
		case err == nil:
			problems, misses = append(problems, p), 0
		case !errors.Is(err, engine.ErrTooLong):
			return nil, tooLong, err
		case misses == patience:
			return nil, tooLong, fmt.Errorf("%w; no question fits, so shorten them or choose a model with a longer context", err)
		default:
			misses++
			tooLong++
		}
	}
	return problems, tooLong, nil
}
