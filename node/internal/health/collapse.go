package health

import (
	"slices"
	"strings"

	"starling/swarm"
)

// symptoms are the warnings that a collapse causes. Their usual advice does not mend it.
var symptoms = []Code{NoSignal, Truncated}

// InDoubt reports whether one more round like the last would raise a symptom. Only
// an evaluation can tell whether the model has collapsed, and so which advice is right.
func (t *Training) InDoubt() bool { return t.silent == Window-1 || t.clipped == Window-1 }

// advise puts the remedy for a collapse, while one stands, in place of a symptom's own.
func (m *Monitor) advise(w swarm.Warning) swarm.Warning {
	if _, collapsed := m.standing[key{code: Collapsed}]; collapsed && slices.Contains(symptoms, Code(w.Code)) {
		cause, _, _ := strings.Cut(w.Message, ": ")
		w.Message = cause + ": the model has collapsed, so lower --lr"
	}
	return w
}
