package dataset

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"starling/rollouts/tasks/internal/table"
)

var errEmpty = errors.New("is empty; fill it in or remove the row")

var roles = map[string]string{
	"system": "system", "developer": "system", "user": "user", "human": "user", "assistant": "assistant", "gpt": "assistant",
	"tool": "tool", "function": "tool", "ipython": "tool", "observation": "tool", "tool_response": "tool",
	"tool_call": "tool_call", "function_call": "tool_call",
}

// conversation reads a row's prompt.
func (s *selector) conversation(fields map[string]any) (turns []Turn, reply string, err error) {
	value, err := s.value(fields)
	if err != nil {
		return nil, "", err
	}
	if turns, reply, err = conversation(value); err != nil {
		return nil, "", fmt.Errorf("the prompt (%s) %w", s.name, err)
	}
	return turns, reply, nil
}

// addContext completes a prompt with what it is about.
func (r *Row) addContext(s *selection, fields map[string]any) error {
	for _, column := range []string{s.input, s.context} {
		if column == "" {
			continue
		}
		value := firstOf(fields, column)
		_, isObject := value.(map[string]any)
		switch text := letteredOr(value, linesOf(value)); {
		case isObject:
			_, err := scalarText(value)
			return fmt.Errorf("the column %q %w", column, err)
		case column == s.input && text != "":
			r.Turns[0].Content += "\n" + text
		case !strings.Contains(r.Turns[0].Content, text):
			r.Stem, r.Turns[0].Content = r.Turns[0].Content, text+"\n"+r.Turns[0].Content
		}
	}
	return nil
}

// conversation reads a prompt: a string or a list of chat messages. A closing
// message of the assistant's is the reply, and no part of the prompt.
func conversation(value any) (turns []Turn, reply string, err error) {
	list, isChat := chatOf(value)
	if !isChat {
		text, err := scalarText(value)
		if err == nil && text == "" {
			err = errEmpty
		}
		return []Turn{{"user", text}}, "", err
	}
	if isNestedChat(list) && len(list) == 1 {
		list = list[0].([]any)
	} else if isNestedChat(list) {
		return nil, "", fmt.Errorf("is a list of %d lists of messages, not one conversation; choose one, as in --prompt COLUMN.0", len(list))
	}
	for i, item := range list {
		if turns, err = appendMessage(turns, item); err != nil {
			return nil, "", fmt.Errorf("is a list whose message %d %w", i+1, err)
		}
	}
	for len(turns) > 0 && turns[len(turns)-1].Role == "tool_call" { // a reply that calls a tool is no answer to compare with
		turns = turns[:len(turns)-1]
		if last := &turns[len(turns)-1]; last.Role == "assistant" {
			last.Content = ""
		}
	}
	if last := len(turns) - 1; last >= 0 && turns[last].Role == "assistant" {
		turns, reply = turns[:last], turns[last].Content
	}
	if last := len(turns) - 1; last < 0 || turns[last].Role != "tool" && (turns[last].Role != "user" || turns[last].Content == "") {
		return nil, "", errors.New("does not end with a message from the user or a tool")
	}
	return turns, reply, nil
}

// chatOf returns a prompt that is a list, or a text that spells a list of messages. A text such as "[1, 2]" is neither.
func chatOf(value any) (list []any, ok bool) {
	if list, ok = value.([]any); ok {
		return list, true
	} else if list, _ = structured(value).([]any); len(list) == 0 {
		return nil, false
	}
	_, err := readTurn(list[0])
	return list, err == nil || isNestedChat(list)
}

var chatMLTurn = regexp.MustCompile(`(?s)^<\|im_start\|>(system|user|assistant)\n(.*?)<\|im_end\|>\s*`)

// unwrapChatML takes the messages out of a prompt that was saved with Qwen's template already applied, as many for verl are.
// The model's own template would wrap it a second time. The start of the assistant's turn is dropped.
func (r *Row) unwrapChatML() {
	if len(r.Turns) > 1 || !strings.HasPrefix(r.question(), "<|im_start|>") {
		return
	}
	var turns []Turn
	rest := r.question()
	for m := chatMLTurn.FindStringSubmatch(rest); m != nil; m = chatMLTurn.FindStringSubmatch(rest) {
		turns, rest = append(turns, Turn{m[1], strings.TrimSpace(m[2])}), rest[len(m[0]):]
	}
	if len(turns) > 0 && turns[len(turns)-1].Role == "user" && (rest == "" || strings.HasPrefix(rest, "<|im_start|>assistant")) {
		r.Stem, r.Turns = r.question(), turns
	}
}

func firstItem(value any) any {
	if list, _ := value.([]any); len(list) > 0 {
		return list[0]
	}
	return nil
}

func isNestedChat(list []any) bool {
	_, err := readTurn(firstItem(firstItem(list)))
	return err == nil
}

func readTurn(item any) (Turn, error) {
	message, isObject := item.(map[string]any)
	if !isObject {
		return Turn{}, errors.New(`is no object with a "role"; for the items as lines of text, give --prompt '{COLUMN}'`)
	}
	name, _ := firstOf(message, "role", "from").(string)
	role := roles[foldName(name)]
	if role == "" {
		return Turn{}, fmt.Errorf(`has the "role" %.40q, not system, user, assistant or tool; remove the rows with such messages`, name)
	}
	content := firstOf(message, "content", "value")
	if content == nil && message["tool_calls"] != nil {
		content = ""
	}
	if _, isText := content.(string); !isText && !isTextParts(content) && strings.HasPrefix(role, "tool") {
		content = spell(content)
	}
	parts, isList := content.([]any)
	if !isList {
		parts = []any{map[string]any{"text": content}}
	}
	var text strings.Builder
	for _, part := range parts {
		object, _ := part.(map[string]any)
		piece, ok := object["text"].(string)
		if !ok {
			return Turn{}, errors.New(`has a "content" that is not text`)
		}
		text.WriteString(piece)
	}
	return Turn{role, Clean(text.String())}, nil
}

func firstOf(object map[string]any, names ...string) any {
	for _, name := range names {
		if value, matches := lookUp(object, name); matches == 1 {
			return value
		}
	}
	return nil
}

// structured decodes a string that holds JSON, as a CSV cell must to hold a list or an object.
func structured(value any) any {
	if text, ok := value.(string); ok && (strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{")) {
		if decoded, err := table.DecodeJSON(text); err == nil {
			return decoded
		}
	}
	return value
}

func scalarText(value any) (string, error) {
	switch v := value.(type) {
	case nil:
		return "", nil
	case string:
		return Clean(v), nil
	case json.Number:
		if canonical, ok := canonicalNumber(v.String()); ok {
			return canonical, nil
		}
		return v.String(), nil
	case bool:
		return strconv.FormatBool(v), nil
	}
	if object, ok := value.(map[string]any); ok {
		return "", fmt.Errorf("is an object, not text; name one of its fields %.40q as column.field", slices.Sorted(maps.Keys(object)))
	}
	return "", errors.New("is a list, not text")
}

var wholeWithPoint = regexp.MustCompile(`^(-?\d+)\.0+$`)

// linesOf writes a value for a template: 51.0 as 51, a list one item a line, and anything deeper as JSON.
func linesOf(value any) string {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	lines := make([]string, len(list))
	for i, item := range list {
		text, err := scalarText(item)
		if lines[i] = text; err != nil {
			lines[i] = Clean(spell(item))
		} else if strings.HasSuffix(text, "0") {
			lines[i] = wholeWithPoint.ReplaceAllString(text, "$1")
		}
	}
	return strings.Join(lines, "\n")
}

// letteredOr writes a list, or an object such as {"text": […]}, as lettered options. Of other values it returns the text given.
func letteredOr(value any, text string) string {
	if _, err := scalarText(value); err == nil {
		return text
	}
	list, isList := value.([]any)
	if texts, err := textsOf(list); isList && err == nil && len(texts) <= maxOptions {
		return lettered(texts)
	}
	if o, _ := readOptions([]string{"options"}, map[string]any{"options": value}, ""); o != nil && len(o.texts) <= maxOptions {
		return lettered(o.texts)
	}
	return text
}

// spokenOr writes a conversation as the texts of its prompt's messages. Of other values it returns the text given.
func spokenOr(value any, text string) string {
	turns, _, err := conversation(value)
	if err != nil {
		return text
	}
	return joinTurns(turns)
}

func joinTurns(turns []Turn) string {
	var texts []string
	for _, turn := range turns {
		texts = append(texts, turn.Content)
	}
	return strings.Join(texts, "\n")
}

func textsOf(list []any) (texts []string, err error) {
	texts = make([]string, len(list))
	for i := 0; i < len(list) && err == nil; i++ {
		texts[i], err = scalarText(list[i])
	}
	return texts, err
}
