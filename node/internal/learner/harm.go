package learner

import (
	"cmp"
	"fmt"
)

// A Harm is what the latest evaluation shows to be wrong with the weights. The zero value is none.
type Harm struct {
	Text  string // for the user
	Steep bool   // it is too large to be one of the dips that healthy training has
}

const (
	// A fall from the best counts only past this share of the best score. The best is the
	// luckiest of many evaluations, and a node that has moved on to harder levels slips a little.
	tolerated = 0.1
	// steep is how many margins make a fall certain at first sight.
	steep = 2
)

// Harm holds the latest evaluation against the starting model's and the best.
func (h HeldOut) Harm() Harm {
	if h.Now == nil {
		return Harm{}
	}
	if h.lostSteps(h.Now) {
		return Harm{fmt.Sprintf("the model has stopped writing its steps: its held-out answers have shrunk from %.0f tokens to %.0f, "+
			"and are no better", h.worked().Length, h.Now.Length), true}
	}
	if best := h.Best; best != nil && h.Now.lead(best) < -1 && !best.Time.After(h.Now.Time) { // a crash may leave the best ahead
		now, top := scores(h.Now, best)
		if fall := (top - now) / (top - h.Floor()); fall > tolerated {
			return Harm{h.fallFrom(best), h.Now.lead(best) < -steep && fall > steep*tolerated}
		}
	}
	if h.Before != nil && h.Now.pairedLead(h.Before) < -1 {
		return Harm{h.fallFrom(h.Before), h.Now.lead(h.Before) < -steep}
	}
	return Harm{}
}

// worked is the grade whose length of answers the rounds began from.
func (h HeldOut) worked() *Grade { return cmp.Or(h.Supervised, h.Before) }

// lostSteps reports whether answers have shrunk to under half with nothing to show for it. A small model guesses
// right about as often as it reasons right, so its score alone would hide that it has stopped reasoning.
func (h HeldOut) lostSteps(g *Grade) bool {
	start := h.worked()
	return start != nil && start.Steps && g.Length < start.Length/2 && g.lead(start) <= 1
}

// fallFrom words a fall as one of accuracy where that is known and fell, and else as one of mean reward.
func (h HeldOut) fallFrom(g *Grade) string {
	name, inAccuracy := "the mean held-out reward", h.Accuracy(g) != nil && h.Now.Accuracy < g.Accuracy
	if inAccuracy {
		name = "held-out accuracy"
	}
	show := func(g *Grade) string {
		if reward := g.RewardAt(h.Floor()); !inAccuracy && reward != nil {
			return fmt.Sprintf("%.3g", *reward)
		}
		return fmt.Sprintf("%.1f%%", 100*g.Accuracy)
	}
	return fmt.Sprintf("%s has fallen from %s in round %d to %s", name, show(g), g.Round, show(h.Now))
}
