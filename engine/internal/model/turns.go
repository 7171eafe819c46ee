package model

import (
	"errors"
	"fmt"
	"slices"

	"starling/engine/internal/device"
)

// leave takes a sequence out of the batch. One that may have another turn keeps its rows and its state.
func (s *scheduler) leave(seq *sequence) {
	if seq.family.Pauses {
		s.paused = append(s.paused, seq)
	} else {
		s.release(seq)
	}
}

// unpause returns nil unless the completion is paused.
func (s *scheduler) unpause(r *Request, number int) (seq *sequence) {
	named := func(seq *sequence) bool { return seq.family.Request == r && seq.number == number }
	if i := slices.IndexFunc(s.paused, named); i >= 0 {
		seq = s.paused[i]
		s.paused = slices.Delete(s.paused, i, i+1)
	}
	return seq
}

// End frees what a paused completion holds.
func (s *scheduler) End(r *Request, number int) {
	if seq := s.unpause(r, number); seq != nil {
		s.release(seq)
		s.stalled = false
	}
}

// Continue gives a paused completion further tokens, after which it draws again.
func (g *Generation) Continue(r *Request, number int, tokens []int32) error {
	seq := g.unpause(r, number)
	if seq == nil {
		return errors.New("a turn was replied to twice")
	}
	if room := seq.family.limit - int(seq.own.Len); len(tokens) >= room {
		return fmt.Errorf("%w: a reply has %d tokens, and there is room for %d with the next turn", ErrTooLong, len(tokens), room)
	}
	seq.given, g.running, g.stalled = tokens, append(g.running, seq), false
	return g.check(r.Tokens, tokens, len(tokens)+1)
}

// Stalled reports whether a step can do nothing until a paused completion is continued or ended.
func (s *scheduler) Stalled() bool { return s.stalled }

// feed computes the tokens that sequences were given into the cache, many rows of each at a time. The
// last of them is left to the next decode step, as a token that was drawn would be.
func (g *Generation) feed() {
	for {
		var in stepInputs
		var runs []device.Run // one for each sequence, not for each row
		for _, seq := range g.running {
			start := len(in.tokens)
			for len(seq.given) > 0 && len(in.tokens) < g.largestBatch() {
				in.add(seq, seq.last, seq.own.Len)
				seq.last, seq.given = seq.given[0], seq.given[1:]
				seq.own.Len++
			}
			if end := len(in.tokens); end > start {
				runs = append(runs, device.Run{Start: int32(start), End: int32(end), From: seq.state, To: seq.state})
			}
		}
		if in.runs = runs; len(runs) == 0 {
			return
		}
		g.feedRows(in)
	}
}

// feedRows is a decode step that draws nothing, and whose rows may attend to each other.
func (g *Generation) feedRows(in stepInputs) {
	a, inputs := g.rest, in.bytes()
	t := g.placeStep(&a, len(in.tokens), g.cache)
	if t.chained = true; g.recurrent {
		t.levels[0] = t.levels[0].Slice(0, len(in.runs))
	}
	g.device.Upload(t.inputs.Slice(0, len(inputs)/device.I32.Size()), inputs)
	g.forward(t.activations)
}
