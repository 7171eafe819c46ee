package swarm

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"

	"github.com/ipfs/go-cid"
	"github.com/multiformats/go-multihash"

	"starling/swarm/internal/transfer"
	"starling/swarm/internal/wire"
)

// A File names a file that members share. It travels in chunks, each checked against the CID.
type File struct {
	CID  cid.Cid // version 1, raw, sha2-256 of the digests of its chunks
	Size int64
}

// Validate reports whether f could be fetched, without touching the network.
func (f File) Validate() error {
	if f.Size < 1 || f.Size > transfer.MaxFileSize {
		return fmt.Errorf("it has %d bytes, and a shared file has from 1 to %d (1 GiB)", f.Size, transfer.MaxFileSize)
	}
	if !f.CID.Defined() || f.CID.Prefix() != (cid.Prefix{Version: 1, Codec: cid.Raw, MhType: multihash.SHA2_256, MhLength: sha256.Size}) {
		return fmt.Errorf("%.80s is not the CID of a shared file", f.CID)
	}
	return nil
}

// ShareFile serves a file of up to 1 GiB to any member that knows its CID. Chunks are read as they are
// asked for, so the file must stay open. If one of them has changed by then, the whole file is no longer served.
func (s *Swarm) ShareFile(file *os.File) (File, error) {
	digest, size, err := s.gossip.ShareFile(file)
	return File{CID: cid.NewCidV1(cid.Raw, digest.CID().Hash()), Size: size}, err
}

// FetchFile gets a file from the members that share it, unless the folder has it already. It waits for a
// neighbour until ctx ends, and fails if those that it has refuse the file for minutes. A later call keeps what an
// earlier one got. progress is called when more has arrived, and may be nil.
func (s *Swarm) FetchFile(ctx context.Context, f File, folder *os.Root, name string, progress func(done int64)) error {
	if err := f.Validate(); err != nil {
		return err
	}
	digest := wire.Digest(f.CID.Hash()[2:]) // after the hash's code and length
	if transfer.Holds(folder, name, digest) {
		return nil
	}
	if progress == nil {
		progress = func(int64) {}
	}
	return s.gossip.FetchFile(ctx, digest, f.Size, folder, name, progress)
}
