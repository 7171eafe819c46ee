package cli

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/home"
	"starling/node/internal/learner"
	"starling/node/internal/model"
)

func (a *app) askCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ask TEXT",
		Short: "Stream a model's answer to one question",
		Example: `  starling ask 'What is 17 + 25?'
  starling ask --model HuggingFaceTB/SmolLM2-135M-Instruct --greedy 'What is 17 + 25?'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if strings.TrimSpace(strings.Join(args, "")) == "" {
				return takes("TEXT")(cmd, nil)
			}
			return nil
		},
	}
	source := addSourceFlags(cmd.Flags())
	addFrameFlags(cmd.Flags(), source)
	var decoding model.Decoding
	addDecodingFlags(cmd.Flags(), &decoding)

	cmd.RunE = func(cmd *cobra.Command, words []string) (err error) {
		m, err := a.openModel(cmd, source)
		if err != nil {
			return err
		}
		defer closeInto(&err, m)
		if !cmd.Flags().Changed("seed") {
			decoding.Seed = rand.Uint64()
		}
		if m.Home() != "" {
			a.notef("%s", describeWeights(m))
		}
		stream := func(text string) {
			if !a.json {
				a.printf("%s", terminal.Text(text))
			}
		}
		question := strings.Join(words, " ")
		answer, err := m.Ask(cmd.Context(), question, decoding, stream)
		if err != nil {
			return err
		}
		return a.report(map[string]any{"model": m.Name(), "round": m.Round(), "question": question, "answer": answer}, "\n")
	}
	return cmd
}

// describeWeights says which of a home's weights answer, since a node's own page answers from newer ones.
func describeWeights(m *model.Model) string {
	text := "Answering with the checkpoint saved after " + describeTraining(m.State()) + "."
	if home.At(m.Home()).Locked() {
		text += " The node that is running there may have newer weights, which its dashboard answers with."
	}
	return text
}

// describeTraining counts supervised steps too, lest a model that has had only those pass for an untrained one.
func describeTraining(s learner.State) string {
	switch {
	case s.Imitated == 0:
		return fmt.Sprintf("%d rounds", s.Round)
	case s.Round == 0:
		return fmt.Sprintf("%d supervised steps", s.Imitated)
	}
	return fmt.Sprintf("%d supervised steps and %d rounds", s.Imitated, s.Round)
}

// addFrameFlags adds the flags that say how a bare question is worded.
func addFrameFlags(flags *pflag.FlagSet, s *model.Source) {
	flags.BoolVar(&s.Raw, "raw", false, "leave out the instruction and examples that the model was trained with")
	flags.StringVar(&s.Task, "task", "", "take them from the task or data file of this `NAME` (default: the first file)")
	configure.Own(flags, "raw", "task")
}
