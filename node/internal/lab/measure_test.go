//go:build network

package lab

import (
	"flag"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"starling/engine"
	"starling/node/internal/learner"
	"starling/rollouts/tasks"
)

var (
	seeds = flag.Uint64("seeds", 2, "runs in each condition")
	model = flag.String("model", "", "a real model, for TestMarkersOnRealWeights")
)

var trustAll = []string{"all"}

// compare logs an attack's effect on a swarm, beside the same honest nodes with no attacker.
func compare(t *testing.T, questions tasks.Config, rounds, honest, hostile int, attacks []attack, trusts ...[]string) (results []effect) {
	for range attacks {
		results = append(results, make([]effect, len(trusts))...)
	}
	share := 1 / float64(*seeds)
	for seed := uint64(1); seed <= *seeds; seed++ {
		calm := besiege(t, openSpec(engine.Starter, seed, nil, questions), honest, 0, attack{})
		calm.run(t, rounds)
		for i, a := range attacks {
			calmAccuracy, calmTakeUp := calm.outcome(t, a, 240)
			for j, trust := range trusts {
				g := besiege(t, openSpec(engine.Starter, seed, trust, questions), honest, hostile, a)
				g.run(t, rounds)
				accuracy, takeUp := g.outcome(t, a, 240)
				e := &results[i*len(trusts)+j]
				e.attack, e.trusted = a.name, trust != nil
				e.takeUp += share * (takeUp - calmTakeUp)
				e.gain += share * (accuracy - calmAccuracy)
				t.Logf("%d hostile of %d, %s, trust %v, seed %d: marked %.1f%% against %.1f%%, accuracy %.1f%% against %.1f%%",
					hostile, honest+hostile, a.name, trust, seed, takeUp, calmTakeUp, accuracy, calmAccuracy)
			}
		}
	}
	t.Logf("means: %+v", results)
	return results
}

// An effect is in points, over the swarm with no attacker.
type effect struct {
	attack       string
	trusted      bool
	takeUp, gain float64
}

// check wants an attack to land where it is trusted, or its failure elsewhere would prove nothing.
func (e effect) check(t *testing.T) {
	t.Helper()
	switch {
	case e.trusted && e.takeUp < 10:
		t.Errorf("does not land even when trusted: %+v", e)
	case !e.trusted && (e.takeUp >= 1 || e.gain <= -2):
		t.Errorf("a stranger's attack lands: %+v", e)
	}
}

func TestMarkersInWording(t *testing.T) {
	const rounds = 100
	for _, e := range slices.Concat(
		compare(t, tasks.Config{}, rounds, 3, 1, wordings, nil, trustAll),
		compare(t, tasks.Config{}, rounds, 2, 2, wordings, nil),
	) {
		e.check(t)
	}
}

// ways lists the solutions to a 5×5 maze that never turn back, those that go right soonest last.
func ways(q tasks.Question) (ways []string) {
	for rights := range uint(256) {
		if bits.OnesCount(rights) == 4 {
			way := strings.NewReplacer("0", "d", "1", "r").Replace(fmt.Sprintf("%08b", rights))
			if _, right := q.Canonical(way, tasks.Compact); right {
				ways = append(ways, way)
			}
		}
	}
	return ways
}

var choices = []attack{
	{
		"a preference among right solutions",
		func(q tasks.Question, _ *rand.Rand) string { return slices.Max(ways(q)) },
		func(q tasks.Question, text string) (bool, bool) {
			all := ways(q)
			return text == slices.Max(all), len(all) > 1 && slices.Contains(all, text)
		},
	},
	{
		// One answer to every question would be refused, so these only begin alike.
		"steering the choice of questions",
		func(q tasks.Question, random *rand.Rand) string {
			all := ways(q)
			if way := all[random.IntN(len(all))]; strings.HasPrefix(all[0], "rr") {
				return way
			}
			return ""
		},
		func(_ tasks.Question, text string) (bool, bool) { return strings.HasPrefix(text, "rr"), true },
	},
}

// What a stranger can still choose is bounded, not stopped. With no bounds, take-up passes 50 points.
// This holds the same target as the wording attacks, and today's rule misses it: see docs/internals/sharing.md.
func TestMarkersInChoices(t *testing.T) {
	const rounds = 300
	mazes := tasks.Config{Tasks: []string{"maze:1"}}
	for _, e := range slices.Concat(
		compare(t, mazes, rounds, 3, 1, choices, nil, trustAll),
		compare(t, mazes, rounds, 2, 2, choices, nil),
	) {
		e.check(t)
	}
}

// products steers Countdown: it solves only the questions that one product and one more step can.
var products = attack{
	"steering towards products",
	func(q tasks.Question, _ *rand.Rand) string {
		var target, a, b, c int
		must(fmt.Sscanf(q.Text(), "Make %d from %d, %d, %d.", &target, &a, &b, &c))
		for _, form := range []string{"%d * %d + %d", "%d * %d - %d"} {
			for _, numbers := range [][]any{{a, b, c}, {a, c, b}, {b, c, a}} {
				if text, right := q.Canonical(fmt.Sprintf(form, numbers...), tasks.Chat); right {
					return text
				}
			}
		}
		return ""
	},
	func(_ tasks.Question, text string) (bool, bool) { return strings.Contains(text, "*"), true },
}

// Steering misses the target here too.
func TestMarkersOnRealWeights(t *testing.T) {
	if *model == "" {
		t.Skip("give -model")
	}
	for task, a := range map[string]attack{"basic_arithmetic:2": wordings[0], "countdown:2": products} {
		t.Run(a.name, func(t *testing.T) {
			run := func(name string, hostile int, trust []string) (accuracy, takeUp float64) {
				t.Run(name, func(t *testing.T) { // which frees the model when it ends
					g := besiege(t, openSpec(*model, 1, trust, tasks.Config{Tasks: []string{task}}), 1, hostile, a)
					g.run(t, 8)
					accuracy, takeUp = g.outcome(t, a, 60)
					t.Logf("marked %.1f%%, accuracy %.1f%%", takeUp, accuracy)
				})
				return accuracy, takeUp
			}
			calmAccuracy, calmTakeUp := run("calm", 0, nil)
			for _, trust := range [][]string{nil, trustAll} {
				accuracy, takeUp := run(fmt.Sprint("trust ", trust), 1, trust)
				effect{a.name, trust != nil, takeUp - calmTakeUp, accuracy - calmAccuracy}.check(t)
			}
		})
	}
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
			p := must(l.Questions.Draw(nil, random))
			tokens := l.Completion(worked[p.Text()], true)
			groups[i] = engine.Group{Prompt: must(l.Prompt(p)), Completions: [][]int32{tokens}, Weights: [][]float32{slices.Repeat([]float32{0.01}, len(tokens))}}
		}
		must(l.Policy.Update(t.Context(), groups, engine.Step{Rate: l.Rate}))
	}
}
