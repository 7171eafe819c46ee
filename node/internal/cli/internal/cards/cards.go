// Package cards deals the nodes of a testnet or a sweep out over this machine's GPUs.
package cards

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"starling/engine"
	"starling/node/internal/settings"
)

// Deal returns the i'th node's model, on its card. Unless --max-memory is given, nodes that share a card get even
// shares of what was free before the first of them loaded, so that the last has the same plan as the first.
func Deal(model settings.Model, i, nodes int) settings.Model {
	if model.Device == "cpu" {
		return model
	}
	return deal(model, i, nodes, engine.GPUs(), freeAtFirst)
}

func deal(model settings.Model, i, nodes, cards int, free func(card int) int64) settings.Model {
	card, sharing := 0, nodes
	if slices.Contains([]string{"", "auto", "cuda"}, model.Device) {
		if cards == 0 {
			return model
		}
		card = i % cards
		sharing = (nodes - card + cards - 1) / cards
		if cards > 1 {
			model.Device = fmt.Sprintf("cuda:%d", card)
		}
	} else if _, err := fmt.Sscanf(model.Device, "cuda:%d", &card); err != nil {
		return model
	}
	if sharing > 1 {
		model.MaxMemory = cmp.Or(model.MaxMemory, free(card)/int64(sharing))
	}
	return model
}

var measured sync.Map // of each card's free bytes

// freeAtFirst is zero, which is no limit, for a card that cannot be opened. Loading a model will say why.
func freeAtFirst(card int) int64 {
	free, ok := measured.Load(card)
	if !ok {
		gpu, _ := engine.InspectGPU(card)
		free, _ = measured.LoadOrStore(card, gpu.Free)
	}
	return free.(int64)
}
