package tokenizer

import (
	"unicode"

	"golang.org/x/text/unicode/norm"
)

func isLetter(r rune) bool   { return unicode.IsLetter(r) }
func isNumber(r rune) bool   { return unicode.IsNumber(r) }
func isDigit(r rune) bool    { return unicode.IsNumber(r) }
func nfc(text string) string { return norm.NFC.String(text) }
