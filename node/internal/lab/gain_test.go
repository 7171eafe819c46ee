//go:build network

package lab

import (
	"flag"
	"fmt"
	"math"
	"testing"
	"time"

	"starling/node/internal/rule"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

var budget = flag.Duration("budget", 380*time.Second, "the CPU time of each node in TestGainOnRealWeights")

// trainFor takes a lockstep through rounds until its average node has spent the budget, and returns that node's test accuracy, in points.
func trainFor(t *testing.T, s settings.Config, nodes int) (accuracy float64) {
	var swarm Lockstep
	for place := range nodes {
		swarm = append(swarm, openMember(t, s, place))
	}
	var spent time.Duration
	for spent < *budget {
		for _, turn := range must(swarm.Round(t.Context())) {
			spent += turn.Compute / time.Duration(nodes)
		}
	}
	for i, grade := range must(swarm.Evaluate(t.Context(), tasks.Test, false)) {
		m := swarm[i]
		t.Logf("%.1f%% after %d rounds and %s, with %d solutions; %s",
			100*grade.Accuracy, m.Learner.Round, spent.Round(time.Second), len(m.Learner.Memory), m.Conditions())
		accuracy += 100 * grade.Accuracy / float64(nodes)
	}
	return accuracy
}

// A sweep gives each arm the same rounds. This gives each the same seconds.
func TestGainOnRealWeights(t *testing.T) {
	if *model == "" {
		t.Skip("give -model")
	}
	const runs, student = 4, 3.182 // Student's t for a 95% interval
	gains := make([]float64, runs)
	for i := range gains {
		s := openSpec(*model, uint64(i+1), nil, tasks.Config{Tasks: []string{"countdown:3"}})
		s.MaxTokens, s.SamplingBits, s.EvalQuestions = 0, 8, 200
		t.Run(fmt.Sprint("among four, seed ", i+1), func(t *testing.T) { gains[i] += trainFor(t, s, 4) })
		s.Local, s.External = new(8), new(0)
		t.Run(fmt.Sprint("alone, seed ", i+1), func(t *testing.T) { gains[i] -= trainFor(t, s, 2) })
	}
	mean, deviation := rule.Moments(gains)
	margin := student * deviation / math.Sqrt(runs)
	if t.Logf("gains %.1f: %.1f ± %.1f points", gains, mean, margin); mean <= margin {
		t.Error("the gain's interval is not above zero")
	}
}
