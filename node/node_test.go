package node_test

import (
	"starling/node"
	"starling/rollouts/tasks"
)

// These are the names on docs/internals/embedding.md. Programs rely on them, so this file must go on compiling.
var (
	_ = node.Config{
		Home: "", Model: node.ModelConfig{Name: ""}, Swarm: &node.SwarmConfig{Listen: []string{}}, Rounds: 1, Rejoin: true,
		Questions:    tasks.Config{Generators: []tasks.Generator{}, Rewarder: tasks.Rewarder(nil)},
		LearningRule: node.LearningRule(nil),
	}
	_ = tasks.Problem{Environment: func() tasks.Environment { return nil }}
	_ = []any{
		node.Open, node.OpenModel, node.Source{Home: ""}, node.Decoding{Greedy: true}, (*node.Model).Ask,
		(*node.Node).Run, (*node.Node).Close,
		(*node.Node).Status, (*node.Node).Snapshot, (*node.Node).Pause, (*node.Node).Resume, (*node.Node).Finish,
	}
)
