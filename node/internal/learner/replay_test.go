package learner

import (
	"encoding/json"
	"errors"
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

// offerStrangers offers a stranger's groups on the first positions of a swarm's list. Each has one wrong answer,
// and the right one between two texts.
func (r *rig) offerStrangers(swarm string, positions uint32, before, after string) (answers []string) {
	source := r.set.Sources()[0]
	for position := range positions {
		q := must(r.set.Draw(source, group.ListedSeed(swarm, source, position)))
		r.peers.receive(&group.Group{Question: q, Foreign: true, Completions: []rollouts.Completion{
			{Text: "wrong", Ended: true}, {Text: before + q.Answer + after, Ended: true, Reward: 1},
		}})
		answers = append(answers, q.Answer)
	}
	return answers
}

func newMember(t *testing.T, ruleName string, local int) *rig {
	r := newRig(t, ruleName, "no")
	r.ask(reverse)
	r.peers.swarm, r.Local, r.External, r.Extra = "lab", local, 16, 7
	return r
}

func TestAStrangersWordsAreNeverATargetUnderAnyRule(t *testing.T) {
	for _, name := range rule.Names() {
		r := newMember(t, name, 0)
		answers := r.offerStrangers("lab", 200, "Hail!\n", " .")
		r.round()
		for _, text := range r.imitated(0) {
			wantEqual(t, name+" imitates a bare answer in "+text, slices.Contains(answers, text), true)
		}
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

func TestAnImportedSolutionIsNotCountedAsAPeers(t *testing.T) {
	r := newRig(t, "replay", "no")
	r.External = 1
	r.offer("no", "yes, since")
	r.peers.pool, r.peers.library[0].Foreign = nil, false
	r.round()
	r.round()
	wantEqual(t, "imitated", fmt.Sprint(r.imitated(0), r.imitated(1)), "[yes, since] [yes, since]")
	wantEqual(t, "from peers", fmt.Sprint(r.Lessons.Peers, r.TrainedForeign, r.peers.trained), "0 0 0")
}

func TestAStrangersSolutionsSpareOnlyTheQuestionsThatANodeDrew(t *testing.T) {
	for list, want := range map[string]string{"lab": "16 1", "of the stranger's choosing": "0 8"} {
		r := newMember(t, rule.Default, 1)
		r.offerStrangers(list, 1000, "", "")
		result := r.round()
		wantEqual(t, "solutions taken and questions sampled, on the list "+list, fmt.Sprint(len(result.Foreign), len(result.Own)), want)
	}
}

func TestAHardTaskKeepsItsShareOfAMembersRound(t *testing.T) {
	r := newMember(t, rule.Default, 600)
	r.ask(tasks.Config{Tasks: []string{"reverse", "sort"}})
	easy := r.set.Sources()[0]
	r.Record = rule.Record{easy.String(): {Groups: 1, Reward: 1}}
	own, share := r.round().Own, 0.0
	for _, g := range own {
		if g.Question.Source == easy {
			share += 1 / float64(len(own))
		}
	}
	if share < 0.43 || share > 0.57 {
		t.Errorf("%.2f of its %d questions were of the task that it always gets right", share, len(own))
	}
}

func TestAListenerReadsTheLibraryOnceAndThenWaits(t *testing.T) {
	r := newMember(t, "solved", 0)
	r.offerStrangers("lab", 100, "", "")
	for range 600 {
		if _, err := r.try(t.Context()); err != nil && !errors.Is(err, ErrStarved) {
			t.Fatal(err)
		}
	}
	rounds := r.Round
	_, err := r.try(t.Context())
	if r.peers.trained < 90 || r.peers.trained > 100 || r.Round != rounds || !errors.Is(err, ErrStarved) || r.policy.prompts != nil {
		t.Errorf("it trained on %d of 100 solutions, and then: %v", r.peers.trained, err)
	}
}

func TestAListenerRefusesEachSolutionOnce(t *testing.T) {
	r := newMember(t, rule.Default, 0)
	r.offerStrangers("lab", 100, "", "")
	r.Record = r.Record.With([]*group.Group{{
		Question:    tasks.Question{Source: r.set.Sources()[0]},
		Completions: []rollouts.Completion{{Text: strings.Repeat("step ", 20), Reward: 1}},
	}})
	for range 200 {
		if _, err := r.try(t.Context()); !errors.Is(err, ErrStarved) {
			t.Fatal(err)
		}
	}
	if n := len(r.peers.counted); n == 0 || n > 100 {
		t.Errorf("it counted %d refusals of 100 solutions", n)
	}
}

func TestAPupilImitatesTheLikeliestOfATeachersSolutions(t *testing.T) {
	r := newRig(t, rule.Default, "no")
	r.External, r.MaxTokens = 1, 64
	r.policy.logProb = func(token int32, _ int) float32 { return map[int32]float32{'Z': -9}[token] - 1 }
	r.offer("ZZZZ step\nyes", "a longer step, and a step\nyes", "Z step\nyes")
	r.round()
	wantEqual(t, "imitated", r.imitated(0), []string{"a longer step, and a step\nyes"})
	wantEqual(t, "encoded, once each", r.policy.encoded, []string{"ZZZZ step\nyes", "a longer step, and a step\nyes", "Z step\nyes"})
}

func TestANodeThatWritesStepsTakesNoBareAnswer(t *testing.T) {
	r := newRig(t, "replay", "yes")
	r.Record = r.Record.With([]*group.Group{{
		Question:    tasks.Question{Source: r.set.Sources()[0]},
		Completions: []rollouts.Completion{{Text: strings.Repeat("step ", 20), Reward: 1}},
	}})
	r.External, r.peers.swarm = 1, "lab"
	r.offerStrangers("lab", 64, "", "")
	r.round()
	wantEqual(t, "refusals, and solutions taken", fmt.Sprint(slices.Compact(r.peers.counted), r.peers.trained), "[no_canonical_form] 0")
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
	r.MaxTokens = 64
	r.round() // which shows how long its answers usually are
	r.External = 2
	r.offer(working+"no", "yes", working+"no")
	r.offer(working+"no", "yes", working+"yes")
	r.round()
	r.round()
	wantEqual(t, "imitated", r.imitated(0), []string{working + "yes"})
	wantEqual(t, "steps, and refusals", fmt.Sprint(len(r.policy.updates), r.peers.counted), "1 [skips_steps]")
}

func TestARestartForgetsGuessesThatAnEarlierReleaseRemembered(t *testing.T) {
	r := newRig(t, rule.Default)
	r.ask(tasks.Config{Tasks: []string{"basic_arithmetic:3"}})
	q := must(r.Questions.Draw(r.unlisted(), Stream(1, "", 1)))
	saved := State{State: rule.State{Memory: rule.Memory{{Ref: q.Ref, Text: q.Answer}}}}
	for style, kept := range map[tasks.Style]int{tasks.Compact: 1, tasks.Chat: 0} {
		r.Style = style
		wantEqual(t, "error", r.Restore(saved, nil), nil)
		wantEqual(t, "solutions kept", len(r.Memory), kept)
	}
}
