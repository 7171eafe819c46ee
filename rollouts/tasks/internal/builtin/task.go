// Package builtin generates the built-in tasks' problems.
//
// A problem is a pure function of (task, version, level, seed) on every platform
// and Go release. Peers rely on that, so any change to what a seed gives needs a
// new Version. The golden test notices.
package builtin

import (
	"fmt"
	"math/big"

	"starling/rollouts/tasks/internal/verify"
)

// The families that a Task can name.
const (
	Short  = "short"
	Search = "search"
)

// A Task is a kind of problem, at levels from easy to hard.
type Task struct {
	Name    string
	Version int
	Summary string
	Family  string // Short, Search or Agent; empty for the paper's
	Levels  []Level
}

// A Level generates problems of one difficulty and says how to ask them.
type Level struct {
	About       string
	Instruction string
	Examples    int  // worked examples shown before the question
	Reasoned    bool // a chat model is asked to think before it answers
	MaxTokens   int  // room for a completion
	generate    func(*random) Problem
}

// A Problem is one question with its answer.
type Problem struct {
	Key      string   // the problem itself, whatever its wording or level
	Lead     []string // the question's own examples, as turns: input, output, input, …
	Text     string
	Compact  string // the starter's prompt, if it differs from Text + "="
	Answer   string // empty in a search task
	Verifier verify.Verifier
	Game     *Game // in place of a Verifier, in a task of several turns

	// Only a search task has these.
	Rewrite verify.Rewriter
	Guess   func() string // a well-formed answer, right only by chance
	witness string        // the solution that shows the problem to have one
}

// numeric makes p a problem whose answer is a number.
func (p Problem) numeric(answer *big.Rat) Problem {
	p.Verifier = verify.Number(answer)
	return p
}

// All lists the tasks: the short ones, the paper's, the search tasks, then those of several turns.
var All = []*Task{
	&addition, &maximum, &reverse, &sortDigits, &countLetter, &successor,
	&arc1D, &baseConversion, &basicArithmetic, &bf, &binaryMatrix, &calendarArithmetic,
	&decimalArithmetic, &fractionSimplification, &propositionalLogic,
	&countdown, &maze, &ordering,
	&calculator, &guessing,
}

// Find returns the named task, or nil.
func Find(name string) *Task {
	for _, task := range All {
		if task.Name == name {
			return task
		}
	}
	return nil
}

// Generate returns the problem that a seed names. Levels count from 1.
func (t *Task) Generate(level int, seed uint64) Problem {
	return t.Levels[level-1].generate(newRandom(fmt.Sprintf("%s/%d", t.Name, level), seed))
}

// direct makes a level that is answered at once, after worked examples.
func direct(about, instruction string, examples, maxTokens int, generate func(*random) Problem) Level {
	return Level{About: about, Instruction: instruction, Examples: examples, MaxTokens: maxTokens, generate: generate}
}

// reasoned makes a level at which a chat model thinks first. Only base models see its examples.
func reasoned(about, instruction string, maxTokens int, generate func(*random) Problem) Level {
	return Level{About: about, Instruction: instruction, Examples: 2, Reasoned: true, MaxTokens: maxTokens, generate: generate}
}

// gymDefault marks the level that is sized like Reasoning Gym's default configuration.
const gymDefault = " (Reasoning Gym's default size)"
