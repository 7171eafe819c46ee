package transfer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"starling/swarm/internal/wire"
)

// A file travels as blocks: its chunks, and a manifest that is their digests one after another.
// The manifest's digest names the file. It must fit in a block, which bounds the file.
const (
	ChunkSize   = 128 << 10
	MaxFileSize = ChunkSize * (wire.MaxBlockSize / sha256.Size)
)

// files finds the blocks of the files that a node shares. Only the manifests are in memory.
type files struct {
	blocks sync.Map // wire.Digest → func() []byte
}

// ShareFile serves a file to whoever knows its digest, which it returns with the size.
func (t *Transfer) ShareFile(file *os.File) (wire.Digest, int64, error) {
	manifest, size, err := describe(file)
	if err != nil {
		return wire.Digest{}, 0, err
	}
	digest := wire.Digest(sha256.Sum256(manifest))
	for i := range len(manifest) / sha256.Size {
		t.files.blocks.Store(chunkDigest(manifest, i), func() []byte {
			chunk := readChunk(file, i, chunkDigest(manifest, i))
			if chunk != nil {
				return chunk
			}
			if _, served := t.files.blocks.LoadAndDelete(digest); served {
				t.host.Log.Warn("a shared file has changed, so members can no longer fetch it from this node", "file", file.Name())
			}
			return nil
		})
	}
	t.files.blocks.Store(digest, func() []byte { return manifest })
	return digest, size, nil
}

func (f *files) get(digest wire.Digest) []byte {
	if read, shared := f.blocks.Load(digest); shared {
		return read.(func() []byte)()
	}
	return nil
}

// Holds reports whether a file has this digest.
func Holds(folder *os.Root, name string, digest wire.Digest) bool {
	file, err := folder.Open(name)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	manifest, _, err := describe(file)
	return err == nil && sha256.Sum256(manifest) == digest
}

func describe(file *os.File) (manifest []byte, size int64, err error) {
	if info, err := file.Stat(); err != nil {
		return nil, 0, err
	} else if !info.Mode().IsRegular() || info.Size() == 0 || info.Size() > MaxFileSize {
		return nil, 0, fmt.Errorf("%s must be an ordinary file, of 1 byte to %d GiB", file.Name(), MaxFileSize>>30)
	}
	for whole := io.NewSectionReader(file, 0, MaxFileSize); ; {
		hash := sha256.New()
		n, err := io.CopyN(hash, whole, ChunkSize)
		if n > 0 {
			manifest, size = hash.Sum(manifest), size+n
		}
		if errors.Is(err, io.EOF) {
			return manifest, size, nil
		} else if err != nil {
			return nil, 0, err
		}
	}
}

func chunkDigest(manifest []byte, i int) wire.Digest { return wire.Digest(manifest[i*sha256.Size:]) }

// readChunk returns nil if the file does not hold that chunk, as after it was edited.
func readChunk(file *os.File, i int, digest wire.Digest) []byte {
	chunk := make([]byte, ChunkSize)
	n, _ := file.ReadAt(chunk, int64(i)*ChunkSize) // the digest tells
	if sum := sha256.Sum256(chunk[:n]); !bytes.Equal(sum[:], digest[:]) {
		return nil
	}
	return chunk[:n]
}

// FetchFile gets a file from whichever neighbours share it, for as long as that takes. It gets its name
// only when whole. Until then it is name.part, from which a later call goes on.
func (t *Transfer) FetchFile(ctx context.Context, digest wire.Digest, size int64, folder *os.Root, name string, progress func(done int64)) (err error) {
	d := &download{Transfer: t, digest: digest, size: size, progress: progress}
	if d.part, err = folder.OpenFile(name+".part", os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	defer func() { _ = d.part.Close() }()
	if err := d.run(ctx); err != nil {
		return err
	}
	if err := errors.Join(d.part.Truncate(size), d.part.Sync()); err != nil {
		return err
	}
	return folder.Rename(name+".part", name)
}
