package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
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
	"starling/node/internal/settings"
	"starling/node/internal/stored"
	"starling/swarm"
)

// The tests write settings as an embedder does.
type (
	ModelConfig    = settings.Model
	TrainingConfig = settings.Training
	SwarmConfig    = settings.Swarm
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimHome); dir != "" {
		runVictim(dir)
	}
	if encoded := os.Getenv(victimStart); encoded != "" {
		runStart(encoded)
	}
	// The tests and their child processes share a cache, and leave the user's alone.
	user, err := os.MkdirTemp("", "starling")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(user) }()
	for name, value := range map[string]string{"HOME": user, "XDG_CACHE_HOME": user, "XDG_CONFIG_HOME": user, "HF_HUB_OFFLINE": "1"} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorWith(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("want an error with %q, got %v", words, err)
	}
}

// loneStarter configures a seeded starter with a short exam.
func loneStarter(dir string, rounds int) Config {
	return Config{
		Home: dir, Rounds: rounds, Seed: new(uint64(7)), EvalQuestions: 60,
		Model: ModelConfig{Name: engine.Starter, Device: "cpu", Threads: 1},
	}
}

func openNode(t *testing.T, c Config) *Node {
	t.Helper()
	n, err := Open(t.Context(), c)
	noError(t, err)
	t.Cleanup(func() { noError(t, n.Close()) })
	return n
}

// runNode runs a node to its end, and closes it.
func runNode(t *testing.T, c Config) report.Snapshot {
	t.Helper()
	n := openNode(t, c)
	noError(t, n.Run(t.Context()))
	snapshot := n.Snapshot()
	noError(t, n.Close())
	return snapshot
}

// startNode runs a node in the background until stop is called or the test ends.
func startNode(t *testing.T, c Config) (n *Node, stop func()) {
	n = openNode(t, c)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := n.Run(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-ended
		noError(t, n.Close())
	}
	t.Cleanup(stop)
	return n, stop
}

func awaitStatus(t *testing.T, n *Node, what string, condition func(report.Status) bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !condition(n.Status()); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s: %+v", what, n.Status())
		}
	}
}

func warningText(s report.Status, code health.Code) string {
	if i := slices.IndexFunc(s.Warnings, func(w swarm.Warning) bool { return w.Code == string(code) }); i >= 0 {
		return s.Warnings[i].Message
	}
	return ""
}

// newestTensors returns the round, weights and optimizer of a home's newest checkpoint.
func newestTensors(t *testing.T, dir string) (int, []byte) {
	t.Helper()
	var s stored.State
	checkpoint, damage, err := home.At(dir).Shelf().Newest(&s)
	if noError(t, err); len(damage) > 0 {
		t.Fatal(damage)
	}
	if checkpoint == nil {
		return 0, nil
	}
	defer checkpoint.Close()
	tensors, err := io.ReadAll(checkpoint.Tensors())
	noError(t, err)
	return s.Round, tensors
}

func readMetrics(t *testing.T, dir string) (rounds []report.Round) {
	t.Helper()
	file, err := os.ReadFile(filepath.Join(dir, "metrics.jsonl"))
	noError(t, err)
	for line := range bytes.Lines(file) {
		var r report.Round
		noError(t, json.Unmarshal(line, &r))
		rounds = append(rounds, r)
	}
	return rounds
}

// wantSameTraining compares two homes' weights, optimizers and metrics, bit for bit.
func wantSameTraining(t *testing.T, dir, reference string) {
	t.Helper()
	round, tensors := newestTensors(t, dir)
	wantRound, wantTensors := newestTensors(t, reference)
	if round != wantRound || !bytes.Equal(tensors, wantTensors) {
		t.Errorf("the checkpoint of round %d differs from the uninterrupted one of round %d", round, wantRound)
	}
	same := func(a, b report.Round) bool {
		return a.Round == b.Round && a.Reward == b.Reward && a.Loss == b.Loss && a.GradNorm == b.GradNorm && a.NumTokens == b.NumTokens
	}
	if !slices.EqualFunc(readMetrics(t, dir), readMetrics(t, reference), same) {
		t.Error("the metrics differ from the uninterrupted ones")
	}
}

func folderContents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	noError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	}))
	return files
}

func checkpointPath(dir string, round int) string {
	return filepath.Join(dir, "checkpoints", fmt.Sprintf("round-%09d.ckpt", round))
}

func openTestModel(t *testing.T, s model.Source) *model.Model {
	t.Helper()
	s.Model.Device, s.Model.Threads = "cpu", 1
	m, err := model.Open(t.Context(), s)
	noError(t, err)
	t.Cleanup(func() { noError(t, m.Close()) })
	return m
}

// improvingStarter trains on a task on which the starter's greedy answers soon get better.
func improvingStarter(dir string, rounds int) Config {
	c := loneStarter(dir, rounds)
	c.Tasks = []string{"reverse"}
	return c
}
