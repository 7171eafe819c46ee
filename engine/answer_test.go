package engine

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"starling/engine/internal/fixture"
)

// answered gathers a request's completions.
func answered(t *testing.T, p *Policy, r Request) []Completion {
	t.Helper()
	completions := make([]Completion, r.Completions)
	for piece, err := range p.Answer(t.Context(), r) {
		if err != nil {
			t.Error(err)
			break
		}
		c := &completions[piece.Completion]
		c.Tokens, c.LogProbs = append(c.Tokens, piece.Token.ID), append(c.LogProbs, piece.Token.LogProb)
		c.Text, c.Ended = c.Text+piece.Text, piece.Ended
	}
	return completions
}

func sameCompletion(a, b Completion) bool {
	return slices.Equal(a.Tokens, b.Tokens) && a.Text == b.Text && a.Ended == b.Ended
}

func TestRequestsThatJoinABatchGetWhatTheyWouldAlone(t *testing.T) {
	for _, name := range fixture.Models {
		p := onCPU(t, Options{Model: fixture.LoadModel(t, name).Dir, Frozen: true, Threads: 1})
		random := rand.New(rand.NewPCG(1, 0))
		prefix := randomTokens(random, 6)
		var requests []Request
		var want [][]Completion
		for i := range 12 {
			// The first two share a prefix, which only some of the latecomers have.
			tokens := slices.Concat(prefix[:6*min(1, (i+1)%3)], randomTokens(random, 1+i%5))
			r := Request{Prompt: Prompt{tokens, 1 + i%3, uint64(i)}, MaxTokens: 20 - i, Temperature: float64(i%4) / 2}
			requests = append(requests, r)
			want = append(want, must(p.Generate(t.Context(), []Prompt{r.Prompt}, Sampling{MaxTokens: r.MaxTokens, Temperature: r.Temperature}))[0])
		}

		var jobs []*job
		for _, r := range requests {
			jobs = append(jobs, must(p.newJob(r)))
		}
		later, take := jobs[2:], jobs[0].request.Take
		jobs[0].request.Take = func(completion int, token int32, logProb float32) bool {
			if len(later) > 0 {
				p.queue.push(later[0])
				later = later[1:]
			}
			return take(completion, token, logProb)
		}
		must(p.runBatch(slices.Clone(jobs[:2])))
		if p.queue.pending() {
			t.Fatalf("%s: a request did not join the batch", name)
		}
		for i, j := range jobs {
			for c, d := range j.drafts {
				// Rounding differs with the batch, and sooner or later tips a draw. A wrong cache shows in the scores.
				scores := must(p.Score(t.Context(), []Group{{Prompt: j.Tokens, Completions: [][]int32{d.Tokens}}}, j.Temperature))
				wantClose(t, name, d.LogProbs, scores[0][0], 1e-4)
				if d.Tokens[0] != want[i][c].Tokens[0] || len(d.Tokens) != j.MaxTokens && !d.Ended {
					t.Errorf("%s: request %d drew %v in the batch, and %v alone", name, i, d.Tokens, want[i][c].Tokens)
				}
			}
		}
		if got := answered(t, p, requests[5]); !slices.EqualFunc(got, want[5], sameCompletion) {
			t.Errorf("%s: Answer gave %+v, and Generate %+v", name, got, want[5])
		}
	}
}

func TestAnswersChangeNoBitOfTraining(t *testing.T) {
	train := func(between func(*Policy)) ([]byte, int64) {
		p := onCPU(t, Options{Model: Starter, Threads: 1, Workload: Workload{2, 2, 8, 8}})
		for round := range uint64(4) {
			groups := raggedGroups(round, 3)
			for i, g := range groups {
				between(p)
				for c, drawn := range must(p.Generate(t.Context(), []Prompt{{g.Prompt, len(g.Completions), round}}, Sampling{MaxTokens: 12, Temperature: 1, IgnoreEnd: true}))[0] {
					groups[i].Completions[c] = drawn.Tokens[:len(g.Weights[c])]
				}
			}
			between(p)
			must(p.Update(t.Context(), groups, Step{Rate: 1e-2}))
		}
		state := savedState(t, p, true)
		held, _ := p.device.Allocated()
		return state, held
	}
	want, wantHeld := train(func(*Policy) {})
	got, held := train(func(p *Policy) { // far longer than the plan foresaw
		answered(t, p, Request{Prompt: Prompt{make([]int32, 400), 2, 1}, MaxTokens: 3, Temperature: 1, TopK: 5})
		must(p.ScorePrompt(make([]int32, 400), 1))
	})
	if !bytes.Equal(got, want) || held > wantHeld+wantHeld/10 {
		t.Errorf("the same weights: %t; %d bytes held, against %d", bytes.Equal(got, want), held, wantHeld)
	}
}

func TestTrainingGetsItsTurnAmongEndlessRequests(t *testing.T) {
	p := onCPU(t, Options{Model: Starter, Threads: 1})
	ctx, stop := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	busy := make(chan struct{}, 1)
	for i := range 4 {
		clients.Go(func() {
			for ctx.Err() == nil {
				for range p.Answer(ctx, Request{Prompt: Prompt{[]int32{1}, 1, 0}, MaxTokens: 20 + 7*i, IgnoreEnd: true}) {
					select {
					case busy <- struct{}{}:
					default:
					}
				}
			}
		})
	}
	for seed := range uint64(3) {
		<-busy
		if !must(p.Update(t.Context(), raggedGroups(seed, 1), Step{Rate: 1e-3})).Stepped {
			t.Error("no step was taken")
		}
	}
	stop()
	clients.Wait()
}

func TestACallerThatLeavesGivesUpItsPlace(t *testing.T) {
	p := onCPU(t, Options{Model: Starter, Frozen: true, Threads: 1})
	j := must(p.newJob(Request{Prompt: Prompt{[]int32{1}, 5000, 0}, MaxTokens: 1000, IgnoreEnd: true}))
	drawn, take := 0, j.request.Take
	j.request.Take = func(completion int, token int32, logProb float32) bool {
		drawn++
		defer j.over.Store(true)
		return take(completion, token, logProb)
	}
	must(p.runBatch([]*job{j}))
	if drawn > p.model.Plan().LogitRows {
		t.Errorf("%d tokens were drawn for a caller that left at the first", drawn)
	}
}

func TestAStopStringEndsACompletionAndIsNeverStreamed(t *testing.T) {
	p := onCPU(t, Options{Model: Starter, Frozen: true, Threads: 1})
	r := Request{Prompt: Prompt{[]int32{1}, 1, 3}, MaxTokens: 40, Temperature: 1, Bias: map[int32]float32{}}
	for _, token := range p.EncodeCompletion("abc") {
		r.Bias[token] = 50
	}
	whole := answered(t, p, r)[0].Text
	for _, stops := range [][]string{{whole[20:24]}, {whole[30:33], whole[:1]}, {whole[38:] + "z"}, {whole[5:15] + "z", whole[9:13]}} {
		want := whole
		for _, stop := range stops {
			if i := strings.Index(whole, stop); i >= 0 && i < len(want) {
				want = whole[:i]
			}
		}
		r.Stop = stops
		if got := answered(t, p, r)[0]; got.Text != want || got.Ended != (want != whole) {
			t.Errorf("%q stopped at %q is %q (ended: %t), want %q", whole, stops, got.Text, got.Ended, want)
		}
	}
}

func TestServedLogProbsAreTheModelsOwn(t *testing.T) {
	p := onCPU(t, Options{Model: Starter, Frozen: true, Threads: 1})
	r := Request{Prompt: Prompt{[]int32{1, 2}, 2, 3}, MaxTokens: 6, Temperature: 0.5, TopK: 3, LogProbs: true, Alternatives: 3}
	for _, c := range answered(t, p, r) {
		scores := must(p.Score(t.Context(), []Group{{Prompt: r.Tokens, Completions: [][]int32{c.Tokens}}}, 1))
		wantClose(t, "log-probabilities", c.LogProbs, scores[0][0], 1e-4)
	}
	for piece := range p.Answer(t.Context(), r) {
		same := func(other Token) bool { return other.ID == piece.Token.ID && other.LogProb == piece.Token.LogProb }
		if len(piece.Likeliest) != 3 || !slices.ContainsFunc(piece.Likeliest, same) {
			t.Errorf("with top-k 3, %+v was drawn beside %+v", piece.Token, piece.Likeliest)
		}
	}
}

func TestTheSamplerKeepsWhatEachSettingShould(t *testing.T) {
	probabilities := []float64{0.1, 0.4, 0.05, 0.3, 0.15}
	for _, c := range []struct {
		Request
		drawn, want []int32
	}{
		{Request{Temperature: 1, TopK: 2}, nil, []int32{1, 3}},
		{Request{Temperature: 1, TopK: 99}, nil, []int32{0, 1, 2, 3, 4}},
		{Request{Temperature: 1, TopP: 0.8}, nil, []int32{1, 3, 4}},
		{Request{Temperature: 1, TopP: 1e-9}, nil, []int32{1}},
		{Request{Temperature: 0.5, TopP: 0.8}, nil, []int32{1, 3}},        // the squares: 0.56 and 0.32
		{Request{Temperature: 1, TopK: 3, TopP: 0.8}, nil, []int32{1, 3}}, // 0.7 of 0.85
		{Request{Temperature: 1, TopK: 1, Bias: map[int32]float32{2: 3}}, nil, []int32{2}},
		{Request{Temperature: 1, TopK: 1, PresencePenalty: 0.2}, []int32{1, 1}, []int32{1}}, // log(0.4/0.3) is 0.29
		{Request{Temperature: 1, TopK: 1, FrequencyPenalty: 0.2}, []int32{1, 1}, []int32{3}},
	} {
		var logits []float32
		for _, p := range probabilities {
			logits = append(logits, float32(7+math.Log(p)))
		}
		c.Completions = 1
		s := newSampler(c.Request)
		s.shape(0, logits, c.drawn)
		var kept []int32
		for id, logit := range logits {
			if !math.IsInf(float64(logit), -1) {
				kept = append(kept, int32(id))
			}
		}
		if !slices.Equal(kept, c.want) {
			t.Errorf("%+v keeps %v", c, kept)
		}
	}
}

func TestABadRequestFailsAlone(t *testing.T) {
	p := onCPU(t, Options{Model: Starter, Frozen: true, Threads: 1})
	failure := func(r Request) error {
		next, stop := iter.Pull2(p.Answer(t.Context(), r))
		defer stop()
		_, err, _ := next()
		return err
	}
	for want, prompts := range map[error][][]int32{ErrBadRequest: {nil, {257}, {-1}}, ErrTooLong: {make([]int32, 1024)}} {
		for _, tokens := range prompts {
			if err := failure(Request{Prompt: Prompt{tokens, 1, 0}, MaxTokens: 1}); !errors.Is(err, want) {
				t.Errorf("%d tokens: %v", len(tokens), err)
			}
		}
	}
	good := Request{Prompt: Prompt{make([]int32, 1021), 1, 0}, MaxTokens: 99, IgnoreEnd: true}
	if got := answered(t, p, good)[0]; len(got.Tokens) != 3 || got.Ended {
		t.Errorf("at the end of the context: %+v", got)
	}
	if err := errors.Join(p.Close(), failure(good)); err == nil {
		t.Error("a closed policy answered")
	}
}
