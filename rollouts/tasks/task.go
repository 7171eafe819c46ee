package tasks

import (
	"fmt"
	"strconv"
	"strings"

	"starling/rollouts/tasks/catalog"
	"starling/rollouts/tasks/ref"
)

// A task makes questions from seeds. It is a built-in task, or a [Generator].
type task interface {
	describe() catalog.Task
	maxTokens(level int) int
	// question also returns the problem's key, which is the same however the problem is worded.
	question(level int, seed uint64) (q Question, key string, err error)
	draw(level int, seed uint64) (Question, error)
	rebuild(r ref.Generated) (Question, error)
}

// heldOut walks a level's seeds from 0, until it has n distinct problems of the split
// or the level seems to have no more.
func heldOut(t task, level int, split Split, n int) (questions []Question) {
	const patience = 2000 // seeds in a row without a new problem
	seen := map[string]bool{}
	for seed, lastNew := uint64(0), uint64(0); len(questions) < n && seed-lastNew < patience; seed++ {
		if q, key, err := t.question(level, seed); err == nil && q.Split == split && !seen[key] {
			seen[key], lastNew = true, seed
			questions = append(questions, q)
		}
	}
	return questions
}

// specError is ref.ErrUnknownTask in words that help someone who mistyped.
type specError string

func (e specError) Error() string { return string(e) }
func (e specError) Unwrap() error { return ref.ErrUnknownTask }

// parseSpec reads "name" or "name:level", where name is a task or a family.
func parseSpec(spec string) (sources []Source, pinned bool, err error) {
	name, suffix, pinned := strings.Cut(strings.TrimSpace(spec), ":")
	level := 1
	if pinned {
		level, _ = strconv.Atoi(suffix) // what is no number is level 0, refused below
	}
	for _, t := range catalog.List() {
		if t.Name != name && t.Family != name {
			continue
		}
		if level < 1 || level > len(t.Levels) {
			return nil, false, specError(fmt.Sprintf("task %s has no level %q: choose from 1 to %d", t.Name, suffix, len(t.Levels)))
		}
		sources = append(sources, Source{t.Name, level})
	}
	if sources == nil {
		return nil, false, specError(fmt.Sprintf("unknown task %q: `starling tasks list` names the built-in ones", name))
	}
	return sources, pinned, nil
}
