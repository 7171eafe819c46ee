package grammar

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// object allows the properties in the schema's order. Others are allowed only if the schema names none.
func (c *Compiler) object(s schema, path string) (*Rule, error) {
	var properties schema
	var required []string
	if err := cmp.Or(s.get("properties", &properties), s.get("required", &required)); err != nil {
		return nil, err
	}
	others, names := s["additionalProperties"], keysOf(s["properties"])
	for _, name := range required {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 && string(others) != "false" && (others != nil || properties == nil) {
		value, err := c.value(others, path+"/additionalProperties")
		return mapOf(value), err
	}
	// From the last property back: what may follow once some property has been written, and while none has.
	afterSome, afterNone := Sequence(), Sequence()
	for _, name := range slices.Backward(names) {
		text, needed := properties[name], slices.Contains(required, name)
		if text == nil {
			text = others
		}
		if string(text) == "false" && !needed {
			continue
		}
		value, err := c.value(text, path+"/properties/"+name)
		if err != nil {
			return nil, err
		}
		member := Sequence(Literal(encode(name)), colon, value)
		if needed {
			afterSome, afterNone = Sequence(comma, member, afterSome), Sequence(member, afterSome)
		} else {
			afterSome, afterNone = Choice(Sequence(comma, member, afterSome), afterSome), Choice(Sequence(member, afterSome), afterNone)
		}
	}
	return enclosed("{", afterNone, "}"), nil
}

// keysOf lists a valid object's keys in their order, each once.
func keysOf(object json.RawMessage) (keys []string) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	for _, err := decoder.Token(); err == nil && decoder.More(); err = decoder.Decode(new(json.RawMessage)) {
		token, _ := decoder.Token()
		if key, _ := token.(string); !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// array allows a list of like items or, with prefixItems, a tuple of just those.
func (c *Compiler) array(s schema, path string) (*Rule, error) {
	var tuple []json.RawMessage
	least, most, err := s.counts("Items")
	if err := cmp.Or(err, s.get("prefixItems", &tuple)); err != nil {
		return nil, err
	}
	if len(tuple) == 0 {
		item, err := c.value(s["items"], path+"/items")
		return enclosed("[", listOf(item, least, most), "]"), err
	}
	if least > len(tuple) || most != unbounded && most < len(tuple) {
		return nil, errors.New("prefixItems is supported only where minItems and maxItems allow just those items")
	}
	items := Sequence()
	for i, text := range tuple {
		item, err := c.value(text, fmt.Sprint(path, "/prefixItems/", i))
		if err != nil {
			return nil, err
		}
		items.parts = append(items.parts, comma, item)
	}
	items.parts = items.parts[1:]
	return enclosed("[", items, "]"), nil
}
