package settings

import (
	"fmt"
	"testing"

	"starling/engine"
)

func TestAnOldRecordHasItsValuesWrittenOut(t *testing.T) {
	first := func(profile, answer string) string {
		return fmt.Sprintf(`{"model": "a/b", "profile": %q, "questions": {"data": [%q]}}`, profile, fileWithAnswer(t, answer))
	}
	const second = `{"settings": {"model": "a/b"}, "in_force": {"lr": "5e-06"}, "answer_tokens": 300, `
	for stored, want := range map[string]string{ // the rate, token limit, sampling bits, exam and local groups
		first("cpu", "42"):         "0.25 256 16 144 1",
		first("gpu", "42"):         "0.25 384 16 450 1",
		first("gpu", `\sqrt{2}+x`): "0.25 384 16 450 1",
		first("cpu", "B"):          "0.25 16 16 144 1",
		first("gpu", "B"):          "0.25 256 16 450 1",

		second + `"profile": "cpu", "first_limits": true}`:            "5e-06 300 16 144 1",
		second + `"profile": "gpu", "sized": true, "sequences": 264}`: "5e-06 16 0 450 25",
	} {
		r := record(t, stored)
		r.RecallRate(0.25)
		for range 2 {
			past := r
			r = restart(t, r, r.Settings, engine.Info{Parameters: 8e9})
			c := r.InForce()
			for _, change := range Changes(past.InForce(), c) {
				if change.Flag != "--max-tokens" { // the test's questions are not the record's
					t.Errorf("%s: %v", stored, change)
				}
			}
			if got := fmt.Sprint(*c.Rate, c.MaxTokens, c.SamplingBits, c.EvalQuestions, *c.Local); got != want || c.Rule != "replay" {
				t.Errorf("%s: got %s under %s, want %s", stored, got, c.Rule, want)
			}
		}
	}
}

func TestAnOldRunGoesOnUncheckedOnlyWithItsOwnData(t *testing.T) {
	own := fileWithAnswer(t, "B")
	r := record(t, fmt.Sprintf(`{"settings": {"model": "a/b", "data": [%q]}, "profile": "cpu", "sized": true}`, own))
	r = restart(t, r, r.Settings, engine.Info{})
	for _, c := range []struct {
		given []string
		want  bool
	}{{nil, true}, {[]string{own}, true}, {[]string{fileWithAnswer(t, "A")}, false}} {
		if q, err := r.Questions(Questions{Data: c.given}, "home"); err != nil || q.DataUnchecked != c.want {
			t.Errorf("%q: got %t, %v", c.given, q.DataUnchecked, err)
		}
	}
}
