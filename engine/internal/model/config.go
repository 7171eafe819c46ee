// Package model is the transformer, forward and backward, written once over a
// device.Device. It works in token ids, and knows nothing of text.
//
// All that touches a Model's tensors must be called inside its device's Run.
package model

import (
	"math"

	"starling/engine/internal/device"
)

// Config is a model's architecture. The families differ only in these fields.
type Config struct {
	Family     string // config.json's model_type
	Vocabulary int
	Width      int
	Hidden     int // the MLP's inner width
	Layers     int
	Heads      device.Heads
	Context    int
	Epsilon    float32
	Activation device.Activation

	Tied                      bool // the output layer is the embedding
	QKVBias, OutBias, MLPBias bool
	HeadNorms                 bool // queries and keys are normalised, as in Qwen3
	LayerNorm                 bool // centred and with a bias, as in GPT-2

	RopeTheta   float64 // zero for learnt positions
	RopeScaling *RopeScaling
}

// RopeScaling is Llama 3's way of slowing the low frequencies for long contexts.
type RopeScaling struct {
	Factor          float64 `json:"factor"`
	LowFreqFactor   float64 `json:"low_freq_factor"`
	HighFreqFactor  float64 `json:"high_freq_factor"`
	OriginalContext float64 `json:"original_max_position_embeddings"`
}

// longestRotaryContext bounds the table of angles. A piece must hold a whole
// sequence, so longer ones could not be trained on in any case.
const longestRotaryContext = 1 << 15

func (c Config) upWidth() int {
	if c.Activation == device.SwiGLU {
		return 2 * c.Hidden
	}
	return c.Hidden
}

// angleTable is the table that device.Rotate reads. It rounds to float32 where
// transformers does, which shows at late positions.
func (c Config) angleTable() []float32 {
	size, half := c.Heads.Size, c.Heads.Size/2
	table := make([]float32, c.Context*size)
	for i := range half {
		frequency := 1 / float32(math.Pow(c.RopeTheta, float64(float32(2*i)/float32(size))))
		if c.RopeScaling != nil {
			frequency = float32(c.RopeScaling.Slow(float64(frequency)))
		}
		for position := range c.Context {
			sin, cos := math.Sincos(float64(float32(position) * frequency))
			table[position*size+i], table[position*size+half+i] = float32(cos), float32(sin)
		}
	}
	return table
}

// Slow is what a frequency, in radians a position, becomes.
func (s RopeScaling) Slow(frequency float64) float64 {
	turns := s.OriginalContext * frequency / (2 * math.Pi)
	kept := min(max((turns-s.LowFreqFactor)/(s.HighFreqFactor-s.LowFreqFactor), 0), 1)
	return frequency * (kept + (1-kept)/s.Factor)
}
