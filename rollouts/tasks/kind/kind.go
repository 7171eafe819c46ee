// Package kind names the ways in which a question can be judged.
package kind

// A Kind says what decides the reward of a question's completions.
type Kind int

// Every question is of one of these kinds.
const (
	Known       Kind = iota // the final answer is compared with a known one, and the steps before it go unchecked
	Search                  // any valid solution is right, and the check covers the whole of it
	Judged                  // the user's own reward scores the completion
	Game                    // a built-in task of several turns
	Environment             // the user's own environment, of several turns
)
