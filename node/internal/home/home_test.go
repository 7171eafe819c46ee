package home

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/renameio/v2"
)

type testState struct{ Round int }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("want an error with %q, got %v", words, err)
	}
}

// saved returns a home with checkpoints of these rounds.
func saved(t *testing.T, rounds ...int) Dir {
	d := At(t.TempDir())
	for _, round := range rounds {
		save(t, d, round)
	}
	return d
}

func save(t *testing.T, d Dir, round int) {
	check(t, d.Shelf().Save(round, testState{round}, func(w io.Writer) error {
		_, err := fmt.Fprintf(w, "tensors of %d", round)
		return err
	}))
}

func wantNewest(t *testing.T, d Dir, round, damaged int) {
	t.Helper()
	var state testState
	checkpoint, damage, err := d.Shelf().Newest(&state)
	check(t, err)
	defer checkpoint.Close()
	tensors, err := io.ReadAll(checkpoint.Tensors())
	check(t, err)
	if state.Round != round || string(tensors) != fmt.Sprintf("tensors of %d", round) || len(damage) != damaged {
		t.Fatalf("want round %d past %d damaged, got round %d, %q, %v", round, damaged, state.Round, tensors, damage)
	}
}

func wantFiles(t *testing.T, d Dir, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(d.join(checkpointsFolder))
	check(t, err)
	if !slices.EqualFunc(entries, want, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
		t.Fatalf("want %v, got %v", want, entries)
	}
}

func TestOnlyTheNewestTwoAreKept(t *testing.T) {
	d := saved(t, 9, 10, 11, 1_000_000_000)
	wantFiles(t, d, "round-000000011.ckpt", "round-1000000000.ckpt")
	wantNewest(t, d, 1_000_000_000, 0)
}

func TestAnyDamageFallsBackOnTheEarlierCheckpoint(t *testing.T) {
	d := saved(t, 1, 2)
	whole, err := os.ReadFile(d.join(d.Shelf().checkpoint(2)))
	check(t, err)
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 0x10
		for _, damaged := range [][]byte{flipped, whole[:i]} {
			check(t, os.WriteFile(d.join(d.Shelf().checkpoint(2)), damaged, 0o600))
			wantNewest(t, d, 1, 1)
		}
	}
}

func TestADamagedCheckpointDoesNotCrowdOutAWholeOne(t *testing.T) {
	d := saved(t, 1, 9)
	check(t, os.Truncate(d.join(d.Shelf().checkpoint(9)), 50))
	check(t, d.Shelf().SetAside(1))
	save(t, d, 2)
	wantFiles(t, d, "damaged.ckpt", "round-000000001.ckpt", "round-000000002.ckpt")
}

func TestNoWholeCheckpointIsAnErrorAndNotAFreshStart(t *testing.T) {
	d := saved(t, 1)
	check(t, os.Truncate(d.join(d.Shelf().checkpoint(1)), 50))
	_, _, err := d.Shelf().Newest(&testState{})
	wantError(t, err, "no whole checkpoint is left")
}

func TestAFullDiskLosesNoEarlierCheckpoint(t *testing.T) {
	d := saved(t, 1, 2)
	err := d.Shelf().Save(3, testState{3}, func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<20))
		return &os.PathError{Op: "write", Err: syscall.ENOSPC}
	})
	wantError(t, err, "the disk is full")
	wantFiles(t, d, "round-000000001.ckpt", "round-000000002.ckpt")
	wantNewest(t, d, 2, 0)
}

func TestNewerFormatsAreRefusedAndNotTakenForDamage(t *testing.T) {
	d := saved(t, 1, 2)
	file, err := os.ReadFile(d.join(d.Shelf().checkpoint(2)))
	check(t, err)
	body := file[:len(file)-sha256.Size]
	body[len(magic)]++
	sum := sha256.Sum256(body)
	check(t, os.WriteFile(d.join(d.Shelf().checkpoint(2)), append(body, sum[:]...), 0o600))
	_, _, err = d.Shelf().Newest(&testState{})
	if wantError(t, err, "upgrade starling"); errors.Is(err, ErrDamaged) {
		t.Error("it was called damaged")
	}

	check(t, os.WriteFile(d.join("home.json"), fmt.Appendf(nil, `{"version": %d, "node": []}`, recordVersion+1), 0o600))
	err = d.ReadRecord(&testState{})
	wantError(t, err, "upgrade starling")
}

func TestAnOpenCheckpointOutlivesItsFile(t *testing.T) {
	d := saved(t, 1)
	checkpoint, _, err := d.Shelf().Newest(&testState{})
	check(t, err)
	defer checkpoint.Close()
	save(t, d, 2)
	save(t, d, 3)
	if tensors, err := io.ReadAll(checkpoint.Tensors()); string(tensors) != "tensors of 1" {
		t.Errorf("read %q, %v", tensors, err)
	}
}

func TestLockAdmitsOneNodeAndClearsUnfinishedFiles(t *testing.T) {
	d := saved(t, 1)
	check(t, os.WriteFile(filepath.Join(d.join(checkpointsFolder), "round-000000002.ckpt.1.unfinished"), nil, 0o600))
	torn, err := renameio.NewPendingFile(d.join(d.Shelf().checkpoint(2)), renameio.WithTempDir(d.join(checkpointsFolder)))
	check(t, err)
	check(t, torn.Close())
	if d.Locked() {
		t.Error("locked before Lock")
	}
	lock, err := d.Lock(t.Context())
	check(t, err)
	wantFiles(t, d, "round-000000001.ckpt")
	_, err = d.Lock(t.Context())
	if wantError(t, err, "another node is running"); !d.Locked() {
		t.Error("not locked after Lock")
	}
	if check(t, lock.Unlock()); d.Locked() {
		t.Error("locked after Close")
	}
}

func TestMetricsForgetWhatACrashUndid(t *testing.T) {
	for _, c := range []struct{ file, want string }{
		{"{\"Round\":1}\n{\"Round\":2}\n{\"Round\":3}\n", "{\"Round\":1}\n{\"Round\":2}\n{\"Round\":3}\n"},
		{"{\"Round\":1}\n{\"Rou", "{\"Round\":1}\n{\"Round\":3}\n"},
	} {
		d := At(t.TempDir())
		check(t, os.WriteFile(d.join("metrics.jsonl"), []byte(c.file), 0o600))
		m, err := d.OpenMetrics(2, 0, 1<<20)
		check(t, err)
		check(t, errors.Join(m.Append(testState{3}), m.Close()))
		if got, _ := os.ReadFile(d.join("metrics.jsonl")); string(got) != c.want {
			t.Errorf("%q became %q", c.file, got)
		}
	}
}

func TestMetricsKeepTheNewestLinesWithinTheLimit(t *testing.T) {
	const limit, rounds = 4000, 1000
	d := At(t.TempDir())
	m, err := d.OpenMetrics(0, 0, limit)
	check(t, err)
	for round := 1; round <= rounds; round++ {
		check(t, m.Append(testState{round}))
	}
	check(t, m.Close())
	file, err := os.ReadFile(d.join("metrics.jsonl"))
	check(t, err)
	if len(file) > limit || len(file) < limit*3/4 {
		t.Errorf("%d bytes", len(file))
	}
	lines := strings.Fields(string(file))
	for i, line := range lines {
		if want := fmt.Sprintf(`{"Round":%d}`, rounds-len(lines)+1+i); line != want {
			t.Fatalf("line %d is %s, not %s", i+1, line, want)
		}
	}
}

func TestMetricsThatAreSetAsideOrMirroredStayBounded(t *testing.T) {
	const limit, rounds = 1000, 500
	d := At(t.TempDir())
	for range 3 { // starts that are each killed before their first checkpoint
		_, err := d.KeepMetrics(limit)
		check(t, err)
		m, err := d.OpenMetrics(0, 0, limit)
		check(t, err)
		check(t, m.Mirror())
		for round := 1; round <= rounds; round++ {
			check(t, m.Append(testState{round}))
		}
		check(t, m.Close())
	}
	aside, err := d.ReadFile("metrics-previous.jsonl")
	check(t, err)
	if text := string(aside); len(text) > limit || !strings.HasPrefix(text, "{") || !strings.HasSuffix(text, `{"Round":500}`+"\n") {
		t.Errorf("%d bytes were set aside: %s", len(text), text)
	}
	events := d.Glob(eventsPrefix + "*")
	if mirror, err := d.ReadFile(events[0]); err != nil || len(events) != 1 || len(mirror) > 5*limit {
		t.Errorf("TensorBoard has %d files, the first of %d bytes: %v", len(events), len(mirror), err)
	}
}

func TestCheckpointsMayBeALinkToAnotherDisk(t *testing.T) {
	disk, path := t.TempDir(), t.TempDir()
	check(t, os.Symlink(disk, filepath.Join(path, checkpointsFolder)))
	d, err := At(path).Lock(t.Context())
	check(t, err)
	defer func() { check(t, d.Unlock()) }()
	save(t, d, 1)
	_, err = os.Stat(filepath.Join(disk, "round-000000001.ckpt"))
	check(t, err)
}

// In a home that someone else made, a file may be a link to one of the user's.
func TestAFileThatLeadsOutOfTheHomeIsNotWritten(t *testing.T) {
	notes, path := filepath.Join(t.TempDir(), "notes"), t.TempDir()
	check(t, os.WriteFile(notes, []byte("mine"), 0o600))
	check(t, os.Symlink(notes, filepath.Join(path, metricsFile)))
	_, err := At(path).OpenMetrics(0, 0, 1<<20)
	wantError(t, err, metricsFile)
	if text, _ := os.ReadFile(notes); string(text) != "mine" {
		t.Errorf("the user's file now holds %q", text)
	}
}

func TestADeletedHomeIsNamedAsTheCause(t *testing.T) {
	d, err := At(filepath.Join(t.TempDir(), "home")).Lock(t.Context())
	check(t, err)
	defer func() { check(t, d.Unlock()) }()
	check(t, os.RemoveAll(d.String()))
	wantError(t, d.Shelf().Save(1, testState{}, func(io.Writer) error { return nil }), "was deleted or moved to another disk")
}

func TestNoHomeIsNotTheWorkingFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.WriteFile(recordName, []byte("someone else's"), 0o600))
	var none Dir
	check(t, errors.Join(none.ReadRecord(&testState{}), none.WriteRecord(testState{1}), none.WriteJSON("other.json", 1)))
	text, _ := os.ReadFile(recordName)
	if files, _ := os.ReadDir("."); none.Used() || len(files) != 1 || string(text) != "someone else's" {
		t.Errorf("used is %t, and the folder holds %v and %q", none.Used(), files, text)
	}
}
