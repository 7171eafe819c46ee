package sweep

import (
	"cmp"
	"maps"
	"slices"

	"starling/engine"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/catalog"
)

var (
	paperSplits = []Split{{8, 0}, {6, 2}, {4, 4}, {2, 6}}
	evenSplit   = []Split{{8, 0}, {4, 4}}
	fiveSeeds   = []uint64{1, 2, 3, 4, 5}
	starter     = []string{engine.Starter}
	searchTasks = tasks.Config{Tasks: []string{catalog.Search}}
)

// paperTasks are at the levels that have Reasoning Gym's default sizes.
var paperTasks = tasks.Config{Tasks: []string{
	"arc_1d:4", "base_conversion:4", "basic_arithmetic:4", "bf:4", "binary_matrix:4",
	"calendar_arithmetic:4", "decimal_arithmetic:4", "fraction_simplification:4", "propositional_logic:3",
}}

var presets = map[string]Plan{
	"small": {
		Setup:  Setup{Nodes: 8, Models: starter, Config: settings.Config{Rounds: 300, EvalEvery: 50, EvalQuestions: 300}},
		Splits: evenSplit, Rules: []string{solved}, Seeds: fiveSeeds,
	},
	"search": {
		Setup:  Setup{Nodes: 8, Models: starter, Config: settings.Config{Questions: searchTasks, Rounds: 1400, EvalEvery: 100, EvalQuestions: 150}},
		Splits: []Split{{8, 0}, {1, 16}}, Rules: []string{replay}, Seeds: fiveSeeds,
	},
	"paper": {
		Setup: Setup{Nodes: 8, Models: []string{"Qwen/Qwen2.5-0.5B-Instruct"}, Config: settings.Config{
			Questions: paperTasks, Rounds: 2000, EvalEvery: 100, Swarm: &settings.Swarm{NoFilter: true},
		}},
		Splits: paperSplits, Rules: []string{"sapo"}, Draws: []string{Even}, Seeds: []uint64{1},
	},
}

// Presets lists the names that [Plan.WithPreset] takes.
func Presets() []string { return slices.Sorted(maps.Keys(presets)) }

// WithPreset fills in what p leaves open from a preset.
func (p Plan) WithPreset(preset string) Plan {
	d := presets[preset]
	p.Nodes, p.Rounds, p.EvalEvery = cmp.Or(p.Nodes, d.Nodes), cmp.Or(p.Rounds, d.Rounds), cmp.Or(p.EvalEvery, d.EvalEvery)
	p.Models, p.WarmUps = orElse(p.Models, d.Models), orElse(p.WarmUps, d.WarmUps)
	p.Splits, p.Rules, p.Seeds = orElse(p.Splits, d.Splits), orElse(p.Rules, d.Rules), orElse(p.Seeds, d.Seeds)
	p.Draws, p.EvalQuestions = orElse(p.Draws, d.Draws), cmp.Or(p.EvalQuestions, d.EvalQuestions)
	p.Swarm = new(*cmp.Or(p.Swarm, &settings.Swarm{})) // a copy, since the caller's must not change
	p.NoFilter = p.NoFilter || d.Swarm != nil && d.NoFilter
	if len(p.Questions.Data) == 0 {
		p.Questions.Tasks = orElse(p.Questions.Tasks, d.Questions.Tasks)
	}
	return p
}
