package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func gradeCommand(t *testing.T, flags ...string) *exec.Cmd {
	file := filepath.Join(t.TempDir(), "sums.csv")
	if err := os.WriteFile(file, []byte("question,answer\n1+1?,2\n2+2?,4\n1+1?,2\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return exec.CommandContext(t.Context(), "starling",
		append([]string{"data", "grade", "--log-level=error", "--data", file}, flags...)...)
}

func TestGradeAnswersEachLineBeforeReadingTheNext(t *testing.T) {
	cmd := gradeCommand(t)
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	results := bufio.NewScanner(stdout)
	for _, step := range [][2]string{
		{"\ufeff" + `{"row": 2, "completion": "So \\boxed{4}."}` + "\r\n", `{"reward":1,"extracted":"4"}`},
		{`{"row": 3.0, "completion": "<answer>4</answer>", "model": "m"}`, `{"reward":0,"extracted":"4"}`},
		{`{"row": "1", "completion": "<think>\\boxed{2}"}`, `{"reward":0,"extracted":""}`},
	} {
		if _, err := io.WriteString(stdin, step[0]+"\n"); err != nil || !results.Scan() || results.Text() != step[1] {
			t.Errorf("%s: got %s, %v", step[0], results.Text(), err)
		}
	}
	if _, err := stdin.Close(), cmd.Wait(); err != nil {
		t.Error(err)
	}
}

// The first request is answered only after the second.
func TestGradeKeepsTheOrderOfItsInput(t *testing.T) {
	cmd := gradeCommand(t, "--reward-workers=2", "--reward-timeout=1m", "--reward-command", `while read -r line; do
		case $line in
		*first*) until [ -e seen ]; do sleep 0.02; done; echo '{"parts": {"a": -2}}';;
		*) echo null; : >seen;;
		esac
	done`)
	cmd.Dir = t.TempDir()
	cmd.Stdin = strings.NewReader(`{"row": 1, "completion": "first"}` + "\n" + `{"row": 1, "completion": "second"}`)
	want := `{"reward":-2,"extracted":"first","parts":{"a":-2}}` + "\n" + `{"reward":null,"extracted":"second"}` + "\n"
	if out, err := cmd.CombinedOutput(); err != nil || string(out) != want {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestGradeNamesABadLineAndKeepsTheResultsBeforeIt(t *testing.T) {
	for line, want := range map[string]string{
		`{"row": 0, "completion": "2"}`:   "there is no row 0: the rows count from 1 to 3",
		`{"row": 4, "completion": "2"}`:   "there is no row 4",
		`{"row": 1.5, "completion": "2"}`: "there is no row 1.5",
		`{"completion": "2"}`:             `"row" is missing`,
		`{"row": 1, "completion": 2}`:     `"completion" is missing or not text`,
		`{'row': 1}`:                      "invalid character",
	} {
		cmd := gradeCommand(t)
		cmd.Stdin = strings.NewReader(`{"row": 1, "completion": "2"}` + "\n\n" + line)
		out, err := cmd.CombinedOutput()
		want = `{"reward":1,"extracted":"2"}` + "\nstarling: line 3: " + want
		if fmt.Sprint(err) != "exit status 1" || !strings.HasPrefix(string(out), want) {
			t.Errorf("%s: %v\n%s", line, err, out)
		}
	}
	cmd := gradeCommand(t, "--reward-command", "./nosuch")
	cmd.Stdin = strings.NewReader(`{"row": 2, "completion": "2"}`)
	out, err := cmd.CombinedOutput()
	if err == nil || !strings.Contains(string(out), "completion 1, of row 2: --reward-command does not work") {
		t.Errorf("%v\n%s", err, out)
	}
}
