package daemon

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"starling/identity"
	"starling/node/internal/health"
	"starling/node/internal/home"
	"starling/node/internal/invite"
	"starling/node/internal/model"
	"starling/node/internal/report"
	"starling/node/internal/stored"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// A journal is a log that a test can read while a node writes it.
type journal struct {
	mu     sync.Mutex
	text   strings.Builder
	onLine func(line string) // may be nil
}

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.onLine != nil {
		j.onLine(string(line))
	}
	return j.text.Write(line)
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) want(t *testing.T, words string) {
	t.Helper()
	j.mu.Lock()
	defer j.mu.Unlock()
	if !strings.Contains(j.text.String(), words) {
		t.Errorf("the log lacks %q:\n%s", words, &j.text)
	}
}

// interruptJoin starts a node, and stops it as its download begins.
func interruptJoin(t *testing.T, c Config) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.Log = (&journal{onLine: func(line string) {
		if strings.Contains(line, "data comes from members") {
			cancel()
		}
	}}).logger()
	if n, err := Open(ctx, c); err == nil {
		t.Fatalf("it fetched nothing, and runs %v (%v)", n.Status().Settings, n.Close())
	} else if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

// invitationTo returns an invitation whose only address is a port of the test's, at which nobody speaks.
func invitationTo(t *testing.T, name string, q invite.Questions) string {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	t.Cleanup(func() { _ = silent.Close() })
	address := fmt.Sprintf("/ip4/127.0.0.1/tcp/%d/p2p/%s", silent.Addr().(*net.TCPAddr).Port, identity.Generate().ID())
	v := invite.Invitation{Name: name, Questions: q}
	v.SetAddresses(swarm.Status{Addresses: []string{address}}, nil)
	return v.String()
}

// replaceHome moves a home away, puts a copy of another run in its place, and returns where the first went.
func replaceHome(t *testing.T, dir, otherRun string) (moved string) {
	moved = filepath.Join(t.TempDir(), "moved")
	noError(t, errors.Join(os.Rename(dir, moved), copyHome(dir, otherRun)))
	return moved
}

func copyHome(to, from string) error {
	return errors.Join(os.CopyFS(to, os.DirFS(from)), os.Chmod(home.At(to).Key(), 0o600))
}

func TestANodeWritesOnlyToTheFolderThatItLocked(t *testing.T) {
	other := loneStarter(t.TempDir(), 2)
	other.Questions.Tasks = []string{"sort"}
	runNode(t, other)

	c := loneStarter(t.TempDir(), 20)
	c.Swarm, c.TensorBoard, c.EvalEvery = onLoopback(), true, 5
	var moved string
	var untouched map[string]string
	c.OnRound = func(r report.Round) {
		if r.Round == 1 {
			moved = replaceHome(t, c.Home, other.Home)
			untouched = folderContents(t, c.Home)
		}
	}
	runNode(t, c)
	if !maps.Equal(folderContents(t, c.Home), untouched) {
		t.Error("the run that took the home's name has been written to")
	}
	groups, _ := filepath.Glob(filepath.Join(moved, "groups", "*.car"))
	_, noPeers := os.Stat(filepath.Join(moved, swarm.PeersFile))
	if round, _ := newestTensors(t, moved); round != 20 || len(readMetrics(t, moved)) != 20 || len(groups) == 0 || noPeers != nil {
		t.Errorf("the moved home has round %d, %d files of groups, and for peers %v", round, len(groups), noPeers)
	}
}

func TestAnInterruptedJoinResumes(t *testing.T) {
	c := onSwarm(t, SwarmConfig{Name: "lab", ShareData: true})
	c.Questions = tasks.Config{Data: []string{writeSums(t)}, Prompt: "left", Answer: "sum"}
	c.Training.MaxTokens = 10
	founder := openNode(t, c)
	joiner := onSwarm(t, SwarmConfig{Join: []string{founder.Status().Invite}})
	joiner.Model.Name, joiner.Training.Completions = "", 5
	interruptJoin(t, joiner)

	moved := filepath.Join(t.TempDir(), "moved")
	noError(t, os.Rename(joiner.Home, moved))
	n := openNode(t, Config{Home: moved, Rejoin: true, EvalEvery: 7})
	got := n.Status().Settings
	for flag, want := range map[string]string{
		"swarm": "lab", "model": "starter", "tasks": "<nil>", "completions": "5", "eval_every": "7", "max_tokens": "10",
	} {
		if fmt.Sprint(got[flag]) != want {
			t.Errorf("--%s is %v, want %s", flag, got[flag], want)
		}
	}
	noError(t, n.Close())
	runNode(t, Config{Home: moved, Rejoin: true, Rounds: 1, Training: TrainingConfig{Completions: 3}})
	if again := openNode(t, Config{Home: moved, Rejoin: true}); again.config.Completions != 3 {
		t.Error("a join that had succeeded was repeated")
	}

	// The flags of a join that someone else began are not this user's word.
	interruptJoin(t, joiner)
	changeAccount(t)
	_, err := Open(t.Context(), Config{Home: joiner.Home, Rejoin: true})
	errorWith(t, err, "give --join INVITE again")
}

// changeAccount makes the rest of a test another user's.
func changeAccount(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
}

func TestAFirstStartThatFailsIsNotTakenForARun(t *testing.T) {
	c := loneStarter(t.TempDir(), 1)
	c.Questions.Tasks, c.Swarm = []string{"sort"}, onBusyPort(t)
	_, err := Open(t.Context(), c)
	errorWith(t, err, "in use")
	var log journal
	c = loneStarter(c.Home, 1)
	c.Log = log.logger()
	openNode(t, c)
	log.want(t, `level=WARN msg="there is no run in this home`)
	log.want(t, `model=starter questions="the default tasks" swarm=none`)
}

func TestACrashResumesFromTheNewestWeights(t *testing.T) {
	c := improvingStarter(t.TempDir(), 3)
	c.EvalEvery = 10
	runNode(t, c)
	c.Rounds = 100
	before := runNode(t, c).Status
	noError(t, os.Remove(checkpointPath(c.Home, 100))) // as if it had been killed before that was written
	best := openTestModel(t, model.Source{Home: c.Home, Best: true}).Round()

	var log journal
	c.Log, c.Rounds = log.logger(), 200
	n := openNode(t, c)
	s := n.Snapshot()
	if best < 10 || s.Status.Round != best || len(s.Rounds) != best || s.Evaluations[len(s.Evaluations)-1].Round != best ||
		*s.Status.HeldOutNow != *before.HeldOutBest || warningText(s.Status, health.Collapsed) != "" {
		t.Errorf("the best is of round %d, and it resumes as %+v with %d points", best, s.Status, len(s.Rounds))
	}
	log.want(t, "best.ckpt")
	var weights, saved bytes.Buffer
	noError(t, n.trainer.Policy.Save(&weights, false))
	checkpoint, err := n.home.OpenCheckpoint(n.home.Shelf().Best(), &stored.State{})
	noError(t, err)
	defer checkpoint.Close()
	if _, err := saved.ReadFrom(checkpoint.Tensors()); err != nil || !bytes.Equal(weights.Bytes(), saved.Bytes()) {
		t.Errorf("its weights are not the best checkpoint's (%v)", err)
	}
	if newest := openTestModel(t, model.Source{Home: c.Home}).Round(); newest != best {
		t.Errorf("ask and export would use round %d", newest)
	}
}

func TestAFileNameThatIsNotUTF8SurvivesARestart(t *testing.T) {
	path := filepath.Join(t.TempDir(), "caf\xe9.csv")
	if err := os.Rename(writeSums(t), path); err != nil {
		t.Skip("this file system has no such names:", err)
	}
	straight := loneStarter(t.TempDir(), 4)
	straight.Questions = tasks.Config{Data: []string{path}, Prompt: "left", Answer: "sum"}
	runNode(t, straight)
	first := straight
	first.Home, first.Rounds = t.TempDir(), 2
	runNode(t, first)
	runNode(t, Config{Home: first.Home, Rounds: 4})
	wantSameTraining(t, first.Home, straight.Home)
}

func TestSupervisedStepsWithNothingToCopyAreRefusedAtOnce(t *testing.T) {
	c := loneStarter(t.TempDir(), 1)
	c.Questions = tasks.Config{Data: []string{writeSums(t)}, Prompt: "left", Answer: "sum", Verifier: "regex"}
	c.Training.SupervisedSteps = 5
	_, err := Open(t.Context(), c)
	errorWith(t, err, "none is known for my sums.csv")
	if s := openNode(t, loneStarter(c.Home, 1)).Status().Settings; s["supervised_steps"] != nil {
		t.Errorf("the home remembers %v", s)
	}
}
