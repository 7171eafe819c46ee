package learner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"starling/engine"
	"starling/node/internal/group"
	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/rollouts"
	"starling/rollouts/tasks"
)

// The fake policy's tokens are bytes, and these.
const (
	endToken = 1000 + iota
	startToken
	chatToken
	// sampled is added to each byte that the policy samples, which no encoding gives.
	sampled = 2000
)

// fakePolicy gives every prompt the same completions, and records what it is asked.
type fakePolicy struct {
	sample.Policy // for the methods that no test calls
	context       int
	answers       []string // one that ends in "…" is cut off
	logProb       func(token int32, updates int) float32
	fail          error // of Update...
	failAt        int   // ...once it has taken so many steps

	thinking *engine.ChatPrompt // nil if it cannot

	encoded      []string // by EncodeCompletion
	prompts      []engine.Prompt
	sampling     engine.Sampling
	temperatures []float64 // of Score
	updates      [][]engine.Group
	steps        []engine.Step
}

func bytesOf(text string, offset int32) (tokens []int32) {
	for _, b := range []byte(text) {
		tokens = append(tokens, offset+int32(b))
	}
	return tokens
}

func (p *fakePolicy) Info() engine.Info { return engine.Info{Context: p.context} }
func (p *fakePolicy) EndToken() int32   { return endToken }

func (p *fakePolicy) EncodeCompletion(text string) []int32 {
	p.encoded = append(p.encoded, text)
	return bytesOf(text, 0)
}

func (p *fakePolicy) EncodePrompt(text string) []int32 {
	return append([]int32{startToken}, bytesOf(text, 0)...)
}

func (p *fakePolicy) CanThink() bool { return p.thinking != nil }

func (p *fakePolicy) ChatPrompt(messages []engine.Message, _ map[string]any) (prompt engine.ChatPrompt, err error) {
	if strings.Contains(messages[len(messages)-1].Content, "hh") {
		return prompt, errors.New("the template raised an exception")
	}
	if p.thinking != nil {
		prompt = *p.thinking
	}
	prompt.Tokens = append([]int32{chatToken}, bytesOf(messages[len(messages)-1].Content, 0)...)
	return prompt, nil
}

func (p *fakePolicy) Generate(ctx context.Context, prompts []engine.Prompt, s engine.Sampling) ([][]engine.Completion, error) {
	p.prompts, p.sampling = prompts, s
	var group []engine.Completion
	for _, answer := range p.answers {
		text, cut := strings.CutSuffix(answer, "…")
		c := engine.Completion{Tokens: bytesOf(text, sampled), Text: text, Ended: !cut}
		if c.Ended {
			c.Tokens = append(c.Tokens, endToken)
		}
		c.LogProbs = slices.Repeat([]float32{-0.5}, len(c.Tokens))
		group = append(group, c)
	}
	return slices.Repeat([][]engine.Completion{group}, len(prompts)), ctx.Err()
}

func (p *fakePolicy) Score(ctx context.Context, groups []engine.Group, temperature float64) ([][][]float32, error) {
	p.temperatures = append(p.temperatures, temperature)
	scores := make([][][]float32, len(groups))
	for g, group := range groups {
		for _, tokens := range group.Completions {
			logProbs := make([]float32, len(tokens))
			for i, token := range tokens {
				if p.logProb != nil {
					logProbs[i] = p.logProb(token, len(p.updates))
				}
			}
			scores[g] = append(scores[g], logProbs)
		}
	}
	return scores, ctx.Err()
}

func (p *fakePolicy) Update(ctx context.Context, groups []engine.Group, s engine.Step) (engine.Report, error) {
	if p.fail != nil && len(p.updates) >= p.failAt {
		return engine.Report{}, p.fail
	}
	p.updates, p.steps = append(p.updates, groups), append(p.steps, s)
	return engine.Report{Stepped: true, Tokens: 1}, ctx.Err()
}

// yesTask has questions whose answer is "yes", or anything that starts so.
type yesTask struct{}

func (yesTask) Info() tasks.GeneratorInfo { return tasks.GeneratorInfo{Name: "yes"} }

func (yesTask) Generate(_ int, seed uint64) tasks.Problem {
	right := func(answer string) bool { return strings.HasPrefix(answer, "yes") }
	return tasks.Problem{Text: fmt.Sprint("question ", seed), Answer: "yes", Check: right}
}

type fakeExchange struct {
	pool      []*group.Group
	swarm     string
	library   []*group.Group // of right completions
	published [][]rollouts.Completion
	trained   int
	demand    group.Demand
	counted   []group.Cause
}

func (x *fakeExchange) Take(n int, _ *rand.Rand) []*group.Group {
	taken := x.pool[:min(n, len(x.pool))]
	x.pool = x.pool[len(taken):]
	return taken
}

func (x *fakeExchange) Swarm() string { return x.swarm }

func (x *fakeExchange) Solved(_ context.Context, q tasks.Question) *group.Group {
	if i := slices.IndexFunc(x.library, func(g *group.Group) bool { return g.Question.Ref == q.Ref }); i >= 0 {
		return x.library[i]
	}
	return nil
}

func (x *fakeExchange) Taught(_ context.Context, after uint64, n int) (groups []*group.Group, next uint64) {
	for next = after; int(next) < len(x.library) && len(groups) < n; next++ {
		if x.library[next].Trusted {
			groups = append(groups, x.library[next])
		}
	}
	return groups, next
}

// receive pools a group, and keeps its solutions.
func (x *fakeExchange) receive(g *group.Group) {
	x.pool = append(x.pool, g)
	solved := *g
	solved.Completions = slices.DeleteFunc(slices.Clone(g.Completions), func(c rollouts.Completion) bool { return !c.Ended || c.Reward < 1 })
	if len(solved.Completions) > 0 && !g.Question.RunsCommand() {
		x.library = append(x.library, &solved)
	}
}

func (x *fakeExchange) Publish(_ int, g *group.Group) {
	x.published = append(x.published, g.Completions)
}

func (x *fakeExchange) SetDemand(d group.Demand)              { x.demand = d }
func (x *fakeExchange) Trained(_ int, groups ...*group.Group) { x.trained += len(groups) }
func (x *fakeExchange) Count(cause group.Cause)               { x.counted = append(x.counted, cause) }

// A rig is a learner over fakes, with one local group a round and none external.
type rig struct {
	*Learner
	t      *testing.T
	set    *tasks.Set
	policy *fakePolicy
	peers  *fakeExchange
}

func newRig(t *testing.T, ruleName string, answers ...string) *rig {
	r := &rig{t: t, policy: &fakePolicy{context: 512, answers: answers}, peers: &fakeExchange{}}
	r.Learner = &Learner{
		Encoder:  sample.Encoder{Policy: r.policy, Style: tasks.Compact},
		Settings: Settings{Size: rule.Size{Local: 1, Completions: 4}, MaxTokens: 16, Temperature: 1, Rate: 1e-3, Steps: 1},
	}
	r.Rule, _ = rule.Named(ruleName)
	r.ask(tasks.Config{Generators: []tasks.Generator{yesTask{}}})
	r.Attach(r.peers)
	return r
}

func (r *rig) ask(c tasks.Config) {
	r.set = must(tasks.Open(r.t.Context(), c))
	r.Questions = Questions{Set: r.set, Sources: r.set.Sources()}
}

var reverse = tasks.Config{Tasks: []string{"reverse"}}

func whole(tokens []int32, logProbs []float32, advantage float64) sample.Sample {
	return sample.Sample{Spans: []sample.Span{{Tokens: tokens, Trained: true, LogProbs: logProbs}}, Advantage: advantage}
}

// offer pools a foreign group, in which texts whose last line begins with "yes" are right.
func (r *rig) offer(texts ...string) {
	q, err := r.set.Draw(r.set.Sources()[0], uint64(len(r.peers.pool)+len(r.peers.library)))
	if err != nil {
		r.t.Fatal(err)
	}
	g := &group.Group{Question: q, Foreign: true, Trusted: true}
	for _, text := range texts {
		text, cut := strings.CutSuffix(text, "…")
		c := rollouts.Completion{Text: text, Ended: !cut}
		if strings.HasPrefix(text[strings.LastIndexByte(text, '\n')+1:], "yes") {
			c.Reward = 1
		}
		g.Completions = append(g.Completions, c)
	}
	r.peers.receive(g)
}

func (r *rig) try(ctx context.Context) (Result, error) {
	r.Extra = cmp.Or(r.Extra, r.External)
	batch, err := r.Collect(ctx)
	if err != nil {
		return Result{}, err
	}
	return r.Learn(ctx, batch)
}

func (r *rig) round() Result {
	r.t.Helper()
	result, err := r.try(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	return result
}
