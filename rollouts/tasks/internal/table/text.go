package table

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const byteOrderMark = "\ufeff"

var (
	errNotUTF8 = errors.New(`the text is not UTF-8; save the file as UTF-8 (in Excel, as "CSV UTF-8"), ` +
		"or convert it, as in `iconv -f WINDOWS-1252 -t UTF-8`")
	errZeroBytes = errors.New("it holds zero bytes, so it is binary, UTF-32, or UTF-16 without a byte-order mark; " +
		"give Parquet, or text saved as UTF-8")
)

// A text is a window that moves over a file, in UTF-8 and with "\n" for line ends. After fill it holds more than the
// longest row, so a parser needs no state for a row that is cut in two.
type text struct {
	rest string
	line int32 // on which rest begins

	in    *bufio.Reader // nil once the file has ended
	chunk int64         // bytes to read next
}

func newText(r io.Reader) *text {
	r = bufio.NewReaderSize(r, 64<<10) // the decoder would ask the system for 4 KiB at a time
	return &text{line: 1, in: bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop))), chunk: 4 << 10}
}

func (t *text) fill() error {
	for t.in != nil && len(t.rest) <= MaxRowBytes+1 {
		var b strings.Builder
		b.Grow(len(t.rest) + int(t.chunk) + maxLineEnd)
		b.WriteString(t.rest)
		switch _, err := io.CopyN(&b, t.in, t.chunk); err {
		case nil:
			t.finishLineEnd(&b)
		case io.EOF:
			t.in = nil
		default:
			return err
		}
		if added := b.String()[len(t.rest):]; strings.Contains(added, "\r") || strings.Contains(added, byteOrderMark) {
			t.rest += unixLineEnds(added)
		} else {
			t.rest = b.String()
		}
		t.chunk = min(4*t.chunk, 4*MaxRowBytes)
	}
	return nil
}

const maxLineEnd = len("\r\r\n" + byteOrderMark + byteOrderMark)

// finishLineEnd reads on if the chunk stops within something that unixLineEnds replaces.
func (t *text) finishLineEnd(b *strings.Builder) {
	for range maxLineEnd {
		last := b.String()[b.Len()-1]
		next, _ := t.in.Peek(1) // the next read meets the error again
		if len(next) == 0 || last != '\r' && utf8.RuneStart(next[0]) && next[0] != byteOrderMark[0] {
			return
		}
		_, _ = io.CopyN(b, t.in, 1)
	}
}

// Files that were joined keep their byte-order marks, and Python on Windows doubles a carriage return.
var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\n"+byteOrderMark, "\n")

func unixLineEnds(s string) string {
	if !strings.Contains(s, "\r\r") {
		s = strings.ReplaceAll(s, "\r\n", "\n") // the usual case, for which this is several times as fast
	}
	if strings.Contains(s, "\r") || strings.Contains(s, byteOrderMark) {
		s = lineEnds.Replace(lineEnds.Replace(s))
	}
	return s
}

// take consumes n bytes.
func (t *text) take(n int) string {
	taken := t.rest[:n]
	t.rest, t.line = t.rest[n:], t.line+int32(strings.Count(taken, "\n"))
	return taken
}

// skip consumes any of the characters, and fills the window. After it, rest is empty only at the file's end.
func (t *text) skip(characters string) error {
	for {
		if err := t.fill(); err != nil {
			return err
		}
		n := len(t.rest) - len(strings.TrimLeft(t.rest, characters))
		if n == 0 {
			return nil
		}
		t.take(n)
	}
}

// checkStart refuses what is no table, and reports whether the text is JSON.
func (t *text) checkStart() (isJSON bool, err error) {
	if err := t.skip(" \t\n"); err != nil {
		return false, err
	}
	switch start, head := strings.TrimSpace(t.rest), t.rest[:min(len(t.rest), 1024)]; {
	case strings.Count(head, "\x00")*10 > len(head):
		return false, errZeroBytes
	case start == "":
		return false, errors.New("it is empty")
	case strings.HasPrefix(start, "```"), strings.HasPrefix(start, "//"):
		return false, Place{Line: t.line}.Wrap(errors.New("this is a code fence or a comment, not data; remove it"))
	default:
		return looksLikeJSON.MatchString(start), nil
	}
}
