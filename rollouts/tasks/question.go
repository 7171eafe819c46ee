package tasks

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/dataset"
	"starling/rollouts/tasks/internal/reward"
	"starling/rollouts/tasks/internal/verify"
)

// Errors of [Question.Score] and [Question.Grade].
var (
	// ErrSkip says that the reward command or the [Rewarder] declines to judge a completion.
	ErrSkip = errors.New("the reward command skipped this completion")
	// ErrRewardBroken says that the reward command could not start, died or wrote
	// nonsense before it had ever replied. Training cannot go on.
	ErrRewardBroken = reward.ErrBroken
)

// A Split says what a question may be used for.
type Split int

// A hash of the problem itself holds out 5% for validation and 5% for test.
const (
	Train      Split = iota
	Validation       // curves and the best checkpoint
	Test             // final figures
)

func (s Split) String() string {
	switch s {
	case Validation:
		return "validation"
	case Test:
		return "test"
	}
	return "train"
}

func splitOf(problem string) Split {
	sum := sha256.Sum256([]byte("starling split 1\x00" + problem))
	switch binary.BigEndian.Uint64(sum[:]) % 20 {
	case 0:
		return Validation
	case 1:
		return Test
	}
	return Train
}

// A Style is a way of putting a question to a model.
type Style int

// Every style puts what a source's questions share ahead of the question.
const (
	Chat    Style = iota // [Question.Messages], for a model with a chat template
	Plain                // [Question.Plain], for a base model
	Compact              // [Question.Compact], for the byte-level starter
)

// A Message is one turn of a chat.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// A Question is a prompt and the means to score its completions. It is
// immutable and safe for concurrent use.
type Question struct {
	Ref    string // lets any node rebuild it: ASCII, 80 bytes at most
	Source Source
	Split  Split
	Answer string // the final answer; may be empty where a reward command judges

	framing    *framing
	turns      []Message // the question proper
	compact    string
	pattern    bool // Answer is a regular expression
	verifier   verify.Verifier
	verifiedBy dataset.Verifier // of a row
	rewrite    verify.Rewriter  // set where any valid solution is right
	guess      func() string
	judge      *judge         // scores in place of the verifier, if not nil
	fields     map[string]any // the whole row, for the judge

	tools   string // as Tools returns them
	rules   *rules // nil for a question of one turn
	limits  limits
	opening string // that an environment has added to turns

	builtinV1 verify.Verifier // see ScoreV1

	options, rowOptions map[string]any // for the chat template: the Config's, and the row's own
}

// framing is the text that all of a source's questions share.
type framing struct {
	instruction  string
	examples     []example
	invented     bool // they are no rows of the file
	chatExamples bool // chat models see them too
	reasoned     bool // chat models are asked to think, then tag the answer
}

type example struct{ question, answer string }

// Text returns the question alone, without instruction or examples.
func (q Question) Text() string { return flatten(q.turns) }

// Turns returns the question alone as chat messages: one of the user's, unless
// the question is a conversation.
func (q Question) Turns() []Message { return slices.Clone(q.turns) }

// examples never give away the question's own answer.
func (q Question) examples() (turns []Message) {
	if q.turns[0].Role == "system" { // it brings its own framing
		return nil
	}
	for _, e := range q.framing.examples {
		if e.question != q.turns[0].Content {
			turns = append(turns, Message{"user", e.question}, Message{"assistant", e.answer})
		}
	}
	return turns
}

// Messages returns the prompt for a model with a chat template.
func (q Question) Messages() []Message {
	var messages []Message
	if instruction := q.framing.chatInstruction(); instruction != "" && q.turns[0].Role != "system" {
		messages = append(messages, Message{"system", instruction})
	}
	if q.framing.chatExamples {
		messages = append(messages, q.examples()...)
	}
	return append(messages, q.turns...)
}

func (f *framing) chatInstruction() string {
	if !f.reasoned {
		return f.instruction
	}
	return strings.TrimSpace(f.instruction + " Think briefly, then put the final answer between <answer> and </answer>.")
}

// AsksForSteps reports whether the prompt in the given style asks for reasoning before the answer.
func (q Question) AsksForSteps(style Style) bool { return style == Chat && q.framing.reasoned }

var plainLabels = map[string]string{"user": "Q: ", "assistant": "A: ", "tool_call": "Call: ", "tool": "Result: "}

// Plain returns a prompt with a few worked examples, for a model without a chat
// template. A line break ends its completion.
func (q Question) Plain() string {
	var b strings.Builder
	if q.framing.instruction != "" {
		b.WriteString(q.framing.instruction + "\n\n")
	}
	if q.tools != "" {
		b.WriteString("Tools: " + q.tools + "\n\n")
	}
	for _, turn := range slices.Concat(q.examples(), q.turns) {
		b.WriteString(plainLabels[turn.Role] + turn.Content + "\n")
	}
	return b.String() + "A:"
}

// Compact returns the shortest prompt, for the byte-level starter model.
func (q Question) Compact() string {
	if q.compact != "" {
		return q.compact
	}
	return q.Text() + "="
}

// Target returns the known answer as a completion of the prompt in the given
// style, for supervised steps. The caller adds the end token or line break.
// It is empty if no answer is known.
func (q Question) Target(style Style) string {
	switch {
	case q.Interactive():
		return q.solvedEpisode()
	case q.Answer == "" || q.pattern:
		return ""
	case style == Plain:
		return " " + q.Answer
	case q.AsksForSteps(style):
		return "<answer>" + q.Answer + "</answer>"
	}
	return q.Answer
}

// Score returns a completion's reward: 0 or 1, unless a reward command or a
// [Rewarder] says otherwise. A completion that did not end by itself earns 0.
// Score waits while all of [Set.RewardWorkers] are busy.
//
// Only a reward command, a Rewarder or an episode's replay can fail or return
// [ErrSkip]. The completion then has no reward and must be left out, never counted as 0.
func (q Question) Score(ctx context.Context, completion string, ended bool) (float64, error) {
	switch {
	case !ended:
		return 0, nil
	case q.judge != nil || q.Interactive():
		grade, err := q.Grade(ctx, completion, true)
		return grade.Reward, err
	case verify.Strict(q.verifier, completion):
		return 1, nil
	}
	return 0, nil
}

// A Grade is a completion's reward, with what it rests on.
type Grade struct {
	Reward    float64            // any finite number
	Parts     map[string]float64 // named parts of it, for the metrics; may be nil
	Extracted string             // the completion's final answer; empty if it has none
}

// Grade is Score with the reward's parts and the answer that was judged.
// With [ErrSkip] it still gives that answer.
func (q Question) Grade(ctx context.Context, completion string, ended bool) (Grade, error) {
	switch {
	case !ended:
		return Grade{}, nil
	case q.Interactive():
		return q.gradeEpisode(ctx, completion)
	case q.judge != nil:
		return q.judge.grade(ctx, q, completion)
	}
	value, err := q.Score(ctx, completion, true)
	return Grade{Reward: value, Extracted: verify.Extract(completion)}, err
}

// Lenient reports whether a completion gives the right answer in any format,
// even if it was cut off. Set beside Score, it tells learning a task from
// learning its format. It is never a reward, and never runs a reward command.
func (q Question) Lenient(completion string) bool {
	return q.verifier != nil && verify.Lenient(q.verifier, completion)
}

// RunsCommand reports whether Score hands completions to the user's program,
// be it a reward command, a [Rewarder] or an [Environment].
func (q Question) RunsCommand() bool { return q.judge != nil || q.Interactive() && q.rules.game == nil }

// flatten writes a conversation as plain text. A lone turn is its content.
func flatten(turns []Message) string {
	if len(turns) == 1 {
		return turns[0].Content
	}
	lines := make([]string, len(turns))
	for i, turn := range turns {
		lines[i] = turn.Role + ": " + turn.Content
	}
	return strings.Join(lines, "\n")
}
