package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"starling/node/internal/report"
	"starling/node/internal/settings"
)

func (a *app) teachCommand() *cobra.Command {
	var d service
	d.config.Teaches = true
	cmd := &cobra.Command{
		Use:   "teach",
		Short: "Answer a swarm's questions with a strong model, and train nothing",
		Long: `Answer the questions that a swarm's library lacks, so that its members can learn from the solutions.
The model is a local one, which stays frozen, or any behind an OpenAI endpoint. With no swarm,
the teacher fills its own library. Its home remembers all but the endpoint's key.`,
		Example: `  starling teach --join INVITE --model Qwen/Qwen2.5-7B-Instruct
  starling teach --join INVITE --endpoint http://localhost:11434/v1 --model qwen3:8b
  starling teach --data questions.csv --endpoint http://localhost:8080/v1 --max-requests 2000`,
	}
	flags := cmd.Flags()
	run := settings.RunRows(&d.config)
	run[0].Help = "starter, a Hugging Face name or a folder; with --endpoint, one of that server's models"
	run[0].Default = "the home's, else the server's only one"
	addFlags(flags, "Home", run)
	addFlags(flags, "Question", settings.QuestionRows(&d.config.Questions))
	training := settings.TrainingRows(&d.config)
	completions := training.Only("completions")
	completions[0].Default = "2, or 8 under your own reward or environment"
	addFlags(flags, "Teaching", settings.TeachingRows(&d.config.Teaching), completions, training.Only("max-tokens", "temperature", "seed", "max-store", "max-library"))
	addFlags(flags, "Device", settings.DeviceRows(&d.config.Model))
	d.addFlags(flags)
	addFlags(flags, "Swarm", settings.TrustRows(&d.swarm).Only("allow", "block", "trust", "reward-peers"))
	a.runRemembered(cmd, &d)
	fileUnder(flags, mainFlags, "model", "endpoint", "endpoint-key", "parallel", "max-requests", "home", "tasks", "data", "max-tokens", "device", "swarm", "join")
	return cmd
}

func describeTeaching(l report.TeacherCounts) string {
	return fmt.Sprintf("%d of %d questions solved, in %d requests; %d answers were cut off, and %d failed", l.Solved, l.Questions, l.Requests, l.CutOff, l.Failed)
}

func describeTeachersModel(s report.Status) string {
	if address, served := s.Settings["endpoint"]; served {
		return fmt.Sprintf("%s at %s", s.Model, address)
	}
	if s.Device == "" {
		return s.Model + ", not loaded"
	}
	return fmt.Sprintf("%s on %s in %s, frozen", s.Model, s.Device, s.Precision)
}
