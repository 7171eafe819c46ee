// Package terminal draws text, tables and progress for people to read.
package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Text makes a peer's or a user's text safe to print. Whatever could move the cursor, set a
// colour or reorder the line is spelt out as an escape. Line breaks and tabs stay.
func Text(s string) string { return escape(s, "\n\t") }

// Line is Text for a table's cell or a log's line: it spells out line breaks and tabs too.
func Line(s string) string { return escape(s, "") }

func escape(s, keep string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case isControl(r) && !strings.ContainsRune(keep, r):
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		default:
			out.WriteRune(r)
		}
		s = s[size:]
	}
	return out.String()
}

func isControl(r rune) bool {
	return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Clip shortens s to at most width characters, marking the cut.
func Clip(s string, width int) string {
	if utf8.RuneCountInString(s) <= width {
		return s
	}
	return string([]rune(s)[:max(width-1, 0)]) + "…"
}

// Percent writes a share from 0 to 1, such as "43.5%".
func Percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }

// Bytes writes a size in decimal units, such as "8.9 GB".
func Bytes(n int64) string {
	if n < 1000 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/1000, "kMGTPE"
	for size >= 999.95 {
		size, units = size/1000, units[1:]
	}
	return fmt.Sprintf("%.1f %cB", size, units[0])
}

// Duration writes a length of time to about three digits, such as "20ms" or "3m12s".
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// Bar draws a share from 0 to 1 in width characters.
func Bar(share float64, width int) string {
	full := min(max(int(share*float64(width)), 0), width)
	return strings.Repeat("━", full) + strings.Repeat("·", width-full)
}

// Sparkline draws values from 0 to 1 in at most width characters, always with the first and last.
func Sparkline(values []float64, width int) string {
	levels := []rune("▁▂▃▄▅▆▇█")
	line := make([]rune, min(width, len(values)))
	for i := range line {
		value := values[i*(len(values)-1)/max(len(line)-1, 1)]
		line[i] = levels[min(max(int(value*float64(len(levels))), 0), len(levels)-1)]
	}
	return string(line)
}
