package exchange

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"starling/node/internal/group"
	"starling/rollouts"
)

func TestConnectedNodesTeachEachOtherTheSameWayEveryTime(t *testing.T) {
	run := func() (taken []string) {
		var rigs []*rig
		var members []*Exchange
		for i := range 4 {
			r := newRig(t, func(c *Config) { c.Key, c.Model = key(i), fmt.Sprint("model", i) })
			rigs, members = append(rigs, r), append(members, r.Exchange)
		}
		connect(members...)
		for round := range 20 {
			for i, r := range rigs {
				q := r.question(round*len(rigs) + i)
				r.Publish(round, &group.Group{Question: q, Completions: oneRight(q)})
			}
			groups := rigs[0].Take(2, rigs[0].rng)
			rigs[0].Trained(round, groups...)
			for _, g := range groups {
				taken = append(taken, g.Question.Ref)
			}
		}

		var taught int64
		for _, contributor := range rigs[0].Contributors() {
			if taught += contributor.Groups; !strings.HasPrefix(contributor.Model, "model") || contributor.ID == key(0).ID().String() {
				t.Errorf("contributor %+v has lost its model, or is the node itself", contributor)
			}
		}
		if stats := rigs[0].Stats(); taught != 40 || stats.Published != 20 || stats.Received != 60 || rigs[0].Pooled() != 20 {
			t.Errorf("taught %d groups; %+v", taught, stats)
		}
		if recent := rigs[0].Recent(); len(recent) != 2*maxRecent || recent[len(recent)-1].Round != 19 || !recent[len(recent)-1].Foreign {
			t.Errorf("%d recent groups, the first %+v", len(recent), recent[0])
		}
		return taken
	}
	if first, second := run(), run(); !slices.Equal(first, second) {
		t.Errorf("two runs took\n%v and\n%v", first, second)
	}
}

func TestAGroupExpiresHalfAnHourAfterItArrives(t *testing.T) {
	r := newRig(t, nil)
	r.expect(from(1, r.honest(1)), none)
	r.wait(20 * time.Minute)
	r.expect(from(2, r.honest(2)), none)
	r.wait(20 * time.Minute)
	if groups := r.Take(4, r.rng); len(groups) != 1 || groups[0].Author != key(2).ID() || r.Stats().Dropped["expired"] != 1 {
		t.Errorf("got %d groups; %+v", len(groups), r.Stats())
	}
}

func TestStateStaysBoundedUnderEndlessKeys(t *testing.T) {
	r := newRig(t, nil)
	for n := 1; n <= 2*maxContributors; n++ {
		block := from(n, r.honest(n))
		block.Origin = "one address"
		r.Check(t.Context(), block)
		r.Trained(n, &group.Group{Foreign: true, Author: key(n).ID(), Question: r.question(n)})
	}
	if pooled, contributors := r.Pooled(), len(r.Contributors()); pooled != 64 || contributors != maxContributors {
		t.Errorf("one address has %d groups pooled, and there are %d contributors", pooled, contributors)
	}
}

func TestTheTransportHearsWhatTheRoundNeeds(t *testing.T) {
	r := newRig(t, nil)
	r.stop() // the test reviews the demand itself
	r.catchUps = nil
	wantIntake := func(when string, want float64) {
		t.Helper()
		if math.Abs(r.intake-want) > want/100 {
			t.Errorf("%s: intake %v, want %v", when, r.intake, want)
		}
	}
	if r.Refill(); !slices.Equal(r.catchUps, []int{4}) {
		t.Errorf("before its first round, the node asked to catch up by %v", r.catchUps)
	}
	for _, round := range []time.Duration{20 * time.Millisecond, time.Minute, 50 * time.Millisecond} {
		for range 30 {
			r.wait(round)
			r.Take(4, r.rng)
		}
		wantIntake(fmt.Sprint("rounds of ", round), 4/round.Seconds())
	}

	r.catchUps = nil
	r.expect(from(1, r.honest(0)), none)
	r.wait(400 * time.Second)
	r.Refill()
	wantIntake("waiting for groups", 80)
	if !slices.Equal(r.catchUps, []int{3}) {
		t.Errorf("asked to catch up by %v, want [3]", r.catchUps)
	}

	for seed := range 3 {
		r.expect(from(1, r.honest(1+seed)), none)
	}
	if r.Refill(); r.intake > 0.1 {
		t.Errorf("paused with a full pool: intake %v", r.intake)
	}
	r.catchUps = nil
	if r.Take(4, r.rng); !slices.Equal(r.catchUps, []int{4}) {
		t.Errorf("a round that emptied the pool asked for %v, want [4] for the next", r.catchUps)
	}
}

func TestALoneNodeStoresItsGroupsAndPublishesNone(t *testing.T) {
	dir := t.TempDir()
	r := newRig(t, func(c *Config) { c.Swarm, c.Dir = "", folder(t, dir) })
	q := r.question(1)
	r.Publish(3, &group.Group{Question: q, Completions: []rollouts.Completion{{Text: "\xff"}, {Text: q.Answer, Ended: true, Reward: 1}}})
	if err := r.Close(); err != nil {
		t.Fatal(err)
	}
	var stored []string
	for g, err := range (&rollouts.Store{Dir: dir}).Groups("") {
		stored = append(stored, must(g, err).Question.Ref)
	}
	if !slices.Equal(stored, []string{q.Ref}) || len(r.published) != 0 {
		t.Errorf("stored %v and published %d", stored, len(r.published))
	}
}

func TestGroupsThatTeachNobodyAreSeldomAnnounced(t *testing.T) {
	r := newRig(t, nil)
	for seed := range 100 {
		r.wait(20 * time.Millisecond)
		r.Publish(seed, &group.Group{Question: r.question(seed), Completions: []rollouts.Completion{{Text: "a"}, {Text: "b"}}})
	}
	if len(r.published) != 2 {
		t.Errorf("%d were announced in two seconds, want 2", len(r.published))
	}
}

func TestAGroupTooLargeToShareIsReported(t *testing.T) {
	r := newRig(t, nil)
	r.Publish(1, &group.Group{Question: r.question(1), Completions: []rollouts.Completion{{Text: strings.Repeat("é", rollouts.MaxSize), Reward: 1}}})
	if len(r.published) != 0 || !r.warns("own_oversized") {
		t.Errorf("published %d and warned %v", len(r.published), r.health.Warnings())
	}
}

func TestAFailingDiskIsReportedAndStopsNothing(t *testing.T) {
	dir := t.TempDir()
	r := newRig(t, func(c *Config) { c.Dir = folder(t, dir) })
	r.stop() // nothing is flushed until Close
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(dir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for seed := range 30 {
		g := r.honest(seed)
		g.Completions[1].Text = strings.Repeat("x", maxBacklog/20)
		if r.Check(t.Context(), from(1, g)); len(r.Take(1, r.rng)) != 1 {
			t.Fatalf("group %d did not reach the round", seed)
		}
	}
	if !r.warns("groups_disk") || r.Stats().Dropped["unstored"] != 11 || r.Close() == nil {
		t.Errorf("warnings %v; %+v", r.health.Warnings(), r.Stats())
	}
}
