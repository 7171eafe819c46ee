package engine

import (
	"errors"
	"fmt"
	"slices"
)

// ScorePrompt returns a Piece for each of a prompt's tokens, with its log-probability and so many of the likeliest
// tokens in its place. The first has neither, since nothing predicts it. Like [Policy.Answer], it changes no bit of training.
func (p *Policy) ScorePrompt(tokens []int32, alternatives int) ([]Piece, error) {
	if len(tokens) == 0 || slices.ContainsFunc(tokens, p.lacks) {
		return nil, fmt.Errorf("%w: the prompt is empty, or has a token outside the vocabulary of %d", ErrBadRequest, p.config.Vocabulary)
	}
	pieces := make([]Piece, len(tokens))
	for i, token := range tokens {
		pieces[i].Token = Token{ID: token, Bytes: p.tokenizer.Piece(token)}
	}
	err := p.run(func() error {
		giveBack := p.model.Borrow()
		err := p.model.Logits(tokens, func(position int, logits []float32) {
			p.score(&pieces[position], distribution{logits, float32(logSumExp(logits, 1))}, alternatives)
		})
		return errors.Join(err, giveBack())
	})
	return pieces, err
}

// score fills in a piece's log-probability, and the likeliest tokens that might have stood there.
func (p *Policy) score(piece *Piece, from distribution, alternatives int) {
	piece.Token.LogProb = from.logits[piece.Token.ID] - from.logSum
	piece.Likeliest = slices.Clone(likeliest(from.logits, alternatives))
	for i, other := range piece.Likeliest {
		piece.Likeliest[i] = Token{other.ID, p.tokenizer.Piece(other.ID), other.LogProb - from.logSum}
	}
}

func (p *Policy) lacks(token int32) bool { return token < 0 || int(token) >= p.config.Vocabulary }
