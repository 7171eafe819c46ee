package tasks

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"starling/rollouts/tasks/transcript"
)

// withFunctions returns a configuration whose rewards are functions of the given file, rewards.py.
func withFunctions(t *testing.T, rows, source string, functions ...string) Config {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3")
	}
	c := Config{Data: writeFile(t, rows), RewardDir: t.TempDir(), RewardTimeout: time.Minute}
	if err := os.WriteFile(filepath.Join(c.RewardDir, "rewards.py"), []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, function := range functions {
		c.Reward = append(c.Reward, "rewards.py:"+function)
	}
	return c
}

// gradeTexts writes each completion's reward and parts, or its error.
func gradeTexts(t *testing.T, q Question, texts ...string) string {
	var completions []transcript.Completion
	for _, text := range texts {
		completions = append(completions, transcript.Completion{Text: text, Ended: true})
	}
	return describeGrades(q.GradeGroup(t.Context(), completions))
}

func describeGrades(grades []Grade, errs []error) string {
	var lines []string
	for i, grade := range grades {
		switch {
		case errors.Is(errs[i], ErrSkip):
			lines = append(lines, "skipped")
		case errs[i] != nil:
			lines = append(lines, errs[i].Error())
		default:
			lines = append(lines, strings.TrimSuffix(fmt.Sprint(grade.Reward, grade.Parts), " map[]"))
		}
	}
	return strings.Join(lines, "; ")
}

func TestFunctionsGetTheArgumentsThatTRLGives(t *testing.T) {
	t.Parallel()
	c := withFunctions(t, `{"prompt": "The sky is ", "n": 2, "completion": "unused"}
{"prompt": [{"role": "user", "content": "Hi"}], "n": 2.5, "tags": ["a"]}`, `
import json
def record(trainer_state, log_extra, log_metric, **given):
    print("noise"); log_extra("x", []); log_metric("seen", 2)
    json.dump([trainer_state.global_step, trainer_state.max_steps, given], open("given.json", "w"), sort_keys=True)
    return [len(ids) for ids in given["completion_ids"]]`, "record")
	s := open(t, c)
	s.SetProgress(3, 10)
	s.SetTokenizer(func(text string, _ bool) []int32 { return []int32(text) })
	for row, want := range []string{
		`[3, 10, {"completion_ids": [[7], [98, 99]], "completions": ["a", "bc"], "n": [2, 2], "prompts": ["The sky is ", "The sky is "], "tags": [null, null]}]`,
		`[3, 10, {"completion_ids": [[7], [98, 99]], "completions": [[{"content": "a", "role": "assistant"}], [{"content": "bc", "role": "assistant"}]], ` +
			`"n": [2.5, 2.5], "prompts": [[{"content": "Hi", "role": "user"}], [{"content": "Hi", "role": "user"}]], "tags": [["a"], ["a"]]}]`,
	} {
		got := describeGrades(rowsOf(s)[row].GradeGroup(t.Context(), []transcript.Completion{{Text: "a", Ended: true, Tokens: []int32{7}}, {Text: "bc"}}))
		given, _ := os.ReadFile(filepath.Join(c.RewardDir, "given.json"))
		if got != "1 map[record:1 seen:2]; 2 map[record:2 seen:2]" || string(given) != want {
			t.Errorf("row %d earns %s, given\n%s", row+1, got, given)
		}
	}
}

func TestFunctionsAreSummedAsNamedParts(t *testing.T) {
	t.Parallel()
	q := rowsOf(open(t, withFunctions(t, `{"question": "Say it.", "word": "a"}`, `
import asyncio, functools, signal
def rank(completions, **_):
    signal.alarm(0)  # as Math-Verify does, which only the main thread may
    return [None if c == "?" else sorted(completions).index(c) for c in completions]
async def said(completions, word, pay, **_):
    await asyncio.sleep(0)
    return [float("nan") if c[0]["content"] in "?c" else pay * (c[0]["content"] == w) for c, w in zip(completions, word)]
right = functools.partial(said, pay=0.5)`, "rank", "right")))[0]
	const want = "2 map[rank:2 right:0]; 1.5 map[rank:1 right:0.5]; 3 map[rank:3]; skipped"
	for range 2 {
		if got := gradeTexts(t, q, "b", "a", "c", "?"); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnEmptyCompletionDoesNotTurnStringsIntoMessages(t *testing.T) {
	t.Parallel()
	q := rowsOf(open(t, withFunctions(t, `{"prompt": "Go."}`, `def stop(completions, **_): return [c[-1] == "." for c in completions]`, "stop")))[0]
	for range 2 {
		gradeTexts(t, q, "")
		if got := gradeTexts(t, q, "Yes."); got != "1 map[stop:1]" {
			t.Error(got)
		}
	}
}

func TestAsyncFunctionsWorkOnManyGroupsAtOnce(t *testing.T) {
	t.Parallel()
	q := rowsOf(open(t, withFunctions(t, `{"prompt": "Go."}`, `
import asyncio
busy = 0
async def together(completions, log_metric, **_):
    global busy
    busy += 1
    log_metric("beside", busy - 1)
    await asyncio.sleep(0.3 - 0.02 * int(completions[0]))
    busy -= 1
    return [int(completions[0])]`, "together")))[0]
	var callers sync.WaitGroup
	var beside atomic.Int64
	for i := range 8 {
		callers.Go(func() {
			grade, err := q.Grade(t.Context(), fmt.Sprint(i), true)
			if beside.Add(int64(grade.Parts["beside"])); err != nil || grade.Reward != float64(i) {
				t.Errorf("group %d got %v, %v", i, grade, err)
			}
		})
	}
	if callers.Wait(); beside.Load() == 0 {
		t.Error("the groups were scored one after another")
	}
}

func TestAFunctionsMistakesAreExplained(t *testing.T) {
	t.Parallel()
	const source = `calls = 0
def divides(completions, **_):
    global calls; calls += 1
    return [calls / len(completions[0])]
def short(**_): return 1.0
def needs(solution, **_): pass
def counts(completion_ids, **_): return [len(ids) for ids in completion_ids]
def imports(**_): import no_such_package`
	for function, want := range map[string]string{
		"divides": "rewards.py\", line 4, in divides\n    return [calls / len(completions[0])]",
		"short":   "short must return a list with a finite number or None for each of 1 completions, and returned 1.0",
		"needs":   "The row's columns are: prompt", "counts": "give --model", "imports": "the first python3 on PATH",
		"absent": "has no function absent; it has divides, short",
	} {
		q := rowsOf(open(t, withFunctions(t, `{"prompt": "Go."}`, source, function)))[0]
		if _, err := q.Grade(t.Context(), "", true); !errors.Is(err, ErrRewardBroken) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", function, err, want)
		}
		if function != "divides" {
			continue
		}
		// Once it has worked, an exception costs only its group, and Python lives on.
		first := gradeTexts(t, q, "x")
		_, err := q.Grade(t.Context(), "", true)
		if last := gradeTexts(t, q, "x"); first[0] != '2' || last[0] != '4' || errors.Is(err, ErrRewardBroken) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %s, then %v, then %s", first, err, last)
		}
	}
}

func TestAFunctionMayLiveInAPackage(t *testing.T) {
	t.Parallel()
	c := withFunctions(t, `{"prompt": "Go."}`, "")
	if err := os.CopyFS(c.RewardDir, fstest.MapFS{
		"src/kit/__init__.py": {}, "src/kit/values.py": {Data: []byte("PAY = 2")},
		"src/kit/rewards.py": {Data: []byte("from .values import PAY\ndef pay(**_): return [PAY]")},
	}); err != nil {
		t.Fatal(err)
	}
	c.Reward = []string{"src/kit/rewards.py:pay", "kit.rewards:pay"}
	if got := gradeTexts(t, rowsOf(open(t, c))[0], "x"); got != "4 map[pay_1:2 pay_2:2]" {
		t.Error(got)
	}
}

func TestACommandMayTakeWholeGroups(t *testing.T) {
	command := `while read -r line; do case $line in
		*'"completion":"a","extracted":"a","ended":true'*'"completion":"b"'*) echo '{"rewards": [2, {"parts": {"x": 1}}, null]}';;
		*) echo '[1, 2]';; esac; done`
	q := rowsOf(open(t, Config{Data: doubles(t, 1, 1), RewardCommand: command, RewardGroups: true}))[0]
	if got := gradeTexts(t, q, "a", "b", "c"); got != "2; 1 map[x:1]; skipped" {
		t.Error(got)
	}
	if got := gradeTexts(t, q, "a"); !strings.Contains(got, "a list of 1, one for each completion") {
		t.Error(got)
	}
}

// serveJudge starts an OpenAI endpoint that replies to each prompt as told.
func serveJudge(t *testing.T, reply func(prompt string) string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ Messages []Message }
		if json.NewDecoder(r.Body).Decode(&request) != nil || r.Header.Get("Authorization") != "Bearer the-judges-key" {
			http.Error(w, "wrong key "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		_, _ = fmt.Fprintf(w, `{"choices": [{"message": {"content": %q}}]}`, reply(request.Messages[0].Content))
	}))
	t.Cleanup(server.Close)
	t.Setenv("STARLING_JUDGE_KEY", "the-judges-key")
	return server.URL
}

// The judge answers nobody until it has been asked about all of a default round's 64 completions.
func TestAJudgeIsAskedAboutAWholeRoundAtOnceAndOnlyOnce(t *testing.T) {
	var asked atomic.Int64
	all := make(chan struct{})
	q := rowsOf(open(t, Config{Data: doubles(t, 1, 1), JudgeModel: "m", Judge: serveJudge(t, func(string) string {
		if asked.Add(1) == 64 {
			close(all)
		}
		select {
		case <-all:
			return "Score: 1"
		case <-time.After(time.Minute):
			return "Too few came."
		}
	})}))[0]
	var texts []string
	for i := range 3 * 64 {
		texts = append(texts, fmt.Sprint(i%64))
	}
	if got := gradeTexts(t, q, texts...); strings.Trim(got, "1; ") != "" || asked.Load() != 64 {
		t.Errorf("%d requests gave %s", asked.Load(), got)
	}
}

func TestAnEmptyRubricIsToldOf(t *testing.T) {
	for rubric, want := range map[string]bool{"": true, "Give 1 to a polite reply.": false} {
		var log strings.Builder
		open(t, Config{Data: doubles(t, 1, 1), Judge: serveJudge(t, nil), JudgePrompt: rubric, Log: slog.New(slog.NewTextHandler(&log, nil))})
		if strings.Contains(log.String(), "--judge-prompt is empty") != want {
			t.Errorf("the rubric %q logs %q", rubric, log.String())
		}
	}
}

func TestAnUnreadableVerdictLeavesItsCompletionOut(t *testing.T) {
	var log strings.Builder
	c := withFunctions(t, `{"prompt": "Go."}`, "def one(completions, **_): return [1] * len(completions)", "one")
	c.JudgeModel, c.JudgePrompt, c.Log = "m", "Be kind.", slog.New(slog.NewTextHandler(&log, nil))
	c.Judge = serveJudge(t, func(prompt string) string {
		if strings.HasPrefix(prompt, "Be kind.") && strings.Contains(prompt, "\nfine\n") {
			return "Score: 3"
		}
		return "Hard to say."
	})
	if got := gradeTexts(t, rowsOf(open(t, c))[0], "fine", "odd"); got != "4 map[judge:3 one:1]; skipped" || !strings.Contains(log.String(), "Hard to say.") {
		t.Errorf("beside a function: %s\n%s", got, &log)
	}
	c.Reward = nil
	if got := gradeTexts(t, rowsOf(open(t, c))[0], "fine", "odd"); got != "3; skipped" {
		t.Errorf("alone: %s", got)
	}
	t.Setenv("STARLING_JUDGE_KEY", "another-secret")
	_, err := rowsOf(open(t, c))[0].Grade(t.Context(), "fine", true)
	if !errors.Is(err, ErrRewardBroken) || !strings.Contains(err.Error(), "STARLING_JUDGE_KEY") || strings.Contains(err.Error(), "another-secret") {
		t.Errorf("with a wrong key: %v", err)
	}
}

func TestRewardFlagsThatDoNotFitAreRefused(t *testing.T) {
	for want, c := range map[string]Config{
		"FILE.py:FUNCTION": {Reward: []string{"python3 reward.py"}}, "twice": {Reward: []string{"a.py:f", "a.py:f"}},
		"give it, or them": {Reward: []string{"a.py:f"}, RewardCommand: "x"}, "give --judge URL": {JudgePrompt: "x"},
		"applies to a --reward-command": {RewardGroups: true}, "replaces --verifier": {Reward: []string{"a.py:f"}, Verifier: "text"},
		"is not an address": {Judge: "gpt-4"}, "give --env URL": {EnvReset: "{}"},
	} {
		c.Data = doubles(t, 1, 1)
		if _, err := Open(t.Context(), c); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFunctionsGetACSVFilesNumbersAsNumbers(t *testing.T) {
	t.Parallel()
	c := withFunctions(t, "question,count,code,size\nOne?,7,007,\nTwo?,-3,12,2.5\n", `
def types(count, code, size, **_):
    return [float((count[0], code[0], size[0]) in [(7, "007", None), (-3, "12", 2.5)])]`, "types")
	for _, q := range rowsOf(open(t, c)) {
		if got := gradeTexts(t, q, "a"); got != "1 map[types:1]" {
			t.Errorf("%s earns %s", q.Text(), got)
		}
	}
}
