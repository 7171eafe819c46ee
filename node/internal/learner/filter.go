package learner

import "starling/node/internal/sample"

// Scoring again proves a completion's answer right, but says nothing about the
// rest of its text. These tests narrow what can be hidden there. They need
// a tokenizer and a policy, which the exchange lacks.

const (
	// Another tokenizer may cut the same text into more pieces.
	lengthSlack = 1.5
	// Real text averages about four bytes a token, and never nearly this many.
	mostBytesPerToken = 32
	// A stretch of text is unlikely once its surprise, in nats, passes
	// surpriseLimit plus surprisePerToken for each of its tokens.
	surprisePerToken = 3.0
	surpriseLimit    = 30.0
)

// overlong reports whether a peer's completion of so many tokens is well beyond
// what a node that samples at most maxTokens could have written itself.
func overlong(tokens, maxTokens int) bool {
	return float64(tokens) > lengthSlack*float64(maxTokens)
}

// overlongText spares the round from tokenizing what is plainly overlong.
func overlongText(text string, maxTokens int) bool {
	return overlong(len(text)/mostBytesPerToken, maxTokens)
}

// unlikely reports whether a peer's completion, given by the local policy's
// log-probabilities, holds a wildly unlikely stretch. It looks for the worst
// stretch because an average can be diluted with likely text, and it allows a
// few very surprising tokens because those are what a peer has to teach.
func unlikely(logProbs []float32) bool {
	excess := 0.0 // of the worst stretch that ends here
	for _, logProb := range logProbs {
		excess = max(0, excess-float64(logProb)-surprisePerToken)
		if !(excess <= surpriseLimit) { // true for NaN too
			return true
		}
	}
	return false
}

// written keeps, of the log-probabilities of all a sample's tokens, those that are in the loss.
func written(s sample.Sample, logProbs []float32) (kept []float32) {
	for _, span := range s.Spans {
		if span.Trained {
			kept = append(kept, logProbs[:len(span.Tokens)]...)
		}
		logProbs = logProbs[len(span.Tokens):]
	}
	return kept
}
