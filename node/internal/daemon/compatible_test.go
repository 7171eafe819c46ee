package daemon

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"testing"

	"starling/engine"
	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/model"
	"starling/node/internal/solutions"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

// Each folder of testdata is a home that a released version wrote. None may ever be
// changed or made again: when a format changes, add another.
var releasedHomes = []struct {
	name, id          string
	rounds, bestRound int
	groups            int
	// The log-probability of "1234" after "sort 3142=", under the newest and the best checkpoint, if it has one.
	newest, best float64
}{
	{name: "home-v1", id: "12D3KooWCdxwCGXMYBAtzCPN5npdyAhvmtn4fboJhoXWJnGrvSzB", rounds: 6, bestRound: 0, groups: 48, newest: -1.6509, best: -1.5166},
	{name: "home-v1-full", id: "12D3KooWH1x7enmpCAPYK91R46rgad7aNK9726j17VGipGehsvJi", rounds: 3, groups: 24, newest: -1.9682},
	{name: "home-v2", id: "12D3KooWLdPQrKZQzKMqeAdvdPGCXqqveecGVfsmfDYKSZm3WFxa", rounds: 4, groups: 16, newest: -1.6408},
	{name: "home-v2-sized", id: "12D3KooWAsebmjiJTSGy2XhCEgrVHnghReoRP7VsSiA6tjMLVKQW", rounds: 4, groups: 32, newest: -1.6485},
	{name: "home-v3", id: "12D3KooWMZ7MBuHTSbxYG1LumbLyx83AYQkyUfYosd8HKyhP1AUw", rounds: 4, groups: 32, newest: -1.6835},
}

func TestEveryReleasedHomeOpens(t *testing.T) {
	for _, want := range releasedHomes {
		t.Run(want.name, func(t *testing.T) {
			dir := copyOfHome(t, want.name)
			wantModel(t, model.Source{Home: dir}, want.rounds, want.newest)
			if want.best != 0 {
				wantModel(t, model.Source{Home: dir, Best: true}, want.bestRound, want.best)
			}
			groups := 0
			for _, err := range (&rollouts.Store{Dir: home.At(dir).Groups()}).Groups("") {
				noError(t, err)
				groups++
			}
			if groups != want.groups {
				t.Errorf("%d stored groups, not %d", groups, want.groups)
			}

			noError(t, UseSolutions(t.Context(), Config{Home: dir}, func(l solutions.Library) error {
				if got, err := l.Export(t.Context(), io.Discard, solutions.Selection{}); err != nil || got.Written == 0 || got.Unusable > 0 {
					t.Errorf("the stored groups became %+v: %v", got, err)
				}
				return nil
			}))

			c := Config{Home: dir, Rounds: want.rounds + 2, EvalQuestions: 60, Model: ModelConfig{Device: "cpu"}, Swarm: onLoopback()}
			s := runNode(t, c)
			if s.Status.ID != want.id || len(s.Rounds) != c.Rounds || len(readMetrics(t, dir)) != c.Rounds {
				t.Errorf("it came back as %s, with %d rounds of history", s.Status.ID, len(s.Rounds))
			}
			for _, w := range s.Status.Warnings {
				if w.Code != "no-peers" && w.Code != string(health.Collapsed) { // the starter's first few rounds do lower its score
					t.Error(w)
				}
			}
		})
	}
}

func TestAFirstVersionHomeGoesOnAtItsRateAndTakesDataAlone(t *testing.T) {
	dir := copyOfHome(t, "home-v1")
	data := filepath.Join(t.TempDir(), "rows.csv")
	noError(t, os.WriteFile(data, []byte("question,answer\nmax 12,2\nmax 31,3\n"), 0o600))
	settings := openNode(t, Config{Home: dir, Questions: tasks.Config{Data: []string{data}}}).Status().Settings
	if rate := readMetrics(t, dir)[0].LearningRate; fmt.Sprint(settings["lr"]) != fmt.Sprint(rate) || settings["tasks"] != nil {
		t.Errorf("it trained at %v, and goes on with %v", rate, settings)
	}
}

func TestASecondVersionHomeKnowsItsRun(t *testing.T) {
	s := openNode(t, Config{Home: copyOfHome(t, "home-v2"), Rejoin: true}).Status().Settings
	if got := fmt.Sprintln(s["lr"], s["tasks"], s["local"], s["min_round_time"], s["swarm"], s["listen"]); got != "0.002 [sort] 2 1ms lab [127.0.0.1:0]\n" {
		t.Errorf("%v", s)
	}
}

func TestAStoredHomeKeepsItsDefaultsEvenWithoutHomeJSON(t *testing.T) {
	for name, want := range map[string]string{"home-v2-sized": "replay 0.001 0.9 8 100\n", "home-v3": "replay 0.001 1 8 100\n"} {
		for _, lost := range []bool{false, true} {
			dir := copyOfHome(t, name)
			if lost {
				noError(t, os.Remove(filepath.Join(dir, "home.json")))
			}
			s := openNode(t, Config{Home: dir}).Status().Settings
			if got := fmt.Sprintln(s["rule"], s["lr"], s["temperature"], s["completions"], s["eval_every"]); got != want {
				t.Errorf("%s, with home.json lost %t: %v", name, lost, s)
			}
		}
	}
}

func copyOfHome(t *testing.T, name string) string {
	dir := filepath.Join(t.TempDir(), "home")
	noError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", name))))
	noError(t, os.Chmod(home.At(dir).Key(), 0o600))
	return dir
}

func wantModel(t *testing.T, s model.Source, round int, logProb float64) {
	t.Helper()
	s.Model.Precision = "f32"
	m := openTestModel(t, s)
	p := m.Policy()
	group := engine.Group{Prompt: p.EncodePrompt("sort 3142="), Completions: [][]int32{p.EncodeCompletion("1234")}}
	scores, err := p.Score(t.Context(), []engine.Group{group}, 1)
	noError(t, err)
	sum := 0.0
	for _, score := range scores[0][0] {
		sum += float64(score)
	}
	if m.Round() != round || math.Abs(sum-logProb) > 1e-3 {
		t.Errorf("round %d gives %.4f; want round %d and %.4f", m.Round(), sum, round, logProb)
	}
}
