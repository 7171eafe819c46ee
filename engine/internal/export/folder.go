package export

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"starling/engine/internal/jsonfile"
	"starling/engine/internal/safetensors"
	"starling/engine/internal/tokenizer"
)

type object = map[string]any

var (
	architectures = map[string]string{
		"llama": "LlamaForCausalLM", "qwen2": "Qwen2ForCausalLM", "qwen3": "Qwen3ForCausalLM", "gpt2": "GPT2LMHeadModel",
	}
	tokenizerFiles = []string{"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"}
)

// writeFolder writes what transformers' save_pretrained would.
func (m Model) writeFolder(dir string) error {
	if err := m.writeConfig(dir); err != nil {
		return err
	}
	if err := m.writeTokenizer(dir); err != nil {
		return err
	}
	// The starting model's own sampling settings are left behind: training never used them.
	ends := m.Tokenizer.EndTokens()
	if err := jsonfile.Write(filepath.Join(dir, "generation_config.json"), object{"eos_token_id": ends, "pad_token_id": ends[0]}); err != nil {
		return err
	}
	return writeTensors(filepath.Join(dir, safetensors.SingleFile), m.Weights)
}

func (m Model) writeConfig(dir string) error {
	config := object{}
	if m.Dir == "" {
		config = m.builtInConfig()
	} else {
		var original map[string]json.RawMessage // transformers tells 1.0 from 1
		if err := jsonfile.Read(filepath.Join(m.Dir, "config.json"), &original); err != nil {
			return err
		}
		for key, value := range original {
			config[key] = value
		}
	}
	config["architectures"] = []string{architectures[m.Config.Family]}
	config["dtype"], config["torch_dtype"] = "float32", "float32" // transformers 5 and 4 load weights as this type
	return jsonfile.Write(filepath.Join(dir, "config.json"), config)
}

// builtInConfig describes a model that came from no folder. Those are all of the Llama or Qwen2 family.
func (m Model) builtInConfig() object {
	c := m.Config
	return object{
		"model_type":              c.Family,
		"vocab_size":              c.Vocabulary,
		"hidden_size":             c.Width,
		"intermediate_size":       c.Hidden,
		"num_hidden_layers":       c.Layers,
		"num_attention_heads":     c.Heads.Query,
		"num_key_value_heads":     c.Heads.KV,
		"head_dim":                c.Heads.Size,
		"max_position_embeddings": c.Context,
		"rms_norm_eps":            c.Epsilon,
		"rope_theta":              json.Number(strconv.FormatFloat(c.RopeTheta, 'e', -1, 64)),
		"tie_word_embeddings":     c.Tied,
		"attention_bias":          c.OutBias,
		"mlp_bias":                c.MLPBias,
		"bos_token_id":            nil,
		"eos_token_id":            m.Tokenizer.EndTokens()[0],
	}
}

func (m Model) writeTokenizer(dir string) error {
	if m.Dir == "" {
		return tokenizer.WriteBytes(dir)
	}
	for _, name := range tokenizerFiles {
		text, err := jsonfile.ReadText(filepath.Join(m.Dir, name))
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), text, 0o666)
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	return nil
}

func writeTensors(path string, tensors []safetensors.Tensor) error {
	return writeFile(path, func(w io.Writer) error { return safetensors.Write(w, tensors) })
}
