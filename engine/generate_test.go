package engine

import (
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"starling/engine/internal/fixture"
	"starling/engine/internal/tokenizer"
)

func raggedPrompts(seed uint64, count, completions int) []Prompt {
	var prompts []Prompt
	for i, g := range raggedGroups(seed, count) {
		prompts = append(prompts, Prompt{Tokens: g.Prompt, Completions: completions, Seed: uint64(i)})
	}
	return prompts
}

// The tiny workload makes the cache and the batch far too small for the
// prompts, so sequences take each other's places. The update in between would
// show stale weights or a stale cache.
func TestSamplerAgreesWithScorer(t *testing.T) {
	for _, name := range fixture.Models {
		t.Run(name, func(t *testing.T) {
			p := onCPU(t, Options{Model: fixture.LoadModel(t, name).Dir, Workload: Workload{1, 2, 8, 8}})
			for round := range uint64(2) {
				prompts := raggedPrompts(round, 6, 3)
				prompts[1].Completions = 70
				told := make([][]Completion, len(prompts))
				sampled := must(p.Generate(t.Context(), prompts, Sampling{
					MaxTokens: 19, Temperature: 0.7, StopAtNewline: true, Finished: func(i int, group []Completion) { told[i] = group },
				}))
				if !reflect.DeepEqual(told, sampled) {
					t.Error("Finished was told of other completions than were returned")
				}
				for i, completions := range sampled {
					group := Group{Prompt: prompts[i].Tokens}
					for _, c := range completions {
						group.Completions = append(group.Completions, c.Tokens)
					}
					scores := must(p.Score(t.Context(), []Group{group}, 0.7))[0]
					if len(scores) != prompts[i].Completions {
						t.Fatalf("prompt %d has %d completions, want %d", i, len(scores), prompts[i].Completions)
					}
					for j, c := range completions {
						wantClose(t, "sampled log-probabilities", c.LogProbs, scores[j], 1e-4)
					}
				}
				must(p.Update(t.Context(), raggedGroups(9, 2), Step{Rate: 1e-2}))
			}
		})
	}
}

// The small workload cuts what a group has begun into several pieces.
func TestPausedCompletionsGoOnAsIfNeverPaused(t *testing.T) {
	for _, name := range fixture.Models {
		t.Run(name, func(t *testing.T) {
			checkPausing(t, onCPU(t, Options{Model: fixture.LoadModel(t, name).Dir, Workload: Workload{2, 3, 8, 24}}))
		})
	}
}

func checkPausing(t *testing.T, p *Policy) {
	_ = p.run(func() error { p.model.Shrink(); return nil })
	prompts := append(raggedPrompts(1, 4, 3), Prompt{Tokens: []int32{7}, Completions: 3})
	sampling := Sampling{MaxTokens: 21, Temperature: 1, IgnoreEnd: true}
	for i := range prompts {
		sampling.Lengths = append(sampling.Lengths, []int{19 - 3*i, 2 + 4*i, 30})
	}
	want := slices.Concat(must(p.Generate(t.Context(), prompts, sampling))...)

	steps, finished := 0, 0
	sampling.Batch, sampling.Pause = 5, func(batch, done int) bool {
		if steps, finished = steps+1, done; batch > 5 {
			t.Errorf("a step had %d completions", batch)
		}
		return steps%7 == 0
	}
	for calls := 0; finished < len(prompts) && calls < 99; calls++ {
		sampling.Begun = must(p.Generate(t.Context(), prompts, sampling))
	}
	for i, c := range slices.Concat(sampling.Begun...) {
		if c.Paused || c.Ended != (i%3 < 2) || c.Text != want[i].Text || !slices.Equal(c.Tokens, want[i].Tokens) {
			t.Fatalf("got %+v, want %+v", c, want[i])
		}
		wantClose(t, "log-probabilities", c.LogProbs, want[i].LogProbs, 1e-4)
	}
}

// The update in between would show a stale copy.
func TestRoundedSamplingStaysNearTheWeights(t *testing.T) {
	for _, name := range fixture.Models {
		for _, rank := range []int{0, 2} {
			p := onCPU(t, Options{Model: fixture.LoadModel(t, name).Dir, SamplingBits: 8, LoRARank: rank})
			prompts := raggedPrompts(1, 3, 4)
			meanMiss := func(rounded bool) (miss float64) {
				for i, group := range must(p.Generate(t.Context(), prompts, Sampling{MaxTokens: 20, Temperature: 1, IgnoreEnd: true, Rounded: rounded})) {
					for _, c := range group {
						scores := must(p.Score(t.Context(), []Group{{Prompt: prompts[i].Tokens, Completions: [][]int32{c.Tokens}}}, 1))
						for at, score := range scores[0][0] {
							miss += math.Abs(float64(score-c.LogProbs[at])) / (3 * 4 * 20)
						}
					}
				}
				return miss
			}
			for range 2 {
				if rounded, exact := meanMiss(true), meanMiss(false); !(1e-4 < rounded && rounded < 0.05 && exact < 1e-5) {
					t.Errorf("%s, rank %d: log-probabilities miss by %g when rounded, and by %g when not", name, rank, rounded, exact)
				}
				must(p.Update(t.Context(), raggedGroups(9, 2), Step{Rate: 2e-2}))
			}
		}
	}
}

func TestDrawsDependOnTheSeedAndNotOnTheBatch(t *testing.T) {
	p := onCPU(t, Options{Model: Starter})
	prompts := append(raggedPrompts(1, 4, 3), Prompt{Tokens: []int32{7}, Completions: 2})
	texts := func(prompts ...Prompt) (texts []string) {
		for _, c := range slices.Concat(must(p.Generate(t.Context(), prompts, Sampling{MaxTokens: 12, Temperature: 1}))...) {
			texts = append(texts, c.Text)
		}
		return texts
	}
	together, apart := texts(prompts...), []string(nil)
	for _, prompt := range prompts {
		apart = append(apart, texts(prompt)...)
	}
	if !slices.Equal(together, apart) {
		t.Errorf("together %q, apart %q", together, apart)
	}
	prompts[0].Seed++
	if together[0] == together[1] || together[0] == texts(prompts[0])[0] {
		t.Error("another completion, or another seed, gave the same text")
	}
}

func TestEveryEndTokenEndsAndNoneIsAdded(t *testing.T) {
	ends := []int32{256, 3, 4, 5, 6, 7, 8, 9, 10, 11}
	dir := fixture.Folder(t, fixture.LoadModel(t, "llama").Dir, map[string]string{
		"generation_config.json": `{"eos_token_id": [256, 3, 4, 5, 6, 7, 8, 9, 10, 11], "top_k": 1, "temperature": 0.01}`,
	})
	p := onCPU(t, Options{Model: dir, Frozen: true})
	endedBy, cut := map[int32]bool{}, 0
	for _, c := range must(p.Generate(t.Context(), raggedPrompts(2, 1, 200), Sampling{MaxTokens: 10, Temperature: 2}))[0] {
		end := slices.IndexFunc(c.Tokens, func(token int32) bool { return slices.Contains(ends, token) })
		switch {
		case c.Ended && end == len(c.Tokens)-1 && c.Text == tokenizer.ValidText(rawBytes(p, c.Tokens[:end])):
			endedBy[c.Tokens[end]] = true
		case !c.Ended && end < 0 && len(c.Tokens) == 10:
			cut++
		default:
			t.Fatalf("wrongly ended: %+v", c)
		}
	}
	if len(endedBy) < 5 || cut == 0 {
		t.Errorf("ended by %v, and %d cut off: want many of each", endedBy, cut)
	}
}

func rawBytes(p *Policy, tokens []int32) (raw []byte) {
	for _, token := range tokens {
		raw = append(raw, p.tokenizer.Piece(token)...)
	}
	return raw
}

// A random model's bytes are full of broken and unfinished characters.
func TestStreamedTextAddsUpToTheCompletion(t *testing.T) {
	p := onCPU(t, Options{Model: Starter, Frozen: true})
	streamed := make([]string, 40)
	stream := func(_, completion int, text string) { streamed[completion] += text }
	sampled := must(p.Generate(t.Context(), raggedPrompts(3, 1, 40), Sampling{MaxTokens: 50, Temperature: 1, StopAtNewline: true, Stream: stream}))
	for i, c := range sampled[0] {
		if streamed[i] != c.Text || strings.Contains(c.Text, "\n") {
			t.Errorf("streamed %q for %q", streamed[i], c.Text)
		}
	}
}

func TestGenerationStopsAtTheContext(t *testing.T) {
	p := onCPU(t, Options{Model: Starter, Frozen: true, Workload: Workload{1, 1, 8, 8}})
	tokens := randomTokens(rand.New(rand.NewPCG(1, 1)), p.Info().Context)
	sampling := Sampling{MaxTokens: 9, IgnoreEnd: true}
	c := must(p.Generate(t.Context(), []Prompt{{Tokens: tokens[3:], Completions: 2}}, sampling))[0]
	if len(c[0].Tokens) != 3 || c[0].Ended || !reflect.DeepEqual(c[0], c[1]) {
		t.Errorf("got %+v, want the same three greedy tokens twice", c)
	}
	if _, err := p.Generate(t.Context(), []Prompt{{Tokens: tokens, Completions: 1}}, sampling); !errors.Is(err, ErrTooLong) {
		t.Errorf("a full context: got %v", err)
	}
	for _, bad := range [][]int32{nil, {-1}, {257}} {
		if _, err := p.Generate(t.Context(), []Prompt{{Tokens: bad, Completions: 1}}, sampling); err == nil {
			t.Errorf("the prompt %v was accepted", bad)
		}
	}
}
