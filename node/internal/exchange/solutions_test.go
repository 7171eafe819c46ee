package exchange

import (
	"os"
	"slices"
	"strings"
	"testing"

	"starling/identity"
	"starling/node/internal/group"
	"starling/node/internal/library"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

func ids(authors ...int) (list []identity.ID) {
	for _, n := range authors {
		list = append(list, key(n).ID())
	}
	return list
}

func authorsOf(groups ...*group.Group) (list []identity.ID) {
	for _, g := range groups {
		if g != nil {
			list = append(list, g.Author)
		}
	}
	return list
}

func (r *rig) solve(seed int) {
	q := r.question(seed)
	r.Publish(1, &group.Group{Question: q, Completions: oneRight(q)})
}

func TestAPooledGroupsSolutionsAreKept(t *testing.T) {
	r := newRig(t, nil)
	r.expect(from(1, r.honest(1)), none)
	r.expect(from(3, r.lie(3)), falseReward)
	q := r.question(1)
	g := r.Solved(t.Context(), q)
	if g == nil || !slices.Equal(g.Completions, oneRight(q)[:1]) || !g.Foreign || g.Trusted || g.Author != key(1).ID() || g.Model != "peer" {
		t.Errorf("the solution is %+v", g)
	}
	if r.Pooled() != 1 || len(r.Arrived()) != 1 || r.HasSolution(r.question(3).Ref) {
		t.Errorf("%d groups are pooled, and the library holds %+v", r.Pooled(), r.Library().Counts())
	}
}

func TestStrangersShareOnePlaceAndTakeNobodyElses(t *testing.T) {
	r := newRig(t, func(c *Config) { c.Trust.Authors = ids(200, 201, 202) })
	q := r.question(1)
	for author := 1; author <= 100; author++ {
		if kept := r.Keep(t.Context(), from(author, r.honest(1))); kept != (author == 1) {
			t.Errorf("stranger %d: kept %v", author, kept)
		}
	}
	for _, c := range []struct {
		author int
		kept   bool
	}{{200, true}, {200, false}, {201, true}, {202, false}} {
		if kept := r.Keep(t.Context(), from(c.author, r.honest(1))); kept != c.kept {
			t.Errorf("%+v: kept %v", c, kept)
		}
	}
	r.solve(1)
	if g := r.Solved(t.Context(), q); g.Author != key(200).ID() || !g.Trusted {
		t.Errorf("the solution is %+v", g)
	}
	if got, want := r.Library().Counts(), (library.Counts{Solutions: 4, Questions: 1, Own: 1, FromPeers: 3}); got != want {
		t.Errorf("counts %+v, want %+v", got, want)
	}
}

func TestTheNodesOwnSolutionsAreKeptButNotHandedBack(t *testing.T) {
	r := newRig(t, func(c *Config) { c.Swarm, c.Trust.All = "", true })
	q := r.question(1)
	right, cut := oneRight(q)[0], rollouts.Completion{Text: " " + q.Answer, Reward: 1}
	r.Publish(1, &group.Group{Question: q, Completions: []rollouts.Completion{oneRight(q)[1], cut, right, right}})
	r.solve(1)
	taught, _ := r.Taught(t.Context(), 0, 9)
	if !r.HasSolution(q.Ref) || r.Solved(t.Context(), q) != nil || len(taught) > 0 {
		t.Error("the node's own solution is lost, or is taken for a peer's")
	}
	if got, want := r.Library().Counts(), (library.Counts{Solutions: 1, Questions: 1, Own: 1, SolvedFirst: 1}); got != want {
		t.Errorf("counts %+v, want %+v", got, want)
	}
	if signed := must(rollouts.Decode(r.Library().Of(q.Ref)[0].Block)); !slices.Equal(signed.Completions, []rollouts.Completion{right}) {
		t.Errorf("the library holds %+v", signed.Completions)
	}
}

func TestTodaysTrustDecidesWhatIsTaught(t *testing.T) {
	dir := folder(t, t.TempDir())
	r := newRig(t, func(c *Config) { c.LibraryDir = dir })
	for seed, author := range []int{1, 2, 3, 2, 1} {
		r.Keep(t.Context(), from(author, r.honest(seed)))
	}
	if groups, next := r.Taught(t.Context(), 0, 9); len(groups) > 0 || next != 0 {
		t.Errorf("strangers taught %d groups", len(groups))
	}
	_ = r.Close()

	r = newRig(t, func(c *Config) { c.LibraryDir, c.Trust.Authors, c.Block = dir, ids(1, 2, 3), ids(3) })
	first, cursor := r.Taught(t.Context(), 0, 3)
	rest, end := r.Taught(t.Context(), cursor, 3)
	r.Keep(t.Context(), from(2, r.honest(7)))
	later, _ := r.Taught(t.Context(), end, 3)
	again, _ := r.Taught(t.Context(), 1<<63, 1)
	if got := authorsOf(slices.Concat(first, rest, later, again)...); len(first) != 3 || !slices.Equal(got, ids(1, 2, 2, 1, 2, 1)) {
		t.Errorf("taught by %v", got)
	}
	if first[1].Question.Text() != r.question(1).Text() || !first[1].Trusted {
		t.Errorf("the second group is %+v", first[1])
	}
	if q := r.question(2); r.Solved(t.Context(), q) != nil || r.HasSolution(q.Ref) || !r.Keep(t.Context(), from(4, r.honest(2))) {
		t.Error("a blocked author still holds its question")
	}
}

func TestAPrivateSwarmDoesNotVouchForAFormerSwarmsStrangers(t *testing.T) {
	groups, dir := t.TempDir(), folder(t, t.TempDir())
	open := newRig(t, func(c *Config) { c.LibraryDir = dir })
	open.Keep(t.Context(), from(1, open.honest(1)))
	_ = open.Close()
	if err := (&rollouts.Store{Dir: groups}).Add(must(rollouts.Sign(open.honest(2), key(2)))); err != nil {
		t.Fatal(err)
	}
	private := func(c *Config) {
		c.Dir, c.LibraryDir, c.Swarm, c.Private, c.Trust.All = folder(t, groups), dir, "private", true, true
	}
	r := newRig(t, private)
	if err := r.Ready(t.Context()); err != nil {
		t.Fatal(err)
	}
	r.Keep(t.Context(), from(3, r.honest(3)))
	if taught, _ := r.Taught(t.Context(), 0, 9); !slices.Equal(authorsOf(taught...), ids(3)) {
		t.Errorf("taught by %v; want the member alone", authorsOf(taught...))
	}
	for seed, how := range map[int]string{1: "kept", 2: "migrated"} {
		if g := r.Solved(t.Context(), r.question(seed)); g == nil || g.Trusted {
			t.Errorf("the stranger's solution that was %s is %+v", how, g)
		}
	}
}

func TestANewRewardIsNotShownAFormerSwarmsText(t *testing.T) {
	config, log := judged(t)
	config.RightAt = new(0.5)
	block, q := rowGroup(t, config, claiming("good"))
	dir := folder(t, t.TempDir())
	open := newRig(t, func(c *Config) { c.LibraryDir, c.Tasks, c.RewardPeers = dir, openTasks(t, config), true })
	if !open.Keep(t.Context(), block) || open.Close() != nil || os.Truncate(log, 0) != nil {
		t.Fatal(open.Stats())
	}
	r := newRig(t, func(c *Config) {
		c.LibraryDir, c.Tasks, c.Swarm, c.Private, c.Grader = dir, openTasks(t, config), "private", true, "new"
	})
	if g := r.Solved(t.Context(), must(r.config.Tasks.Rebuild(q.Ref))); g != nil || len(must(os.ReadFile(log))) > 0 {
		t.Errorf("the solution is %+v, and the reward saw %q", g, must(os.ReadFile(log)))
	}
}

func TestWhatAFormerSwarmSolvedIsLeftForATeacherToSolveAgain(t *testing.T) {
	dir := folder(t, t.TempDir())
	r := newRig(t, func(c *Config) { c.LibraryDir = dir })
	r.solve(1)
	_ = r.Close()
	for swarm, want := range map[string]Solver{testSwarm: Self, "": Self, "later": Nobody} {
		r := newRig(t, func(c *Config) { c.LibraryDir, c.Swarm = dir, swarm })
		if got := r.SolvedBy(r.question(1).Ref); got != want {
			t.Errorf("in the swarm %q the solver is %d, want %d", swarm, got, want)
		}
		_ = r.Close()
	}
}

func TestARowThatIsNowHeldOutIsNotTaught(t *testing.T) {
	dir, rows := folder(t, t.TempDir()), rowsFile(t, 1, 40)
	block, _ := rowGroup(t, tasks.Config{Data: rows}, oneRight)
	for _, c := range []struct {
		config tasks.Config
		want   int
	}{{tasks.Config{Data: rows}, 1}, {tasks.Config{Data: rowsFile(t, 41, 80), EvalData: rows}, 0}} {
		r := newRig(t, func(config *Config) {
			config.LibraryDir, config.Tasks, config.Trust.All = dir, openTasks(t, c.config), true
		})
		r.Keep(t.Context(), block)
		if groups, _ := r.Taught(t.Context(), 0, 9); len(groups) != c.want || r.Library().Counts().Solutions != 1 {
			t.Errorf("taught %d groups, want %d", len(groups), c.want)
		}
		_ = r.Close()
	}
}

func TestTheUsersRewardMakesSolutionsOnlyWithRightAtAndUntilItChanges(t *testing.T) {
	config, _ := judged(t)
	block, q := rowGroup(t, config, func(tasks.Question) []rollouts.Completion {
		return []rollouts.Completion{{Text: "unsure", Ended: true}, {Text: "poor", Ended: true, Reward: 9}, {Text: "good", Ended: true}}
	})
	dir := folder(t, t.TempDir())
	solved := func() (g *group.Group) {
		r := newRig(t, func(c *Config) {
			c.LibraryDir, c.Tasks, c.Private, c.Grader = dir, openTasks(t, config), true, config.RewardCommand
		})
		defer func() { _ = r.Close() }()
		r.Keep(t.Context(), block)
		return r.Solved(t.Context(), must(r.config.Tasks.Rebuild(q.Ref)))
	}
	if g := solved(); g != nil {
		t.Errorf("with no --right-at the solution is %+v", g)
	}
	config.RightAt = new(0.5)
	if g := solved(); g == nil || !slices.Equal(g.Completions, []rollouts.Completion{{Text: "good", Ended: true, Reward: 0.75}}) {
		t.Errorf("the solution is %+v", g)
	}
	config.RewardCommand = strings.Replace(config.RewardCommand, "0.75", "0.1", 1)
	if g := solved(); g != nil {
		t.Errorf("under a stricter reward the solution is %+v", g)
	}
}

func TestARewardThatIsDownCostsARoundOneLesson(t *testing.T) {
	config, _ := judged(t)
	config.RightAt = new(0.5)
	dir := folder(t, t.TempDir())
	open := func() *rig {
		return newRig(t, func(c *Config) {
			c.LibraryDir, c.Tasks, c.Private, c.Trust.All, c.Grader = dir, openTasks(t, config), true, true, config.RewardCommand
		})
	}
	r := open()
	for seed, text := range []string{"good but odd", "good"} {
		q := must(r.config.Tasks.Draw(r.config.Tasks.Files()[0].Source, uint64(seed)))
		g := rollouts.Group{Swarm: testSwarm, Question: rollouts.Question{Ref: q.Ref}, Completions: claiming(text)(q)}
		if !r.Keep(t.Context(), from(seed+1, g)) {
			t.Fatal(r.Stats())
		}
	}
	_ = r.Close()
	config.RewardCommand = strings.Replace(config.RewardCommand, "crash", "odd", 1)
	r = open()
	first, cursor := r.Taught(t.Context(), 0, 9)
	if second, _ := r.Taught(t.Context(), cursor, 9); len(first) != 0 || len(second) != 1 {
		t.Errorf("taught %d groups, and then %d; want it to stop at the failure, and go on after it", len(first), len(second))
	}
}

func TestAKeptEpisodeComesBackWithItsOpening(t *testing.T) {
	set := openTasks(t, tasks.Config{Tasks: []string{"calculator"}})
	r, g := newRig(t, func(c *Config) { c.Tasks, c.Trust.All = set, true }), played(t, set, 1, "wrong", "ANSWER")
	r.Keep(t.Context(), from(1, told(g)))
	got, _ := r.Taught(t.Context(), 0, 1)
	if len(got) != 1 || !slices.Equal(got[0].Completions, g.Completions[1:]) || !slices.Equal(got[0].Question.Messages(), g.Question.Messages()) {
		t.Errorf("taught %+v", got)
	}
}
