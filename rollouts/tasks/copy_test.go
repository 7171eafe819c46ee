package tasks

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func saveText(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "rows")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// copies returns the text of a copy of each of the files, and all their questions.
func copies(t *testing.T, c Config) (texts, questions []string) {
	t.Helper()
	set, err := Open(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = set.Close() }()
	for _, f := range set.Files() {
		var text strings.Builder
		if _, err := f.WriteCopy(&text); err != nil {
			t.Fatal(err)
		}
		texts = append(texts, text.String())
		for _, q := range questionsOf(f) {
			questions = append(questions, fmt.Sprint(f.Verifier, q.Ref, q.Split, q.Answer, q.Messages(), q.fields))
		}
	}
	return texts, questions
}

func TestACopyHasTheSameQuestionsAndNoUnusedColumn(t *testing.T) {
	for name, c := range map[string]struct {
		header, row string
		config      Config
	}{
		"decimal commas":    {"question;answer;mail\n", "half of %[1]d;%[1]d,5;SECRET\n", Config{}},
		"columns by number": {"", "SECRET,max %[1]d,%[1]d\n", Config{Prompt: "2", Answer: "3"}},
		"a template":        {"a,b,mail,sum\n", "%[1]d,0,SECRET,%[1]d\n", Config{Prompt: "{a} + {b}", Answer: "sum"}},
		"options":           {"", `{"context": "c", "question": "q%[1]d", "choices": ["x", "y%[1]d"], "answer": "y%[1]d", "mail": "SECRET"}` + "\n", Config{}},
		"several answers":   {"", `{"question": "q%[1]d", "answers": ["Rome", "Roma"], "mail": "SECRET"}` + "\n", Config{}},
		"formulas":          {"", `{"question": "q%[1]d", "answer": "\\sqrt{%[1]d}", "mail": "SECRET"}` + "\n", Config{}},
		"patterns":          {"question,answer,mail\n", "q%[1]d,^a+%[1]d,SECRET\n", Config{Verifier: "regex"}},
		"puzzles":           {"", `{"nums": [%[1]d, 1], "target": %[1]d, "mail": "SECRET"}` + "\n", Config{}},
		"a reward command":  {"", `{"question": "q%[1]d", "tests": [%[1]d, 2.50]}` + "\n", Config{RewardCommand: "cat"}},
	} {
		t.Run(name, func(t *testing.T) {
			text := c.header
			for i := range 60 {
				text += fmt.Sprintf(c.row, i+2)
			}
			c.config.Data = []string{saveText(t, text)}
			texts, want := copies(t, c.config)
			c.config.Data = []string{saveText(t, texts[0])}
			again, got := copies(t, c.config)
			if !slices.Equal(got, want) || again[0] != texts[0] || strings.Contains(texts[0], "SECRET") {
				t.Errorf("%s\nbecame\n%s\nby way of %.300s", want[0], got[0], texts[0])
			}
		})
	}
}

func TestACopyOfTestQuestionsKeepsThemOutAndShowsNone(t *testing.T) {
	train, test := "question,answer\n", "question,answer\n"
	for i := range 60 {
		train += fmt.Sprintf("max %d,%d\nSECRET %d,%d\n", i, i, i, i)
		test += fmt.Sprintf("SECRET %d,%d\n", i, i)
	}
	whole := saveText(t, train)
	texts, _ := copies(t, Config{Data: []string{whole}, EvalData: []string{saveText(t, test)}})
	if all := strings.Join(texts, ""); strings.Contains(all, "SECRET") || strings.Count(all, "max ") != 60 {
		t.Fatalf("the copies are %s", all)
	}
	// A member may have those questions from elsewhere.
	set, err := Open(t.Context(), Config{Data: []string{whole}, EvalData: []string{saveText(t, texts[1])}})
	if err != nil {
		t.Fatal(err)
	}
	for _, q := range rowsOf(set) {
		if strings.Contains(q.Plain(), "SECRET") && q.Split != Test {
			t.Fatalf("%s is not held out", q.Plain())
		}
	}
	_, err = Open(t.Context(), Config{Data: []string{whole}, EvalData: []string{saveText(t, heldOutHeader+strings.Repeat("1\n", maxHeldOutHashes+1))}})
	if err == nil || !strings.Contains(err.Error(), "more than the limit") {
		t.Errorf("with one hash too many: %v", err)
	}
}

// storedCopy is a line of the format's first version, which members keep in their homes.
const storedCopy = `{"starling_copy":1,"file_verifier":"number","verifier":"number","prompt":[{"role":"user","content":"2+2"}],"answer":"4"}` + "\n"

func TestAStoredCopyOpensAndMayBeJudgedAnotherWay(t *testing.T) {
	for _, c := range []Config{{}, {Verifier: "text"}, {RewardCommand: "cat"}} {
		c.Data = []string{saveText(t, "question,answer\n2+2,4\n")}
		want, _ := copies(t, c)
		c.Data = []string{saveText(t, storedCopy)}
		got, _ := copies(t, c)
		if before, _, _ := strings.Cut(got[0], `"columns"`); !strings.HasPrefix(want[0], before) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzCopy(f *testing.F) {
	f.Add([]byte(heldOutHeader + "00ff\n"))
	for _, change := range [][2]string{{"", ""}, {"number", "countdown"}, {"number", "command"}, {"number", "choices"}, {`"4"`, `""`}, {`{"role":"user","content":"2+2"}`, ""}} {
		f.Add([]byte(strings.ReplaceAll(storedCopy, change[0], change[1])))
	}
	f.Add(bytes.ReplaceAll([]byte(strings.ReplaceAll(storedCopy, "number", "regex")), []byte(`"4"`), []byte(`"("`)))
	f.Fuzz(func(t *testing.T, text []byte) {
		path := []string{saveText(t, string(text))}
		set, err := Open(t.Context(), Config{Data: path, EvalData: path})
		if err != nil {
			return
		}
		defer func() { _ = set.Close() }()
		for _, file := range set.Files() {
			for _, q := range questionsOf(file) {
				if len(q.Messages()) == 0 || q.RunsCommand() {
					t.Errorf("%q gave the question %+v", text, q)
				}
			}
		}
	})
}
