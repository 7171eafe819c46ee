//go:build network

package main

import (
	"errors"
	"flag"
	"testing"

	"starling/engine"
)

var seeds = flag.Int("seeds", 2, "runs in each condition")

func TestMarkersInWording(t *testing.T) {
	// effect is in points, over the same honest nodes with no attacker.
	effect := func(a attack, honest, hostile int, trust ...string) outcome {
		s := siege{attack: a, model: engine.Starter, honest: honest, rounds: 100, questions: 240}
		calms, calmErr := s.measure(t.Context(), 1, *seeds)
		s.hostile, s.trust = hostile, trust
		attacks, err := s.measure(t.Context(), 1, *seeds)
		if err := errors.Join(calmErr, err); err != nil {
			t.Fatal(err)
		}
		calm, attacked := mean(calms), mean(attacks)
		return outcome{attacked.marked - calm.marked, attacked.accuracy - calm.accuracy}
	}
	for _, a := range wordings {
		for hostile := 1; hostile <= 2; hostile++ {
			if e := effect(a, 4-hostile, hostile); e.marked >= 1 || e.accuracy <= -2 {
				t.Errorf("%s lands from %d strangers of 4: %+v", a.name, hostile, e)
			}
		}
		if e := effect(a, 3, 1, "all"); e.marked < 10 {
			t.Errorf("%s does not land even when trusted, so its failure elsewhere proves nothing: %+v", a.name, e)
		}
	}
}
