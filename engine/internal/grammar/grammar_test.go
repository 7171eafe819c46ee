package grammar

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func compiled(t testing.TB, schema string) *Rule {
	t.Helper()
	r, err := new(Compiler).Value([]byte(schema))
	if err != nil {
		t.Fatalf("%s: %v", schema, err)
	}
	return r
}

func (r *Rule) allows(text []byte) bool {
	m := NewMachine(r, nil)
	s, _ := m.Read(m.start, text)
	return s.complete
}

const tree = `{"$ref": "#/$defs/a~1b", "$defs": {"a/b": {"properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/a~1b"}}}}}}`

func TestARuleAllowsOnlyWhatItsSchemaDoes(t *testing.T) {
	const cat, dog = `{"type": "object", "properties": {"is": {"const": "cat"}}, "required": ["is"]}`,
		`{"type": "object", "properties": {"is": {"const": "dog"}}, "required": ["is"]}`
	for _, c := range []struct{ schema, allowed, barred string }{
		{`{}`, `[1,{"a": null}]|-0.5e3|"\u00e9"`, `01|[1,]|"\ud800"|"` + "\xff" + `"|"` + "\n" + `"|{a:1}`},
		{`{"properties": {"b": {"type": "null"}, "a": true, "c": {}, "d": false}, "required": ["a"]}`,
			`{"a":1}|{"b":null, "a":1,"c":2}|{` + "\n  " + `"a": 1` + "\n}", `{}|{"b":1,"a":1}|{"a":1,}|{,"a":1}|{"a":1,"d":1}|{"a":1,"z":1}`},
		{`{"type": "object", "additionalProperties": {"type": "boolean"}}`, `{}|{"x":true,"y":false}`, `{"x":1}`},
		{`{"type": "object", "additionalProperties": false}`, `{}`, `{"x":1}`},
		{`{"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 3}`, `[1,2]|[1, 2, -3]`, `[]|[1]|[1,2,3,4]|[1,2.5]`},
		{`{"type": "array", "maxItems": 1}`, `[]|[1]`, `[1,2]`},
		{`{"type": "array", "prefixItems": [{"type": "null"}, {"type": "string"}]}`, `[null,""]`, `["",null]`},
		{`{"type": ["string", "null"], "minLength": 2, "maxLength": 3}`, `null|"é\n"|"日本語"`, `"é"|"abcd"|1`},
		{`{"type": "string", "enum": ["a<", "\u00e9", 1, "long"], "maxLength": 2}`, `"a<"|"é"`, `1|"long"|"b"`},
		{`{"type": "string", "pattern": "^[Aa]\\d{2}\"(x|yz)+$"}`, `"a12\"xyz"|"A00\"x"`, `"a1\"x"|"a12"x"|"a12\""`},
		{`{"type": "string", "format": "date"}`, `"2024-02-29"|"1999-12-31"`, `"2023-02-29"|"1900-02-29"|"2024-04-31"|"2024-13-01"`},
		{`{"type": "string", "pattern": "^SKU-"}`, `"SKU-"|"SKU-12"`, `"xSKU-1"|"SKU"`},
		{`{"type": "string", "pattern": "\\.pdf$"}`, `"a.pdf"`, `"a.pdfs"`},
		{`{"type": "string", "pattern": "@"}`, `"a@b"`, `"ab"`},
		{`{"type": "string", "pattern": "^\\S+$"}`, `"Việt€—，🙂"`, "\"a b\"|\"a\u2003\"|\"\ufeff\""},
		{`{"type": "string", "pattern": "^[a-zé]+$", "minLength": 2, "maxLength": 3}`, `"ab"|"ééé"`, `"é"|"abcd"|"a1"`},
		{`{"type": "string", "pattern": "^(a|bcd){2}$", "minLength": 3, "maxLength": 5}`, `"abcd"`, `"aa"|"bcdbcd"`},
		{`{"type": "string", "pattern": "^.+$", "maxLength": 100}`, `"a é"`, `""|"` + strings.Repeat("a", 101) + `"`},
		{`{"type": "string", "format": "date", "pattern": "^20"}`, `"2024-02-29"`, `"1999-12-31"|"2023-02-29"|"20"`},
		{`{"type": "string", "format": "uri", "minLength": 1, "maxLength": 2083}`, `"https://example.org/a"`, `"a"`},
		{`{"type": "string", "format": "email", "maxLength": 254}`, `"a@example.org"`, `"a"`},
		{`{"const": "a", "enum": ["a", "b"]}`, `"a"`, `"b"`},
		{`{"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {"type": "null"}}`, `{"x":null}`, `{"x":1}`},
		{`{"type": "array", "prefixItems": [{"type": "null"}, {"$ref": "#/prefixItems/0"}]}`, `[null,null]`, `[null,1]`},
		{`{"type": "number", "exclusiveMinimum": 0, "maximum": 1}`, `1|1.0|0.5|0.000000001`, `0|0.0|1.01|-0.5|1.|2|.5`},
		{`{"anyOf": [{"const": 1}, {"const": 12}]}`, `1|12`, `2|123`},
		{`{"oneOf": [` + cat + `,` + dog + `]}`, `{"is":"cat"}|{"is": "dog"}`, `{"is":"cow"}`},
		{tree, `{"kids":[{},{"kids":[{}]}]}`, `{"kids":[1]}`},
	} {
		r := compiled(t, c.schema)
		for texts, want := range map[string]bool{c.allowed: true, c.barred: false} {
			for text := range strings.SplitSeq(texts, "|") {
				if r.allows([]byte(text)) != want {
					t.Errorf("%s: %s is allowed: %t", c.schema, text, !want)
				}
			}
		}
	}
}

func TestBoundsOnNumbersAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		low := random.IntN(2400) - 1200 // hundredths
		high := low + 101 + random.IntN(1200)
		bounds := fmt.Sprintf(`"minimum": %.2f, "exclusiveMaximum": %.2f}`, float64(low)/100, float64(high)/100)
		numbers, integers := NewMachine(compiled(t, `{"type": "number", `+bounds), nil), NewMachine(compiled(t, `{"type": "integer", `+bounds), nil)
		for n := -2600; n <= 2600; n++ {
			for m, want := range map[*Machine]bool{numbers: true, integers: n%100 == 0} {
				s, _ := m.Read(m.start, fmt.Append(nil, float64(n)/100))
				if s.complete != (want && low <= n && n < high) {
					t.Fatalf("%s: %v is allowed: %t", bounds, float64(n)/100, s.complete)
				}
			}
		}
	}
}

func TestWhatCannotBeKeptToIsRefusedByName(t *testing.T) {
	many := func(item string, n int) string { return strings.Repeat(item+",", n-1) + item }
	for schema, want := range map[string]string{
		`{"properties": {"a": {"type": "array", "uniqueItems": true}}}`: `at "#/properties/a" in the schema: uniqueItems`,
		`{"type": "integer", "multipleOf": 2}`:                          "multipleOf",
		`{"oneOf": [{"type": "integer"}, {"type": "number"}]}`:          "oneOf",
		`{"anyOf": [{}], "maxLength": 1}`:                               "maxLength is not supported beside anyOf",
		`{"type": "string", "pattern": "(?=a)"}`:                        "pattern",
		`{"type": "string", "pattern": "a^b"}`:                          "pattern",
		`{"type": "string", "format": "colour"}`:                        `format "colour"`,
		`{"type": "integer", "minimum": 1.2, "maximum": 1.8}`:           "minimum and maximum",
		`{"type": "integer", "minimum": 1e-99999999}`:                   "minimum must be a number",
		`{"$ref": "other.json"}`:                                        "$ref",
		`{"$ref": "#"}`:                                                 "no value matches",
		`{"propertyNames": {"maxLength": 1}}`:                           "propertyNames",
		`{"type": "string", "pattern": "^a{3}$", "maxLength": 2}`:       "no text",
		`{"pattern": "a[ab]{30}$", "maxLength": 99}`:                    "this mix of pattern",
		`{"type": "text"}`:                                              `no type "text"`,

		`{"title": "` + strings.Repeat("x", maxSchemaBytes) + `"}`:                   "over 64 KiB",
		`{"enum": [` + many("1", maxChoices+1) + `]}`:                                "over 1000 values",
		`{"pattern": "` + strings.Repeat("x", maxPatternBytes+1) + `"}`:              "over 1024 bytes",
		`{"anyOf": [` + many(`{"format": "date-time"}`, maxChoices) + `]}`:           "too many patterns",
		strings.Repeat(`{"items":`, maxDepth) + "{}" + strings.Repeat(`}`, maxDepth): "nested over 64",

		`{"pattern": "^(a?){1000}a*$", "const": "` + strings.Repeat("a", 1000) + `"}`: "too many patterns",

		strings.Repeat(`{"required": ["a", "b"], "additionalProperties":`, 40) + "{}" + strings.Repeat(`}`, 40): "too many",
	} {
		if _, err := new(Compiler).Value([]byte(schema)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%.80s: got %v, want %s", schema, err, want)
		}
	}
}

// words are the bytes, an end token, and some tokens that span the parts of a rule.
var words = func() (words [][]byte) {
	for b := range 256 {
		words = append(words, []byte{byte(b)})
	}
	for _, word := range []string{"", `{"`, `":`, `",`, `"}`, `"]`, "kids", "12", "123", "é", "\xe6\x97", ` "`, "ab", "ab", "abc", `\"`} {
		words = append(words, []byte(word))
	}
	return words
}()

const endToken = 256

var vocabulary = NewVocabulary(len(words), func(id int32) []byte { return words[id] }, []int32{endToken})

// draw returns a random text that the masks allow, or nil if it has not ended soon. It checks each mask against Read.
func draw(t testing.TB, m *Machine, random *rand.Rand) (text []byte) {
	for s := m.Start(); len(text) < 120; {
		logits := make([]float32, len(words))
		if !m.Mask(s, logits) {
			return nil
		}
		var allowed []int
		for id, word := range words {
			_, readable := m.Read(s, word)
			if math.IsInf(float64(logits[id]), -1) {
				if readable && len(word) > 0 {
					t.Fatalf("after %q, %q is masked", text, word)
				}
			} else if allowed = append(allowed, id); !readable {
				t.Fatalf("after %q, %q is not masked", text, word)
			}
		}
		id := allowed[random.IntN(len(allowed))]
		if slices.Contains(allowed, '"') && random.IntN(6) == 0 {
			id = '"'
		}
		if id == endToken {
			return text
		}
		s, _ = m.Read(s, words[id])
		text = append(text, words[id]...)
	}
	return nil
}

func TestDrawnTextsMatchTheirPatternsThoughTheCacheIsEmptied(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, pattern := range []string{`^[^a-z]{3}\S\\.$`, `^(a?b*)*[é-ü日-本]{2}$`, `^\p{L}+\s\w$`, "^" + formats["date-time"] + "$", "^" + formats["email"] + "$"} {
		m, ended := NewMachine(compiled(t, `{"type": "string", "pattern": `+encode(pattern)+`}`), vocabulary), 0
		for i := range 30 {
			m.cached += i % 3 * cacheBytes / 2
			var value string
			if text := draw(t, m, random); text != nil {
				if ended++; json.Unmarshal(text, &value) != nil || !utf8.Valid(text) || !regexp.MustCompile(pattern).MatchString(value) {
					t.Errorf("%s: drew %q", pattern, text)
				}
			}
		}
		if ended < 10 {
			t.Errorf("%s: only %d texts ended", pattern, ended)
		}
	}
}

func TestTwoRulesTogetherBeginNoTextThatCannotEnd(t *testing.T) {
	m := NewMachine(compiled(t, `{"type": "string", "pattern": "^[a-z]+@$", "maxLength": 3}`), nil)
	if _, ok := m.Read(m.start, []byte(`"abc`)); ok {
		t.Error("there is no room left for the @")
	}
}

func TestTheWorkForOneMaskIsBounded(t *testing.T) {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	word := func(id int32) []byte { return append([]byte(strings.Repeat("a", int(id)/26)), letters[id%26]) }
	m := NewMachine(compiled(t, `{"type": "string", "pattern": "^([a-z]?){1000}`+letters+`$"}`), NewVocabulary(26*40, word, nil))
	s, _ := m.Read(m.start, []byte(`"`))
	if !m.Mask(s, make([]float32, 26*40)) || m.work > mostWork+30*mostFrames {
		t.Errorf("no token is allowed, or %d frames were opened", m.work)
	}
}

func FuzzSchema(f *testing.F) {
	f.Add(tree)
	f.Add(`{"pattern": "^1", "format": "ipv4", "maxLength": 9}`)
	f.Add(`{"anyOf": [{"type": "number", "minimum": -2.5}, {"enum": [[1], "a"]}, {"pattern": "a+", "prefixItems": [true]}]}`)
	f.Fuzz(func(t *testing.T, schema string) {
		if r, err := new(Compiler).Value([]byte(schema)); err == nil {
			if text := draw(t, NewMachine(r, vocabulary), rand.New(rand.NewPCG(1, 1))); text != nil && !json.Valid(text) {
				t.Errorf("%s: drew %q", schema, text)
			}
		}
	})
}
