package daemon

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"starling/node/internal/guard"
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
	c.EvalEvery, c.Training.Local, c.Swarm.Trust = 20, new(1), []string{"all"}
	victim, stop := startNode(t, c)
	var warning string
	awaitStatus(t, victim, "groups to be held back", func(s report.Status) bool {
		warning = warningText(s, health.WentBack) + warningText(s, health.PeersHarm)
		return warningText(s, health.PeersHarm) != ""
	})
	stop()
	if !strings.Contains(warning, "gone back to the weights of round") || !strings.Contains(warning, peer.Status().ID) {
		t.Errorf("the warning is %q", warning)
	}

	if victim = openNode(t, c); !victim.trainer.guard.Throttles() {
		t.Errorf("after a restart it has forgotten the suspect: %+v", victim.trainer.guard.State)
	}
}

func TestAHarmfulRateBlamesNoPeerAndIsUndoneEachTime(t *testing.T) {
	c := loneStarter("", 0)
	c.Swarm = onLoopback()
	peer, _ := startNode(t, c)
	c.Home, c.Swarm, c.Rate, c.EvalEvery, c.EvalQuestions = t.TempDir(), onLoopback(peer.Status().Addresses...), new(0.5), 10, 120
	c.Swarm.Trust = []string{"all"}
	n := openNode(t, c)
	awaitStatus(t, n, "its peer", func(s report.Status) bool { return s.Peers > 0 })
	if err := n.Run(t.Context()); !errors.Is(err, guard.ErrHarm) || n.trainer.Learner.SlowedRate() != 0.5/8 {
		t.Fatalf("at a rate of %g: %v", n.trainer.Learner.SlowedRate(), err)
	}
	if blame := warningText(n.Status(), health.PeersHarm); blame != "" || n.Status().GroupsTrainedForeign == 0 {
		t.Errorf("after %d of its peer's groups: %s", n.Status().GroupsTrainedForeign, blame)
	}
}

func TestAfterACollapseTheBestWeightsAreUsedAndARestartGoesBackToThem(t *testing.T) {
	c := loneStarter(t.TempDir(), 20)
	c.Rate = new(0.5)
	s := runNode(t, c).Status
	if !strings.Contains(warningText(s, health.Collapsed), "lower --lr") {
		t.Errorf("the warnings are %v", s.Warnings)
	}
	for source, want := range map[*model.Source]float64{{Home: c.Home}: *s.HeldOutBefore, {Home: c.Home, Newest: true}: *s.HeldOutNow} {
		if got := validate(t, *source); math.Abs(got-want) > 1e-9 || *s.HeldOutNow > *s.HeldOutBefore/2 {
			t.Errorf("%+v scores %v, want %v", source, got, want)
		}
	}
	n := openNode(t, c)
	if warningText(n.Status(), health.Collapsed) == "" {
		t.Error("a restart has forgotten the collapse")
	}
	noError(t, n.Close())
	c.Rounds, c.Rate = 21, new(1e-5)
	if s = runNode(t, c).Status; *s.HeldOutNow < *s.HeldOutBefore-0.02 || warningText(s, health.WentBack) == "" {
		t.Errorf("it went on from %v, with the warnings %v", *s.HeldOutNow, s.Warnings)
	}
}

func TestAnExportExaminesWeightsThatCameAfterTheLastExam(t *testing.T) {
	for rate, want := range map[float64]int{0.5: 0, 1e-5: 10} {
		c := loneStarter(t.TempDir(), 0)
		ctx, cancel := context.WithCancel(t.Context())
		var n *Node
		c.Rate, c.OnRound = &rate, func(r report.Round) {
			if r.Round == 10 {
				n.trainer.Learner.HeldOut.Seconds = 2 * quickExam.Seconds() // as a real model's, which a stop does not wait for
				cancel()
			}
		}
		n = openNode(t, c)
		noError(t, errors.Join(n.Run(ctx), n.Close()))
		if round := openTestModel(t, model.Source{Home: c.Home, Examine: 100}).Round(); round != want {
			t.Errorf("after a rate of %g it took round %d, want %d", rate, round, want)
		}
	}
}

func TestANodeGoesBackToTheStartingModelIfThatWinsANewExam(t *testing.T) {
	c := loneStarter(t.TempDir(), 20)
	c.Rate = new(0.5)
	runNode(t, c)
	noError(t, os.Remove(filepath.Join(c.Home, "checkpoints", "best.ckpt")))
	c.Rounds, c.Rate, c.EvalQuestions = 21, new(1e-5), 90
	n := openNode(t, c)
	noError(t, n.Run(t.Context()))
	if s := n.Status(); *s.HeldOutNow < *s.HeldOutBefore-0.02 || n.trainer.Learner.SlowedRate() != 1e-5 {
		t.Errorf("it went from %v to %v, at a rate of %g", *s.HeldOutBefore, *s.HeldOutNow, n.trainer.Learner.SlowedRate())
	}
}
