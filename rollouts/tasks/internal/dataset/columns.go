package dataset

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"starling/rollouts/tasks/internal/table"
)

// The usual column names, the likeliest first.
var (
	promptNames = []string{"prompt", "question", "problem", "messages", "conversations", "instruction", "input", "query", "text", "sentence"}
	answerNames = []string{"reward_model.ground_truth", "answer", "final_answer", "ground_truth", "target", "label", "solution", "output", "category"}
	// A prompt may make no sense without these.
	contextNames  = []string{"choices", "options", "context", "passage", "body"}
	optionLetters = strings.Split("ABCDEFGHIJ", "")
)

// A selection says where a row's prompt and answer are.
type selection struct {
	prompt, answer *selector // a nil answer is the conversation's last message, if any
	options        string    // the column of a multiple choice's options, if the prompt has one
}

// A selector takes a value from a row: one column's, or a filled-in template.
type selector struct {
	name     string
	columns  []string
	literals []string // around the columns of a template; nil for a lone column
}

var placeholder = regexp.MustCompile(`\{\{|\}\}|\{[^{}]+\}`)

func hints(o Options) table.Hints {
	var named []string
	for _, spec := range []string{o.Prompt, o.Answer} {
		columns, _ := splitTemplate(spec)
		for _, column := range columns {
			if _, err := strconv.Atoi(column); err != nil && column != "" {
				named = append(named, foldName(column))
			}
		}
	}
	known := slices.Concat(named, promptNames, answerNames)
	return table.Hints{
		IsColumn: func(name string) bool { return slices.Contains(known, foldName(name)) },
		ByNumber: o.Prompt != "" && len(named) == 0 && (o.Answer != "" || o.Verifier == Command),
	}
}

// splitTemplate returns no literals for a spec without placeholders. "{{" and "}}" are braces.
func splitTemplate(spec string) (columns, literals []string) {
	literal, at := "", 0
	for _, m := range placeholder.FindAllStringIndex(spec, -1) {
		literal += strings.ReplaceAll(spec[at:m[0]], `\n`, "\n")
		if match := spec[m[0]:m[1]]; match == "{{" || match == "}}" {
			literal += match[:1]
		} else {
			columns, literals, literal = append(columns, match[1:len(match)-1]), append(literals, literal), ""
		}
		at = m[1]
	}
	if columns == nil {
		return []string{spec}, nil
	}
	return columns, append(literals, literal+strings.ReplaceAll(spec[at:], `\n`, "\n"))
}

// choose settles the columns, going by the first row.
func (f *File) choose(o Options, first map[string]any) (*selection, error) {
	prompt, err := f.selector("--prompt", o.Prompt, promptNames, first)
	if err != nil {
		return nil, err
	}
	if prompt == nil {
		return nil, f.noUsualColumn("prompt")
	}
	if _, n := lookUp(first, "input"); n > 0 && o.Prompt == "" && prompt.name == "instruction" {
		return nil, errors.New(`it has both an instruction and an input; say how they join, such as --prompt '{instruction}\n{input}'`)
	}
	if unused := present(contextNames, first); o.Prompt == "" && unused != nil {
		f.notef("the column %q is not in the prompt; to add it, give --prompt '{%s}\\n{%s}'", unused[0], prompt.name, unused[0])
	}
	if letters := present(optionLetters, first); o.Prompt == "" && len(letters) > 1 {
		template := "{" + prompt.name + "}"
		for _, letter := range letters {
			template += `\n` + letter + ") {" + letter + "}"
		}
		f.notef("the options are not in the prompt; to add them, give --prompt '%s'", template)
	}
	answer, err := f.selector("--answer", o.Answer, answerNames, first)
	if err != nil {
		return nil, err
	}
	f.Prompt = prompt.name
	value, _ := prompt.value(first) // the first row reports its own faults
	switch _, reply, _ := conversation(value); {
	case answer != nil:
		f.Answer = answer.name
	case reply != "":
		f.Answer = "the last assistant message"
	case o.Verifier != Command:
		return nil, f.noUsualColumn("answer")
	}
	return &selection{prompt, answer, prompt.optionsColumn()}, nil
}

func (f *File) noUsualColumn(what string) error {
	return fmt.Errorf("no column has a usual name for the %s among %s; choose one with --%[1]s, by name or by number", what, f.columnList())
}

func (f *File) columnList() string {
	const shown = 12
	list := fmt.Sprintf("%.40q", f.Columns[:min(len(f.Columns), shown)])
	if len(f.Columns) > shown {
		list += fmt.Sprintf(" and %d more", len(f.Columns)-shown)
	}
	return list
}

// selector resolves a flag, or guesses if it is empty. It returns nil if it has no guess.
func (f *File) selector(flag, spec string, usual []string, first map[string]any) (*selector, error) {
	if spec == "" {
		found := present(usual, first)
		if found == nil {
			return nil, nil
		}
		if spec = found[0]; len(found) > 1 {
			f.notef("%s is taken to be %q, not %q", flag, spec, strings.Join(found[1:], ", "))
		}
	}
	s := &selector{name: spec}
	s.columns, s.literals = splitTemplate(spec)
	for i, column := range s.columns {
		_, matches := lookUp(first, column)
		number, err := strconv.Atoi(column)
		switch {
		case err == nil && number >= 1 && number <= len(f.Columns):
			s.columns[i] = f.Columns[number-1]
		case matches == 0:
			return nil, fmt.Errorf("%s names the column %q, but the columns are %s", flag, column, f.columnList())
		case matches > 1 || slices.Contains(f.Columns, column+" "):
			return nil, fmt.Errorf("several columns are named %q; choose one by number with %s", column, flag)
		}
	}
	if s.literals == nil {
		s.name = s.columns[0]
	}
	return s, nil
}

func present(names []string, fields map[string]any) (found []string) {
	for _, name := range names {
		if _, matches := lookUp(fields, name); matches > 0 {
			found = append(found, name)
		}
	}
	return found
}

func (s *selector) value(fields map[string]any) (any, error) {
	var filled strings.Builder
	for i, column := range s.columns {
		value, matches := lookUp(fields, column)
		switch {
		case matches == 0:
			return nil, fmt.Errorf("it has no column %q; add it or remove the row", column)
		case matches > 1:
			return nil, fmt.Errorf("it has several columns named %q; keep one", column)
		case s.literals == nil:
			return value, nil
		}
		text, err := templateText(value)
		if err != nil {
			return nil, fmt.Errorf("the column %q %w", column, err)
		}
		filled.WriteString(s.literals[i] + text)
	}
	return filled.String() + s.literals[len(s.columns)], nil
}

// lookUp finds a column whatever its letter case and padding. Dots lead into objects.
func lookUp(fields map[string]any, name string) (value any, matches int) {
	if value, ok := fields[name]; ok {
		return value, 1
	}
	folded := foldName(name)
	for key, v := range fields {
		if foldName(key) == folded {
			value, matches = v, matches+1
		}
	}
	if outer, inner, dotted := strings.Cut(name, "."); matches == 0 && dotted {
		if parent, n := lookUp(fields, outer); n == 1 {
			object, _ := structured(parent).(map[string]any)
			return lookUp(object, inner)
		}
	}
	return value, matches
}

func foldName(name string) string { return strings.ReplaceAll(strings.ToLower(clean(name)), " ", "_") }
