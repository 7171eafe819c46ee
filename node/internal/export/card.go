package export

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"text/template"
	"unicode"

	"starling/engine"
	"starling/node/internal/frame"
	"starling/node/internal/learner"
	"starling/node/internal/model"
	"starling/node/internal/setup"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/catalog"
)

//go:embed card.md.tmpl
var cardText string

var cardTemplate = template.Must(template.New("card").
	Funcs(template.FuncMap{"score": score, "code": inlineCode}).Parse(cardText))

// card returns a model card as the Hugging Face Hub reads it. Cards get published, so it names no folder of the user's.
func card(m *model.Model, framed frame.Model, o Options) (string, error) {
	state, run := m.State(), m.Settings()
	facts := struct {
		learner.State
		Latest                                   *learner.Grade
		Base, Library, DType, Manner, PeersShare string
		OnHub, Trained, Framed, Tools, OneLine   bool
		Sources                                  []string
		Groups                                   int64
		Rows                                     int
	}{
		State: state, Base: m.Name(), DType: o.DType, Manner: setup.Manner(m.Policy().Info().Plan.LoRARank),
		Library: map[string]string{"hf": "transformers", "peft": "peft", "gguf": "gguf"}[o.Format],
		Trained: state.Round+state.Imitated > 0, Framed: framed.Frame != nil,
		Rows: framed.Rows(), Groups: state.TrainedForeign,
	}
	// A best checkpoint that was measured again has only that grade. In any other, the best grade is of other weights.
	if facts.Latest = state.HeldOut.Now; !state.HeldOut.Tried {
		facts.Latest = state.HeldOut.Best
	}
	if facts.Framed {
		facts.Tools, facts.OneLine = framed.Frame.Tools != "", framed.Style == tasks.Plain
	}
	if _, err := os.Stat(m.Name()); err == nil || filepath.IsAbs(m.Name()) {
		facts.Base = filepath.Base(m.Name())
	} else if m.Name() != engine.Starter {
		facts.Base, _, _ = strings.Cut(m.Name(), "@")
		facts.OnHub = true
	}
	facts.Sources = append(facts.Sources, run.Tasks...)
	for _, data := range run.Data {
		if !catalog.IsHubName(data) {
			data = filepath.Base(data)
		}
		facts.Sources = append(facts.Sources, data)
	}
	if run.Env != "" { // whose address may be private
		facts.Sources = append(facts.Sources, "an OpenEnv server")
	}
	if run.HasGoQuestions() {
		facts.Sources = append(facts.Sources, "a task or reward written in Go")
	}
	for _, standing := range state.Record {
		facts.Groups += int64(standing.Groups)
	}
	facts.PeersShare = fmt.Sprintf("%.0f%%", 100*float64(state.TrainedForeign)/float64(max(facts.Groups, 1)))
	var card strings.Builder
	err := cardTemplate.Execute(&card, facts)
	return card.String(), err
}

// inlineCode keeps a name from being read as Markdown, or as a command by a terminal that shows the card.
func inlineCode(text string) string {
	return "`" + strings.Map(func(r rune) rune {
		switch {
		case r == '`':
			return '\''
		case !unicode.IsGraphic(r):
			return unicode.ReplacementChar
		}
		return r
	}, text) + "`"
}

// score is a grade's accuracy or, where the rewards do not say what is right, its mean reward.
func score(held learner.HeldOut, g *learner.Grade) string {
	if accuracy := held.Accuracy(g); accuracy != nil {
		return fmt.Sprintf("%.1f%%", 100**accuracy)
	}
	return fmt.Sprintf("%.3g", *g.RewardAt(held.Floor()))
}
