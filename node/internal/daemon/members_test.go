package daemon

import (
	"reflect"
	"slices"
	"testing"

	"starling/node/internal/report"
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
		if got := restarted.Teachers; !slices.Equal(got, []report.Teacher{{ID: want.ID, Model: want.Model, Groups: groups}}) {
			t.Errorf("the teachers are %v", got)
		}
	}
}
