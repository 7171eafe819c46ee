package setup

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"starling/engine"
	"starling/node/internal/home"
	"starling/node/internal/learner"
	"starling/node/internal/sample"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/catalog"
)

// A WarmUp is the supervised training that turns the engine's random starter
// into a model that is sometimes right, which is all that RL needs.
type WarmUp struct {
	Steps, Questions int
	Rate             float64
	// Practice weighs the tasks: with even shares, the easy ones are mastered
	// before the hard ones are ever right.
	Practice map[string]int
}

var (
	shortPractice  = map[string]int{"add": 4, "count": 1, "max": 1, "next": 2, "reverse": 4, "sort": 2}
	searchPractice = map[string]int{"countdown": 4, "maze": 4, "order": 4}
	agentPractice  = map[string]int{"guess": 4}
)

// WarmUps are the recipes, by the names that homes remember. A search task has no known answer,
// so its practice is on well-formed guesses: the starter learns what an answer looks like, and no more.
var WarmUps = map[string]WarmUp{
	"":             {Steps: 200, Questions: 48, Rate: 1e-3, Practice: shortPractice},
	catalog.Search: {Steps: 500, Questions: 24, Rate: 2e-3, Practice: searchPractice},
	bothFamilies:   {Steps: 500, Questions: 48, Rate: 1e-3, Practice: union(shortPractice, searchPractice)},
	catalog.Agent:  {Steps: 60, Questions: 16, Rate: 2e-3, Practice: agentPractice},
	allFamilies:    {Steps: 500, Questions: 48, Rate: 1e-3, Practice: union(union(shortPractice, searchPractice), agentPractice)},
}

const (
	bothFamilies = catalog.Short + "+" + catalog.Search
	allFamilies  = bothFamilies + "+" + catalog.Agent
)

func union(a, b map[string]int) map[string]int {
	both := maps.Clone(a)
	maps.Copy(both, b)
	return both
}

// warmUpFor names the recipe that suits a new starter's questions.
func warmUpFor(set *tasks.Set) string {
	asks := func(practice map[string]int) bool {
		return slices.ContainsFunc(set.Sources(), func(s tasks.Source) bool { return !s.IsData() && practice[s.Task] > 0 })
	}
	switch {
	case asks(agentPractice) && (asks(shortPractice) || asks(searchPractice)):
		return allFamilies
	case asks(agentPractice):
		return catalog.Agent
	case !asks(searchPractice):
		return ""
	case asks(shortPractice):
		return bothFamilies
	}
	return catalog.Search
}

// WarmUpFor is warmUpFor for tasks given by name. Wrong names are left for whoever asks the questions to report.
func WarmUpFor(ctx context.Context, names []string) string {
	set, err := tasks.Open(ctx, tasks.Config{Tasks: names})
	if err != nil {
		return ""
	}
	defer func() { _ = set.Close() }()
	return warmUpFor(set)
}

// Vary returns the warm-up with another length, or on fewer of its tasks. Zero values change nothing.
func (w WarmUp) Vary(steps int, only []string) (WarmUp, error) {
	all := w.Practice
	w.Steps = cmp.Or(steps, w.Steps)
	if len(only) > 0 {
		w.Practice = map[string]int{}
	}
	for _, task := range only {
		if all[task] == 0 {
			return w, settings.Invalidf("the starter cannot warm up on %q: choose among %s", task, strings.Join(slices.Sorted(maps.Keys(all)), ", "))
		}
		w.Practice[task] = all[task]
	}
	return w, nil
}

// warmed keeps each warm-up's weights for the other nodes of this process.
var warmed = struct {
	sync.Mutex
	weights map[string][]byte
}{weights: map[string][]byte{}}

// Weights returns the warmed-up starter, as the engine saves it. It is made
// once, on the CPU, and kept in the user's cache folder.
func (w WarmUp) Weights(ctx context.Context, threads int, log *slog.Logger) (weights []byte, err error) {
	warmed.Lock()
	defer warmed.Unlock()
	recipe := fmt.Sprint(w)
	if warmed.weights[recipe] == nil {
		warmed.weights[recipe], err = w.make(ctx, threads, log)
	}
	return warmed.weights[recipe], err
}

func (w WarmUp) make(ctx context.Context, threads int, log *slog.Logger) ([]byte, error) {
	families, workload := []string{catalog.Short}, engine.Workload{Prompts: w.Questions, Completions: 1, PromptTokens: 16, CompletionTokens: 8}
	for task := range searchPractice {
		if w.Practice[task] > 0 {
			families, workload.PromptTokens, workload.CompletionTokens = []string{catalog.Short, catalog.Search}, 48, 12
		}
	}
	if w.Practice["guess"] > 0 {
		families, workload.CompletionTokens = append(families, catalog.Agent), 40
	}
	set, err := tasks.Open(ctx, tasks.Config{Tasks: families})
	if err != nil {
		return nil, err
	}
	defer func() { _ = set.Close() }()
	policy, err := engine.Load(ctx, engine.Options{
		Model: engine.Starter, Device: "cpu", Precision: "f32", Threads: threads, Seed: weightSeed, Workload: workload,
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = policy.Close() }()

	cacheDir, _ := os.UserCacheDir() // if the user has none, nothing is kept
	cache, name := home.At(cacheDir), w.cacheName(policy, set)
	if cached, err := readTensors(cache, name); err == nil {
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
	if err := writeTensors(cache, name, weights.Bytes()); err != nil {
		log.Debug("the starter model was not cached", "error", err)
	}
	return weights.Bytes(), nil
}

func (w WarmUp) run(ctx context.Context, policy *engine.Policy, set *tasks.Set) error {
	l := learner.Learner{Encoder: sample.Encoder{Policy: policy, Style: tasks.Compact}, Questions: learner.Questions{Set: set}}
	for _, source := range set.Sources() {
		l.Questions.Sources = append(l.Questions.Sources, slices.Repeat([]tasks.Source{source}, w.Practice[source.Task])...)
	}
	answerOrGuess := func(q tasks.Question, style tasks.Style) string { return cmp.Or(q.Target(style), q.Guess(style)) }
	for step := range w.Steps {
		// The rate rises over the first tenth of the steps and falls over the last third.
		done := (float64(step) + 0.5) / float64(w.Steps)
		if _, err := l.Imitate(ctx, w.Questions, w.Rate*min(10*done, 1, 3*(1-done)), answerOrGuess); err != nil {
			return err
		}
	}
	return nil
}

// cacheName names the cached weights by all that they depend on.
func (w WarmUp) cacheName(policy *engine.Policy, set *tasks.Set) string {
	recipe := fmt.Append(nil, w, policy.Info().Fingerprint)
	questions, _ := set.HeldOut(context.Background(), tasks.Validation, 64) // built-in tasks never fail
	for _, q := range questions {
		recipe = fmt.Append(recipe, q.Ref, q.Compact(), q.Answer)
	}
	return fmt.Sprintf("starling/starter-%.8x.ckpt", sha256.Sum256(recipe))
}

func readTensors(dir home.Dir, name string) ([]byte, error) {
	checkpoint, err := dir.OpenCheckpoint(name, &struct{}{})
	if err != nil {
		return nil, err
	}
	defer checkpoint.Close()
	return io.ReadAll(checkpoint.Tensors())
}

func writeTensors(dir home.Dir, name string, tensors []byte) error {
	return dir.WriteCheckpoint(name, struct{}{}, func(w io.Writer) error {
		_, err := w.Write(tensors)
		return err
	})
}
