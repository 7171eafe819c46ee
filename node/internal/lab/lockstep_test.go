package lab

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"starling/engine"
	"starling/node/internal/report"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

func openLockstep(t *testing.T, seed uint64, members ...Experiment) Lockstep {
	t.Helper()
	l, err := Open(t.Context(), members, seed)
	noError(t, err)
	t.Cleanup(func() { noError(t, l.Close()) })
	return l
}

func starterMember(local, external int) Experiment {
	c := settings.Config{Model: settings.Model{Name: engine.Starter, Device: "cpu", Threads: 1}}
	c.Training.Local, c.Training.External, c.EvalQuestions = &local, &external, 300
	return Experiment{Config: c}
}

// advance returns the last round's turns.
func advance(t *testing.T, l Lockstep, rounds int) (turns []Turn) {
	t.Helper()
	for range rounds {
		var err error
		turns, err = l.Round(t.Context())
		noError(t, err)
	}
	return turns
}

func allTensors(t *testing.T, l Lockstep) []byte {
	var tensors bytes.Buffer
	for _, m := range l {
		noError(t, m.Policy.Save(&tensors, true))
	}
	return tensors.Bytes()
}

func TestALockstepRepeatsItselfAndResumesExactly(t *testing.T) {
	members, dir := slices.Repeat([]Experiment{starterMember(4, 4)}, 3), t.TempDir()
	whole := openLockstep(t, 1, members...)
	advance(t, whole, 5)
	foreign := make([]int, len(members)) // trained on in the rounds that the resumed swarm takes
	for range 3 {
		for i, turn := range advance(t, whole, 1) {
			if foreign[i] += len(turn.Foreign); turn.Compute <= 0 {
				t.Errorf("a node's turn was %+v", turn)
			}
		}
	}
	if slices.Contains(foreign, 0) {
		t.Errorf("the nodes trained on %v foreign groups", foreign)
	}

	first, second := openLockstep(t, 1, members...), openLockstep(t, 1, members...)
	advance(t, first, 5)
	noError(t, first.Save(dir))
	noError(t, second.Restore(dir))
	advance(t, second, 3)
	if !bytes.Equal(allTensors(t, second), allTensors(t, whole)) {
		t.Error("the resumed swarm differs from the uninterrupted one")
	}

	other := openLockstep(t, 2, members...)
	if advance(t, other, 5); bytes.Equal(allTensors(t, other), allTensors(t, first)) {
		t.Error("another seed gave the same weights")
	}
}

// On few rows with short answers, nodes make the same groups again and again.
func TestAResumedLockstepStillRefusesRepeats(t *testing.T) {
	rows, dir := "question,answer\n", t.TempDir()
	for n := 1000; n < 1060; n++ {
		rows += fmt.Sprintf("max %d,%c\n", n, slices.Max(fmt.Append(nil, n)))
	}
	data := filepath.Join(dir, "rows.csv")
	noError(t, os.WriteFile(data, []byte(rows), 0o600))
	m := starterMember(8, 8)
	m.Config.Questions, m.Config.Training.Temperature = tasks.Config{Data: []string{data}}, 0.3
	m.Config.Rule = "positive" // which takes whole groups

	first, second := openLockstep(t, 1, m, m), openLockstep(t, 1, m, m)
	advance(t, first, 6)
	noError(t, first.Save(dir))
	noError(t, second.Restore(dir))
	advance(t, first, 4)
	advance(t, second, 4)
	if first[0].Exchange.Stats().Dropped["repeat"] == 0 || !bytes.Equal(allTensors(t, first), allTensors(t, second)) {
		t.Errorf("the resumed swarm differs, or there was no repeat: %v", first[0].Exchange.Stats().Dropped)
	}
}

func TestAControlMakesItsOwnInformativeGroups(t *testing.T) {
	control := starterMember(1, 6)
	control.Control = true
	turn := report.RoundOf(advance(t, openLockstep(t, 1, control, starterMember(8, 0)), 2)[0].Result)
	informative := float64(turn.GroupsLocal) * (1 - turn.FracRewardZeroStd)
	if turn.GroupsForeign != 0 || informative < 5.99 || informative > 7.01 {
		t.Errorf("%d foreign groups and %.1f informative ones of its own", turn.GroupsForeign, informative)
	}
}

func TestOnlyTheStartersTasksWarmItUp(t *testing.T) {
	m := starterMember(4, 4)
	m.WarmUpTasks = []string{"sort", "bf"}
	_, err := Open(t.Context(), []Experiment{starterMember(4, 4), m}, 1)
	if !strings.Contains(fmt.Sprint(err), `cannot warm up on "bf"`) {
		t.Error(err)
	}
}

// Lone nodes run beside the swarm, with as many groups a round. A node samples in place of the
// foreign groups that it lacks, so accuracy alone would not show that those have stopped coming.
func TestForeignGroupsHelp(t *testing.T) {
	if testing.Short() {
		t.Skip("trains for 100 rounds")
	}
	const nodes = 4
	sharing, alone := starterMember(2, 6), starterMember(8, 0)
	sharing.Config.Swarm = &settings.Swarm{Trust: []string{"all"}}
	sharing.Config.Training.Rule, alone.Config.Training.Rule = "solved", "solved"
	sharing.Config.Rate, alone.Config.Rate = new(3e-4), new(3e-4) // at the default, 100 rounds are too few to tell them apart
	l := openLockstep(t, 1, slices.Concat(slices.Repeat([]Experiment{sharing}, nodes), slices.Repeat([]Experiment{alone}, nodes))...)
	var generated [2]float64
	for range 100 {
		for i, turn := range advance(t, l, 1) {
			generated[i/nodes] += float64(report.RoundOf(turn.Result).GeneratedTokens)
		}
	}
	grades, err := l.Evaluate(t.Context(), tasks.Validation, false)
	noError(t, err)
	var gain float64
	for i := range nodes {
		gain += 100 * (grades[i].Accuracy - grades[nodes+i].Accuracy) / nodes
	}
	cost := generated[0] / generated[1]
	if t.Logf("sharing gains %.1f points, on %.2f of the tokens", gain, cost); gain < 0 || cost > 0.5 {
		t.Error("it should be as accurate at least, on half at most")
	}
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAMemberIsGuardedAsANodeIs(t *testing.T) {
	m := starterMember(8, 0)
	m.Config.Rate, m.Config.EvalEvery = new(0.05), 10
	l := openLockstep(t, 1, m)
	if turn := advance(t, l, 10)[0]; !strings.Contains(fmt.Sprint(turn.Trouble), "gone back") || l[0].Learner.SlowedRate() != 0.025 {
		t.Errorf("its trouble is %v, and its rate %g", turn.Trouble, l[0].Learner.SlowedRate())
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
