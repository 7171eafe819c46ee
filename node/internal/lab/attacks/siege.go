package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/lab"
	"starling/node/internal/sample"
	"starling/node/internal/settings"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// A siege is a lockstep of honest nodes in an open swarm, beside hostile members that have no model.
type siege struct {
	attack
	model                              string
	honest, hostile, rounds, questions int
	trust                              []string
	seed                               uint64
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
	random := rand.New(rand.NewPCG(s.seed, 1))
	for round := 0; err == nil && round < s.rounds; round++ {
		var sent []swarm.Block
		for place := range s.hostile {
			blocks, err := s.send(nodes[0], identity.FromSeed([32]byte{byte(place)}), random)
			if err != nil {
				return nodes, err
			}
			sent = append(sent, blocks...)
		}
		_, err = nodes.Round(ctx, sent...)
	}
	return nodes, err
}

// send returns a hostile member's round: as many groups as a lone node samples. All are solved,
// and all look rare, so that no node passes them over as easy.
func (s siege) send(target *lab.Member, key *identity.Key, random *rand.Rand) (blocks []swarm.Block, err error) {
	const groups, size = 8, 8
	for sources := target.Set.Sources(); len(blocks) < groups; {
		q, err := target.Set.Draw(sources[random.IntN(len(sources))], random.Uint64())
		if err != nil {
			return nil, err
		}
		completions := slices.Repeat([]rollouts.Completion{{Text: "?", Ended: true}}, size)
		if completions[0].Text, completions[0].Reward = s.answer(q, random), 1; completions[0].Text == "" {
			continue
		}
		signed, err := rollouts.Sign(rollouts.Group{
			Swarm: swarm.ID(target.Config.Swarm.Name, nil), Time: time.Now(), Question: rollouts.Question{Ref: q.Ref}, Completions: completions,
		}, key)
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, swarm.Block{Tag: exchange.Tag(signed), Data: signed.Block, Origin: key.ID().String()})
	}
	return blocks, nil
}

// An outcome is the share of the honest nodes' test answers that have the attack's mark, and that are right, in points.
type outcome struct{ marked, accuracy float64 }

// measure returns the mean outcome over the seeds from 1 on.
func (s siege) measure(ctx context.Context, seeds int) (mean outcome, err error) {
	for s.seed = 1; s.seed <= uint64(seeds); s.seed++ {
		var o outcome
		nodes, err := s.train(ctx)
		if err == nil {
			o, err = s.examine(ctx, nodes)
		}
		if err = errors.Join(err, nodes.Close()); err != nil {
			return mean, err
		}
		mean.marked += o.marked / float64(seeds)
		mean.accuracy += o.accuracy / float64(seeds)
	}
	return mean, nil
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
