package model

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"starling/engine/internal/device"
	"starling/engine/internal/jsonfile"
)

// configFile is what matters in a Hugging Face config.json, in any family's words.
type configFile struct {
	ModelType     string   `json:"model_type"`
	Architectures []string `json:"architectures"`
	VocabSize     int      `json:"vocab_size"`
	Tied          *bool    `json:"tie_word_embeddings"`
	Quantization  any      `json:"quantization_config"`

	HiddenSize       int       `json:"hidden_size"`
	IntermediateSize int       `json:"intermediate_size"`
	HiddenLayers     int       `json:"num_hidden_layers"`
	AttentionHeads   int       `json:"num_attention_heads"`
	KVHeads          int       `json:"num_key_value_heads"`
	HeadDim          int       `json:"head_dim"`
	MaxPositions     int       `json:"max_position_embeddings"`
	RMSNormEps       float32   `json:"rms_norm_eps"`
	HiddenAct        string    `json:"hidden_act"`
	AttentionBias    bool      `json:"attention_bias"`
	MLPBias          bool      `json:"mlp_bias"`
	UseSlidingWindow bool      `json:"use_sliding_window"`
	LayerTypes       []string  `json:"layer_types"`
	RopeInterleaved  bool      `json:"rope_interleaved"`
	PartialRotary    float64   `json:"partial_rotary_factor"`
	RopeTheta        float64   `json:"rope_theta"`
	RopeScaling      *ropeFile `json:"rope_scaling"`
	RopeParameters   *ropeFile `json:"rope_parameters"`

	NEmbd               int     `json:"n_embd"`
	NInner              int     `json:"n_inner"`
	NLayer              int     `json:"n_layer"`
	NHead               int     `json:"n_head"`
	NPositions          int     `json:"n_positions"`
	LayerNormEpsilon    float32 `json:"layer_norm_epsilon"`
	ActivationFunction  string  `json:"activation_function"`
	ScaleAttention      *bool   `json:"scale_attn_weights"`
	ScaleByInverseLayer bool    `json:"scale_attn_by_inverse_layer_idx"`
	CrossAttention      bool    `json:"add_cross_attention"`
}

type ropeFile struct {
	RopeScaling
	Type          string  `json:"rope_type"`
	OldType       string  `json:"type"`
	Theta         float64 `json:"rope_theta"`
	PartialRotary float64 `json:"partial_rotary_factor"`
}

// ReadConfig reads a model folder's config.json, and refuses by name whatever
// would change the maths in a way that this package does not follow.
func ReadConfig(dir string) (Config, error) {
	path := filepath.Join(dir, "config.json")
	var file configFile
	if err := jsonfile.Read(path, &file); err != nil {
		return Config{}, err
	}
	config, err := file.config()
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func (f configFile) config() (Config, error) {
	var c Config
	switch f.ModelType {
	case "llama", "qwen2", "qwen3":
		c = f.llama()
	case "gpt2":
		c = f.gpt2()
	default:
		return c, fmt.Errorf("model_type %q is not supported; use a llama, qwen2, qwen3 or gpt2 model", f.ModelType)
	}
	if option := f.unsupported(); option != "" {
		return c, fmt.Errorf("%s is not supported; use a model without it", option)
	}
	return c, c.check()
}

func (f configFile) rope() ropeFile {
	rope := *cmp.Or(f.RopeScaling, f.RopeParameters, &ropeFile{})
	rope.Type = cmp.Or(rope.Type, rope.OldType, "default")
	return rope
}

// llama reads the families that descend from Llama. The fall-backs are transformers' defaults.
func (f configFile) llama() Config {
	c := Config{
		Family: f.ModelType, Vocabulary: f.VocabSize, Width: f.HiddenSize, Hidden: f.IntermediateSize, Layers: f.HiddenLayers,
		Heads: device.Heads{
			Query: f.AttentionHeads,
			KV:    cmp.Or(f.KVHeads, f.AttentionHeads),
			Size:  cmp.Or(f.HeadDim, f.HiddenSize/max(f.AttentionHeads, 1)),
		},
		Context:    min(cmp.Or(f.MaxPositions, 2048), longestRotaryContext),
		Epsilon:    cmp.Or(f.RMSNormEps, 1e-6),
		Activation: device.SwiGLU,
		Tied:       f.Tied != nil && *f.Tied,
		QKVBias:    f.AttentionBias, OutBias: f.AttentionBias,
		RopeTheta: cmp.Or(f.rope().Theta, f.RopeTheta, 10000),
	}
	if rope := f.rope(); rope.Type == "llama3" {
		c.RopeScaling = &rope.RopeScaling
	}
	switch f.ModelType {
	case "llama":
		c.MLPBias = f.MLPBias
	case "qwen2":
		c.QKVBias, c.OutBias = true, false
	case "qwen3":
		c.HeadNorms, c.Heads.Size = true, cmp.Or(f.HeadDim, 128)
	}
	return c
}

func (f configFile) gpt2() Config {
	return Config{
		Family: f.ModelType, Vocabulary: f.VocabSize, Width: f.NEmbd, Hidden: cmp.Or(f.NInner, 4*f.NEmbd), Layers: f.NLayer,
		Heads:      device.Heads{Query: f.NHead, KV: f.NHead, Size: f.NEmbd / max(f.NHead, 1)},
		Context:    cmp.Or(f.NPositions, 1024),
		Epsilon:    cmp.Or(f.LayerNormEpsilon, 1e-5),
		Activation: device.GELU,
		Tied:       f.Tied == nil || *f.Tied,
		QKVBias:    true, OutBias: true, MLPBias: true, LayerNorm: true,
	}
}

// unsupported names an option that this package cannot honour, if there is one.
func (f configFile) unsupported() string {
	generators := []string{"LlamaForCausalLM", "Qwen2ForCausalLM", "Qwen3ForCausalLM", "GPT2LMHeadModel", "GPT2Model"}
	rope := f.rope()
	switch {
	case len(f.Architectures) > 0 && !slices.Contains(generators, f.Architectures[0]):
		return fmt.Sprintf("the architecture %q", f.Architectures[0])
	case f.Quantization != nil:
		return "quantization_config"
	case !slices.Contains([]string{"", "silu", "swish"}, f.HiddenAct):
		return fmt.Sprintf("hidden_act %q", f.HiddenAct)
	case !slices.Contains([]string{"", "gelu_new", "gelu_pytorch_tanh"}, f.ActivationFunction):
		return fmt.Sprintf("activation_function %q", f.ActivationFunction)
	case rope.Type != "default" && rope.Type != "llama3":
		return fmt.Sprintf("rope_type %q", rope.Type)
	case cmp.Or(rope.PartialRotary, f.PartialRotary, 1) != 1:
		return "partial_rotary_factor"
	case f.RopeInterleaved:
		return "rope_interleaved"
	case f.UseSlidingWindow:
		return "use_sliding_window"
	case slices.ContainsFunc(f.LayerTypes, func(kind string) bool { return kind != "full_attention" }):
		return "layer_types other than full_attention"
	case f.ScaleAttention != nil && !*f.ScaleAttention:
		return "scale_attn_weights = false"
	case f.ScaleByInverseLayer:
		return "scale_attn_by_inverse_layer_idx"
	case f.CrossAttention:
		return "add_cross_attention"
	}
	return ""
}

func (c Config) check() error {
	for _, size := range []struct {
		name        string
		value, most int
	}{
		{"vocabulary size", c.Vocabulary, 1 << 21}, {"hidden size", c.Width, 1 << 16}, {"MLP size", c.Hidden, 1 << 18},
		{"number of layers", c.Layers, 1 << 10}, {"number of heads", c.Heads.Query, 1 << 10},
		{"number of key-value heads", c.Heads.KV, c.Heads.Query}, {"head size", c.Heads.Size, device.MaxHeadSize},
		{"context length", c.Context, 1 << 20},
	} {
		if size.value < 1 || size.value > size.most {
			return fmt.Errorf("the %s is %d, and must be from 1 to %d", size.name, size.value, size.most)
		}
	}
	switch scaling := c.RopeScaling; {
	case c.Heads.Query%c.Heads.KV != 0:
		return fmt.Errorf("%d heads cannot share %d key-value heads evenly", c.Heads.Query, c.Heads.KV)
	case c.Heads.Size%2 != 0:
		return fmt.Errorf("the head size is %d, and must be even", c.Heads.Size)
	case c.Epsilon < 0 || c.RopeTheta < 0:
		return errors.New("the norm's epsilon and rope_theta must be positive")
	case scaling != nil && (scaling.Factor <= 0 || scaling.OriginalContext <= 0 || scaling.HighFreqFactor <= scaling.LowFreqFactor):
		return errors.New("llama3 RoPE scaling needs factor, original_max_position_embeddings, and high_freq_factor above low_freq_factor")
	}
	return nil
}
