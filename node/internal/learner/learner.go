// Package learner holds a policy and all of its training state. A round has two halves:
// Collect gathers scored groups, the node's own and its peers', and Learn steps the policy
// on them. Package sample writes the groups, and package rule says what counts.
//
// A round's choices depend on the seed, the round's number and what peers have sent, so a
// resumed node repeats an uninterrupted one, and nodes in lockstep repeat themselves.
package learner

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"

	"starling/node/internal/group"
	"starling/node/internal/rule"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
)

// An Exchange trades groups with peers. None of its methods waits for the network.
type Exchange interface {
	SetDemand(group.Demand)
	Swarm() string // its ID; empty for a lone node
	Take(n int, random *rand.Rand) []*group.Group
	// Solved returns a peer's solutions to a question, or nil.
	Solved(ctx context.Context, q tasks.Question) *group.Group
	// Taught returns the solutions of trusted authors, in the order of their arrival.
	Taught(ctx context.Context, after uint64, n int) (groups []*group.Group, next uint64)
	Publish(round int, g *group.Group)
	Trained(round int, groups ...*group.Group)
	Count(group.Cause)
}

// Settings are the numbers of a round, with every default filled in.
type Settings struct {
	rule.Size
	MaxTokens     int
	RewardWorkers int // completions scored at once
	Temperature   float64
	Rate          float64
	Schedule      Schedule
	LoRAAlpha     float64
	Steps         int
	Seed          uint64
	Unfiltered    bool // train on foreign completions however unlikely they are
	CarryOver     bool // new questions keep the decode batch full, and what is unfinished goes on in the next round
	Overlap       bool // if rewards prove slow, sample a round ahead
}

// State is all that a Learner carries from one round to the next, the policy aside. It goes
// into checkpoints, so fields may be added but not renamed. What its maps and pointers hold
// is never changed, so a copy may be read while training goes on.
type State struct {
	Round          int   `json:"round"`    // rounds done
	Imitated       int   `json:"imitated"` // supervised steps done
	Tokens         int64 `json:"tokens"`   // of own prompts and completions
	TrainedForeign int64 `json:"trained_foreign"`

	Lessons Lessons `json:"lessons,omitzero"`

	Reading  Reading  `json:"reading,omitzero"`
	Slowdown Slowdown `json:"slowdown,omitzero"`
	rule.State
	Drafts  []sample.Request `json:"drafts,omitempty"` // own groups that are yet to be finished
	HeldOut HeldOut          `json:"heldout,omitzero"`
}

// A Learner trains one policy. It is not safe for concurrent use.
type Learner struct {
	sample.Encoder
	Questions Questions
	Rule      rule.Rule
	Exam      Exam
	KL        Penalty
	Settings
	State

	exchange    Exchange // nil trades with nobody
	books       []*book  // opened by the first supervised step that reads them
	ownReward   bool     // the user's own program scores some of the questions
	slowRounds  int      // in a row, that waited long for rewards
	emptyRounds uint64   // in a row
}

// Check reports whether any of the questions fits the policy.
func (l *Learner) Check() error {
	if len(l.Questions.Sources) == 0 { // its files are only imitated
		return nil
	}
	_, _, err := l.draw(l.Questions, l.unlisted(), 1, Stream(l.Seed, "check", 0))
	return err
}

// Attach makes the learner trade through x from now on.
func (l *Learner) Attach(x Exchange) {
	l.exchange = x
	l.ownReward = slices.ContainsFunc(l.Questions.Sources, func(source tasks.Source) bool {
		q, err := l.Questions.Set.Draw(source, 0)
		return err == nil && q.RunsCommand()
	})
	x.SetDemand(group.Demand{Groups: l.External, Wants: l.newPupil().newRound().Wants})
}

// Restore goes on from a saved state, and from the tensors that were saved with it.
func (l *Learner) Restore(s State, tensors io.Reader) error {
	l.State = s
	l.Memory = l.newPupil().newRound().Recall(l.Questions.Set.Rebuild)
	l.Drafts = l.recallDrafts(s.Drafts)
	return l.Policy.Restore(tensors)
}

// Stream returns the random source of one step of one activity. Streams are
// independent, so that taking a foreign group does not shift the questions drawn.
func Stream(seed uint64, activity string, step int) *rand.Rand {
	return rand.New(rand.NewChaCha8(sha256.Sum256(fmt.Appendf(nil, "%d %s %d", seed, activity, step))))
}
