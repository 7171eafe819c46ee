package sweep

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"starling/node/internal/learner"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

const formatVersion = 1

// A folder holds a sweep: sweep.json, a record of each run under runs/, the
// checkpoints of an unfinished run beside its record, and the results.
type folder struct {
	path string
	lock *flock.Flock
}

// A manifest is sweep.json: the part of a setup that decides the results. Zero stands for the node's default.
type manifest struct {
	Version int      `json:"version"`
	Nodes   int      `json:"nodes"`
	Models  []string `json:"model"`
	WarmUps []WarmUp `json:"warm-up"`
	Rounds  int      `json:"rounds"`

	Questions     tasks.Config `json:"questions"`
	Completions   int          `json:"completions"`
	MaxTokens     int          `json:"max-tokens"`
	Temperature   float64      `json:"temperature"`
	StepsPerRound int          `json:"steps-per-round"`
	LoRARank      int          `json:"lora-rank"`
	BaseBits      int          `json:"base-bits,omitempty"`
	NoFilter      bool         `json:"no-filter"`
	Trust         string       `json:"trust,omitempty"`
	EvalEvery     int          `json:"eval-every"`
	EvalQuestions int          `json:"eval-questions"`
}

func manifestOf(s Setup) manifest {
	return manifest{
		formatVersion, s.Nodes, s.Models, s.WarmUps, s.Rounds, s.Questions, s.Completions, s.MaxTokens, s.Temperature,
		s.StepsPerRound, s.LoRARank, s.BaseBits, s.NoFilter, strings.Join(s.Trust, ","), s.EvalEvery, s.EvalQuestions,
	}
}

// openFolder locks a folder, and refuses one that holds runs of another setup.
func openFolder(path string, s Setup) (folder, error) {
	f := folder{path, flock.New(filepath.Join(path, "sweep.lock"))}
	if err := os.MkdirAll(f.runs(), 0o755); err != nil {
		return f, fmt.Errorf("cannot create the sweep's folder: %w; choose another with --dir", err)
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return f, err
	} else if !locked {
		return f, fmt.Errorf("another sweep is running in %s: wait for it, or choose another --dir", path)
	}
	if err := f.claim(manifestOf(s)); err != nil {
		return f, errors.Join(err, f.close())
	}
	return f, nil
}

func (f folder) close() error { return f.lock.Close() }
func (f folder) runs() string { return filepath.Join(f.path, "runs") }

func (f folder) claim(m manifest) error {
	path := filepath.Join(f.path, "sweep.json")
	if records, err := os.ReadDir(f.runs()); err != nil {
		return err
	} else if len(records) == 0 {
		return writeJSON(path, m) // nothing has run, so a mistaken flag may still be put right
	}
	var past manifest
	if err := readJSON(path, &past); err != nil {
		return fmt.Errorf("%w; choose another --dir", err)
	}
	was, now := fields(past), fields(m)
	either := maps.Clone(was)
	maps.Copy(either, now)
	for _, name := range slices.Sorted(maps.Keys(either)) {
		if !bytes.Equal(was[name], now[name]) {
			return settings.Invalidf("the runs in %s have %s %s, not %s: give the same again, or choose another --dir", f.path, name, was[name], now[name])
		}
	}
	return nil
}

func fields(m manifest) (byName map[string]json.RawMessage) {
	encoded, _ := json.Marshal(m) // plain data, which has been read or written before
	_ = json.Unmarshal(encoded, &byName)
	return byName
}

func (f folder) stem(r *run) string {
	return filepath.Join(f.runs(), strings.NewReplacer("/", "-", " ", "-").Replace(fmt.Sprintf("%s seed %d", r.Arm, r.Seed)))
}

func (f folder) record(r *run) string { return f.stem(r) + ".json" }

func (f folder) checkpoint(r *run) string {
	return filepath.Join(f.stem(r), fmt.Sprintf("round-%d", r.Round))
}

// read returns a run's record, which is blank if the run has yet to start.
func (f folder) read(arm Arm, seed uint64, s Setup) (*run, error) {
	r := &run{Version: formatVersion, Arm: arm, Seed: seed, Nodes: make([]trace, s.Nodes)}
	path := f.record(r)
	err := readJSON(path, r)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err == nil && (r.Arm != arm || r.Seed != seed || !r.fits(s)) {
		err = fmt.Errorf("%s is not a record of this run", path)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; delete it to start that run again", err)
	}
	return r, nil
}

// fits reports whether a record has what a run of this setup has by its round.
func (r *run) fits(s Setup) bool {
	if len(r.Nodes) != s.Nodes || len(r.Conditions) != s.Nodes || r.Round < 1 || r.Round > s.Rounds || r.finished() && r.Round < s.Rounds {
		return false
	}
	var due []int
	for round := range r.Round + 1 {
		if s.evaluatesAt(round) {
			due = append(due, round)
		}
	}
	graded := func(e *learner.Grade) bool { return e != nil && len(e.Tasks) > 0 }
	return !slices.ContainsFunc(r.Nodes, func(t trace) bool {
		return graded(t.Test) != r.finished() || graded(t.Greedy) != r.finished() ||
			!slices.EqualFunc(t.Curve, due, func(p point, round int) bool { return p.Round == round })
	})
}

// comparable refuses runs that have started under unlike conditions.
func (f folder) comparable(runs []*run) error {
	var first []string
	for _, r := range runs {
		first = orElse(first, r.Conditions)
		for i, condition := range r.Conditions {
			if condition != first[i] {
				return fmt.Errorf("a run in %s had %s, which cannot be compared with %s: restore what changed, or choose another --dir", f.path, first[i], condition)
			}
		}
	}
	return nil
}

// write replaces a run's record, and only then removes the checkpoints that it no longer names.
func (f folder) write(r *run) error {
	if err := writeJSON(f.record(r), r); err != nil {
		return err
	}
	if r.finished() {
		return os.RemoveAll(f.stem(r))
	}
	entries, err := os.ReadDir(f.stem(r))
	for _, entry := range entries {
		if path := filepath.Join(f.stem(r), entry.Name()); path != f.checkpoint(r) {
			err = errors.Join(err, os.RemoveAll(path))
		}
	}
	return err
}

// publish writes the CSV files and the plots.
func (f folder) publish(s Setup, arms []armRuns) error {
	files := map[string][]byte{"curves.csv": curvesCSV(s, arms), "test.csv": testCSV(s, arms)}
	for _, c := range charts {
		files[c.file] = c.draw(arms)
	}
	for name, content := range files {
		if err := replace(filepath.Join(f.path, name), content); err != nil {
			return err
		}
	}
	return nil
}

func readJSON(path string, value any) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var header struct{ Version int }
	if json.Unmarshal(content, &header) == nil && header.Version > formatVersion {
		return fmt.Errorf("%s was written by a later version of Starling", path)
	}
	if err := json.Unmarshal(content, value); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}

func writeJSON(path string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return replace(path, append(content, '\n'))
}

// replace gives path its content, all or nothing.
func replace(path string, content []byte) error {
	return renameio.WriteFile(path, content, 0o644, renameio.WithTempDir(filepath.Dir(path)))
}
