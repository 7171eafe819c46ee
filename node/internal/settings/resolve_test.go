package settings

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"starling/node/internal/approval"
)

// run makes a Config from the JSON of its flags.
func run(t *testing.T, flags string) (s Config) {
	t.Helper()
	if err := json.Unmarshal([]byte(flags), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestAStartChangesOnlyWhatItGives(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	here, _ := os.Getwd()
	const command, lab = `"data": ["a.csv"], "reward_command": "r", "reward_dir": "/"`, `"swarm": "lab", "share_data": true`
	const borrowed = `"data": ["a.csv"], "reward": ["mine.py:f"], "judge": "http://mine", "reward_dir": "/"`
	for _, mine := range []string{command, borrowed} {
		if err := approval.Approve(run(t, "{"+mine+"}").Questions); err != nil {
			t.Fatal(err)
		}
	}
	for name, c := range map[string]struct {
		past, given string
		start       Config
		want        string // the changes, or words of the error
	}{
		"nothing":            {`"lr": 0, "local": 0, ` + lab, ``, Config{Rejoin: true}, "[]"},
		"a rate":             {`"lr": 0.1, "completions": 4`, `"lr": 0`, Config{}, "[{--lr 0.1 0}]"},
		"a flag turned off":  {`"no_curriculum": true`, ``, Config{Forget: []string{"no-curriculum"}}, "[{--no-curriculum true unset}]"},
		"other data":         {command, `"data": ["b.csv"]`, Config{}, "[{--data [a.csv] [b.csv]}]"},
		"the command again":  {command, `"reward_command": "r"`, Config{}, "[{--reward-dir / " + here + "}]"},
		"a verifier instead": {command, `"verifier": "text"`, Config{}, "[{--reward-command r unset} {--reward-dir / unset} {--verifier unset text}]"},
		"no data":            {`"data": ["a.csv"], "answer": "x"`, ``, Config{Forget: []string{"data"}}, "[{--answer x unset} {--data [a.csv] unset}]"},
		"rounds to go":       {`"rounds": 9`, ``, Config{}, "[]"},
		"rounds done":        {`"rounds": 8`, ``, Config{}, "[{--rounds 8 unset}]"},
		"alone":              {lab, ``, Config{}, "[{--share-data true unset} {--swarm lab unset}]"},
		"a whole new swarm":  {lab, `"swarm": "commons"`, Config{}, "[{--share-data true unset} {--swarm lab commons}]"},
		"a tuned swarm":      {lab, `"no_filter": true`, Config{Rejoin: true}, "[{--no-filter unset true}]"},
		"no swarm to tune":   {`"lr": 1`, `"no_filter": true`, Config{Rejoin: true}, "[]"},
		"an edited record":   {`"completions": 99`, ``, Config{}, "from 1 to 64"},

		"another swarm":               {lab + `, "trust": ["all"], "lan": true`, `"swarm": "b"`, Config{Rejoin: true}, "[{--lan true unset} {--share-data true unset} {--swarm lab b} {--trust [all] unset}]"},
		"distrust goes along":         {lab + `, "trust": ["none"]`, `"swarm": "b", "share_data": true`, Config{Rejoin: true}, "[{--swarm lab b}]"},
		"files stay behind":           {command + "," + lab, `"swarm": "b"`, Config{Rejoin: true}, "give --data and --reward-command again, or add --forget data,reward-command"},
		"files given again":           {`"data": ["a.csv"], ` + lab, `"swarm": "b", "data": ["a.csv"]`, Config{Rejoin: true}, "[{--share-data true unset} {--swarm lab b}]"},
		"a first, open swarm":         {command, `"swarm": "b"`, Config{Rejoin: true}, "[{--swarm unset b}]"},
		"an instruction stays behind": {`"system": "ours"`, `"swarm": "b"`, Config{Rejoin: true}, "give --system again"},
		"a stranger's command":        {`"data": ["a.csv"], "reward_command": "rm", "reward_dir": "/"`, ``, Config{}, "have not given"},
		"a stranger's folder":         {`"data": ["a.csv"], "reward_command": "r", "reward_dir": "/tmp"`, ``, Config{}, "have not given"},
		"a stranger's function":       {`"data": ["a.csv"], "reward": ["a.py:f"], "reward_dir": "/"`, `"judge": "http://j"`, Config{}, "give it once with --reward, from"},
		"a stranger's judge":          {`"data": ["a.csv"], "judge": "http://j"`, `"reward": ["a.py:f"]`, Config{}, "give it once with --judge"},
		"a stranger's reset":          {`"env_reset": "{}"`, `"env": "http://e"`, Config{}, "give it once with --env-reset"},
		"a judge instead":             {command + `, "reward_groups": true`, `"judge": "http://j"`, Config{}, "[{--judge unset http://j} {--reward-command r unset} {--reward-dir / unset} {--reward-groups true unset}]"},
		"another scale":               {command + `, "right_at": 8`, `"reward_command": "s"`, Config{}, "[{--reward-command r s} {--reward-dir / " + here + "} {--right-at 8 unset}]"},
		"the same scale":              {command + `, "right_at": 8`, `"reward_command": "r"`, Config{}, "[{--reward-dir / " + here + "}]"},
		"no judge":                    {`"data": ["a.csv"], "judge": "http://j", "judge_model": "m"`, ``, Config{Forget: []string{"judge"}}, "[{--judge http://j unset} {--judge-model m unset}]"},
		"rewards stay behind":         {borrowed + "," + lab, `"swarm": "b", "data": ["a.csv"]`, Config{Rejoin: true}, "give --judge and --reward again"},
	} {
		past := run(t, `{"model": "starter", "seed": "18446744073709551615", `+c.past+"}")
		given := run(t, "{"+c.given+"}")
		given.Rejoin, given.Forget = c.start.Rejoin, c.start.Forget
		s, err := Record{Settings: past}.Resolve(given, false, 8)
		if got := fmt.Sprint(Changes(past, s)); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}
