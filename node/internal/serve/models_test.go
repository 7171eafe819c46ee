package serve

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"starling/node/internal/frame"
	"starling/node/internal/model"
	"starling/rollouts/tasks"
)

type framedNode struct{ *fakeNode }

func (framedNode) Served() *model.Served {
	return &model.Served{Model: frame.Model{Frame: &tasks.Frame{Instruction: "usual"}}, Frames: []tasks.Frame{
		{Task: "countdown", Level: 1, Instruction: "make"}, {Task: "countdown", Level: 4, Instruction: "think"}, {Task: "a:b.csv", Instruction: "rows"},
	}}
}

func TestAQuestionIsWordedAsItsTaskWas(t *testing.T) {
	h := handler{nodes: []Node{framedNode{newFakeNode(0, 1)}}}
	for task, want := range map[string]string{"": "usual", "maze:1": "usual", "countdown:4": "think", "countdown:2": "make", "a:b.csv": "rows"} {
		models, err := h.models(httptest.NewRequest(http.MethodPost, "/v1/chat/completions?task="+task, nil))
		if err != nil {
			t.Fatal(err)
		}
		if m, _, _ := models[0].Open(t.Context()); m.Frame.Instruction != want {
			t.Errorf("with the task %q the instruction is %q, want %q", task, m.Frame.Instruction, want)
		}
	}
}
