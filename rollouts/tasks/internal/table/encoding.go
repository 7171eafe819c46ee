package table

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\ufeff"

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\n"+byteOrderMark, "\n")

// decode returns the content as UTF-8 with "\n" for line ends, and the name of its encoding.
func decode(content []byte) (text, name string, err error) {
	name, from, err := detectEncoding(content)
	if err != nil {
		return "", "", err
	}
	if from != nil {
		if content, err = from.NewDecoder().Bytes(content); err != nil {
			return "", "", fmt.Errorf("it is not valid %s (%w); save it as UTF-8", name, err)
		}
		if at := bytes.IndexRune(content, utf8.RuneError); at >= 0 {
			return "", "", fmt.Errorf("line %d: a character is not valid %s; save the file as UTF-8", lineAt(content, at), name)
		}
	}
	if head := content[:min(len(content), 1024)]; bytes.Count(head, []byte{0})*10 > len(head) {
		return "", "", errors.New("it is not text; give JSON Lines, JSON, CSV, TSV or Parquet")
	}
	text = strings.TrimPrefix(string(content), byteOrderMark)
	if strings.Contains(text, "\r") || strings.Contains(text, byteOrderMark) { // joined files keep their marks
		text = lineEnds.Replace(lineEnds.Replace(text))
	}
	return text, name, nil
}

// detectEncoding returns a nil encoding for UTF-8.
func detectEncoding(content []byte) (string, encoding.Encoding, error) {
	starts := func(prefix string) bool { return bytes.HasPrefix(content, []byte(prefix)) }
	unmarked := len(content) >= 4 && (content[0] == 0) != (content[1] == 0) && (content[2] == 0) != (content[3] == 0)
	switch {
	case starts("\xff\xfe\x00\x00"), starts("\x00\x00\xfe\xff"):
		return "UTF-32", utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), nil
	case starts("\xff\xfe"), starts("\xfe\xff"), unmarked && content[1] == 0:
		return "UTF-16", unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), nil
	case unmarked:
		return "UTF-16", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), nil
	case utf8.Valid(content):
		return "UTF-8", nil, nil
	}
	return "Windows-1252", charmap.Windows1252, checkWestern(content)
}

// checkWestern refuses what would turn to nonsense as Windows-1252: damaged
// UTF-8, and the code pages of other scripts, in which high bytes come in runs.
func checkWestern(content []byte) error {
	firstBad, bad, inRuns, valid, run := -1, 0, 0, 0, 0
	for at := 0; at < len(content); {
		r, size := utf8.DecodeRune(content[at:])
		switch {
		case size > 1:
			valid++
		case r != utf8.RuneError:
			run = 0
		default:
			if bad++; firstBad < 0 {
				firstBad = at
			}
			if run++; run > 2 {
				inRuns++
			}
		}
		at += size
	}
	// Western text is valid UTF-8 only by rare accident, as in "É”".
	if valid*50 > bad || inRuns*5 > bad {
		return fmt.Errorf("line %d: the text is neither UTF-8 nor Windows-1252, or mixes them; save the file as UTF-8", lineAt(content, firstBad))
	}
	return nil
}

func lineAt(content []byte, offset int) int { return 1 + bytes.Count(content[:offset], []byte{'\n'}) }
