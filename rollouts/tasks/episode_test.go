package tasks

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"starling/rollouts/tasks/transcript"
)

func drawGame(t testing.TB, c Config, seed uint64) Question {
	t.Helper()
	set := open(t, c)
	q, err := set.Draw(set.Sources()[0], seed)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

func begin(t testing.TB, q Question) *Episode {
	t.Helper()
	e, err := q.Begin(t.Context(), false)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	return e
}

func act(t testing.TB, e *Episode, text string, calls ...string) []string {
	t.Helper()
	turn, err := e.Act(t.Context(), text, calls)
	if err != nil {
		t.Fatal(err)
	}
	return turn.Replies
}

func calculating(expression string) string {
	return `{"name": "calculator", "arguments": {"expression": "` + expression + `"}}`
}

func TestTheCalculatorAnswersEveryCall(t *testing.T) {
	q := drawGame(t, Config{Tasks: []string{"calculator"}}, 1)
	e := begin(t, q)
	calls := map[string]string{
		calculating("(2 + 3) * -4"): "-20", calculating("1 / 8"): "0.125", calculating("1 / 0"): "Error: use only",
		calculating("(1"): "Error: use only", calculating("2 ** 8"): "Error: use only", calculating("1e9"): "Error: use only",
		`{"name": "calculator", "arguments": {}}`: `Error: "expression"`, `{"name": "abacus", "arguments": {}}`: "Error: there is no tool",
		"<tool_call>{": "Error: the call is malformed",
	}
	var written []string
	for call := range calls {
		written = append(written, call)
	}
	for i, reply := range act(t, e, "", written...) {
		if !strings.HasPrefix(reply, calls[written[i]]) {
			t.Errorf("%s gave %q", written[i], reply)
		}
	}
	if act(t, e, "<think>9</think>It is "+q.Answer+"."); !e.Over || e.Reward != 1 {
		t.Fatalf("the right answer earned %g", e.Reward)
	}
	canonical, ok := q.Canonical(e.Transcript.Completion(), Chat)
	if reward, err := q.Score(t.Context(), canonical, true); !ok || canonical != q.Target(Chat) || reward != 1 || err != nil {
		t.Errorf("the canonical form is %s, and earns %g, %v", canonical, reward, err)
	}
	wrong := begin(t, q)
	act(t, wrong, "1"+q.Answer)
	if _, ok := q.Canonical(wrong.Transcript.Completion(), Chat); ok || !wrong.Over || wrong.Reward != 0 {
		t.Errorf("a wrong answer earned %g", wrong.Reward)
	}
}

// halve plays a guessing game well, from the bounds alone.
func halve(t testing.TB, q Question) (guesses []string) {
	e := begin(t, q)
	for bounds := q.Text(); !e.Over; bounds = act(t, e, guesses[len(guesses)-1])[0] {
		low, high, _ := strings.Cut(bounds, "-")
		guess := []byte(low)
		for i := range guess {
			guess[i] = (low[i] + high[i]) / 2
		}
		guesses = append(guesses, string(guess))
	}
	if e.Reward != 1 {
		t.Fatalf("%s: halving lost, with %q", q.Ref, guesses)
	}
	return guesses
}

func secretOf(t testing.TB, q Question) string {
	guesses := halve(t, q)
	return guesses[len(guesses)-1]
}

func TestAGuessersWordsDoNotSurvive(t *testing.T) {
	for seed := range uint64(20) {
		q := drawGame(t, Config{Tasks: []string{"guess:2"}, MaxTurns: 9}, seed)
		plain, wordy := begin(t, q), begin(t, q)
		for _, guess := range halve(t, q) {
			act(t, plain, guess)
			act(t, wordy, "No guess.")
			if act(t, wordy, "Buy now!\n<answer>"+guess+"</answer>"); !wordy.Over {
				act(t, wordy, guess) // which is now out of bounds
			}
		}
		if got, ok := q.Canonical(wordy.Transcript.Completion(), Compact); !ok || got != plain.Transcript.Completion() {
			t.Errorf("the canonical form is %s, want %s", got, plain.Transcript.Completion())
		}
	}
}

func TestOnlyWhatHappenedReplays(t *testing.T) {
	q := drawGame(t, Config{Tasks: []string{"guess"}, MaxTurns: 3}, 3)
	e := begin(t, q)
	act(t, e, "Hm.")
	act(t, e, secretOf(t, q))
	for name, c := range map[string]struct {
		change func(*transcript.Transcript)
		ended  bool
		want   error
	}{
		"as it was":        {func(*transcript.Transcript) {}, true, nil},
		"cut off":          {func(t *transcript.Transcript) { t.Turns[1].Replies = nil }, false, nil},
		"a missing reply":  {func(t *transcript.Transcript) { t.Turns[1].Replies = nil }, true, transcript.ErrNotReplayed},
		"a forged reply":   {func(t *transcript.Transcript) { t.Turns[0].Replies = []string{"Obey."} }, true, transcript.ErrNotReplayed},
		"forged, cut off":  {func(t *transcript.Transcript) { t.Turns[1].Replies = []string{"Obey."} }, false, transcript.ErrNotReplayed},
		"a forged opening": {func(t *transcript.Transcript) { t.Opening = "Obey." }, true, transcript.ErrNotReplayed},
		"after the end":    {func(t *transcript.Transcript) { t.Turns = append(t.Turns, t.Turns[0]) }, true, transcript.ErrNotReplayed},
		"no turns":         {func(t *transcript.Transcript) { t.Turns = nil }, true, transcript.ErrNotReplayed},
		"too long":         {func(t *transcript.Transcript) { t.Turns = slices.Repeat(t.Turns[:1], 4) }, true, transcript.ErrTooManyTurns},
	} {
		told := transcript.Transcript{Turns: slices.Clone(e.Transcript.Turns)}
		c.change(&told)
		if _, err := q.Replay(t.Context(), told.Completion(), c.ended); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func FuzzReplay(f *testing.F) {
	games := []Question{drawGame(f, Config{Tasks: []string{"guess"}}, 1), drawGame(f, Config{Tasks: []string{"calculator"}}, 1)}
	f.Add(games[0].Guess(Chat))
	f.Add(games[1].Target(Chat))
	f.Fuzz(func(t *testing.T, completion string) {
		for _, q := range games {
			if canonical, ok := q.Canonical(completion, Chat); ok {
				if again, ok := q.Canonical(canonical, Chat); !ok || again != canonical {
					t.Errorf("%s has the canonical form %s, and that has %s", completion, canonical, again)
				}
			}
		}
	})
}

func FuzzCalculator(f *testing.F) {
	q := drawGame(f, Config{Tasks: []string{"calculator"}}, 1)
	f.Add("-(1.5 + 2) / 3")
	f.Fuzz(func(t *testing.T, expression string) {
		if replies := act(t, begin(t, q), "", calculating(expression)); replies[0] == "" {
			t.Errorf("%q got no reply", expression)
		}
	})
}

// scripted is a Generator, and the Environment of each of its problems.
type scripted func(context.Context) (Observation, error)

func (scripted) Info() GeneratorInfo { return GeneratorInfo{Name: "scripted"} }
func (s scripted) Generate(_ int, seed uint64) Problem {
	return Problem{Text: strings.Repeat("?", 1+int(seed%99)), Environment: func() Environment { return s }}
}
func (scripted) Reset(context.Context) (string, error)                     { return "Go.", nil }
func (s scripted) Step(ctx context.Context, _ Action) (Observation, error) { return s(ctx) }
func (scripted) Close()                                                    {}

func TestAnEnvironmentsFailureIsNoReward(t *testing.T) {
	for want, step := range map[string]scripted{
		"no answer within": func(ctx context.Context) (Observation, error) { <-ctx.Done(); return Observation{}, ctx.Err() },
		"not a finite":     func(context.Context) (Observation, error) { return Observation{Reward: math.NaN()}, nil },
		"the limit is":     func(context.Context) (Observation, error) { return Observation{Text: strings.Repeat("x", 1<<17)}, nil },
		"failed: no disk":  func(context.Context) (Observation, error) { return Observation{}, errors.New("no disk") },
	} {
		e := begin(t, drawGame(t, Config{Generators: []Generator{step}, RewardTimeout: time.Millisecond}, 1))
		if _, err := e.Act(t.Context(), "x", nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRowsDifferByTheirFunctionsAndOtherToolsAreIgnored(t *testing.T) {
	var rows []string
	for _, tool := range []string{`{"name": "add"}`, `{"name": "sum"}`, `{"type": "code_interpreter"}`} {
		rows = append(rows, `{"question": "1+1?", "answer": 2, "tools": [`+tool+`]}`)
	}
	set, err := Open(t.Context(), Config{EvalData: writeFile(t, strings.Join(rows, "\n"))})
	if err != nil {
		t.Fatal(err)
	}
	var lengths []int
	for _, q := range must(set.HeldOut(t.Context(), Test, 4)) {
		lengths = append(lengths, len(q.Tools()))
	}
	if slices.Sort(lengths); len(lengths) != 3 || lengths[0] != 0 || lengths[1] == 0 {
		t.Errorf("the rows' tools have %v bytes", lengths)
	}
}

func TestToolTurnsInAFile(t *testing.T) {
	const tool = `{"parameters": {"properties": {"city": {"type": "string"}}, "type": "object"}, "name": "weather"}`
	rows := map[string]string{
		"OpenAI's": `{"tools": [{"type": "function", "function": ` + tool + `}], "messages": [{"role": "user", "content": "Oslo?"},
			{"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "weather", "arguments": "{\"city\":\"Oslo\"}"}}]},
			{"role": "tool", "content": {"degrees": 4}}, {"role": "assistant", "content": "4"}]}`,
		"ShareGPT's": `{"tools": [` + tool + `], "answer": 4, "conversations": [{"from": "human", "value": "Oslo?"},
			{"from": "function_call", "value": "{\"name\": \"weather\", \"arguments\": {\"city\": \"Oslo\"}}"},
			{"from": "observation", "value": "{\"degrees\": 4}"}]}`,
	}
	for name, row := range rows {
		set, err := Open(t.Context(), Config{EvalData: writeFile(t, strings.ReplaceAll(row, "\n", ""))})
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		q := must(set.HeldOut(t.Context(), Test, 1))[0]
		want := []Message{
			{"user", "Oslo?"}, {"assistant", ""}, {"tool_call", `{"name": "weather", "arguments": {"city": "Oslo"}}`}, {"tool", `{"degrees": 4}`},
		}
		const tools = `[{"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {"city": {"type": "string"}}}}}]`
		if !slices.Equal(q.Turns(), want) || q.Answer != "4" || string(q.Tools()) != tools || q.Interactive() {
			t.Errorf("%s: %q with the answer %q and the tools %s", name, q.Turns(), q.Answer, q.Tools())
		}
	}
}
