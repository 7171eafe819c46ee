// Package learner holds a policy and all of its training state. A round has two halves:
// Collect gathers scored groups, the node's own and its peers', and Learn steps the policy
// on them. The daemon, the lockstep and the benchmark all drive these two.
//
// A round's choices depend on the seed, the round's number and the pool alone, so a
// resumed node repeats an uninterrupted one, and nodes in lockstep repeat themselves.
package learner

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"starling/engine"
	"starling/node/internal/curriculum"
	"starling/node/internal/group"
	"starling/node/internal/rule"
)

// Policy is what a learner needs of an [engine.Policy].
type Policy interface {
	Info() engine.Info
	EncodePrompt(text string) []int32
	ChatPrompt(messages []engine.Message, options map[string]any) (engine.ChatPrompt, error)
	CanThink() bool
	EncodeCompletion(text string) []int32
	EndToken() int32
	Generate(context.Context, []engine.Prompt, engine.Sampling) ([][]engine.Completion, error)
	Converse(context.Context, []engine.Prompt, engine.Sampling, func(engine.Turn, func(engine.Reply))) (time.Duration, error)
	ChatReplies(prompt, replies []engine.Message, options map[string]any) (engine.ChatPrompt, error)
	ReadTurn(text string, tools json.RawMessage) []engine.Message
	WriteTurn(turn []engine.Message) string
	Score(ctx context.Context, groups []engine.Group, temperature float64) ([][][]float32, error)
	Update(context.Context, []engine.Group, engine.Step) (engine.Report, error)
	Save(w io.Writer, optimizer bool) error
	Restore(io.Reader) error
}

// An Exchange trades groups with peers. None of its methods waits for the network.
type Exchange interface {
	SetDemand(group.Demand)
	Take(n int, random *rand.Rand) []*group.Group
	Publish(round int, g *group.Group)
	Trained(round int, groups ...*group.Group)
	Count(group.Cause)
}

// Settings are the numbers of a round, with every default filled in.
type Settings struct {
	Local, External int // groups
	StandIns        int // further own groups when no foreign one comes, and fewer as more do
	Informative     int // further own groups, each sampled until its rewards differ
	Completions     int // in each group
	MaxTokens       int
	RewardWorkers   int // completions scored at once
	Temperature     float64
	Rate            float64
	Schedule        Schedule
	LoRAAlpha       float64
	Steps           int
	Seed            uint64
	Unfiltered      bool // train on foreign completions however unlikely they are
	Guessing        bool // supervised steps imitate a guess where no answer is known
	CarryOver       bool // new questions keep the decode batch full, and what is unfinished goes on in the next round
	IgnoreEnd       bool // every completion has MaxTokens, and none counts as cut off
}

// State is all that a Learner carries from one round to the next, the policy aside. It goes
// into checkpoints, so fields may be added but not renamed. What its maps and pointers hold
// is never changed, so a copy may be read while training goes on.
type State struct {
	Round          int   `json:"round"`    // rounds done
	Imitated       int   `json:"imitated"` // supervised steps done
	Tokens         int64 `json:"tokens"`   // of own prompts and completions
	TrainedForeign int64 `json:"trained_foreign"`

	Record  curriculum.Record `json:"record,omitempty"` // of own groups
	Scales  rule.Scales       `json:"scales,omitempty"`
	Memory  Memory            `json:"solutions,omitempty"`
	Drafts  []Draft           `json:"drafts,omitempty"`
	Supply  float64           `json:"supply,omitempty"` // peers' solutions in a round, on average
	HeldOut HeldOut           `json:"heldout,omitzero"`
}

// A Learner trains one policy. It is not safe for concurrent use.
type Learner struct {
	Encoder
	Questions Questions
	Rule      rule.Rule
	Exam      Exam
	KL        Penalty
	Settings
	State

	exchange Exchange // nil trades with nobody
}

// Check reports whether any of the questions fits the policy.
func (l *Learner) Check() error {
	_, _, err := l.draw(1, Stream(l.Seed, "check", 0))
	return err
}

// Attach makes the learner trade through x from now on.
func (l *Learner) Attach(x Exchange) {
	l.exchange = x
	l.stateDemand()
}

// Restore goes on from a saved state, and from the tensors that were saved with it.
func (l *Learner) Restore(s State, tensors io.Reader) error {
	l.State = s
	l.Memory = l.recall(s.Memory)
	l.Drafts = l.recallDrafts(s.Drafts)
	l.stateDemand()
	return l.Policy.Restore(tensors)
}

// Stream returns the random source of one step of one activity. Streams are
// independent, so that taking a foreign group does not shift the questions drawn.
func Stream(seed uint64, activity string, step int) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Appendf(nil, "%d %s %d", seed, activity, step))))
}
