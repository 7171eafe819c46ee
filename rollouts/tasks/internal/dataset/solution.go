package dataset

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"starling/rollouts/tasks/internal/verify"
)

// A Solution is a row's worked solution, as the file has it. It is no part of the row's identity, and is in no copy.
type Solution struct {
	Turns []Turn // from the assistant's first turn to its last; nil if the row has only an answer
	// Repeats is how many of the prompt's last turns are among them, as in a conversation of several exchanges.
	Repeats int
	Apart   bool // the row's answer is from another column, so the two may disagree
}

var (
	// Columns that hold a worked solution beside the answer, the likeliest first.
	replyNames    = strings.Fields("completion messages conversations")
	solutionNames = slices.Concat(replyNames, strings.Fields("solution worked_solution reasoning rationale"))
	// Fields in which servers return a message's thought.
	thoughtFields = strings.Fields("reasoning_content reasoning thinking")

	emptyMark = regexp.MustCompile(`(?i)^[\s$]*(?:<answer>\s*</answer>|\\boxed\s?\{\s*\}|####)[\s$.]*$`)
)

// chooseSolution finds the column of worked solutions, if there is one beside the prompt's and the answer's.
func (f *File) chooseSolution(s *selection, first map[string]any) {
	used := s.prompt.columns
	if s.answer != nil {
		used = slices.Concat(used, s.answer.columns)
	}
	for _, name := range present(solutionNames, first) {
		if !slices.ContainsFunc(used, func(column string) bool { return foldName(column) == name }) {
			s.solution = name
			break
		}
	}
	f.Replies = s.answer == nil || slices.Contains(replyNames, foldName(s.answer.name))
}

// readSolution takes the first worked solution that a row has: in its answer's column, at the end of its
// conversation, or in a column of its own.
func (f *File) readSolution(r *Row, fields map[string]any) {
	s := f.selection
	if s.prompt == nil || s.puzzle {
		return
	}
	if s.answer != nil {
		value, _ := s.answer.value(fields)
		if text, _ := value.(string); r.setConversation(value) || (f.Replies || r.showsWork(text)) && r.setText(text) {
			return
		}
	}
	r.Solution.Apart = s.answer != nil
	if value, _ := s.prompt.value(fields); s.isChat {
		if alone := s.answer == nil && s.solution == ""; (alone || endsWithReply(messagesOf(value))) && r.setConversation(value) {
			return
		}
	}
	if s.solution == "" {
		return
	}
	value := firstOf(fields, s.solution)
	if text, _ := value.(string); !r.setConversation(value) && Clean(text) != r.Answer {
		r.setText(text)
	}
}

// showsWork reports whether an answer's cell holds a thought, or more than the mark around its final answer.
func (r *Row) showsWork(text string) bool {
	if r.marked && text != "" && text[0] < utf8.RuneSelf && unicode.IsLetter(rune(text[0])) { // words come before the mark
		return true
	}
	if !strings.ContainsAny(text, `#\<[`) {
		return false
	}
	final, marked := verify.Marked(text)
	return marked && !emptyMark.MatchString(strings.Replace(text, final, "", 1)) || verify.AfterThought(text) != text
}

func (r *Row) setText(text string) bool {
	if text = Clean(text); text != "" {
		r.Solution.Turns = []Turn{{"assistant", text}}
	}
	return text != ""
}

// setConversation takes a list of messages that is a whole conversation, or only what follows the prompt.
func (r *Row) setConversation(value any) bool {
	turns := messagesOf(value)
	for len(turns) > 0 && !endsWithReply(turns) {
		turns = turns[:len(turns)-1]
	}
	if len(turns) > 0 && isAssistant(turns[0]) && turns[0] != r.Turns[0] {
		r.Solution.Turns = turns
	} else if first := firstReply(turns); first < len(turns) {
		r.Solution.Turns, r.Solution.Repeats = turns[first:], len(r.Turns)-firstReply(r.Turns)
	}
	return r.Solution.Turns != nil
}

// firstReply returns the place of the assistant's first turn, or the number of turns. A greeting before
// the user has spoken replies to nothing, and does not count.
func firstReply(turns []Turn) int {
	asked := false
	for i, turn := range turns {
		if asked = asked || turn.Role == "user"; asked && isAssistant(turn) {
			return i
		}
	}
	return len(turns)
}

// messagesOf reads a list of messages with their thoughts. It returns nil for anything else.
func messagesOf(value any) (turns []Turn) {
	list, _ := structured(value).([]any)
	if isNestedChat(list) && len(list) == 1 {
		list = list[0].([]any)
	}
	for _, item := range list {
		at := len(turns)
		var err error
		if turns, err = appendMessage(turns, item); err != nil {
			return nil
		}
		for _, field := range thoughtFields {
			if thought, _ := item.(map[string]any)[field].(string); Clean(thought) != "" && isAssistant(turns[at]) {
				turns[at].Content = "<think>\n" + Clean(thought) + "\n</think>\n\n" + turns[at].Content
				break
			}
		}
	}
	return turns
}

func isAssistant(t Turn) bool { return t.Role == "assistant" }

func endsWithReply(turns []Turn) bool {
	last := len(turns) - 1
	return last >= 0 && (turns[last].Role == "tool_call" || isAssistant(turns[last]) && turns[last].Content != "")
}

// callsTool reports whether a value is a conversation in which the assistant calls a tool.
func callsTool(value any) bool { return slices.ContainsFunc(messagesOf(value), isCall) }

func isCall(t Turn) bool { return t.Role == "tool_call" }

// SolutionSummary is what is known of all the rows' worked solutions together.
type SolutionSummary struct {
	Rows       int  // that have one
	Unanswered int  // that have nothing else
	Longest    int  // of the assistant's turns, in bytes
	Thoughts   bool // some turn has one
}

func (s *SolutionSummary) add(r *Row) {
	s.Rows, s.Unanswered = s.Rows+int(bit(r.Solution.Turns != nil)), s.Unanswered+int(bit(r.Unanswered))
	for _, turn := range r.Solution.Turns {
		if isAssistant(turn) || isCall(turn) {
			s.Longest = max(s.Longest, len(turn.Content))
			s.Thoughts = s.Thoughts || strings.Contains(turn.Content, "</think>")
		}
	}
}
