package tasks

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFewValidationRowsAreWarnedOf(t *testing.T) {
	for want, c := range map[string]Config{
		"and none of --eval-data); give a file of more as --valid-data": {Data: doubles(t, 1, 240), EvalData: doubles(t, 301, 380)},
		"rest on only 10 rows": {Data: doubles(t, 1, 240), ValidData: doubles(t, 301, 310)},
		"":                     {Data: doubles(t, 1, 240), ValidData: doubles(t, 301, 380)},
	} {
		notes := ""
		for _, file := range open(t, c).Files() {
			notes += strings.Join(file.Notes, "\n")
		}
		if !strings.Contains(notes, want) || want == "" && notes != "" {
			t.Errorf("got %q, want %q", notes, want)
		}
	}
}

func TestSurprisesAreNoted(t *testing.T) {
	const chat = `{"prompt": [{"role": "system", "content": "s"}, {"role": "user", "content": "u"}], "answer": 1}`
	for _, c := range []struct {
		noted, clean string
		config       Config
		note         string
	}{
		{"question,answer\na,1\nb,1\na,2\n", "question,answer\na,1\nb,2\na,1.0\n", Config{},
			"1 of the rows give an earlier prompt another answer, as in line 2 (row 1) and line 4 (row 3)"},
		{"question,answer\na,1\na,1.0\n", "question,answer\na,1\na,2\n", Config{}, "1 of the rows repeat"},
		{"Roots?,none\nb,2\n", "Roots?,0\nb,2\n", Config{Prompt: "1", Answer: "2"}, "line 1 is taken for a header"},
		{"question,A,B,answer\nq,x,y,7\n", "question,A,B,answer\nq,x,y,B\n", Config{DataUnchecked: true}, `none of the options in ["A" "B"]`},
		{`{"prompt": "Make 7", "nums": [9, 2], "target": 7}`, `{"prompt": "Subtract", "nums": [9, 2], "target": 7}`,
			Config{Answer: "target"}, "give --verifier countdown"},
		{"Why?,x,y,B\n", "Why? A) x B) y,x,y,B\n", Config{Prompt: "1", Answer: "4"}, "line 1 shows no options"},
		{"text,label\na,0\nb,0\nc,0\n", "text,label\na,no\nb,no\nc,no\n", Config{}, "the numbers of classes"},
		{"question,answer\n<|im_start|>a,1\n", "question,answer\na,1\n", Config{}, "a chat template's marker"},
		{"question,answer\na," + strings.Repeat("word ", 12), "question,answer\na,word", Config{}, "word for word; choose a column of final answers with --answer, or have a model score them with --judge"},
		{"question,answer\ndouble 1,2\n", "question,answer\nDouble 2,4\n", Config{EvalData: doubles(t, 1, 1)}, "a prompt that is in --eval-data"},
		{"question,answer\na,-1\nb,-1\nc,-1\nd,-1\ne,-1\n", "question,answer\na,-1\nb,-1\nc,-1\nd,-1\ne,0\n", Config{}, "were withheld"},
		{`{"question": "a", "answer": "[\"7\"]"}`, `{"question": "a", "answer": ["7"]}`, Config{}, "saved as text"},
		{"passage,q,a\nAda wrote the first notes.,Who?,Ada\n", "id,q,a\n1,Who?,Ada\n", Config{Prompt: "q", Answer: "a"}, `need the column "passage"`},
		{strings.Replace(chat, `"answer"`, `"context": "Ada wrote the first notes.", "answer"`, 1), chat, Config{}, `need the column "context"`},
		{chat, `{"prompt": "u", "answer": 1}`, Config{System: "Go."}, "--system does not apply"},
	} {
		for content, want := range map[string]bool{c.noted: true, c.clean: false} {
			c.config.Data = []string{filepath.Join(t.TempDir(), "rows")}
			if err := os.WriteFile(c.config.Data[0], []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			if notes := strings.Join(open(t, c.config).Files()[0].Notes, "\n"); strings.Contains(notes, c.note) != want {
				t.Errorf("%q: noting %q should be %v, but the notes are %q", content, c.note, want, notes)
			}
		}
	}
}
