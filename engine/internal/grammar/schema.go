package grammar

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Limits on a schema.
const (
	maxSchemaBytes = 64 << 10
	maxDepth       = 64
	maxChoices     = 1000 // in an enum, an anyOf or a oneOf
	maxRules       = 50_000
)

// The keywords that restrict a value. Any other, such as "title", is a remark.
var (
	supported = strings.Fields(`$ref allOf anyOf oneOf enum const type properties required additionalProperties items
		prefixItems minItems maxItems minLength maxLength pattern format minimum maximum exclusiveMinimum exclusiveMaximum`)
	unsupported = strings.Fields(`not if dependentRequired dependentSchemas dependencies patternProperties propertyNames
		minProperties maxProperties unevaluatedProperties unevaluatedItems additionalItems contains uniqueItems multipleOf
		$dynamicRef $recursiveRef`)
	// These values of unsupported keywords restrict nothing. Zod writes the second for every record.
	harmless = map[string]string{"uniqueItems": "false", "propertyNames": `{"type":"string"}`}
)

var (
	// space allows one line's layout or a printer's, and no run of blanks that a model could go on with for ever.
	space = Optional(Choice(Literal(" "), Sequence(Literal("\n"), repeat(class(' ', ' ', '\t', '\t'), 0, 24))))
	comma = Sequence(Literal(","), space)
	colon = Sequence(Literal(":"), Optional(Literal(" ")))

	anyValue = func() *Rule {
		value := Choice(anyString, anyNumber, oneOf("true", "false", "null"))
		value.parts = append(value.parts, mapOf(value), enclosed("[", listOf(value, 0, unbounded), "]"))
		return value
	}()
)

func enclosed(open string, inside *Rule, end string) *Rule {
	return Sequence(Literal(open), space, inside, space, Literal(end))
}

func listOf(item *Rule, least, most int) *Rule {
	if most == 0 {
		return Sequence()
	}
	return repeat(Sequence(item, repeat(Sequence(comma, item), max(least-1, 0), max(most-1, unbounded))), min(least, 1), 1)
}

func mapOf(value *Rule) *Rule {
	return enclosed("{", listOf(Sequence(anyString, colon, value), 0, unbounded), "}")
}

// A schema is a JSON Schema's keywords.
type schema map[string]json.RawMessage

// get reads a keyword, if it is there.
func (s schema) get(keyword string, value any) error {
	if text, ok := s[keyword]; ok && json.Unmarshal(text, value) != nil {
		return fmt.Errorf("%s cannot be %.40s", keyword, text)
	}
	return nil
}

func (s schema) has(keywords ...string) bool {
	return slices.ContainsFunc(keywords, func(keyword string) bool { return s[keyword] != nil })
}

// counts reads a pair of bounds, such as minItems and maxItems.
func (s schema) counts(of string) (least, most int, err error) {
	most = unbounded
	err = cmp.Or(s.get("min"+of, &least), s.get("max"+of, &most))
	if err == nil && (least < 0 || s.has("max"+of) && most < least) {
		err = fmt.Errorf("no value is within min%s and max%s", of, of)
	}
	return least, most, err
}

// A Compiler turns schemas into rules, within limits that they share. Its zero value is ready to use.
type Compiler struct {
	root  json.RawMessage
	refs  map[string]*Rule
	parts map[string]schema // of the root, by the pointers that $ref has passed through
	depth int
	bytes int
	// A short schema can come to far more than its length: by a pattern, or by a part that is used for many properties.
	parsed, rules, work int
}

// Value returns a rule for JSON that matches a JSON Schema. An error names the keyword that it cannot keep to, and its place.
func (c *Compiler) Value(text json.RawMessage) (*Rule, error) {
	if c.bytes += len(text); c.bytes > maxSchemaBytes {
		return nil, fmt.Errorf("the request has over %d KiB of schemas", maxSchemaBytes>>10)
	}
	c.root, c.refs, c.parts = text, map[string]*Rule{}, map[string]schema{}
	r, err := c.value(text, "#")
	if err == nil && NewMachine(r, nil).start == dead {
		err = errors.New("no value matches the schema")
	}
	return r, err
}

// Object is Value for a schema that must describe an object. One that says nothing of the type is taken to,
// and none at all describes the empty object.
func (c *Compiler) Object(text json.RawMessage) (*Rule, error) {
	if len(text) == 0 || string(text) == "null" {
		return Literal("{}"), nil
	}
	var s schema
	if json.Unmarshal(text, &s) != nil || s.has("type") && string(s["type"]) != `"object"` {
		return nil, errors.New(`the schema's type must be "object"`)
	}
	if !s.has("type", "$ref", "allOf", "anyOf", "oneOf") {
		typed := schema{"type": []byte(`"object"`)}
		maps.Copy(typed, s)
		text = []byte(encode(typed))
	}
	return c.Value(text)
}

var errTooLarge = errors.New("there are too many patterns, formats, bounds and nested parts")

// A placedError says where in the schema it arose.
type placedError struct{ error }

func (c *Compiler) value(text json.RawMessage, path string) (r *Rule, err error) {
	const rulesPerValue = 4 // about
	c.depth, c.parsed, c.rules = c.depth+1, c.parsed+len(text), c.rules+rulesPerValue
	defer func() {
		c.depth--
		if _, placed := errors.AsType[placedError](err); err != nil && !placed {
			err = placedError{fmt.Errorf("at %.200q in the schema: %w", path, err)}
		}
	}()
	var s schema
	switch {
	case len(text) == 0 || string(text) == "true":
		return anyValue, nil
	case c.rules > maxRules || c.parsed > maxDepth*maxSchemaBytes:
		return nil, errTooLarge
	case c.depth > maxDepth:
		return nil, fmt.Errorf("it is nested over %d deep", maxDepth)
	case json.Unmarshal(text, &s) != nil || s == nil:
		return nil, fmt.Errorf("want an object of keywords, and got %.40s", text)
	case s.has("$id") && c.depth > 1 && path != "#":
		return nil, errors.New("$id is supported only at the top")
	}
	for _, keyword := range unsupported {
		if s.has(keyword) && spelt(s[keyword]) != harmless[keyword] {
			return nil, fmt.Errorf("%s is not supported", keyword)
		}
	}
	for _, keyword := range []string{"$ref", "allOf", "anyOf", "oneOf"} {
		if s.has(keyword) {
			return c.combined(s, keyword, path)
		}
	}
	if s.has("enum", "const") {
		return c.listed(s, path)
	}
	return c.typed(s, path)
}

// combined is for a schema that stands for others.
func (c *Compiler) combined(s schema, keyword, path string) (*Rule, error) {
	for _, other := range supported {
		if other != keyword && s.has(other) {
			return nil, fmt.Errorf("%s is not supported beside %s", other, keyword)
		}
	}
	if keyword == "$ref" {
		return c.referred(s)
	}
	var options []json.RawMessage
	switch err := s.get(keyword, &options); {
	case err != nil:
		return nil, err
	case len(options) == 0 || len(options) > maxChoices:
		return nil, fmt.Errorf("%s must list 1 to %d schemas", keyword, maxChoices)
	case keyword == "allOf" && len(options) > 1:
		return nil, errors.New("allOf is supported with one schema only")
	case keyword == "oneOf" && !c.disjoint(options):
		return nil, errors.New("oneOf is supported only for objects that a required const tells apart; use anyOf")
	}
	choice := Choice()
	for i, option := range options {
		r, err := c.value(option, fmt.Sprint(path, "/", keyword, "/", i))
		if err != nil {
			return nil, err
		}
		choice.parts = append(choice.parts, r)
	}
	return choice, nil
}

func (c *Compiler) referred(s schema) (*Rule, error) {
	ref, target, err := c.follow(s)
	if err != nil || c.refs[ref] != nil {
		return c.refs[ref], err
	}
	r := Choice() // filled in afterwards, since the target may refer to itself
	c.refs[ref] = r
	part, err := c.value(target, ref)
	r.parts = []*Rule{part}
	return r, err
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// follow returns what a schema's $ref points to.
func (c *Compiler) follow(s schema) (ref string, target json.RawMessage, err error) {
	if err := s.get("$ref", &ref); err != nil {
		return "", nil, err
	}
	pointer, err := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if err == nil && steps[0] == "#" {
		target = c.root
	}
	for i, step := range steps[1:min(len(steps), maxDepth)] {
		parent := strings.Join(steps[:i+1], "/")
		if c.parts[parent] == nil && target != nil {
			c.parts[parent], c.parsed = membersOf(target), c.parsed+len(target)
		}
		target = c.parts[parent][pointerEscapes.Replace(step)]
	}
	if target == nil || len(steps) > maxDepth {
		return "", nil, fmt.Errorf(`$ref %.80q names nothing in this schema, as "#/$defs/NAME" would`, ref)
	}
	return ref, target, nil
}

// membersOf returns an object's members or, by their indexes, an array's. Any other value has none.
func membersOf(value json.RawMessage) schema {
	var items []json.RawMessage
	members := schema{}
	if json.Unmarshal(value, &members) != nil && json.Unmarshal(value, &items) == nil {
		for i, item := range items {
			members[strconv.Itoa(i)] = item
		}
	}
	return members
}

// disjoint reports whether the options are objects that all require one property, each with a text of its own there.
func (c *Compiler) disjoint(options []json.RawMessage) bool {
	tags := map[string]map[string]bool{} // by property
	for _, option := range options {
		var s schema
		if json.Unmarshal(option, &s) == nil && s.has("$ref") {
			_, option, _ = c.follow(s)
		}
		var object struct {
			Type       string
			Required   []string
			Properties map[string]struct{ Const any }
		}
		if json.Unmarshal(option, &object) != nil || object.Type != "object" {
			return false
		}
		for name, property := range object.Properties {
			if tag, ok := property.Const.(string); ok && slices.Contains(object.Required, name) {
				if tags[name] == nil {
					tags[name] = map[string]bool{}
				}
				if tags[name][tag] = true; len(tags[name]) == len(options) {
					return true
				}
			}
		}
	}
	return false
}

// listed allows those values of an enum or a const that the schema's other keywords allow too.
func (c *Compiler) listed(s schema, path string) (*Rule, error) {
	var values []json.RawMessage
	switch err := s.get("enum", &values); {
	case err != nil:
		return nil, err
	case len(values) > maxChoices:
		return nil, fmt.Errorf("enum has over %d values", maxChoices)
	case !s.has("enum"):
		values = append(values, s["const"])
	case s.has("const"): // as Pydantic 2.7 to 2.9 write a Literal
		only := spelt(s["const"])
		values = slices.DeleteFunc(values, func(value json.RawMessage) bool { return spelt(value) != only })
	}
	others, err := c.typed(s, path)
	if err != nil {
		return nil, err
	}
	check, choice := NewMachine(others, nil), Choice()
	for _, value := range values {
		text := spelt(value)
		if allowed, err := c.allows(check, text); err != nil {
			return nil, err
		} else if allowed {
			choice.parts = append(choice.parts, Literal(text))
		}
	}
	if len(choice.parts) == 0 {
		return nil, errors.New("no value of the enum or const matches the other keywords")
	}
	return choice, nil
}

// spelt writes a value as a model would: on one line, with "é" and "<" as they are.
func spelt(value json.RawMessage) string {
	var decoded any
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	_ = decoder.Decode(&decoded) // it has been parsed once
	return encode(decoded)
}

func encode(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it came from JSON
	return strings.TrimSuffix(text.String(), "\n")
}

func (c *Compiler) typed(s schema, path string) (*Rule, error) {
	types := []string{"object", "array", "string", "number", "boolean", "null"}
	if s.has("properties") {
		types = types[:1]
	}
	var one string
	if s.has("type") && s.get("type", &one) == nil {
		types = []string{one}
	} else if err := s.get("type", &types); err != nil {
		return nil, err
	}
	slices.Sort(types)
	choice := Choice()
	for _, name := range slices.Compact(types) {
		r, err := c.ofType(s, name, path)
		if err != nil {
			return nil, err
		}
		choice.parts = append(choice.parts, r)
	}
	return choice, nil
}

func (c *Compiler) ofType(s schema, name, path string) (*Rule, error) {
	switch name {
	case "object":
		return c.object(s, path)
	case "array":
		return c.array(s, path)
	case "string":
		return c.counted(c.stringOf(s))
	case "number", "integer":
		return c.counted(numberOf(s, name == "integer"))
	case "boolean":
		return oneOf("true", "false"), nil
	case "null":
		return Literal("null"), nil
	}
	return nil, fmt.Errorf("there is no type %.40q", name)
}

// counted keeps the memory of a schema's rules bounded.
func (c *Compiler) counted(r *Rule, err error) (*Rule, error) {
	if err != nil || r == anyString || r == anyNumber {
		return r, err
	}
	if r.walk(func(*Rule) { c.rules++ }); c.rules > maxRules {
		return nil, errTooLarge
	}
	return r, nil
}
