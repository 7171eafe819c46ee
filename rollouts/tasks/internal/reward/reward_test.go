package reward

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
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
	flood) while :; do printf '%01000d' 0; done;;
	*) echo "$text";;
	esac
done`

func newCommand(t *testing.T, line string) *Command {
	c := New(line, time.Hour, slog.New(slog.DiscardHandler))
	t.Cleanup(c.Close)
	return c
}

func ask(t *testing.T, c *Command, completion string) string {
	reward, err := c.Score(t.Context(), Request{Completion: completion})
	switch {
	case err != nil:
		return err.Error()
	case reward == nil:
		return "skipped"
	}
	return strconv.FormatFloat(*reward, 'g', -1, 64)
}

func TestRepliesAndRecovery(t *testing.T) {
	c := newCommand(t, script)
	for _, step := range [][2]string{
		{"0", "0"}, {"-2.5", "-2.5"}, {"object", "0.25"}, {"null", "skipped"}, {"skip", "skipped"}, {"last", "1"},
		{"die", `exited (exit status 3) saying "out of luck"`},
		{"NaN", `it wrote "NaN"`}, {"1e999", `it wrote "1e999"`}, {"true", `it wrote "true"`}, {"nothing", "a number or null"},
		{"stale", "answered request 0"}, {"flood", "more than 64 KiB"},
	} {
		if got := ask(t, c, step[0]); !strings.Contains(got, step[1]) || len(step[1]) < 8 && got != step[1] {
			t.Errorf("%s: got %q, want %q", step[0], got, step[1])
		}
		if got := ask(t, c, "7"); got != "7" {
			t.Fatalf("after %s: %s", step[0], got)
		}
	}
}

func TestTimeLimit(t *testing.T) {
	c := newCommand(t, script)
	c.timeout = 20 * time.Millisecond
	if got := ask(t, c, "hang"); !strings.Contains(got, "no reply within 20ms") {
		t.Error(got)
	}
	c.timeout = time.Hour
	if got := ask(t, c, "7"); got != "7" {
		t.Error(got)
	}
}

func TestAMissingProgramIsNamed(t *testing.T) {
	if got := ask(t, newCommand(t, "no-such-program"), "1"); !strings.Contains(got, "no-such-program") {
		t.Error(got)
	}
}

// The program never reads a request too long for the pipe, and has a child that holds a FIFO open.
func TestCancellingEndsTheProgramAndItsChildren(t *testing.T) {
	fifo := filepath.Join(t.TempDir(), "fifo")
	if err := syscall.Mkfifo(fifo, 0o600); err != nil {
		t.Fatal(err)
	}
	c := newCommand(t, "sleep 600 >'"+fifo+"' & wait")
	ctx, cancel := context.WithCancel(t.Context())
	var scoring sync.WaitGroup
	defer scoring.Wait()
	defer cancel()
	scoring.Go(func() {
		if _, err := c.Score(ctx, Request{Completion: strings.Repeat("x", 1<<20)}); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})
	held, err := os.Open(fifo) // returns once the child runs
	if err != nil {
		t.Fatal(err)
	}
	cancel()
	if _, err := io.ReadAll(held); errors.Join(err, held.Close()) != nil { // returns once it has ended
		t.Error(err)
	}
}

func TestConcurrentCallersGetTheirOwnReplies(t *testing.T) {
	c := newCommand(t, script)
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
