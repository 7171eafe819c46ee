package dataset

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/verify"
)

// A Verifier names a way of judging completions.
type Verifier string

// The verifiers. All but Command are built in.
const (
	Number    Verifier = "number"
	Math      Verifier = "math"
	Text      Verifier = "text"
	Exact     Verifier = "exact" // a Text whose case and spacing count; never a row's own
	Choice    Verifier = "choice"
	Choices   Verifier = "choices" // several options are right together
	Regexp    Verifier = "regex"
	Countdown Verifier = "countdown"
	Command   Verifier = "command"
)

// What spreadsheets and pandas write in place of a value.
var placeholderValue = regexp.MustCompile(`^(?:#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)|NaN|<NA>)$`)

// setAnswer keeps a value's final answer. A conversation gives its closing message, and a list several answers.
func (r *Row) setAnswer(value any, verifier Verifier) error {
	if messages, ok := structured(value).([]any); ok {
		if _, reply, _ := conversation(messages); reply != "" {
			value = reply
		} else if turns := messagesOf(messages); turns != nil { // what follows the prompt, as TRL's "completion" holds it
			if value = ""; isAssistant(turns[len(turns)-1]) {
				last, _ := readTurn(messages[len(messages)-1]) // without a thought from another field
				value = last.Content
			}
		}
	}
	list := acceptedAnswers(value)
	texts, err := textsOf(list)
	if err != nil {
		return err
	}
	if texts = slices.DeleteFunc(texts, func(text string) bool { return text == "" }); len(texts) == 0 {
		return errEmpty
	}
	if _, r.typed = list[0].(json.Number); r.typed && len(texts) > 1 && verifier == Math {
		texts, r.typed = []string{"[" + strings.Join(texts, ", ") + "]"}, false
	}
	r.Answer = texts[0]
	if len(texts) > 1 {
		r.Aliases = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(texts[1:]))), func(text string) bool { return text == r.Answer })
	}
	const unclear = "is a list whose items may each be right, or only together; "
	if len(r.Aliases) > 0 && r.typed {
		return errors.New(unclear + "give --verifier math if the whole list is the answer, in its order, or else judge with --reward")
	} else if len(r.Aliases) > 0 && !slices.ContainsFunc(texts, isNoLetter) {
		return errors.New(unclear + "write it as one text, or judge with --reward")
	}
	if verifier != Regexp && strings.ContainsAny(r.Answer, `#\<`) {
		if final, ok := verify.Marked(r.Answer); ok {
			r.Answer, r.marked = final, true
		}
	}
	switch {
	case r.Answer == "":
		return errEmpty
	case verifier == "" && placeholderValue.MatchString(r.Answer):
		return fmt.Errorf("is %q, which stands for a missing value; fill it in or remove the row", r.Answer)
	}
	return nil
}

// spelledList reads a text that is a JSON list of texts. A list of bare numbers may be an interval or a vector.
func spelledList(value any) ([]any, bool) {
	list, _ := structured(value).([]any)
	return list, len(list) > 0 && !slices.ContainsFunc(list, func(item any) bool { _, isText := item.(string); return !isText })
}

// acceptedAnswers lists a value's answers. In an object, a number is a target to reach, and no answer.
func acceptedAnswers(value any) (list []any) {
	switch v := value.(type) {
	case []any:
		return v
	case map[string]any:
		for _, name := range answerFields {
			field := firstOf(v, name)
			if _, isNumber := field.(json.Number); field != nil && !isNumber {
				list, value = append(list, acceptedAnswers(field)...), nil
			}
		}
	}
	return append(list, value)
}

// setCommandAnswer keeps the whole answer, as JSON if it is no text.
func (r *Row) setCommandAnswer(value any) (err error) {
	text := value
	if list, ok := value.([]any); ok && len(list) == 1 {
		text = list[0]
	}
	if r.Answer, err = scalarText(text); err != nil {
		var encoded []byte
		encoded, err = json.Marshal(value)
		r.Answer, r.IsJSON = string(encoded), true
	}
	return err
}

func isNoLetter(answer string) bool {
	letter, ok := verify.ParseChoice(answer)
	return !ok || !strings.Contains(firstLetters, letter)
}
