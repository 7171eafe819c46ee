package cuda

// #include "bind.h"
import "C"

import (
	"errors"

	"starling/engine/internal/device"
)

var errRecording = errors.New("a replayed step did more than queue operations")

// progress is how far a replayed step has been queued. Only inside one may a kernel start before those ahead of
// it have ended, and its first never does: what a step is given is then in place for all of them.
type progress int

const (
	outside progress = iota
	beginning
	underWay
)

// overlaps reports whether kernels can start early. A graph can record that from CUDA 12.3 on.
func (g *gpu) overlaps() bool {
	v := g.Driver.Version
	return g.target.architecture >= 90 && (v.Major > 12 || v.Minor >= 3)
}

// Replay runs a new step directly, so that whatever it loads at first use is
// loaded outside a recording. It records the second run as a CUDA graph.
func (g *gpu) Replay(key any, step func()) {
	if g.err != nil {
		return
	}
	queue := func() {
		g.step = beginning
		step()
		g.step = outside
	}
	graph, seen := g.graphs[key]
	if seen && graph == nil {
		graph = g.record(queue)
	}
	if graph == nil {
		queue()
	} else {
		g.check("cuGraphLaunch", C.cuGraphLaunch(g.driver.table, graph, g.stream))
	}
	if graph != nil || g.err == nil {
		g.graphs[key] = graph
	}
}

// record returns nil, and fails nothing, if the card has no room for the graph.
func (g *gpu) record(step func()) (executable C.nv_handle) {
	g.exclusively(func() {
		graph := g.capture(step)
		if graph == nil {
			return
		}
		if g.err == nil {
			err := g.driver.status("cuGraphInstantiate", C.cuGraphInstantiate(g.driver.table, &executable, graph, 0))
			if err != nil {
				executable = nil
			}
			if !errors.Is(err, device.ErrOutOfMemory) {
				g.fail(err)
			}
		}
		g.check("cuGraphDestroy", C.cuGraphDestroy(g.driver.table, graph))
	})
	return executable
}

func (g *gpu) capture(step func()) (graph C.nv_handle) {
	if !g.check("cuStreamBeginCapture", C.cuStreamBeginCapture(g.driver.table, g.stream, C.NV_CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)) {
		return nil
	}
	g.recording = true
	defer func() {
		g.recording = false
		g.check("cuStreamEndCapture", C.cuStreamEndCapture(g.driver.table, g.stream, &graph))
	}()
	step()
	return nil // the deferred call sets it
}

// forgetGraphs waits for queued work, and drops the graphs, which hold addresses.
func (g *gpu) forgetGraphs() {
	g.wait()
	for _, graph := range g.graphs {
		if graph != nil {
			g.check("cuGraphExecDestroy", C.cuGraphExecDestroy(g.driver.table, graph))
		}
	}
	clear(g.graphs)
}
