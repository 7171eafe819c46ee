package learner

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"starling/node/internal/curriculum"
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
	r.External = 5
	own := r.set.Sources()[0]
	r.offerStrangers(own, 1, "", "")
	r.offerStrangers(own, 1, "", ".")
	r.offerStrangers(tasks.Source{Task: "reverse", Level: 3}, 1, "", "")
	r.offerStrangers(own, 2, "", "")
	r.offerStrangers(own, 3, "", "")
	r.round()
	wantEqual(t, "refusals", fmt.Sprint(r.peers.counted), "[solution_repeated not_own_task over_share]")

	var memory Memory
	for i := range 100 {
		if s := (Solution{Source: "maze:1", Text: []string{"ddrr", fmt.Sprint(i)}[i%2]}); !memory.crowds(s) {
			memory = append(memory, s)
		}
	}
	wantEqual(t, "solutions kept, of 50 alike and 50 unlike", len(memory), 62)
}

func TestNoStrangerOutweighsANode(t *testing.T) {
	r := newRig(t, "replay", "no")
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
	stranger := r.Memory[0].Author
	wantEqual(t, "full, and after one of its own", fmt.Sprint(r.Memory.outweighs(stranger), append(r.Memory, Solution{}).outweighs(stranger)), "true false")
}

func TestAStrangersKnownAnswerIsImitatedOnceAndOnlyWithinReach(t *testing.T) {
	steps := func(standing curriculum.Standing, offers uint64) int {
		r := newRig(t, "replay", "no")
		r.External = 1
		source := r.set.Sources()[0]
		for seed := range uint64(12) {
			if r.Record = (curriculum.Record{source.String(): standing}); seed < offers {
				r.offerStrangers(source, seed, "", "")
			}
			r.round()
		}
		return len(r.policy.updates)
	}
	wantEqual(t, "steps from three offers within reach", steps(curriculum.Standing{Groups: 20, Advantage: 0.5}, 3), 3)
	wantEqual(t, "under three from twelve out of reach", steps(curriculum.Standing{Groups: 20}, 12) < 3, true)
}

func TestASolutionThatIsNotReplayedStopsCountingAgainstItsAuthor(t *testing.T) {
	memory, rounds := Memory{{Once: true, Uses: 1}}, 1
	for ; len(memory) > 0 && rounds < 2*mostUses; rounds++ {
		_, memory = memory.rehearse(nil, 0, Stream(1, "replay", rounds))
	}
	wantEqual(t, "rounds", rounds, mostUses)
}

func TestOnlyRareSolutionsToASearchAreKept(t *testing.T) {
	col := collector{Learner: &Learner{State: State{Record: curriculum.Record{}}}}
	common := func(answer string, right int) bool {
		g := &group.Group{Question: tasks.Question{Answer: answer}, Completions: make([]rollouts.Completion, 8)}
		for i := range right {
			g.Completions[i] = rollouts.Completion{Ended: true, Reward: 1}
		}
		return col.common(g)
	}
	wantEqual(t, "for a beginner", common("", 8), false)
	col.Record.Add(tasks.Source{}, []float64{1, 1, 1, 0})
	wantEqual(t, "a rare one, a common one, and a known answer", fmt.Sprint(common("", 1), common("", 2), common("7", 6)), "false true false")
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
	wantEqual(t, "completions that teach by contrast", len(r.policy.updates[0][0].Completions), 4)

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
	for range 2 * mostUses {
		resumed.round()
	}
	wantEqual(t, "steps", len(resumed.policy.updates), mostUses-1)
	wantEqual(t, "the step", fmt.Sprint(resumed.policy.updates[0]), fmt.Sprint(r.policy.updates[0]))
	wantEqual(t, "the first state's uses", r.Memory[0].Uses, 1)
}

func TestANodeSamplesLessAsPeersSupplyMore(t *testing.T) {
	col := collector{&Learner{Settings: Settings{Local: 1, External: 16, StandIns: 7}}, &Batch{}}
	var own []int
	for _, solutions := range []int{0, 2, 16, 0} {
		col.batch.Foreign = slices.Repeat([]Encoded{{Group: &group.Group{}}}, solutions)
		for range 100 {
			col.Supply = col.nextSupply()
		}
		own = append(own, col.ownGroups())
	}
	wantEqual(t, "own groups", fmt.Sprint(own), "[8 4 1 8]")
}

func TestAWellSuppliedNodeFetchesOnlyRareSolutionsToASearch(t *testing.T) {
	wanted := func(name string, local int, supply, usual float64) (wanted []bool) {
		r := newRig(t, name)
		r.Local, r.External, r.Supply = local, 16, supply
		r.Record = curriculum.Record{"maze:1": {Groups: 1, Reward: usual, Searched: true}, "add:1": {Groups: 1}}
		r.stateDemand()
		for _, s := range []group.Summary{{Source: "maze/1/1", Right: 1}, {Source: "maze/1/1", Right: 2}, {Source: "add/1/1", Right: 2}} {
			s.Size = 8
			wanted = append(wanted, r.peers.demand.Wants(s))
		}
		return wanted
	}
	wantEqual(t, "short of solutions", fmt.Sprint(wanted("replay", 1, 2, 0.2)), "[true true true]")
	wantEqual(t, "with plenty", fmt.Sprint(wanted("replay", 1, 3, 0.2)), "[true false true]")
	wantEqual(t, "under a released rule", fmt.Sprint(wanted("solved", 1, 3, 0.2)), "[true true true]")
	wantEqual(t, "a listener", fmt.Sprint(wanted("replay", 0, 3, 0.2)), "[true true true]")
	wantEqual(t, "on a task that it never solves", fmt.Sprint(wanted("replay", 1, 3, 0)), "[true true true]")
}

type anyReward struct{}

func (anyReward) Reward(context.Context, tasks.Attempt) (tasks.Grade, error) {
	return tasks.Grade{}, nil
}

func TestAListenerDoesNotImitateAConsolation(t *testing.T) {
	path := filepath.Join(t.TempDir(), "rows.csv")
	if err := os.WriteFile(path, []byte("question,answer\n1+1,2\n1+2,3\n1+3,4\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	set, err := tasks.Open(t.Context(), tasks.Config{Data: []string{path}, Rewarder: anyReward{}})
	if err != nil {
		t.Fatal(err)
	}
	q, err := set.Draw(set.Sources()[0], 1)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"solved", "replay"} {
		r := newRig(t, name)
		r.Local, r.External = 0, 1
		for _, c := range []rollouts.Completion{{Text: "tidy", Reward: 0.1}, {Text: "right", Reward: 0.9}, {Text: "tidy", Reward: 0.1}} {
			c.Ended = true
			r.peers.pool = append(r.peers.pool, &group.Group{Question: q, Foreign: true, Trusted: true, Completions: []rollouts.Completion{c, c}})
			r.round()
		}
		wantEqual(t, name, fmt.Sprint(r.imitated(0), r.imitated(len(r.policy.updates)-1)), "[right] [right]")
	}
}
