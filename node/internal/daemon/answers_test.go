package daemon

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"starling/node/internal/export"
	"starling/node/internal/model"
	"starling/node/internal/report"
	"starling/node/internal/serve"

	"starling/engine"
	"starling/node/internal/home"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

// chatReply returns a greedy answer with its first log-probability, which tells one set of weights from another.
func chatReply(t *testing.T, url, name, question string) (answer string, logProb float64) {
	t.Helper()
	body, _ := json.Marshal(map[string]any{
		"model": name, "temperature": 0, "logprobs": true, "messages": []tasks.Message{{Role: "user", Content: question}},
	})
	response, err := http.Post(url+"/v1/chat/completions", "application/json", bytes.NewReader(body))
	if err != nil {
		t.Error(err)
		return "", 0
	}
	defer func() { _ = response.Body.Close() }()
	var reply struct {
		Choices []struct {
			Message  tasks.Message
			LogProbs struct{ Content []struct{ LogProb float64 } }
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || response.StatusCode != http.StatusOK {
		t.Errorf("%s: %v", response.Status, err)
		return "", 0
	}
	if c := reply.Choices[0]; len(c.LogProbs.Content) > 0 {
		return c.Message.Content, c.LogProbs.Content[0].LogProb
	}
	return "", 0
}

func listen(t *testing.T) *serve.Server {
	api, err := serve.Listen(serve.Config{})
	noError(t, err)
	t.Cleanup(func() { noError(t, api.Close()) })
	return api
}

func TestANodeThatAnswersEndsWithTheBitsOfOneThatDoesNot(t *testing.T) {
	quiet, busy, api := t.TempDir(), t.TempDir(), listen(t)
	runNode(t, loneStarter(quiet, 12))

	c, seen := loneStarter(busy, 12), map[float64]bool{}
	c.OnRound = func(report.Round) {
		_, logProb := chatReply(t, api.URL(), "trained", "sort 3142")
		seen[logProb] = true
	}
	n := openNode(t, c)
	api.Serve(n)
	_, untrained := chatReply(t, api.URL(), "trained", "sort 3142")
	var clients sync.WaitGroup
	for _, question := range []string{"max 17", "sort " + strings.Repeat("4", 950)} {
		clients.Go(func() {
			for n.Status().Phase != report.Stopped && !t.Failed() {
				chatReply(t, api.URL(), "trained", question)
			}
		})
	}
	for path, body := range map[string]string{
		"completions":      `{"prompt": "` + strings.Repeat("4", 900) + `", "echo": true, "logprobs": 1, "max_tokens": 1}`,
		"chat/completions": `{"messages": [{"role": "user", "content": "max 17"}], "max_tokens": 20, "response_format": {"type": "json_object"}}`,
		"responses":        `{"input": "max 17", "max_output_tokens": 50, "stream": true, "tools": [{"type": "function", "name": "f"}], "tool_choice": "required"}`,
	} {
		clients.Go(func() {
			for n.Status().Phase != report.Stopped && !t.Failed() {
				response, err := http.Post(api.URL()+"/v1/"+path, "application/json", strings.NewReader(body))
				if err == nil {
					_, _ = io.Copy(io.Discard, response.Body)
					err = response.Body.Close()
				}
				if err != nil || response.StatusCode != http.StatusOK {
					t.Errorf("%s: %v, %v", path, response, err)
				}
			}
		})
	}
	noError(t, n.Run(t.Context()))
	clients.Wait()
	wantSameTraining(t, busy, quiet)

	if _, start := chatReply(t, api.URL(), engine.Starter, "sort 3142"); start != untrained || len(seen) < 10 {
		t.Errorf("the starting model gives %v, and gave %v; 12 rounds answered from %d sets of weights", start, untrained, len(seen))
	}
}

// classifier trains a model of the starter's vocabulary, in each style, on a file of classes.
func classifier(t *testing.T, style tasks.Style, examples int) (dir, data string) {
	dir, data = t.TempDir(), filepath.Join(t.TempDir(), "pets.csv")
	rows := "question,answer\n"
	for i := range 200 {
		rows += fmt.Sprintf("%s %d=,%s\n", []string{"woof", "miaow"}[i%2], i, []string{"dog", "cat"}[i%2])
	}
	noError(t, os.WriteFile(data, []byte(rows), 0o600))
	c := loneStarter(dir, 1)
	c.Questions.Data, c.Training = []string{data}, TrainingConfig{SupervisedSteps: 2, Completions: 2, Local: new(1), External: new(0)}
	c.Questions.Examples = examples
	if style != tasks.Compact {
		c.Model.Name = filepath.Join(t.TempDir(), "base")
		noError(t, openTestModel(t, model.Source{Model: ModelConfig{Name: engine.Starter}}).Policy().Export("hf", c.Model.Name))
		config := filepath.Join(c.Model.Name, "config.json")
		text, err := os.ReadFile(config)
		noError(t, err)
		noError(t, os.WriteFile(config, bytes.Replace(text, []byte(`"num_hidden_layers": 3`), []byte(`"num_hidden_layers": 1`), 1), 0o600))
	}
	if style == tasks.Chat {
		template := `{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}`
		noError(t, os.WriteFile(filepath.Join(c.Model.Name, "chat_template.jinja"), []byte(template), 0o600))
	}
	runNode(t, c)
	return dir, data
}

func barePrompt(t *testing.T, m *model.Model, question string) []int32 {
	t.Helper()
	framed, err := m.Framed()
	noError(t, err)
	prompt, err := framed.Prompt([]tasks.Message{{Role: "user", Content: question}}, nil, nil)
	noError(t, err)
	return prompt.Tokens
}

func TestThePromptTravelsWithTheWeights(t *testing.T) {
	for _, style := range []tasks.Style{tasks.Chat, tasks.Plain, tasks.Compact} {
		dir, data := classifier(t, style, 0)
		m := openTestModel(t, model.Source{Home: dir})
		set, err := m.OpenQuestions(t.Context(), tasks.Config{})
		noError(t, err)
		q := must(set.HeldOut(t.Context(), tasks.Test, 1))[0]
		want, err := m.Encoder().Prompt(q)
		noError(t, err)
		if framed, _ := m.Framed(); framed.Style != style {
			t.Fatalf("the model has style %d, not %d", framed.Style, style)
		}
		rounding, err := m.Rounding(t.Context(), "gguf", filepath.Join(t.TempDir(), "m.gguf"), "q8_0", 3)
		if noError(t, err); rounding.Questions != 3 || !(rounding.LogProbChange > 0 && rounding.LogProbChange < 0.2) {
			t.Errorf("style %d: %+v", style, rounding)
		}
		noError(t, os.Remove(data))

		exported := filepath.Join(t.TempDir(), "out")
		rows, err := export.Write(m, export.Options{Format: "hf", Path: exported, DType: "bf16"})
		noError(t, err)
		files := fmt.Sprint(folderContents(t, exported))
		if rows != 0 || strings.Contains(files, "woof") || !strings.Contains(files, "Trained on: `pets.csv`") {
			t.Errorf("style %d: the export says that it holds %d rows", style, rows)
		}
		for name, source := range map[string]model.Source{"home": {Home: dir}, "export": {Model: ModelConfig{Name: exported}}} {
			if got := barePrompt(t, openTestModel(t, source), q.Text()); !slices.Equal(got, want) {
				t.Errorf("style %d: the %s asks %q, and training %q", style, name, m.Policy().Decode(got), m.Policy().Decode(want))
			}
			source.Raw = true
			if got := m.Policy().Decode(barePrompt(t, openTestModel(t, source), "Hi")); strings.Contains(got, "dog") {
				t.Errorf("style %d: the raw %s asks %q", style, name, got)
			}
		}

		api := listen(t)
		_, err = api.ServeModel(t.Context(), model.Source{Home: dir, Model: ModelConfig{Device: "cpu", Threads: 1}})
		noError(t, err)
		asked, err := m.Ask(t.Context(), q.Text(), model.Decoding{Greedy: true, MaxTokens: 1024}, nil)
		if served, _ := chatReply(t, api.URL(), "trained", q.Text()); err != nil || served != asked {
			t.Errorf("style %d: Ask gives %q, %v, and the API %q", style, asked, err, served)
		}
	}
}

func TestAnAgentsToolTravelsWithItsWeights(t *testing.T) {
	c, out := loneStarter(t.TempDir(), 1), t.TempDir()
	c.Questions.Tasks, c.Training.SupervisedSteps, c.EvalQuestions = []string{"calculator:1"}, 300, 2 // enough to learn the form of a call
	runNode(t, c)
	var record map[string]any
	noError(t, home.At(c.Home).ReadRecord(&record))
	frame := record["frames"].([]any)[0].(map[string]any)
	if !strings.Contains(fmt.Sprint(frame["tools"]), "calculator") {
		t.Errorf("the home's frame is %v", frame)
	}
	delete(frame, "tools") // as the last release stored it
	noError(t, home.At(c.Home).WriteRecord(record))
	_, err := export.Write(openTestModel(t, model.Source{Home: c.Home}), export.Options{Format: "hf", Path: out})
	noError(t, err)
	for _, source := range []model.Source{{Home: c.Home}, {Model: ModelConfig{Name: out}}} {
		var shown strings.Builder
		answer, err := openTestModel(t, source).Ask(t.Context(), "1234+5678", model.Decoding{Greedy: true}, func(piece string) { shown.WriteString(piece) })
		if noError(t, err); answer == "" || !regexp.MustCompile(`^<tool_call>.*</tool_call>\n→ -?\d+\n`+regexp.QuoteMeta(answer)+`$`).MatchString(shown.String()) {
			t.Errorf("%+v answered %q, and showed %q", source, answer, &shown)
		}
	}
}

func TestTheCardShowsAFilesNameAsText(t *testing.T) {
	c, out := loneStarter(t.TempDir(), 1), t.TempDir()
	c.Questions.Data = []string{filepath.Join(t.TempDir(), "a\x1b[2J\u202e`.csv")}
	noError(t, os.WriteFile(c.Questions.Data[0], []byte("question,answer\n1+1,2\n1+2,3\n1+3,4\n"), 0o600))
	runNode(t, c)
	_, err := export.Write(openTestModel(t, model.Source{Home: c.Home}), export.Options{Format: "hf", Path: out})
	noError(t, err)
	if card := folderContents(t, out)[filepath.Join(out, "README.md")]; !strings.Contains(card, "`a\ufffd[2J\ufffd'.csv`") {
		t.Errorf("the card is %q", card)
	}
}

func TestAStoredHomeKeepsItsRowsAndExportsThemOnlyIfAsked(t *testing.T) {
	dir, _ := classifier(t, tasks.Chat, 4)
	want := barePrompt(t, openTestModel(t, model.Source{Home: dir}), "Hi")
	var record map[string]any
	noError(t, home.At(dir).ReadRecord(&record))
	delete(record["settings"].(map[string]any), "examples") // as the releases without that setting wrote it
	record["profile"], record["sized"] = "starter", true
	noError(t, home.At(dir).WriteRecord(record))
	runNode(t, Config{Home: dir, Rounds: 2})

	m, out := openTestModel(t, model.Source{Home: dir}), filepath.Join(t.TempDir(), "out")
	if got := barePrompt(t, m, "Hi"); !slices.Equal(got, want) {
		t.Errorf("resumed, the prompt is %q", m.Policy().Decode(got))
	}
	_, err := export.Write(m, export.Options{Format: "hf", Path: out})
	errorWith(t, err, "--with-examples")
	if _, err := os.Stat(out); err == nil {
		t.Error("the refused export was written")
	}
	rows, err := export.Write(m, export.Options{Format: "hf", Path: out, WithExamples: true})
	if noError(t, err); rows != 2 || !strings.Contains(fmt.Sprint(folderContents(t, out)), "woof") {
		t.Errorf("with examples, the export holds %d rows", rows)
	}
	_, err = export.Write(openTestModel(t, model.Source{Model: ModelConfig{Name: out}}), export.Options{Format: "gguf", Path: t.TempDir()})
	errorWith(t, err, "--with-examples")
}

func TestAHomeWithoutFramesRebuildsThemOrSaysWhyNot(t *testing.T) {
	dir, data := classifier(t, tasks.Chat, 4)
	want := barePrompt(t, openTestModel(t, model.Source{Home: dir}), "Hi")
	var record settings.Record
	noError(t, home.At(dir).ReadRecord(&record))
	record.Frames = nil
	noError(t, home.At(dir).WriteRecord(record))
	if got := barePrompt(t, openTestModel(t, model.Source{Home: dir, Task: "pets.csv"}), "Hi"); !slices.Equal(got, want) {
		t.Errorf("rebuilt, the prompt is %v", got)
	}
	_, err := openTestModel(t, model.Source{Home: dir, Task: "pest.csv"}).Ask(t.Context(), "Hi", model.Decoding{}, nil)
	errorWith(t, err, "there is pets.csv")

	noError(t, os.Remove(data))
	var log bytes.Buffer
	barePrompt(t, openTestModel(t, model.Source{Home: dir, Log: slog.New(slog.NewTextHandler(&log, nil))}), "Hi")
	if !strings.Contains(log.String(), "pets.csv") {
		t.Errorf("the log says %q", log.String())
	}
}
