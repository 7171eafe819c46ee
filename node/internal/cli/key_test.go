package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// runKey runs a key command, checks its exit status, and returns its two streams.
func runKey(t *testing.T, want int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, log strings.Builder
	if got := run(t.Context(), append([]string{"key"}, args...), strings.NewReader(stdin), &out, &log); got != want {
		t.Fatalf("key %v: exit status %d, want %d: %s", args, got, want, &log)
	}
	return out.String(), log.String()
}

func TestKeyBackupRestoresTheSameNode(t *testing.T) {
	home, backup := t.TempDir(), filepath.Join(t.TempDir(), "backup.key")
	runKey(t, 1, "", "export", "--home", home)
	id, _ := runKey(t, 0, "", "show", "--home", home)
	text, _ := runKey(t, 0, "", "export", "--home", home)
	runKey(t, 0, "", "export", "--home", home, backup)
	runKey(t, 0, "", "import", "--home", home, backup) // the same key again is harmless

	for stdin, args := range map[string][]string{"": {backup}, text: nil} {
		restored := filepath.Join(t.TempDir(), "new home")
		runKey(t, 0, stdin, append([]string{"import", "--home", restored}, args...)...)
		if got, _ := runKey(t, 0, "", "show", "--home", restored); got != id {
			t.Errorf("restored %q, want %q", got, id)
		}
	}
}

func TestKeyCommandsNeverReplaceAKey(t *testing.T) {
	home, other, file := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "some.key")
	id, _ := runKey(t, 0, "", "show", "--home", home)
	runKey(t, 0, "", "show", "--home", other)
	runKey(t, 0, "", "export", "--home", other, "--out", file)

	if _, log := runKey(t, 1, "", "import", "--home", home, file); !strings.Contains(log, "move that file away") {
		t.Error(log)
	}
	runKey(t, 1, "junk", "import", "--home", home)
	runKey(t, 1, "", "new-swarm", file)
	runKey(t, 2, "", "new-swarm", "--out", file, "another")
	runKey(t, 0, "", "import", "--home", other, file)
	if got, _ := runKey(t, 0, "", "show", "--home", home); got != id {
		t.Errorf("the node became %q", got)
	}
}

func TestAdviceMendsAnEmptiedOrDamagedKey(t *testing.T) {
	home := t.TempDir()
	path := filepath.Join(home, "key")
	id, _ := runKey(t, 0, "", "show", "--home", home)
	backup, _ := runKey(t, 0, "", "export", "--home", home)
	for _, damaged := range []string{"", backup[:len(backup)-9]} {
		if err := os.WriteFile(path, []byte(damaged), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, log := runKey(t, 1, "", "show", "--home", home); !strings.Contains(log, "starling key import") {
			t.Error(log)
		}
		_, log := runKey(t, 0, backup, "import", "--home", home)
		_, aside, _ := strings.Cut(strings.TrimSuffix(log, ".\n"), "kept as ")
		if kept, err := os.ReadFile(aside); err != nil || string(kept) != damaged {
			t.Errorf("the old file became %q (%v)", kept, err)
		}
		if got, _ := runKey(t, 0, "", "show", "--home", home); got != id {
			t.Errorf("restored %q, want %q", got, id)
		}
	}
}

func TestNewSwarmKeyIsPrivateAndKnownByItsFingerprint(t *testing.T) {
	file := filepath.Join(t.TempDir(), "lab.key")
	out, _ := runKey(t, 0, "", "new-swarm", "--json", file)
	var made keyResult
	if err := json.Unmarshal([]byte(out), &made); err != nil || made.Key != "" || made.Fingerprint == "" {
		t.Fatalf("printed %s (%v)", out, err)
	}
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file: %v, %v", info, err)
	}
	if got, _ := runKey(t, 0, "", "show", "--swarm-key", file); got != made.Fingerprint+"\n" {
		t.Errorf("fingerprint %q, want %q", got, made.Fingerprint)
	}
}
