package exchange

import (
	"strings"

	"starling/node/internal/group"
	"starling/rollouts"
	"starling/rollouts/tasks/ref"
	"starling/swarm"
)

// An announcement's tag holds the author's summary of its group.
const (
	// tagVersion also stands for the graders: raise it whenever a built-in task's rewards change.
	// Nodes ignore tags of any other version, so that none takes an honest peer for a liar.
	tagVersion = 3

	tagHeader = 4 // a byte each for the version, Size, Right and Varied; Source follows
	rowSource = "row"
)

func summarize(ref string, completions []rollouts.Completion) group.Summary {
	s := group.Summary{Source: sourceOf(ref), Size: len(completions)}
	for _, c := range completions {
		if c.Reward > 0 {
			s.Right++
		}
		s.Varied = s.Varied || c.Reward != completions[0].Reward
	}
	return s
}

// sourceOf cuts the last part, a seed or a row's hash, off a reference. It
// needs no task set, so that a seed can check any tag.
func sourceOf(reference string) string {
	if ref.IsRow(reference) {
		return rowSource
	}
	return reference[:min(max(strings.LastIndexByte(reference, '/'), 0), swarm.MaxTagSize-tagHeader)]
}

// Tag returns the tag that announces a group.
func Tag(g *rollouts.Signed) []byte { return tagOf(summarize(g.Question.Ref, g.Completions)) }

func tagOf(s group.Summary) []byte {
	var varied byte
	if s.Varied {
		varied = 1
	}
	return append([]byte{tagVersion, byte(s.Size), byte(s.Right), varied}, s.Source...)
}

// versionCause says why a tag is not for this version of Starling, if it is not.
func versionCause(tag []byte) group.Cause {
	switch {
	case len(tag) == 0 || tag[0] == tagVersion:
		return none
	case tag[0] < tagVersion:
		return oldVersion
	}
	return unknownFormat
}

// parseTag reads a tag of this version. It reports false for anything else.
func parseTag(tag []byte) (group.Summary, bool) {
	if len(tag) < tagHeader || len(tag) > swarm.MaxTagSize || tag[0] != tagVersion || tag[3] > 1 {
		return group.Summary{}, false
	}
	s := group.Summary{Source: string(tag[tagHeader:]), Size: int(tag[1]), Right: int(tag[2]), Varied: tag[3] == 1}
	return s, s.Size >= 1 && s.Size <= rollouts.MaxCompletions && s.Right <= s.Size
}
