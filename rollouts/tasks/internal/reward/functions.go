package reward

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

//go:embed functions.py
var functionsHost string

// Functions returns the Args of a program that takes whole groups and sums Python
// functions written for TRL, each named as FILE.py:FUNCTION or MODULE:FUNCTION.
func Functions(names []string) ([]string, error) {
	for i, name := range names {
		if _, function := SplitFunction(name); function == "" {
			return nil, fmt.Errorf("--reward %.200q names no function: write FILE.py:FUNCTION, or give a program as --reward-command", name)
		}
		if slices.Contains(names[:i], name) {
			return nil, fmt.Errorf("--reward %q is given twice", name)
		}
	}
	return append([]string{"python3", "-c", functionsHost}, names...), nil
}

// SplitFunction returns the file or module of a function's name, and the function. Both are empty if the name is malformed.
func SplitFunction(name string) (source, function string) {
	at := strings.LastIndexByte(name, ':')
	foreign := func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	if at < 1 || at == len(name)-1 || strings.ContainsFunc(name[at+1:], foreign) {
		return "", ""
	}
	return name[:at], name[at+1:]
}
