package configure

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"

	"starling/node/internal/settings"
)

// resolve runs a small program with a file, and returns the values that its command ended with.
func resolve(t *testing.T, file string, args ...string) (string, error) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("s.toml", []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	var (
		model, rule string
		rounds      int
		rate        *float64
		memory      int64
		every       time.Duration
		values      []string
	)
	root := &cobra.Command{Use: "starling"}
	root.PersistentFlags().String("config", "", "")
	for _, name := range []string{"node", "bench"} {
		cmd := &cobra.Command{Use: name, RunE: func(cmd *cobra.Command, _ []string) error {
			err := Apply(cmd)
			cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
				if flag.Changed {
					values = append(values, flag.Name+"="+flag.Value.String())
				}
			})
			return err
		}}
		root.AddCommand(cmd)
		flags := cmd.Flags()
		flags.StringVar(&model, "model", "", "")
		flags.Var(settings.Int(&rounds, 1, 99), "rounds", "")
		if name == "bench" {
			Own(flags, "rounds")
			continue
		}
		flags.Var(settings.Optional(&rate, func(x *float64) settings.Value { return settings.Float(x, 0, 1) }), "lr", "")
		flags.Var(settings.Choice(&rule, "sapo", "positive"), "rule", "")
		flags.Var(settings.Size(&memory, 0), "max-memory", "")
		flags.Var(settings.Duration(&every), "checkpoint-every", "")
		flags.StringSlice("join", nil, "")
		flags.Bool("lan", false, "")
	}
	root.SetArgs(append(args, "--config=s.toml"))
	root.SetOut(io.Discard)
	root.SetErr(io.Discard)
	err := root.Execute()
	return strings.Join(values, " "), err
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	t.Setenv("STARLING_MODEL", "variable")
	t.Setenv("STARLING_ROUNDS", "2")
	t.Setenv("STARLING_JOIN", "a, b")
	got, err := resolve(t, "model = 'file'\nrounds = 3\nrule = 'sapo'\njoin = ['c']", "node", "--model=flag")
	if want := "join=[a,b] model=flag rounds=2 rule=sapo"; got != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestTablesBelongToTheirCommand(t *testing.T) {
	const file = "model = 'all'\nrounds = 50\nlan = true\n[node]\nmodel = 'mine'"
	for command, want := range map[string]string{"node": "lan=true model=mine rounds=50", "bench": "model=all"} {
		if got, err := resolve(t, file, command); got != want || err != nil {
			t.Errorf("%s got %q, %v; want %q", command, got, err, want)
		}
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const clean = "# résumé\nmodel = \"é\"\nlr = 3e-4\nmax_memory = \"1.5 GiB\"\nCheckpoint-Every = \"90s\"\njoin = [\n  \"a\",\n  \"b\",\n]\n"
	const want = "checkpoint-every=1m30s join=[a,b] lr=0.0003 max-memory=1610612736 model=é"
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	if err != nil {
		t.Fatal(err)
	}
	for name, file := range map[string]string{
		"clean": clean, "byte-order mark": "\ufeff" + clean, "CRLF": windows, "both": "\ufeff" + windows,
		"CR": strings.ReplaceAll(clean, "\n", "\r"), "UTF-16": wide, "no last line break": strings.TrimSpace(clean),
	} {
		if got, err := resolve(t, file, "node"); got != want || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestMistakesAreNamedWithTheirLine(t *testing.T) {
	for line, want := range map[string]string{
		`modle = "x"`:           `unknown key "modle"; did you mean model?`,
		`zebra = 1`:             "unknown key \"zebra\"; keys are the flags in `starling --help`",
		`config = "other"`:      `unknown key "config"`,
		`bench.lan = true`:      `unknown key "bench.lan"`,
		"[nodes]\nrounds = 1":   `[nodes] is not a command; did you mean node?`,
		`rounds = 100`:          `rounds is "100" but must be a whole number from 1 to 99`,
		`rounds = 1.5`:          `rounds is "1.5" but must be a whole number`,
		`lr = nan`:              `lr is "nan" but must be a number from 0 to 1`,
		`lr = -1e-4`:            `lr is "-1e-4" but must be a number from 0 to 1`,
		`rule = "best"`:         `rule is "best" but must be one of sapo, positive`,
		`lan = "maybe"`:         `lan is "maybe" but must be true or false`,
		`checkpoint-every = 10`: `checkpoint-every is "10" but must be a length of time with its unit`,
		`model = ["a", "b"]`:    `model takes one value, not a list`,
		`model = {name = "a"}`:  `model must be text in quotes`,
		`max_memory = "2GB"`:    `max_memory is already set at s.toml:2`,
		`model = starter`:       `"model = starter" is not TOML`,
		`model = “starter”`:     `"model = “starter”" is not TOML`,
		`lr = 0,001`:            `"lr = 0,001" is not TOML`,
		"model = \"caf\xe9\"":   `this line is not UTF-8`,
	} {
		for _, end := range []string{"\n", "\r\n"} {
			_, err := resolve(t, "\ufeff# settings"+end+"max-memory = '1GB'"+end+line+end, "node")
			if !strings.HasPrefix(fmt.Sprint(err), "s.toml:3: "+want) {
				t.Errorf("%s: got %v, want line 3 and %s", line, err, want)
			}
		}
	}
}

func TestABadVariableIsNamed(t *testing.T) {
	t.Setenv("STARLING_MAX_MEMORY", "lots")
	if _, err := resolve(t, "", "node"); !strings.Contains(fmt.Sprint(err), `STARLING_MAX_MEMORY is "lots" but must be a size`) {
		t.Errorf("got %v", err)
	}
}

func TestATildeIsTheUsersFolder(t *testing.T) {
	t.Setenv("HOME", "/users/me")
	if got, err := resolve(t, `model = "~/models/mine"`, "node"); got != "model=/users/me/models/mine" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func FuzzFile(f *testing.F) {
	f.Add("model = 'a'\nnode.lr = 1e-5\n[node]\njoin = ['a', ['b']]\nmax_memory = '7 GB'\ncheckpoint-every = '1m'")
	f.Fuzz(func(t *testing.T, file string) {
		if _, err := resolve(t, file, "node"); err != nil && !strings.Contains(err.Error(), "s.toml") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
