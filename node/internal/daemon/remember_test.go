package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"

	"starling/identity"
	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/invite"
	"starling/node/internal/model"
	"starling/node/internal/report"
	"starling/node/internal/settings"
	"starling/node/internal/stored"
	"starling/rollouts/tasks"
)

var restartSeeds = flag.Int("restart-seeds", 2, "how many random sequences TestRandomRestarts tries")

// A start is one opening of a home, as JSON for the process that may be killed in it.
type start struct {
	Home   string
	Flag   string // that it sets, if any
	Choice int    // among the flag's values
	Forget []string
	Rounds int
}

// changes are the flags that a start may set. The last two make three exams between them and the defaults.
var changes = map[string]func(c *Config, choice int) any{
	"lr":            func(c *Config, i int) any { c.Training.Rate = new([]float64{3e-4, 0.05}[i]); return *c.Training.Rate },
	"completions":   func(c *Config, i int) any { c.Training.Completions = 4 + i; return 4 + i },
	"rule":          func(c *Config, i int) any { c.Training.Rule = []string{"sapo", "positive"}[i]; return c.Training.Rule },
	"no_curriculum": func(c *Config, _ int) any { c.Training.NoCurriculum = true; return true },
	"swarm": func(c *Config, i int) any {
		c.Swarm = &SwarmConfig{Name: []string{"lab", "home"}[i]}
		return c.Swarm.Name
	},
	"eval_questions": func(c *Config, i int) any { c.EvalQuestions = 30 + 6*i; return c.EvalQuestions },
}

func (s start) config() (c Config, value any) {
	c = Config{Home: s.Home, Rejoin: true, Rounds: s.Rounds, Forget: s.Forget}
	if s.Flag != "" {
		value = changes[s.Flag](&c, s.Choice)
	}
	return c, value
}

const victimStart = "STARLING_TEST_START"

func runStart(encoded string) {
	var s start
	err := json.Unmarshal([]byte(encoded), &s)
	c, _ := s.config()
	var n *Node
	if err == nil {
		n, err = Open(context.Background(), c)
	}
	if err == nil {
		err = n.Run(context.Background())
	}
	panic(err)
}

// kill runs a start in another process, and kills that at any point from its opening to its first rounds.
func (s start) kill(t *testing.T, after time.Duration) {
	s.Rounds = math.MaxInt32
	encoded, err := json.Marshal(s)
	noError(t, err)
	victim := exec.CommandContext(t.Context(), os.Args[0])
	victim.Env, victim.Stderr = append(os.Environ(), victimStart+"="+string(encoded)), os.Stderr
	noError(t, victim.Start())
	time.Sleep(after)
	noError(t, victim.Process.Kill())
	errorWith(t, victim.Wait(), "killed")
}

// Whatever the restarts, changed flags, kills, moved, copied and replaced homes, and interrupted joins: a setting
// changes only when a start asks for that; an exam's best accuracy never falls, and is what the best checkpoint
// really scores; and no run's weights are lost, or written over by another's.
func TestRandomRestarts(t *testing.T) {
	for seed := range uint64(*restartSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { testRandomRestarts(t, rand.New(rand.NewPCG(seed, 1))) })
	}
}

func testRandomRestarts(t *testing.T, random *rand.Rand) {
	first := loneStarter(t.TempDir(), 30)
	first.Swarm, first.EvalEvery, first.CheckpointEvery = onLoopback(), 5, 20*time.Millisecond
	status := runNode(t, first).Status
	defaults, best := maps.Clone(status.Settings), map[string]float64{"60": *status.HeldOutBest}

	other := loneStarter(t.TempDir(), 2)
	other.Questions.Tasks = []string{"sort"}
	runNode(t, other)
	idle := map[string]map[string]string{} // homes in which no node runs any more, and their files
	hash, err := cid.V1Builder{Codec: cid.Raw, MhType: multihash.SHA2_256}.Sum(nil)
	noError(t, err)
	invitation := invitationTo(t, "strangers", invite.Questions{Data: []invite.File{{Name: "rows", CID: hash.Bytes(), Size: 9}}})

	for range 12 {
		_, weights := newestTensors(t, first.Home)
		event, next := random.IntN(6), filepath.Join(t.TempDir(), "home")
		switch event {
		case 0:
			noError(t, os.Rename(first.Home, next))
			first.Home = next
		case 1:
			noError(t, copyHome(next, first.Home))
			idle[first.Home], first.Home = folderContents(t, first.Home), next
		case 2: // a join is interrupted, resumed, interrupted again, and given up
			interruptJoin(t, Config{Home: first.Home, Rejoin: true, Swarm: &SwarmConfig{Join: []string{invitation}}})
			interruptJoin(t, Config{Home: first.Home, Rejoin: true})
			noError(t, openNode(t, Config{Home: first.Home, Rejoin: true, Swarm: &SwarmConfig{Name: status.Swarm}}).Close())
		}
		if _, now := newestTensors(t, first.Home); !bytes.Equal(now, weights) {
			t.Fatalf("event %d changed the weights", event)
		}

		s := start{Home: first.Home, Choice: random.IntN(2)}
		flags := append(slices.Sorted(maps.Keys(changes)), "", "eval_questions", "eval_questions")
		s.Flag = flags[random.IntN(len(flags))]
		want := maps.Clone(status.Settings)
		if _, value := s.config(); s.Flag != "" {
			want[s.Flag] = value
			if s.Flag == "rule" { // their defaults follow it
				want["local"], want["external"] = 4, 4
			}
		} else if s.Choice == 1 {
			s.Forget, want["lr"] = []string{"lr"}, defaults["lr"]
		}

		wanted := []map[string]any{want}
		if random.IntN(2) == 0 { // the killed start may or may not have got as far as recording its flag
			s.kill(t, time.Duration(random.IntN(400))*time.Millisecond)
			s, wanted = start{Home: s.Home}, append(wanted, status.Settings)
		}
		found, err := stored.Newest(home.At(s.Home), quiet)
		noError(t, err)
		found.Close()
		s.Rounds = found.State.Round + 1 + random.IntN(12)
		c, _ := s.config()
		c.OnRound = func(report.Round) {
			if event == 3 && s.Home == c.Home {
				s.Home = replaceHome(t, c.Home, other.Home)
				idle[c.Home], first.Home = folderContents(t, c.Home), s.Home
			}
		}
		status = runNode(t, c).Status
		if round, _ := newestTensors(t, s.Home); round != s.Rounds || len(readMetrics(t, s.Home)) > round {
			t.Fatalf("after event %d and %+v the home is at round %d", event, s, round)
		}
		for dir, files := range idle {
			if !maps.Equal(folderContents(t, dir), files) {
				t.Fatalf("after event %d and %+v another run's home has changed", event, s)
			}
		}
		same := func(want map[string]any) bool {
			want["rounds"] = s.Rounds
			return fmt.Sprint(want) == fmt.Sprint(status.Settings)
		}
		if !slices.ContainsFunc(wanted, same) {
			t.Fatalf("after %+v the settings are\n%v, not one of\n%v", s, status.Settings, wanted)
		}

		exam := fmt.Sprint(status.Settings["eval_questions"])
		if *status.HeldOutBest < best[exam] {
			t.Fatalf("after %+v the best on %s questions fell from %v to %v", s, exam, best[exam], *status.HeldOutBest)
		}
		best[exam] = *status.HeldOutBest
		questions := status.Settings["eval_questions"].(int)
		if got := validateOn(t, model.Source{Home: s.Home, Best: true}, questions); math.Abs(got-best[exam]) > 1e-9 {
			t.Fatalf("after %+v the best checkpoint scores %v, not %v", s, got, best[exam])
		}
	}
}

func TestTheOldBestTakesANewExamAndComesBack(t *testing.T) {
	c := improvingStarter(t.TempDir(), 100)
	best := *runNode(t, c).Status.HeldOutBest
	ruin := Config{Home: c.Home, Rounds: 110, EvalQuestions: 90, Training: TrainingConfig{Rate: new(0.5)}}
	s := runNode(t, ruin)
	if curve := s.Evaluations; len(curve) != 3 || curve[1].Round != 100 || *s.Status.HeldOutBest != *curve[1].Accuracy {
		t.Errorf("the best is %v, and the curve %v", *s.Status.HeldOutBest, curve)
	}
	c.Rounds = 111
	if got := *runNode(t, c).Status.HeldOutBest; got != best || openTestModel(t, model.Source{Home: c.Home, Best: true}).Round() != 100 {
		t.Errorf("the best was %v, and is %v", best, got)
	}
}

func TestTheSameBestKeptAgainCrowdsOutNoOther(t *testing.T) {
	c := loneStarter(t.TempDir(), 40)
	c.Questions.Tasks = []string{"sort"}
	best, other := *runNode(t, c).Status.HeldOutBest, c
	other.Questions.Tasks, other.Rounds, other.Training.Rate = []string{"max"}, 110, new(1e-3)
	for other.EvalQuestions = 60; other.EvalQuestions < 66; other.EvalQuestions++ {
		runNode(t, other)
	}
	if got := *runNode(t, c).Status.HeldOutBest; got < best {
		t.Errorf("the best was %v, and is %v", best, got)
	}
}

func onBusyPort(t *testing.T) *SwarmConfig {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	t.Cleanup(func() { _ = busy.Close() })
	return &SwarmConfig{Listen: []string{busy.Addr().String()}}
}

func TestAStartThatFailsLeavesTheRunAsItWas(t *testing.T) {
	c := loneStarter(t.TempDir(), 1)
	runNode(t, c)
	c.Swarm = onBusyPort(t)
	_, err := Open(t.Context(), c)
	errorWith(t, err, "in use")
	if s := openNode(t, Config{Home: c.Home, Rejoin: true}).Status(); s.Swarm != "" {
		t.Errorf("it has joined %s", s.Swarm)
	}
}

func TestAnOldCheckpointWithNoRecordNeedsItsQuestions(t *testing.T) {
	c := loneStarter(copyOfHome(t, "home-v1-full"), 4)
	noError(t, os.Remove(filepath.Join(c.Home, "home.json")))
	_, err := Open(t.Context(), c)
	errorWith(t, err, "give --model, --tasks or --data")
	c.Questions.Tasks = []string{"short"}
	if s := runNode(t, c); len(s.Rounds) != 4 {
		t.Errorf("its history is %v", s.Rounds)
	}
}

func TestABareRestartIsTheSameRun(t *testing.T) {
	key := filepath.Join(t.TempDir(), "lab.key")
	noError(t, identity.GenerateSwarmKey().Save(key))
	c := loneStarter(t.TempDir(), 2)
	c.Training, c.Swarm = TrainingConfig{Rate: new(1e-5), Completions: 4, Rule: "positive"}, onLoopback()
	c.Swarm.Name, c.Swarm.KeyFile = "lab", key
	first := runNode(t, c).Status.Settings
	delete(first, "rounds")

	// The checkpoint knows the run too.
	for _, recordIsLost := range []bool{false, true} {
		if recordIsLost {
			noError(t, os.Remove(filepath.Join(c.Home, "home.json")))
		}
		n := openNode(t, Config{Home: c.Home, Rejoin: true})
		if s := n.Status(); !reflect.DeepEqual(s.Settings, first) || s.Swarm != "lab" {
			t.Errorf("%v became %v", first, s.Settings)
		}
		noError(t, n.Close())
	}

	for _, rejoin := range []bool{false, true} {
		s := runNode(t, Config{Home: c.Home, Rounds: 3, Rejoin: rejoin})
		if s.Status.Swarm != "" || s.Rounds[2].LearningRate != 1e-5 {
			t.Errorf("with no Swarm it is in %q, at the rate %v", s.Status.Swarm, s.Rounds[2].LearningRate)
		}
	}
}

func TestAPrivateSwarmIsNeverRejoinedWithoutItsKey(t *testing.T) {
	c := loneStarter(t.TempDir(), 1)
	c.Swarm = onLoopback()
	c.Swarm.Key = identity.GenerateSwarmKey()
	runNode(t, c)
	_, err := Open(t.Context(), Config{Home: c.Home, Rejoin: true})
	errorWith(t, err, "give --swarm-key")
	runNode(t, Config{Home: c.Home, Rounds: 2})
	_, err = Open(t.Context(), Config{Home: c.Home, Rejoin: true, Swarm: onLoopback()})
	errorWith(t, err, "give --swarm-key")
}

type constantRule []float64

func (r constantRule) Advantages(settings.ScoredGroup) []float64 { return r }

func TestAnEmbeddersRuleIsCheckedAndNeverSilentlyDropped(t *testing.T) {
	c := loneStarter(t.TempDir(), 1)
	c.LearningRule = constantRule{1}
	n := openNode(t, c)
	errorWith(t, n.Run(t.Context()), "for each of 8 completions")
	noError(t, n.Close())
	_, err := Open(t.Context(), Config{Home: c.Home})
	errorWith(t, err, "written in Go")
	runNode(t, Config{Home: c.Home, Rounds: 1, Forget: []string{"go-hooks"}})
}

func TestWhatIsMissingFromAHomeIsSaid(t *testing.T) {
	c := loneStarter(t.TempDir(), 2)
	c.Model.LoRARank = 2
	runNode(t, c)
	base := filepath.Join(c.Home, home.At(c.Home).Shelf().Base())
	noError(t, os.Truncate(base, 1000))
	_, err := Open(t.Context(), c)
	errorWith(t, err, "delete it")

	for _, file := range []string{base, home.At(c.Home).Key(), checkpointPath(c.Home, 2), filepath.Join(filepath.Dir(base), "best.ckpt")} {
		noError(t, os.RemoveAll(file))
	}
	status := runNode(t, c).Status
	kept, err := os.ReadFile(filepath.Join(c.Home, "metrics-previous.jsonl"))
	if noError(t, err); strings.Count(string(kept), "\n") != 2 || warningText(status, health.NewIdentity) == "" {
		t.Errorf("the old metrics are %q, and the warnings %v", kept, status.Warnings)
	}
}

func TestAStartThatFailsLeavesTheBestAsItWas(t *testing.T) {
	c := loneStarter(t.TempDir(), 100)
	runNode(t, c)
	before, err := os.ReadFile(filepath.Join(c.Home, home.At(c.Home).Shelf().Best()))
	noError(t, err)
	c.EvalQuestions, c.Swarm = 90, onBusyPort(t)
	_, err = Open(t.Context(), c)
	errorWith(t, err, "in use")
	if after, _ := os.ReadFile(filepath.Join(c.Home, home.At(c.Home).Shelf().Best())); !bytes.Equal(before, after) {
		t.Error("the best checkpoint has changed")
	}
}

func TestTheBestCheckpointAloneKnowsItsRun(t *testing.T) {
	c := loneStarter(t.TempDir(), 100)
	best := *runNode(t, c).Status.HeldOutBest
	rounds, _ := filepath.Glob(filepath.Join(c.Home, "checkpoints", "round-*"))
	for _, file := range append(rounds, filepath.Join(c.Home, "home.json")) {
		noError(t, os.Remove(file))
	}
	if got := *runNode(t, Config{Home: c.Home, Rounds: 1}).Status.HeldOutBest; got != best {
		t.Errorf("the best was %v, and is %v", best, got)
	}
}

func TestAMendedRewardScriptStartsANewCurve(t *testing.T) {
	dir := t.TempDir()
	pay := func(reward string) {
		noError(t, os.WriteFile(filepath.Join(dir, "pay.sh"), []byte("while read -r _; do echo "+reward+"; done"), 0o600))
	}
	c := loneStarter(t.TempDir(), 0)
	c.Questions = tasks.Config{Data: []string{writeSums(t)}, Prompt: "left", RewardCommand: "sh pay.sh", RewardDir: dir}
	start := func(rounds int) report.Snapshot { c.Rounds = rounds; return runNode(t, c) }
	pay("1")
	if start(3); len(start(4).Evaluations) != 3 {
		t.Fatal("it should keep its curve while the script is the same")
	}
	pay("0")
	if s := start(5); s.Last.GradNorm != 0 || *s.Status.HeldOutBefore != 0 {
		t.Errorf("with nothing paid, the gradient's norm is %v and the starting accuracy %v", s.Last.GradNorm, *s.Status.HeldOutBefore)
	}
}

func TestARewardThatReadsAnotherFileIsNoticedToChange(t *testing.T) {
	dir := t.TempDir()
	pay := func(reward string) { noError(t, os.WriteFile(filepath.Join(dir, "amount"), []byte(reward), 0o600)) }
	c := loneStarter(t.TempDir(), 0)
	c.Questions = tasks.Config{Data: []string{writeSums(t)}, Prompt: "left", RewardDir: dir}
	c.RewardCommand = `. ./amount; while read -r _; do n=$((n+step)); echo $n; done`
	start := func(rounds int) report.Snapshot { c.Rounds = rounds; return runNode(t, c) }
	pay("n=10 step=0")
	start(1)
	pay("n=2 step=0")
	if s := start(2).Status; *s.HeldOutRewardBefore > 2 || warningText(s, health.Collapsed) != "" {
		t.Errorf("the starting model keeps the old reward's %v, with the warnings %v", *s.HeldOutRewardBefore, s.Warnings)
	}
	curve := len(start(3).Evaluations)
	pay("n=2 step=1") // a reward that never repeats itself
	if got := len(start(4).Evaluations); curve < 3 || got != curve+1 {
		t.Errorf("the curve should go on, and has %d points and then %d", curve, got)
	}
}

func TestAHomesEnvironmentIsReachedOnlyIfThisUserGaveIt(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the server was reached") }))
	defer server.Close()
	c := loneStarter(t.TempDir(), 1)
	runNode(t, c)
	var record settings.Record
	err := home.At(c.Home).ReadRecord(&record)
	record.Settings.Env, record.Frames = server.URL, nil
	noError(t, errors.Join(err, home.At(c.Home).WriteRecord(record)))

	_, err = Open(t.Context(), c)
	errorWith(t, err, "give it once with --env")
	m := openTestModel(t, model.Source{Home: c.Home})
	_, err = m.OpenQuestions(t.Context(), tasks.Config{})
	errorWith(t, err, "give it once with --env")
	_, err = m.Ask(t.Context(), "max 1234", model.Decoding{}, nil)
	noError(t, err)
}
