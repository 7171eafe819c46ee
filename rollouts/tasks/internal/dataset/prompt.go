package dataset

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"starling/rollouts/tasks/internal/table"
)

var errEmpty = errors.New("is empty; fill it in or remove the row")

var roles = map[string]string{
	"system": "system", "developer": "system", "user": "user", "human": "user", "assistant": "assistant", "gpt": "assistant",
}

// conversation reads a prompt: a string or a list of chat messages. A closing
// message of the assistant's is the reply, and no part of the prompt.
func conversation(value any) (turns []Turn, reply string, err error) {
	list, isList := value.([]any)
	if inner, ok := structured(value).([]any); ok && !isList && len(inner) > 0 {
		if _, err := readTurn(inner[0]); err == nil {
			list, isList = inner, true
		}
	}
	if !isList {
		text, err := scalarText(value)
		if err == nil && text == "" {
			err = errEmpty
		}
		return []Turn{{"user", text}}, "", err
	}
	for i, item := range list {
		turn, err := readTurn(item)
		if err != nil {
			return nil, "", fmt.Errorf("is a list whose message %d %w", i+1, err)
		}
		turns = append(turns, turn)
	}
	if last := len(turns) - 1; last >= 0 && turns[last].Role == "assistant" {
		turns, reply = turns[:last], turns[last].Content
	}
	if last := len(turns) - 1; last < 0 || turns[last].Role != "user" || turns[last].Content == "" {
		return nil, "", errors.New("does not end with a message from the user")
	}
	return turns, reply, nil
}

func readTurn(item any) (Turn, error) {
	message, _ := item.(map[string]any)
	name, _ := firstOf(message, "role", "from").(string)
	role := roles[foldName(name)]
	if role == "" {
		return Turn{}, errors.New(`has no "role" of system, user or assistant`)
	}
	content := firstOf(message, "content", "value")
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
	return Turn{role, clean(text.String())}, nil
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
		return clean(v), nil
	case json.Number:
		if canonical, ok := canonicalNumber(v.String()); ok {
			return canonical, nil
		}
		return v.String(), nil
	case bool:
		return strconv.FormatBool(v), nil
	}
	return "", errors.New("is a list or an object, not text; name a field inside it as column.field")
}

var wholeWithPoint = regexp.MustCompile(`^(-?\d+)\.0+$`)

// templateText writes 51.0 as 51, and a list as lettered options, one a line.
func templateText(value any) (string, error) {
	list, ok := value.([]any)
	if !ok || len(list) > 26 {
		text, err := scalarText(value)
		return wholeWithPoint.ReplaceAllString(text, "$1"), err
	}
	lines := make([]string, len(list))
	for i, item := range list {
		text, err := scalarText(item)
		if err != nil {
			return "", err
		}
		lines[i] = fmt.Sprintf("%c) %s", 'A'+i, text)
	}
	return strings.Join(lines, "\n"), nil
}
