package member

import (
	"strings"
	"testing"

	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

func TestPublicCommonsHasItsOwnQuestions(t *testing.T) {
	for want, c := range map[string]settings.Config{
		commonsTasks: {Swarm: &settings.Swarm{Public: true}},
		"add":        {Swarm: &settings.Swarm{Public: true}, Questions: tasks.Config{Tasks: []string{"add"}}},
		"":           {Swarm: &settings.Swarm{Public: true, Name: "birds"}},
	} {
		if c, _, err := Accept(c, true); err != nil || strings.Join(c.Tasks, "") != want {
			t.Errorf("got %v (%v), want %q", c.Tasks, err, want)
		}
	}
}
