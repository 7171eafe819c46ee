package tasks

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"starling/rollouts/tasks/catalog"
	"starling/rollouts/tasks/ref"
)

type testGenerator struct {
	info     GeneratorInfo
	generate func(level int, seed uint64) Problem
}

func (g testGenerator) Info() GeneratorInfo                     { return g.info }
func (g testGenerator) Generate(level int, seed uint64) Problem { return g.generate(level, seed) }

// times has 400 problems, which both levels share in different words.
func times(factor uint64) testGenerator {
	return testGenerator{GeneratorInfo{Name: "times", Levels: 2, MaxTokens: 9}, func(level int, seed uint64) Problem {
		n := seed % 400
		return Problem{Text: fmt.Sprint("level ", level, ": ", n), Key: fmt.Sprint(n), Answer: fmt.Sprint(n*factor + factor)}
	}}
}

func withTask(g Generator) Config { return Config{Generators: []Generator{g}} }

func TestNodesShareAGeneratorsQuestionsAndOthersIgnoreThem(t *testing.T) {
	sender, twin := open(t, withTask(times(2))), open(t, withTask(times(2)))
	later, short, judged := times(2), times(2), withTask(times(2))
	later.info.Version, short.info.Levels, judged.Rewarder = 2, 1, constant(1)
	strangers := map[string]*Set{
		"built-in tasks": open(t, Config{Tasks: []string{"add"}}), "the same name": open(t, withTask(times(3))),
		"a later version": open(t, withTask(later)), "fewer levels": open(t, withTask(short)),
		"a Rewarder": open(t, judged),
	}
	for seed := range uint64(50) {
		q := draw(t, sender, Source{"go_times", 2}, seed*0x9e3779b97f4a7c15)
		rebuilt, err := twin.Rebuild(q.Ref)
		if err != nil || rebuilt.Plain() != q.Plain() || score(t, rebuilt, q.Answer) != 1 || score(t, rebuilt, "x") != 0 {
			t.Fatalf("%s: rebuilt as %q, %v", q.Ref, rebuilt.Text(), err)
		}
		for name, stranger := range strangers {
			if _, err := stranger.Rebuild(q.Ref); !errors.Is(err, ref.ErrUnknownTask) {
				t.Fatalf("a node with %s: %v", name, err)
			}
		}
	}
	if _, err := twin.Rebuild("go_times/1/1/zz"); !errors.Is(err, ref.ErrMalformed) {
		t.Error(err)
	}
}

func TestAGeneratorsHeldOutProblemsAreNeverTrainedOnAtAnyLevel(t *testing.T) {
	s := open(t, withTask(times(2)))
	held := map[string]bool{}
	for _, q := range slices.Concat(must(s.HeldOut(t.Context(), Validation, 400)), must(s.HeldOut(t.Context(), Test, 400))) {
		if _, err := s.Rebuild(q.Ref); !errors.Is(err, ref.ErrHeldOut) || held[q.Answer] {
			t.Errorf("%s: %v; repeated: %t", q.Ref, err, held[q.Answer])
		}
		held[q.Answer] = true
	}
	if len(held) < 20 || len(held) > 60 {
		t.Errorf("%d of 400 are held out", len(held))
	}
	for _, source := range s.Levels(s.Sources()[0]) {
		for seed := range uint64(500) {
			if q := draw(t, s, source, seed); held[q.Answer] {
				t.Fatalf("drew %q", q.Text())
			}
		}
	}
}

func TestAGeneratorIsASourceLikeAnyOther(t *testing.T) {
	c := Config{Tasks: []string{"add"}, Generators: []Generator{times(2)}, System: "Double it."}
	s, source := open(t, c), Source{"go_times", 1}
	got := fmt.Sprint(s.Sources(), s.Levels(source), s.MaxTokens(source), s.Tasks()[len(catalog.List()):][0].Levels)
	if got != "[add:1 go_times:1] [go_times:1 go_times:2] 9 [level 1 level 2]" {
		t.Error(got)
	}
	if q := draw(t, s, source, 0); q.Messages()[0].Content != "Double it." || strings.Count(q.Plain(), "Q: ") != 5 {
		t.Errorf("%v\n%s", q.Messages(), q.Plain())
	}
	if _, err := s.Draw(Source{"go_times", 3}, 0); !errors.Is(err, ref.ErrUnknownTask) {
		t.Error(err)
	}
	if text, err := json.Marshal(c); !c.HasHooks() || string(text) != `{"tasks":["add"],"system":"Double it."}` {
		t.Errorf("%s, %v", text, err)
	}
}

func TestFaultyGeneratorsAreRefused(t *testing.T) {
	calls := 0
	giving := func(p func() Problem) Generator {
		return testGenerator{GeneratorInfo{Name: "x"}, func(int, uint64) Problem { return p() }}
	}
	for want, generators := range map[string][]Generator{
		"is nil":             {nil},
		"its name must be":   {testGenerator{info: GeneratorInfo{Name: "a/b"}}},
		"Levels from 1":      {testGenerator{info: GeneratorInfo{Name: "a", Levels: -1}}},
		"two generators":     {times(2), times(3)},
		"has no Text":        {giving(func() Problem { return Problem{Answer: "1"} })},
		"no Check or Answer": {giving(func() Problem { return Problem{Text: "?"} })},
		"from the seed":      {giving(func() Problem { calls++; return Problem{Text: strconv.Itoa(calls), Answer: "1"} })},
	} {
		if _, err := Open(t.Context(), Config{Generators: generators}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
