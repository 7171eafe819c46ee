package sample

import (
	"strings"

	"starling/engine"
	"starling/rollouts/tasks"
)

const (
	thoughtStart = "<think>"
	thoughtEnd   = "</think>"
)

// Thinks reports whether the policy will think before it answers a question.
func (e Encoder) Thinks(q tasks.Question) bool { return e.thinking(q).Thinks }

// thinking returns what a question's prompt says of thinking: nothing, if the policy never does.
func (e Encoder) thinking(q tasks.Question) engine.ChatPrompt {
	if e.Style != tasks.Chat || !e.Policy.CanThink() {
		return engine.ChatPrompt{}
	}
	prompt, _ := e.chatPrompt(q) // Prompt reports the error
	return prompt
}

// Answer returns text that this policy did not write, such as a known answer or a peer's, as
// a sample that follows the question's prompt. It has no spans if the policy cannot write it.
func (e Encoder) Answer(q tasks.Question, text string, ended bool) Sample {
	if q.Interactive() {
		return e.episode(q, text)
	}
	return e.turn(q, text, ended)
}

// turn is Answer for one turn.
//
// With thinking off, the text loses any thought. With thinking on, a text without one
// follows an empty thought, which is not trained on: that would teach the policy not to think.
func (e Encoder) turn(q tasks.Question, text string, ended bool) Sample {
	prompt, lead := e.thinking(q), ""
	thought, opens := strings.CutPrefix(strings.TrimLeft(text, " \n"), thoughtStart)
	end := strings.LastIndex(text, thoughtEnd)
	switch {
	case e.Style != tasks.Chat || !e.Policy.CanThink():
	case !prompt.Thinks && end >= 0:
		text = strings.TrimLeft(text[end+len(thoughtEnd):], "\n")
	case !prompt.Thinks && opens:
		return Sample{}
	case !prompt.Thinks, opens && prompt.OpenThought == "":
	default:
		if prompt.OpenThought == "" {
			lead = thoughtStart + "\n"
		}
		if opens || end >= 0 {
			text, lead = lead+strings.TrimPrefix(thought, "\n"), ""
		} else {
			lead += "\n" + thoughtEnd + "\n\n"
		}
	}
	tokens := e.Completion(text, ended)
	if len(tokens) == 0 {
		return Sample{}
	}
	s := Sample{Spans: []Span{{Tokens: tokens, Trained: true}}}
	if lead != "" {
		s.Spans = append([]Span{{Tokens: e.Policy.EncodeCompletion(lead)}}, s.Spans...)
	}
	return s
}
