package tasks

import (
	"context"
	"fmt"
	"iter"
	"os"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestAFileThatChangesLaterChangesNoRow(t *testing.T) {
	data := doubles(t, 1, 50)
	s := open(t, Config{Data: data})
	if err := os.WriteFile(data[0], []byte("question,answer\nDouble 1,3\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for i, q := range rowsOf(s) {
		if q.Text() != fmt.Sprint("Double ", i+1) || q.Answer != fmt.Sprint(2*i+2) {
			t.Fatalf("row %d is %q, %q", i+1, q.Text(), q.Answer)
		}
	}
}

func TestMaxRowsCutsOnlyTheTrainingData(t *testing.T) {
	files := open(t, Config{Data: doubles(t, 1, 50), EvalData: doubles(t, 51, 100), MaxRows: 20}).Files()
	if files[0].Rows != 20 || files[1].Rows != 50 {
		t.Error(files[0].Rows, files[1].Rows)
	}
}

func TestMaxMemoryCoversAllTheFiles(t *testing.T) {
	c := Config{Data: doubles(t, 1, 1000)}
	c.MaxDataMemory = open(t, c).DataMemory()
	open(t, c)
	c.EvalData = doubles(t, 1, 10)
	if _, err := Open(t.Context(), c); err == nil || !strings.Contains(err.Error(), "--max-memory") {
		t.Error(err)
	}
}

func TestRowsThatOnlyARewardTellsApartAreAllTrainedOn(t *testing.T) {
	data := writeFile(t, "prompt,tests\nSort a list.,one\nSort a list.,two\nSort a list.,one\n")
	s, drawn := open(t, Config{Data: data, RewardCommand: "true"}), map[any]int{}
	for seed := range uint64(40) {
		drawn[draw(t, s, s.Sources()[0], seed).fields["tests"]]++
	}
	if notes := fmt.Sprint(s.Files()[0].Notes); len(drawn) != 2 || !strings.Contains(notes, "1 of the rows repeat") {
		t.Error(drawn, notes)
	}
}

func TestAColumnThatTheQuestionsNeedIsNamed(t *testing.T) {
	const long = "Depot %[1]d took in crates on Monday and on Tuesday, and the count came to %[2]d"
	advice := regexp.MustCompile(`--prompt '(.*?)'`)
	for _, c := range []struct {
		data   []string
		needed string
	}{
		{caseFile("19-needed-column.jsonl"), "Mon | 4"},
		{caseFile("19-needed-column-code.jsonl"), "n * 3"},
		{[]string{writeRows(t, "question,it's {n},answer\n", "Double it.,%d,%d", 7, 40)}, "7"},
		{[]string{writeRows(t, "", `{"question": "Row %d of the grid?", "answer": 1, "grid": [["left", "%d"], ["x", "y"]]}`, 1, 40)}, `["left", "2"]`},
		{[]string{writeRows(t, "", `{"report": "`+long+`", "question": "Depot %[1]d?", "choices": ["x", "y"], "answer": "B"}`, 1, 40)}, "Monday"},
		{[]string{writeRows(t, "", `{"事实": "仓库%d收到了%d个箱子", "question": "cause", "choices": ["x%[1]d", "y"], "answer": "B"}`, 1, 40)}, "仓库"},
		{[]string{writeRows(t, "", `{"question": "Who?", "answer": 1, "log": "`+long+`"} {"question": "At %[1]d?", "answer": 1, "log": "`+long+`"}`+
			`{"question": "By %[1]d?", "answer": 1, "log": "`+long+`"}`, 1, 40)}, "Monday"},
		{[]string{writeRows(t, "question,ans0,ans1,label\n", "P%d,wren,eel,0\nQ%d,eel,wren,1", 1, 40)}, "A) wren"},
		{[]string{writeRows(t, "", `{"question": "P%d %d", "pool": ["wren", "eel"], "answer": "B"}`, 1, 40)}, "A) wren"},

		{[]string{writeRows(t, "", `{"question": "Depot %[1]d?", "explanation": "`+long+`", "answer": %[2]d}`, 1, 40)}, ""},
		{[]string{writeRows(t, "", `{"question": "Depot %[1]d?", "answer": %[2]d, "Rechenweg": "`+long+`"}`, 1, 40)}, ""},
		{[]string{writeRows(t, "", `{"question": "P%d", "answer": "x%d", "aliases": ["x%[2]d", "y"]}`, 1, 40)}, ""},
		{[]string{writeRows(t, "id,question,answer\n", "%d,Name an even number.,%d", 1, 40)}, ""},
		{[]string{writeRows(t, "topic,question,answer\n", "whole numbers,Double %d,%d", 1, 40)}, ""},
	} {
		_, err := Open(t.Context(), Config{Data: c.data})
		templates := advice.FindAllStringSubmatch(fmt.Sprint(err), -1)
		if c.needed == "" && err != nil || c.needed != "" && len(templates) != 2 {
			t.Fatalf("needing %q: %v", c.needed, err)
		}
		for i, template := range templates { // the first shows the column, and the second does not
			q := rowsOf(open(t, Config{Data: c.data, Prompt: template[1]}))[0]
			if strings.Contains(q.Text(), c.needed) != (i == 0) || score(t, q, q.Target(Chat)) != 1 {
				t.Errorf("%s gives %q", template[0], q.Text())
			}
		}
	}
}

func TestARewardCommandsQuestionsNeedTheirOptionsAndContextToo(t *testing.T) {
	for row, want := range map[string]string{
		`{"question": "Q", "options": ["x", "y"], "label": ["A", "B"]}`:            `--prompt '{question}\n{options}'`,
		`{"question": "Who?", "passage": "Ada wrote the notes.", "answer": "Ada"}`: `--prompt '{passage}\n{question}'`,
		`{"prompt": "Pass the tests.", "tests": "assert sort([2, 1]) == [1, 2]"}`:  "<nil>",
	} {
		if _, err := Open(t.Context(), Config{Data: writeFile(t, row), RewardCommand: "true"}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", row, err)
		}
	}
}

func TestATemplatesOwnLettersTurnPositionsIntoLetters(t *testing.T) {
	data := writeFile(t, "question,ans0,ans1,label\nP,wren,eel,0\nQ,eel,wren,1\n")
	for template, want := range map[string]string{`{question}\nA) {ans0}\nB) {ans1}`: "B", `{question}\n0) {ans0}\n1) {ans1}`: "1"} {
		if q := rowsOf(open(t, Config{Data: data, Prompt: template}))[1]; q.Answer != want {
			t.Errorf("%s gives %q", template, q.Answer)
		}
	}
}

func TestOptionsAreKnownInEveryPlace(t *testing.T) {
	const listed = `{"question": "Plan A. Which?\n(a) wren (b) eel (c) owl", "answer": `
	for _, c := range []struct {
		data         []string
		row          int
		right, wrong string
	}{
		{caseFile("29-options-in-prompt.jsonl"), 1, "<answer>K</answer>", "L"},
		{caseFile("29-options-in-prompt.jsonl"), 2, "<answer>B</answer>", "B or K"},
		{caseFile("29-options-in-prompt-labelled.jsonl"), 1, "A", "B"},
		{caseFile("30-several-right-options.jsonl"), 2, "C and A", "A"},
		{caseFile("30-several-right-options.jsonl"), 1, "(A)", "A, C"},
		{writeFile(t, listed+`"(a) wren"}`), 1, "A", "B"},
		{writeFile(t, listed+`"eel"}`), 1, "(b)", "A"},
		{writeFile(t, listed+`["c", "a"]}`), 1, "A, C", "C"},
		{writeFile(t, strings.Repeat(listed+`"(b)"}`, 9)+listed+`"owl, perhaps"}`), 1, "B", "A"},
		{writeFile(t, `{"question": "Q", "options": ["wren", "eel"], "answer": "B) eel"}`), 1, "B", "A"},
		{writeFile(t, `{"question": "Q", "options": ["wren", "eel", "owl"], "answer": ["wren", "owl"]}`), 1, "A, C", "A"},
		{writeFile(t, `{"question": "Q", "options": ["wren", "eel", "owl"], "answer": "AC"}`), 1, "C, A", "A"},
		{writeFile(t, `{"question": "Order?", "options": ["x", "y", "z"], "answer": "B, A, C"}`), 1, "B, A, C", "A, B, C"},
	} {
		if q := rowsOf(open(t, Config{Data: c.data}))[c.row-1]; score(t, q, c.right) != 1 || score(t, q, c.wrong) != 0 {
			t.Errorf("%q with the answer %q must take %q and not %q", q.Text(), q.Answer, c.right, c.wrong)
		}
	}
}

func TestAPublishedSetsFaultyRowsAreLeftOutAndCounted(t *testing.T) {
	row := func(question, answer, unused string) string {
		return fmt.Sprintf(`{"question": %q, "choices": ["x", "y"], "answer": %q, "id": %q}`+"\n", question, answer, unused)
	}
	good := row("P", "x", "") + row("Q", "y", "") + row("R", "y", "")
	read := func(shards ...string) (string, error) {
		fetch := func(context.Context, string, string) iter.Seq2[string, error] {
			return func(yield func(string, error) bool) {
				for _, content := range shards {
					if content == "" {
						t.Error("a shard was fetched in vain")
					} else if !yield(writeFile(t, content)[0], nil) {
						return
					}
				}
			}
		}
		s, err := Open(t.Context(), Config{Data: []string{"a/b"}, Fetch: fetch})
		if err != nil {
			return "", err
		}
		return fmt.Sprint(s.Files()[0].Rows, s.Files()[0].Notes), nil
	}
	for want, shards := range map[string][]string{
		"3 [1 rows cannot be used and are left out, such as line 1: the prompt (question) is empty ": {row("", "x", "") + good},
		`3 [1 rows cannot be used and are left out, such as line 1 (row 4): the answer "z" does not`: {good, row("S", "z", "")},
		"no column has a usual name":               {`{"a": 1, "b": 2}`, ""},
		"9 of its 12 rows cannot be used":          {good + strings.Repeat(row("", "x", ""), 9)},
		"another split, as in OWNER/NAME:validati": {row("P", "", "")},
	} {
		if got, err := read(shards...); !strings.Contains(fmt.Sprint(got, err), want) || strings.Contains(fmt.Sprint(got, err), "remove") {
			t.Errorf("got %s, %v\nwant %s", got, err, want)
		}
	}
}

// BenchmarkOpen reads files of 500-byte rows. The peak is the process's, so run one size at a time.
func BenchmarkOpen(b *testing.B) {
	question := "Double %d and then " + strings.Repeat("think ", 75)
	for _, format := range [][3]string{{"csv", "question,answer\n", question + ",%d"}, {"jsonl", "", `{"question":"` + question + `","answer":%d}`}} {
		for _, rows := range []int{100_000, 1_000_000} {
			b.Run(fmt.Sprint(format[0], "/", rows), func(b *testing.B) {
				c := Config{Data: []string{writeRows(b, format[1], format[2], 1, rows)}}
				before, _ := usage(b)
				for b.Loop() {
					if _, err := Open(b.Context(), c); err != nil {
						b.Fatal(err)
					}
				}
				after, peak := usage(b)
				b.ReportMetric((after-before).Seconds()/float64(b.N), "cpu-s/op")
				b.ReportMetric(float64(peak)/1e6, "peak-MB")
			})
		}
	}
}

func usage(b *testing.B) (cpu time.Duration, peakBytes int64) {
	var u syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
		b.Fatal(err)
	}
	if peakBytes = u.Maxrss; runtime.GOOS == "linux" {
		peakBytes *= 1024
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), peakBytes
}
