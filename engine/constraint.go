package engine

import (
	"encoding/json"
	"fmt"

	"starling/engine/internal/grammar"
)

// A Constraint says what a completion must be: JSON that matches Schema, or one call of one of Tools.
// It has at least one of the two. A completion that runs out of room is a valid beginning.
type Constraint struct {
	Schema json.RawMessage // a JSON Schema
	Tools  []Tool
}

// A Tool is one that a [Constraint] lets the model call, in the way that [Policy.ReadTurn] reads.
type Tool struct {
	Name       string
	Parameters json.RawMessage // a JSON Schema for an object; nil if it takes no arguments
}

// machine returns an automaton for one request's completions.
func (p *Policy) machine(c Constraint) (*grammar.Machine, error) {
	var allowed []*grammar.Rule
	var schemas grammar.Compiler
	if c.Schema != nil {
		value, err := schemas.Value(c.Schema)
		if err != nil {
			return nil, err
		}
		allowed = append(allowed, value)
	}
	s := p.template.Spelling()
	for _, tool := range c.Tools {
		arguments, err := schemas.Object(tool.Parameters)
		if err != nil {
			return nil, fmt.Errorf("the parameters of the tool %.80q: %w", tool.Name, err)
		}
		name, _ := json.Marshal(tool.Name) // any string can be
		allowed = append(allowed, grammar.Sequence(grammar.Literal(s.Start+string(name)+s.Middle), arguments, grammar.Literal(s.End)))
	}
	// A base model's answer starts with a space.
	return grammar.NewMachine(grammar.Sequence(grammar.Optional(grammar.Literal(" ")), grammar.Choice(allowed...)), p.vocabulary()), nil
}

// vocabulary is sorted for the first request that needs it.
func (p *Policy) vocabulary() *grammar.Vocabulary {
	p.sortOnce.Do(func() {
		p.sorted = grammar.NewVocabulary(p.config.Vocabulary, p.tokenizer.Piece, p.tokenizer.EndTokens())
	})
	return p.sorted
}
