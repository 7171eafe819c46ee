package swarm

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"

	"starling/swarm/internal/transfer"
	"starling/swarm/internal/wire"
)

// randomFile returns the path and bytes of a file of so many chunks and a bit.
func randomFile(t *testing.T, chunks int) (string, []byte) {
	path, data := filepath.Join(t.TempDir(), "rows.csv"), make([]byte, chunks*transfer.ChunkSize+99)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path, data
}

// fetch gives up after a simulated minute.
func (m *member) fetch(t *testing.T, f File, path string, progress func(int64)) error {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return m.FetchFile(ctx, f, must(os.OpenRoot(filepath.Dir(path))), filepath.Base(path), progress)
}

func TestFileSurvivesItsFounderAndAnInterruption(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		source, data := randomFile(t, 24)
		founder := sim.start(Config{}, false)
		f, path := must(founder.ShareFile(must(os.Open(source)))), filepath.Join(t.TempDir(), "rows.csv")
		newcomer := sim.start(Config{Join: founder.address()}, true)
		other := sim.start(Config{Join: founder.address()}, false)
		time.Sleep(10 * time.Second)

		err := newcomer.fetch(sim.t, f, path, func(done int64) {
			if done > f.Size/2 {
				sim.kill(founder)
			}
		})
		if _, stat := os.Stat(path); !errors.Is(err, context.DeadlineExceeded) || stat == nil {
			t.Fatalf("with nobody to ask: %v; the file: %v", err, stat)
		}
		must(other.ShareFile(must(os.Open(source))))
		if err := newcomer.fetch(sim.t, f, path, nil); err != nil || !bytes.Equal(must(os.ReadFile(path)), data) {
			t.Fatal(err)
		}
		if served := other.Status().Traffic.Served; served > 14 {
			t.Errorf("%d blocks were served for the second half of 25", served)
		}
		sim.kill(other)
		if err := newcomer.fetch(sim.t, f, path, nil); err != nil {
			t.Errorf("with the file in place: %v", err)
		}
	})
}

func TestWrongChunkIsRefusedAndFetchedElsewhere(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		source, data := randomFile(t, 3)
		var manifest []byte
		for chunk := range slices.Chunk(data, transfer.ChunkSize) {
			digest := wire.Announce(nil, chunk).Digest
			manifest = append(manifest, digest[:]...)
		}
		var log bytes.Buffer
		m := sim.start(Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, false)
		sim.startRogue(m, reply(manifest)) // which is no chunk
		honest := sim.start(Config{Join: m.address()}, true)
		f, path := File{must(cid.V1Builder{Codec: cid.Raw, MhType: multihash.SHA2_256}.Sum(manifest)), int64(len(data))}, source+".copy"
		time.AfterFunc(3*time.Second, func() { must(honest.ShareFile(must(os.Open(source)))) })
		if err := m.fetch(sim.t, f, path, nil); err != nil || !bytes.Equal(must(os.ReadFile(path)), data) {
			t.Error(err)
		}
		_ = m.Close()
		if !strings.Contains(log.String(), "refused a chunk") || m.Status().Drops.Malformed == 0 {
			t.Error(log.String())
		}
	})
}

func TestFileThatIsNotAsDescribedIsRefused(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		source, data := randomFile(t, 2)
		founder := sim.start(Config{}, false)
		m, f := sim.start(Config{Join: founder.address()}, true), must(founder.ShareFile(must(os.Open(source))))
		for size, says := range map[int64]string{f.Size - 1: "size is not", 9 * f.Size: "size is not", 1<<30 + 1: "1 GiB"} {
			if err := m.fetch(sim.t, File{f.CID, size}, source+".copy", nil); err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("with %d bytes: %v", size, err)
			}
		}
		data[0]++
		if err := os.WriteFile(source, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := m.fetch(sim.t, f, source+".edited", nil); err == nil || m.Status().Drops.Malformed > 0 {
			t.Errorf("from a founder whose file was edited: %v, %+v", err, m.Status().Drops)
		}
		if _, err := founder.ShareFile(must(os.Open(t.TempDir()))); err == nil {
			t.Error("a folder was shared")
		}
	})
}

func TestBothSidesSayThatAFileHasChanged(t *testing.T) {
	t.Parallel()
	simulate(t, func(sim *simulation) {
		var founderLog, joinerLog bytes.Buffer
		source, _ := randomFile(t, 2)
		founder := sim.start(Config{Logger: slog.New(slog.NewTextHandler(&founderLog, nil))}, false)
		joiner := sim.start(Config{Join: founder.address(), Logger: slog.New(slog.NewTextHandler(&joinerLog, nil))}, true)
		f := must(founder.ShareFile(must(os.Open(source))))
		if err := os.WriteFile(source, []byte("other rows"), 0o600); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(sim.t.Context(), 5*time.Minute)
		defer cancel()
		err := joiner.FetchFile(ctx, f, must(os.OpenRoot(t.TempDir())), "rows", nil)
		_, _ = joiner.Close(), founder.Close()
		if err == nil || !strings.Contains(err.Error(), "fresh invitation") ||
			!strings.Contains(joinerLog.String(), "may have changed") || !strings.Contains(founderLog.String(), "has changed") {
			t.Errorf("%v\nthe joiner: %s\nthe founder: %s", err, &joinerLog, &founderLog)
		}
	})
}

func TestWhatIsJustPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	m, large := start(t, Config{}), must(os.Create(filepath.Join(t.TempDir(), "large")))
	if err := large.Truncate(transfer.MaxFileSize + 1); err != nil { // which takes no disk
		t.Fatal(err)
	}
	_, tooLarge := m.ShareFile(large)
	for says, err := range map[string]error{
		"to 1 GiB":            tooLarge,
		"a block must have":   m.Publish(nil, make([]byte, MaxBlockSize+1)),
		"a tag may have":      m.Publish(make([]byte, MaxTagSize+1), []byte("block")),
		"at least 4096 bytes": Config{MaxBandwidth: minBandwidth - 1}.Validate(),
	} {
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
