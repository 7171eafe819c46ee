package settings

import (
	"os"
	"path/filepath"
	"testing"
)

func TestEachChangeOfAFunctionOrAJudgeMakesAnotherGrader(t *testing.T) {
	q, seen := Questions{RewardDir: t.TempDir()}, map[string]bool{}
	write := func(source string) {
		if err := os.WriteFile(filepath.Join(q.RewardDir, "a.py"), []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for i, change := range []func(){
		func() { write("1") }, func() { q.Reward = []string{"a.py:f"} }, func() { q.Reward = []string{"a.py:g"} }, func() { write("2") },
		func() { q.Judge = "http://j" }, func() { q.JudgeModel = "m" }, func() { q.JudgePrompt = "Be kind." },
	} {
		change()
		now := Graders{}.Next(q)
		if seen[now.Now] || now.Next(q) != now {
			t.Errorf("change %d", i)
		}
		seen[now.Now] = true
	}
}
