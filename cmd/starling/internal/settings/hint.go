package settings

import "strings"

// Hint ends an error about a mistyped word: with the nearest of names, written after prefix, or
// else with otherwise.
func Hint(word string, names []string, prefix, otherwise string) string {
	nearest, least := "", min(len(word)/3+1, 3)+1
	for _, name := range names {
		d := distance(word, name)
		if len(word) >= 4 && strings.HasPrefix(name, word) {
			d = min(d, 2)
		}
		if d < least {
			nearest, least = name, d
		}
	}
	if nearest == "" {
		return otherwise
	}
	return "; did you mean " + prefix + nearest + "?"
}

// distance counts the letters to insert, delete or change to turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
