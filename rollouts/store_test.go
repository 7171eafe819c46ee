package rollouts

import (
	"bytes"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	car "github.com/ipld/go-car/v2"
)

// rounds returns the round of each group, and the errors met between them.
func rounds(groups iter.Seq2[*Signed, error]) (list []int, errs []error) {
	for g, err := range groups {
		if err != nil {
			errs = append(errs, err)
		} else {
			list = append(list, g.Round)
		}
	}
	return list, errs
}

func TestStoreKeepsTheNewestGroupsWithinItsSize(t *testing.T) {
	const size, total = 64 << 10, 600
	dir := filepath.Join(t.TempDir(), "groups")
	for first := 0; first < total; first += 200 { // each a new run of a node
		store := &Store{Dir: dir, MaxSize: size}
		for batch := range slices.Chunk(numbered(t, first, 200), 37) {
			check(t, store.Add(batch...))
		}
	}
	store := &Store{Dir: dir}
	if used := must(store.Size()); used > size || used < size*7/8 {
		t.Errorf("the store has %d bytes, want nearly %d", used, size)
	}
	got, errs := rounds(store.Groups(""))
	check(t, errors.Join(errs...))
	for i, round := range got {
		if round != total-1-i {
			t.Fatalf("rounds %v, want the newest first and no gap", got)
		}
	}
}

func TestStoreFindsAGroupOnceByTheStartOfItsCID(t *testing.T) {
	store, groups := &Store{Dir: t.TempDir()}, numbered(t, 0, 5)
	check(t, store.Add(append(groups, groups[3])...))
	if got, _ := rounds(store.Groups(groups[3].CID.String()[:16])); !slices.Equal(got, []int{3}) {
		t.Errorf("found rounds %v, want [3]", got)
	}
}

func TestStoreLeavesOtherFilesAlone(t *testing.T) {
	store := &Store{Dir: t.TempDir(), MaxSize: 4 << 10}
	export := filepath.Join(store.Dir, "1.car")
	check(t, os.WriteFile(export, make([]byte, 8<<10), 0o600))
	check(t, store.Add(numbered(t, 0, 40)...))
	_, err := os.Stat(export)
	check(t, err)
}

func TestStoresShareAFolder(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for writer := range 3 {
		groups := numbered(t, writer*30, 30)
		wg.Go(func() {
			store := &Store{Dir: dir, MaxSize: 64 << 10}
			for batch := range slices.Chunk(groups, 5) {
				_, errs := rounds(store.Groups(""))
				if err := errors.Join(append(errs, store.Add(batch...))...); err != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
	if got, _ := rounds((&Store{Dir: dir}).Groups("")); len(got) != 90 {
		t.Errorf("the store has %d groups, want 90", len(got))
	}
}

func TestStoreSurvivesACrashDamageAndDeletion(t *testing.T) {
	store, groups := &Store{Dir: filepath.Join(t.TempDir(), "groups")}, numbered(t, 0, 5)
	check(t, store.Add(groups[:3]...))
	data := must(os.ReadFile(filepath.Join(store.Dir, store.segment)))
	data[bytes.Index(data, groups[0].Block)+50] ^= 1
	check(t, os.WriteFile(filepath.Join(store.Dir, store.segment), data[:len(data)-10], 0o600))

	store = &Store{Dir: store.Dir}
	check(t, store.Add(groups[3]))
	if got, errs := rounds(store.Groups("")); !slices.Equal(got, []int{3, 1}) || len(errs) != 1 {
		t.Errorf("got rounds %v and errors %v, want [3 1] and one error for the damaged group", got, errs)
	}

	check(t, os.RemoveAll(store.Dir))
	check(t, store.Add(groups[4]))
	if got, _ := rounds(store.Groups("")); !slices.Equal(got, []int{4}) {
		t.Errorf("after the folder was deleted, got rounds %v, want [4]", got)
	}
}

func TestCARFilesAreReadBackInBothVersions(t *testing.T) {
	var v1, v2 bytes.Buffer
	check(t, WriteCAR(&v1, numbered(t, 0, 3)))
	check(t, car.WrapV1(bytes.NewReader(v1.Bytes()), &v2))
	for _, file := range []*bytes.Buffer{&v1, &v2} {
		stats := must(must(car.NewReader(bytes.NewReader(file.Bytes()))).Inspect(true))
		if len(stats.Roots) != 3 || !stats.RootsPresent {
			t.Errorf("the library finds %+v", stats)
		}
		if got, errs := rounds(ReadCAR(file)); !slices.Equal(got, []int{0, 1, 2}) || errs != nil {
			t.Errorf("version %d: got rounds %v and errors %v", stats.Version, got, errs)
		}
	}
}

func TestReadCARReportsBadBlocksAndACutFile(t *testing.T) {
	groups := numbered(t, 0, 5)
	groups[1].CID = groups[0].CID
	groups[2].Block = []byte("not a group")
	groups[2].CID = address(groups[2].Block)
	var file bytes.Buffer
	check(t, WriteCAR(&file, groups))
	last := len(appendSection(nil, groups[4]))
	for cut := 1; cut < last; cut++ {
		got, errs := rounds(ReadCAR(bytes.NewReader(file.Bytes()[:file.Len()-cut])))
		if !slices.Equal(got, []int{0, 3}) || len(errs) != 3 {
			t.Fatalf("%d bytes short: got rounds %v and errors %v, want [0 3] and three errors", cut, got, errs)
		}
	}
}

func FuzzReadCAR(f *testing.F) {
	var file bytes.Buffer
	check(f, WriteCAR(&file, numbered(f, 0, 2)))
	f.Add(file.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		for g, err := range ReadCAR(bytes.NewReader(data)) {
			if err == nil && !bytes.Contains(data, appendSection(nil, g)) {
				t.Fatalf("group %s is not in the file", g.CID)
			}
		}
	})
}
