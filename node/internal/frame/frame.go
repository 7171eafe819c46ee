// Package frame puts a new question to a model in the words that it was trained with.
package frame

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"

	"starling/engine"
	"starling/rollouts/tasks"
)

// Choose returns the frame of the task or file that is named. With no name it is the first file's or,
// among built-in tasks alone, what they all have in common. It is nil if there are no frames.
func Choose(frames []tasks.Frame, name string, style tasks.Style, log *slog.Logger) (*tasks.Frame, error) {
	var names []string
	for _, f := range frames {
		if name == f.Task || name == (tasks.Source{Task: f.Task, Level: f.Level}).String() {
			return &f, nil
		}
		names = append(names, f.Task)
	}
	switch {
	case name != "":
		return nil, fmt.Errorf("--task %s was not trained on; there is %s",
			name, cmp.Or(strings.Join(names, ", "), "no task to choose"))
	case len(frames) == 0:
		return nil, nil
	}
	chosen := frames[max(slices.IndexFunc(frames, func(f tasks.Frame) bool { return f.Level == 0 }), 0)]
	differs := func(f tasks.Frame) bool {
		f.Task, f.Level = chosen.Task, chosen.Level
		return !reflect.DeepEqual(f, chosen)
	}
	switch {
	case !slices.ContainsFunc(frames, differs):
	case style == tasks.Compact: // which shows no instruction or example
	case chosen.Level == 0:
		log.Info("questions are worded as in "+chosen.Task+"; --task chooses another", "tasks", names)
	default:
		log.Info("each task had its own instruction and examples, so none is added; --task chooses one", "tasks", names)
		if slices.ContainsFunc(frames, func(f tasks.Frame) bool { return f.Instruction != chosen.Instruction }) {
			chosen.Instruction = ""
		}
		chosen = tasks.Frame{Instruction: chosen.Instruction, Options: chosen.Options}
	}
	return &chosen, nil
}

// A Model is a policy, with how it is asked.
type Model struct {
	Policy *engine.Policy
	Style  tasks.Style
	Frame  *tasks.Frame // nil if questions go to it as they are

	MaxTokens   int // that training allowed an answer; zero if there was none
	Temperature float64
}

// A Prompt is a conversation in tokens, with how its answer is to be read.
type Prompt struct {
	Tokens      []int32
	OpenThought string // the start of the answer, which the chat template has written
	OneLine     bool   // the answer follows a space, and ends at a line break
}

// Prompt encodes a conversation of one turn or more. The frame's instruction and examples go ahead of it unless it
// starts with a system message. Options, which may be nil, beat the frame's.
func (m Model) Prompt(turns []tasks.Message, options map[string]any) (Prompt, error) {
	var f tasks.Frame
	if m.Frame != nil {
		f = *m.Frame
	}
	if turns[0].Role == "system" {
		f = tasks.Frame{Options: f.Options}
	}
	q := f.Question(turns)
	switch {
	case m.Style == tasks.Chat:
		all := map[string]any{}
		maps.Copy(all, f.Options)
		maps.Copy(all, options)
		prompt, err := m.Policy.ChatPrompt(q.Messages(), all)
		return Prompt{Tokens: prompt.Tokens, OpenThought: prompt.OpenThought}, err
	case m.Style == tasks.Compact && isFile(f):
		return Prompt{Tokens: m.Policy.EncodePrompt(q.Compact())}, nil
	case m.Style == tasks.Compact: // the built-in tasks are shown with their "="
		return Prompt{Tokens: m.Policy.EncodePrompt(strings.TrimSuffix(q.Text(), "=") + "=")}, nil
	case m.Frame == nil && len(turns) == 1: // the beginning of a document
		return Prompt{Tokens: m.Policy.EncodePrompt(q.Text())}, nil
	}
	return Prompt{Tokens: m.Policy.EncodePrompt(q.Plain()), OneLine: true}, nil
}

// Open returns an answer's first text as its reader should see it.
func (p Prompt) Open(text string) string {
	if p.OneLine {
		return strings.TrimPrefix(text, " ")
	}
	return p.OpenThought + text
}

func isFile(f tasks.Frame) bool { return f.Task != "" && f.Level == 0 }
