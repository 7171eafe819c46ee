package configure

import "strings"

// nearestName returns the name that word is most likely a slip for, or "" if none is close.
func nearestName(word string, names []string) string {
	nearest, least := "", max(len(word)/4, 1)+1
	for _, name := range names {
		d := distance(word, name)
		if len(word) >= 4 && strings.HasPrefix(name, word) {
			d = min(d, 1)
		}
		if d < least {
			nearest, least = name, d
		}
	}
	return nearest
}

// Hint ends an error about a mistyped word: with the nearest of names, written after prefix, or
// else with otherwise.
func Hint(word string, names []string, prefix, otherwise string) string {
	if nearest := nearestName(word, names); nearest != "" {
		return "; did you mean " + prefix + nearest + "?"
	}
	return otherwise
}

// distance counts the letters to insert, delete, change or swap to turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1) // d[i][j] is for a[:i] and b[:j]
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], 1+d[i-2][j-2])
				}
			}
		}
	}
	return d[len(a)][len(b)]
}
