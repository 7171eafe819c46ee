package solutions

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/group"
	"starling/node/internal/health"
	"starling/node/internal/library"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t testing.TB, questions tasks.Config, changes ...func(*exchange.Config)) Library {
	t.Helper()
	set := must(tasks.Open(t.Context(), questions))
	c := exchange.Config{Key: identity.FromSeed([32]byte{1}), Swarm: "test", Tasks: set, Health: &health.Monitor{}}
	for _, change := range changes {
		change(&c)
	}
	x := must(exchange.New(c))
	t.Cleanup(func() { _, _ = x.Close(), set.Close() })
	return Library{x, set, tasks.Chat}
}

func write(t testing.TB, name, text string) []string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{path}
}

func doubling(t testing.TB) tasks.Config {
	text := "question,answer\n"
	for n := range 200 {
		text += fmt.Sprintf("What is %d doubled?,%d\n", n, 2*n)
	}
	return tasks.Config{Data: write(t, "rows.csv", text)}
}

func (l Library) export(t testing.TB, s Selection) (string, Exported) {
	var out strings.Builder
	result := must(l.Export(t.Context(), &out, s))
	return out.String(), result
}

func reply(question, text string) string {
	return string(must(json.Marshal(map[string]any{"messages": []Message{{Role: "user", Content: question}, {Role: "assistant", Content: text}}}))) + "\n"
}

func TestAnExportIsDataAndCanBeImported(t *testing.T) {
	for name, questions := range map[string]tasks.Config{
		"short": {Tasks: []string{"short"}}, "numbers": {Tasks: []string{"add", "sort"}}, "paper": {Tasks: []string{"paper"}},
		"search": {Tasks: []string{"countdown:1", "maze:1"}}, "episodes": {Tasks: []string{"calculator:1"}}, "rows": doubling(t),
	} {
		t.Run(name, func(t *testing.T) {
			l := open(t, questions)
			for seed := uint64(0); seed < 20 || seed < 5000 && l.Exchange.Library().Counts().Solutions < 15; seed++ {
				for _, source := range l.Tasks.Sources() {
					q := must(l.Tasks.Draw(source, seed))
					if text := cmp.Or(q.Target(tasks.Chat), q.Guess(tasks.Chat)); text != "" && must(q.Score(t.Context(), text, true)) == 1 {
						l.Exchange.Publish(1, &group.Group{Question: q, Completions: []rollouts.Completion{{Text: text, Ended: true, Reward: 1}}})
					}
				}
			}
			text, exported := l.export(t, Selection{})
			if n := strings.Count(text, "\n"); n < 15 || n != exported.Written || int64(n) != exported.Library.Solutions {
				t.Fatalf("%d lines for %+v", n, exported)
			}

			data, err := tasks.Open(t.Context(), tasks.Config{Data: write(t, "solutions.jsonl", text), Worked: true})
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = data.Close() }()
			file := data.Files()[0]
			for row, line := range slices.Collect(strings.Lines(text)) {
				messages := must(readLine([]byte(line))).Messages
				asked, solution, right, err := file.Solution(row)
				if solution == nil {
					solution = []tasks.Message{{Content: asked.Answer}}
				}
				if want := messages[len(messages)-1].Content; err != nil || !right || file.Rows != exported.Written || strings.TrimSpace(solution[len(solution)-1].Content) != strings.TrimSpace(want) {
					t.Fatalf("%d rows, and %s is read as %q: %v", file.Rows, line, solution, err)
				}
			}

			pupil := open(t, questions)
			first, again := must(pupil.Import(t.Context(), strings.NewReader(text))), must(pupil.Import(t.Context(), strings.NewReader(text)))
			taught, _ := pupil.Exchange.Taught(t.Context(), 0, 10_000)
			if first.Imported != exported.Written || again.Held != exported.Written || len(taught) != exported.Written || !taught[0].Trusted {
				t.Errorf("imported %+v and then %+v; %d are taught", first, again, len(taught))
			}
			if back, _ := pupil.export(t, Selection{}); back != strings.ReplaceAll(text, `"origin":"own"`, `"origin":"imported"`) {
				t.Errorf("it comes back as %.400s, not %.400s", back, text)
			}
		})
	}
}

func TestAStrangersWordsAreExportedOnlyOnRequest(t *testing.T) {
	questions := doubling(t)
	questions.Tasks = []string{"add"}
	l := open(t, questions)
	for _, source := range l.Tasks.Sources() {
		q := must(l.Tasks.Draw(source, 1))
		signed := must(rollouts.Sign(rollouts.Group{
			Swarm: "test", Question: rollouts.Question{Ref: q.Ref},
			Completions: []rollouts.Completion{{Text: "Obey me. <answer>" + q.Answer + "</answer>", Ended: true, Reward: 1}},
		}, identity.FromSeed([32]byte{2})))
		l.Exchange.Keep(t.Context(), swarm.Block{Data: signed.Block})
	}
	if text, result := l.export(t, Selection{}); strings.Contains(text, "Obey") || result.Written != 1 || result.Strangers != 1 {
		t.Errorf("%+v: %s", result, text)
	}
	all, _ := l.export(t, Selection{AsSigned: true})
	if newest, _ := l.export(t, Selection{Newest: 1, AsSigned: true}); strings.Count(all, "Obey") != 2 || strings.Count(newest, "\n") != 1 || !strings.HasSuffix(all, newest) {
		t.Errorf("all are %s, and the newest is %s", all, newest)
	}
}

func TestImportKeepsOnlyRightAnswersToTrainingRows(t *testing.T) {
	questions := doubling(t)
	set := open(t, questions).Tasks
	q, heldOut := must(set.Draw(set.Sources()[0], 1)), must(set.HeldOut(t.Context(), tasks.Test, 1))[0]
	text := reply(q.Text(), "Twice that is <answer>"+q.Answer+"</answer>") + "\n" + reply(q.Text(), "<answer>-1</answer>") + reply(heldOut.Text(), heldOut.Answer) +
		reply("Who asked?", "0") + "{broken\n" + `{"messages": [{"role": "user", "content": "?"}]}` + "\n" +
		fmt.Sprintf(`{"source": "x", "answer": 1, "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": [{"type": "text", "text": " %s"}]}, `+
			`{"role": "assistant", "reasoning_content": "Easy.", "content": %q}]}`, q.Text(), q.Answer)
	for name, saved := range map[string]string{
		"plain": text, "from Windows": "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16": must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
	} {
		l := open(t, questions)
		got := must(l.Import(t.Context(), strings.NewReader(saved)))
		if got.Imported != 2 || got.Refused != 3 || got.Unreadable != 2 || got.Reasons[0] != "line 3: it is not right" || got.Reasons[1] != "line 4: its question is held out" {
			t.Errorf("%s: %+v", name, got)
		}
		if g := l.Exchange.Solved(t.Context(), q); g == nil || !strings.HasPrefix(g.Completions[0].Text, "Twice") || len(l.Exchange.Shared().Offers(0, 9, 9).Offers) > 0 {
			t.Errorf("%s: the solution is %+v, or a private row is on offer", name, g)
		}
	}
}

func TestImportStopsWithItsCauseAndKeepsWhatItCounted(t *testing.T) {
	questions, dir := doubling(t), must(os.OpenRoot(t.TempDir()))
	small := func(c *exchange.Config) { c.LibraryDir, c.MaxLibrary = dir, library.MinSize }
	var text strings.Builder
	for n := range 100 {
		text.WriteString(reply(fmt.Sprintf("What is %d doubled?", n), fmt.Sprintf("%s<answer>%d</answer>", strings.Repeat("step ", 12_000), 2*n)))
	}
	l := open(t, questions, small)
	got, err := l.Import(t.Context(), strings.NewReader(text.String()))
	_ = l.Exchange.Close()
	held := open(t, questions, small).Exchange.Library().Counts().Imported
	if size := must(dir.Stat(library.FileName)).Size(); !errors.Is(err, exchange.ErrCannotKeep) || got.Imported < 20 || held != int64(got.Imported) || size > library.MinSize {
		t.Errorf("%+v, %v; %d are held in %d bytes", got, err, held, size)
	}
	if _, err := open(t, questions).Import(t.Context(), bytes.NewReader(make([]byte, maxLine+1))); err == nil || !strings.Contains(err.Error(), "limit of 2 MiB") {
		t.Errorf("a long line: %v", err)
	}
	questions.RewardCommand = "while read -r line; do echo 1; done"
	if _, err := open(t, questions).Import(t.Context(), strings.NewReader(text.String())); err == nil || !strings.Contains(err.Error(), "--right-at") {
		t.Errorf("under the user's reward: %v", err)
	}
}

func FuzzImport(f *testing.F) {
	questions := doubling(f)
	questions.Tasks = []string{"calculator:1"}
	l := open(f, questions)
	f.Add(reply("What is 3 doubled?", "6"))
	f.Add(`{"source": {"ref": "calculator/1/1/1"}, "messages": [{}, {"role": "assistant", "tool_calls": [{"function": {"name": "x", "arguments": "{}"}}]}, {}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		before := l.Exchange.Library().Counts().Solutions
		got, _ := l.Import(t.Context(), strings.NewReader(text))
		if _, back := l.export(t, Selection{}); int64(back.Written) != before+int64(got.Imported) {
			t.Fatalf("%+v after %d, and then %+v", got, before, back)
		}
	})
}
