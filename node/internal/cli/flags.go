package cli

import (
	"errors"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"starling/node/internal/cli/internal/settings"
	"starling/node/internal/daemon"
	"starling/node/internal/model"
	"starling/rollouts/tasks"
)

const modelHelp = "`MODEL`: starter, a Hugging Face name, or a folder"

var devicePattern = regexp.MustCompile(`^(auto|cpu|cuda(:\d+)?)$`)

func checkDevice(name string) error {
	if !devicePattern.MatchString(name) {
		return errors.New("must be auto, cpu, cuda or cuda:N")
	}
	return nil
}

// addDeviceFlags adds the flags that say where and how a model computes.
func addDeviceFlags(flags *pflag.FlagSet, c *daemon.ModelConfig) {
	defer section(flags, "Device")()
	c.Device, c.Precision = "auto", "auto"
	flags.Var(settings.Checked(&c.Device, "DEVICE", checkDevice), "device", "auto, cpu, cuda or cuda:N")
	flags.Var(settings.Choice(&c.Precision, "auto", "f32", "bf16"), "precision", "auto is bf16 where the hardware has it")
	flags.Var(settings.Int(&c.Threads, 0, 1024), "threads", "CPU threads (default: every core)")
	flags.Var(settings.Size(&c.MaxMemory), "max-memory", "plan to fit in this much, such as 7GB (default: what is free)")
}

// addLoRAFlag adds --lora-rank, for the commands that train.
func addLoRAFlag(flags *pflag.FlagSet, c *daemon.ModelConfig) {
	defer section(flags, "Device")()
	flags.Var(settings.Int(&c.LoRARank, 0, 1024), "lora-rank", "train a LoRA adapter of this rank (default: every weight, if that fits)")
}

// addBitsFlags adds the flags that hold weights in fewer bits, for the commands that train a model which may be large.
func addBitsFlags(flags *pflag.FlagSet, c *daemon.ModelConfig) {
	defer section(flags, "Device")()
	flags.Var(bits(&c.BaseBits, "16", "8", "4"), "base-bits", "hold the weights under LoRA in so many bits (default: the most that fit)")
	flags.Var(bits(&c.SamplingBits, "16", "8"), "sampling-bits", "sample rounds from weights of so many bits (default: 8 where that is faster)")
}

type bitsValue struct {
	pflag.Value
	choices []string
}

func bits(target *int, choices ...string) pflag.Value {
	return bitsValue{settings.Int(target, 4, 16), choices}
}

func (v bitsValue) Type() string { return strings.Join(v.choices, "|") }

func (v bitsValue) Set(text string) error {
	if last := len(v.choices) - 1; !slices.Contains(v.choices, text) {
		return errors.New("must be " + strings.Join(v.choices[:last], ", ") + " or " + v.choices[last])
	}
	return v.Value.Set(text)
}

// addQuestionFlags adds the flags that choose built-in tasks and read the user's own questions.
func addQuestionFlags(flags *pflag.FlagSet, c *tasks.Config) {
	defer section(flags, "Question")()
	flags.StringSliceVar(&c.Tasks, "tasks", nil, "built-in tasks, each with an optional level: `a,b:2`")
	flags.StringArrayVar(&c.Data, "data", nil, "a `FILE` of your own questions, or a Hugging Face data set as OWNER/NAME[:CONFIG][:SPLIT] (repeatable)")
	flags.StringArrayVar(&c.EvalData, "eval-data", nil, "a `FILE` of held-out questions, never trained on (repeatable)")
	flags.StringArrayVar(&c.ValidData, "valid-data", nil, "a `FILE` of questions for curves and the best checkpoint (repeatable)")
	flags.StringVar(&c.Prompt, "prompt", "", "the prompt's `COLUMN`: a name, a number from 1, or a template such as '{Body} {Question}'")
	flags.StringVar(&c.Answer, "answer", "", "the answer's `COLUMN`, likewise")
	flags.StringVar(&c.System, "system", "", "`TEXT` that replaces the instruction")
	flags.Var(settings.Choice(&c.Verifier, "number", "text", "choice", "regex", "math", "countdown"), "verifier", "how answers are compared (default: guessed)")
	flags.Var(settings.Int(&c.Examples, 0, 4), "examples", "rows of the file to show before each question; exports then need --with-examples")
	flags.Var(settings.Choice(&c.Decimal, "point", "comma"), "decimal", "the decimal mark of the answers (default: guessed)")
	flags.StringVar(&c.RewardCommand, "reward-command", "", "a `COMMAND` of yours that scores completions of the data")
	flags.Var(settings.Duration(&c.RewardTimeout), "reward-timeout", "its time limit for one completion (default 10s), or an environment's for a step (30s)")
	flags.Var(settings.Int(&c.RewardWorkers, 1, 1024), "reward-workers", "copies of it that run at once (default 1)")
	flags.StringVar(&c.Env, "env", "", "the `URL` of an OpenEnv server, whose episodes are the questions")
	flags.Var(settings.Int(&c.MaxTurns, 1, 255), "max-turns", "most turns in an episode (default: the task's own, or 8)")
	flags.Var(settings.Choice(&c.Thinking, "on", "off"), "thinking", "whether the model thinks first (default: off, if it can be)")
	flags.StringVar(&c.ChatTemplateKwargs, "chat-template-kwargs", "", "a `JSON` object of variables for the chat template")
}

// addTrainingFlags adds the flags of the round and of the run, for node and testnet.
func addTrainingFlags(flags *pflag.FlagSet, c *daemon.Config) {
	defer section(flags, "Training")()
	t := &c.Training
	flags.Var(settings.Int(&c.Rounds, 1, math.MaxInt), "rounds", "stop at this many rounds in all, earlier runs included")
	flags.Var(settings.Optional(&t.Local, count), "local", "own questions a round, at least; 0 only listens (default: 1 to 8, as peers supply less)")
	flags.Var(settings.Optional(&t.External, count), "external", "peers' groups a round, at most (default 16; 4 with --local or another --rule)")
	flags.Var(settings.Int(&t.Completions, 1, 64), "completions", "completions of each question (default 8)")
	flags.Var(settings.Int(&t.MaxTokens, 1, 1<<20), "max-tokens", "longest completion (default: suits the model and the questions)")
	flags.Var(settings.Float(&t.Temperature, 0.01, 10), "temperature", "sampling temperature (default 1)")
	flags.Var(settings.Choice(&t.Rule, daemon.Rules()...), "rule", "how peers' groups count")
	addCarryOverFlag(flags, &t.CarryOver)
	flags.BoolVar(&t.NoCurriculum, "no-curriculum", false, "draw evenly from the tasks, not where most can be learnt")
	flags.Var(settings.Optional(&t.Rate, rate), "lr", "learning rate (default: suits the model)")
	flags.Var(settings.Int(&t.WarmUpRounds, 0, math.MaxInt), "lr-warmup", "rounds over which the rate rises to --lr")
	flags.Var(settings.Choice(&t.RateSchedule, "constant", "linear", "cosine"), "lr-schedule", "how it then falls, to zero at --rounds (default constant)")
	flags.Var(settings.Float(&t.KLBeta, 0, 100), "kl-beta", "weight of a KL penalty that keeps the model near its start")
	flags.Var(settings.Float(&t.LoRAAlpha, 0, 1<<16), "lora-alpha", "LoRA's alpha (default: its rank)")
	flags.BoolVar(&c.TensorBoard, "tensorboard", false, "also write the metrics for: tensorboard --logdir HOME")
	flags.Var(settings.Int(&t.StepsPerRound, 1, 64), "steps-per-round", "optimizer steps on each round's groups (default 1)")
	flags.Var(settings.Int(&t.SupervisedSteps, 0, math.MaxInt), "supervised-steps", "imitate known answers for this many steps first")
	flags.Var(settings.Optional(&c.Seed, settings.Seed), "seed", "random seed (default: drawn once, then remembered)")
	flags.Var(settings.Duration(&t.MinRoundTime), "min-round-time", "wait out the rest of a shorter round")
	flags.Var(settings.Duration(&c.CheckpointEvery), "checkpoint-every", "time between checkpoints (default 10m)")
	flags.Var(settings.Size(&c.MaxStore), "max-store", "most disk for stored groups (default 16MiB)")
	flags.Var(settings.Int(&c.EvalEvery, 1, math.MaxInt), "eval-every", "rounds between held-out evaluations (default: suits the model)")
	flags.Var(settings.Int(&c.EvalQuestions, 1, 1<<20), "eval-questions", "questions in each (default: suits the model)")
}

func addCarryOverFlag(flags *pflag.FlagSet, target *string) {
	flags.Var(settings.Choice(target, "on", "off"), "carry-over", "let completions outlast a round, so that the batch stays full (default off)")
}

func count(target *int) pflag.Value    { return settings.Int(target, 0, 1024) }
func rate(target *float64) pflag.Value { return settings.Float(target, 0, 1) }

// addDecodingFlags adds the flags that say how a model in use picks its tokens.
func addDecodingFlags(flags *pflag.FlagSet, d *model.Decoding) {
	flags.Var(settings.Int(&d.MaxTokens, 1, 1<<20), "max-tokens", "longest completion")
	flags.Var(settings.Float(&d.Temperature, 0.01, 10), "temperature", "sampling temperature (default: as in training)")
	flags.BoolVar(&d.Greedy, "greedy", false, "always take the likeliest token")
	flags.Var(settings.Seed(&d.Seed), "seed", "random seed")
}

// addSourceFlags adds the flags that name a model to use: a starting model, or what a home has trained.
func addSourceFlags(flags *pflag.FlagSet) *model.Source {
	var source model.Source
	flags.StringVar(&source.Model.Name, "model", "", "an untrained "+modelHelp+" (default: what --home has trained)")
	addHomeFlag(flags, &source.Home)
	flags.BoolVar(&source.Best, "best", false, "use the home's best checkpoint by held-out reward, not its newest")
	addDeviceFlags(flags, &source.Model)
	return &source
}

// openModel loads the model that the flags of addSourceFlags name. Close it after use.
func (a *app) openModel(cmd *cobra.Command, source *model.Source) (*model.Model, error) {
	s, err := a.chooseModel(cmd, source)
	if err != nil {
		return nil, err
	}
	return model.Open(cmd.Context(), s)
}

// chooseModel settles whether the flags of addSourceFlags mean a starting model or a home's.
func (a *app) chooseModel(cmd *cobra.Command, source *model.Source) (model.Source, error) {
	s := *source
	s.Log, s.Model.Progress = a.log, a.downloads()
	_, err := os.Stat(daemon.KeyPath(s.Home))
	switch hasNode, typed := err == nil, settings.OnCommandLine(cmd.Flags(), "model"); {
	case !typed && (hasNode || s.Best):
		// A model in the file or the environment is what the node started from. The user wants what it became.
		s.Model.Name = ""
	case typed && s.Best:
		return s, usagef("--best picks among a home's checkpoints; use it with --home, not --model")
	case typed && hasNode && settings.OnCommandLine(cmd.Flags(), "home"):
		a.log.Warn("using the untrained --model; leave it out for what --home has trained")
	}
	return s, nil
}
