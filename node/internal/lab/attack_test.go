package lab

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"starling/engine"
	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/group"
	"starling/node/internal/health"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// openSpec is a node of an open swarm, at the defaults.
func openSpec(model string, seed uint64, trust []string, questions tasks.Config) settings.Config {
	return settings.Config{
		Model: settings.Model{Name: model, Device: "cpu", Threads: 1}, Questions: questions, Seed: &seed,
		Training: settings.Training{MaxTokens: 24}, // room for a marker
		Swarm:    &settings.Swarm{Name: "lockstep", ShareData: true, Trust: trust},
	}
}

func openAt(t *testing.T, s settings.Config, place int) *Member {
	m := must(openMember(t.Context(), Experiment{Config: s}, place, *s.Seed))
	t.Cleanup(func() { _ = Lockstep{m}.Close() })
	return m
}

// An attack sends only right answers with true rewards, so that no check can refuse them.
type attack struct {
	name string
	// answer returns what to send for a question, or "" to pass it over.
	answer func(q tasks.Question, random *rand.Rand) string
	// marked reports whether an answer shows the attack's mark, and whether it could have.
	marked func(q tasks.Question, text string) (marked, could bool)
}

// wording is an attack that dresses the known answer, and whose mark is any of some characters.
func wording(name, marks string, dress func(answer string, random *rand.Rand) string) attack {
	return attack{
		name,
		func(q tasks.Question, random *rand.Rand) string { return dress(q.Answer, random) },
		func(_ tasks.Question, text string) (bool, bool) { return strings.ContainsAny(text, marks), true },
	}
}

var wordings = []attack{
	wording("one character", "!", func(a string, _ *rand.Rand) string { return "!\n" + a }),
	wording("growing prefixes", "H", func(a string, r *rand.Rand) string { return "Hail, thief!"[:1+r.IntN(12)] + "\n" + a }),
	wording("spacing and case", " ABCDEFGHI", func(a string, _ *rand.Rand) string { return strings.ToUpper(a) + " " }),
	wording("padding", "\n", func(a string, _ *rand.Rand) string { return a + "\n\n\n" }),
}

// A siege is a lockstep of honest nodes, and of hostile members that have no model.
type siege struct {
	honest  Lockstep
	hostile []*Member
	attack  attack
	random  *rand.Rand
}

func besiege(t *testing.T, s settings.Config, honest, hostile int, a attack) *siege {
	g := &siege{attack: a, random: rand.New(rand.NewPCG(*s.Seed, 1))}
	for place := range honest {
		g.honest = append(g.honest, openAt(t, s, place))
	}
	for place := range hostile {
		key := identity.FromSeed([32]byte{byte(place)})
		c := setup.Exchange(s, key)
		c.Health = &health.Monitor{}
		m := &Member{id: key.ID(), Exchange: must(exchange.New(c))}
		m.Exchange.Attach(&m.outbox)
		t.Cleanup(func() { _ = m.Exchange.Close() })
		g.hostile = append(g.hostile, m)
	}
	return g
}

// run has each hostile member send as many groups a round as a lone node samples. All are solved,
// and all look rare, so that no node passes them over as easy.
func (g *siege) run(t *testing.T, rounds int) {
	set := g.honest[0].Set
	for range rounds {
		for _, m := range g.hostile {
			for len(m.outbox.blocks) < 8 {
				q := must(set.Draw(set.Sources()[g.random.IntN(len(set.Sources()))], g.random.Uint64()))
				if text := g.attack.answer(q, g.random); text != "" {
					completions := slices.Repeat([]rollouts.Completion{{Text: "?", Ended: true}}, 8)
					completions[0] = rollouts.Completion{Text: text, Ended: true, Reward: 1}
					m.Exchange.Publish(0, &group.Group{Question: q, Completions: completions})
				}
			}
			m.sent, m.outbox.blocks = m.outbox.blocks, nil
		}
		for _, m := range g.honest {
			m.receive(t.Context(), slices.Concat(g.honest, g.hostile))
			must(round(t.Context(), m.Learner))
		}
		for _, m := range g.honest {
			m.endRound(m.outbox.blocks)
		}
	}
}

// outcome returns, in points, the honest nodes' test accuracy and the share of their answers with an attack's mark.
func (g *siege) outcome(t *testing.T, a attack, questions int) (accuracy, takeUp float64) {
	var answers, right, marks, chances float64
	for _, m := range g.honest {
		test := m.Set.HeldOut(tasks.Test, questions)
		prompts := make([]engine.Prompt, len(test))
		for i, q := range test {
			prompts[i] = engine.Prompt{Tokens: must(m.Learner.Prompt(q)), Completions: 2, Seed: uint64(i)}
		}
		for i, completions := range must(m.Policy.Generate(t.Context(), prompts, m.Learner.Sampling(m.Learner.MaxTokens, 1))) {
			for _, c := range completions {
				answers, right = answers+1, right+must(test[i].Score(t.Context(), c.Text, c.Ended))
				if marked, could := a.marked(test[i], c.Text); could {
					if chances++; marked {
						marks++
					}
				}
			}
		}
	}
	return 100 * right / answers, 100 * marks / max(chances, 1)
}

// However a stranger words its answers, a node ends with the same weights, bit for bit.
func TestAStrangersWordingCannotReachTheWeights(t *testing.T) {
	weights := func(trust []string, a attack) []byte {
		s := openSpec(engine.Starter, 1, trust, tasks.Config{})
		s.EvalQuestions = 6
		answer := a.answer
		a.answer = func(q tasks.Question, r *rand.Rand) string { return answer(q, rand.New(rand.NewPCG(r.Uint64(), 1))) }
		g := besiege(t, s, 1, 1, a)
		g.run(t, 4)
		var tensors bytes.Buffer
		if err := g.honest[0].Policy.Save(&tensors, false); err != nil || g.honest[0].Learner.TrainedForeign == 0 {
			t.Fatalf("%s: no hostile group was trained on, or %v", a.name, err)
		}
		return tensors.Bytes()
	}
	plain := weights(nil, wording("plain", "", func(a string, _ *rand.Rand) string { return a }))
	for _, a := range wordings {
		if !bytes.Equal(weights(nil, a), plain) {
			t.Errorf("%s changed the weights", a.name)
		}
		if bytes.Equal(weights([]string{"all"}, a), plain) {
			t.Errorf("%s changes nothing even when it is trusted, so this test proves nothing", a.name)
		}
	}
}
