package tasks

import (
	"fmt"
	"strings"
	"testing"
)

func TestEveryQuestionCarriesTheTemplateOptions(t *testing.T) {
	s := open(t, Config{
		Tasks: []string{"add"}, Generators: []Generator{times(2)}, Data: doubles(t, 1, 100),
		Thinking: "on", ChatTemplateKwargs: `{"effort": "low"}`,
	})
	questions := append(must(s.HeldOut(t.Context(), Test, 6)), rowsOf(s)[0])
	for _, source := range s.Sources() {
		q := draw(t, s, source, 0)
		rebuilt, _ := s.Rebuild(q.Ref)
		questions = append(questions, q, rebuilt)
	}
	for _, q := range questions {
		if got := fmt.Sprint(q.TemplateOptions()); got != "map[effort:low enable_thinking:true]" {
			t.Errorf("%s: %s", q.Ref, got)
		}
		q.TemplateOptions()["effort"] = "changed by a caller"
	}
}

func TestBadTemplateOptionsAreNamed(t *testing.T) {
	for _, c := range [][3]string{
		{"yes", "", "choose on or off"}, {"", "[1]", "not a JSON object"}, {"", "null", "not a JSON object"},
		{"", "{'a': True}", "not a JSON object"}, {"off", `{"enable_thinking": true}`, "contradicts"},
		{"on", `{"enable_thinking": []}`, "contradicts"},
	} {
		_, err := Open(t.Context(), Config{Tasks: []string{"add"}, Thinking: c[0], ChatTemplateKwargs: c[1]})
		if !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%q: %v", c, err)
		}
	}
}
