package daemon

import (
	"reflect"
	"slices"
	"testing"

	"starling/node/internal/member"
	"starling/node/internal/report"
	"starling/rollouts/tasks"
)

func TestStatusSaysWhatPassedBetweenTwoMembers(t *testing.T) {
	for trust, canonical := range map[string]bool{"all": false, "none": true} {
		c := loneStarter("", 0)
		c.Swarm, c.Questions.Tasks = onLoopback(), []string{"max"}
		teacher, stopTeacher := startNode(t, c)
		c.Home, c.Swarm, c.Questions.Tasks = t.TempDir(), onLoopback(teacher.Status().Addresses...), []string{"max", "sort"}
		c.Swarm.Trust = []string{trust}
		n, stop := startNode(t, c)
		awaitStatus(t, n, "a foreign group", func(s report.Status) bool {
			return s.GroupsTrainedForeign > 0 && s.Members[0].Link == "direct" && slices.Equal(s.Members[0].Questions, []string{"max"})
		})
		awaitStatus(t, teacher, "a fetch", func(s report.Status) bool { return s.GroupsFetched > 0 && s.Members[0].Fetched > 0 })
		stopTeacher()
		awaitStatus(t, n, "the teacher to go", func(s report.Status) bool { return s.Members[0].Link == "gone" })
		stop()

		groups := n.Status().GroupsTrainedForeign
		want := report.Peer{ID: teacher.Status().ID, Link: "gone", Model: "starter", Groups: groups, Tasks: map[string]int64{"max": groups}}
		if canonical {
			want.Canonical = groups
		}
		restarted := openNode(t, c).Snapshot()
		if got := restarted.Status.Members; !reflect.DeepEqual(got, []report.Peer{want}) {
			t.Errorf("with --trust %s, after a restart: %+v, want %+v", trust, got, want)
		}
		if got := restarted.Status.PeersShare; got == nil || *got <= 0 || *got >= 1 || *got != *n.Status().PeersShare {
			t.Errorf("after a restart, the share of training from peers is %v", got)
		}
	}
}

func TestWhatWasGivenOutlastsARestart(t *testing.T) {
	c := loneStarter(t.TempDir(), 0)
	c.Swarm, c.Questions.Tasks = onLoopback(), []string{"max"}
	giver, stop := startNode(t, c)
	taker := loneStarter("", 0)
	taker.Swarm, taker.Questions.Tasks = onLoopback(giver.Status().Addresses...), c.Questions.Tasks
	_, stopTaker := startNode(t, taker)
	awaitStatus(t, giver, "a fetch", func(s report.Status) bool { return s.Given > 0 && s.Library.Own > 0 })
	stopTaker()
	stop()
	if s := giver.Status(); s.Finished || s.Phase != report.Stopped {
		t.Errorf("a node that was interrupted is %s, and finished is %t", s.Phase, s.Finished)
	}
	restarted, before := openNode(t, c), giver.Status().Given
	if got := restarted.Status().Given; got != before {
		t.Errorf("it has given %d, and had given %d", got, before)
	}

	// It samples nothing now, so all that a newcomer gets is from its library.
	taker.Swarm = onLoopback(restarted.Status().Addresses...)
	openNode(t, taker)
	awaitStatus(t, restarted, "a solution to be read", func(s report.Status) bool { return s.Given > before && s.GroupsFetched > 0 })
}

func TestMembersClaimOnlyWhatMayBeShared(t *testing.T) {
	seed, err := OpenSeed(t.Context(), Config{Swarm: onLoopback()})
	noError(t, err)
	defer func() { noError(t, seed.Close()) }()
	var nodes []*Node
	for _, shares := range []bool{false, true} {
		c := loneStarter("", 5)
		c.Swarm, c.Questions = onLoopback(seed.Status().Addresses...), tasks.Config{Data: []string{writeSums(t)}, Prompt: "left", Answer: "sum"}
		c.Swarm.ShareData, c.Questions.Tasks = shares, []string{"max"}
		n := openNode(t, c)
		noError(t, n.Run(t.Context()))
		awaitStatus(t, n, "the seed's claim", func(s report.Status) bool {
			return s.Finished && slices.ContainsFunc(s.Members, func(m report.Peer) bool { return m.Claims.Role == report.Seeds })
		})
		nodes = append(nodes, n)
	}
	survey, err := member.SurveySwarm(t.Context(), *onLoopback(seed.Status().Addresses...))
	noError(t, err)
	got := map[string]report.Claim{}
	for _, m := range survey.Members {
		got[m.ID] = m.Claims
	}
	private, sharing := nodes[0].Status(), nodes[1].Status()
	if claim := got[private.ID]; claim != (report.Claim{Role: report.Trains, Model: "starter"}) || private.Library.Questions == 0 {
		t.Errorf("with a file that it does not share and a library of %+v, a node claims %+v", private.Library, claim)
	}
	if claim := got[sharing.ID]; !reflect.DeepEqual(claim.Accuracy, sharing.HeldOutNow) || claim.Solved < sharing.Library.SolvedFirst || claim.Solved == 0 {
		t.Errorf("with a library of %+v, a node claims %+v", sharing.Library, claim)
	}
	if got[seed.Status().ID].Role != report.Seeds || survey.Solved < got[sharing.ID].Solved {
		t.Errorf("the survey is %+v", survey)
	}
}
