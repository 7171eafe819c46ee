package tasks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type rewardFunc func(context.Context, Attempt) (Grade, error)

func (f rewardFunc) Reward(ctx context.Context, a Attempt) (Grade, error) { return f(ctx, a) }

func constant(reward float64) Rewarder {
	return rewardFunc(func(context.Context, Attempt) (Grade, error) { return Grade{Reward: reward}, nil })
}

// judgedBy returns a question that the configuration's Rewarder scores.
func judgedBy(t *testing.T, c Config) Question {
	c.Generators = []Generator{times(2)}
	s := open(t, c)
	return draw(t, s, s.Sources()[0], 0)
}

func TestACommandIsGivenTheAnswerAfterTheThoughtAndNamesParts(t *testing.T) {
	command := `while read -r line; do
		case $line in *'"extracted":"7"'*) echo '{"parts": {"right": 1, "length": -0.25}}';; *) echo -1;; esac
	done`
	s := open(t, Config{Data: doubles(t, 1, 1), RewardCommand: command, RewardWorkers: 3, RewardTimeout: time.Hour})
	for completion, want := range map[string]string{
		`<think>\boxed{6}</think> 7`: "{0.75 map[length:-0.25 right:1] 7} <nil>",
		`<think>\boxed{7}`:           "{-1 map[] } <nil>",
	} {
		if got := fmt.Sprint(rowsOf(s)[0].Grade(t.Context(), completion, true)); got != want {
			t.Errorf("%s: got %s, want %s", completion, got, want)
		}
	}
	if s.RewardWorkers() != 3 {
		t.Errorf("%d workers", s.RewardWorkers())
	}
}

func TestARewarderScoresOnlyWhatHasNoVerifierOfItsOwn(t *testing.T) {
	checked := testGenerator{GeneratorInfo{Name: "checked"}, func(_ int, seed uint64) Problem {
		return Problem{Text: fmt.Sprint(seed), Check: func(answer string) bool { return answer == "x" }}
	}}
	s := open(t, Config{
		Tasks: []string{"add"}, Generators: []Generator{checked, times(2)}, Data: doubles(t, 1, 40), Rewarder: constant(-5),
	})
	for i, want := range []float64{0, 1, -5, -5} {
		if q := draw(t, s, s.Sources()[i], 0); score(t, q, "x") != want || q.RunsCommand() != (want == -5) {
			t.Errorf("%s: earns %v, want %v", q.Source, score(t, q, "x"), want)
		}
	}
}

func TestARewarderIsHeldToItsWorkersAndTimeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := rewardFunc(func(ctx context.Context, _ Attempt) (Grade, error) {
			select {
			case <-time.After(2 * time.Second):
			case <-ctx.Done():
			}
			return Grade{}, ctx.Err()
		})
		// The wait for a worker is longer than the limit, and must not count against it.
		q, start := judgedBy(t, Config{Rewarder: slow, RewardWorkers: 4, RewardTimeout: 3 * time.Second}), time.Now()
		var callers sync.WaitGroup
		for range 12 {
			callers.Go(func() {
				if _, err := q.Score(t.Context(), "x", true); err != nil {
					t.Error(err)
				}
			})
		}
		if callers.Wait(); time.Since(start) != 6*time.Second {
			t.Errorf("12 rewards of 2 s took 4 workers %s", time.Since(start))
		}
		_, err := judgedBy(t, Config{Rewarder: slow, RewardTimeout: time.Second}).Score(t.Context(), "x", true)
		if !strings.Contains(fmt.Sprint(err), "no answer within 1s") || errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
	})
}

func TestRewardsAreFiniteAndPartsAreBounded(t *testing.T) {
	if _, err := judgedBy(t, Config{Rewarder: constant(math.NaN())}).Score(t.Context(), "x", true); err == nil {
		t.Error("NaN was taken for a reward")
	}
	var log strings.Builder
	q := judgedBy(t, Config{
		Log: slog.New(slog.NewTextHandler(&log, nil)),
		Rewarder: rewardFunc(func(_ context.Context, a Attempt) (Grade, error) {
			return Grade{Reward: 1, Parts: map[string]float64{"always": 1, "infinite": math.Inf(1), a.Completion: 1}}, nil
		}),
	})
	names := map[string]int{}
	for i := range 100 {
		grade, _ := q.Grade(t.Context(), fmt.Sprint(i), true)
		for name := range grade.Parts {
			names[name]++
		}
	}
	if len(names) != maxParts || names["always"] != 100 || names["infinite"] > 0 || strings.Count(log.String(), "WARN") != 1 {
		t.Errorf("%v\n%s", names, &log)
	}
}
