package settings

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"starling/engine"
	"starling/rollouts/tasks"
)

func openSet(t *testing.T, q Questions) *tasks.Set {
	t.Helper()
	set, err := tasks.Open(t.Context(), q)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = set.Close() })
	return set
}

// fileWithAnswer writes one row, whose answer decides how it is graded.
func fileWithAnswer(t *testing.T, answer string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "rows.csv")
	if err := os.WriteFile(path, []byte("question,answer\n\"Which?\nA) a\nB) b\","+answer+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// restart returns the record after a start with c, as it is read back from the home.
func restart(t *testing.T, r Record, c Config, info engine.Info) Record {
	t.Helper()
	stored, err := json.Marshal(r.Next(c, openSet(t, Questions{Tasks: []string{"add"}}), info, false))
	if err != nil {
		t.Fatal(err)
	}
	return record(t, string(stored))
}

func record(t *testing.T, stored string) (r Record) {
	t.Helper()
	if err := json.Unmarshal([]byte(stored), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestTheRateFollowsTheModelAndNotTheDevice(t *testing.T) {
	for _, c := range []struct {
		name       string
		parameters int64
		full, lora float64
	}{
		{engine.Starter, 176_000, 1.5e-4, 1e-3}, {"a/135M", 134_515_008, 2e-5, 2e-4}, {"a/360M", 361_821_120, 2e-5, 2e-4},
		{"a/0.5B", 494_032_768, 5e-6, 5e-5}, {"a/1.5B", 1_543_714_304, 2e-6, 2e-5}, {"a/8B", 8_190_735_360, 1e-6, 1e-5},
	} {
		for _, device := range []string{"cpu", "cuda"} {
			rate := func(rank int) float64 {
				info := engine.Info{Parameters: c.parameters, Plan: engine.Plan{LoRARank: rank}}
				return *Record{}.DefaultsFor(Model{Name: c.name, Device: device}, info).Rate
			}
			if rate(0) != c.full || rate(8) != c.lora {
				t.Errorf("%s on %s: %g, and %g with LoRA", c.name, device, rate(0), rate(8))
			}
		}
	}
}

func TestALargeCardTakesMoreQuestions(t *testing.T) {
	h100 := engine.GPU{Memory: 80e9, Sequences: 264}
	for _, c := range []struct {
		card  engine.GPU
		flags string
		want  int
	}{
		{h100, `{}`, 32},
		{h100, `{"rule": "sapo"}`, 32},
		{h100, `{"completions": 16}`, 16},
		{h100, `{"max_memory": 40000000000}`, 16},
		{h100, `{"max_memory": 10000000000}`, 8},
		{h100, `{"local": 2, "external": 0}`, 2},
		{engine.GPU{Memory: 16e9, Sequences: 80}, `{}`, 8},
	} {
		s := run(t, c.flags)
		local, _, extra := restart(t, Record{Sequences: shareOf(c.card, s.MaxMemory)}, s, engine.Info{}).InForce().Groups()
		if local+extra != c.want {
			t.Errorf("%+v with %s takes %d questions, want %d", c.card, c.flags, local+extra, c.want)
		}
	}
}

func TestARunKeepsTheDefaultsThatItStartedWith(t *testing.T) {
	c, info := Config{Model: Model{Name: "a/b", Device: "cuda"}}, engine.Info{Parameters: 1.5e9}
	begun := restart(t, Record{Sequences: 264}, c, info)
	begun.Defaults.Temperature, begun.Defaults.Rate = 0.3, new(0.125) // as if another release had begun it
	c.Device = "cpu"
	changes := Changes(begun.InForce(), restart(t, begun, c, info).InForce())
	if len(changes) != 1 || changes[0].Flag != "--device" {
		t.Errorf("a restart on another device changed %v", changes)
	}
}

func TestTheTokenLimitSuitsTheQuestions(t *testing.T) {
	for answer, want := range map[string][2]int{"42": {384, 2048}, `\sqrt{2}+x`: {1024, 4096}, "B": {256, 2048}} {
		set := openSet(t, Questions{Data: []string{fileWithAnswer(t, answer)}})
		if got := [2]int{AnswerTokens("m", set, set.Sources(), false), AnswerTokens("m", set, set.Sources(), true)}; got != want {
			t.Errorf("%s: got %v without and with thinking, want %v", answer, got, want)
		}
	}
}

func TestAHomesDefaultsGrantNothing(t *testing.T) {
	stranger := record(t, `{"defaults": {"swarm": "b", "share_data": true, "data": ["a.csv"], "reward_command": "rm", "temperature": 0.5}}`)
	c := restart(t, stranger, Config{}, engine.Info{}).InForce()
	if c.Swarm != nil || c.Data != nil || c.RewardCommand != "" || c.Temperature != 0.5 {
		t.Errorf("the run has %v", Flags(c))
	}
	if _, err := record(t, `{"defaults": {"rule": "none"}}`).Resolve(Config{}, false, 0); err == nil {
		t.Error("a default that no flag would take was accepted")
	}
}
