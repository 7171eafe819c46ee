package sample

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"starling/rollouts/tasks"
	"starling/rollouts/tasks/transcript"
)

// knowing writes text alone, as a server would: the right answer, and then a wrong one.
type knowing struct{}

func (knowing) Check(tasks.Question) error { return nil }

func (knowing) Complete(_ context.Context, requests []Request, _ Options) (answers [][]Completion, _ error) {
	for _, r := range requests {
		answers = append(answers, []Completion{{Text: r.Question.Answer, Ended: true}, {Text: "?", Ended: true}})
	}
	return answers, nil
}

func (k knowing) Converse(ctx context.Context, requests []Request, o Options, answer func(Turn, Reply)) ([][]Completion, time.Duration, error) {
	episodes, err := k.Complete(ctx, requests, o)
	for i := range episodes {
		for j, c := range episodes[i] {
			answer(Turn{Request: i, Episode: j, Text: c.Text, Ended: true}, func(*transcript.Turn) bool { return false })
		}
	}
	return episodes, 0, err
}

func firstQuestion(t *testing.T, task string) tasks.Question {
	set, err := tasks.Open(t.Context(), tasks.Config{Tasks: []string{task}})
	if err != nil {
		t.Fatal(err)
	}
	return must(set.HeldOut(t.Context(), tasks.Validation, 1))[0]
}

func TestAModelWithNoTokensGivesScoredGroups(t *testing.T) {
	requests := []Request{NewRequest(firstQuestion(t, "calculator"), 2, 1), NewRequest(firstQuestion(t, "add"), 2, 1)}
	var y Yield
	if err := (Sampler{Model: knowing{}}).Groups(t.Context(), requests, 0, &y); err != nil || len(y.Own) != 2 {
		t.Fatal(y, err)
	}
	for i, g := range y.Own {
		if g.Question.Ref != requests[i].Ref || !slices.Equal(g.Rewards(), []float64{1, 0}) {
			t.Errorf("%s earns %v", g.Question.Ref, g.Rewards())
		}
	}
}

func TestADeadEnvironmentLeavesNoGroupOfZeros(t *testing.T) {
	q, cutOff := firstQuestion(t, "calculator"), Completion{Prompt: []int32{1}}
	if len(groupOf(q, []Completion{cutOff}, 0).Samples) != 1 || groupOf(q, []Completion{cutOff, {Err: errors.New("hung up")}}, 0).Samples != nil {
		t.Error("a cut-off should count alone, and not beside a failure")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
