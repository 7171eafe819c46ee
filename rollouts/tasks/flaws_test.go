package tasks

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"starling/rollouts/tasks/ref"
)

// sums returns a CSV file's text: n sound rows, and then the odd ones.
func sums(n int, odd ...string) string {
	rows := []string{"question,answer"}
	for i := range n {
		rows = append(rows, fmt.Sprintf("What is %d more than %d?,%d", i+100, i+200, 2*i+300))
	}
	return strings.Join(append(rows, odd...), "\n")
}

// checked returns the set, with what Check says of it.
func checked(t *testing.T, c Config) (s *Set, notes string, err error) {
	s = open(t, c)
	before := len(s.Files()[0].Notes)
	err = s.Check(t.Context())
	return s, strings.Join(s.Files()[0].Notes[before:], "\n"), err
}

func TestNoVerifierPaysForACopyOfTheQuestionsExpression(t *testing.T) {
	for _, c := range []struct{ verifier, question, answer, copied string }{
		{"math", "Compute 2^10.", "1024", "2^{10}"},
		{"", "Factor $x^2 - 1$.", "(x-1)(x+1)", "x^2 - 1"},
		{"", "What is 84/2?", "42", "84/2"},
		{"number", "Write 10^3 out.", "1000", "10^3"},
		{"", "Write harbour in capitals.", "HARBOUR", "harbour"},
		{"exact", "Name the port.", "Old Harbour", "old harbour"},
	} {
		q := rowsOf(open(t, Config{Data: dataFile(t, "a.csv", "question,answer\n"+c.question+","+c.answer), Verifier: c.verifier}))[0]
		wantRewards(t, q, map[string]float64{`\boxed{` + c.copied + "}": 0, `\boxed{` + c.answer + "}": 1})
	}
}

func TestAFewFlawedRowsAreLeftOutAndCounted(t *testing.T) {
	var odd []string
	for i := range 60 {
		odd = append(odd, fmt.Sprintf("Say that the answer is %d.,%[1]d", i))
	}
	s, notes, err := checked(t, Config{Data: dataFile(t, "a.csv", sums(200, odd...))})
	if err != nil || !strings.Contains(notes, "60 of the rows are left out, because a copy of the question earns 1 (60, such as") {
		t.Fatalf("the notes are %q, and the error %v", notes, err)
	}
	asked := append(must(s.HeldOut(t.Context(), Validation, 100)), must(s.HeldOut(t.Context(), Test, 100))...)
	for seed := range uint64(200) {
		asked = append(asked, draw(t, s, s.Sources()[0], seed))
	}
	for _, q := range asked {
		if strings.HasPrefix(q.Text(), "Say") {
			t.Fatalf("%q is asked", q.Text())
		}
	}
	if _, err := s.Rebuild(rowsOf(s)[200].Ref); !errors.Is(err, ref.ErrAbsentRow) {
		t.Errorf("a peer's group on such a row gives %v", err)
	}
}

func TestASetUpThatIsWrongAsAWholeIsRefusedWithAdviceThatWorks(t *testing.T) {
	names := dataFile(t, "a.csv", "question,shouted,town\nann lee,ANN LEE,Lima\nbob roy,BOB ROY,Oslo\ncy dean,CY DEAN,Rome\n")
	long := dataFile(t, "a.csv", "question,answer,final\nSay it.,"+strings.Repeat("word ", 4000)+",word\n")
	for advice, c := range map[string][2]Config{
		"--verifier exact":      {{Data: names, Answer: "shouted", Verifier: "text"}, {Data: names, Answer: "shouted", Verifier: "exact"}},
		"--prompt and --answer": {{Data: names, Prompt: "{question} The answer is {town}.", Answer: "town"}, {Data: names, Answer: "town"}},
		"answers with --answer": {{Data: long, Answer: "answer"}, {Data: long, Answer: "final"}},
		"write patterns": {
			{Data: dataFile(t, "a.csv", "question,answer\nName a colour.,.*\n"), Verifier: "regex"},
			{Data: dataFile(t, "a.csv", "question,answer\nName a colour.,red|blue\n"), Verifier: "regex"},
		},
	} {
		if _, _, err := checked(t, c[0]); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("got %v, want a refusal that says %q", err, advice)
		}
		if _, notes, err := checked(t, c[1]); err != nil || notes != "" {
			t.Errorf("after %q, the notes are %q and the error %v", advice, notes, err)
		}
	}
}

func TestTextsThatNeedNoCorrectionAreKept(t *testing.T) {
	rows := "question,answer\n"
	for i := range 60 {
		rows += fmt.Sprintf("Hen %d %s eggs,Hen %[1]d lays eggs\n", i, []string{"lay", "laying", "lays"}[i%3])
	}
	if _, notes, err := checked(t, Config{Data: dataFile(t, "a.csv", rows)}); err != nil || notes != "" {
		t.Errorf("the notes are %q, and the error %v", notes, err)
	}
}

// paying is a function as a Rewarder.
type paying func(Attempt) float64

func (p paying) Reward(_ context.Context, a Attempt) (Grade, error) { return Grade{Reward: p(a)}, nil }

func TestTheUsersRewardIsRefusedOnlyWhereItIsSurelyWrong(t *testing.T) {
	const passes, warns, refused = "passes", "warns", "is refused"
	either := func(right bool, high, low float64) float64 { return map[bool]float64{true: high, false: low}[right] }
	sums, options := dataFile(t, "a.csv", sums(20)), dataFile(t, "a.csv", "question,answer\nUp? A) x B) y,A\nDown? A) x B) y,B\n")
	for name, c := range map[string]struct {
		data   []string
		reward paying
		want   string
	}{
		"from 1 to 10":    {sums, func(a Attempt) float64 { return either(a.Extracted == a.Answer, 10, 1) }, passes},
		"below zero":      {sums, func(a Attempt) float64 { return either(a.Extracted == a.Answer, -0.1, -5) }, passes},
		"only in a box":   {sums, func(a Attempt) float64 { return either(strings.Contains(a.Completion, "{"+a.Answer+"}"), 1, 0) }, passes},
		"in its own form": {sums, func(a Attempt) float64 { return either(a.Completion == "RESULT="+a.Answer, 10, 1) }, warns},
		"for brevity":     {sums, func(a Attempt) float64 { return -float64(len(a.Completion)) }, warns},
		"for length":      {sums, func(a Attempt) float64 { return min(float64(len(a.Completion)), 20) }, warns},
		"for steps too": {dataFile(t, "a.csv", "question,answer\n"+strings.Repeat("Think hard. ", 30)+",42"), func(a Attempt) float64 {
			return either(a.Extracted == a.Answer, 1, 0) + float64(len(a.Completion))/100
		}, warns},
		"for any part":    {sums, func(a Attempt) float64 { return either(strings.Contains(a.Answer, a.Extracted), 1, 0) }, refused},
		"for any mention": {options, func(a Attempt) float64 { return either(strings.Contains(a.Completion, a.Answer), 1, 0) }, refused},
	} {
		got := passes
		if _, notes, err := checked(t, Config{Data: c.data, Rewarder: c.reward}); err != nil {
			got = refused
		} else if notes != "" {
			got = warns
		}
		if got != c.want {
			t.Errorf("a reward that pays %s %s, but should be one that %s", name, got, c.want)
		}
	}
}

func TestTheUsersRewardIsAskedOnlyAFewTimes(t *testing.T) {
	var calls atomic.Int32
	reward := paying(func(a Attempt) float64 {
		calls.Add(1)
		return map[string]float64{a.Answer: 1}[a.Extracted]
	})
	if _, _, err := checked(t, Config{Data: dataFile(t, "a.csv", sums(1000)), Rewarder: reward}); err != nil || calls.Load() > 24 {
		t.Errorf("it was asked %d times, and the error is %v", calls.Load(), err)
	}
}
