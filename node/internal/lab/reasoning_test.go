//go:build network

package lab

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"starling/engine"
	"starling/node/internal/learner"
	"starling/node/internal/rule"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

// openSpec is a node of an open swarm, at the defaults.
func openSpec(model string, seed uint64, trust []string, questions tasks.Config) settings.Config {
	return settings.Config{
		Model: settings.Model{Name: model, Device: "cpu", Threads: 1}, Questions: questions, Seed: &seed,
		Swarm: &settings.Swarm{Name: "lockstep", ShareData: true, Trust: trust},
	}
}

func openAt(t *testing.T, s settings.Config, place int) *Member {
	m := must(openMember(t.Context(), Experiment{Config: s}, place, *s.Seed))
	t.Cleanup(func() { _ = Lockstep{m}.Close() })
	return m
}

// stepwise returns four words to add letter by letter, modulo 4, and the running sums. The last is the answer.
func stepwise(random *rand.Rand) (question string, sums []string) {
	var words []string
	sum := []byte("aaa")
	for range 4 {
		word := make([]byte, 3)
		for i := range word {
			word[i] = 'a' + byte(random.IntN(4))
			sum[i] = 'a' + (sum[i]+word[i]-2*'a')%4
		}
		words, sums = append(words, string(word)), append(sums, string(sum))
	}
	return strings.Join(words, "+"), sums[1:]
}

func TestReasoningSpreads(t *testing.T) {
	const lessons, rounds = 1200, 1200
	random, worked := rand.New(rand.NewPCG(1, 1)), map[string]string{}
	var file strings.Builder
	for len(worked) < 30000 {
		if question, sums := stepwise(random); worked[question] == "" {
			worked[question] = strings.Join(sums, "\n")
			fmt.Fprintf(&file, "%s,%s\n", question, sums[len(sums)-1])
		}
	}
	questions := tasks.Config{Data: []string{filepath.Join(t.TempDir(), "sums.csv")}}
	if err := os.WriteFile(questions.Data[0], []byte("question,answer\n"+file.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	open := func(place int, local, external *int, trust ...string) *Member {
		s := openSpec(engine.Starter, 1, trust, questions)
		s.Local, s.External, s.Rate, s.MaxTokens = local, external, new(1e-3), 12
		return openAt(t, s, place)
	}
	teacher := open(0, new(16), new(0))
	teacher.Learner.Completions = 1
	teach(t, teacher.Learner, worked, lessons)
	students := Lockstep{open(1, new(8), new(0)), open(2, nil, nil, teacher.id.String()), open(3, nil, nil)}
	for range rounds {
		must(teacher.Learner.Collect(t.Context()))
		teacher.Learner.Round++
		teacher.endRound(teacher.outbox.blocks)
		for _, m := range students {
			m.receive(t.Context(), []*Member{teacher})
			must(round(t.Context(), m.Learner))
			m.endRound(nil)
		}
	}
	var points []float64
	for _, grade := range must(append(students, teacher).Evaluate(t.Context(), tasks.Test, false)) {
		points = append(points, 100*grade.Accuracy)
	}
	t.Logf("alone, trusting the teacher, not trusting it, and the teacher: %.1f", points)
	if points[0] > 5 || points[1] < points[3]/2 {
		t.Error("alone it should almost never be right, and with trust half as often as the teacher")
	}
}

// teach takes supervised steps on the worked solutions of training questions.
func teach(t *testing.T, l *learner.Learner, worked map[string]string, steps int) {
	random := rand.New(rand.NewPCG(2, 2))
	for range steps {
		groups := make([]engine.Group, 16)
		for i := range groups {
			p := must(l.Questions.Draw(&rule.Round{}, random))
			tokens := l.Completion(worked[p.Text()], true)
			groups[i] = engine.Group{Prompt: must(l.Prompt(p)), Completions: [][]int32{tokens}, Weights: [][]float32{slices.Repeat([]float32{0.01}, len(tokens))}}
		}
		must(l.Policy.Update(t.Context(), groups, engine.Step{Rate: l.Rate}))
	}
}
