// Package catalog names the sources of questions that are not on this machine's disk: the built-in tasks, and data sets on the Hub.
package catalog

import (
	"cmp"

	"starling/rollouts/tasks/internal/builtin"
)

// The families of built-in tasks. Each name is valid in --tasks.
const (
	Short  = builtin.Short  // small enough for the starter model
	Paper  = "paper"        // the nine of the SAPO paper
	Search = builtin.Search // any valid solution is right, and finding one is harder than checking it
	Agent  = builtin.Agent  // answered over several turns
)

// A Task describes a built-in task.
type Task struct {
	Name    string   `json:"name"`
	Family  string   `json:"family"`
	Version int      `json:"version"`
	Summary string   `json:"summary"`
	Levels  []string `json:"levels"` // what each level asks, from level 1
}

// List describes the built-in tasks.
func List() []Task {
	var list []Task
	for _, t := range builtin.All {
		task := Task{Name: t.Name, Family: cmp.Or(t.Family, Paper), Version: t.Version, Summary: t.Summary}
		for _, level := range t.Levels {
			task.Levels = append(task.Levels, level.About)
		}
		list = append(list, task)
	}
	return list
}
