package exchange

import (
	"fmt"
	"strconv"
	"strings"

	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

// A Summary is enough of a group to tell whether it is worth having. An
// announcement carries the author's, as its tag.
type Summary struct {
	Source string // "task/version/level", or "row" for a user's data
	Size   int    // completions
	Right  int    // those with a reward above zero
	Varied bool   // not all rewards are equal
}

const (
	tagVersion = 1
	tagHeader  = 4 // a byte each for the version, Size, Right and Varied; Source follows
	rowSource  = "row"
)

func summarize(ref string, completions []Completion) Summary {
	s := Summary{Source: sourceOf(ref), Size: len(completions)}
	for _, c := range completions {
		if c.Reward > 0 {
			s.Right++
		}
		s.Varied = s.Varied || c.Reward != completions[0].Reward
	}
	return s
}

// useful reports whether any rule could learn from the group.
func (s Summary) useful() bool { return s.Varied || s.Right > 0 }

// Task returns the built-in task and level that the group is on, if it is on one.
func (s Summary) Task() (source tasks.Source, builtIn bool) {
	task, _, _ := strings.Cut(s.Source, "/")
	level, err := strconv.Atoi(s.Source[strings.LastIndexByte(s.Source, '/')+1:])
	return tasks.Source{Task: task, Level: level}, err == nil
}

// sourceOf cuts the last part, a seed or a row's hash, off a reference. It
// needs no task set, so that a seed can check any tag.
func sourceOf(ref string) string {
	if tasks.IsRow(ref) {
		return rowSource
	}
	return ref[:min(max(strings.LastIndexByte(ref, '/'), 0), swarm.MaxTagSize-tagHeader)]
}

func (s Summary) tag() []byte {
	var varied byte
	if s.Varied {
		varied = 1
	}
	return append([]byte{tagVersion, byte(s.Size), byte(s.Right), varied}, s.Source...)
}

// parseTag reads what tag wrote. It reports false for anything else, later versions included.
func parseTag(tag []byte) (Summary, bool) {
	if len(tag) < tagHeader || len(tag) > swarm.MaxTagSize || tag[0] != tagVersion || tag[3] > 1 {
		return Summary{}, false
	}
	s := Summary{Source: string(tag[tagHeader:]), Size: int(tag[1]), Right: int(tag[2]), Varied: tag[3] == 1}
	return s, s.Size >= 1 && s.Size <= rollouts.MaxCompletions && s.Right <= s.Size
}

// wantedSources returns every level of every task in the same family as one of
// the set's. So skills spread between nodes that chose different tasks, but a
// real model never trains on the starter's, nor a node with only data on any.
func wantedSources(set *tasks.Set) (sources map[string]bool, hasData bool) {
	chosen := map[string]bool{}
	for _, source := range set.Sources() {
		if source.IsData() {
			hasData = true
		} else {
			chosen[source.Task] = true
		}
	}
	families := map[string]bool{}
	for _, task := range tasks.List() {
		families[task.Family] = families[task.Family] || chosen[task.Name]
	}
	sources = map[string]bool{}
	for _, task := range tasks.List() {
		for level := range task.Levels {
			sources[fmt.Sprintf("%s/%d/%d", task.Name, task.Version, level+1)] = families[task.Family]
		}
	}
	return sources, hasData
}

// Want reports whether the group that a tag announces is worth fetching.
func (x *Exchange) Want(tag []byte) bool {
	summary, ok := parseTag(tag)
	if !ok {
		x.Count(unknownFormat)
		return false
	}
	cause := x.screen(summary)
	// Most announcements are unwanted in a healthy swarm, and the transport counts them.
	if cause != none && cause != unwanted {
		x.Count(cause)
	}
	return cause == none
}

// screen judges a group by its summary alone.
func (x *Exchange) screen(s Summary) Cause {
	wanted, known := x.sources[s.Source]
	switch {
	case x.config.Tasks == nil:
	case s.Source == rowSource:
		if !x.hasData && !x.config.PeerQuestions {
			return absentData
		}
	case !known:
		return unknownTask
	case !wanted:
		return otherTasks
	}
	if !x.config.Wanted(s) {
		return unwanted
	}
	return none
}
