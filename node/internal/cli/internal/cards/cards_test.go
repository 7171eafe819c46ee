package cards

import (
	"fmt"
	"testing"

	"starling/node/internal/settings"
)

func TestNodesGetEvenSharesOfTheirCards(t *testing.T) {
	free := func(card int) int64 { return []int64{60, 24}[card] }
	for _, c := range []struct {
		given        settings.Model
		nodes, cards int
		want         string
	}{
		{settings.Model{Device: "auto"}, 2, 0, "[auto 0 auto 0]"},
		{settings.Model{Device: "cuda"}, 3, 1, "[cuda 20 cuda 20 cuda 20]"},
		{settings.Model{}, 2, 2, "[cuda:0 0 cuda:1 0]"},
		{settings.Model{}, 5, 2, "[cuda:0 20 cuda:1 12 cuda:0 20 cuda:1 12 cuda:0 20]"},
		{settings.Model{Device: "cuda:1"}, 3, 2, "[cuda:1 8 cuda:1 8 cuda:1 8]"},
		{settings.Model{Device: "cuda", MaxMemory: 7}, 2, 1, "[cuda 7 cuda 7]"},
	} {
		var got []any
		for i := range c.nodes {
			model := deal(c.given, i, c.nodes, c.cards, free)
			got = append(got, model.Device, model.MaxMemory)
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%+v on %d cards: got %v, want %s", c.given, c.cards, got, c.want)
		}
	}
}
