package exchange

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"starling/node/internal/group"
	"starling/node/internal/library"
	"starling/node/internal/share"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

func (r *rig) offers() []swarm.Offer { return r.Shared().Offers(0, math.MaxUint64, 1000).Offers }

// pull does what the swarm does with a neighbour's library, and returns how many blocks it read.
func (r *rig) pull(from *rig) (read int) {
	for _, o := range from.offers() {
		if r.Shared().Lacks(o.Label) {
			block, _ := from.Shared().Read(o.Number)
			r.Shared().Receive(r.t.Context(), block)
			read++
		}
	}
	return read
}

func newSeed(t *testing.T, change func(*Config)) *rig {
	return newRig(t, func(c *Config) {
		if c.Tasks, c.Key = nil, key(99); change != nil {
			change(c)
		}
	})
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			t.Fatal("never:", what)
		}
	}
}

func TestASwarmsSolutionsOutliveItsTrainers(t *testing.T) {
	id := swarm.ID("", nil)
	join := func(r *rig, addresses []string) *swarm.Swarm {
		s := must(swarm.Join(swarm.Config{Key: r.config.Key, Listen: []string{"127.0.0.1:0"}, Join: addresses, Library: r.Shared()}))
		t.Cleanup(func() { _ = s.Close() })
		return s
	}
	dir := folder(t, t.TempDir())
	asSeed := func(c *Config) { c.Swarm, c.LibraryDir = id, dir }
	founder, seed := newRig(t, func(c *Config) { c.Swarm, c.Key = id, key(1) }), newSeed(t, asSeed)
	first := join(seed, nil)
	founders := join(founder, first.Status().Addresses)
	for n := range 50 {
		founder.solve(n)
	}
	eventually(t, "the seed has all", func() bool { return seed.Library().Counts().Questions == 50 })
	_, _, _ = founders.Close(), first.Close(), seed.Close()

	newcomer := newRig(t, func(c *Config) { c.Swarm = id })
	join(newcomer, join(newSeed(t, asSeed), nil).Status().Addresses)
	eventually(t, "the newcomer has all", func() bool { return newcomer.Library().Counts().FromPeers == 50 })
	if g := newcomer.Solved(t.Context(), newcomer.question(49)); g == nil || g.Author != key(1).ID() || len(newcomer.Arrived()) != 1 {
		t.Errorf("the last solution is %+v", g)
	}
}

func TestOnlyWhatIsLackingIsRead(t *testing.T) {
	holder, r := newRig(t, func(c *Config) { c.Key = key(1) }), newRig(t, func(c *Config) { c.Trust.Authors, c.Block = ids(3), ids(4) })
	for seed, author := range []int{2, 3, 4, 2} {
		holder.Keep(t.Context(), from(author, holder.honest(seed)))
	}
	r.Keep(t.Context(), from(5, r.honest(0)))
	r.Keep(t.Context(), from(5, r.honest(1)))
	if first, again := r.pull(holder), r.pull(holder); first != 2 || again != 0 {
		t.Errorf("read %d blocks and then %d; want the trusted author's and the one to a new question", first, again)
	}
	if page := holder.Shared().Offers(0, math.MaxUint64, 3); len(page.Offers) != 3 || page.Next != page.Offers[2].Number || page.Last != page.Next+1 {
		t.Errorf("a short page is %+v", page)
	}
}

func TestBadOffersAreRefusedBySeedsAndTrainersAlike(t *testing.T) {
	r := newRig(t, nil)
	heldOutGroup, elsewhere, q := r.honest(1), r.honest(1), must(r.config.Tasks.HeldOut(t.Context(), tasks.Validation, 1))[0]
	heldOutGroup.Question, heldOutGroup.Completions, elsewhere.Swarm = rollouts.Question{Ref: q.Ref}, oneRight(q), "other"
	for cause, block := range map[group.Cause][]byte{
		falseReward: from(1, r.lie(1)).Data, heldOut: from(1, heldOutGroup).Data, otherSwarm: from(1, elsewhere).Data,
		oversized: make([]byte, rollouts.MaxSize+1), malformed: []byte("?"),
	} {
		for _, r := range []*rig{newRig(t, nil), newSeed(t, nil)} {
			if verdict := r.Shared().Receive(t.Context(), block); verdict != verdictOn(cause) || r.Stats().Dropped[string(cause)] != 1 || len(r.offers()) > 0 {
				t.Errorf("%s: verdict %v, %+v", cause, verdict, r.Stats())
			}
			if !r.Keep(t.Context(), from(2, r.honest(1))) {
				t.Errorf("%s stood in the way of a true solution", cause)
			}
		}
	}
}

func TestASeedVerifiesPlainRowsAndLetsNoClaimDisplaceThem(t *testing.T) {
	data := tasks.Config{Data: rowsFile(t, 1, 40)}
	block, q := rowGroup(t, data, oneRight)
	seed, claim := newSeed(t, nil), must(rollouts.Decode(block.Data)).Group
	claim.Question.Answer, claim.Completions = "", []rollouts.Completion{{Text: "wrong", Ended: true, Reward: 1}}
	for author := 10; author < 30; author++ {
		seed.Keep(t.Context(), from(author, claim))
	}
	if !seed.Keep(t.Context(), block) || len(seed.offers()) != unverifiedEntries+1 {
		t.Errorf("the seed offers %d entries", len(seed.offers()))
	}
	r := newRig(t, func(c *Config) { c.Tasks, c.ShareData = openTasks(t, data), true })
	r.pull(seed)
	if g := r.Solved(t.Context(), q); g == nil || g.Author != key(1).ID() || r.Library().Counts().Solutions != 1 {
		t.Errorf("the newcomer's solution is %+v", g)
	}
}

func TestTheLibraryLeavesOnlyAsGroupsWould(t *testing.T) {
	dir, mine, theirs := folder(t, t.TempDir()), rowsFile(t, 1, 40), rowsFile(t, 41, 80)
	editions := map[uint64]bool{}
	run := func(rows []string, change func(*Config)) *rig {
		r := newRig(t, func(c *Config) {
			c.LibraryDir, c.Tasks = dir, openTasks(t, tasks.Config{Tasks: []string{"add"}, Data: rows})
			change(c)
		})
		editions[r.Shared().Edition()] = true
		return r
	}
	first := run(mine, func(*Config) {})
	row := must(first.config.Tasks.Draw(first.config.Tasks.Files()[0].Source, 1))
	first.Publish(1, &group.Group{Question: row, Completions: oneRight(row)})
	first.solve(1)
	rowsNumber := first.Library().Of(row.Ref)[0].Number
	_ = first.Close()

	for _, c := range []struct {
		name   string
		rows   []string
		change func(*Config)
		want   int
	}{
		{"an open swarm", mine, func(*Config) {}, 1},
		{"--share-data", mine, func(c *Config) { c.ShareData = true }, 2},
		{"the same again", mine, func(c *Config) { c.ShareData = true }, 2},
		{"unconfirmed", mine, func(c *Config) { c.ShareData, c.Unconfirmed = true, true }, 1},
		{"other rows, from the swarm", theirs, func(c *Config) { c.Fetched = true }, 1},
		{"other rows, with --peer-questions", theirs, func(c *Config) { c.Private, c.PeerQuestions = true, true }, 1},
		{"a seed", mine, func(c *Config) { c.Tasks, c.ShareData = nil, true }, 1},
		{"a later swarm", mine, func(c *Config) { c.Swarm, c.Private = "later", true }, 0},
	} {
		r := run(c.rows, c.change)
		_, readable := r.Shared().Read(rowsNumber)
		if got := len(r.offers()); got != c.want || readable != (c.want == 2) {
			t.Errorf("%s: %d entries are offered, want %d", c.name, got, c.want)
		}
		_ = r.Close()
	}
	if len(editions) != 7 {
		t.Errorf("7 settings made %d editions", len(editions))
	}
}

// A lost or repaired library takes the stored groups again, whatever swarm the node is in by then.
func TestWhatWasFoundAloneOrElsewhereLeavesOnlyAsDataWould(t *testing.T) {
	groups, kept := folder(t, t.TempDir()), folder(t, t.TempDir())
	run := func(dir *os.Root, swarm string, policy share.Policy) *rig {
		r := newRig(t, func(c *Config) { c.Dir, c.LibraryDir, c.Swarm, c.Policy = groups, dir, swarm, policy })
		if err := r.Ready(t.Context()); err != nil {
			t.Fatal(err)
		}
		return r
	}
	for seed, swarm := range []string{"", "first"} {
		r := run(kept, swarm, share.Policy{})
		r.solve(seed)
		_ = r.Close()
	}
	for how, dir := range map[string]*os.Root{"kept": kept, "migrated": folder(t, t.TempDir())} {
		for _, c := range []struct {
			swarm  string
			policy share.Policy
			want   int
		}{
			{"mistyped", share.Policy{}, 0},
			{"first", share.Policy{}, 1},
			{"first", share.Policy{ShareData: true}, 2},
			{"invited", share.Policy{Fetched: true}, 0},
			{"private", share.Policy{Private: true, Unconfirmed: true}, 0},
			{"private", share.Policy{Private: true}, 1},
		} {
			r := run(dir, c.swarm, c.policy)
			if got := len(r.offers()); got != c.want || r.Library().Counts().Solutions != 2 || r.pull(r) > 0 {
				t.Errorf("%s, %+v: %d are offered, of %+v", how, c, got, r.Library().Counts())
			}
			_ = r.Close()
		}
	}
}

func TestTheUsersRewardScoresALibraryOnlyAsFastAsRoundsUseIt(t *testing.T) {
	config, log := judged(t)
	config.RightAt = new(0.5)
	r := newRig(t, func(c *Config) { c.Tasks, c.Private, c.Trust.All = openTasks(t, config), true, true })
	send := func(ctx context.Context, seed uint64) swarm.Verdict {
		q := must(r.config.Tasks.Draw(r.config.Tasks.Files()[0].Source, seed))
		g := rollouts.Group{Swarm: testSwarm, Question: rollouts.Question{Ref: q.Ref}, Completions: claiming("good")(q)}
		return r.Shared().Receive(ctx, from(1+int(seed), g).Data)
	}
	r.Taught(t.Context(), 0, 2) // a round with room for two
	first, second := send(t.Context(), 0), send(t.Context(), 1)
	r.Taught(t.Context(), 0, 2) // and one that they fill
	soon, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	third := send(soon, 2)
	if scored := bytes.Count(must(os.ReadFile(log)), []byte("\n")); first != swarm.Accept || second != swarm.Accept || third != swarm.Ignore || scored != 2 {
		t.Errorf("the verdicts are %v, %v and %v, and the reward scored %d", first, second, third, scored)
	}
	if r.solve(1); send(t.Context(), 2) != swarm.Accept {
		t.Errorf("after a group of the node's own: %+v", r.Stats())
	}
}

func TestAnOwnSolutionHoldsNoOtherRow(t *testing.T) {
	data, groups := tasks.Config{Data: rowsFile(t, 1, 40), Verifier: "text", Examples: 2}, t.TempDir()
	for _, how := range []string{"kept", "migrated"} {
		r := newRig(t, func(c *Config) {
			c.Tasks, c.Dir = openTasks(t, data), folder(t, groups)
			c.LibraryDir = folder(t, t.TempDir())
		})
		q := must(r.config.Tasks.Draw(r.config.Tasks.Files()[0].Source, 1))
		if how == "kept" {
			r.Publish(1, &group.Group{Question: q, Completions: oneRight(q)})
		} else if err := r.Ready(t.Context()); err != nil {
			t.Fatal(err)
		}
		got, prompt := must(rollouts.Decode(r.Library().Of(q.Ref)[0].Block)).Question.Messages, q.Messages()
		if len(prompt) < 4 || len(got) != 2 || got[0] != prompt[0] || got[1] != q.Turns()[0] {
			t.Errorf("%s: of the prompt %q, the library holds %q", how, prompt, got)
		}
		_ = r.Close()
	}
}

func TestReadingDoesNotConfirmAGuessedRow(t *testing.T) {
	data := tasks.Config{Data: rowsFile(t, 1, 40)}
	present, q := rowGroup(t, data, oneRight)
	absent, other := rowGroup(t, tasks.Config{Data: rowsFile(t, 41, 80)}, oneRight)
	r := newRig(t, func(c *Config) { c.Tasks = openTasks(t, data) }).Shared()
	if r.Receive(t.Context(), present.Data) != r.Receive(t.Context(), absent.Data) || r.Lacks("hint"+q.Ref) != r.Lacks("hint"+other.Ref) {
		t.Error("a row that is here is treated otherwise")
	}
}

func TestAFullLibraryRefusesWhatIsOffTheListAndSlowsTheRest(t *testing.T) {
	r := newRig(t, func(c *Config) { c.LibraryDir, c.MaxLibrary = folder(t, t.TempDir()), library.MinSize })
	listed := func(position uint32) rollouts.Group {
		return r.honest(int(group.ListedSeed(testSwarm, addition, position)))
	}
	r.solve(0)
	r.Keep(t.Context(), from(1, listed(0)))
	for seed := 1; seed < 60; seed++ {
		g := r.honest(seed)
		g.Completions[1].Text = strings.Repeat("x", 100_000)
		r.Shared().Receive(t.Context(), from(seed, g).Data)
	}
	if kept := r.Library().Counts().Solutions; !r.Library().Full() || kept > 35 || r.Shared().Lacks("hint"+r.question(100).Ref) {
		t.Errorf("%d solutions were kept, and it wants more", kept)
	}
	for position := range uint32(30) { // some of which skip a held-out problem
		g := listed(position)
		if position > 0 && r.Shared().Receive(t.Context(), from(1, g).Data) != swarm.Ignore || !r.HasSolution(g.Question.Ref) {
			t.Errorf("position %d was lost, or came at full speed", position)
		}
	}
}

func TestBookmarksLastUntilTheLibraryIsRepaired(t *testing.T) {
	path, mark := t.TempDir(), swarm.Bookmark{Edition: 1, Number: 2}
	reopen := func() *rig { return newRig(t, func(c *Config) { c.LibraryDir = folder(t, path) }) }
	r := reopen()
	r.solve(1)
	r.Shared().SetBookmark(key(1).ID(), mark)
	_ = r.Close()
	if r = reopen(); r.Shared().Bookmark(key(1).ID()) != mark || r.Close() != nil {
		t.Error("the bookmark was lost")
	}
	file := must(os.OpenFile(filepath.Join(path, library.FileName), os.O_WRONLY, 0))
	must(file.Write(make([]byte, 8192)))
	_ = file.Close()
	if r = reopen(); !r.warns("library-damaged") || r.Shared().Bookmark(key(1).ID()) == mark || len(r.offers()) != 1 {
		t.Errorf("after damage it offers %d entries, and warns %v", len(r.offers()), r.health.Warnings())
	}
}

func TestNeighboursAreReadAgainOnceRightAtIsGiven(t *testing.T) {
	config, _ := judged(t)
	dir := folder(t, t.TempDir())
	edition := func() uint64 {
		r := newRig(t, func(c *Config) { c.LibraryDir, c.Tasks = dir, openTasks(t, config) })
		defer func() { _ = r.Close() }()
		return r.Shared().Edition()
	}
	before := edition()
	config.RightAt = new(0.5)
	if after := edition(); after == before || edition() != after {
		t.Error("the edition does not follow --right-at")
	}
}

func TestStoredGroupsAreMigratedOnce(t *testing.T) {
	groups, dir, r := t.TempDir(), folder(t, t.TempDir()), newRig(t, nil)
	store, elsewhere, imported := &rollouts.Store{Dir: groups}, r.honest(4), r.honest(6)
	elsewhere.Swarm, imported.Swarm = "former", ""
	for author, g := range []rollouts.Group{r.honest(1), r.honest(2), r.lie(3), elsewhere, imported} {
		if err := store.Add(must(rollouts.Sign(g, key(author)))); err != nil {
			t.Fatal(err)
		}
	}
	r = newRig(t, func(c *Config) { c.Dir, c.LibraryDir = folder(t, groups), dir })
	eventually(t, "they are migrated", func() bool { return r.Library().Note(migratedNote) != nil })
	if got := r.Library().Counts(); got.Own != 1 || got.FromPeers != 2 || len(r.offers()) != 2 || r.Close() != nil {
		t.Errorf("the library holds %+v, and offers %d", got, len(r.offers()))
	}
	if err := store.Add(must(rollouts.Sign(r.honest(5), key(5)))); err != nil {
		t.Fatal(err)
	}
	r = newRig(t, func(c *Config) { c.Dir, c.LibraryDir = folder(t, groups), dir })
	if r.Ready(t.Context()) != nil || r.HasSolution(r.question(5).Ref) {
		t.Error("they were migrated again")
	}
}

// The file is a newcomer's, which read 235 solutions from a seed and then imported its own export.
func TestTheFirstFormatOpensWhole(t *testing.T) {
	dir, packed := t.TempDir(), must(os.ReadFile("testdata/library-v1.db.gz"))
	if err := os.WriteFile(filepath.Join(dir, library.FileName), must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed))))), 0o600); err != nil {
		t.Fatal(err)
	}
	r := newRig(t, func(c *Config) { c.LibraryDir, c.Swarm = folder(t, dir), swarm.ID("lab", nil) })
	taught, _ := r.Taught(t.Context(), 0, 1000)
	if got := r.Library().Counts(); got != (library.Counts{Solutions: 470, Questions: 235, Own: 235, FromPeers: 235, Imported: 235}) ||
		len(taught) != 235 || taught[0].Completions[0].Text != "2566" || len(r.offers()) != 470 || len(r.health.Warnings()) > 0 {
		t.Errorf("it holds %+v, teaches %d, offers %d and warns %v", got, len(taught), len(r.offers()), r.health.Warnings())
	}
}

// Whatever a neighbour offers and sends, all that the library holds is right.
func FuzzOffer(f *testing.F) {
	r := newRig(f, nil)
	q := r.question(1)
	f.Add("hint"+q.Ref, q.Ref, q.Answer, 1.0)
	f.Add("", "row/1/number/00", "", -1.0)
	f.Fuzz(func(t *testing.T, label, ref, text string, reward float64) {
		r.Shared().Lacks(label)
		g := rollouts.Group{Swarm: testSwarm, Question: rollouts.Question{Ref: ref}, Completions: []rollouts.Completion{{Text: text, Ended: true, Reward: reward}}}
		signed, err := rollouts.Sign(g, key(1+len(label)))
		if err != nil || r.Shared().Receive(t.Context(), signed.Block) != swarm.Accept {
			return
		}
		if q, err := r.config.Tasks.Rebuild(ref); err != nil || must(q.Score(t.Context(), signed.Completions[0].Text, true)) != 1 {
			t.Fatalf("kept %+v", signed.Group)
		}
	})
}
