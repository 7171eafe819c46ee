package model

import (
	"context"

	"starling/node/internal/frame"
	"starling/node/internal/setup"
	"starling/rollouts/tasks"
)

// Served is what a server answers with.
type Served struct {
	frame.Model
	Name    string        // of the starting model
	Start   *setup.Start  // the model before training; nil if there has been none
	Frames  []tasks.Frame // of a running node: those of its tasks and files, any of which may take the place of the Model's
	Buffers int64         // bytes that the server may hold for requests
	// Until, if set, ends requests, so that they cannot keep a node from saving as it stops.
	Until context.Context
}

// Served readies the model for a server. The caller closes Start.
func (m *Model) Served() (s Served, err error) {
	if s.Model, err = m.framed(); err != nil {
		return s, err
	}
	s.Buffers = setup.ServerBuffers(m.source.Model.MaxMemory, m.policy.Info().Plan)
	if s.Name = m.name; m.origin.Past.Exists() {
		start := m.source.Model
		start.Name = m.name
		s.Start = m.origin.Start(start, m.policy)
	}
	return s, nil
}
