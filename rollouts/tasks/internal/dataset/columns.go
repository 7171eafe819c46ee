package dataset

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"starling/rollouts/tasks/internal/table"
)

// A selector takes a value from a row: one column's, or a filled-in template.
type selector struct {
	name     string
	columns  []string
	literals []string // around the columns of a template; nil for a lone column
	lettered []string // the columns of a template whose lists are options
}

var placeholders = regexp.MustCompile(`\{\{|\}\}|\{[^{}]+\}`)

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
	known := slices.Concat(named, promptNames, answerNames, doubtfulNames)
	return table.Hints{
		IsColumn: func(name string) bool { return slices.Contains(known, foldName(name)) },
		Partial:  o.FirstRows > 0,
		ByNumber: o.Prompt != "" && len(named) == 0 && (o.Answer != "" || o.Verifier == Command),
	}
}

// splitTemplate returns no literals for a spec without placeholders. "{{" and "}}" are braces.
func splitTemplate(spec string) (columns, literals []string) {
	literal, at := "", 0
	for _, m := range placeholders.FindAllStringIndex(spec, -1) {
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

var plainName = regexp.MustCompile(`^\pL[\pL\pN_. -]{0,60}$`)

// placeholder names a column in a template that the user is told to type. It gives the number in place of a name
// that a shell or a template would take for something else.
func (f *File) placeholder(column string) string {
	if i := slices.Index(f.Columns, column); i >= 0 && !plainName.MatchString(column) {
		column = strconv.Itoa(i + 1)
	}
	return "{" + column + "}"
}

func (f *File) columnList() string {
	const shown = 24
	list := fmt.Sprintf("%.40q", f.Columns[:min(len(f.Columns), shown)])
	if len(f.Columns) > shown {
		list += fmt.Sprintf(" and %d more", len(f.Columns)-shown)
	}
	return list
}

// selector resolves a flag or, if that is empty, the first of the guesses. It returns nil if there is neither.
func (f *File) selector(flag, spec string, guesses []string, first map[string]any) (*selector, error) {
	if spec == "" && guesses == nil {
		return nil, nil
	} else if spec == "" {
		spec = guesses[0]
		if others := slices.DeleteFunc(guesses[1:], func(name string) bool { return strings.HasPrefix(spec, name+".") }); len(others) > 0 {
			f.Notef("%s is taken to be %q, not %q", flag, spec, strings.Join(others, ", "))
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
		text := linesOf(value)
		if slices.Contains(s.lettered, column) {
			text = letteredOr(value, text)
		} else if _, isList := value.([]any); isList {
			text = spokenOr(value, text)
		}
		filled.WriteString(s.literals[i] + text)
	}
	return filled.String() + s.literals[len(s.columns)], nil
}

// lookUp finds a column whatever its letter case and padding. Dots lead into objects, and into lists, counting from 0.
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
			return lookUp(membersOf(structured(parent)), inner)
		}
	}
	return value, matches
}

func membersOf(value any) map[string]any {
	members, _ := value.(map[string]any)
	if list, ok := value.([]any); ok {
		members = make(map[string]any, len(list))
		for i, item := range list {
			members[strconv.Itoa(i)] = item
		}
	}
	return members
}

func foldName(name string) string {
	if !isWords(name) { // most names are, and this runs for every row
		name = Clean(name)
	}
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), " ", "_")
}
