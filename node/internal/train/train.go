// Package train is the round: draw questions, sample and score completions, trade
// groups with peers, and step the policy. It also takes supervised steps and
// measures held-out accuracy.
//
// A round's choices depend on the seed, the round's number and the pool alone,
// so a resumed node repeats an uninterrupted one, and nodes driven in lockstep
// over an in-process exchange repeat themselves.
package train

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"

	"starling/engine"
	"starling/node/internal/curriculum"
	"starling/node/internal/exchange"
	"starling/node/internal/report"
	"starling/node/internal/rule"
	"starling/rollouts/tasks"
)

// Policy is what training needs of an [engine.Policy].
type Policy interface {
	Info() engine.Info
	EncodePrompt(text string) []int32
	EncodeChat(messages []engine.Message) ([]int32, error)
	EncodeCompletion(text string) []int32
	EndToken() int32
	Generate(context.Context, []engine.Prompt, engine.Sampling) ([][]engine.Completion, error)
	Score(ctx context.Context, groups []engine.Group, temperature float64) ([][][]float32, error)
	Update(context.Context, []engine.Group, engine.Step) (engine.Report, error)
}

// Exchange is what a round needs of an [exchange.Exchange].
type Exchange interface {
	Take(n int, random *rand.Rand) []*exchange.Group
	Publish(round int, q tasks.Question, completions []exchange.Completion)
	Trained(round int, groups ...*exchange.Group)
	Count(exchange.Cause)
}

// Settings are the numbers of a round, with every default filled in.
type Settings struct {
	Local, External int // groups
	Informative     int // further own groups, each sampled until its rewards differ
	Completions     int // in each group
	MaxTokens       int
	Temperature     float64
	Rate            float64
	Steps           int
	Seed            uint64
	Unfiltered      bool // train on foreign completions however unlikely they are
	IgnoreEnd       bool // every completion has MaxTokens
}

// State is all that a Trainer carries from one round to the next, the policy
// aside. It goes into checkpoints, so fields may be added but not renamed.
type State struct {
	Round          int   `json:"round"`    // rounds done
	Imitated       int   `json:"imitated"` // supervised steps done
	Tokens         int64 `json:"tokens"`   // of own prompts and completions
	TrainedForeign int64 `json:"trained_foreign"`

	Record curriculum.Record `json:"record,omitempty"` // of own groups
}

// A Trainer runs the rounds of one policy. It is not safe for concurrent use.
type Trainer struct {
	Policy   Policy
	Course   Course
	Dialect  Dialect
	Rule     rule.Rule
	Exchange Exchange           // nil trades with nobody
	OnPhase  func(report.Phase) // may be nil
	Settings
	State
}

// Check reports whether the course has any question that fits the policy.
func (t *Trainer) Check() error {
	_, _, err := draw(t.Course, 1, Stream(t.Seed, "check", 0))
	return err
}

func (t *Trainer) enter(phase report.Phase) {
	if t.OnPhase != nil {
		t.OnPhase(phase)
	}
}

// Stream returns the random source of one step of one activity. Streams are
// independent, so that taking a foreign group does not shift the questions drawn.
func Stream(seed uint64, activity string, step int) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Appendf(nil, "%d %s %d", seed, activity, step))))
}
