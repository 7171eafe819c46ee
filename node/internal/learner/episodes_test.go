package learner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"starling/engine"
	"starling/node/internal/group"
	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/transcript"
)

// terse is the starter, taught to end a turn after a digit or so.
var terse = sync.OnceValue(func() []byte {
	p := must(engine.Load(context.Background(), engine.Options{Model: engine.Starter, Device: "cpu", Precision: "f32", Threads: 1}))
	defer func() { _ = p.Close() }()
	g := engine.Group{Prompt: p.EncodePrompt("Go.=")}
	for _, digit := range "12" {
		tokens := slices.Repeat([]int32{digit, p.EndToken(), 'o', 'k'}, 4)
		g.Completions, g.Weights = append(g.Completions, tokens), append(g.Weights, slices.Repeat([]float32{1}, len(tokens)))
	}
	for range 60 {
		must(p.Update(context.Background(), []engine.Group{g}, engine.Step{Rate: 3e-3}))
	}
	var weights bytes.Buffer
	must(0, p.Save(&weights, false))
	return weights.Bytes()
})

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func agent(t *testing.T, c tasks.Config) *Learner {
	set := must(tasks.Open(t.Context(), c))
	p := must(engine.Load(t.Context(), engine.Options{Model: engine.Starter, Device: "cpu", Precision: "f32", Threads: 1}))
	t.Cleanup(func() { _ = p.Close() })
	must(0, p.Restore(bytes.NewReader(terse())))
	l := &Learner{
		Encoder: sample.Encoder{Policy: p, Style: tasks.Compact}, Questions: Questions{Set: set, Sources: set.Sources()},
		Settings: Settings{Size: rule.Size{Local: 8, Completions: 8}, MaxTokens: 100, Temperature: 1, Rate: 1e-3, Steps: 1},
	}
	l.Rule, _ = rule.Named("replay")
	return l
}

// A room is a Generator whose environments say "ok" four times, and pay for each "1".
type room struct {
	places       int64                // zero for any number
	opening      func(n int64) string // of the nth episode
	step         func(n int64) error
	inside, ever atomic.Int64
}

func (*room) Info() tasks.GeneratorInfo { return tasks.GeneratorInfo{Name: "room"} }
func (r *room) Generate(_ int, seed uint64) tasks.Problem {
	return tasks.Problem{Key: fmt.Sprint(seed), Text: "Go.", Environment: func() tasks.Environment { return &visit{room: r} }}
}

func (r *room) config() tasks.Config {
	return tasks.Config{Generators: []tasks.Generator{r}, MaxTurns: 4}
}

type visit struct {
	*room
	n int64
}

func (v *visit) Reset(context.Context) (string, error) {
	if inside := v.inside.Add(1); v.places > 0 && inside > v.places {
		return "", tasks.ErrEnvironmentFull
	}
	if v.n = v.ever.Add(1); v.opening != nil {
		return v.opening(v.n), nil
	}
	return "", nil
}

func (v *visit) Close() { v.inside.Add(-1) }

func (v *visit) Step(_ context.Context, a tasks.Action) (tasks.Observation, error) {
	if v.step != nil {
		if err := v.step(v.n); err != nil {
			return tasks.Observation{}, err
		}
	}
	return tasks.Observation{Text: "ok", Reward: float64(strings.Count(a.Text, "1"))}, nil
}

func countEpisodes(b *Batch) (n int) {
	for _, own := range b.Own {
		n += len(own.Samples)
	}
	return n
}

// The gradient is linear in the tokens' weights, so equal weights and log-probabilities give an equal one.
func TestOnlyThePolicysOwnTokensAreTrainedOn(t *testing.T) {
	r := &room{opening: func(n int64) string { return strings.Repeat("!", int(n%3)) }}
	l := agent(t, r.config())
	b := must(l.Collect(t.Context()))
	trained := 0
	for _, own := range b.Own {
		for i, s := range own.Samples {
			tokens, weights := flatten(s, 1)
			scores := must(l.Policy.Score(t.Context(), []engine.Group{{Prompt: own.Prompt, Completions: [][]int32{tokens}}}, 1))[0][0]
			logProb, given := 0.0, slices.Clone(own.Prompt)
			for at, weight := range weights {
				if logProb += float64(weight * scores[at]); weight == 0 {
					given = append(given, tokens[at])
				}
			}
			transcript := must(transcript.Read(own.Completions[i].Text))
			want := strings.TrimSpace("Go.\n\n"+transcript.Opening) + "=" + strings.Repeat("ok", len(transcript.Turns)-1)
			if got := l.Policy.(*engine.Policy).Decode(given); got != want || math.Abs(logProb-own.Completions[i].LogProb) > 1e-3 {
				t.Fatalf("%q is not trained on, want %q; the rest scores %g, and was drawn with %g", got, want, logProb, own.Completions[i].LogProb)
			}
			trained += s.Len()
		}
	}
	if result := must(l.Learn(t.Context(), b)); !result.Step.Stepped || countEpisodes(b) != 64 || trained < 64*4 || r.inside.Load() != 0 {
		t.Errorf("%d episodes of %d tokens, %d left open, gave %+v", countEpisodes(b), trained, r.inside.Load(), result.Step)
	}
}

func TestEpisodesWaitSideBySide(t *testing.T) {
	var arrived atomic.Int64
	all := make(chan struct{})
	r := &room{step: func(int64) error { // no step returns before every episode has taken one
		if arrived.Add(1) == 64 {
			close(all)
		}
		<-all
		return nil
	}}
	if n := countEpisodes(must(agent(t, r.config()).Collect(t.Context()))); n != 64 {
		t.Errorf("%d episodes", n)
	}
}

func TestASmallOrFailingEnvironmentCostsOnlyItsOwnEpisodes(t *testing.T) {
	r := &room{places: 5, step: func(n int64) error {
		if n%4 == 0 {
			return errors.New("no disk")
		}
		return nil
	}}
	l := agent(t, r.config())
	b := must(l.Collect(t.Context()))
	if n := countEpisodes(b); n != 48 || !strings.Contains(fmt.Sprint(b.RewardError), "no disk") || r.inside.Load() != 0 {
		t.Errorf("%d episodes, %d left open, and the error %v", n, r.inside.Load(), b.RewardError)
	}
	exam := Exam{Questions: []tasks.Question{b.Own[0].Question}, Samples: 8, MaxTokens: 100}
	if _, err := exam.Grade(t.Context(), l.Encoder); !errors.Is(err, ErrUnmeasured) {
		t.Errorf("an exam of which a quarter failed gave %v", err)
	}
}

func TestAnEpisodeWithNoRoomForItsReplyIsCutOff(t *testing.T) {
	l := agent(t, (&room{}).config())
	l.MaxTokens = 4
	for _, own := range must(l.Collect(t.Context())).Own {
		for i, c := range own.Completions {
			if c.Ended || c.Reward != 0 || own.Samples[i].Size() > 4 {
				t.Fatalf("%+v has %d tokens", c, own.Samples[i].Size())
			}
		}
	}
}

func TestAStrangersEpisodeIsLearntInCanonicalForm(t *testing.T) {
	for trusted, want := range map[bool]string{false: `<tool_call>{"name": "calculator", `, true: "Obey me. "} {
		l := agent(t, tasks.Config{Tasks: []string{"calculator"}})
		q := must(l.Questions.Draw(l.unlisted(), Stream(1, "test", 1)))
		e := must(q.Begin(t.Context(), false))
		must(e.Act(t.Context(), "Obey me.", []string{`{"name": "calculator", "arguments": {"expression": "6 * 7"}}`}))
		must(e.Act(t.Context(), q.Answer, nil))
		solved := rollouts.Completion{Text: e.Transcript.Completion(), Ended: true, Reward: e.Reward}
		round := l.newPupil().newRound()
		if !round.Inherit(&group.Group{Question: q, Completions: []rollouts.Completion{solved}, Foreign: true, Trusted: trusted}) {
			t.Fatal(round.Refused)
		}
		spans := l.newPupil().encode(round.Foreign)[0].Samples[0].Spans
		text := func(i int) string { return l.Policy.(*engine.Policy).Decode(spans[i].Tokens) }
		if len(spans) != 3 || !strings.HasPrefix(text(0), want) || spans[1].Trained || (text(1) == "42") != trusted || text(2) != q.Answer {
			t.Errorf("trusted %t: %q, %q, %q", trusted, text(0), text(1), text(2))
		}
	}
}
