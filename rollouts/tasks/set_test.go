package tasks

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"starling/rollouts/tasks/catalog"
	"starling/rollouts/tasks/kind"
	"starling/rollouts/tasks/ref"
)

func open(t testing.TB, c Config) *Set {
	t.Helper()
	s, err := Open(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func draw(t *testing.T, s *Set, source Source, seed uint64) Question {
	t.Helper()
	q, err := s.Draw(source, seed)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func score(t *testing.T, q Question, completion string) float64 {
	t.Helper()
	reward, err := q.Score(t.Context(), completion, true)
	if err != nil {
		t.Fatal(err)
	}
	return reward
}

func refs(questions []Question) (refs []string) {
	for _, q := range questions {
		refs = append(refs, q.Ref)
	}
	return refs
}

func everyLevel() (sources []Source) {
	for _, task := range catalog.List() {
		for level := range task.Levels {
			sources = append(sources, Source{task.Name, level + 1})
		}
	}
	return sources
}

func TestSpecs(t *testing.T) {
	s := open(t, Config{Tasks: []string{"bf", " add:2", "bf"}})
	if got := fmt.Sprint(s.Sources(), s.Levels(Source{"bf", 1}), s.Levels(Source{"add", 2})); got != "[bf:1 add:2] [bf:1 bf:2 bf:3 bf:4 bf:5] [add:2]" {
		t.Error(got)
	}
	if paper := open(t, Config{Tasks: []string{catalog.Paper}}).Sources(); len(paper) != 9 {
		t.Errorf("the paper's tasks are %v", paper)
	}
	if _, err := Open(t.Context(), Config{Tasks: []string{"bf:0"}}); !errors.Is(err, ref.ErrUnknownTask) {
		t.Errorf("level 0 gave %v", err)
	}
	for want, c := range map[string]Config{
		"give --tasks or --data":      {},
		`unknown task "sudoku"`:       {Tasks: []string{"sudoku"}},
		"choose from 1 to 5":          {Tasks: []string{"bf:6"}},
		`no level "two"`:              {Tasks: []string{"bf:two"}},
		"apply to your own questions": {Tasks: []string{"bf"}, RewardCommand: "true"},
		"unknown verifier":            {Data: []string{"x"}, Verifier: "command"},
		"x: no such file":             {Data: []string{"x"}},
	} {
		if _, err := Open(t.Context(), c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", c, err, want)
		}
	}
}

func TestAnyNodeRebuildsADrawnQuestion(t *testing.T) {
	sender, receiver := open(t, Config{Tasks: []string{catalog.Paper}}), open(t, Config{Tasks: []string{"add"}})
	for _, source := range everyLevel() {
		for seed := range uint64(10) {
			q := draw(t, sender, source, ^seed)
			rebuilt, err := receiver.Rebuild(q.Ref)
			if err != nil || !reflect.DeepEqual(rebuilt.Messages(), q.Messages()) || len(q.Ref) > 80 {
				t.Fatalf("%s became %v, %v", q.Ref, rebuilt, err)
			}
			if q.Kind() == kind.Search || q.Interactive() {
				continue // a search task knows no answer, and an episode is more than one
			}
			for _, style := range []Style{Chat, Plain, Compact} {
				if score(t, rebuilt, q.Target(style)) != 1 {
					t.Fatalf("%s: its own target %q earns nothing", q.Ref, q.Target(style))
				}
			}
			if reward, _ := rebuilt.Score(t.Context(), q.Answer, false); reward != 0 || !rebuilt.Lenient(q.Answer) {
				t.Fatalf("%s: a completion that was cut off must count only leniently", q.Ref)
			}
		}
	}
}

func TestRebuildSaysWhyNot(t *testing.T) {
	s := open(t, Config{Tasks: []string{"add"}})
	hash := strings.Repeat("0", 40)
	for want, refs := range map[error][]string{
		ref.ErrMalformed:   {"", "add", "add/1/1/", "add/1/01/5", "add/1/1/05", "add/1/0/5", "add/1/1/10000000000000000", "add/1/1/5\n", "row/", "row/1/text/zz"},
		ref.ErrUnknownTask: {"sudoku/1/1/5", "add/99/1/5", "add/1/9/5", "row/2/text/" + hash},
		ref.ErrAbsentRow:   {"row/1/text/" + hash},
		ref.ErrHeldOut:     refs(slices.Concat(must(s.HeldOut(t.Context(), Validation, 3)), must(s.HeldOut(t.Context(), Test, 3)))),
	} {
		for _, ref := range refs {
			if _, err := s.Rebuild(ref); !errors.Is(err, want) {
				t.Errorf("%q: got %v, want %v", ref, err, want)
			}
		}
	}
}

func TestHeldOutProblemsAreNeverDrawnOrShown(t *testing.T) {
	for _, task := range catalog.List() {
		s := open(t, Config{Tasks: []string{task.Name}})
		heldOut, problem := map[string]bool{}, Question.Text
		if task.Name == "guess" { // whose text hides it
			problem = func(q Question) string { return q.Text() + secretOf(t, q) }
		}
		for _, split := range []Split{Validation, Test} {
			questions := must(s.HeldOut(t.Context(), split, 40))
			if len(questions) < 10 {
				t.Errorf("%s has only %d %s questions", task.Name, len(questions), split)
			}
			for _, q := range questions {
				if heldOut[problem(q)] || q.Split != split {
					t.Fatalf("%s is repeated or misplaced", q.Ref)
				}
				heldOut[problem(q)] = true
			}
		}
		for seed := range uint64(500) {
			q := draw(t, s, s.Sources()[0], seed)
			if heldOut[problem(q)] || slices.ContainsFunc(q.examples(), func(m Message) bool { return m.Role == "user" && heldOut[m.Content] }) {
				t.Fatalf("%s shows a held-out problem", q.Ref)
			}
		}
	}
}

func TestSplitFollowsTheProblemAcrossLevelsAndWordings(t *testing.T) {
	splits, repeats := map[string]Split{}, 0
	for _, source := range []Source{{"basic_arithmetic", 1}, {"basic_arithmetic", 2}, {"fraction_simplification", 2}, {"fraction_simplification", 3}} {
		for seed := range uint64(3000) {
			q := builtinQuestion(source, seed)
			terms := strings.FieldsFunc(q.Text(), func(r rune) bool { return r < '0' || r > '9' })
			slices.Sort(terms)
			problem := fmt.Sprint(source.Task, terms, q.Answer, strings.ContainsAny(q.Text(), "*"))
			if earlier, seen := splits[problem]; seen && earlier != q.Split {
				t.Fatalf("%q is both %s and %s", q.Text(), earlier, q.Split)
			} else if seen && source.Level == 3 {
				repeats++
			}
			splits[problem] = q.Split
		}
	}
	var counts [Test + 1]float64
	for _, split := range splits {
		counts[split] += 1 / float64(len(splits))
	}
	if repeats < 20 || min(counts[Validation], counts[Test]) < 0.04 || max(counts[Validation], counts[Test]) > 0.06 {
		t.Errorf("%d repeats, shares %v", repeats, counts)
	}
}

func TestHeldOutListsAreFixedAndFair(t *testing.T) {
	c := Config{Tasks: []string{"add", "sort"}}
	long, short := refs(must(open(t, c).HeldOut(t.Context(), Test, 40))), refs(must(open(t, c).HeldOut(t.Context(), Test, 7)))
	if !slices.Equal(long[:7], short) || strings.Count(fmt.Sprint(long), "add/") != 20 {
		t.Errorf("%v\n%v", long, short)
	}
}

func TestPromptsPutWhatIsSharedFirst(t *testing.T) {
	q := Question{prompt: prompt{
		framing: &framing{instruction: "Add.", examples: []example{{"1+1", "2"}, {"2+3", "5"}}, chatExamples: true},
		turns:   []Message{{"user", "2+3"}},
	}}
	if got := q.Plain(); got != "Add.\n\nQ: 1+1\nA: 2\nQ: 2+3\nA:" {
		t.Errorf("%q", got)
	}
	if got := fmt.Sprint(q.Messages()); got != "[{system Add.} {user 1+1} {assistant 2} {user 2+3}]" {
		t.Error(got)
	}
	s := open(t, Config{Tasks: []string{"add"}, System: "Be brief."})
	if got := draw(t, s, s.Sources()[0], 1).Messages()[0]; got != (Message{"system", "Be brief."}) {
		t.Error(got)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestATextFromAFileIsCleanedOrRefused(t *testing.T) {
	s := open(t, Config{Tasks: []string{"add"}, System: "\ufeffAdd.\r\nBe brief.\r", ChatTemplateKwargs: "\ufeff{}"})
	if got := draw(t, s, s.Sources()[0], 1).Messages()[0].Content; got != "Add.\nBe brief." {
		t.Errorf("the instruction is %q", got)
	}
	for text, want := range map[string]string{"testdata/capitals.csv": `give --system "$(cat FILE)"`, "caf\xe9": "not UTF-8"} {
		if _, err := Open(t.Context(), Config{Tasks: []string{"add"}, System: text}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
