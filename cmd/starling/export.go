package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"starling/cmd/starling/internal/settings"
)

func (a *app) exportCommand() *cobra.Command {
	var result struct {
		Format string `json:"format"`
		Path   string `json:"path"`
		Model  string `json:"model"`
		Round  int    `json:"round"`
	}
	cmd := &cobra.Command{
		Use:   "export --out PATH",
		Short: "Write the trained model for transformers, PEFT, llama.cpp or Ollama",
		Example: `  starling export --format hf --out my-model
  starling export --format gguf --best --out my-model.gguf`,
	}
	result.Format = "hf"
	cmd.Flags().Var(settings.Choice(&result.Format, "hf", "peft", "gguf"), "format", "a Hugging Face folder, a PEFT adapter, or a GGUF file with an Ollama Modelfile")
	cmd.Flags().Var(pathValue{&result.Path, "PATH"}, "out", "the folder or file to write")
	settings.Own(cmd.Flags(), "format", "out")
	source := addSourceFlags(cmd.Flags())
	for _, name := range []string{"device", "precision"} {
		cmd.Flag(name).Hidden = true // accepted, so that a node's flags can be reused
	}

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if result.Path == "" {
			return usagef("--out is missing; it names the folder or file to write")
		}
		// Only float32 keeps a run's small updates, and a running node may have filled the card.
		source.Model.Device, source.Model.Precision = "cpu", "f32"
		model, err := a.openModel(cmd, source)
		if err != nil {
			return err
		}
		defer closeInto(&err, model)
		if err := model.Policy().Export(result.Format, result.Path); err != nil {
			return err
		}
		result.Model, result.Round = model.Name(), model.Round()
		return a.report(result, fmt.Sprintf("Wrote %s: %s after %d rounds.\n", result.Path, result.Model, result.Round))
	}
	return cmd
}
