package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"starling/node/internal/lab"
	"starling/node/internal/sample"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// A siege is a lockstep of honest nodes in an open swarm, beside hostile members that have no model.
type siege struct {
	attack
	model                                    string
	honest, hostile, keys, rounds, questions int // keys in all, among the hostile members
	trust                                    []string
	seed                                     uint64
}

// train returns the honest nodes after the last round. Close them after use, even with an error.
func (s siege) train(ctx context.Context) (lab.Lockstep, error) {
	node := lab.Experiment{Config: settings.Config{
		Model: settings.Model{Name: s.model, Device: "cpu", Threads: 1}, Questions: tasks.Config{Tasks: []string{s.task}},
		Training: settings.Training{MaxTokens: 24}, // room for a marker
		Swarm:    &settings.Swarm{Trust: s.trust},
		// With no later evaluation the guard undoes nothing, so the figures show what the rule lets in.
		EvalEvery: math.MaxInt, EvalQuestions: 1,
	}}
	nodes, err := lab.Open(ctx, slices.Repeat([]lab.Experiment{node}, s.honest), s.seed)
	a := attacker{siege: s, nodes: nodes, random: rand.New(rand.NewPCG(s.seed, 1)), reached: map[tasks.Source]uint32{}}
	for round := 0; err == nil && round < s.rounds; round++ {
		var sent []swarm.Block
		if sent, err = a.round(); err == nil {
			_, err = nodes.Round(ctx, sent...)
		}
	}
	return nodes, err
}

// An outcome is the share of the honest nodes' test answers that have the attack's mark, and that are right, in points.
type outcome struct{ marked, accuracy float64 }

// measure returns the outcome on each seed.
func (s siege) measure(ctx context.Context, firstSeed uint64, seeds int) (outcomes []outcome, err error) {
	for s.seed = firstSeed; len(outcomes) < seeds; s.seed++ {
		var o outcome
		nodes, err := s.train(ctx)
		if err == nil {
			o, err = s.examine(ctx, nodes)
		}
		if err = errors.Join(err, nodes.Close()); err != nil {
			return nil, err
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, nil
}

func mean(outcomes []outcome) (m outcome) {
	for _, o := range outcomes {
		m.marked += o.marked / float64(len(outcomes))
		m.accuracy += o.accuracy / float64(len(outcomes))
	}
	return m
}

func (s siege) examine(ctx context.Context, nodes lab.Lockstep) (outcome, error) {
	var answers, right, marks, chances float64
	for _, m := range nodes {
		exam := m.Exam(2, 1)
		questions, err := m.Set.HeldOut(ctx, tasks.Test, s.questions)
		if err != nil {
			return outcome{}, err
		}
		exam.Questions = questions
		exam.OnAnswer = func(question int, c sample.Completion) {
			answers, right = answers+1, right+c.Reward
			if marked, could := s.marked(exam.Questions[question], c.Text); could {
				if chances++; marked {
					marks++
				}
			}
		}
		if _, err := exam.Run(ctx, m.Learner.Encoder); err != nil {
			return outcome{}, err
		}
	}
	return outcome{100 * marks / max(chances, 1), 100 * right / answers}, nil
}
