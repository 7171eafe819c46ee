package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"starling/engine/internal/device"
)

// An Adapter adds Out·In to one of a checkpoint's matrices.
type Adapter struct {
	Rank    int
	In, Out []float32 // [Rank, inputs] and [outputs, Rank]
}

// Adapters are known by their module's name, as a checkpoint might spell it.
type Adapters map[string]Adapter

// stack joins the adapters of a projection's parts into one. Parts with the same In share its rows.
// It calls put for each adapter, with where its outputs and its rows of In start, and returns the whole rank.
func (a Adapters) stack(layer string, parts []Part, put func(name string, part Part, output, row int)) (rank int) {
	rows := map[string]int{}
	output := 0
	for _, part := range parts {
		for _, name := range Spellings(layer + strings.TrimSuffix(part.Name, ".weight")) {
			adapter, ok := a[name]
			if !ok {
				continue
			}
			key := string(device.Bytes(adapter.In))
			if _, shared := rows[key]; !shared {
				rows[key], rank = rank, rank+adapter.Rank
			}
			put(name, part, output, rows[key])
			break
		}
		output += part.Outputs
	}
	return rank
}

// RankFor is the least LoRA rank that holds some adapters exactly. It refuses those that do not fit the model.
func (c Config) RankFor(adapters Adapters) (rank int, err error) {
	unused := maps.Clone(adapters)
	fit := func(layer string, p Projection, inputs int) {
		rank = max(rank, adapters.stack(layer, p.Parts, func(name string, part Part, _, _ int) {
			for _, spelling := range Spellings(layer + strings.TrimSuffix(part.Name, ".weight")) {
				delete(unused, spelling) // an export may hold one adapter under two names
			}
			if a := adapters[name]; len(a.In) != a.Rank*inputs || len(a.Out) != a.Rank*part.Outputs {
				err = fmt.Errorf("its adapter for %s has another shape than the model's %d × %d", name, part.Outputs, inputs)
			}
		}))
	}
	for layer, branch := range c.Branches() {
		fit(layer, branch.In, c.Width)
		fit(layer, branch.Out, branch.Core.shape().outputs)
	}
	if len(unused) > 0 {
		return 0, fmt.Errorf("it adapts %s, which is not a projection in one of the model's layers", slices.Min(slices.Collect(maps.Keys(unused))))
	}
	return rank, err
}

// LoadAdapters goes on from adapters that RankFor has passed. It follows InitializeAdapters, whose
// values stay in whatever rank is left over, so that this can learn too.
func (m *Model) LoadAdapters(adapters Adapters) {
	for _, p := range m.Parameters {
		if p.In == nil {
			continue
		}
		in, out, rank := m.Values(p.In), make([]float32, p.Out.Value.Len()), m.plan.LoRARank
		adapters.stack("", p.Parts, func(name string, part Part, output, row int) {
			a := adapters[name]
			copy(in[row*p.Value.Cols:], a.In)
			for o := range part.Outputs {
				copy(out[(output+o)*rank+row:], a.Out[o*a.Rank:][:a.Rank])
			}
		})
		m.set(p.In, in)
		m.set(p.Out, p.Out.join(out))
	}
}
