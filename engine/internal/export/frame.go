package export

import (
	"bytes"

	"starling/engine/internal/chat"
)

// framed returns the model with its chat template as the export holds it.
func (m Model) framed() (_ Model, err error) {
	m.calls = m.Template.Spelling()
	if m.Frame == nil {
		if m.Template != nil {
			m.jinja = m.Template.Source()
		}
		return m, nil
	}
	if m.jinja, err = m.Frame.Source(m.Template, m.Tokenizer); err != nil {
		return m, err
	}
	if m.Frame.Tools != nil {
		m.Template, err = chat.AsOthersRun(m.jinja, m.Tokenizer)
	} else {
		m.lead = m.Frame.Lead
		m.Template, err = m.Frame.Under(m.Template, m.Tokenizer)
	}
	return m, err
}

// endTokens are those that end an answer. A one-line answer ends at a line break, or at two.
func (m Model) endTokens() []int32 {
	ends := m.Tokenizer.EndTokens()
	for _, lineBreak := range []string{"\n", "\n\n"} {
		for id := int32(0); m.Frame != nil && m.Frame.OneLine && int(id) < m.Tokenizer.Size(); id++ {
			if bytes.Equal(m.Tokenizer.Piece(id), []byte(lineBreak)) {
				ends = append(ends, id)
			}
		}
	}
	return ends
}
