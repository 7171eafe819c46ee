package tasks

import (
	"reflect"
	"slices"
)

// A Frame is what a source puts around each of its questions. A model that was trained inside one
// needs it to answer a new question, so it can be stored, as JSON, apart from the source.
type Frame struct {
	Task  string `json:"task,omitempty"`  // as in [Source]
	Level int    `json:"level,omitempty"` // as in [Source]

	Instruction  string         `json:"instruction,omitempty"`
	Reasoned     bool           `json:"reasoned,omitempty"`      // a chat model is also asked to think, then tag its answer
	Examples     []Message      `json:"examples,omitempty"`      // questions and answers, in turn
	Invented     bool           `json:"invented,omitempty"`      // a file's examples are none of its rows
	ChatExamples bool           `json:"chat_examples,omitempty"` // a chat model sees them too
	System       string         `json:"system,omitempty"`        // a system message that the rows bring themselves
	Tools        string         `json:"tools,omitempty"`         // as [Question.Tools] returns them
	Options      map[string]any `json:"options,omitempty"`       // for the chat template
}

// Frames returns the frame of each of [Set.AllSources].
func (s *Set) Frames() (frames []Frame) {
	const samples = 32 // of a source's questions, to find what they all bring
	for _, source := range s.AllSources() {
		f := Frame{Task: source.Task, Level: source.Level}
		for seed := range uint64(samples) {
			q, err := s.Draw(source, seed)
			if err != nil {
				break
			}
			system := ""
			if q.turns[0].Role == "system" {
				system = q.turns[0].Content
			}
			if seed == 0 {
				f.copy(q.framing)
				f.System, f.Tools, f.Options = system, q.tools, q.TemplateOptions()
			}
			if q.tools != f.Tools {
				f.Tools = ""
			}
			if system != f.System {
				f.System = ""
			}
			if !reflect.DeepEqual(f.Options, q.TemplateOptions()) {
				f.Options = s.options
			}
		}
		frames = append(frames, f)
	}
	return frames
}

// Rows returns how many rows of the user's file the frame holds, as examples.
func (f Frame) Rows() int {
	if f.Level > 0 || f.Invented {
		return 0
	}
	return len(f.Examples) / 2
}

func (f *Frame) copy(from *framing) {
	f.Instruction, f.Reasoned, f.ChatExamples, f.Invented = from.instruction, from.reasoned, from.chatExamples, from.invented
	for _, e := range from.examples {
		f.Examples = append(f.Examples, Message{"user", e.question}, Message{"assistant", e.answer})
	}
}

// Question returns a conversation, of one turn or more, as the frame's source would ask it.
// It has prompts in each [Style], but no answer and no score.
func (f Frame) Question(turns []Message) Question {
	q := Question{Source: Source{f.Task, f.Level}, prompt: prompt{
		turns: slices.Clone(turns), tools: f.Tools, options: f.Options,
		framing: &framing{instruction: f.Instruction, reasoned: f.Reasoned, chatExamples: f.ChatExamples},
	}}
	if f.System != "" {
		q.turns = slices.Insert(q.turns, 0, Message{"system", f.System})
	}
	for i := 0; i+1 < len(f.Examples); i += 2 {
		q.framing.examples = append(q.framing.examples, example{f.Examples[i].Content, f.Examples[i+1].Content})
	}
	return q
}
