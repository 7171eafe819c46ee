package daemon

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"testing"

	"starling/engine"
	"starling/identity"
	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/model"
	"starling/node/internal/report"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

func TestMistakesAreNamed(t *testing.T) {
	long := filepath.Join(t.TempDir(), "long.jsonl")
	noError(t, os.WriteFile(long, []byte(`{"question": "`+strings.Repeat("long ", 300)+`", "answer": "1"}`), 0o600))
	author := []identity.ID{identity.Generate().ID()}
	for want, c := range map[string]struct {
		change func(*Config)
		usage  bool
	}{
		"--lr is NaN":            {func(c *Config) { c.Training.Rate = new(math.NaN()) }, true},
		"--rounds is -1":         {func(c *Config) { c.Rounds = -1 }, true},
		"--max-store is 100":     {func(c *Config) { c.MaxStore = 100 }, true},
		"both --allow and":       {func(c *Config) { c.Swarm = &SwarmConfig{Listen: []string{"127.0.0.1:0"}, Allow: author, Block: author} }, true},
		"from 1 to 64":           {func(c *Config) { c.Training.Completions = 65 }, true},
		"positive, replay, sapo": {func(c *Config) { c.Training.Rule = "best" }, true},
		"has no swarm":           {func(c *Config) { c.Training.Local = new(0) }, true},
		"nothing to train on":    {func(c *Config) { c.Training.Local, c.Training.External = new(0), new(0) }, true},
		"no_such_task":           {func(c *Config) { c.Questions.Tasks = []string{"no_such_task"} }, false},
		"no question fits":       {func(c *Config) { c.Questions.Data = []string{long} }, false},
		"--max-memory":           {func(c *Config) { c.Model.MaxMemory = 1000 }, false},
	} {
		config := loneStarter(t.TempDir(), 1)
		c.change(&config)
		_, err := Open(t.Context(), config)
		if errorWith(t, err, want); c.usage && !errors.Is(err, settings.ErrInvalid) {
			t.Errorf("%v is no settings.ErrInvalid", err)
		}
		if _, err := os.Stat(filepath.Join(config.Home, "home.json")); err == nil || home.At(config.Home).Locked() {
			t.Errorf("%s: the home was claimed all the same", want)
		}
	}
}

func TestUnseededNodesDrawDifferentQuestions(t *testing.T) {
	c := loneStarter("", 1)
	c.Seed = nil
	if a, b := runNode(t, c), runNode(t, c); slices.EqualFunc(a.Groups, b.Groups, sameQuestion) {
		t.Errorf("both drew %v", a.Groups)
	}
}

func TestNodesInASwarmDrawDifferentQuestionsFromOneSeed(t *testing.T) {
	c := loneStarter("", 1)
	c.Swarm = onLoopback()
	if a, b := runNode(t, c), runNode(t, c); slices.EqualFunc(a.Groups, b.Groups, sameQuestion) {
		t.Errorf("both drew %v", a.Groups)
	}
}

func sameQuestion(a, b report.RecentGroup) bool { return a.Question == b.Question }

func onLoopback(join ...string) *SwarmConfig {
	return &SwarmConfig{Listen: []string{"/ip4/127.0.0.1/tcp/0"}, Join: join}
}

func TestANodeGoesOnWhenItsPeerLeaves(t *testing.T) {
	c := loneStarter("", 0)
	c.Swarm = onLoopback()
	first, stopFirst := startNode(t, c)
	c.Swarm = onLoopback(first.Status().Addresses...)
	second, _ := startNode(t, c)
	for _, n := range []*Node{first, second} {
		awaitStatus(t, n, "a foreign group", func(s report.Status) bool { return s.GroupsTrainedForeign > 0 })
	}
	stopFirst()
	awaitStatus(t, second, "the peer to go", func(s report.Status) bool { return s.Peers == 0 })
	round := second.Status().Round
	awaitStatus(t, second, "more rounds", func(s report.Status) bool { return s.Round > round+10 })
}

func TestAListenerWaitsForGroups(t *testing.T) {
	c := loneStarter("", 0)
	c.Swarm, c.Training.Local = onLoopback(), new(0)
	listener, _ := startNode(t, c)
	awaitStatus(t, listener, "it to wait", func(s report.Status) bool { return s.Phase == report.Waiting })
	if round := listener.Status().Round; round != 0 {
		t.Fatalf("with no peer it did %d rounds", round)
	}
	c.Swarm, c.Training.Local = onLoopback(listener.Status().Addresses...), nil
	startNode(t, c)
	awaitStatus(t, listener, "rounds", func(s report.Status) bool { return s.Round >= 3 })
	if s := listener.Status(); s.GroupsPublished != 0 || s.GroupsTrainedForeign == 0 {
		t.Errorf("%+v", s)
	}
}

func TestLeanModesLearn(t *testing.T) {
	if testing.Short() {
		t.Skip("trains for seconds")
	}
	c := loneStarter("", 500)
	c.EvalEvery, c.EvalQuestions = c.Rounds, 300
	learns := func(t *testing.T, c Config) {
		s := runNode(t, c).Status
		t.Logf("%s: %.3f to %.3f", s.Plan, *s.HeldOutBefore, *s.HeldOutNow)
		if *s.HeldOutNow < *s.HeldOutBefore+0.08 {
			t.Error("it gained under 8 points")
		}
	}
	t.Run("LoRA", func(t *testing.T) {
		c := c
		c.Model.LoRARank = 16
		learns(t, c)
	})
	t.Run("8-bit moments and recomputed activations", func(t *testing.T) {
		// Activations are worth recomputing only if they outweigh a group's cache, in f32 too.
		c.Training.MaxTokens, c.Training.Completions, c.Training.Local = 512, 4, new(12)
		const step = 64 << 10
		c.Model.MaxMemory = step * int64(sort.Search(2048, func(steps int) bool {
			c.Model.MaxMemory = max(1, step*int64(steps))
			plan, fits := planOf(t, c)
			return fits && plan.LoRARank == 0
		}))
		if plan, _ := planOf(t, c); !plan.EightBit || !plan.Recompute {
			t.Fatalf("the leanest full training is %s", plan)
		}
		learns(t, c)
	})
}

func planOf(t *testing.T, c Config) (engine.Plan, bool) {
	n, err := Open(t.Context(), c)
	if err != nil {
		return engine.Plan{}, false
	}
	noError(t, n.Close())
	return n.trainer.Policy.Info().Plan, true
}

func TestCollapseIsReportedAndTheBestIsKept(t *testing.T) {
	c := improvingStarter(t.TempDir(), 100)
	good := runNode(t, c).Status
	if *good.HeldOutNow <= *good.HeldOutBefore {
		t.Fatalf("no gain to keep: %v to %v", *good.HeldOutBefore, *good.HeldOutNow)
	}
	c.Rounds, c.Training.Rate = 140, new(0.5)
	ruined := runNode(t, c).Status
	if warningText(ruined, health.Collapsed) == "" {
		t.Errorf("at accuracy %v the warnings are %v", *ruined.HeldOutNow, ruined.Warnings)
	}
	if *ruined.HeldOutBefore != *good.HeldOutBefore || *ruined.HeldOutBest != *good.HeldOutNow {
		t.Errorf("the start became %v and the best %v", *ruined.HeldOutBefore, *ruined.HeldOutBest)
	}
	if got := validate(t, model.Source{Home: c.Home, Best: true}); math.Abs(got-*good.HeldOutNow) > 1e-9 {
		t.Errorf("the best checkpoint scores %v, not %v", got, *good.HeldOutNow)
	}
	if got := validate(t, model.Source{Model: c.Model}, c.Tasks...); math.Abs(got-*good.HeldOutBefore) > 1e-9 {
		t.Errorf("the starter scores %v by itself and %v in a node", got, *good.HeldOutBefore)
	}
}

// validate sets a model the exam of a loneStarter.
func validate(t *testing.T, s model.Source, on ...string) float64 { return validateOn(t, s, 60, on...) }

func validateOn(t *testing.T, s model.Source, questions int, on ...string) (accuracy float64) {
	m := openTestModel(t, s)
	set, err := tasks.Open(t.Context(), m.Questions(tasks.Config{Tasks: on}))
	noError(t, err)
	outcomes, err := m.Exam(set, must(set.HeldOut(t.Context(), tasks.Validation, questions)), 1, model.Decoding{Greedy: true}).Run(t.Context(), m.Encoder())
	noError(t, errors.Join(err, set.Close()))
	for _, o := range outcomes {
		accuracy += float64(o.Correct) / float64(o.Samples*len(outcomes))
	}
	return accuracy
}

func TestNewQuestionsArePutToTheStartingModel(t *testing.T) {
	c := loneStarter(t.TempDir(), 30)
	runNode(t, c)
	c.Questions.Tasks = []string{"sort"}
	changed := runNode(t, c)
	c.Home, c.Rounds = "", 1
	if want := *runNode(t, c).Status.HeldOutBefore; *changed.Status.HeldOutBefore != want || len(changed.Evaluations) != 2 {
		t.Errorf("the starting model scores %v; the curve is %v", want, changed.Evaluations)
	}
}

func TestSupervisedStepsAreMeasuredApart(t *testing.T) {
	c := loneStarter("", 1)
	c.Questions.Tasks, c.Training.SupervisedSteps = []string{"sort"}, 60
	n := openNode(t, c)
	noError(t, n.Run(t.Context()))
	if s := n.Summary(); *s.HeldOutSupervised < *s.HeldOutBefore+0.1 {
		t.Errorf("from %v to %v", *s.HeldOutBefore, *s.HeldOutSupervised)
	}
}

func TestTroubleWithTheDataIsReportedAndOutlasted(t *testing.T) {
	rows := `{"question": "max 1911", "answer": "9"}` + "\n" + `{"question": "` + strings.Repeat("long ", 300) + `", "answer": "1"}`
	c := loneStarter("", 2)
	c.Questions.Data = []string{filepath.Join(t.TempDir(), "rows.jsonl")}
	noError(t, os.WriteFile(c.Questions.Data[0], []byte(rows), 0o600))
	s := runNode(t, c).Status
	if s.Round != 2 || s.HeldOutNow != nil || warningText(s, health.SkippedQuestions) == "" || warningText(s, health.NoHeldOut) == "" {
		t.Errorf("%+v", s)
	}
}

func TestAModelIsReadWhileItsNodeRuns(t *testing.T) {
	c := loneStarter(t.TempDir(), 0)
	c.CheckpointEvery = 1
	n, _ := startNode(t, c)
	awaitStatus(t, n, "a checkpoint", func(report.Status) bool { return len(n.home.Glob("checkpoints/round-*.ckpt")) > 0 })
	for range 10 {
		m := openTestModel(t, model.Source{Home: c.Home})
		var streamed strings.Builder
		answer, err := m.Ask(t.Context(), "max 1911", model.Decoding{Greedy: true}, func(piece string) { streamed.WriteString(piece) })
		if noError(t, err); m.Round() == 0 || len(answer) != 1 || streamed.String() != answer {
			t.Fatalf("round %d answered %q and streamed %q", m.Round(), answer, &streamed)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
