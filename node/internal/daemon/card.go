package daemon

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"starling/engine"
	"starling/node/internal/frame"
	"starling/node/internal/learner"
	"starling/node/internal/setup"
	"starling/rollouts/tasks"
)

//go:embed card.md.tmpl
var cardText string

var cardTemplate = template.Must(template.New("card").
	Funcs(template.FuncMap{"percent": percent, "code": inlineCode}).Parse(cardText))

// card returns a model card as the Hugging Face Hub reads it. Cards get published, so it names no folder of the user's.
func (m *Model) card(framed frame.Model, format, dtype string) (string, error) {
	facts := struct {
		learner.State
		Base, Library, DType, Manner, PeersShare string
		OnHub, Trained, Framed                   bool
		Sources                                  []string
		Groups                                   int64
		Rows                                     int
	}{
		State: m.state, Base: m.name, DType: dtype, Manner: setup.Manner(m.policy.Info().Plan.LoRARank),
		Library: map[string]string{"hf": "transformers", "peft": "peft", "gguf": "gguf"}[format],
		Trained: m.state.Round+m.state.Imitated > 0, Framed: framed.Frame != nil,
		Rows: framed.Rows(), Groups: m.state.TrainedForeign,
	}
	if _, err := os.Stat(m.name); err == nil || filepath.IsAbs(m.name) {
		facts.Base = filepath.Base(m.name)
	} else if m.name != engine.Starter {
		facts.Base, _, _ = strings.Cut(m.name, "@")
		facts.OnHub = true
	}
	questions := m.defaults.Questions(m.past.Questions)
	facts.Sources = append(facts.Sources, questions.Tasks...)
	for _, data := range questions.Data {
		if !tasks.IsHubName(data) {
			data = filepath.Base(data)
		}
		facts.Sources = append(facts.Sources, data)
	}
	if m.past.GoQuestions {
		facts.Sources = append(facts.Sources, "a task or reward written in Go")
	}
	for _, standing := range m.state.Record {
		facts.Groups += int64(standing.Groups)
	}
	facts.PeersShare = fmt.Sprintf("%.0f%%", 100*float64(m.state.TrainedForeign)/float64(max(facts.Groups, 1)))
	var card strings.Builder
	err := cardTemplate.Execute(&card, facts)
	return card.String(), err
}

// inlineCode keeps a name from being read as Markdown.
func inlineCode(text string) string {
	return "`" + strings.NewReplacer("`", "'", "\n", " ", "\r", " ").Replace(text) + "`"
}
