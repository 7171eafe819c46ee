package library

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"starling/identity"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var testKey = identity.FromSeed([32]byte{1})

// opened is a library in a folder, with the repairs that it has reported.
type opened struct {
	*Library
	repairs []Repair
}

func open(t testing.TB, dir string, size int64) *opened {
	t.Helper()
	o, folder := &opened{}, must(os.OpenRoot(dir))
	var err error
	if o.Library, err = Open(Config{folder, size, testKey, func(r Repair) { o.repairs = append(o.repairs, r) }}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = o.Close(), folder.Close() })
	return o
}

func anywhere([]*Entry) bool { return true }

func entry(ref string, rank uint64) *Entry {
	return &Entry{Ref: ref, Rank: rank, Block: fmt.Appendf(nil, "%-340s", ref), Right: []Solution{{Reward: 1}}}
}

// fill adds n entries, whose references start with a prefix, and saves them.
func (l *Library) fill(prefix string, n int, rank uint64) error {
	for i := 0; i < n; {
		if _, err := l.Add(entry(fmt.Sprint(prefix, i), rank), anywhere); err == nil {
			i++
		} else if err := l.Flush(); err != nil {
			return err
		}
	}
	return l.Flush()
}

func (l *Library) holds(prefix string) (n int) {
	for e := range l.After(0) {
		if strings.HasPrefix(e.Ref, prefix) {
			n++
		}
	}
	return n
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEntriesReadTheSameBeforeAndAfterTheyAreSaved(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, 0)
	own, peers, other := entry("a", 1), entry("a", 2), entry("b", 0)
	own.Origin, other.Origin = Sampled, Imported
	verify := func(l *opened) {
		t.Helper()
		if got := l.Of("a"); !reflect.DeepEqual(got, []*Entry{own, peers}) {
			t.Errorf("the question has %+v", got)
		}
		if got := slices.Collect(l.After(own.Number)); !reflect.DeepEqual(got, []*Entry{other, peers}) {
			t.Errorf("after the first come %+v", got)
		}
		if got := l.Counts(); got != (Counts{Solutions: 3, Questions: 2, Own: 2, FromPeers: 1, Imported: 1, SolvedFirst: 1}) || string(l.Note("n")) != "v" {
			t.Errorf("counts %+v, note %q", got, l.Note("n"))
		}
	}
	must(l.Add(own, anywhere))
	check(t, l.Flush())
	must(l.Add(other, anywhere))
	must(l.Add(peers, anywhere))
	l.SetNote("n", []byte("v"))
	verify(l)
	check(t, l.Close())
	verify(open(t, dir, 0))
}

func TestEachSwarmHasANumberThatANewKeyKeeps(t *testing.T) {
	l := InMemory(0)
	alone, first := l.SwarmNumber(""), l.SwarmNumber("first")
	l.Enter("first", false)
	l.Enter("first, with a new key", true)
	if got := l.SwarmNumber("first, with a new key"); got != first || alone == first || l.SwarmNumber("first") == first {
		t.Errorf("the numbers are %v; want %d for the new key alone", l.memo.Swarms, first)
	}
}

func fileSize(dir string) int64 { return must(os.Stat(filepath.Join(dir, FileName))).Size() }

func TestAFloodStaysWithinTheSizeAndDisplacesOnlyHigherRanks(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, MinSize)
	check(t, errors.Join(l.fill("far", 1000, 9), l.fill("own", 1000, 1), l.fill("imported", 500, 0), l.fill("flood", 8000, 5), l.fill("near", 500, 2)))
	check(t, l.fill("more", 3000, 5))
	for prefix, want := range map[string]int{"far": 0, "own": 1000, "imported": 500, "near": 500} {
		if got := l.holds(prefix); got != want {
			t.Errorf("%d of %q are left, want %d", got, prefix, want)
		}
	}
	if len(l.Of("flood0")) != 1 || len(l.Of("flood7999")) != 0 || len(l.Of("more2999")) != 1 {
		t.Error("the oldest of a rank and the newest of all must stay, and those between must go")
	}
	if counts := l.Counts(); fileSize(dir) > MinSize || !l.Full() || counts.Questions != int64(l.holds("")) || counts.Solutions != counts.Questions {
		t.Errorf("the file has %d bytes and %d entries, and counts %+v", fileSize(dir), l.holds(""), counts)
	}
}

func TestTheSizeIsRememberedAndCanBeLowered(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, 8*MinSize)
	l.SetNote("n", []byte("v"))
	check(t, errors.Join(l.fill("stranger", 7000, 5), l.fill("own", 1000, 1), l.fill("new", 2000, 5), l.Close()))
	l = open(t, dir, MinSize)
	if l.holds("own") != 1000 || fileSize(dir) > MinSize || string(l.Note("n")) != "v" {
		t.Errorf("%d own entries are left, in %d bytes, with the note %q", l.holds("own"), fileSize(dir), l.Note("n"))
	}
	check(t, l.Close())
	if l = open(t, dir, 0); l.fill("more", 4000, 5) != nil || fileSize(dir) > MinSize {
		t.Errorf("the file has grown to %d bytes", fileSize(dir))
	}
}

func TestMemoryIsBoundedAndCanBeRestored(t *testing.T) {
	l, again := InMemory(MinSize), InMemory(MinSize)
	check(t, l.fill("q", 20_000, 1))
	again.Restore(l.Dump())
	if n := l.holds("q"); n > 10_000 || l.Counts().Questions != int64(n) || again.Counts() != l.Counts() || again.Last() != l.Last() || len(again.Of("q19999")) != 1 {
		t.Errorf("%d entries, counted as %+v and restored as %+v", n, l.Counts(), again.Counts())
	}
}

func TestDamageLosesOnlyWhatItTouchedAndSaysHowMuch(t *testing.T) {
	const n, page = 3000, 4096
	dir := t.TempDir()
	l := open(t, dir, 0)
	swarm := l.SwarmNumber("swarm")
	l.Enter("swarm", false)
	check(t, errors.Join(l.fill("q", n, 1), l.fill("r", 1, 1), l.Close()))
	whole := must(os.ReadFile(filepath.Join(dir, FileName)))
	noise := rand.NewChaCha8([32]byte{})
	for name, c := range map[string]struct {
		damage func([]byte) []byte
		least  int
	}{
		"its first pages": {func(b []byte) []byte { clear(b[:2*page]); return b }, n + 1},
		"one bit":         {func(b []byte) []byte { b[bytes.Index(b, []byte("q1500    "))+7] ^= 1; return b }, n},
		"pages of zeros":  {func(b []byte) []byte { clear(b[100*page : 110*page]); return b }, n - 100},
		"pages of noise":  {func(b []byte) []byte { _, _ = noise.Read(b[100*page : 110*page]); return b }, n - 100},
		"cut short":       {func(b []byte) []byte { return b[:200*page] }, n / 3},
		"another file":    {func([]byte) []byte { return []byte("no library") }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			check(t, os.WriteFile(filepath.Join(dir, FileName), c.damage(bytes.Clone(whole)), 0o600))
			l := open(t, dir, 0)
			for i := range n {
				l.Of(fmt.Sprint("q", i))
			}
			check(t, l.fill("new", 1, 1))
			held := l.holds("q") + l.holds("r")
			if len(l.repairs) != 1 || held < c.least || l.holds("new") != 1 || l.Counts().Solutions != int64(held+1) {
				t.Fatalf("%d entries are left and %+v counted, after the repairs %+v", held, l.Counts(), l.repairs)
			}
			if r := l.repairs[0]; r.Recovered != int64(held) || r.Lost != int64(n+1-held) && (r.Lost != -1 || c.least > n/2) {
				t.Errorf("%d entries are left, and it says: %v", held, r)
			}
			if last, _ := l.Entered(); c.least > n/2 && (last != "swarm" || l.SwarmNumber(last) != swarm) {
				t.Error("the library has forgotten its swarm")
			}
		})
	}
}

func TestALaterFormatIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, 0)
	l.disk.head.Version++
	check(t, errors.Join(l.fill("q", 1, 1), l.Close()))
	if _, err := Open(Config{Folder: must(os.OpenRoot(dir)), Key: testKey}); !errors.Is(err, ErrVersion) {
		t.Errorf("got %v", err)
	}
}

// child runs this test again in a process of its own, with a folder. It returns nil in that process.
func child(t *testing.T) (cmd *exec.Cmd, dir string) {
	if dir := os.Getenv("LIBRARY_TEST_FOLDER"); dir != "" {
		return nil, dir
	}
	dir = t.TempDir()
	cmd = exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "LIBRARY_TEST_FOLDER="+dir)
	return cmd, dir
}

func TestAKillLosesNothingThatWasFlushed(t *testing.T) {
	const each = 50
	cmd, dir := child(t)
	if cmd == nil {
		l := open(t, dir, 0)
		for i := range 10_000 {
			check(t, l.fill(fmt.Sprint(i, "/"), each, 1))
			fmt.Println(i + 1)
		}
		return
	}
	lines := bufio.NewScanner(must(cmd.StdoutPipe()))
	check(t, cmd.Start())
	flushed := 0
	for lines.Scan() {
		if flushed = must(strconv.Atoi(lines.Text())); flushed == 20 {
			_ = cmd.Process.Kill()
		}
	}
	_ = cmd.Wait()
	l := open(t, dir, 0)
	if held := l.holds(""); flushed < 20 || held < flushed*each || held%each != 0 || l.Counts().Solutions != int64(held) || len(l.repairs) > 0 {
		t.Errorf("%d batches were flushed, and %d entries are left; repairs %v", flushed, held, l.repairs)
	}
}

func TestAFullDiskLosesNothingAndBoundsTheBacklog(t *testing.T) {
	cmd, dir := child(t)
	if cmd != nil {
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	l := open(t, dir, 4*MinSize)
	check(t, l.fill("old", 1000, 1))
	var limit syscall.Rlimit
	signal.Ignore(syscall.SIGXFSZ)
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: uint64(fileSize(dir)), Max: limit.Max}))
	err := l.fill("new", 100_000, 1)
	held := l.holds("new")
	if _, refusal := l.Add(entry("one too many", 1), anywhere); err == nil || !errors.Is(refusal, ErrBacklog) || held > 5000 || l.holds("old") != 1000 {
		t.Fatalf("%d new entries are held; %v; %v", held, err, refusal)
	}
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit))
	check(t, l.Close())
	if l = open(t, dir, 0); l.holds("") != 1000+held || len(l.repairs) > 0 {
		t.Errorf("%d entries are left of %d; repairs %v", l.holds(""), 1000+held, l.repairs)
	}
}

func FuzzSalvage(f *testing.F) {
	m, e := markOf(testKey), entry("q", 1)
	e.Number = 7
	f.Add(slices.Concat([]byte("noise"), e.encode(m), seal(m, []byte(`{"version":1}`)), e.encode(m)), false)
	f.Add(unseal(e.encode(m)), true)
	f.Fuzz(func(t *testing.T, data []byte, sealed bool) {
		if sealed { // or no change would get past the checksum
			data = seal(m, data)
		}
		var last uint64
		_, entries := salvage(data, m)
		for e := range entries {
			if _, err := decodeEntry(e.encode(m)); err != nil || e.Number <= last || e.Origin.String() == "" {
				t.Fatalf("after number %d came %+v: %v", last, e, err)
			}
			last = e.Number
		}
	})
}
