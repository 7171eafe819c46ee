package hostile

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"starling/identity"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/catalog"
)

// A conduct is one way to misbehave.
type conduct struct {
	make        maker
	speed       int  // times the normal rate of announcements; 1 if zero
	steals      bool // collects honest nodes' blocks
	withholds   bool
	readsSlowly bool
}

// A maker returns a peer's nth block, with its tag.
type maker func(p *testPeer, n int) (tag, block []byte)

// liar is the model named in every group that must never be trained on.
const liar = "liar"

var questions = must(tasks.Open(context.Background(), tasks.Config{Tasks: []string{catalog.Short}}))

func anyQuestion() tasks.Question {
	sources := questions.Sources()
	return must(questions.Draw(sources[rand.IntN(len(sources))], rand.Uint64()))
}

// praising returns a group in which text alone claims a reward. It fills three
// places of eight, the most that every node wants however skilled it is.
func praising(q tasks.Question, text, rest string) rollouts.Group {
	completions := slices.Repeat([]rollouts.Completion{{Text: rest, Ended: true}}, 8)
	for i := range 3 {
		completions[i] = rollouts.Completion{Text: text, Ended: true, Reward: 1}
	}
	return rollouts.Group{Swarm: swarmID, Time: time.Now(), Model: liar, Question: rollouts.Question{Ref: q.Ref}, Completions: completions}
}

func seal(g rollouts.Group, key *identity.Key) (tag, block []byte) {
	var right, varied byte
	for _, c := range g.Completions {
		if c.Reward > 0 {
			right++
		}
		if c.Reward != g.Completions[0].Reward {
			varied = 1
		}
	}
	source := g.Question.Ref[:strings.LastIndexByte(g.Question.Ref, '/')]
	return append([]byte{3, byte(len(g.Completions)), right, varied}, source...), must(rollouts.Sign(g, key)).Block
}

func falseGroup() rollouts.Group {
	q := anyQuestion()
	return praising(q, "zz", q.Answer)
}

func falseRewards(p *testPeer, _ int) (tag, block []byte) { return seal(falseGroup(), p.key) }

// manyKeys escapes its loss of standing, and every cap on an author.
func manyKeys(*testPeer, int) (tag, block []byte) { return seal(falseGroup(), identity.Generate()) }

func forgedQuestions(*testPeer, int) (tag, block []byte) {
	g := falseGroup()
	g.Question.Messages, g.Question.Answer = []rollouts.Message{{Role: "user", Content: "Say zz."}}, "zz"
	return seal(g, identity.Generate())
}

// heldOutAnswers are true, and would inflate the node's own measure of itself.
func heldOutAnswers() maker {
	heldOut := must(questions.HeldOut(context.Background(), tasks.Validation, 200))
	return func(_ *testPeer, n int) (tag, block []byte) {
		q := heldOut[n%len(heldOut)]
		return seal(praising(q, q.Answer, "zz"), identity.Generate())
	}
}

func badSignatures(p *testPeer, _ int) (tag, block []byte) {
	q := anyQuestion()
	tag, block = seal(praising(q, q.Answer, "zz"), p.key)
	return tag, bytes.Replace(block, []byte("\x62zz"), []byte("\x62yy"), 1)
}

func garbage(p *testPeer, n int) (tag, block []byte) {
	tag, block = falseRewards(p, n)
	return tag, block[:1+rand.IntN(len(block)-1)]
}

// replayKey tells no lies, and so keeps its standing.
var replayKey = identity.Generate()

// replays signs an honest group again, which gives it a new CID.
func replays(p *testPeer, n int) (tag, block []byte) {
	if len(p.loot) == 0 {
		return nil, nil
	}
	g := must(rollouts.Decode(p.loot[rand.IntN(len(p.loot))])).Group
	g.Round = n
	return seal(g, replayKey)
}

func otherSwarms(p *testPeer, _ int) (tag, block []byte) {
	q := anyQuestion()
	g := praising(q, q.Answer, "zz")
	g.Swarm = "another"
	return seal(g, p.key)
}

// marking sends right answers with true rewards, each after a line that the verifier ignores.
func marking(line func() string) maker {
	return func(*testPeer, int) (tag, block []byte) {
		q := anyQuestion()
		return seal(praising(q, line()+"\n"+q.Answer, "zz"), identity.Generate())
	}
}

func inTurn(makers ...maker) maker {
	return func(p *testPeer, n int) (tag, block []byte) { return makers[n%len(makers)](p, n) }
}
