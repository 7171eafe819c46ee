package tokenizer

import (
	"path/filepath"

	"starling/engine/internal/jsonfile"
)

var bytesEnd = AddedToken{ID: 256, Content: "<|endoftext|>", Control: true}

// Bytes returns the starter model's tokenizer: a byte is its own id, and 256 is the end token.
func Bytes() *Tokenizer {
	t := &Tokenizer{normalize: unchanged, ends: []int32{bytesEnd.ID}, definition: Definition{
		Vocabulary: map[string]int32{},
		Added:      []AddedToken{bytesEnd},
		Named:      map[string]string{"eos_token": bytesEnd.Content},
		Style:      StyleGPT2,
	}}
	for b, r := range byteRunes {
		t.definition.Vocabulary[string(r)] = int32(b)
	}
	if err := t.index(); err != nil {
		panic(err) // the definition is constant
	}
	return t
}

// WriteBytes writes the files from which Load, or transformers, reads the tokenizer that Bytes returns.
func WriteBytes(dir string) error {
	type object = map[string]any
	d := Bytes().definition
	byteLevel := object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": true}
	err := jsonfile.Write(filepath.Join(dir, "tokenizer.json"), object{
		"version":        "1.0",
		"added_tokens":   d.Added,
		"normalizer":     nil,
		"pre_tokenizer":  byteLevel,
		"post_processor": nil,
		"decoder":        byteLevel,
		"model":          object{"type": "BPE", "vocab": d.Vocabulary, "merges": []Merge{}},
	})
	if err != nil {
		return err
	}
	return jsonfile.Write(filepath.Join(dir, "tokenizer_config.json"), object{
		"tokenizer_class": "PreTrainedTokenizerFast",
		"eos_token":       bytesEnd.Content,
		"pad_token":       bytesEnd.Content,
	})
}
