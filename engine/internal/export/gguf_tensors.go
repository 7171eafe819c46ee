package export

import (
	"math"
	"strings"

	"starling/engine/internal/safetensors"
)

// ggufNames turns transformers' tensor names into llama.cpp's.
var ggufNames = strings.NewReplacer(
	"model.embed_tokens", "token_embd", "transformer.wte", "token_embd",
	"transformer.wpe", "position_embd",
	"model.layers", "blk", "transformer.h", "blk",
	"input_layernorm", "attn_norm", "ln_1", "attn_norm",
	"self_attn.q_proj", "attn_q",
	"self_attn.k_proj", "attn_k",
	"self_attn.v_proj", "attn_v",
	"attn.c_attn", "attn_qkv",
	"self_attn.q_norm", "attn_q_norm",
	"self_attn.k_norm", "attn_k_norm",
	"self_attn.o_proj", "attn_output", "attn.c_proj", "attn_output",
	"post_attention_layernorm", "ffn_norm", "ln_2", "ffn_norm",
	"mlp.gate_proj", "ffn_gate",
	"mlp.up_proj", "ffn_up", "mlp.c_fc", "ffn_up",
	"mlp.down_proj", "ffn_down", "mlp.c_proj", "ffn_down",
	"model.norm", "output_norm", "transformer.ln_f", "output_norm",
	"lm_head", "output",
)

// ggufTensors returns the weights with llama.cpp's names and layouts.
func (m Model) ggufTensors() []safetensors.Tensor {
	var tensors []safetensors.Tensor
	for _, t := range m.Weights {
		t.Name = ggufNames.Replace(t.Name)
		switch {
		case m.transposed() && len(t.Shape) == 2 && strings.HasPrefix(t.Name, "blk."):
			t = transpose(t)
		case m.Config.Family == "llama" && (strings.Contains(t.Name, ".attn_q.") || strings.Contains(t.Name, ".attn_k.")):
			t = interleave(t, m.Config.Heads.Size)
		}
		tensors = append(tensors, t)
	}
	if scaling := m.Config.RopeScaling; scaling != nil {
		divisors := make([]float32, m.Config.Heads.Size/2)
		for i := range divisors {
			frequency := math.Pow(m.Config.RopeTheta, -float64(i)/float64(len(divisors)))
			divisors[i] = float32(frequency / scaling.Slow(frequency))
		}
		tensors = append(tensors, safetensors.Tensor{
			Name: "rope_freqs.weight", Shape: []int{len(divisors)}, Values: func() ([]float32, error) { return divisors, nil },
		})
	}
	return tensors
}

func transpose(t safetensors.Tensor) safetensors.Tensor {
	rows, cols := t.Shape[0], t.Shape[1]
	return gather(t, []int{cols, rows}, func(i int) int { return i%rows*cols + i/rows })
}

// interleave reorders each head's outputs. transformers rotates output j with j + size/2; for Llama alone, llama.cpp
// rotates 2j with 2j + 1.
func interleave(t safetensors.Tensor, headSize int) safetensors.Tensor {
	cols := 1
	if len(t.Shape) == 2 {
		cols = t.Shape[1]
	}
	return gather(t, t.Shape, func(i int) int {
		row := i / cols
		j := row % headSize
		return (row-j+j/2+j%2*headSize/2)*cols + i%cols
	})
}

// gather returns a tensor whose value i is t's value source(i).
func gather(t safetensors.Tensor, shape []int, source func(i int) int) safetensors.Tensor {
	return safetensors.Tensor{Name: t.Name, Shape: shape, Values: func() ([]float32, error) {
		values, err := t.Fetch()
		gathered := make([]float32, len(values))
		for i := range gathered {
			gathered[i] = values[source(i)]
		}
		return gathered, err
	}}
}
