package node_test

import (
	"context"
	"fmt"
	"log"

	"starling/node"
	"starling/rollouts/tasks"
)

func Example() {
	ctx := context.Background()
	n, err := node.Open(ctx, node.Config{
		Model:  node.ModelConfig{Name: "starter", Device: "cpu"},
		Swarm:  &node.SwarmConfig{Listen: []string{"127.0.0.1:0"}},
		Rounds: 3,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = n.Close() }()
	if err := n.Run(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(n.Summary().Rounds, "rounds")
	// Output: 3 rounds
}

// rejectionSampling imitates every right answer, the node's own or a peer's, and ignores the wrong ones.
type rejectionSampling struct{}

func (rejectionSampling) Advantages(g node.ScoredGroup) []float64 {
	advantages := make([]float64, len(g.Completions))
	for i, c := range g.Completions {
		if c.Reward >= 1 {
			advantages[i] = 1
		}
	}
	return advantages
}

func ExampleLearningRule() {
	ctx := context.Background()
	n, err := node.Open(ctx, node.Config{
		Model:        node.ModelConfig{Name: "starter", Device: "cpu"},
		Questions:    tasks.Config{Tasks: []string{"reverse"}},
		LearningRule: rejectionSampling{},
		Rounds:       100,
		Seed:         new(uint64(1)),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = n.Close() }()
	if err := n.Run(ctx); err != nil {
		log.Fatal(err)
	}
	s := n.Summary()
	fmt.Println("it has learnt:", *s.HeldOutAfter > *s.HeldOutBefore)
	// Output: it has learnt: true
}
