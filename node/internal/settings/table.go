package settings

import (
	"errors"
	"math"
	"regexp"
	"slices"

	"starling/identity"
	"starling/node/internal/invite"
	"starling/node/internal/library"
	"starling/node/internal/rule"
	"starling/rollouts"
)

// This file is the table of settings, in parts. The part that holds a row decides which commands take its flag.
// After a change here, `make docs` writes docs/commands.md again.

// All returns every row, bound to c's fields. A lone node has none of a swarm's.
func All(c *Config) Table {
	t := slices.Concat(RunRows(c), QuestionRows(&c.Questions), TrainingRows(c), TeachingRows(&c.Teaching), DeviceRows(&c.Model), FittingRows(&c.Model))
	if c.Swarm == nil {
		return t
	}
	return slices.Concat(t, SwarmRows(c.Swarm), InvitationRows(c.Swarm), TrustRows(c.Swarm))
}

// RunRows are for node.
func RunRows(c *Config) Table {
	return Table{
		{Name: "model", Value: Text(&c.Model.Name, "MODEL"), Help: "starter, a Hugging Face name, or a folder",
			Default: "the home's, else one that suits the device"},
		{Name: "forget", Value: Words(&c.Forget, "FLAG,..."), Help: "put flags that the home remembers back to their defaults, as in lr,data", Traits: NotRemembered},
		{Name: "go-questions", Value: Bool(&c.goQuestions), Traits: NoFlag},
		{Name: "go-rule", Value: Bool(&c.goRule), Traits: NoFlag},
	}
}

// QuestionRows are for every command that reads questions.
func QuestionRows(q *Questions) Table {
	anyReward := func(target *float64) Value { return Float(target, -1e100, 1e100) }
	return Table{
		{Name: "tasks", Value: Words(&q.Tasks, "a,b:2"), Help: "built-in tasks, each with an optional level", Page: "tasks.md"},
		{Name: "data", Value: Repeated(&q.Data, "FILE"), Help: "your own questions, or a Hugging Face data set as OWNER/NAME[:CONFIG][:SPLIT]; mixes with --tasks (repeatable)",
			Page: "your-data.md", Traits: OwnWork},
		{Name: "eval-data", Value: Repeated(&q.EvalData, "FILE"), Help: "held-out questions for eval, never trained on (repeatable)",
			Page: "your-data.md#held-out-rows", Traits: OwnWork},
		{Name: "valid-data", Value: Repeated(&q.ValidData, "FILE"), Help: "held-out questions for curves and the best checkpoint (repeatable)",
			Page: "your-data.md#held-out-rows", Traits: OwnWork},
		{Name: "prompt", Value: Text(&q.Prompt, "COLUMN"), Help: "the prompt's column: a name, a number from 1, or a template such as '{Body} {Question}'",
			Default: "guessed", Page: "your-data.md#columns"},
		{Name: "answer", Value: Text(&q.Answer, "COLUMN"), Help: "the answer's column, written in the same way", Default: "guessed"},
		{Name: "system", Value: Text(&q.System, "TEXT"), Help: "replaces the instruction", Traits: OwnWork},
		{Name: "examples", Value: Int(&q.Examples, 0, 4), Help: "rows of the file to show before each question; exports then need --with-examples"},
		{Name: "verifier", Value: Choice(&q.Verifier, "number", "text", "exact", "choice", "regex", "math", "countdown"), Help: "how answers are compared", Default: "guessed"},
		{Name: "decimal", Value: Choice(&q.Decimal, "point", "comma"), Help: "the decimal mark of the answers", Default: "guessed"},
		{Name: "data-unchecked", Value: Bool(&q.DataUnchecked), Help: "only warn of a column that the questions seem to need, of a few faulty rows, or of training on a test split"},
		{Name: "max-rows", Value: Int(&q.MaxRows, 1, 10_000_000), Help: "reads only so many rows of each --data", Default: "all"},
		{Name: "reward", Value: Repeated(&q.Reward, "FILE.py:FUNCTION"), Help: "a reward function as TRL takes it; several are summed (repeatable)",
			Page: "rewards.md#a-python-function", Traits: OwnWork},
		{Name: "judge", Value: Text(&q.Judge, "URL"), Help: "an OpenAI endpoint whose model scores completions; its key is read from STARLING_JUDGE_KEY",
			Page: "rewards.md#a-model-as-judge", Traits: OwnWork},
		{Name: "judge-model", Value: Text(&q.JudgeModel, "NAME"), Help: "the judge's model", Default: "the server's only one"},
		{Name: "judge-prompt", Value: Text(&q.JudgePrompt, "TEXT"), Help: "the judge's rubric", Default: "how correct, complete and helpful"},
		{Name: "reward-command", Value: Text(&q.RewardCommand, "COMMAND"), Help: "your own program that scores completions of the data",
			Page: "rewards.md", Traits: OwnWork},
		{Name: "reward-groups", Value: Bool(&q.RewardGroups), Help: "give the reward command whole groups, so that it can rank", Page: "rewards.md#whole-groups"},
		{Name: "reward-dir", Value: Text(&q.RewardDir, "DIR"), Traits: NoFlag},
		{Name: "reward-timeout", Value: Duration(&q.RewardTimeout), Help: "time limit for one reward, or for one step of an environment", Default: "10s; 2m for a judge, 30s for a step"},
		{Name: "reward-workers", Value: Int(&q.RewardWorkers, 1, 1024), Help: "copies of your reward that run at once, or requests to the judge", Default: "1, or 64 for a judge"},
		{Name: "right-at", Value: Optional(&q.RightAt, anyReward), Help: "under your own reward, the least that counts as right",
			Default: "1, if rewards are all 0 or 1", Page: "rewards.md#what-counts-as-right"},
		{Name: "env", Value: Text(&q.Env, "URL"), Help: "an OpenEnv server, whose episodes are the questions", Page: "agents.md", Traits: OwnWork},
		{Name: "env-reset", Value: Text(&q.EnvReset, "JSON"), Help: "further arguments for the server's reset", Page: "agents.md#seeds"},
		{Name: "env-unchecked", Value: Bool(&q.EnvUnchecked), Help: "take a server that has only one problem or ignores its seed, and hold nothing out"},
		{Name: "max-turns", Value: Int(&q.MaxTurns, 1, 255), Help: "most turns in an episode", Default: "the task's own, or 8"},
		{Name: "thinking", Value: Choice(&q.Thinking, "on", "off"), Help: "whether the model thinks before it answers", Default: "off, if it can be",
			Page: "rewards.md#thinking-models"},
		{Name: "chat-template-kwargs", Value: Text(&q.ChatTemplateKwargs, "JSON"), Help: "an object of variables for the chat template"},
	}
}

// TrainingRows are for node and testnet.
func TrainingRows(c *Config) Table {
	const suitsModel = "suits the model"
	groups := func(target *int) Value { return Int(target, 0, 1024) }
	rate := func(target *float64) Value { return Float(target, 0, 1) }
	return Table{
		{Name: "rounds", Value: roundsFlag(c), Help: "stop at this many rounds in all, earlier runs included; 0 takes supervised steps alone", Default: "no limit"},
		{Name: "supervised-only", Value: Bool(&c.SupervisedOnly), Traits: NoFlag},
		{Name: "local", Value: Optional(&c.Local, groups), Help: "the fewest questions that the node answers itself in a round; with 0 it learns only from peers", Page: "internals/algorithm.md#a-round"},
		{Name: "external", Value: Optional(&c.External, groups), Help: "the most groups that a round takes from peers; the node samples more as fewer come"},
		{Name: "completions", Value: Int(&c.Completions, 1, rollouts.MaxCompletions), Help: "completions of each question"},
		{Name: "max-tokens", Value: Tokens(&c.MaxTokens), Help: "longest completion", Default: "suits the model and the questions"},
		{Name: "temperature", Value: Temperature(&c.Temperature), Help: "sampling temperature", Default: "0.7 if the model reasons first, else 1"},
		{Name: "rule", Value: Choice(&c.Rule, rule.Names()...), Help: "the learning rule; sapo is plain GRPO for a node alone", Page: "internals/algorithm.md#rules"},
		{Name: "carry-over", Value: Choice(&c.CarryOver, "on", "off"), Help: "let completions outlast a round, so that the batch stays full", Default: "off"},
		{Name: "no-curriculum", Value: Bool(&c.NoCurriculum), Help: "draw evenly from the tasks, not where most can be learnt", Page: "internals/algorithm.md#the-curriculum"},
		{Name: "lr", Value: Optional(&c.Rate, rate), Help: "AdamW's learning rate", Default: suitsModel},
		{Name: "lr-warmup", Value: Int(&c.WarmUpRounds, 0, math.MaxInt), Help: "rounds over which the rate rises to --lr"},
		{Name: "lr-schedule", Value: Choice(&c.RateSchedule, "constant", "linear", "cosine"), Help: "how the rate then falls, to zero at --rounds", Default: "constant"},
		{Name: "kl-beta", Value: Float(&c.KLBeta, 0, 100), Help: "weight of a KL penalty that keeps the model near its start, which then stays in memory"},
		{Name: "lora-alpha", Value: Float(&c.LoRAAlpha, 0, 1<<16), Help: "PEFT's lora_alpha, folded into an exported adapter", Default: "the rank"},
		{Name: "tensorboard", Value: Bool(&c.TensorBoard), Help: "also write the metrics for: tensorboard --logdir HOME"},
		{Name: "steps-per-round", Value: Int(&c.StepsPerRound, 1, 64), Help: "optimizer steps on each round's groups; those after the first are clipped"},
		{Name: "supervised-steps", Value: Int(&c.SupervisedSteps, 0, math.MaxInt), Help: "imitate known solutions for this many steps before the first round",
			Page: "supervised.md"},
		{Name: "imitate", Value: Choice(&c.Imitate, "whole", "answer"), Help: "what supervised steps copy of a worked solution", Default: "whole"},
		{Name: "seed", Value: Optional(&c.Seed, Seed), Help: "random seed", Default: "drawn once, then remembered"},
		{Name: "min-round-time", Value: Duration(&c.MinRoundTime), Help: "rest after a quicker round"},
		{Name: "checkpoint-every", Value: Duration(&c.CheckpointEvery), Help: "time between checkpoints", Default: suitsModel},
		{Name: "max-store", Value: Size(&c.MaxStore, rollouts.MaxSize), Help: "most disk for stored groups", Default: "16MiB"},
		{Name: "max-library", Value: Size(&c.MaxLibrary, library.MinSize), Help: "most disk for the library of solutions", Default: "1GiB", Page: "library.md#disk"},
		{Name: "eval-every", Value: Int(&c.EvalEvery, 1, math.MaxInt), Help: "rounds between held-out evaluations", Default: suitsModel},
		{Name: "eval-questions", Value: Int(&c.EvalQuestions, 1, 1<<20), Help: "questions in each evaluation", Default: suitsModel},
	}
}

// TeachingRows are for teach.
func TeachingRows(t *Teaching) Table {
	count := func(target *int) Value { return Int(target, 0, math.MaxInt) }
	return Table{
		{Name: "teaches", Value: Bool(&t.Teaches), Traits: NoFlag},
		{Name: "endpoint", Value: Text(&t.Endpoint, "URL"), Help: "an OpenAI endpoint whose model teaches, in place of a local one", Page: "teachers.md#a-model-behind-an-endpoint"},
		{Name: "endpoint-key", Value: Text(&t.EndpointKey, "KEY"), Help: "its key, which is never stored; STARLING_ENDPOINT_KEY keeps it off the command line", Traits: NotRemembered},
		{Name: "endpoint-timeout", Value: Duration(&t.EndpointTimeout), Help: "time limit for one reply", Default: "5m"},
		{Name: "send-rows", Value: Bool(&t.SendRows), Help: "let a private swarm's rows go to an endpoint on another machine",
			Page: "teachers.md#what-the-endpoint-sees", Traits: NotRemembered},
		{Name: "parallel", Value: Int(&t.Parallel, 1, 1024), Help: "completions under way at once", Default: "32, or 4 for an endpoint"},
		{Name: "max-requests", Value: Optional(&t.MaxRequests, count), Help: "stop after so many requests in this start; with 0, only hand out the library", Default: "no limit"},
	}
}

// DeviceRows are for every command that loads a model.
func DeviceRows(m *Model) Table {
	return Table{
		{Name: "device", Value: Checked(&m.Device, "DEVICE", checkDevice), Help: "auto, cpu, cuda or cuda:N; auto takes a GPU that passes its self-check"},
		{Name: "precision", Value: Choice(&m.Precision, "auto", "f32", "bf16"), Help: "auto is bf16 where the hardware has it"},
		{Name: "threads", Value: Int(&m.Threads, 0, 1024), Help: "CPU threads", Default: "every core"},
		{Name: "max-memory", Value: Size(&m.MaxMemory, 0), Help: "plan to fit in this much, such as 7GB", Default: "what is free"},
	}
}

// FittingRows are for the commands that train a model, which may be too large to train in full.
func FittingRows(m *Model) Table {
	return Table{
		{Name: "lora-rank", Value: Int(&m.LoRARank, 0, 1024), Help: "train a LoRA adapter of this rank", Default: "every weight, if that fits"},
		{Name: "base-bits", Value: Choice(&m.BaseBits, 16, 8, 4), Help: "hold the weights under LoRA in so many bits", Default: "the most that fit",
			Page: "models.md#fitting-a-larger-model"},
		{Name: "sampling-bits", Value: Choice(&m.SamplingBits, 16, 8), Help: "on a CPU, sample rounds from a copy of the weights in so many bits", Default: "8 where that is faster"},
	}
}

// SwarmRows say which swarm, and how to reach it. They are for node, seed and swarm show.
func SwarmRows(s *Swarm) Table {
	return Table{
		{Name: "swarm", Value: Text(&s.Name, "NAME"), Help: "the swarm's name", Default: "commons", Traits: Joins},
		{Name: "join", Value: Words(&s.Join, "INVITE"), Help: "an invitation, the address of any member, or /dnsaddr/NAME (repeatable)",
			Page: "swarm.md#invitations", Traits: Joins | OneSwarm},
		{Name: "listen", Value: Words(&s.Listen, "ADDR"), Help: "listen on HOST:PORT or a multiaddress (repeatable)", Default: "every interface", Traits: Joins},
		{Name: "advertise", Value: Words(&s.Advertise, "HOST:PORT"), Help: "tell peers to dial this, such as a forwarded port (repeatable)", Traits: Joins},
		{Name: "swarm-key", Value: Path(&s.KeyFile, "FILE"), Help: "a private swarm's key, made by: starling key new-swarm", Page: "swarm.md#private-swarms", Traits: Joins},
		{Name: "lan", Value: Bool(&s.LAN), Help: "find members on the local network, by mDNS", Traits: Joins | OneSwarm},
		{Name: "public", Value: Bool(&s.Public), Help: "find members through the public IPFS and BitTorrent DHTs",
			Page: "swarm.md#the-public-networks", Traits: Joins | OneSwarm},
		{Name: "bootstrap", Value: Words(&s.Bootstrap, "ADDR"), Help: "with --public, enter at an IPFS node's address or a BitTorrent node's HOST:PORT (repeatable)",
			Traits: Joins | OneSwarm},
		{Name: "max-bandwidth", Value: Size(&s.MaxBandwidth, 0), Help: "most bytes a second in each direction, such as 200kB"},
	}
}

// InvitationRows say what a member offers to newcomers. They are for node and seed.
func InvitationRows(s *Swarm) Table {
	return Table{
		{Name: "about", Value: Text(&s.About, "TEXT"), Help: "the swarm's purpose, in up to 280 bytes, for invitations and visitors", Traits: OneSwarm},
		{Name: "list", Value: Bool(&s.List), Help: "with --public, have the swarm appear in: starling swarm list", Traits: OneSwarm},
		{Name: "suggest", Value: List(&s.Suggest, "MODEL", parseSuggestion), Traits: OneSwarm,
			Help: "a model for the invitation to name before the node's own, the best first (repeatable)"},
		{Name: "share-data", Value: Bool(&s.ShareData), Traits: OneSwarm,
			Help: "even in a swarm with no key, publish groups on your --data or --env, and serve its rows to whoever has your invitation"},
	}
}

// TrustRows say what a training node takes from its swarm. They are for node.
func TrustRows(s *Swarm) Table {
	return Table{
		{Name: "allow", Value: List(&s.Allow, "ID", parseAuthor), Help: "take groups only from this author (repeatable)"},
		{Name: "block", Value: List(&s.Block, "ID", parseAuthor), Help: "take no groups from this author (repeatable)"},
		{Name: "peer-questions", Value: Bool(&s.PeerQuestions), Help: "in a private swarm, also train on peers' data that this node lacks", Traits: OneSwarm},
		{Name: "reward-peers", Value: Bool(&s.RewardPeers), Help: "show peers' text to your own reward, judge or environment even in a swarm with no key", Traits: OneSwarm},
		{Name: "trust", Value: Words(&s.Trust, "ID|all|none"), Help: "the peers whose wording and reasoning may be trained on (repeatable)", Default: "a private swarm's members, and those in --allow",
			Page: "threat-model.md#trust", Traits: OneSwarm},
		{Name: "no-filter", Value: Bool(&s.NoFilter), Help: "keep peers' completions that this model finds wildly unlikely", Traits: OneSwarm},
	}
}

var devicePattern = regexp.MustCompile(`^(auto|cpu|cuda(:\d+)?)$`)

func checkDevice(name string) error {
	if !devicePattern.MatchString(name) {
		return errors.New("must be auto, cpu, cuda or cuda:N")
	}
	return nil
}

func parseAuthor(text string) (identity.ID, error) {
	id, err := identity.ParseID(text)
	if err != nil {
		return id, errors.New("must be a node's ID, as `starling key show` prints it")
	}
	return id, nil
}

func parseSuggestion(model string) (string, error) {
	if !invite.IsModelName(model) {
		return "", errors.New("must be starter or a name on the Hub, since others cannot load a folder of yours")
	}
	return model, nil
}
