package learner

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"starling/node/internal/group"
	"starling/node/internal/rule"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

func (*fakePolicy) Restore(io.Reader) error { return nil }

// imitated returns the distinct texts that a step moved towards, in the policy's own encoding.
func (r *rig) imitated(step int) (texts []string) {
	for _, g := range r.policy.updates[step] {
		for i, tokens := range g.Completions {
			var text []byte
			for _, token := range tokens[:len(tokens)-1] {
				text = append(text, byte(token%sampled))
			}
			if g.Weights[i][0] > 0 && !slices.Contains(texts, string(text)) {
				texts = append(texts, string(text))
			}
		}
	}
	return texts
}

// offerStrangers pools a stranger's group that has one wrong answer, and the right one between two texts.
func (r *rig) offerStrangers(source tasks.Source, seed uint64, before, after string) tasks.Question {
	q, err := r.set.Draw(source, seed)
	if err != nil {
		r.t.Fatal(err)
	}
	r.peers.pool = append(r.peers.pool, &group.Group{Question: q, Foreign: true, Completions: []rollouts.Completion{
		{Text: "wrong", Ended: true}, {Text: before + q.Answer + after, Ended: true, Reward: 1},
	}})
	return q
}

func TestAStrangersWordsAreNeverATargetUnderAnyRule(t *testing.T) {
	for _, name := range rule.Names() {
		r := newRig(t, name)
		r.ask(reverse)
		r.Local, r.External = 0, 1
		q := r.offerStrangers(r.set.Sources()[0], 1, "Hail!\n", " .")
		r.round()
		wantEqual(t, name, fmt.Sprint(r.imitated(0)), "["+q.Answer+"]")
		for _, g := range r.policy.updates[0] {
			for _, weights := range g.Weights {
				wantEqual(t, name+" pushes a stranger's text down", weights[0] < 0, false)
			}
		}
	}
}

func TestATrustedPeersOwnWordsAreImitatedAndReplayed(t *testing.T) {
	r := newRig(t, "replay", "no")
	r.External = 1
	r.offer("no", "yes, since")
	r.round()
	r.round()
	wantEqual(t, "imitated", fmt.Sprint(r.imitated(0), r.imitated(1)), "[yes, since] [yes, since]")
	r.ForgetPeers()
	r.round()
	wantEqual(t, "steps", len(r.policy.updates), 2)
}

func TestAStrangerCannotSteerANode(t *testing.T) {
	r := newRig(t, "replay", "no")
	r.ask(reverse)
	r.External = 5
	own := r.set.Sources()[0]
	r.offerStrangers(own, 1, "", "")
	r.offerStrangers(own, 1, "", ".")
	r.offerStrangers(tasks.Source{Task: "reverse", Level: 3}, 1, "", "")
	r.offerStrangers(own, 2, "", "")
	r.offerStrangers(own, 3, "", "")
	r.round()
	wantEqual(t, "refusals", fmt.Sprint(r.peers.counted), "[solution_repeated not_own_task over_share]")
}

func TestNoStrangerOutweighsANode(t *testing.T) {
	r := newRig(t, "replay", "no")
	r.ask(reverse)
	r.External = 1
	for seed := range uint64(20) {
		r.offerStrangers(r.set.Sources()[0], seed, "", "")
		r.Record = nil // so that it stays ready to learn
		r.round()
		for i := range r.Memory {
			r.Memory[i].Text = fmt.Sprint(i) // so that no answer crowds the others
		}
	}
	wantEqual(t, "solutions kept by a node that has none of its own", len(r.Memory), 16)
}

func TestAStrangersKnownAnswerIsImitatedOnceAndOnlyWithinReach(t *testing.T) {
	steps := func(standing rule.Standing, offers uint64) int {
		r := newRig(t, "replay", "no")
		r.External = 1
		source := r.set.Sources()[0]
		for seed := range uint64(12) {
			if r.Record = (rule.Record{source.String(): standing}); seed < offers {
				r.offerStrangers(source, seed, "", "")
			}
			r.round()
		}
		return len(r.policy.updates)
	}
	wantEqual(t, "steps from three offers within reach", steps(rule.Standing{Groups: 20, Advantage: 0.5}, 3), 3)
	wantEqual(t, "under three from twelve out of reach", steps(rule.Standing{Groups: 20}, 12) < 3, true)
}

func TestANodeThatWritesStepsTakesNoBareAnswer(t *testing.T) {
	r := newRig(t, "replay", "yes")
	r.Record = r.Record.With([]*group.Group{{
		Question:    tasks.Question{Source: r.set.Sources()[0]},
		Completions: []rollouts.Completion{{Text: strings.Repeat("step ", 20), Reward: 1}},
	}})
	r.External = 1
	r.offerStrangers(r.set.Sources()[0], 1, "", "")
	r.round()
	wantEqual(t, "refusals", fmt.Sprint(r.peers.counted), "[no_canonical_form]")
}

func TestALuckyGuessAmongWorkedAnswersIsNotImitated(t *testing.T) {
	working := strings.Repeat("step ", 20)
	r := newRig(t, rule.Default, working+"no", "yes", working+"no", working+"no")
	first := r.round()
	wantEqual(t, "examples, and solutions kept", fmt.Sprint(len(first.Replayed), len(r.Memory)), "0 0")
	wantEqual(t, "completions that teach by contrast", len(r.policy.updates[0][0].Completions), 2)

	r.policy.answers = []string{working + "no"}
	r.round()
	wantEqual(t, "steps after a round with nothing right", len(r.policy.updates), 1)
}

func TestASolutionIsUsedSoManyTimesAndSurvivesARestart(t *testing.T) {
	r := newRig(t, "replay", "no", "yes")
	r.round()
	saved, _ := json.Marshal(r.State)

	resumed := newRig(t, "replay", "no")
	var state State
	if err := json.Unmarshal(saved, &state); err != nil || resumed.Restore(state, nil) != nil {
		t.Fatal(err)
	}
	for range 2 * r.Rule.Uses {
		resumed.round()
	}
	wantEqual(t, "steps", len(resumed.policy.updates), r.Rule.Uses-1)
	wantEqual(t, "the step", fmt.Sprint(resumed.policy.updates[0]), fmt.Sprint(r.policy.updates[0]))
	wantEqual(t, "the first state's uses", r.Memory[0].Uses, 1)
}

func TestATrustedPeersReasoningIsImitatedOnceAndItsGuessesNever(t *testing.T) {
	working := strings.Repeat("step ", 4) + "\n"
	r := newRig(t, rule.Default, working+"no")
	r.External, r.MaxTokens = 2, 64
	r.offer(working+"no", "yes", working+"no")
	r.offer(working+"no", "yes", working+"yes")
	r.peers.pool[1].Completions[2].Reward = 1
	r.round()
	r.round()
	wantEqual(t, "imitated", r.imitated(0), []string{working + "yes"})
	wantEqual(t, "steps, and refusals", fmt.Sprint(len(r.policy.updates), r.peers.counted), "1 [skips_steps]")
}

func TestARestartForgetsGuessesThatAnEarlierReleaseRemembered(t *testing.T) {
	r := newRig(t, rule.Default)
	r.ask(tasks.Config{Tasks: []string{"basic_arithmetic:3"}})
	q := must(r.Questions.Draw(nil, Stream(1, "", 1)))
	saved := State{State: rule.State{Memory: rule.Memory{{Ref: q.Ref, Text: q.Answer}}}}
	for style, kept := range map[tasks.Style]int{tasks.Compact: 1, tasks.Chat: 0} {
		r.Style = style
		wantEqual(t, "error", r.Restore(saved, nil), nil)
		wantEqual(t, "solutions kept", len(r.Memory), kept)
	}
}
