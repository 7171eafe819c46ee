package node

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"starling/engine"
	"starling/node/internal/home"
	"starling/node/internal/train"
	"starling/rollouts/tasks"
)

// A warmUp is the supervised training that turns the engine's random starter
// into a model that is sometimes right, which is all that RL needs.
type warmUp struct {
	Steps, Questions int
	Rate             float64
	// Practice weighs the tasks: with even shares, the easy ones are mastered
	// before the hard ones are ever right.
	Practice map[string]int
}

var starterWarmUp = warmUp{
	Steps: 200, Questions: 48, Rate: 1e-3,
	Practice: map[string]int{"add": 4, "count": 1, "max": 1, "next": 2, "reverse": 4, "sort": 2},
}

// starter keeps the warmed weights for the other nodes of this process.
var starter struct {
	sync.Mutex
	weights []byte
}

// starterWeights returns the warmed-up starter, as the engine saves it. It is
// made once, on the CPU, and kept in the user's cache folder.
func starterWeights(ctx context.Context, threads int, log *slog.Logger) (weights []byte, err error) {
	starter.Lock()
	defer starter.Unlock()
	if starter.weights == nil {
		starter.weights, err = starterWarmUp.weights(ctx, threads, log)
	}
	return starter.weights, err
}

func (w warmUp) weights(ctx context.Context, threads int, log *slog.Logger) ([]byte, error) {
	set, err := tasks.Open(ctx, tasks.Config{Tasks: []string{tasks.Short}})
	if err != nil {
		return nil, err
	}
	defer func() { _ = set.Close() }()
	policy, err := engine.Load(ctx, engine.Options{
		Model: engine.Starter, Device: "cpu", Precision: "f32", Threads: threads, Seed: weightSeed,
		Workload: engine.Workload{Prompts: w.Questions, Completions: 1, PromptTokens: 16, CompletionTokens: 8},
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = policy.Close() }()

	path := w.cachePath(policy, set)
	if cached, err := readTensors(path); err == nil {
		return cached, nil
	}
	log.Info("warming up the starter model", "steps", w.Steps)
	if err := w.run(ctx, policy, set); err != nil {
		return nil, err
	}
	var weights bytes.Buffer
	if err := policy.Save(&weights, false); err != nil {
		return nil, err
	}
	if path != "" {
		if err := writeTensors(path, weights.Bytes()); err != nil {
			log.Debug("the starter model was not cached", "error", err)
		}
	}
	return weights.Bytes(), nil
}

func (w warmUp) run(ctx context.Context, policy *engine.Policy, set *tasks.Set) error {
	d := starterProfile.dialect(policy)
	course := train.Uniform{Set: set, Dialect: d}
	for _, source := range set.Sources() {
		course.Sources = append(course.Sources, slices.Repeat([]tasks.Source{source}, w.Practice[source.Task])...)
	}
	trainer := train.Trainer{Policy: policy, Dialect: d, Course: course}
	for step := range w.Steps {
		// The rate rises over the first tenth of the steps and falls over the last third.
		done := (float64(step) + 0.5) / float64(w.Steps)
		if _, err := trainer.Imitate(ctx, w.Questions, w.Rate*min(10*done, 1, 3*(1-done))); err != nil {
			return err
		}
	}
	return nil
}

// cachePath names the cached weights by all that they depend on. It is empty if
// the user has no cache folder.
func (w warmUp) cachePath(policy *engine.Policy, set *tasks.Set) string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	recipe := fmt.Append(nil, w, policy.Info().Fingerprint)
	for _, q := range set.HeldOut(tasks.Validation, 64) {
		recipe = fmt.Append(recipe, q.Ref, q.Compact(), q.Answer)
	}
	sum := sha256.Sum256(recipe)
	return filepath.Join(dir, "starling", fmt.Sprintf("starter-%x.ckpt", sum[:8]))
}

// isExportedStarter tells by its shape whether a folder holds a starter, trained or not.
func isExportedStarter(folder string) bool {
	type shape struct {
		Vocabulary int `json:"vocab_size"`
		Width      int `json:"hidden_size"`
		Hidden     int `json:"intermediate_size"`
		Layers     int `json:"num_hidden_layers"`
	}
	var found shape
	config, err := os.ReadFile(filepath.Join(folder, "config.json"))
	return folder != "" && err == nil && json.Unmarshal(config, &found) == nil && found == shape{257, 64, 192, 3}
}

func readTensors(path string) ([]byte, error) {
	checkpoint, err := home.OpenCheckpoint(path, &struct{}{})
	if err != nil {
		return nil, err
	}
	defer checkpoint.Close()
	return io.ReadAll(checkpoint.Tensors())
}

func writeTensors(path string, tensors []byte) error {
	return home.WriteCheckpoint(path, struct{}{}, func(w io.Writer) error {
		_, err := w.Write(tensors)
		return err
	})
}
