// Package frame puts a new question to a model in the words that it was trained with.
package frame

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"strings"

	"starling/engine"
	"starling/rollouts/tasks"
)

// Named returns the frame of a task or a file, such as "countdown", "countdown:2" or "sums.csv".
func Named(frames []tasks.Frame, name string) (_ *tasks.Frame, found bool) {
	for _, f := range frames {
		if name == f.Task || name == (tasks.Source{Task: f.Task, Level: f.Level}).String() {
			return &f, true
		}
	}
	return nil, false
}

// Choose returns the frame of the task or file that is named. With no name it is the first file's or,
// among built-in tasks alone, what they all have in common. It is nil if there are no frames.
func Choose(frames []tasks.Frame, name string, style tasks.Style, log *slog.Logger) (*tasks.Frame, error) {
	if f, found := Named(frames, name); found {
		return f, nil
	}
	var names []string
	for _, f := range frames {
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

// Tools returns those that the model was trained with, if a conversation is to get the frame. It may be nil.
func (m Model) Tools(turns []tasks.Message) json.RawMessage {
	if m.Frame == nil || m.Frame.Tools == "" || turns[0].Role == "system" {
		return nil
	}
	return json.RawMessage(m.Frame.Tools)
}

// Prompt encodes a conversation of one turn or more. The frame's instruction and examples go ahead of it unless it
// starts with a system message. Options beat the frame's, and tools take the place of its own. Either may be nil.
func (m Model) Prompt(turns []tasks.Message, options map[string]any, tools json.RawMessage) (Prompt, error) {
	var f tasks.Frame
	if m.Frame != nil {
		f = *m.Frame
	}
	isEpisode := !isFile(f) && (tools != nil || slices.ContainsFunc(turns, isAnswer))
	if turns[0].Role == "system" {
		f = tasks.Frame{Options: f.Options}
	}
	if m.Style == tasks.Chat {
		all := map[string]any{}
		maps.Copy(all, f.Options)
		if maps.Copy(all, options); tools != nil {
			all["tools"] = tools
		}
		prompt, err := m.Policy.ChatPrompt(f.Question(turns).Messages(), all)
		return Prompt{Tokens: prompt.Tokens, OpenThought: prompt.OpenThought}, err
	}
	f.Tools, turns = string(tools), m.withCallsAsText(turns)
	switch q := f.Question(turns); {
	case m.Style == tasks.Compact && isEpisode:
		return Prompt{Tokens: m.compactEpisode(turns)}, nil
	case m.Style == tasks.Compact && isFile(f):
		return Prompt{Tokens: m.Policy.EncodePrompt(q.Compact())}, nil
	case m.Style == tasks.Compact:
		return Prompt{Tokens: m.Policy.EncodePrompt(forStarter(q.Text()))}, nil
	case m.Frame == nil && len(turns) == 1 && tools == nil: // the beginning of a document
		return Prompt{Tokens: m.Policy.EncodePrompt(q.Text())}, nil
	default:
		return Prompt{Tokens: m.Policy.EncodePrompt(q.Plain()), OneLine: true}, nil
	}
}

// withCallsAsText puts each call into the assistant's message before it, as the model wrote it.
func (m Model) withCallsAsText(turns []tasks.Message) (joined []tasks.Message) {
	for len(turns) > 0 {
		n := 1
		for n < len(turns) && turns[n].Role == "tool_call" {
			n++
		}
		joined, turns = append(joined, tasks.Message{Role: turns[0].Role, Content: m.Policy.WriteTurn(turns[:n])}), turns[n:]
	}
	return joined
}

// compactEpisode lays turns out as the starter plays them: one after the other, with no instruction.
func (m Model) compactEpisode(turns []tasks.Message) (tokens []int32) {
	for i, turn := range turns {
		switch {
		case turn.Role == "system":
		case tokens == nil:
			tokens = m.Policy.EncodePrompt(forStarter(turn.Content))
		case isAnswer(turn):
			tokens = append(append(tokens, m.Policy.EncodeCompletion(turn.Content)...), m.Policy.EndToken())
		case isAnswer(turns[i-1]):
			tokens = append(tokens, m.Policy.EncodeCompletion(turn.Content)...)
		default:
			tokens = append(tokens, m.Policy.EncodeCompletion("\n"+turn.Content)...)
		}
	}
	return tokens
}

// Open returns an answer's first text as its reader should see it.
func (p Prompt) Open(text string) string {
	if p.OneLine {
		return strings.TrimPrefix(text, " ")
	}
	return p.OpenThought + text
}

func isFile(f tasks.Frame) bool { return f.Task != "" && f.Level == 0 }
