package main

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"starling/engine"
	"starling/rollouts/tasks"
)

// However a stranger words its answers, a node ends with the same weights, bit for bit.
func TestAStrangersWordingCannotReachTheWeights(t *testing.T) {
	weights := func(trust []string, a attack) []byte {
		answer := a.answer
		a.answer = func(q tasks.Question, r *rand.Rand) string { return answer(q, rand.New(rand.NewPCG(r.Uint64(), 1))) }
		nodes, err := siege{attack: a, model: engine.Starter, honest: 1, hostile: 1, rounds: 4, trust: trust, seed: 1}.train(t.Context())
		defer func() { _ = nodes.Close() }()
		if err != nil {
			t.Fatal(err)
		}
		var tensors bytes.Buffer
		if err := nodes[0].Policy.Save(&tensors, false); err != nil || nodes[0].Learner.TrainedForeign == 0 {
			t.Fatalf("%s: no hostile group was trained on, or %v", a.name, err)
		}
		return tensors.Bytes()
	}
	plain := weights(nil, wording("plain", "", func(a string, _ *rand.Rand) string { return a }))
	for _, a := range wordings {
		if !bytes.Equal(weights(nil, a), plain) {
			t.Errorf("%s changed the weights", a.name)
		}
		if bytes.Equal(weights([]string{"all"}, a), plain) {
			t.Errorf("%s changes nothing even when it is trusted, so this test proves nothing", a.name)
		}
	}
}
