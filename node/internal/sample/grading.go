package sample

import (
	"context"
	"slices"
	"sync"

	"starling/rollouts/tasks"
	"starling/rollouts/tasks/transcript"
)

// A verdict is the grading of one completion, or of a whole group. It may still be under way.
type verdict struct {
	first  int // the place of the first of these in its group
	of     []transcript.Completion
	done   chan struct{}
	grades []tasks.Grade
	errs   []error
}

// await returns the grade of the completion at a place in the group.
func (v *verdict) await(ctx context.Context, place int) (tasks.Grade, error) {
	select {
	case <-v.done:
		return v.grades[place-v.first], v.errs[place-v.first]
	case <-ctx.Done():
		return tasks.Grade{}, ctx.Err()
	}
}

// A grading holds the verdicts on the answers to some requests.
type grading struct {
	Sampler
	requests []Request
	verdicts map[[2]int]*verdict // by request and first place

	life  context.Context // outlasts the round if its verdicts are to
	end   context.CancelFunc
	stop  context.CancelCauseFunc // gives up the sampling
	queue chan func()
	begun sync.WaitGroup
}

func (s Sampler) newGrading(ctx context.Context, requests []Request, stop context.CancelCauseFunc) *grading {
	g := &grading{Sampler: s, requests: requests, verdicts: map[[2]int]*verdict{}, stop: stop}
	g.life, g.end = context.WithCancel(context.WithoutCancel(ctx))
	var earlier []*verdict
	total := 0
	for i, r := range requests {
		for _, c := range r.Completions {
			if c.verdict != nil {
				g.verdicts[[2]int{i, c.verdict.first}], earlier = c.verdict, append(earlier, c.verdict)
			}
		}
		if r.Question.RunsCommand() && !r.Question.GradesGroups() {
			total += len(r.Completions)
		}
	}
	// One worker grades in the order in which completions end, so a command that keeps state repeats itself.
	g.queue = make(chan func(), total) // room for all, since sampling must not wait
	for range min(max(s.Workers, 1), total) {
		g.begun.Go(func() {
			for _, v := range earlier { // the round is waiting for those
				_, _ = v.await(g.life, v.first)
			}
			for job := range g.queue {
				job()
			}
		})
	}
	return g
}

// finish ends the grading, unless a later round is to collect some of it.
func (g *grading) finish(goesOn bool) {
	close(g.queue)
	if goesOn {
		go func() { g.begun.Wait(); g.end() }()
		return
	}
	g.end()
	g.begun.Wait()
}

// ask has completions graded together, unless they have been asked about already.
func (g *grading) ask(request, first int, completions []Completion) *verdict {
	v := &verdict{first: first, done: make(chan struct{})}
	for _, c := range completions {
		v.of = append(v.of, transcript.Completion{Text: c.Text, Ended: c.Ended, Tokens: c.tokens()})
	}
	same := func(a, b transcript.Completion) bool { return a.Text == b.Text && a.Ended == b.Ended }
	if known := g.verdicts[[2]int{request, first}]; known != nil && slices.EqualFunc(known.of, v.of, same) {
		return known
	}
	g.verdicts[[2]int{request, first}] = v
	switch q := g.requests[request].Question; {
	case q.GradesGroups(): // whose program has a queue of its own
		g.begun.Go(func() { g.grade(q, v) })
	case q.RunsCommand():
		g.queue <- func() { g.grade(q, v) }
	default:
		g.grade(q, v)
	}
	return v
}

// askRest gives a verdict, or its grade from an earlier round, to each of a request's completions that can have one.
func (g *grading) askRest(request int, completions []Completion) {
	r := g.requests[request]
	paused := func(c Completion) bool { return c.Paused }
	if failed := slices.IndexFunc(completions, func(c Completion) bool { return c.Err != nil }); failed >= 0 {
		completions = completions[:failed] // a reward for whole groups would take those for cut-offs
	}
	for j := range completions {
		switch c := &completions[j]; {
		case r.Question.GradesGroups() && slices.ContainsFunc(completions, paused):
			c.Paused = true // none has a grade until all have
		case r.Question.GradesGroups():
			c.verdict = g.ask(request, 0, completions)
		case c.Paused:
		case j < len(r.Completions) && r.Completions[j].Grade != nil:
			c.Grade = *r.Completions[j].Grade
		default:
			c.verdict = g.ask(request, j, completions[j:j+1])
		}
	}
}

func (g *grading) grade(q tasks.Question, v *verdict) {
	defer close(v.done)
	v.grades, v.errs = q.GradeGroup(g.life, v.of)
	for i := range v.grades {
		if v.grades[i].Reward, v.errs[i] = bounded(v.grades[i].Reward, v.errs[i]); v.errs[i] != nil {
			if err := g.giveUp(v.errs[i]); err != nil {
				g.stop(err)
				g.end()
			}
		}
	}
}
