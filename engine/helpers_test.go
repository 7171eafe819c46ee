package engine

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"
)

// onCPU loads a model, by default in float32, where two ways to one number agree closely.
func onCPU(t *testing.T, o Options) *Policy {
	t.Helper()
	o.Device = "cpu"
	if o.Precision == "" {
		o.Precision = "f32"
	}
	p, err := Load(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.Close() })
	return p
}

// must unwraps a call that the test needs to succeed.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func randomTokens(random *rand.Rand, n int) []int32 {
	tokens := make([]int32, n)
	for i := range tokens {
		tokens[i] = random.Int32N(256)
	}
	return tokens
}

// raggedGroups share a prefix, and have signed weights.
func raggedGroups(seed uint64, count int) []Group {
	random := rand.New(rand.NewPCG(seed, 0))
	prefix := randomTokens(random, 5)
	groups := make([]Group, count)
	for i := range groups {
		g := Group{Prompt: append(prefix[:5:5], randomTokens(random, 1+random.IntN(20))...)}
		for range 1 + random.IntN(5) {
			completion := randomTokens(random, 1+random.IntN(12))
			weights := make([]float32, len(completion))
			for j := range weights {
				weights[j] = (random.Float32() - 0.4) / 10
			}
			g.Completions, g.Weights = append(g.Completions, completion), append(g.Weights, weights)
		}
		groups[i] = g
	}
	return groups
}

func savedState(t *testing.T, p *Policy, optimizer bool) []byte {
	t.Helper()
	var state bytes.Buffer
	if err := p.Save(&state, optimizer); err != nil {
		t.Fatal(err)
	}
	return state.Bytes()
}

func wantClose(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%s: got %d values, want %d", what, len(got), len(want))
	}
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= tolerance) {
			t.Fatalf("%s[%d] = %g, want %g", what, i, got[i], want[i])
		}
	}
}
