package engine

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"starling/engine/internal/jsonfile"
	"starling/engine/internal/model"
	"starling/engine/internal/safetensors"
)

// An adapter is a PEFT adapter that a policy starts from. It stays an adapter, and goes on learning:
// merged into frozen weights of 16 bits or fewer, most of it would be rounded away.
type adapter struct {
	dir         string
	base        string // a name or a folder
	fingerprint string
	matrices    model.Adapters // until they are loaded
	leastRank   int            // that holds them
}

// adapterFile is what matters in adapter_config.json.
type adapterFile struct {
	Kind     string  `json:"peft_type"`
	Base     string  `json:"base_model_name_or_path"`
	Revision string  `json:"revision"`
	Alpha    float64 `json:"lora_alpha"`
	RSLoRA   bool    `json:"use_rslora"`
	Start    any     `json:"init_lora_weights"`

	DoRA        bool           `json:"use_dora"`
	QALoRA      bool           `json:"use_qalora"`
	Alphas      map[string]any `json:"alpha_pattern"`
	Replication []any          `json:"layer_replication"`
	Invocation  []any          `json:"alora_invocation_tokens"`
}

// unsupported names what makes this more than a sum of products on the base that it names, if anything does.
func (f adapterFile) unsupported() string {
	start, _ := f.Start.(string)
	switch {
	case f.Kind != "LORA":
		return fmt.Sprintf("peft_type %q", f.Kind)
	case f.DoRA:
		return "use_dora"
	case f.QALoRA:
		return "use_qalora"
	case len(f.Alphas) > 0:
		return "alpha_pattern"
	case len(f.Replication) > 0:
		return "layer_replication"
	case len(f.Invocation) > 0:
		return "alora_invocation_tokens"
	case start != "" && start != "gaussian" && start != "eva" && start != "orthogonal": // the others change the base
		return fmt.Sprintf("init_lora_weights %q", start)
	}
	return ""
}

const mergeAdvice = "merge it into its base with PEFT's merge_and_unload, and use the result"

// readAdapter returns nil for a folder that holds a whole model. A config.json does not make it one: some trainers
// save the base's beside an adapter.
func readAdapter(dir string) (*adapter, error) {
	path, file := filepath.Join(dir, "adapter_config.json"), adapterFile{Alpha: 8}
	_, noAdapter := os.Stat(path)
	if _, noWeights := safetensors.Files(dir); noAdapter != nil || noWeights == nil {
		return nil, nil
	}
	if err := jsonfile.Read(path, &file); err != nil {
		return nil, err
	}
	if option := file.unsupported(); option != "" {
		return nil, fmt.Errorf("%s: %s is not supported; %s", path, option, mergeAdvice)
	}
	if file.Base == "" {
		return nil, fmt.Errorf("%s names no model: set base_model_name_or_path", path)
	}
	a := &adapter{dir: dir, base: file.Base, matrices: model.Adapters{}}
	if _, err := os.Stat(file.Base); err != nil && file.Revision != "" {
		a.base += "@" + file.Revision
	}
	weights, err := safetensors.OpenFile(filepath.Join(dir, "adapter_model.safetensors"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = weights.Close() }()
	if err := a.read(weights, file); err != nil {
		return nil, fmt.Errorf("the adapter %s: %w", dir, err)
	}
	return a, nil
}

// visionPart matches the tensors of Gemma 3 and Qwen3.5 that only images pass through.
var visionPart = regexp.MustCompile(`\.(vision_tower|multi_modal_projector|visual)\.`)

func (a *adapter) read(weights *safetensors.Reader, file adapterFile) (err error) {
	for _, name := range weights.Names() {
		if visionPart.MatchString(name) {
			continue
		}
		module, isA := strings.CutSuffix(name, ".lora_A.weight")
		if !isA {
			module = strings.TrimSuffix(name, ".lora_B.weight")
		}
		in, _ := weights.Shape(module + ".lora_A.weight")
		out, _ := weights.Shape(module + ".lora_B.weight")
		if len(in) != 2 || len(out) != 2 || in[0] != out[1] {
			return fmt.Errorf("%s is not one of a pair of LoRA's matrices; %s", name, mergeAdvice)
		}
		if !isA {
			continue
		}
		m := model.Adapter{Rank: in[0], In: make([]float32, in[0]*in[1]), Out: make([]float32, out[0]*out[1])}
		if err := cmp.Or(weights.Read(name, m.In), weights.Read(module+".lora_B.weight", m.Out)); err != nil {
			return err
		}
		scale := file.Alpha / float64(m.Rank)
		if file.RSLoRA {
			scale = file.Alpha / math.Sqrt(float64(m.Rank))
		}
		for i := range m.Out {
			m.Out[i] *= float32(scale)
		}
		a.matrices[strings.TrimPrefix(module, "base_model.model.")] = m
	}
	if len(a.matrices) == 0 {
		return errors.New("it holds no matrices")
	}
	a.fingerprint, err = weights.Fingerprint()
	return err
}

// fit checks an adapter, which may be nil, against its base.
func (a *adapter) fit(c model.Config) (err error) {
	if a == nil {
		return nil
	}
	if a.leastRank, err = c.RankFor(a.matrices); err != nil {
		return fmt.Errorf("the adapter %s does not fit %s: %w; %s", a.dir, a.base, err, mergeAdvice)
	}
	return nil
}

// rank is the LoRA rank to ask the plan for. The adapter may be nil.
func (a *adapter) rank(o Options) (int, error) {
	if a == nil {
		return o.LoRARank, nil
	}
	if o.LoRARank != 0 && o.LoRARank < a.leastRank {
		return 0, fmt.Errorf("the adapter %s needs a LoRA rank of %d or more; leave out --lora-rank", a.dir, a.leastRank)
	}
	return cmp.Or(o.LoRARank, a.leastRank), nil
}
