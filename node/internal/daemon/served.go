package daemon

import (
	"starling/node/internal/frame"
	"starling/node/internal/home"
	"starling/node/internal/model"
	"starling/node/internal/setup"
)

// Home is the folder that the node has locked, if it keeps anything.
func (n *Node) Home() home.Dir { return n.home }

// Served returns the policy as it trains, for a server to answer with. It is nil for a seed.
func (n *Node) Served() *model.Served {
	t := n.trainer
	if t == nil {
		return nil
	}
	s := &model.Served{Name: t.Config.Model.Name, Start: t.Start, Buffers: setup.ServerBuffers(t.Config.MaxMemory, t.Policy.Info().Plan)}
	s.Model = frame.Model{Policy: t.Policy, Style: t.Learner.Style, MaxTokens: t.Config.MaxTokens, Temperature: t.Config.Temperature}
	s.Frames = t.saver.record.Frames
	s.Frame, _ = frame.Choose(s.Frames, "", s.Style, quiet) // only a name can be wrong
	if running := t.running.Load(); running != nil {
		s.Until = *running
	}
	return s
}
