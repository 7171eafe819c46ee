// Package export writes a model for other programs to load, with its prompt and its card.
package export

import (
	"cmp"
	"fmt"

	"starling/engine"
	"starling/node/internal/model"
	"starling/node/internal/share"
)

// Options say what to write, and where.
type Options struct {
	Format       string // "hf", "peft" or "gguf"
	Path         string
	DType        string // "f32" (or empty), "bf16" or "q8_0"
	WithExamples bool   // the prompt may hold the rows that the model was trained to see as examples
}

// Write exports a model with a card and, unless its source is raw, a chat template that words a bare question
// as training did. It returns how many rows of the user's data that template holds.
func Write(m *model.Model, o Options) (rows int, err error) {
	framed, err := m.Framed()
	if err != nil {
		return 0, err
	}
	if rows = framed.Rows(); rows > 0 && !(share.Policy{WithExamples: o.WithExamples}).Examples() {
		return 0, fmt.Errorf("nothing was written: this model learnt with %d rows of %q in its prompt, and needs them to answer "+
			"as well. --with-examples puts them in the export, where whoever gets it can read them; --raw leaves the whole prompt out",
			rows, framed.Frame.Task)
	}
	o.DType = cmp.Or(o.DType, "f32")
	text, err := card(m, framed, o)
	if err != nil {
		return 0, err
	}
	return rows, m.Policy().ExportWith(o.Format, o.Path, engine.ExportOptions{DType: o.DType, Frame: framed.Exported(), Card: text})
}
