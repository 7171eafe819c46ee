package export

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// llama.cpp's kinds of token.
const (
	tokenNormal      = 1
	tokenControl     = 3
	tokenUserDefined = 4
	tokenUnused      = 5
)

// createGGUF writes the model for llama.cpp, and a Modelfile for Ollama beside it.
func (m Model) createGGUF(path string) error {
	modelfile := filepath.Join(filepath.Dir(path), "Modelfile")
	if exists(modelfile) { // another model's
		modelfile = strings.TrimSuffix(path, ".gguf") + ".Modelfile"
	}
	for _, taken := range []string{path, modelfile} {
		if exists(taken) {
			return errTaken(taken)
		}
	}
	recipe, err := m.modelfile(filepath.Base(path))
	if err != nil {
		return err
	}
	metadata := append(m.architectureFields(), m.tokenizerFields()...)
	err = create(path, func(draft string) error {
		return writeFile(draft, func(w io.Writer) error { return writeGGUF(w, metadata, m.ggufTensors()) })
	})
	if err != nil {
		return err
	}
	return os.WriteFile(modelfile, []byte(recipe), 0o666)
}

// architectureFields relies on llama.cpp having transformers' names for the four families.
func (m Model) architectureFields() []field {
	c := m.Config
	fields := []field{
		{"general.architecture", c.Family},
		{"general.name", filepath.Base(m.Name)},
		{"general.file_type", ggufF32},
	}
	add := func(key string, value any) { fields = append(fields, field{c.Family + "." + key, value}) }
	add("vocab_size", c.Vocabulary)
	add("context_length", c.Context)
	add("embedding_length", c.Width)
	add("feed_forward_length", c.Hidden)
	add("block_count", c.Layers)
	add("attention.head_count", c.Heads.Query)
	add("attention.head_count_kv", c.Heads.KV)
	add("attention.key_length", c.Heads.Size)
	add("attention.value_length", c.Heads.Size)
	if c.LayerNorm {
		add("attention.layer_norm_epsilon", c.Epsilon)
	} else {
		add("attention.layer_norm_rms_epsilon", c.Epsilon)
	}
	if c.RopeTheta > 0 {
		add("rope.freq_base", float32(c.RopeTheta))
		add("rope.dimension_count", c.Heads.Size)
	}
	return fields
}

func (m Model) tokenizerFields() []field {
	d := m.Tokenizer.Definition()
	// llama.cpp wants a token for each row of the embedding, and no more.
	tokens, kinds := make([]string, m.Config.Vocabulary), make([]int32, m.Config.Vocabulary)
	set := func(id int32, text string, kind int32) {
		if int(id) < len(tokens) {
			tokens[id], kinds[id] = text, kind
		}
	}
	for id := range int32(len(tokens)) {
		set(id, fmt.Sprintf("[PAD%d]", id), tokenUnused)
	}
	for text, id := range d.Vocabulary {
		set(id, text, tokenNormal)
	}
	for _, token := range d.Added {
		if token.Control {
			set(token.ID, token.Content, tokenControl)
		} else {
			set(token.ID, token.Content, tokenUserDefined)
		}
	}
	merges := make([]string, len(d.Merges))
	for i, pair := range d.Merges {
		merges[i] = pair[0] + " " + pair[1]
	}

	ends, starts := m.Tokenizer.EndTokens(), m.Tokenizer.StartTokens()
	start, named := d.ID(d.Named["bos_token"])
	if len(starts) > 0 {
		start = starts[0]
	} else if !named {
		start = ends[0] // llama.cpp's default is token 11, whatever that is
	}
	fields := []field{
		{"tokenizer.ggml.model", "gpt2"},
		{"tokenizer.ggml.pre", string(d.Style)},
		{"tokenizer.ggml.tokens", tokens},
		{"tokenizer.ggml.token_type", kinds},
		{"tokenizer.ggml.merges", merges},
		{"tokenizer.ggml.bos_token_id", start},
		{"tokenizer.ggml.add_bos_token", len(starts) > 0},
	}
	for i, role := range []string{"eos", "eot", "eom"} { // generation stops at any of the three
		if i < len(ends) {
			fields = append(fields, field{"tokenizer.ggml." + role + "_token_id", ends[i]})
		}
	}
	if m.Template != nil {
		fields = append(fields, field{"tokenizer.chat_template", m.Template.Source()})
	}
	return fields
}
