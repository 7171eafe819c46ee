package settings

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"starling/node/internal/approval"
	"starling/rollouts/tasks"
)

// oldRecord is a Record in the formats 1 and 2, which named a set of defaults and did not hold their values.
// The figures in this file are those of the releases that wrote them, and must not follow defaults.go.
type oldRecord struct {
	Profile string `json:"profile"` // "starter", "cpu" or "gpu"

	// Format 1 kept these settings and no others.
	Model       string    `json:"model"`
	Seed        *uint64   `json:"seed,string"`
	Questions   Questions `json:"questions"`
	MaxTokens   int       `json:"max_tokens"`
	Temperature float64   `json:"temperature"`

	// Format 2 marked a run that began in format 1 with FirstLimits, and any other with Sized.
	FirstLimits bool              `json:"first_limits"`
	Sized       bool              `json:"sized"`
	InForce     map[string]string `json:"in_force"`
}

// UnmarshalJSON reads a record of any format, from home.json or from a checkpoint.
func (r *Record) UnmarshalJSON(data []byte) error {
	type current Record
	var file struct {
		current
		oldRecord
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return err
	}
	if *r = Record(file.current); file.Profile != "" {
		file.migrate(r)
	}
	r.keepImitation(r.Settings.SupervisedSteps)
	return nil
}

// migrate writes out the values that the old record's run was trained with.
func (old oldRecord) migrate(r *Record) {
	s := &r.Settings
	r.Defaults = old.defaults()
	switch rate, err := strconv.ParseFloat(old.InForce["lr"], 64); {
	case old.Model != "": // format 1 did not keep a rate that was given, so it is left to RecallRate
		s.Model.Name, s.Seed, s.Questions, s.MaxTokens, s.Temperature = old.Model, old.Seed, old.Questions, old.MaxTokens, old.Temperature
		// It stored the default tasks as if they had been given, and a later --data would be mixed with them.
		if len(s.Data) == 0 && slices.Equal(s.Tasks, r.Defaults.Tasks) {
			s.Tasks = nil
		}
		if s.RewardCommand != "" {
			s.RewardDir = approval.RewardDir(s.Questions) // nor did it keep the command's folder
		}
	case s.Rate == nil && err == nil:
		r.Defaults.Rate = &rate
	}
	s.DataUnchecked = len(s.Data) > 0 // it trained on its data as that was read, whatever a check would now say
	// Rows of the data were shown before each question, and a run that learnt with them needs them. Format 1 stored no frames.
	if r.Frames == nil && len(s.Data) > 0 || slices.ContainsFunc(r.Frames, func(f tasks.Frame) bool { return f.Rows() > 0 }) {
		s.Examples = 4
	}
	if old.Sized {
		return
	}
	s.SamplingBits = cmp.Or(s.SamplingBits, 16)
	sameLimit := old.Profile == "starter" && len(s.Data) == 0
	if s.MaxTokens == 0 && (old.Model != "" || old.FirstLimits) && !sameLimit {
		if s.MaxTokens = r.AnswerTokens; s.MaxTokens == 0 {
			s.MaxTokens = old.firstLimit(OrTasks(s.Questions, r.Defaults))
		}
	}
}

func (old oldRecord) defaults() Config {
	d := Config{
		Model:     Model{Device: "auto", Precision: "auto"},
		Questions: Questions{Tasks: []string{"paper"}}, EvalEvery: 100, EvalQuestions: 450, CheckpointEvery: 10 * time.Minute,
		Training: Training{Rule: "replay", Local: new(1), External: new(16), Completions: 8, Temperature: 1, StepsPerRound: 1},
	}
	switch old.Profile {
	case "starter":
		d.Tasks, d.EvalQuestions, d.CheckpointEvery = []string{"short"}, 600, 30*time.Second
	case "cpu":
		d.EvalEvery, d.EvalQuestions = 50, 144
	}
	return d
}

// firstLimit is the default of --max-tokens in format 1. It followed the questions, so they are opened to find it.
func (old oldRecord) firstLimit(q Questions) int {
	const choice, reasoning = 16, 384
	limit := reasoning // for a reward command, which must not be started here, and for files that have gone
	if q.RewardCommand == "" {
		if set, err := tasks.Open(context.Background(), q); err == nil {
			defer func() { _ = set.Close() }()
			limit = 0
			for _, source := range set.Sources() {
				needs := set.MaxTokens(source)
				for _, file := range set.Files() {
					if file.Source == source && file.Verifier == "choice" && needs < reasoning { // else --system has raised it
						needs = choice
					}
				}
				if source.IsData() {
					needs = min(needs, reasoning)
				}
				limit = max(limit, needs)
			}
		}
	}
	bounds := map[string][2]int{"starter": {8, 64}, "cpu": {16, 256}, "gpu": {256, 1024}}[old.Profile]
	return min(max(limit, bounds[0]), bounds[1])
}

// RecallRate gives a record that does not know its rate the one of the run's last round.
func (r *Record) RecallRate(last float64) {
	if r.Exists() && r.Settings.Rate == nil && r.Defaults.Rate == nil {
		r.Settings.Rate = &last
	}
}

// keepImitation has a run from before --imitate go on as its supervised steps began.
func (r *Record) keepImitation(steps int) {
	if steps > 0 && r.Defaults.Imitate == "" && r.Settings.Imitate == "" {
		r.Settings.Imitate = "answer"
	}
}
