package cli

import (
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"starling": Main})
}

// userEnvironment is that of an offline user who has warmed up the starter. Processes share it to do that once.
func userEnvironment(t *testing.T) []string {
	user := t.TempDir()
	environment := []string{"HOME=" + user, "XDG_CACHE_HOME=" + user, "HF_HUB_OFFLINE=1", "STARLING_DEVICE=cpu"}
	warm := exec.Command("starling", "ask", "--model", "starter", "1+1")
	warm.Env = environment
	if out, err := warm.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return environment
}

// TestProgram runs the real program, in processes of its own.
func TestProgram(t *testing.T) {
	environment := userEnvironment(t)
	t.Run("signals", func(t *testing.T) { testSignals(t, environment) })
	testscript.Run(t, testscript.Params{
		Dir: "testdata/scripts",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, environment...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"fails": fails, "await": await, "get": get, "truncate": truncate},
	})
}

// fails STATUS PATTERN ARGS... expects starling to end with that status, no result, and an error of
// a line or two that matches the pattern.
func fails(ts *testscript.TestScript, _ bool, args []string) {
	status := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec("starling", append(args[2:], "--log-level=error")...)); ok {
		status = exit.ExitCode()
	}
	message := ts.ReadFile("stderr")
	brief := strings.HasPrefix(message, "starling: ") && strings.Count(message, "\n") <= 2 && regexp.MustCompile(args[1]).MatchString(message)
	if strconv.Itoa(status) != args[0] || !brief || ts.ReadFile("stdout") != "" {
		ts.Fatalf("got status %d; want %s, and one error that matches %q", status, args[0], args[1])
	}
}

// await PATTERN ARGS... runs starling until its result matches, and sets $MATCH to the pattern's last group.
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[0])
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
		if ts.Exec("starling", args[1:]...) != nil {
			continue
		}
		if match := pattern.FindStringSubmatch(ts.ReadFile("stdout")); match != nil {
			ts.Setenv("MATCH", match[len(match)-1])
			return
		}
	}
	ts.Fatalf("the result never matched %q", args[0])
}

// get URL prints the status and body of the answer.
func get(ts *testscript.TestScript, _ bool, args []string) {
	response, err := http.Get(args[0])
	ts.Check(err)
	_, err = io.Copy(ts.Stdout(), io.MultiReader(strings.NewReader(response.Status+"\n"), response.Body))
	ts.Check(errors.Join(err, response.Body.Close()))
}

// truncate FILE cuts a file in half.
func truncate(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(os.Truncate(ts.MkAbs(args[0]), int64(len(ts.ReadFile(args[0]))/2)))
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left on device") }

func TestALostResultFailsTheCommand(t *testing.T) {
	for _, args := range [][]string{{"version"}, {"version", "--json"}, {"tasks", "list"}} {
		var stderr strings.Builder
		if status := run(t.Context(), args, nil, fullDisk{}, &stderr); status != exitFailed || !strings.Contains(stderr.String(), "no space") {
			t.Errorf("%v: status %d, %q", args, status, &stderr)
		}
	}
}

func TestEveryCommandAndFlagIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	missing := map[string]bool{}
	look := func(word string) {
		if !regexp.MustCompile(`[^\w-]` + word + `[^\w-]`).Match(manual) {
			missing[word] = true
		}
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) { look("--" + flag.Name) })
		for _, child := range cmd.Commands() {
			look(child.Name())
			visit(child)
		}
	}
	visit(new(app).rootCommand())
	for word := range missing {
		t.Errorf("docs/commands.md does not mention %s", word)
	}
}
