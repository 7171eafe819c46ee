package learner

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"starling/engine"
	"starling/node/internal/group"
	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

func wantEqual(t *testing.T, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func wantWeight(t *testing.T, weights []float32, want float64) {
	t.Helper()
	if slices.ContainsFunc(weights, func(w float32) bool { return math.Abs(float64(w)-want) > 1e-6 }) {
		t.Errorf("weights %v, want %v each", weights, want)
	}
}

func TestOwnCompletionsKeepTheirSampledTokens(t *testing.T) {
	r := newRig(t, "sapo", "yes", "no…")
	r.round()
	wantEqual(t, "tokens", r.policy.updates[0][0].Completions, [][]int32{append(bytesOf("yes", sampled), endToken), bytesOf("no", sampled)})
	wantEqual(t, "prompt", r.policy.updates[0][0].Prompt, r.policy.prompts[0].Tokens)
	wantEqual(t, "published", r.peers.published[0], []rollouts.Completion{{Text: "yes", Ended: true, Reward: 1, LogProb: -2}, {Text: "no", LogProb: -1}})
}

func TestForeignTextGetsThisPolicysEndOnlyIfItEnded(t *testing.T) {
	for style, want := range map[tasks.Style][][]int32{
		tasks.Chat:  {append(bytesOf("yes", 0), endToken), bytesOf("no", 0), append(bytesOf("a\nb", 0), endToken)},
		tasks.Plain: {bytesOf(" yes\n", 0), bytesOf(" no", 0)},
	} {
		r := newRig(t, "sapo")
		r.Local, r.External, r.Style = 0, 1, style
		r.offer("yes", " no…", "a\nb")
		r.round()
		wantEqual(t, "tokens", r.policy.updates[0][0].Completions, want)
	}
}

func TestTheLossIsAMeanOverGroupsThatTeach(t *testing.T) {
	r := newRig(t, "positive", "yes", "no")
	r.External = 2
	r.offer("yes", "wrong") // the rule zeroes "wrong", whose tokens still count
	r.offer("yes", "yes")   // dropped: it counts for nothing, and an own group replaces it
	result := r.round()

	const tokens = 2*(4+3) + (4 + 6)
	advantage := rule.Advantages([]float64{1, 0})[0]
	groups := r.policy.updates[0]
	wantEqual(t, "completions", []int{len(groups[0].Completions), len(groups[1].Completions), len(groups[2].Completions)}, []int{2, 2, 1})
	wantWeight(t, groups[0].Weights[0], advantage/tokens)
	wantWeight(t, groups[0].Weights[1], -advantage/tokens)
	wantWeight(t, groups[2].Weights[0], advantage/tokens)
	wantEqual(t, "local, foreign, credited", []int{len(result.Own), len(result.Foreign), r.peers.trained}, []int{2, 1, 1})
}

func TestALoneNodeFillsTheRoundWithItsOwnGroups(t *testing.T) {
	r := newRig(t, "sapo", "yes", "no")
	r.Local, r.External = 4, 4
	wantEqual(t, "groups", len(r.round().Own), 8)
}

func TestALargeGroupKeepsItsSolutionAndIsThenWeighed(t *testing.T) {
	r := newRig(t, "positive")
	r.Local, r.External = 0, 1
	r.offer(append(slices.Repeat([]string{"not"}, 63), "yes")...)
	r.round()
	group := r.policy.updates[0][0]
	wantEqual(t, "completions", len(group.Completions), 1)
	wantWeight(t, group.Weights[0], rule.Advantages([]float64{1, 0, 0, 0})[0]/16)
}

func TestNothingToTrainOnTakesNoStep(t *testing.T) {
	for _, answers := range [][]string{{"0", "0"}, {"1", "1"}, {"1"}, {"skip", "fail", "0"}, {"1.000001e100", "0"}} {
		paidRig(t, 4, func(r *rig) {
			r.policy.answers = answers
			r.round()
			if _, err := json.Marshal(r.State); err != nil || len(r.policy.updates) > 0 {
				r.t.Errorf("%v: %d steps, %v", answers, len(r.policy.updates), err)
			}
		})
	}
}

func TestAFailedRewardIsNotAZero(t *testing.T) {
	paidRig(t, 4, func(r *rig) {
		r.policy.answers = []string{"1", "skip", "fail", "1"}
		result := r.round()
		if !slices.Equal(result.Own[0].Rewards(), []float64{1, 1}) || len(r.policy.updates) > 0 || len(r.peers.published[0]) != 2 || result.RewardError == nil {
			r.t.Errorf("%d steps, published %v, result %+v", len(r.policy.updates), r.peers.published, result)
		}
	})
}

func TestLaterStepsAreClippedAtTheSamplingTemperature(t *testing.T) {
	r := newRig(t, "sapo", "yes", "no")
	r.Steps, r.Temperature = 2, 0.7
	ratios := map[int32]float64{sampled + 'y': 1.3, sampled + 'e': 1.2, sampled + 's': 0.5, sampled + 'n': 0.7, sampled + 'o': 1.5, endToken: 1}
	r.policy.logProb = func(token int32, updates int) float32 { return float32(-2 + float64(updates)*math.Log(ratios[token])) }
	r.round()

	first, second := r.policy.updates[0][0].Weights, r.policy.updates[1][0].Weights
	for c, factors := range [][]float64{{0, 1.2, 0.5, 1}, {0, 1.5, 1}} {
		for i, factor := range factors {
			wantWeight(t, second[c][i:i+1], factor*float64(first[c][i]))
		}
	}
	temperatures := append(r.policy.temperatures, r.policy.sampling.Temperature, r.policy.steps[0].Temperature, r.policy.steps[1].Temperature)
	wantEqual(t, "temperatures", temperatures, slices.Repeat([]float64{0.7}, 5))
}

func TestTheFilterDropsOverlongAndUnlikelyCompletions(t *testing.T) {
	for _, unfiltered := range []bool{false, true} {
		r := newRig(t, "positive")
		r.Local, r.External, r.Unfiltered = 0, 1, unfiltered
		r.policy.logProb = func(token int32, _ int) float32 { return map[int32]float32{'!': -20}[token] }
		r.offer("no", "yes!!!", "yes"+strings.Repeat(" ", 100), "yes")
		r.round()
		kept, counted := 1, []group.Cause{group.CompletionOverlong, group.CompletionUnlikely}
		if unfiltered {
			kept, counted = 2, counted[:1]
		}
		completions := r.policy.updates[0][0].Completions
		wantEqual(t, "completions", len(completions), kept)
		wantEqual(t, "the last", completions[kept-1], append(bytesOf("yes", 0), endToken))
		wantEqual(t, "counted", r.peers.counted, counted)
	}
}

func TestAPromptPastTheContextIsRefusedAndNeverCut(t *testing.T) {
	r := newRig(t, "sapo", "yes", "no")
	r.policy.context, r.External = 8, 1
	r.offer("yes", "no")
	if _, err := r.try(t.Context()); !errors.Is(err, engine.ErrTooLong) || r.policy.prompts != nil {
		t.Errorf("asked %v, and got %v", r.policy.prompts, err)
	}
	wantEqual(t, "counted", r.peers.counted, []group.Cause{group.PromptTooLong})
}

func TestAQuestionThatTheTemplateRefusesIsPassedOver(t *testing.T) {
	r := newRig(t, "sapo", "yes", "no")
	r.ask(reverse)
	r.Local, r.Style = 200, tasks.Chat
	if result := r.round(); len(result.Own) != 200 || !errors.Is(result.Unfit, sample.ErrUnfit) {
		t.Errorf("%d groups, and %v", len(result.Own), result.Unfit)
	}
}

func TestANonFiniteGradientCostsOneRound(t *testing.T) {
	r := newRig(t, "sapo", "yes", "no")
	r.policy.fail, r.External = engine.ErrNotFinite, 1
	r.offer("yes", "no")
	if result := r.round(); !result.NotFinite || r.Round != 1 || r.TrainedForeign != 0 {
		t.Errorf("state %+v, result %+v", r.State, result)
	}
}

func TestARoundWhoseLaterStepFailsStillCounts(t *testing.T) {
	for failAt, want := range []int{0, 1} {
		r := newRig(t, "sapo", "yes", "no")
		r.Steps, r.policy.fail, r.policy.failAt = 2, errors.New("the card fell off the bus"), failAt
		if _, err := r.try(t.Context()); err == nil || r.Round != want {
			t.Errorf("after %d steps: round %d, %v", len(r.policy.updates), r.Round, err)
		}
	}
}

func TestAnUntrainedSpanIsContextButNotLoss(t *testing.T) {
	hinted := sample.Sample{Spans: []sample.Span{{Tokens: []int32{1, 2}}, {Tokens: []int32{3}, Trained: true}}, Advantage: 4}
	got := weighted([]sample.Encoded{{Samples: []sample.Sample{hinted, whole([]int32{5}, nil, 0)}}})[0]
	wantEqual(t, "tokens", got.Completions, [][]int32{{1, 2, 3}})
	wantEqual(t, "weights", got.Weights, [][]float32{{0, 0, 2}})
}

func TestAnInterruptedEvaluationOfSupervisedStepsIsStillOwed(t *testing.T) {
	r := newRig(t, "sapo", "no")
	r.Exam = Exam{Questions: must(r.set.HeldOut(t.Context(), tasks.Validation, 1)), Samples: 1}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, _ = r.Evaluate(t.Context())
	_, _ = r.Imitate(t.Context(), 1, 0.01, tasks.Question.Target)
	if _, err := r.Evaluate(cancelled); err == nil || !r.HeldOut.Owed() {
		t.Fatalf("%v, and %+v", err, r.HeldOut)
	}
	if grade, _ := r.Evaluate(t.Context()); grade == nil || r.HeldOut.Supervised != grade || r.HeldOut.Owed() {
		t.Errorf("%+v", r.HeldOut)
	}
}

func TestARoundDependsOnTheSeedAndItsNumberAlone(t *testing.T) {
	prompts := func(seed uint64, round int) []engine.Prompt {
		r := newRig(t, "sapo", "yes", "no")
		r.Seed, r.Round, r.Local = seed, round, 4
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		if _, err := r.try(cancelled); err == nil || !reflect.DeepEqual(r.State, State{Round: round}) {
			t.Fatalf("a cancelled round gave %v and left %+v", err, r.State)
		}
		r.round()
		return r.policy.prompts
	}
	wantEqual(t, "prompts", prompts(1, 5), prompts(1, 5))
	if reflect.DeepEqual(prompts(1, 5), prompts(2, 5)) || reflect.DeepEqual(prompts(1, 5), prompts(1, 6)) {
		t.Error("another seed or round drew the same questions")
	}
}

func TestImitationTeachesTheAnswerAndTheEnd(t *testing.T) {
	r := newRig(t, "sapo")
	r.ask(reverse)
	if _, err := r.Imitate(t.Context(), 2, 0.01, tasks.Question.Target); err != nil {
		t.Fatal(err)
	}
	for _, group := range r.policy.updates[0] {
		word := slices.Clone(group.Prompt[len(group.Prompt)-5 : len(group.Prompt)-1]) // of "reverse abcd="
		slices.Reverse(word)
		wantEqual(t, "completion", group.Completions, [][]int32{append(word, endToken)})
		wantWeight(t, group.Weights[0], 0.1)
	}
	wantEqual(t, "steps", r.Imitated, 1)
}

func TestAnExamCountsStrictAndLenientAnswers(t *testing.T) {
	r := newRig(t, "sapo")
	r.ask(reverse)
	exam := Exam{Questions: must(r.set.HeldOut(t.Context(), tasks.Validation, 1)), Samples: 4}
	answer := exam.Questions[0].Answer
	r.policy.answers = []string{answer, answer + "…", "zz", ""}
	outcomes, err := exam.Run(t.Context(), r.Encoder)
	wantEqual(t, "error", err, nil)
	wantEqual(t, "outcomes", outcomes, []Outcome{{Samples: 4, Correct: 1, Lenient: 2, Reward: 1, CutOff: 1, Tokens: 2*len(answer) + 5}})
	grade, _ := exam.Grade(t.Context(), r.Encoder)
	wantEqual(t, "grade", []float64{grade.Accuracy, grade.Lenient, grade.Tasks["reverse"]}, []float64{0.25, 0.5, 0.25})

	r.policy.context = 8
	outcomes, _ = exam.Run(t.Context(), r.Encoder)
	if _, err := exam.Grade(t.Context(), r.Encoder); !errors.Is(err, ErrUnmeasured) || outcomes[0].Samples != 0 {
		t.Errorf("a question past the context gave %+v", outcomes)
	}
}

func TestAnExamAsksShortAnswersSourceBySource(t *testing.T) {
	r := newRig(t, "sapo")
	set, err := tasks.Open(t.Context(), tasks.Config{Tasks: []string{"max", "sort"}})
	wantEqual(t, "error", err, nil)
	exam := Exam{Questions: must(set.HeldOut(t.Context(), tasks.Validation, 6)), Samples: 1}
	r.policy.answers = []string{exam.Questions[3].Answer}
	for maxTokens, lastBatch := range map[int]int{8: 3, 256: 6} {
		exam.MaxTokens = maxTokens
		outcomes, _ := exam.Run(t.Context(), r.Encoder)
		wantEqual(t, "prompts in the last batch", len(r.policy.prompts), lastBatch)
		wantEqual(t, "the one right answer", slices.IndexFunc(outcomes, func(o Outcome) bool { return o.Correct > 0 }), 3)
	}
}
