package cli

import (
	"fmt"
	"strings"

	"starling/node/internal/serve"

	"github.com/spf13/cobra"
)

func (a *app) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Answer requests to OpenAI's API with a model",
		Example: `  starling serve --api 127.0.0.1:8000
  starling serve --model HuggingFaceTB/SmolLM2-135M-Instruct`,
	}
	source := addSourceFlags(cmd.Flags())
	addFrameFlags(cmd.Flags(), source)
	var config serve.Config
	addAPIFlags(cmd.Flags(), &config)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		outliveLog()
		s, err := a.chooseModel(cmd, source)
		if err != nil {
			return err
		}
		config.Log = a.log
		api, err := serve.Listen(config)
		if err != nil {
			return err
		}
		defer closeInto(&err, api)
		models, err := api.ServeModel(cmd.Context(), s)
		if err != nil {
			return err
		}
		text := fmt.Sprintf("Serving %s at %s/v1\n", strings.Join(models, " and "), api.URL())
		result := map[string]any{"api": api.URL(), "base_url": api.URL() + "/v1", "models": models}
		if err := a.report(result, text); err != nil {
			return err
		}
		<-cmd.Context().Done()
		return nil
	}
	return cmd
}
