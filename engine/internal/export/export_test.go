package export

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"text/template"

	"starling/engine/internal/chat"
	"starling/engine/internal/family"
	"starling/engine/internal/fixture"
	"starling/engine/internal/model"
	"starling/engine/internal/safetensors"
	"starling/engine/internal/tokenizer"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testModel has a fixture's tokenizer, heads of size 4, and one tensor that holds 0, 1, 2…
func testModel(t *testing.T, kind, dir, name string, rows, cols int) Model {
	t.Helper()
	tok, err := tokenizer.Load(dir)
	must(t, err)
	chatTemplate, err := chat.Load(dir, tok)
	must(t, err)
	values := make([]float32, rows*cols)
	for i := range values {
		values[i] = float32(i)
	}
	config, err := family.Parse("test", fmt.Appendf(nil, `{"model_type": %q, "vocab_size": %d, "hidden_size": 4, "n_embd": 4,
		"intermediate_size": 1, "num_hidden_layers": 1, "num_attention_heads": 1, "n_head": 1}`, kind, tok.Size()+3))
	must(t, err)
	return Model{
		Name: "test", Dirs: []string{dir}, Tokenizer: tok, Template: chatTemplate,
		Config:  config,
		Weights: []safetensors.Tensor{{Name: name, Shape: []int{rows, cols}, Values: func() ([]float32, error) { return values, nil }}},
	}
}

type ggufTensor struct {
	dimensions []uint64
	values     []float32
}

// readGGUF follows the format's specification, with its numbers, rather than the writer.
func readGGUF(t *testing.T, path string) (metadata map[string]any, tensors map[string]ggufTensor) {
	t.Helper()
	file, err := os.ReadFile(path)
	must(t, err)
	r := bytes.NewReader(file)
	read := func(into any) { must(t, binary.Read(r, binary.LittleEndian, into)) }
	u32 := func() (n uint32) { read(&n); return n }
	u64 := func() (n uint64) { read(&n); return n }
	text := func() string { b := make([]byte, u64()); read(b); return string(b) }
	var value func(kind uint32) any
	value = func(kind uint32) any {
		switch kind {
		case 7:
			var b bool
			read(&b)
			return b
		case 8:
			return text()
		case 9:
			kind := u32()
			items := make([]any, u64())
			for i := range items {
				items[i] = value(kind)
			}
			return items
		}
		return u32()
	}
	if magic, version := u32(), u32(); magic != 0x46554747 || version != 3 {
		t.Fatalf("magic %#x, version %d", magic, version)
	}
	metadata, tensors = map[string]any{}, map[string]ggufTensor{}
	tensorCount, fieldCount := u64(), u64()
	for range fieldCount {
		key := text()
		metadata[key] = value(u32())
	}
	offsets := map[string]uint64{}
	for range tensorCount {
		name, tensor, count := text(), ggufTensor{}, uint64(1)
		for range u32() {
			n := u64()
			tensor.dimensions, count = append(tensor.dimensions, n), count*n
		}
		tensor.values = make([]float32, count)
		_, offsets[name], tensors[name] = u32(), u64(), tensor
	}
	data := file[(len(file)-r.Len()+31)/32*32:]
	for name, offset := range offsets {
		_, err := binary.Decode(data[offset:], binary.LittleEndian, tensors[name].values)
		must(t, err)
	}
	return metadata, tensors
}

func TestGGUFLayouts(t *testing.T) {
	for _, c := range []struct {
		family, from, to string
		want             ggufTensor
	}{
		{"llama", "model.layers.11.self_attn.k_proj", "blk.11.attn_k", ggufTensor{[]uint64{2, 4}, []float32{0, 1, 4, 5, 2, 3, 6, 7}}},
		{"qwen2", "model.layers.0.self_attn.k_proj", "blk.0.attn_k", ggufTensor{[]uint64{2, 4}, []float32{0, 1, 2, 3, 4, 5, 6, 7}}},
		{"gpt2", "transformer.h.1.mlp.c_proj", "blk.1.ffn_down", ggufTensor{[]uint64{4, 2}, []float32{0, 2, 4, 6, 1, 3, 5, 7}}},
		{"gpt2", "transformer.wpe", "position_embd", ggufTensor{[]uint64{2, 4}, []float32{0, 1, 2, 3, 4, 5, 6, 7}}},
	} {
		dir := t.TempDir()
		must(t, Write(testModel(t, c.family, fixture.Path("tokenizers", "gpt2"), c.from+".weight", 4, 2), "gguf", dir))
		if _, got := readGGUF(t, filepath.Join(dir, "model.gguf")); !reflect.DeepEqual(got[c.to+".weight"], c.want) {
			t.Errorf("%s %s: got %v, want %s = %v", c.family, c.from, got, c.to, c.want)
		}
	}
}

func TestGGUFCarriesTheTemplateAndEveryEndToken(t *testing.T) {
	source := fixture.Folder(t, fixture.Path("tokenizers", "llama3"), map[string]string{"config.json": `{"eos_token_id": 1500}`})
	m := testModel(t, "llama", source, "lm_head.weight", 3, 1) // ends short of the alignment
	rope := m.Config.Layers[0].Mixer.Core.(model.Attention).RoPE
	rope.Theta, rope.Scaling = 1e6, model.Scaling{Kind: "llama3", Factor: 8, LowFreqFactor: 1, HighFreqFactor: 4, OriginalContext: 64}
	dir := fixture.Folder(t, "", map[string]string{"Modelfile": "another model's"})
	must(t, Write(m, "gguf", filepath.Join(dir, "mine.gguf")))

	metadata, tensors := readGGUF(t, filepath.Join(dir, "mine.gguf"))
	tokens, kinds := metadata["tokenizer.ggml.tokens"].([]any), metadata["tokenizer.ggml.token_type"].([]any)
	for role, want := range map[string]string{"bos": "<|begin_of_text|>", "eos": "<|eot_id|>", "eot": "<|endoftext|>"} {
		if id := metadata["tokenizer.ggml."+role+"_token_id"].(uint32); tokens[id] != want || kinds[id] != uint32(tokenControl) {
			t.Errorf("%s is %q, of kind %v", role, tokens[id], kinds[id])
		}
	}
	if len(tokens) != m.Config.Vocabulary || metadata["tokenizer.chat_template"] != m.Template.Source() ||
		metadata["tokenizer.ggml.pre"] != "llama-bpe" || metadata["tokenizer.ggml.add_bos_token"] != true {
		t.Errorf("%d tokens; split as %v", len(tokens), metadata["tokenizer.ggml.pre"])
	}
	if got := tensors["rope_freqs.weight"].values; !slices.Equal(got, []float32{1, 8}) {
		t.Errorf("frequencies are divided by %v", got)
	}
	recipe, err := os.ReadFile(filepath.Join(dir, "mine.Modelfile"))
	must(t, err)
	for _, line := range []string{`FROM "./mine.gguf"`, `PARAMETER stop "<|eot_id|>"`, `PARAMETER stop "<|endoftext|>"`} {
		if !strings.Contains(string(recipe), line+"\n") {
			t.Errorf("the Modelfile lacks %s:\n%s", line, recipe)
		}
	}
}

func TestOllamaTemplateRendersAsTheJinjaDoes(t *testing.T) {
	awkward := `{% for m in messages %}{{ '{' }}{{ '{"""' + m.role }}{{ m.content }}{{ '"{' }}{% endfor %}`
	for _, dir := range []string{
		fixture.Path("tokenizers", "smollm"), fixture.Path("tokenizers", "llama3"), fixture.Path("tokenizers", "qwen"),
		fixture.Folder(t, fixture.Path("tokenizers", "gpt2"), map[string]string{"chat_template.jinja": awkward}),
	} {
		m := testModel(t, "llama", dir, "", 0, 0)
		source, err := m.ollamaTemplate()
		must(t, err)
		if strings.Contains(source, `"""`) {
			t.Errorf("%s would end the Modelfile's quotes", source)
		}
		translated, err := template.New("").Parse(source)
		must(t, err)
		turns := []chat.Message{{Role: "user", Content: "One"}, {Role: "assistant", Content: "Two"}, {Role: "user", Content: "Three"}}
		for _, system := range []string{"", "Rules"} {
			for _, messages := range [][]chat.Message{turns[:1], turns} {
				if system != "" {
					messages = append([]chat.Message{{Role: "system", Content: system}}, messages...)
				}
				var got strings.Builder
				must(t, translated.Execute(&got, object{"System": system, "Messages": messages}))
				want, err := m.Template.Render(messages)
				must(t, err)
				if want = strings.TrimPrefix(want, "<|begin_of_text|>"); got.String() != want {
					t.Errorf("got %q, want %q", got.String(), want)
				}
			}
		}
	}
}

func TestOllamaTemplateShowsToolsAndCallsAsTrainingDid(t *testing.T) {
	const tools = `[{"type":"function","function":{"name":"add"}}]`
	add := object{"Function": object{"Name": "add", "Arguments": object{"a": "1", "b": 2}}}
	call := chat.Message{Role: "tool_call", Content: `{"name": "add", "arguments": {"a": "1", "b": 2}}`}
	sum, calling, result := chat.Message{Role: "user", Content: "Sum"}, chat.Message{Role: "assistant"}, chat.Message{Role: "tool", Content: "3"}
	native := `{% for tool in tools or [] %}{{ tool | tojson }};{% endfor %}{% for m in messages %}<|im_start|>{{ m.role }}:{{ m.content }}` +
		`{% for t in m.tool_calls or [] %}{{ "\n" if m.content or not loop.first else "" }}` +
		`{{ "<tool_call>\n" + (t.function | tojson) + "\n</tool_call>" }}{% endfor %}<|im_end|>{% endfor %}<|im_start|>assistant:`
	for style, files := range map[string]map[string]string{"smollm": nil, "qwen": {"chat_template.jinja": native}} {
		m := testModel(t, "llama", fixture.Folder(t, fixture.Path("tokenizers", style), files), "", 0, 0)
		trained := m.Template.WithTools([]byte(tools))
		m.Frame = &chat.Frame{Tools: []byte(tools)}
		m, err := m.framed()
		must(t, err)
		source, err := m.ollamaTemplate()
		must(t, err)
		asJSON := func(value any) string { text, _ := json.Marshal(value); return string(text) }
		translated, err := template.New("").Funcs(template.FuncMap{"json": asJSON}).Parse(source)
		must(t, err)
		messages := []object{
			{"Role": "user", "Content": "Sum"}, {"Role": "assistant", "Content": "", "ToolCalls": []object{add, add}},
			{"Role": "tool", "Content": "3"}, {"Role": "tool", "Content": "3"},
		}
		render := func(tools ...object) string {
			var got strings.Builder
			must(t, translated.Execute(&got, object{"Tools": tools, "Messages": messages}))
			return got.String()
		}
		want, err := trained.Render([]chat.Message{sum, calling, call, call, result, result})
		if must(t, err); render() != want || render(add) != want {
			t.Errorf("%s: got %q and %q, want %q", style, render(), render(add), want)
		}
		if got := render(object{"Function": object{"Name": "other"}}); !strings.Contains(got, `{"Function":{"Name":"other"}}`) {
			t.Errorf("%s: another tool is shown as %q", style, got)
		}
	}
}

func TestAFailedExportLeavesNothing(t *testing.T) {
	failure := errors.New("the device failed")
	m := testModel(t, "llama", fixture.Path("tokenizers", "gpt2"), "lm_head.weight", 1, 1)
	m.Dirs, m.Weights[0].Values = nil, func() ([]float32, error) { return nil, failure }
	for _, c := range [][2]string{{"hf", "new"}, {"hf", "."}, {"gguf", "new"}, {"gguf", "new.gguf"}} {
		dir := t.TempDir()
		err := Write(m, c[0], filepath.Join(dir, c[1]))
		if left, _ := os.ReadDir(dir); !errors.Is(err, failure) || len(left) > 0 {
			t.Errorf("%v: got %v, and left %v", c, err, left)
		}
	}
}

func TestWhatAKilledExportLeftIsClearedButNotWhatOneIsWriting(t *testing.T) {
	m := testModel(t, "llama", fixture.Path("tokenizers", "gpt2"), "lm_head.weight", 1, 1)
	for _, out := range []string{".", "new", "new.gguf"} {
		dir := t.TempDir()
		must(t, os.MkdirAll(filepath.Join(dir, ".export-123", "half"), 0o777))
		must(t, Write(m, "gguf", filepath.Join(dir, out)))
		if exists(filepath.Join(dir, ".export-123")) {
			t.Errorf("exporting to %s left the stale folder", out)
		}
	}
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, ".export-notes"), 0o777))
	must(t, withScratch(dir, func(scratch string) error {
		must(t, Write(m, "gguf", filepath.Join(dir, "other")))
		if !exists(scratch) || !exists(filepath.Join(dir, ".export-notes")) {
			t.Error("a running export's folder, or the user's, was removed")
		}
		return nil
	}))
}
