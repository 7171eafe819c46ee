package engine

import (
	"cmp"
	"math"
	"slices"

	"starling/engine/internal/grammar"
)

// A sampler does on the host what only a served request asks for: it changes logits before the device draws from
// them, and reads log-probabilities off them.
type sampler struct {
	Request
	seen []distribution // by completion, for its next token; only with LogProbs

	machine *grammar.Machine // nil without a Constraint
	states  []*grammar.State // by completion
}

// A distribution is the model's own over one token.
type distribution struct {
	logits []float32
	logSum float32
}

func newSampler(r Request) sampler {
	if r.TopP <= 0 {
		r.TopP = 1
	}
	return sampler{Request: r, seen: make([]distribution, r.Completions)}
}

func (s *sampler) needed() bool {
	return s.machine != nil || s.LogProbs || len(s.Bias) > 0 || s.PresencePenalty != 0 || s.FrequencyPenalty != 0 || s.truncates()
}

func (s *sampler) truncates() bool { return s.Temperature > 0 && (s.TopK > 0 || s.TopP < 1) }

// shape takes its steps in transformers' order: the constraint, bias and penalties, temperature, top-k, top-p.
func (s *sampler) shape(completion int, logits []float32, drawn []int32) {
	if seen := &s.seen[completion]; s.LogProbs {
		seen.logits, seen.logSum = append(seen.logits[:0], logits...), float32(logSumExp(logits, 1))
	}
	if s.machine != nil {
		s.machine.Mask(s.states[completion], logits) // if it leaves no token, follow refuses the one that is drawn
	}
	for token, bias := range s.Bias {
		logits[token] += bias
	}
	if s.PresencePenalty != 0 || s.FrequencyPenalty != 0 {
		present := map[int32]bool{}
		for _, token := range drawn {
			logits[token] -= float32(s.FrequencyPenalty)
			if !present[token] {
				logits[token] -= float32(s.PresencePenalty)
			}
			present[token] = true
		}
	}
	if s.truncates() {
		kept := s.nucleus(logits)
		for i := range logits {
			logits[i] = float32(math.Inf(-1))
		}
		for _, token := range kept {
			logits[token.ID] = token.LogProb
		}
	}
}

// follow moves a completion on by a token, and reports whether its constraint allows that.
func (s *sampler) follow(completion int, text []byte, isEnd bool) (allowed bool) {
	if s.machine == nil {
		return true
	}
	if isEnd {
		return s.states[completion].Complete()
	}
	s.states[completion], allowed = s.machine.Read(s.states[completion], text)
	return allowed && len(text) > 0
}

// nucleus returns the tokens that top-k and top-p keep, with their logits.
func (s *sampler) nucleus(logits []float32) []Token {
	var candidates []Token
	var logSum float64
	if s.TopK > 0 {
		candidates = likeliest(logits, s.TopK)
		kept := make([]float32, len(candidates))
		for i, token := range candidates {
			kept[i] = token.LogProb
		}
		logSum = logSumExp(kept, s.Temperature)
	} else {
		// The tokens below this floor hold less than 1 − TopP between them, so only the few above it are sorted.
		logSum = logSumExp(logits, s.Temperature)
		candidates = atLeast(logits, float32(s.Temperature*(logSum+math.Log((1-s.TopP)/float64(len(logits))))))
	}
	held := 0.0
	for i, token := range candidates {
		if held += math.Exp(float64(token.LogProb)/s.Temperature - logSum); held >= s.TopP {
			return candidates[:i+1]
		}
	}
	return candidates
}

// likeliest returns the k largest logits, as atLeast does.
func likeliest(logits []float32, k int) []Token {
	if k <= 0 {
		return nil
	}
	// Each of k stretches has a largest logit, so at least k logits reach the least of those.
	floor := float32(math.Inf(1))
	for stretch := range slices.Chunk(logits, max(len(logits)/k, 1)) {
		floor = min(floor, slices.Max(stretch))
	}
	tokens := atLeast(logits, floor)
	return tokens[:min(k, len(tokens))]
}

// atLeast returns the tokens whose logits reach a floor, largest first, with the logit in LogProb.
func atLeast(logits []float32, floor float32) (tokens []Token) {
	floor = max(floor, -math.MaxFloat32) // so that tokens which are ruled out are not sorted
	for id, logit := range logits {
		if logit >= floor {
			tokens = append(tokens, Token{ID: int32(id), LogProb: logit})
		}
	}
	slices.SortFunc(tokens, func(a, b Token) int { return cmp.Or(cmp.Compare(b.LogProb, a.LogProb), cmp.Compare(a.ID, b.ID)) })
	return tokens
}

// logSumExp is log Σ exp(logit / temperature).
func logSumExp(logits []float32, temperature float64) float64 {
	const negligible = -30 // a million such terms are lost in float32 beside the largest
	top, sum := float32(math.Inf(-1)), 0.0
	for _, logit := range logits {
		top = max(top, logit)
	}
	for _, logit := range logits {
		if x := float64(logit-top) / temperature; x > negligible {
			sum += math.Exp(x)
		}
	}
	return float64(top)/temperature + math.Log(sum)
}
