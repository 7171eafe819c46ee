package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"starling/engine/internal/fixture"
	"starling/engine/internal/model"
)

func TestACachedPrefixChangesNoAnswerAndDiesWithItsWeights(t *testing.T) {
	for _, name := range fixture.Models {
		o := Options{Model: fixture.LoadModel(t, name).Dir, Device: "cpu", Precision: "f32", Threads: 1}
		trained := trainedForExport(t, o, 0.01)
		o.Frozen = true
		p, reference, random := onCPU(t, o), onCPU(t, o), rand.New(rand.NewPCG(1, 0))
		instruction := randomTokens(random, 37)
		ask := func(shared, own int) (reused bool) {
			before := p.kept
			r := Request{Prompt: Prompt{slices.Concat(instruction[:shared], randomTokens(random, own)), 2, 1}, MaxTokens: 6, Temperature: 1, LogProbs: true}
			for _, c := range answered(t, p, r) {
				wantClose(t, name, c.LogProbs, must(reference.Score(t.Context(), []Group{{Prompt: r.Tokens, Completions: [][]int32{c.Tokens}}}, 1))[0][0], 1e-4)
			}
			for idle := false; !idle; runtime.Gosched() { // Answer returns just before its batch does
				p.queue.mu.Lock()
				idle = !p.queue.served
				p.queue.mu.Unlock()
			}
			return p.kept == before
		}
		ask(37, 5)
		wanted := name != "lfm2" && name != "qwen3.5" // which are recurrent
		if got := []bool{ask(37, 20), ask(37, 0), ask(21, 3), ask(2, 30)}; !slices.Equal(got, []bool{wanted, wanted, wanted, false}) {
			t.Errorf("%s: the prefix was reused %v", name, got)
		}
		ask(37, 5)
		reference = trained
		must(0, p.Restore(bytes.NewReader(savedState(t, trained, false))))
		if ask(37, 5) {
			t.Errorf("%s: the prefix outlived its weights", name)
		}
	}
}

func TestABusyBatchMakesWayForAPrefixThatAllItsNewPromptsShare(t *testing.T) {
	p, random := onCPU(t, Options{Model: Starter, Frozen: true, Threads: 1}), rand.New(rand.NewPCG(1, 0))
	instructions := [][]int32{randomTokens(random, 80), randomTokens(random, 80)}
	request := func(instruction []int32) *model.Request {
		tokens := slices.Concat(instruction, randomTokens(random, 5))
		return &model.Request{Tokens: tokens, Completions: 1, MaxTokens: 2, Take: func(int, int32, float32) bool { return false }}
	}
	const offered = 100
	admitted := func(first []int32, kinds int) (n int) {
		must(0, p.runLocked(func() error {
			batch := must(p.model.Begin([]*model.Request{request(first)}, model.Manner{Reuse: true}))
			err := batch.Step(t.Context())
			for n < offered && batch.Add(request(instructions[n%kinds])) {
				n++
			}
			return err
		}))
		return n
	}
	if missing, mixed, cached := admitted(nil, 1), admitted(nil, 2), admitted(instructions[0], 1); missing == offered || min(mixed, cached) < offered {
		t.Errorf("it admitted %d that share another prefix, %d with two prefixes, and %d with its own", missing, mixed, cached)
	}
}

func TestAPromptIsScoredAsACompletionWouldBe(t *testing.T) {
	for _, name := range fixture.Models {
		p := onCPU(t, Options{Model: fixture.LoadModel(t, name).Dir, Frozen: true, Threads: 1, Workload: Workload{1, 1, 8, 8}})
		tokens := randomTokens(rand.New(rand.NewPCG(1, 0)), 40)
		var got []float32
		for _, piece := range must(p.ScorePrompt(tokens, 2))[1:] {
			if got = append(got, piece.Token.LogProb); len(piece.Likeliest) != 2 || piece.Likeliest[0].LogProb < piece.Token.LogProb {
				t.Errorf("%s: %+v", name, piece)
			}
		}
		wantClose(t, name, got, must(p.Score(t.Context(), []Group{{Prompt: tokens[:1], Completions: [][]int32{tokens[1:]}}}, 1))[0][0], 1e-4)
	}
}

func TestEvenARandomModelKeepsToItsConstraint(t *testing.T) {
	const schema = `{"properties": {"n": {"type": "integer", "minimum": 7, "maximum": 12}}, "required": ["n"]}`
	p := onCPU(t, Options{Model: Starter, Threads: 1})
	r := Request{Prompt: Prompt{[]int32{1}, 32, 1}, MaxTokens: 200, Temperature: 1, TopP: 0.99, StopAtNewline: true}
	r.Constraint = &Constraint{Schema: []byte(schema), Tools: []Tool{{"f", []byte(schema)}}}
	calls := 0
	for _, c := range answered(t, p, r) {
		var read struct {
			N         int
			Arguments struct{ N int }
		}
		turn := p.ReadTurn(c.Text, nil)
		calls += len(turn) - 1
		err := json.Unmarshal([]byte(turn[len(turn)-1].Content), &read)
		if n := read.N + read.Arguments.N; err != nil || !c.Ended || n < 7 || n > 12 {
			t.Errorf("%q: %v", c.Text, err)
		}
	}
	if calls == 0 || calls == r.Completions {
		t.Errorf("%d of the answers are calls", calls)
	}
	r.Constraint.Tools[0].Parameters = []byte(`{"type": "object", "not": {}}`)
	if _, err := p.newJob(r); !errors.Is(err, ErrBadRequest) || !strings.Contains(err.Error(), `"f": at "#" in the schema: not is not`) {
		t.Errorf("got %v", err)
	}
}
