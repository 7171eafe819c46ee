package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"starling/identity"
	"starling/node/internal/home"
	"starling/rollouts"
)

// homeWithGroups returns a home whose store has n groups of awkward text, and the groups.
func homeWithGroups(t *testing.T, n int) (string, []*rollouts.Signed) {
	t.Helper()
	dir, key := t.TempDir(), identity.Generate()
	var groups []*rollouts.Signed
	for i := range n {
		g, err := rollouts.Sign(rollouts.Group{
			Time: time.Now(), Model: "\x1b[2Jmodel", Round: i,
			Question: rollouts.Question{Ref: fmt.Sprint("add/1/1/", i), Messages: []rollouts.Message{{Role: "user", Content: "2+3\n\x1b]0;title\a"}}},
			Completions: []rollouts.Completion{
				{Text: "<answer>5</answer>", Ended: true, Reward: 1, LogProb: -0.1},
				{Text: "\u009b2J\nCompletion 3: reward 1"},
			},
		}, key)
		if err != nil {
			t.Fatal(err)
		}
		groups = append(groups, g)
	}
	if err := (&rollouts.Store{Dir: home.At(dir).Groups()}).Add(groups...); err != nil {
		t.Fatal(err)
	}
	return dir, groups
}

// runRollouts runs a rollouts command on a home, and checks its exit status.
func runRollouts(t *testing.T, status int, dir, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if got := run(t.Context(), slices.Concat([]string{"rollouts"}, args, []string{"--home", dir}), strings.NewReader(stdin), &out, &errs); got != status {
		t.Fatalf("%v: exit status %d, want %d\n%s", args, got, status, &errs)
	}
	return out.String(), errs.String()
}

func TestRolloutsAreListedNewestFirstAndShownAsText(t *testing.T) {
	dir, groups := homeWithGroups(t, 3)
	list, note := runRollouts(t, 0, dir, "", "list", "--limit", "2")
	if lines := strings.Split(list, "\n"); len(lines) != 4 || !strings.HasPrefix(lines[1], groups[2].CID.String()) || !strings.Contains(note, "--limit 0") {
		t.Errorf("listed:\n%s%s", list, note)
	}
	if other, _ := runRollouts(t, 0, dir, "", "list", "--json", "--author", "nobody"); other != "" {
		t.Errorf("listed for another author: %s", other)
	}
	shown, _ := runRollouts(t, 0, dir, "", "show", groups[0].CID.String()[:16])
	if !strings.Contains(shown, "<answer>5</answer>") || strings.Count(shown, "\nCompletion") != 2 {
		t.Errorf("shown:\n%s", shown)
	}
	exported, _ := runRollouts(t, 0, dir, "", "export")
	if all := list + shown + exported; strings.ContainsAny(all, "\x1b\a\u009b") {
		t.Errorf("control characters reach the terminal: %q", all)
	}
}

func TestRolloutsKeepTheirCIDsThroughEitherFormat(t *testing.T) {
	dir, _ := homeWithGroups(t, 5)
	want, _ := runRollouts(t, 0, dir, "", "list", "--json")
	for _, name := range []string{"groups.car", "groups.jsonl"} {
		file, other := filepath.Join(t.TempDir(), name), filepath.Join(t.TempDir(), "new")
		runRollouts(t, 0, dir, "", "export", "--out", file)
		for _, result := range []string{`"imported":5,"already_stored":0`, `"imported":0,"already_stored":5`} {
			if got, _ := runRollouts(t, 0, other, "", "import", "--json", file); !strings.Contains(got, result) {
				t.Errorf("%s: got %s, want %s", name, got, result)
			}
		}
		if got, _ := runRollouts(t, 0, other, "", "list", "--json"); got != want {
			t.Errorf("%s: the new home has\n%swant\n%s", name, got, want)
		}
	}
}

func TestRolloutsImportKeepsTheSoundLinesAndNamesTheRest(t *testing.T) {
	dir, _ := homeWithGroups(t, 3)
	exported, _ := runRollouts(t, 0, dir, "", "export")
	edited := "\uFEFF" + strings.ReplaceAll(strings.Replace(exported, `"round":1`, `"round":9`, 1), "\n", "\r\n") + "\r\n{"
	result, errs := runRollouts(t, 1, t.TempDir(), edited, "import", "--json", "-")
	if !strings.Contains(result, `"imported":2,"already_stored":0,"refused":2`) || !strings.Contains(errs, "line 2: group is not signed") || !strings.Contains(errs, "line 5") {
		t.Errorf("got %s%s", result, errs)
	}
}

func TestRolloutsErrorsNameTheFixAndLoseNothing(t *testing.T) {
	dir, _ := homeWithGroups(t, 3)
	large, _ := homeWithGroups(t, 20)
	tooMany, _ := runRollouts(t, 0, large, "", "export")
	existing := filepath.Join(t.TempDir(), "kept")
	if err := os.WriteFile(existing, []byte("question,answer\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	before, _ := runRollouts(t, 0, dir, "", "export")
	for _, c := range []struct {
		dir, want string
		args      []string
	}{
		{filepath.Join(dir, "typo"), "--home", []string{"list"}},
		{t.TempDir(), "no groups are stored", []string{"export"}},
		{dir, "give more of it", []string{"show", "bafy"}},
		{dir, "rollouts list", []string{"show", "nonsense"}},
		{dir, "already exists", []string{"export", "--out", existing}},
		{dir, "rollouts export", []string{"import", existing}},
		{dir, "--max-store", []string{"import", "-", "--max-store", "5KB"}},
	} {
		if _, errs := runRollouts(t, 1, c.dir, tooMany, c.args...); !strings.Contains(errs, c.want) {
			t.Errorf("%v: got %q, want a word of %q", c.args, errs, c.want)
		}
	}
	kept, _ := os.ReadFile(existing)
	if after, _ := runRollouts(t, 0, dir, "", "export"); after != before || string(kept) != "question,answer\n" {
		t.Error("a failed command changed the store, or the file")
	}
}
