package lab

import (
	"errors"
	"fmt"
	"io"

	"starling/node/internal/guard"
	"starling/node/internal/home"
	"starling/node/internal/learner"
	"starling/node/internal/library"
	"starling/rollouts"
)

// memberState is what a member's checkpoint holds beside the tensors.
type memberState struct {
	learner.State
	Guard   guard.State          `json:"guard,omitzero"`
	Best    int                  `json:"best_bytes,omitempty"` // of the best weights, which come before the policy's tensors
	Sent    []block              `json:"sent"`
	Used    []rollouts.RepeatKey `json:"used"`
	Library []*library.Entry     `json:"library,omitempty"`
}

const checkpointName = "node-%d.ckpt"

// Save writes a checkpoint of each member into a folder.
func (l Lockstep) Save(dir string) error {
	return l.each(func(i int, m *Member) error { return m.save(home.At(dir), fmt.Sprintf(checkpointName, i+1)) })
}

// Restore reads what Save wrote.
func (l Lockstep) Restore(dir string) error {
	return l.each(func(i int, m *Member) error { return m.restore(home.At(dir), fmt.Sprintf(checkpointName, i+1)) })
}

func (m *Member) save(dir home.Dir, name string) error {
	state := memberState{m.Learner.State, m.guard.State, len(m.best.Tensors), m.sent, m.used, m.Exchange.Library().Dump()}
	return dir.WriteCheckpoint(name, state, func(w io.Writer) error {
		_, err := w.Write(m.best.Tensors)
		return errors.Join(err, m.Policy.Save(w, true))
	})
}

func (m *Member) restore(dir home.Dir, name string) error {
	var s memberState
	checkpoint, err := dir.OpenCheckpoint(name, &s)
	if err != nil {
		return err
	}
	defer checkpoint.Close()
	tensors := checkpoint.Tensors()
	if m.guard.State = s.Guard; s.Best > 0 {
		if m.best.Tensors, err = io.ReadAll(io.LimitReader(tensors, int64(s.Best))); err != nil {
			return err
		}
	}
	err = m.Learner.Restore(s.State, tensors)
	m.Exchange.MarkUsed(s.Used...)
	m.Exchange.Library().Restore(s.Library)
	m.endRound(s.Sent)
	return err
}
