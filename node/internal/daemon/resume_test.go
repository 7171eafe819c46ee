package daemon

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"starling/engine"
	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/model"
	"starling/node/internal/report"
	"starling/swarm"
)

func TestAResumedNodeMatchesAnUninterruptedOne(t *testing.T) {
	for name, change := range map[string]func(*Config){
		"full":       func(*Config) {},
		"LoRA":       func(c *Config) { c.Model.LoRARank = 4 },
		"more steps": func(c *Config) { c.Training.StepsPerRound, c.Training.SupervisedSteps = 2, 3 },
	} {
		t.Run(name, func(t *testing.T) {
			straight, broken := loneStarter(t.TempDir(), 20), loneStarter(t.TempDir(), 7)
			change(&straight)
			change(&broken)
			runNode(t, straight)
			runNode(t, broken)
			_, early := newestTensors(t, broken.Home)

			// The home remembers the model and the seed, and sums ignore the thread count.
			broken.Rounds, broken.Seed, broken.Model = 20, nil, ModelConfig{Device: "cpu", Threads: 2}
			runNode(t, broken)
			wantSameTraining(t, broken.Home, straight.Home)
			if _, late := newestTensors(t, broken.Home); bytes.Equal(early, late) {
				t.Error("the weights never moved")
			}
		})
	}
}

func TestCompletionsThatOutlastARoundOutlastARestart(t *testing.T) {
	configure := func(home string, rounds int, carry string) Config {
		c := loneStarter(home, rounds)
		c.Training.Rule, c.Training.CarryOver, c.Model.SamplingBits = "sapo", carry, 8
		return c
	}
	straight, resumed := t.TempDir(), t.TempDir()
	runNode(t, configure(straight, 6, "on"))
	runNode(t, configure(resumed, 3, "on"))
	n := openNode(t, configure(resumed, 6, ""))
	if len(n.progress.state.Drafts) == 0 {
		t.Fatal("nothing was carried over")
	}
	noError(t, n.Run(t.Context()))
	noError(t, n.Close())
	wantSameTraining(t, resumed, straight)
}

func TestPausesAndSignalsChangeNothing(t *testing.T) {
	c := loneStarter(t.TempDir(), 0)
	n, stop := startNode(t, c)
	for range 5 {
		before := n.Status().Round
		awaitStatus(t, n, "a round", func(s report.Status) bool { return s.Round > before })
		n.Pause()
		paused := n.Status()
		time.Sleep(20 * time.Millisecond) // long enough for several rounds
		if now := n.Status(); paused.Phase != "paused" || now.Round != paused.Round {
			t.Fatalf("%s at round %d, and then at round %d", paused.Phase, paused.Round, now.Round)
		}
		n.Resume()
	}
	stop()
	c.Rounds = n.Status().Round + 3
	runNode(t, c)

	straight := loneStarter(t.TempDir(), c.Rounds)
	runNode(t, straight)
	wantSameTraining(t, c.Home, straight.Home)
}

var kills = flag.Int("kills", 8, "how many times TestAKilledNodeResumes kills it")

const (
	victimHome      = "STARLING_TEST_VICTIM"
	victimEvalEvery = 5
)

// runVictim trains until it is killed, and spends most of that time saving.
func runVictim(dir string) {
	c := loneStarter(dir, 0)
	c.CheckpointEvery, c.EvalEvery = time.Nanosecond, victimEvalEvery
	c.OnRound = func(r report.Round) { fmt.Println(r.Round) } // fatal once the test has gone
	n, err := Open(context.Background(), c)
	if err == nil {
		dip := func(w swarm.Warning) bool { return w.Code == string(health.Collapsed) } // which no kill causes
		fmt.Println("resumed", n.Status().Round, slices.DeleteFunc(n.Status().Warnings, dip))
		err = n.Run(context.Background())
	}
	panic(err)
}

func TestAKilledNodeResumes(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	round, killed, torn := 0, 0, 0
	for ; killed < *kills || torn == 0; killed++ {
		if killed > *kills+200 {
			t.Fatal("no kill came in mid-checkpoint")
		}
		victim := exec.CommandContext(t.Context(), os.Args[0])
		victim.Env, victim.Stderr = append(os.Environ(), victimHome+"="+dir), os.Stderr
		stdout, err := victim.StdoutPipe()
		noError(t, err)
		noError(t, victim.Start())
		lines := bufio.NewScanner(stdout)
		if lines.Scan(); lines.Text() != fmt.Sprintf("resumed %d []", round) {
			t.Fatalf("the last whole checkpoint is of round %d, and the node said %q", round, lines.Text())
		}
		for range random.IntN(4) {
			lines.Scan()
		}
		time.Sleep(time.Duration(random.IntN(15_000)) * time.Microsecond)
		noError(t, victim.Process.Kill())
		errorWith(t, victim.Wait(), "killed")

		previous := round
		if round, _ = newestTensors(t, dir); round < previous {
			t.Fatalf("the checkpoint of round %d was lost", previous)
		}
		if unfinished, _ := filepath.Glob(filepath.Join(dir, "checkpoints", ".round-*")); len(unfinished) > 0 {
			torn++
		}
	}
	t.Logf("%d kills, %d of them in mid-checkpoint, over %d rounds", killed, torn, round)

	straight, resumed := loneStarter(t.TempDir(), round+3), loneStarter(dir, round+3)
	straight.EvalEvery, resumed.EvalEvery = victimEvalEvery, victimEvalEvery // an exam may send a node back
	runNode(t, straight)
	runNode(t, resumed)
	wantSameTraining(t, dir, straight.Home)
}

func TestADamagedCheckpointCostsOnlyItsRounds(t *testing.T) {
	dir, straight := t.TempDir(), t.TempDir()
	runNode(t, loneStarter(straight, 12))
	runNode(t, loneStarter(dir, 4))
	runNode(t, loneStarter(dir, 8))
	noError(t, os.Truncate(checkpointPath(dir, 8), 100_000))
	noError(t, os.RemoveAll(filepath.Join(dir, "checkpoints", "best.ckpt"))) // which would have newer weights than round 4

	if m := openTestModel(t, model.Source{Home: dir, Newest: true}); m.Round() != 4 {
		t.Errorf("OpenModel gave round %d", m.Round())
	}
	status := runNode(t, loneStarter(dir, 12)).Status
	if text := warningText(status, health.CheckpointDamaged); !strings.Contains(text, "000008.ckpt is damaged") || !strings.Contains(text, "round 4") {
		t.Errorf("the warning is %q", text)
	}
	wantSameTraining(t, dir, straight)
}

func TestTrainingOutlastsFailedCheckpoints(t *testing.T) {
	c := loneStarter(t.TempDir(), 2)
	runNode(t, c)
	folder := filepath.Join(c.Home, "checkpoints")
	c.Rounds, c.CheckpointEvery = 7, time.Nanosecond
	var n *Node
	c.OnRound = func(r report.Round) {
		// A round's checkpoint is written during the next round, and its result is taken after that.
		n.trainer.saver.newest.wait()
		warned := warningText(n.Status(), health.CheckpointFailed) != ""
		if warned != (r.Round == 5 || r.Round == 6) {
			t.Errorf("after round %d the warnings are %v", r.Round, n.Status().Warnings)
		}
		switch r.Round {
		case 3: // a file in the folder's place makes every write fail
			noError(t, os.Rename(folder, folder+".away"))
			noError(t, os.WriteFile(folder, nil, 0o600))
		case 5:
			noError(t, os.Remove(folder))
			noError(t, os.Rename(folder+".away", folder))
		}
	}
	n = openNode(t, c)
	noError(t, n.Run(t.Context()))
	if round, _ := newestTensors(t, c.Home); round != 7 {
		t.Errorf("the newest checkpoint is of round %d", round)
	}
}

// The disk is held up here by a write that never ends until the test lets it.
func TestTrainingGoesOnWhileACheckpointWaitsForTheDisk(t *testing.T) {
	c := loneStarter(t.TempDir(), 6)
	c.CheckpointEvery, c.EvalEvery = time.Hour, 100
	var n *Node
	slow := &write{done: make(chan struct{})}
	c.OnRound = func(r report.Round) {
		switch saver := n.trainer.saver; r.Round {
		case 2:
			n.trainer.endBest()
			saver.best = slow
			saver.startNewest(n.trainer.state())
		case 5:
			if round, _ := newestTensors(t, c.Home); round != 0 {
				t.Errorf("the checkpoint of round %d overtook an earlier write", round)
			}
			slow.end(nil)
			saver.newest.wait()
			straight := loneStarter(t.TempDir(), 2)
			runNode(t, straight)
			round, got := newestTensors(t, c.Home)
			if _, want := newestTensors(t, straight.Home); round != 2 || !bytes.Equal(got, want) {
				t.Errorf("the checkpoint is of round %d, or its tensors are not those of round 2", round)
			}
		}
	}
	n = openNode(t, c)
	noError(t, n.Run(t.Context()))
	straight := loneStarter(t.TempDir(), 6)
	runNode(t, straight)
	wantSameTraining(t, c.Home, straight.Home)
}

func TestACheckpointNeverNamesABestThatWasNotSaved(t *testing.T) {
	c := loneStarter(t.TempDir(), 3)
	var n *Node
	c.OnRound = func(r report.Round) {
		if saver := n.trainer.saver; r.Round == 2 {
			n.trainer.endBest()
			saver.best, saver.savedBest = endedWrite(errors.New("no room")), nil
			saver.startNewest(n.trainer.state())
			errorWith(t, saver.endNewest(), "no room")
			if round, _ := newestTensors(t, c.Home); round != 0 || !saver.unsaved {
				t.Errorf("the home has a checkpoint of round %d, and unsaved is %v", round, saver.unsaved)
			}
		}
	}
	n = openNode(t, c)
	noError(t, n.Run(t.Context()))
	if round, _ := newestTensors(t, c.Home); round != 3 {
		t.Errorf("the newest checkpoint is of round %d", round)
	}
}

func TestAHomeRefusesAnotherModelAndIsLeftAlone(t *testing.T) {
	models := t.TempDir()
	warm, trained, moved := filepath.Join(models, "warm"), filepath.Join(models, "trained"), filepath.Join(models, "moved")
	starterHome := loneStarter(t.TempDir(), 2)
	runNode(t, starterHome)
	noError(t, openTestModel(t, model.Source{Model: ModelConfig{Name: engine.Starter, Precision: "f32"}}).Policy().Export("hf", warm))
	noError(t, openTestModel(t, model.Source{Model: ModelConfig{Precision: "f32"}, Home: starterHome.Home}).Policy().Export("hf", trained))
	folderHome := loneStarter(t.TempDir(), 1)
	folderHome.Model.Name = warm
	if got, want := *runNode(t, folderHome).Status.HeldOutBefore, validate(t, model.Source{Model: starterHome.Model}); math.Abs(got-want) > 0.05 {
		t.Errorf("the starter scores %v, and its export %v", want, got)
	}

	for _, c := range []struct {
		config Config
		model  ModelConfig
		want   string
	}{
		{starterHome, ModelConfig{Name: "openai-community/gpt2"}, "belongs to the model starter"},
		{starterHome, ModelConfig{Name: warm}, "belongs to the model starter"},
		{starterHome, ModelConfig{LoRARank: 4}, "was trained in full"},
		{folderHome, ModelConfig{Name: trained}, "belongs to the model " + warm},
	} {
		before := folderContents(t, c.config.Home)
		c.config.Model = c.model
		_, err := Open(t.Context(), c.config)
		if errorWith(t, err, c.want); !maps.Equal(before, folderContents(t, c.config.Home)) {
			t.Errorf("refusing %+v changed the home", c.model)
		}
	}

	noError(t, os.Rename(warm, moved))
	folderHome.Model.Name, folderHome.Rounds = moved, 2
	if snapshot := runNode(t, folderHome); len(snapshot.Rounds) != 2 {
		t.Errorf("with its model moved, the home has the history %v", snapshot.Rounds)
	}
}

func TestAHomeAdmitsOneNodeAndKeepsItsKey(t *testing.T) {
	c := loneStarter(t.TempDir(), 1)
	first := openNode(t, c)
	_, err := Open(t.Context(), c)
	errorWith(t, err, "another node is running")
	key, err := os.Stat(home.At(c.Home).Key())
	if noError(t, err); key.Mode().Perm() != 0o600 || !home.At(c.Home).Locked() {
		t.Errorf("the key's mode is %v, and Locked is %v", key.Mode(), home.At(c.Home).Locked())
	}
	id := first.Status().ID
	noError(t, first.Close())
	if again := runNode(t, c).Status.ID; again != id || home.At(c.Home).Locked() {
		t.Errorf("%s came back as %s, and Locked is %v", id, again, home.At(c.Home).Locked())
	}
}
