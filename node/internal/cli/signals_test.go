package cli

import (
	"bufio"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// testSignals expects a checkpoint after each signal to stop. The signal comes as it does in a
// pipeline: twice, and when the log's reader has gone.
func testSignals(t *testing.T, environment []string) {
	for _, stop := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(stop.String(), func(t *testing.T) {
			if stop == syscall.SIGHUP && signal.Ignored(stop) {
				t.Skip("under nohup, a node rightly ignores it")
			}
			home := t.TempDir()
			node := exec.CommandContext(t.Context(), "starling", "node", "--home", home, "--model", "starter", "--eval-questions", "6", "--min-round-time", "1h")
			node.Env = environment
			log, err := node.StderrPipe()
			if err != nil {
				t.Fatal(err)
			}
			if err := node.Start(); err != nil {
				t.Fatal(err)
			}
			for lines := bufio.NewScanner(log); lines.Scan() && !strings.Contains(lines.Text(), "round=1 "); {
				t.Log(lines.Text())
			}
			for _, err := range []error{log.Close(), node.Process.Signal(stop), node.Process.Signal(stop), node.Wait()} {
				if err != nil {
					t.Fatal(err)
				}
			}
			if saved, err := os.ReadDir(filepath.Join(home, "checkpoints")); len(saved) == 0 {
				t.Errorf("no checkpoint: %v", err)
			}
		})
	}
}
