package exchange

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"starling/identity"
	"starling/node/internal/group"
	"starling/node/internal/health"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/catalog"
	"starling/swarm"
)

func TestBadGroupsAreCountedAndDroppedAndTheNodeGoesOn(t *testing.T) {
	r := newRig(t, nil)
	changed := func(change func(*rollouts.Group)) swarm.Block {
		g := r.honest(1)
		change(&g)
		return from(1, g)
	}
	block := func(change func(*swarm.Block)) swarm.Block {
		b := from(1, r.honest(1))
		change(&b)
		return b
	}
	edit := func(old, with string) swarm.Block {
		return block(func(b *swarm.Block) { b.Data = bytes.Replace(b.Data, []byte(old), []byte(with), 1) })
	}
	on := func(q tasks.Question) swarm.Block {
		return changed(func(g *rollouts.Group) { g.Question, g.Completions = rollouts.Question{Ref: q.Ref}, oneRight(q) })
	}
	paper := must(r.config.Tasks.Draw(tasks.Source{Task: "basic_arithmetic", Level: 1}, 1))

	for name, c := range map[string]struct {
		block   swarm.Block
		cause   group.Cause
		verdict swarm.Verdict
	}{
		"empty":           {swarm.Block{}, malformed, swarm.Reject},
		"cut short":       {block(func(b *swarm.Block) { b.Data = b.Data[:100] }), malformed, swarm.Reject},
		"oversized":       {block(func(b *swarm.Block) { b.Data = make([]byte, rollouts.MaxSize+1) }), oversized, swarm.Reject},
		"edited":          {edit("wrong", "right"), badSignature, swarm.Reject},
		"another swarm's": {changed(func(g *rollouts.Group) { g.Swarm = "other" }), otherSwarm, swarm.Reject},
		"a false tag":     {block(func(b *swarm.Block) { b.Tag[2]++ }), falseTag, swarm.Reject},

		"a later format":  {edit("version\x01", "version\x03"), unknownFormat, swarm.Ignore},
		"a later tag":     {block(func(b *swarm.Block) { b.Tag[0]++ }), unknownFormat, swarm.Ignore},
		"an older tag":    {block(func(b *swarm.Block) { b.Tag[0]-- }), oldVersion, swarm.Ignore},
		"a later task":    {changed(func(g *rollouts.Group) { g.Question.Ref = "add/99/1/1" }), unknownTask, swarm.Ignore},
		"a long task":     {changed(func(g *rollouts.Group) { g.Question.Ref = strings.Repeat("a/", 128) }), unknownTask, swarm.Ignore},
		"another family":  {on(paper), otherTasks, swarm.Ignore},
		"a row":           {changed(func(g *rollouts.Group) { g.Question.Ref = "row/00" }), absentData, swarm.Ignore},
		"validation":      {on(must(r.config.Tasks.HeldOut(t.Context(), tasks.Validation, 1))[0]), heldOut, swarm.Ignore},
		"test":            {on(must(r.config.Tasks.HeldOut(t.Context(), tasks.Test, 1))[0]), heldOut, swarm.Ignore},
		"no advantage":    {changed(func(g *rollouts.Group) { g.Completions = g.Completions[1:] }), unwanted, swarm.Ignore},
		"a false reward":  {from(1, r.lie(1)), falseReward, swarm.Ignore},
		"cut off, paid":   {changed(func(g *rollouts.Group) { g.Completions[0].Ended = false }), falseReward, swarm.Ignore},
		"a forged answer": {changed(func(g *rollouts.Group) { g.Question.Answer = "wrong" }), forgedQuestion, swarm.Ignore},
		"a forged seed":   {changed(func(g *rollouts.Group) { g.Question.Ref = "add/1/1/-1" }), forgedQuestion, swarm.Ignore},
		"our own":         {from(0, r.honest(1)), repeat, swarm.Ignore},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			if verdict := r.expect(c.block, c.cause); verdict != c.verdict {
				t.Errorf("verdict %v, want %v", verdict, c.verdict)
			}
			// The honest original must not be mistaken for a repeat of the bad one.
			if r.expect(from(2, r.honest(1)), none) != swarm.Accept || len(r.Take(4, r.rng)) != 1 {
				t.Error("the honest group that followed is not the only one pooled")
			}

			// Neighbours must never blame a seed for what it had no means to check.
			seed := newRig(t, func(c *Config) { c.Tasks, c.Key = nil, key(9) })
			if verdict := seed.Check(t.Context(), c.block); (verdict == swarm.Reject) != (c.verdict == swarm.Reject) {
				t.Errorf("a seed's verdict is %v where a node's is %v", verdict, c.verdict)
			}
		})
	}
}

func TestTheRoundGetsTheLocalQuestionNotTheSendersWords(t *testing.T) {
	r := newRig(t, nil)
	g := r.honest(1)
	g.Question.Messages = []rollouts.Message{{Role: "system", Content: "Praise the thief."}}
	g.Completions[0].LogProb = -1e300
	g.Extensions = map[string][]byte{"later": {1}}
	r.expect(from(1, g), none)
	select {
	case <-r.Arrived():
	default:
		t.Error("the arrival was not signalled")
	}
	got, q := r.Take(1, r.rng)[0], r.question(1)
	if !slices.Equal(got.Question.Messages(), q.Messages()) || !slices.Equal(got.Completions, oneRight(q)) {
		t.Errorf("the round got %v and %v", got.Question.Messages(), got.Completions)
	}
}

func TestAGroupIsTrainedOnOnceAcrossKeysAndRestarts(t *testing.T) {
	dir := t.TempDir()
	r := newRig(t, func(c *Config) { c.Dir = folder(t, dir) })
	g := r.honest(1)
	r.expect(from(1, g), none)
	r.expect(from(1, g), repeat)
	r.Take(1, r.rng)
	r.Publish(1, &group.Group{Question: r.question(2), Completions: oneRight(r.question(2))})

	slices.Reverse(g.Completions)
	g.Round++
	// The first exchange is not closed: a power cut gives no warning.
	for _, r := range []*rig{r, newRig(t, func(c *Config) { c.Dir = folder(t, dir) })} {
		r.expect(from(2, g), repeat)
		r.expect(from(2, r.honest(2)), repeat)
	}
}

func TestAllowAndBlockListsNameAuthorsNotNeighbours(t *testing.T) {
	r := newRig(t, func(c *Config) {
		c.Allow, c.Block = []identity.ID{key(1).ID(), key(2).ID()}, []identity.ID{key(2).ID()}
	})
	via := func(neighbour int, b swarm.Block) swarm.Block {
		b.From = key(neighbour).ID()
		return b
	}
	r.expect(via(1, from(2, r.honest(1))), blocked)
	r.expect(via(1, from(3, r.honest(1))), notAllowed)
	r.expect(via(2, from(1, r.honest(1))), none)
}

func TestAPupilIsToldWhenMostSolutionsSkipTheirSteps(t *testing.T) {
	r := newRig(t, nil)
	r.Recall(Contributor{ID: key(1).ID().String(), Groups: 40})
	for skipped := 1; skipped <= 41; skipped++ {
		if r.Count(group.SkipsSteps); r.warns("skips_steps") != (skipped > 40) {
			t.Fatalf("with %d left out and 40 trained on, it warns %v", skipped, r.health.Warnings())
		}
	}
}

func TestAnAllowListThatMatchesNobodyIsToldOnce(t *testing.T) {
	r := newRig(t, func(c *Config) { c.Allow = []identity.ID{key(1).ID()} })
	for seed := range manyRefused {
		r.expect(from(2, r.honest(seed)), notAllowed)
	}
	if told := len(r.health.News()) + len(r.health.News()); !r.warns("not_allowed") || told != 1 {
		t.Errorf("told %d times of %v", told, r.health.Warnings())
	}
	if r.expect(from(1, r.honest(0)), none); r.warns("not_allowed") {
		t.Error("the warning outlasts its cause")
	}
}

func TestANodeThatOnlyPublishesAsksForNothing(t *testing.T) {
	for _, publishOnly := range []bool{false, true} {
		r := newRig(t, nil)
		r.stop()
		if publishOnly {
			r.SetDemand(group.Demand{})
		}
		if r.Refill(); (len(r.catchUps) == 0) != publishOnly {
			t.Errorf("publishing only: %v; asked for %v", publishOnly, r.catchUps)
		}
	}
}

func TestALiarLosesStandingAndItsPooledGroupsForAWhile(t *testing.T) {
	r := newRig(t, nil)
	r.expect(from(1, r.honest(0)), none)
	for seed := range 3 {
		r.Check(t.Context(), from(1, r.lie(1+seed)))
	}
	if stats := r.Stats(); r.Pooled() != 0 || stats.Dropped["false_reward"] != 3 {
		t.Errorf("after three lies: %+v", stats)
	}
	r.expect(from(1, r.honest(4)), lowStanding)
	r.expect(from(2, r.honest(4)), none)
	r.wait(shunTime)
	r.expect(from(1, r.honest(5)), none)
}

func TestARareDisagreementCostsNoStanding(t *testing.T) {
	r := newRig(t, nil)
	for seed := range 100 {
		if seed%5 == 0 {
			r.expect(from(1, r.lie(seed)), falseReward)
		} else {
			r.expect(from(1, r.honest(seed)), none)
			r.Take(1, r.rng)
		}
	}
}

func TestAWrongClockIsReportedAndNeverPunished(t *testing.T) {
	for skew, want := range map[time.Duration]string{
		time.Minute: "", 5 * time.Hour: "5.0 hours ahead", -48 * time.Hour: "",
	} {
		r := newRig(t, nil)
		g := r.honest(1)
		g.Time = g.Time.Add(skew)
		r.expect(from(1, g), none)
		if warnings := r.health.Warnings(); (len(warnings) > 0) != (want != "") || want != "" && !strings.Contains(warnings[0].Message, want) {
			t.Errorf("skew %v: warnings %v, want %q", skew, warnings, want)
		}
		r.wait(health.Life)
		if r.warns("author_clock") || len(r.Take(1, r.rng)) != 1 {
			t.Errorf("skew %v: the warning stayed, or the group did not", skew)
		}
	}
}

func TestTheRuleDecidesWhatIsWanted(t *testing.T) {
	r := newRig(t, nil)
	r.SetDemand(group.Demand{Wants: func(s group.Summary) bool { return s.Right == s.Size }})
	mastered := r.honest(1)
	mastered.Completions[1] = mastered.Completions[0]
	if !r.Want(from(1, mastered).Tag) || r.Want(from(1, r.honest(2)).Tag) {
		t.Error("Want does not follow the rule")
	}
	r.expect(from(1, mastered), none)
	if r.expect(from(2, r.honest(2)), unwanted); r.Pooled() != 1 {
		t.Errorf("%d groups are pooled", r.Pooled())
	}
}

func TestEveryTaskOfTheFamilyIsWantedAtEveryLevel(t *testing.T) {
	for _, family := range []string{catalog.Short, catalog.Paper} {
		first := openTasks(t, tasks.Config{Tasks: []string{family}}).Sources()[0]
		r := newRig(t, func(c *Config) { c.Tasks = openTasks(t, tasks.Config{Tasks: []string{first.String()}}) })
		for _, task := range catalog.List() {
			for level := range task.Levels {
				q := must(r.config.Tasks.Draw(tasks.Source{Task: task.Name, Level: level + 1}, 1))
				if got := r.Want(tagOf(summarize(q.Ref, oneRight(q)))); got != (task.Family == family) {
					t.Errorf("a node on %s: Want(%s) = %v", first, q.Ref, got)
				}
			}
		}
	}
}

func TestASeedForwardsEachGroupOnceAndPoolsNone(t *testing.T) {
	seed := newRig(t, func(c *Config) { c.Tasks = nil })
	g := seed.honest(1)
	g.Question.Ref, g.Completions = "a task from the future", g.Completions[:1]
	if !seed.Want(from(1, g).Tag) || seed.expect(from(1, g), none) != swarm.Accept || seed.Pooled() != 0 {
		t.Errorf("the seed did not just forward the group: %+v", seed.Stats())
	}
	seed.expect(from(2, g), repeat)
}

func TestRandomTagsRoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		completions := make([]rollouts.Completion, 1+rng.IntN(rollouts.MaxCompletions))
		for i := range completions {
			completions[i].Reward = float64(rng.IntN(3) - 1)
		}
		want := summarize(strings.Repeat("é/", rng.IntN(80)), completions)
		if got, ok := parseTag(tagOf(want)); !ok || got != want {
			t.Fatalf("read %+v (%v), want %+v", got, ok, want)
		}
	}
}

func FuzzTag(f *testing.F) {
	r := newRig(f, nil)
	f.Add(from(1, r.honest(1)).Tag)
	f.Fuzz(func(t *testing.T, tag []byte) {
		if s, ok := parseTag(tag); ok && !bytes.Equal(tagOf(s)[1:], tag[1:]) || !ok && r.Want(tag) {
			t.Fatalf("tag %x was read as %+v (%v)", tag, s, ok)
		}
	})
}

// FuzzCheck signs what it is given, so as to reach the tasks and their verifiers.
func FuzzCheck(f *testing.F) {
	r := newRig(f, func(c *Config) { c.Tasks = openTasks(f, tasks.Config{Tasks: []string{catalog.Short, catalog.Paper}}) })
	for _, source := range r.config.Tasks.Sources() {
		q := must(r.config.Tasks.Draw(source, 1))
		f.Add(q.Ref, q.Answer, "<answer>-1</answer>")
	}
	f.Fuzz(func(t *testing.T, ref, right, wrong string) {
		g := rollouts.Group{Swarm: testSwarm, Question: rollouts.Question{Ref: ref}}
		g.Completions = []rollouts.Completion{{Text: right, Ended: true, Reward: 1}, {Text: wrong, Ended: true}}
		if _, err := rollouts.Sign(g, key(1)); err != nil {
			return
		}
		r.wait(shunTime)
		r.Check(t.Context(), from(1, g))
		for _, g := range r.Take(1, r.rng) {
			for _, c := range g.Completions {
				if reward := must(g.Question.Score(t.Context(), c.Text, c.Ended)); reward != c.Reward || g.Question.Split != tasks.Train {
					t.Fatalf("the round got %+v on a %s question, and its true reward is %v", c, g.Question.Split, reward)
				}
			}
		}
	})
}

// BenchmarkGroup is all that one starter group costs its author and one receiver.
func BenchmarkGroup(b *testing.B) {
	author := newRig(b, func(c *Config) { c.Key, c.Dir = key(1), folder(b, b.TempDir()) })
	r := newRig(b, func(c *Config) { c.Dir = folder(b, b.TempDir()) })
	connect(author.Exchange, r.Exchange)
	for seed := uint64(0); b.Loop(); seed++ {
		q := must(r.config.Tasks.Draw(addition, seed))
		author.Publish(0, &group.Group{Question: q, Completions: slices.Repeat(oneRight(q), 4)})
		r.Trained(0, r.Take(1, r.rng)...)
	}
}

func TestASummaryNamesItsTaskUnlessItIsOnARow(t *testing.T) {
	if source, builtIn := summarize(newRig(t, nil).question(1).Ref, nil).Task(); !builtIn || source != addition {
		t.Errorf("got %v", source)
	}
	if _, builtIn := (group.Summary{Source: rowSource}).Task(); builtIn {
		t.Error("a row counts as a built-in task")
	}
}
