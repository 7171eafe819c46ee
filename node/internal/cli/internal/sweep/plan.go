// Package sweep compares ways of sharing: it trains a lockstep swarm for each
// split, rule and seed, and sums up the runs with intervals across the seeds.
package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"starling/engine"
	"starling/node/internal/cli/internal/cards"
	"starling/node/internal/lab"
	"starling/node/internal/settings"
	"starling/rollouts/tasks/catalog"
)

// The ways in which nodes draw their questions.
const (
	Curriculum = "curriculum"
	Even       = "even"
)

// The rules that a sweep has to tell apart.
const (
	replay = "replay"
	solved = "solved"
)

// A Plan crosses splits, rules, rates and draws into arms, and runs each arm on each seed.
type Plan struct {
	Setup
	Splits   []Split
	Rules    []string  // the node's default if empty
	Rates    []float64 // likewise
	Draws    []string  // Curriculum, Even or both; likewise
	Control  bool      // give each sharing split a lone control
	Seeds    []uint64
	Baseline string // the name of the arm that others are compared with; the best lone one if empty
}

// Setup is what the runs in one folder have in common.
type Setup struct {
	Nodes   int
	Models  []string // dealt out in turn
	WarmUps []WarmUp // likewise

	// Config is the pattern for every node. What decides a run's result must be in the folder's manifest too.
	settings.Config
}

// A Split is a round's local and external groups.
type Split struct {
	Local    int `json:"local"`
	External int `json:"external"`
}

// ParseSplit reads a split such as "4/4".
func ParseSplit(text string) (Split, error) {
	local, external, _ := strings.Cut(text, "/")
	i, badLocal := strconv.Atoi(local)
	j, badExternal := strconv.Atoi(external)
	if badLocal != nil || badExternal != nil || i < 1 || j < 0 || max(i, j) > 1024 {
		return Split{}, errors.New("must be local/external groups, such as 4/4, with 1 to 1024 local and 0 to 1024 external")
	}
	return Split{i, j}, nil
}

func (s Split) String() string { return fmt.Sprintf("%d/%d", s.Local, s.External) }

// A WarmUp replaces the supervised training that the starter begins with.
type WarmUp struct {
	Tasks []string `json:"tasks"` // every short task if empty
	Steps int      `json:"steps"`
}

// ParseWarmUp reads a warm-up such as "add+sort:300", or "short:100" for every task.
func ParseWarmUp(text string) (WarmUp, error) {
	names, count, _ := strings.Cut(text, ":")
	steps, err := strconv.Atoi(count)
	if err != nil || steps < 1 || names == "" {
		return WarmUp{}, errors.New("must be tasks and steps, such as add+sort:300 or short:100")
	}
	if names == catalog.Short {
		return WarmUp{Steps: steps}, nil
	}
	return WarmUp{strings.Split(names, "+"), steps}, nil
}

func (w WarmUp) String() string {
	if len(w.Tasks) == 0 {
		return fmt.Sprintf("%s:%d", catalog.Short, w.Steps)
	}
	return fmt.Sprintf("%s:%d", strings.Join(w.Tasks, "+"), w.Steps)
}

// An Arm is one way of training.
type Arm struct {
	Split
	Rule    string  `json:"rule"`    // empty if the nodes are alone and do not replay
	Control bool    `json:"control"` // own informative groups stand in for the foreign ones
	Rate    float64 `json:"rate"`    // 0 is the node's default
	Even    bool    `json:"even"`    // there is no curriculum
}

func (a Arm) String() string {
	name := a.Split.String() + " " + a.Rule
	switch {
	case a.Control:
		name = a.Split.String() + " control"
	case a.External == 0:
		name = strings.TrimSpace(a.Split.String() + " alone " + a.Rule)
	}
	if a.Even {
		name += " " + Even
	}
	if a.Rate != 0 {
		name += fmt.Sprintf(" lr %g", a.Rate)
	}
	return name
}

func (p Plan) arms() []Arm {
	var arms []Arm
	add := func(a Arm) {
		for _, draw := range orElse(p.Draws, []string{Curriculum}) {
			for _, rate := range orElse(p.Rates, []float64{0}) {
				if a.Even, a.Rate = draw == Even, rate; !slices.Contains(arms, a) {
					arms = append(arms, a)
				}
			}
		}
	}
	for _, split := range p.Splits {
		if p.Control && split.External > 0 {
			add(Arm{Split: split, Control: true})
		}
		for _, rule := range orElse(p.Rules, []string{replay}) {
			if split.External == 0 && rule != replay {
				rule = "" // the other rules differ only in what they make of peers
			}
			add(Arm{Split: split, Rule: rule})
		}
	}
	return arms
}

func (p Plan) armNames() (names []string) {
	for _, arm := range p.arms() {
		names = append(names, arm.String())
	}
	return names
}

func orElse[T any](values, fallback []T) []T {
	if len(values) == 0 {
		return fallback
	}
	return values
}

func (p Plan) validate() error {
	switch {
	case p.Nodes < 1 || p.Rounds < 1 || p.EvalEvery < 1 || len(p.Models) == 0 || len(p.Splits) == 0 || len(p.Seeds) == 0:
		return settings.Invalidf("a sweep needs --nodes, --model, --rounds, --eval-every, --splits and --seeds")
	case len(slices.Compact(slices.Sorted(slices.Values(p.Seeds)))) < len(p.Seeds):
		return settings.Invalidf("--seeds repeats a seed, which would narrow the intervals falsely: give each once")
	case max(len(p.Models), len(p.WarmUps)) > p.Nodes:
		return settings.Invalidf("there are more models or warm-ups than nodes to deal them to: raise --nodes")
	case p.Baseline != "" && !slices.Contains(p.armNames(), p.Baseline):
		return settings.Invalidf("--baseline %q is none of the arms: %s", p.Baseline, strings.Join(p.armNames(), ", "))
	case p.Nodes == 1 && slices.ContainsFunc(p.Splits, func(s Split) bool { return s.External > 0 }):
		return settings.Invalidf("one node has nobody to share with: raise --nodes, or give --splits 8/0")
	}
	return nil
}

// members returns the nodes of one of an arm's runs.
func (s Setup) members(a Arm) []lab.Experiment {
	members := make([]lab.Experiment, s.Nodes)
	for i := range members {
		c := s.Config
		if c.Model.Name = dealt(s.Models, i); c.Model.Name == engine.Starter && c.Threads == 0 {
			c.Threads = 1 // more would only spin, and be charged for it
		}
		c.Model = cards.Deal(c.Model, i, s.Nodes)
		c.Local, c.External, c.Rule, c.NoCurriculum = &a.Local, &a.External, cmp.Or(a.Rule, solved), a.Even
		if a.Rate != 0 {
			c.Rate = &a.Rate
		}
		warmUp := dealt(s.WarmUps, i)
		members[i] = lab.Experiment{Config: c, WarmUpTasks: warmUp.Tasks, WarmUpSteps: warmUp.Steps, Control: a.Control}
	}
	return members
}

func (s Setup) evaluatesAt(round int) bool { return round%s.EvalEvery == 0 || round == s.Rounds }

// startName says what the i'th node starts from.
func (s Setup) startName(i int) string {
	if len(s.WarmUps) == 0 {
		return dealt(s.Models, i)
	}
	return dealt(s.Models, i) + " " + dealt(s.WarmUps, i).String()
}

func dealt[T any](values []T, i int) (value T) {
	if len(values) > 0 {
		value = values[i%len(values)]
	}
	return value
}
