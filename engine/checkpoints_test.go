package engine

import (
	"flag"
	"path/filepath"
	"strings"
	"testing"

	"starling/engine/internal/fixture"
	"starling/engine/internal/hub"
	"starling/engine/internal/jsonfile"
)

var checkpoints = flag.String("checkpoints", "", "download real checkpoints: `try`, or require to fail without GPT-2")

// checkpoint is what transformers computes with a model of the Hub, in float32.
type checkpoint struct {
	fixture.Text
	Model, Commit string
	Scores        []struct {
		Prompt, Completion []int32
		LogProbs           []float32
	}
}

func TestCheckpoints(t *testing.T) {
	if *checkpoints == "" {
		t.Skip("skipped the real checkpoints: run make test-checkpoints")
	}
	files, err := filepath.Glob(fixture.Path("checkpoints", "*.json"))
	if err != nil || len(files) == 0 {
		t.Fatalf("found no reference values: %v", err)
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		t.Run(name, func(t *testing.T) {
			var want checkpoint
			if err := jsonfile.Read(file, &want); err != nil {
				t.Fatal(err)
			}
			dir, err := hub.Resolve(t.Context(), want.Model, nil)
			if err == nil && filepath.Base(dir) != want.Commit { // the model has moved on
				dir, err = hub.Resolve(t.Context(), want.Model+"@"+want.Commit, nil)
			}
			if err != nil && *checkpoints == "require" && name == "gpt2" {
				t.Fatal(err)
			} else if err != nil {
				t.Skipf("skipped the real checkpoint %s: %v", want.Model, err)
			}
			want.Check(t, dir)
			want.checkScores(t, dir)
		})
	}
}

func (want checkpoint) checkScores(t *testing.T, dir string) {
	p, err := Load(t.Context(), Options{Model: dir, Precision: "f32", Frozen: true})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = p.Close() }()
	var groups []Group
	var reference [][][]float32
	for _, s := range want.Scores {
		groups = append(groups, Group{Prompt: s.Prompt, Completions: [][]int32{s.Completion}})
		reference = append(reference, [][]float32{s.LogProbs})
	}
	scores, err := p.Score(t.Context(), groups, 1)
	if err != nil {
		t.Fatal(err)
	}
	gap := largestGap(t, scores, reference)
	t.Logf("log-probabilities on %s are within %.2g", p.Info().Device, gap)
	if !(gap <= 2e-3) {
		t.Error("they must be within 2e-3")
	}
}
