package train

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"starling/engine"
	"starling/node/internal/curriculum"
	"starling/rollouts/tasks"
)

// A Problem is a question in a policy's tokens.
type Problem struct {
	tasks.Question
	Prompt []int32
}

// A Course supplies a node's own questions and rewards their completions.
type Course interface {
	// Draw returns a question to train on. [ErrUnfit] asks for another draw.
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
	return u.drawFrom(u.Sources[random.IntN(len(u.Sources))], random)
}

func (u Uniform) drawFrom(source tasks.Source, random *rand.Rand) (Problem, error) {
	q, err := u.Set.Draw(source, random.Uint64())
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

// guided is the Course that draws where the curriculum expects most to be learnt.
type guided struct {
	Uniform
	ladders [][]tasks.Source
	record  *curriculum.Record
}

// Guided returns a Course over u's sources that follows the trainer's Record. It adds
// the harder levels of their tasks, as far as the token limit leaves room for answers.
func (t *Trainer) Guided(u Uniform) Course {
	g := guided{Uniform: u, record: &t.Record}
	for _, source := range u.Sources {
		ladder := slices.DeleteFunc(u.Set.Levels(source), func(level tasks.Source) bool {
			return level != source && (slices.Contains(u.Sources, level) || u.Set.MaxTokens(level) > t.MaxTokens)
		})
		g.ladders = append(g.ladders, ladder)
	}
	return g
}

func (g guided) Draw(random *rand.Rand) (Problem, error) {
	return g.drawFrom(g.record.Pick(g.ladders, random), random)
}

// patience is how many unusable questions in a row prove that a course has no others.
const patience = 1000

// draw returns n problems that fit the policy, and why the last that did not was passed over.
func draw(course Course, n int, random *rand.Rand) (problems []Problem, passedOver, err error) {
	for misses := 0; len(problems) < n; {
		p, err := course.Draw(random)
		switch {
		case err == nil:
			problems, misses = append(problems, p), 0
		case !errors.Is(err, ErrUnfit):
			return nil, nil, err
		case misses == patience:
			return nil, nil, fmt.Errorf("%w; no question fits, so change them or the model", err)
		default:
			passedOver, misses = err, misses+1
		}
	}
	return problems, passedOver, nil
}
