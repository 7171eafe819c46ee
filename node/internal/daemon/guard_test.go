package daemon

import (
	"slices"
	"strings"
	"testing"

	"starling/node/internal/model"
	"starling/node/internal/report"
	"starling/node/internal/rule"
	"starling/node/internal/settings"

	"starling/node/internal/health"
)

// perverse makes every peer harmful: it learns to avoid their right answers, and nothing else.
type perverse struct{}

func (perverse) Advantages(g settings.ScoredGroup) []float64 {
	advantages := make([]float64, len(g.Completions))
	for i, c := range g.Completions {
		if g.Foreign {
			advantages[i] = -c.Reward
		}
	}
	return advantages
}

func TestPeersSolutionsAreForgottenWhenTrustChanges(t *testing.T) {
	c := loneStarter("", 0)
	c.Swarm = onLoopback()
	peer, _ := startNode(t, c)
	c.Home, c.Swarm = t.TempDir(), onLoopback(peer.Status().Addresses...)
	c.Swarm.Trust = []string{"all"}
	n, stop := startNode(t, c)
	awaitStatus(t, n, "peers' solutions", func(s report.Status) bool { return s.GroupsTrainedForeign > 20 })
	stop()
	c.Swarm.Trust = []string{"none"}
	memory := openNode(t, c).trainer.Learner.Memory
	if len(memory) == 0 || slices.ContainsFunc(memory, func(s rule.Solution) bool { return s.Author != "" }) {
		t.Errorf("it should keep its own solutions and no others, and has %v", memory)
	}
}

func TestANodeThatPeersHarmGoesBackAndTakesLess(t *testing.T) {
	c := loneStarter("", 0)
	c.Swarm = onLoopback()
	peer, _ := startNode(t, c)
	c.Home, c.Swarm, c.LearningRule = t.TempDir(), onLoopback(peer.Status().Addresses...), perverse{}
	c.EvalEvery, c.Training.Local, c.Swarm.Trust = 20, new(0), []string{"all"}
	victim, stop := startNode(t, c)
	var warning string
	awaitStatus(t, victim, "groups to be held back", func(s report.Status) bool {
		warning = warningText(s, health.PeersHarm)
		return s.GroupsDropped["throttled"] > 0 && warning != ""
	})
	victim.Finish()
	awaitStatus(t, victim, "its last evaluation", func(s report.Status) bool { return s.Phase == report.Stopped })
	stop()
	if !strings.Contains(warning, "gone back to the weights of round") || !strings.Contains(warning, peer.Status().ID) {
		t.Errorf("the warning is %q", warning)
	}

	// The checkpoint has the restored weights, and remembers the suspect.
	victim = openNode(t, c)
	if now := *victim.Status().HeldOutNow; !victim.trainer.guard.Throttles() || now < *victim.Status().HeldOutBefore/2 {
		t.Errorf("it came back at %v, with %+v", now, victim.trainer.guard.State)
	}
	if got, want := validate(t, model.Source{Home: c.Home}), *victim.Status().HeldOutNow; got < want-1e-9 || got > want+1e-9 {
		t.Errorf("the weights score %v, and the node says %v", got, want)
	}
}
