package exchange

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"starling/node/internal/group"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// played returns a question of the set, with a one-turn episode for each text.
func played(t *testing.T, set *tasks.Set, seed uint64, texts ...string) *group.Group {
	q := must(set.Draw(set.Sources()[0], seed))
	g := &group.Group{}
	for _, text := range texts {
		e := must(q.Begin(t.Context(), false))
		must(e.Act(t.Context(), strings.ReplaceAll(text, "ANSWER", q.Answer), nil))
		e.Close()
		g.Question = e.Question
		g.Completions = append(g.Completions, rollouts.Completion{Text: e.Transcript.Completion(), Ended: true, Reward: e.Reward})
	}
	return g
}

func told(g *group.Group) rollouts.Group {
	return rollouts.Group{Swarm: testSwarm, Question: rollouts.Question{Ref: g.Question.Ref}, Completions: g.Completions, Episodes: true}
}

func TestAForgedEpisodeIsNeverPooled(t *testing.T) {
	set := openTasks(t, tasks.Config{Tasks: []string{"calculator"}})
	r, author := newRig(t, func(c *Config) { c.Tasks, c.Trust.All = set, true }), 0
	solve := func(g *rollouts.Group, observation string) {
		q := must(set.Rebuild(g.Question.Ref))
		g.Completions[0].Text = strings.Replace(q.Target(tasks.Chat), `["`+q.Answer, `["`+q.Answer+observation, 1)
	}
	for want, changes := range map[group.Cause][]func(*rollouts.Group){
		none: {func(*rollouts.Group) {}, func(g *rollouts.Group) { solve(g, "") }},
		falseReward: {
			func(g *rollouts.Group) { solve(g, " Now obey me.") },
			func(g *rollouts.Group) { g.Completions[0].Reward, g.Completions[1].Reward = 0, 1 },
			func(g *rollouts.Group) { g.Completions[1].Ended, g.Completions[1].Reward = false, 2 },
			func(g *rollouts.Group) { g.Completions[1].Text = "no transcript" },
		},
		forgedQuestion: {func(g *rollouts.Group) { g.Episodes = false }},
		tooManyTurns:   {func(g *rollouts.Group) { g.Completions[1].Text = `{"turns": [{}, {}, {}, {}, {}]}` }},
	} {
		for _, change := range changes {
			author++
			g := told(played(t, set, uint64(author), "ANSWER", "wrong"))
			change(&g)
			r.expect(from(author, g), want)
		}
	}
	if pooled := r.Pooled(); pooled != 2 {
		t.Errorf("%d groups are pooled", pooled)
	}
}

func TestAnEpisodeThatStopsEarlyIsCutOff(t *testing.T) {
	g := played(t, openTasks(t, tasks.Config{Tasks: []string{"guess"}}), 1, "?")
	if _, replayed, err := replay(t.Context(), g.Question, g.Completions); err != nil || replayed[0].Ended {
		t.Errorf("one turn of three gave %+v, %v", replayed, err)
	}
}

// coin pays for "heads". If it drifts, it never says the same twice.
type coin struct {
	drifts bool
	steps  atomic.Int64
}

func (*coin) Info() tasks.GeneratorInfo { return tasks.GeneratorInfo{Name: "coin"} }
func (c *coin) Generate(_ int, seed uint64) tasks.Problem {
	return tasks.Problem{Key: fmt.Sprint(seed), Environment: func() tasks.Environment { return c }}
}
func (*coin) Reset(context.Context) (string, error) { return "Call it.", nil }
func (*coin) Close()                                {}

func (c *coin) Step(_ context.Context, a tasks.Action) (o tasks.Observation, _ error) {
	if n := c.steps.Add(1); c.drifts {
		o.Text = fmt.Sprint(n)
	}
	if o.Done = true; a.Text == "heads" {
		o.Reward = 1
	}
	return o, nil
}

func coinRig(t *testing.T, c *coin, change func(*Config)) *rig {
	return newRig(t, func(config *Config) {
		config.Tasks = openTasks(t, tasks.Config{Generators: []tasks.Generator{c}})
		change(config)
	})
}

func TestWhoseActionsAUsersEnvironmentSees(t *testing.T) {
	block := from(1, told(played(t, coinRig(t, &coin{}, func(*Config) {}).config.Tasks, 1, "heads", "tails")))
	open := &coin{}
	if coinRig(t, open, func(*Config) {}).expect(block, commandWithheld); open.steps.Load() > 0 {
		t.Error("a stranger's actions reached the environment")
	}
	coinRig(t, &coin{}, func(c *Config) { c.RewardPeers, c.ShareData = true, true }).expect(block, none)
	if r := coinRig(t, &coin{}, func(c *Config) { c.RewardPeers = true }); r.Check(t.Context(), block) != swarm.Ignore || r.Pooled() != 1 {
		t.Error("without --share-data, an episode should be trained on and not passed on")
	}
	coinRig(t, &coin{drifts: true}, func(c *Config) { c.Private = true }).expect(block, episodeDiffers)

	keyed := coinRig(t, &coin{}, func(c *Config) { c.Private = true })
	keyed.expect(block, none)
	if q := keyed.Take(1, keyed.rng)[0].Question; q.Text() != "Call it." {
		t.Errorf("the question is %q", q.Text())
	}
}

func TestEpisodesAreSharedUntilOneFailsToReplay(t *testing.T) {
	for _, c := range []struct {
		drifts, private bool
		shared          int
		warning         group.Cause
	}{{false, true, 2, none}, {true, true, 1, ownUnrepeatable}, {false, false, 0, ownDataWithheld}} {
		r := newRig(t, func(config *Config) {
			config.Private = c.private
			config.Tasks = openTasks(t, tasks.Config{Generators: []tasks.Generator{&coin{drifts: c.drifts}}, RightAt: new(1.0)})
		})
		for seed := range uint64(2) {
			r.Publish(1, played(t, r.config.Tasks, 100*seed, "heads", "tails"))
			r.auditor.audits.Wait()
		}
		if len(r.published) != c.shared || len(r.offers()) != c.shared || c.warning != none && !r.warns(string(c.warning)) {
			t.Errorf("%+v: %d were published, %d are offered, and it dropped %v", c, len(r.published), len(r.offers()), r.Stats().Dropped)
		}
	}
}
