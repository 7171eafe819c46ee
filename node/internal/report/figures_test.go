package report

import (
	"testing"

	"starling/engine"
	"starling/node/internal/group"
	"starling/node/internal/learner"
	"starling/node/internal/sample"
)

func TestAnImportedSolutionIsNoForeignGroup(t *testing.T) {
	imported, peers := sample.Encoded{Group: &group.Group{}}, sample.Encoded{Group: &group.Group{Foreign: true}}
	batch := &learner.Batch{Foreign: []sample.Encoded{imported, peers}}
	if got := RoundOf(learner.Result{Batch: batch, Step: engine.Report{Stepped: true}}).GroupsForeign; got != 1 {
		t.Errorf("groups_foreign is %d, want 1", got)
	}
}
