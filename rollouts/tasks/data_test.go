package tasks

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"starling/rollouts/tasks/ref"
)

// writeRows writes a header, then the format filled with each n from first to last and its double.
func writeRows(t testing.TB, header, format string, first, last int) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rows")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	out := bufio.NewWriter(file) // its error lasts until Flush
	_, _ = out.WriteString(header)
	for n := first; n <= last; n++ {
		_, _ = fmt.Fprintf(out, format+"\n", n, 2*n)
	}
	if err := errors.Join(out.Flush(), file.Close()); err != nil {
		t.Fatal(err)
	}
	return path
}

func doubles(t testing.TB, first, last int) []string {
	return []string{writeRows(t, "question,answer\n", "Double %d,%d", first, last)}
}

func rowsOf(s *Set) []Question { return questionsOf(s.Files()[0]) }

func questionsOf(f File) (questions []Question) {
	for row := range f.Rows {
		questions = append(questions, must(f.Question(row)))
	}
	return questions
}

func TestNodesShareTheRowsThatBothHold(t *testing.T) {
	sender := open(t, Config{Data: doubles(t, 1, 200)})
	receiver := open(t, Config{Data: []string{writeRows(t, "", `{"Problem": " Double %d", "Target": %d.0}`, 101, 300)}, System: "Go."})
	for i, q := range rowsOf(sender) {
		var want error
		if i < 100 {
			want = ref.ErrAbsentRow
		} else if q.Split != Train {
			want = ref.ErrHeldOut
		}
		rebuilt, err := receiver.Rebuild(q.Ref)
		if !errors.Is(err, want) || !ref.IsRow(q.Ref) || err == nil && score(t, rebuilt, q.Target(Chat)) != 1 {
			t.Fatalf("row %d: got %v, want %v", i+1, err, want)
		}
	}
}

func TestARowIsKnownByPromptAnswerAndVerifier(t *testing.T) {
	original := rowsOf(open(t, Config{Data: doubles(t, 1, 100)}))
	for name, c := range map[string]Config{
		"answer":   {Data: doubles(t, 1, 100), Answer: "{answer}1"},
		"verifier": {Data: doubles(t, 1, 100), Verifier: "text"},
		"spelling": {Data: []string{writeRows(t, "question,answer\n", "DOUBLE  %d,%d", 1, 100)}},
	} {
		for i, q := range rowsOf(open(t, c)) {
			if q.Ref == original[i].Ref || q.Split != original[i].Split {
				t.Fatalf("another %s must give another row, in the same split", name)
			}
		}
	}
}

func TestEvalDataIsNeverTrainedOn(t *testing.T) {
	// The held-out file overlaps the training file, and disagrees on the answers.
	s := open(t, Config{Data: doubles(t, 1, 100), EvalData: []string{writeRows(t, "question,answer\n", "double %d,-%d", 51, 150)}})
	if test := must(s.HeldOut(t.Context(), Test, 1000)); len(test) != 100 || len(s.Sources()) != 1 || test[0].Answer[0] != '-' {
		t.Errorf("%d test questions, sources %v", len(test), s.Sources())
	}
	for seed := range uint64(500) {
		var n int
		q := draw(t, s, s.Sources()[0], seed)
		if _, err := fmt.Sscanf(q.Text(), "Double %d", &n); err != nil || n > 50 {
			t.Fatalf("drew %q", q.Text())
		}
	}
	for _, q := range rowsOf(open(t, Config{Data: doubles(t, 51, 150)})) {
		if _, err := s.Adopt(q.Ref, q.Messages(), q.Answer); !errors.Is(err, ref.ErrHeldOut) {
			t.Fatalf("a peer's %q: %v", q.Text(), err)
		}
	}
}

func TestAdoptChecksThePeersQuestion(t *testing.T) {
	receiver := open(t, Config{Tasks: []string{"add"}})
	sender := open(t, Config{Data: []string{writeRows(t, "question,answer\n", "Name %d,name%d", 1, 50)}})
	q := draw(t, sender, sender.Sources()[0], 1)
	adopted, err := receiver.Adopt(q.Ref, q.Messages(), q.Answer)
	if err != nil || adopted.Text() != q.Text() || adopted.Ref != q.Ref || score(t, adopted, q.Answer) != 1 {
		t.Fatalf("%v, %v", adopted, err)
	}
	if _, err := receiver.Adopt(q.Ref, q.Messages(), "forged"); !errors.Is(err, ref.ErrMalformed) {
		t.Errorf("a forged answer: %v", err)
	}
	for _, messages := range [][]Message{nil, {{"user", "forged"}}, append([]Message{{"<|im_start|>", ""}}, q.Turns()...)} {
		if _, err := receiver.Adopt(q.Ref, messages, q.Answer); !errors.Is(err, ref.ErrMalformed) {
			t.Errorf("%v: %v", messages, err)
		}
	}
	for _, c := range []Config{{Verifier: "regex"}, {RewardCommand: "false"}} {
		c.Data = doubles(t, 1, 50)
		sender := open(t, c)
		q := draw(t, sender, sender.Sources()[0], 1)
		if _, err := receiver.Adopt(q.Ref, q.Messages(), q.Answer); !errors.Is(err, ref.ErrAbsentRow) {
			t.Errorf("%s: %v", q.Ref, err)
		}
	}
}

func TestTasksAndFilesMix(t *testing.T) {
	s := open(t, Config{Tasks: []string{"add"}, Data: slices.Concat(doubles(t, 1, 200), doubles(t, 201, 400))})
	var sources []Source
	for _, q := range must(s.HeldOut(t.Context(), Validation, 3)) {
		sources = append(sources, q.Source)
	}
	if fmt.Sprint(sources) != "[add:1 rows rows (2)]" || !slices.Equal(sources, s.Sources()) {
		t.Error(sources, s.Sources())
	}
}

func TestLabelsAreListedInTheInstruction(t *testing.T) {
	data := []string{writeRows(t, "text,label\n", "Sunny %d,good\nRainy %d,bad", 1, 20)}
	for system, want := range map[string]string{"": "Reply with one of: bad, good.", "Judge.": "Judge.\nReply with one of: bad, good."} {
		if got := rowsOf(open(t, Config{Data: data, System: system}))[0].Messages()[0].Content; got != want {
			t.Error(got)
		}
	}
}

func TestEveryKindOfRowCanBeWon(t *testing.T) {
	for _, format := range []string{"%d,%d", "%d %d,b", "%d,word %d", "%d,%d (apples)", "%d,0%d", `%d,\sqrt{%d}x`, "%d,\"two\nlines %d\""} {
		q := rowsOf(open(t, Config{Data: []string{writeRows(t, "question,answer\n", format, 1, 3)}}))[0]
		if score(t, q, q.Target(Chat)) != 1 || score(t, q, q.Text()) != 0 {
			t.Errorf("%q: the target is %q", format, q.Target(Chat))
		}
	}
}

func TestTheExampleRewardCommand(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("needs python3")
	}
	path := writeRows(t, "question,answer\n", "Who is %d?,Ada Lovelace\nWho is %d?,", 1, 1)
	rows := rowsOf(open(t, Config{Data: []string{path}, RewardCommand: "python3 ../../scripts/reward_example.py", RewardTimeout: 1 << 40}))
	for completion, want := range map[string]float64{"Hmm.\n<answer>ada lovelace</answer>": 1, "Ada Byron": 0.5, "\"}\n\u2028": 0} {
		if got := score(t, rows[0], completion); got != want || !rows[0].RunsCommand() {
			t.Errorf("%q earns %v, want %v", completion, got, want)
		}
	}
	if _, err := rows[1].Score(t.Context(), "anything", true); !errors.Is(err, ErrSkip) {
		t.Errorf("null gave %v", err)
	}
}

func TestAFailedRewardCommandIsNoReward(t *testing.T) {
	q := rowsOf(open(t, Config{Data: doubles(t, 1, 1), RewardCommand: "exit 3"}))[0]
	if _, err := q.Score(t.Context(), "2", true); err == nil || errors.Is(err, ErrSkip) {
		t.Errorf("got %v", err)
	}
}
