package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/export"
	"starling/node/internal/model"
	"starling/node/internal/settings"
)

func (a *app) exportCommand() *cobra.Command {
	var result struct {
		Format string `json:"format"`
		Path   string `json:"path"`
		Model  string `json:"model"`
		Round  int    `json:"round"`

		DType       string          `json:"dtype"`
		ExampleRows int             `json:"example_rows"`
		Rounding    *model.Rounding `json:"rounding,omitempty"`
	}
	cmd := &cobra.Command{
		Use:   "export --out PATH",
		Short: "Write the trained model for transformers, PEFT, llama.cpp or Ollama",
		Example: `  starling export --format hf --out my-model
  starling export --format gguf --dtype q8_0 --best --out my-model.gguf`,
	}
	result.Format, result.DType = "hf", "f32"
	questions, withExamples := 100, false
	cmd.Flags().Var(settings.Choice(&result.Format, "hf", "peft", "gguf"), "format", "a Hugging Face folder, a PEFT adapter, or a GGUF file with an Ollama Modelfile")
	cmd.Flags().Var(settings.Path(&result.Path, "PATH"), "out", "the folder or file to write")
	cmd.Flags().Var(settings.Choice(&result.DType, "f32", "bf16", "q8_0"), "dtype", "how weights are stored; q8_0 is for GGUF")
	cmd.Flags().Var(settings.Int(&questions, 0, 1_000_000), "questions", "held-out questions on which to measure what --dtype costs, and weights that have had no exam")
	configure.Own(cmd.Flags(), "format", "out", "dtype", "questions")
	source := addSourceFlags(cmd.Flags())
	addFrameFlags(cmd.Flags(), source)
	cmd.Flags().BoolVar(&withExamples, "with-examples", false, "let rows of your data into the exported prompt, if the model learnt with them there")
	configure.Own(cmd.Flags(), "with-examples")
	for _, name := range []string{"device", "precision"} {
		cmd.Flag(name).Hidden = true // accepted, so that a node's flags can be reused
	}

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if result.Path == "" {
			return usagef("--out is missing; it names the folder or file to write")
		}
		if result.DType == "q8_0" && result.Format != "gguf" {
			return usagef("--dtype q8_0 is llama.cpp's own type: add --format gguf, or use bf16")
		}
		// Only float32 keeps a run's small updates, and a running node may have filled the card.
		source.Model.Device, source.Model.Precision, source.Examine = "cpu", "f32", questions
		m, err := a.openModel(cmd, source)
		if err != nil {
			return err
		}
		defer closeInto(&err, m)
		options := export.Options{Format: result.Format, Path: result.Path, DType: result.DType, WithExamples: withExamples}
		if result.ExampleRows, err = export.Write(m, options); err != nil {
			return err
		}
		result.Model, result.Round = m.Name(), m.Round()
		text := fmt.Sprintf("Wrote %s: %s after %s.\n", result.Path, result.Model, describeTraining(m.State()))
		if result.ExampleRows > 0 {
			a.notef("Its chat template holds %d rows of your data, as examples: whoever gets the model can read them.", result.ExampleRows)
		}
		if result.DType != "f32" && questions > 0 {
			a.log.Info("measuring what the rounding costs; --questions 0 skips that")
			if r, err := m.Rounding(cmd.Context(), result.Format, result.Path, result.DType, questions); err != nil {
				a.log.Warn("the export is whole, but what its rounding costs was not measured", "cause", err)
			} else {
				result.Rounding, text = &r, text+describeRounding(result.DType, r)
			}
		}
		return a.report(result, text)
	}
	return cmd
}

func describeRounding(dtype string, r model.Rounding) string {
	score := "accuracy"
	if r.Accuracy == nil {
		score = "mean reward"
	}
	return fmt.Sprintf("Rounding to %s changed %d of %d greedy answers to held-out questions, and their %s from %s to %s.\n"+
		"A token's log-probability moved by %.2g on average.\n",
		dtype, r.Changed, r.Questions, score, headline(r.Accuracy, &r.Reward), headline(r.RoundedAccuracy, &r.RoundedReward), r.LogProbChange)
}
