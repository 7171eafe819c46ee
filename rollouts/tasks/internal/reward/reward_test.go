package reward

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/fstest"
	"time"
)

// script does what the completion names, and otherwise replies with the completion.
const script = `while read -r line; do
	text=${line#*'"completion":"'}; text=${text%%'"'*}
	case $text in
	die) echo 'out of luck' >&2; exit 3;;
	last) echo 1; exit;;
	hang) sleep 600;;
	object) echo '{"reward": 0.25, "why": "close"}';;
	skip) echo '{"reward": null}';;
	nothing) echo '{"score": 1}';;
	stale) echo '{"id": 0, "reward": 1}';;
	flood) while :; do printf '%0100000d' 0; done;;
	*) echo "$text";;
	esac
done`

func newCommand(t *testing.T, line string, workers int) *Command {
	c := New(Config{Flag: "--reward-command", Args: Shell(line), Workers: workers, Timeout: time.Hour, Log: slog.New(slog.DiscardHandler)})
	t.Cleanup(c.Close)
	return c
}

func ask(t *testing.T, c *Command, completion string) string {
	reply, err := c.Score(t.Context(), Request{Completion: completion})
	switch {
	case err != nil:
		return err.Error()
	case reply.Skip:
		return "skipped"
	}
	return strconv.FormatFloat(reply.Reward, 'g', -1, 64)
}

func newFIFO(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// endsWith waits for a process to open the FIFO, calls end, and returns once every such process has ended.
func endsWith(t *testing.T, fifo string, end func()) {
	held, err := os.Open(fifo)
	if err != nil {
		t.Fatal(err)
	}
	end()
	if err := held.SetDeadline(time.Now().Add(time.Minute)); err != nil && !errors.Is(err, os.ErrNoDeadline) {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(held); errors.Join(err, held.Close()) != nil {
		t.Errorf("a process was left running: %v", err)
	}
}

func TestRepliesAndRecovery(t *testing.T) {
	c := newCommand(t, script, 1)
	for _, step := range [][2]string{
		{"0", "0"}, {"-2.5", "-2.5"}, {"object", "0.25"}, {"null", "skipped"}, {"skip", "skipped"}, {"last", "1"},
		{"die", `exited (exit status 3) saying "out of luck"`},
		{"NaN", `it wrote "NaN"`}, {"1e999", `it wrote "1e999"`}, {"true", `it wrote "true"`}, {"nothing", "a number or null"},
		{"stale", "answered request 0"}, {"flood", "more than 1 MiB"},
	} {
		if got := ask(t, c, step[0]); !strings.Contains(got, step[1]) || len(step[1]) < 8 && got != step[1] {
			t.Errorf("%s: got %q, want %q", step[0], got, step[1])
		}
		if got := ask(t, c, "7"); got != "7" {
			t.Fatalf("after %s: %s", step[0], got)
		}
	}
}

func TestParts(t *testing.T) {
	for line, want := range map[string]string{
		`{"reward": -3, "parts": {"format": 1, "right": false}}`: "{false -3 map[format:1 right:0]}",
		`{"parts": {"a": 0.25, "b": true, "unused": null}}`:      "{false 1.25 map[a:0.25 b:1]}",
		`{"reward": null, "parts": {"a": 1}}`:                    "{true 0 map[]}",
		// The first release passed over every other field, whatever it held.
		`{"reward": 2, "parts": ["wheel"]}`:             "{false 2 map[]}",
		`{"reward": 2, "parts": {"why": "no", "a": 1}}`: "{false 2 map[a:1]}",
		`{"parts": {"a": 1, "b": "2"}}`:                 "refused",
		`{"parts": {"a": 1e308, "b": 1e308}}`:           "refused",
		`{"parts": {}}`:                                 "refused",
	} {
		reply, err := parseReply([]byte(line), 1)
		got := fmt.Sprint(reply)
		if err != nil {
			got = "refused"
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func FuzzParseReply(f *testing.F) {
	for _, line := range []string{"1", "null", `{"id": 1, "reward": 0.5}`, `{"parts": {"a": 1e308, "b": true}}`, `{"rewards": [1, null]}`} {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		reply, _ := parseReply(line, 1)
		group, _ := parseGroupReply(line, 1, 2)
		if _, err := json.Marshal(append(group, reply)); err != nil {
			t.Errorf("%q gave a number that is not finite: %v", line, reply)
		}
	})
}

func TestTheFirstTimeOutWarnsAndIsNotFatal(t *testing.T) {
	var log strings.Builder
	c := newCommand(t, script, 1)
	c.config.Timeout, c.config.Log = 20*time.Millisecond, slog.New(slog.NewTextHandler(&log, nil))
	for range 2 {
		_, err := c.Score(t.Context(), Request{Completion: "hang"})
		if errors.Is(err, ErrBroken) || !strings.Contains(fmt.Sprint(err), "no reply within 20ms") {
			t.Error(err)
		}
		if strings.Count(log.String(), "level=WARN") != 1 {
			t.Errorf("want one warning, got %q", &log)
		}
	}
	c.config.Timeout = time.Hour
	if got := ask(t, c, "7"); got != "7" {
		t.Error(got)
	}
}

func TestACommandIsBrokenOnlyUntilItsFirstReply(t *testing.T) {
	for line, want := range map[string]string{
		"no-such-program":               "no-such-program",
		"read _; echo oops >&2; exit 4": `(exit status 4) saying "oops"`,
		"echo loading; cat":             `it wrote "loading"`,
	} {
		_, err := newCommand(t, line, 1).Score(t.Context(), Request{})
		if !errors.Is(err, ErrBroken) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", line, err)
		}
	}
	c := newCommand(t, script, 1)
	ask(t, c, "null")
	if _, err := c.Score(t.Context(), Request{Completion: "die"}); err == nil || errors.Is(err, ErrBroken) {
		t.Errorf("got %v", err)
	}
}

func TestItRunsInItsFolder(t *testing.T) {
	c := newCommand(t, "read _; cat reward", 1)
	c.config.Dir = filepath.Join(t.TempDir(), "project")
	if got := ask(t, c, ""); !strings.Contains(got, "does not work") || !strings.Contains(got, c.config.Dir) {
		t.Errorf("without its folder: %s", got)
	}
	if err := os.CopyFS(c.config.Dir, fstest.MapFS{"reward": {Data: []byte("6\n")}}); err != nil {
		t.Fatal(err)
	}
	if got := ask(t, c, ""); got != "6" {
		t.Error(got)
	}
}

// The program never reads a request too long for the pipe, and has a child that holds a FIFO open.
func TestCloseEndsABusyProgramAndItsChildren(t *testing.T) {
	fifo := newFIFO(t)
	c := newCommand(t, "sleep 600 >'"+fifo+"' & wait", 1)
	var scoring sync.WaitGroup
	defer scoring.Wait()
	for range 2 { // one of them waits for the worker
		scoring.Go(func() {
			_, err := c.Score(t.Context(), Request{Completion: strings.Repeat("x", 1<<20)})
			if !errors.Is(err, errClosed) || errors.Is(err, ErrBroken) {
				t.Errorf("got %v", err)
			}
		})
	}
	endsWith(t, fifo, c.Close)
}

func TestCancellingReturnsAtOnceAndKeepsTheProgramsState(t *testing.T) {
	fifo := newFIFO(t)
	c := newCommand(t, "while read _; do [ $((n += 1)) = 1 ] && read _ <'"+fifo+"'; echo $n; done", 1)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error)
	go func() {
		_, err := c.Score(ctx, Request{})
		result <- err
	}()
	gate, err := os.OpenFile(fifo, os.O_WRONLY, 0) // returns once the program has the request
	if err != nil {
		t.Fatal(err)
	}
	cancel()
	if err := errors.Join(<-result, gate.Close()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if got := ask(t, c, ""); got != "2" {
		t.Errorf("the second request got %s", got)
	}
}

func TestNothingOutlivesAKilledNode(t *testing.T) {
	if line := os.Getenv("REWARD_TEST_COMMAND"); line != "" { // this is the node
		ask(t, newCommand(t, line, 1), "")
		return
	}
	lines := []string{"read _; trap '' TERM; kill 0; sleep 600 >'%s' & wait"}
	if _, err := exec.LookPath("timeout"); err == nil { // which makes a process group of its own
		lines = append(lines, `read _; exec timeout 600 sh -c "sleep 600 >'%s'"`)
	}
	for _, line := range lines {
		fifo := newFIFO(t)
		node := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		node.Env = append(os.Environ(), "REWARD_TEST_COMMAND="+fmt.Sprintf(line, fifo))
		if err := node.Start(); err != nil {
			t.Fatal(err)
		}
		endsWith(t, fifo, func() { _, _ = node.Process.Kill(), node.Wait() })
	}
}

// No copy replies until four have started, and each reply is the number that did.
func TestWorkersScoreSideBySide(t *testing.T) {
	c := newCommand(t, `: >$$; until [ $(ls | wc -l) -ge 4 ]; do sleep 0.02; done; while read _; do ls | wc -l; done`, 4)
	c.config.Dir, c.config.Timeout = t.TempDir(), time.Minute
	var callers sync.WaitGroup
	for range 12 {
		callers.Go(func() {
			if got := ask(t, c, ""); got != "4" {
				t.Errorf("copies running: %s", got)
			}
		})
	}
	callers.Wait()
}

func TestConcurrentCallersGetTheirOwnReplies(t *testing.T) {
	c := newCommand(t, script, 3)
	var callers sync.WaitGroup
	for i := range 50 {
		callers.Go(func() {
			if got := ask(t, c, strconv.Itoa(i)); got != strconv.Itoa(i) {
				t.Errorf("request %d got %s", i, got)
			}
		})
	}
	callers.Wait()
}

func TestEachLimitOfAReplyHoldsJustPastItsBound(t *testing.T) {
	padded := func(size int) string { return fmt.Sprintf("read _; printf '%%%ds\\n' 1", size) }
	for line, want := range map[string]string{
		padded(maxReply):     "1",
		padded(maxReply + 1): "more than 1 MiB",
		fmt.Sprintf(`read _; printf '%%%ds\n' | tr ' ' '['`, maxReply): `it wrote "[[[`,
		"read _; head -c 50000000 /dev/zero >&2; echo 1":               "1",
		`read _; printf '{"error": "%9999s"}\n' end`:                   ": " + strings.Repeat(" ", 4093) + "end",
	} {
		if got := ask(t, newCommand(t, line, 1), ""); !strings.Contains(got, want) || want == "1" && got != want {
			t.Errorf("%s: got %.200q", line, got)
		}
	}
}

func TestACopyHasTimeToStart(t *testing.T) {
	c := newCommand(t, "sleep 0.2; while read _; do echo 1; done", 1)
	c.config.Timeout, c.config.Startup = time.Millisecond, time.Hour
	if got := ask(t, c, ""); got != "1" {
		t.Error(got)
	}
}

func TestRequestsSentAheadOutliveACopyThatDies(t *testing.T) {
	c := newCommand(t, script, 1)
	c.config.Ahead = 63
	var callers sync.WaitGroup
	for i := range 40 {
		text, want := strconv.Itoa(i), strconv.Itoa(i)
		if i%10 == 5 {
			text, want = "die", "out of luck"
		}
		callers.Go(func() {
			if got := ask(t, c, text); got != want && (text != "die" || !strings.Contains(got, want)) {
				t.Errorf("request %d got %s", i, got)
			}
		})
	}
	callers.Wait()
}
