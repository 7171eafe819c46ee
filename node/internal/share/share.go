// Package share decides what may leave the machine. Whatever publishes a group, serves a file, writes an
// invitation or exports a model asks a [Policy] first, and decides nothing itself.
//
// The user's own rows, and what their environment says, stay here unless they have said otherwise.
// Weights, keys, commands and paths never go to a swarm, so there is nothing to ask about those. Nor do the steps
// of a worked solution, which only this node imitates, unless they are a part of what its rows are graded by.
package share

import (
	"path/filepath"
	"slices"

	"starling/rollouts/tasks"
)

// A Policy is what the user has agreed to. Its zero value lets out only work on generated questions.
type Policy struct {
	Private      bool // the swarm has a key
	ShareData    bool // --share-data
	WithExamples bool // export --with-examples

	// Unconfirmed says that Private and ShareData come from a home that this user may not have made.
	Unconfirmed bool
	// Fetched says that every data file came from this very swarm, which learns nothing by seeing its rows again.
	Fetched bool
}

func (p Policy) agreed() bool { return (p.Private || p.ShareData) && !p.Unconfirmed }

// Rows reports whether the rows of the run's data may go to its swarm, as files that an invitation names.
func (p Policy) Rows() bool { return p.agreed() || p.Fetched }

// Group reports whether a question and its completions may go to the swarm. That holds for
// a peer's group too: passing it on would confirm, to a stranger who guessed the row, that it is here.
func (p Policy) Group(q tasks.Question) bool {
	switch {
	case q.Interactive() && q.RunsCommand(): // an episode shows what the user's environment says
		return p.agreed()
	case q.Source.IsData():
		return p.Rows()
	}
	return true
}

// Earlier reports whether what the node found or imported while it trained alone may go to its swarm. Nobody
// meant that for others' eyes when it was written, so it counts as the user's data even on generated questions.
func (p Policy) Earlier() bool { return p.agreed() }

// Figures reports whether peers may be told how the node does on a set: only if they may see every one of its sources.
func (p Policy) Figures(set *tasks.Set) bool {
	return !slices.ContainsFunc(set.AllSources(), func(source tasks.Source) bool {
		q, err := set.Draw(source, 0)
		return err != nil || !p.Group(q)
	}) && (len(set.Files()) == 0 || p.Rows()) // a file of held-out rows is no source
}

// Examples reports whether an export may hold rows of the data. A swarm's key or --share-data
// does not count, since an export goes wherever its owner takes it.
func (p Policy) Examples() bool { return p.WithExamples }

// ModelName returns what others are told of a model: of a folder, only its last name.
func ModelName(model string) string {
	if filepath.IsAbs(model) {
		return filepath.Base(model)
	}
	return model
}
