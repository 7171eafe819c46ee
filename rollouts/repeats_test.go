package rollouts

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func keys(first, n int) []RepeatKey {
	list := make([]RepeatKey, n)
	for i := range list {
		binary.BigEndian.PutUint64(list[i][:], uint64(first+i))
	}
	return list
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(s *RepeatSet, list []RepeatKey) error {
	s.Mark(list...)
	return s.Save()
}

func wantRemembered(t *testing.T, s *RepeatSet, list []RepeatKey) {
	t.Helper()
	for _, key := range list {
		if !s.Has(key) {
			t.Fatalf("key %x is forgotten", key)
		}
	}
}

func TestRepeatSetKeepsItsWindowAcrossRestartsAndStaysBounded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "replay")
	const batch = repeatWindow*3/4 + 1
	for added := batch; added < 6*batch; added += batch {
		check(t, save(must(OpenRepeatSet(must(os.OpenRoot(filepath.Dir(path))))), keys(added-batch, batch)))
		restarted := must(OpenRepeatSet(must(os.OpenRoot(filepath.Dir(path)))))
		wantRemembered(t, restarted, keys(max(0, added-repeatWindow), min(added, repeatWindow)))
		if restarted.Has(keys(added-2*repeatWindow-1, 1)[0]) || restarted.Has(keys(added, 1)[0]) {
			t.Fatalf("after %d keys, the set has one from outside its window", added)
		}
	}
}

func TestRepeatSetRecoversFromATornWrite(t *testing.T) {
	path := filepath.Join(t.TempDir(), "replay")
	for size := range len(repeatHeader) + 3*keySize {
		check(t, save(must(OpenRepeatSet(must(os.OpenRoot(filepath.Dir(path))))), keys(0, 3)))
		check(t, os.Truncate(path, int64(size)))
		check(t, save(must(OpenRepeatSet(must(os.OpenRoot(filepath.Dir(path))))), keys(10, 2)))
		whole := max(0, size-len(repeatHeader)) / keySize
		wantRemembered(t, must(OpenRepeatSet(must(os.OpenRoot(filepath.Dir(path))))), append(keys(0, whole), keys(10, 2)...))
		check(t, os.Remove(path))
	}
}

func TestRepeatSetOutlastsAFailingDisk(t *testing.T) {
	dir := must(os.OpenRoot(t.TempDir()))
	s := must(OpenRepeatSet(dir))
	check(t, dir.Mkdir(repeatFile, 0o700)) // which cannot be written as a file
	if err := save(s, keys(0, 2)); err == nil {
		t.Fatal("a failed write was not reported")
	}
	wantRemembered(t, s, keys(0, 2))
	check(t, dir.Remove(repeatFile))
	check(t, s.Save())
	wantRemembered(t, must(OpenRepeatSet(dir)), keys(0, 2))
}

func TestRepeatSetOfALaterVersionIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "replay")
	check(t, os.WriteFile(path, []byte(repeatMagic+"2\n"), 0o600))
	if _, err := OpenRepeatSet(must(os.OpenRoot(filepath.Dir(path)))); err == nil || !strings.Contains(err.Error(), "later version") {
		t.Errorf("got %v", err)
	}
}
