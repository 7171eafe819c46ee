package transfer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"starling/swarm/internal/peers"
	"starling/swarm/internal/wire"
	"starling/swarm/internal/work"
)

const (
	// Chunks are fetched in batches, which grow to this size while all arrive in time.
	maxChunkBatch = 16
	// Neighbours that lack a file, or have failed to send it, are asked again after this long.
	holderRetry = 5 * time.Second
	// A holder refuses chunks beyond its upload rate. One that refuses this many batches whole has lost the file.
	maxRefusals  = 40
	refusalPause = 100 * time.Millisecond
	// When members answer and none sends any of the file, the user is told after the first time, and the download ends after the second.
	warnUnshared, giveUpUnshared = 10 * time.Second, 2 * time.Minute
)

var errUnshared = errors.New("members answer, but none sends the file: it may have changed or been deleted since the invitation was made; " +
	"ask for a fresh invitation, or give your own copy with --data")

var errWrongSize = errors.New("the file's size is not the one that came with its CID")

// A download is one file on its way.
type download struct {
	*Transfer
	digest   wire.Digest
	size     int64
	part     *os.File
	progress func(done int64)

	refused time.Time // since when neighbours have answered, and sent nothing
	warned  bool

	manifest []byte
	missing  []int                          // chunks
	holders  map[*peers.Neighbour]int       // how many chunks each has refused in a row
	asked    map[*peers.Neighbour]time.Time // for the manifest
}

func (d *download) run(ctx context.Context) error {
	d.holders, d.asked = map[*peers.Neighbour]int{}, map[*peers.Neighbour]time.Time{}
	d.refused = time.Now()
	for batch := 1; d.manifest == nil || len(d.missing) > 0; {
		if err := cmp.Or(ctx.Err(), d.host.Work.Err(), d.checkRefusal()); err != nil {
			return err
		}
		if err := d.findHolders(ctx); err != nil {
			return err
		}
		before := len(d.missing)
		asked := min(batch, before)
		if len(d.holders) > 0 {
			failed, err := d.fetchChunks(ctx, asked)
			if err != nil {
				return err
			}
			if batch = min(batch+1, maxChunkBatch); failed {
				batch = 1
			}
			if failed || len(d.missing) < before { // a request that failed may only have been slow
				d.refused = time.Now()
			}
			if len(d.missing) < before || before == 0 {
				d.progress(max(0, d.size-int64(len(d.missing))*ChunkSize))
			}
		}
		if len(d.holders) == 0 || before-len(d.missing) < asked {
			d.host.Work.Sleep(refusalPause, nil)
		}
	}
	return nil
}

// checkRefusal speaks up when no neighbour will send the file. With no neighbour at all, the swarm's own warnings say why.
func (d *download) checkRefusal() error {
	switch waited := time.Since(d.refused); {
	case len(d.peers.Trusted()) == 0:
		d.refused = time.Now()
	case waited > giveUpUnshared:
		return errUnshared
	case waited > warnUnshared && !d.warned:
		d.warned = true
		d.host.Log.Warn(errUnshared.Error())
	}
	return nil
}

// findHolders asks a few neighbours for the manifest, unless there are enough holders.
func (d *download) findHolders(ctx context.Context) error {
	retry := holderRetry
	if len(d.holders) > 0 {
		retry = time.Minute
	}
	candidates := slices.DeleteFunc(d.peers.Trusted(), func(n *peers.Neighbour) bool {
		_, holds := d.holders[n]
		return holds || len(d.holders) >= peers.Degree/2 || time.Since(d.asked[n]) < retry
	})
	for _, n := range work.Sample(candidates, 1) {
		d.asked[n] = time.Now()
		manifest, _ := d.getBlock(ctx, n, d.digest) // another may have it
		if manifest == nil {
			continue
		}
		d.holders[n] = 0
		if d.manifest == nil {
			return d.plan(manifest)
		}
	}
	return nil
}

// plan lists the chunks that an earlier attempt has not left in place.
func (d *download) plan(manifest []byte) error {
	chunks := int((d.size + ChunkSize - 1) / ChunkSize)
	if len(manifest) != chunks*sha256.Size {
		return errWrongSize
	}
	d.manifest = manifest
	for i := range chunks {
		if len(readChunk(d.part, i, chunkDigest(manifest, i))) != d.chunkSize(i) {
			d.missing = append(d.missing, i)
		}
	}
	return nil
}

func (d *download) chunkSize(i int) int { return int(min(ChunkSize, d.size-int64(i)*ChunkSize)) }

// fetchChunks spreads the first n missing chunks over the holders, and reports whether a request failed.
func (d *download) fetchChunks(ctx context.Context, n int) (failed bool, _ error) {
	var holders []*peers.Neighbour
	for holder := range d.holders {
		holders = append(holders, holder)
	}
	wanted, chunks, errs := slices.Clone(d.missing[:n]), make([][]byte, n), make([]error, n)
	var requests sync.WaitGroup
	for k, i := range wanted {
		requests.Go(func() { chunks[k], errs[k] = d.getBlock(ctx, holders[k%len(holders)], chunkDigest(d.manifest, i)) })
	}
	requests.Wait()
	d.missing = d.missing[n:]
	for k, i := range wanted {
		holder := holders[k%len(holders)]
		if chunks[k] == nil {
			d.missing, failed = append(d.missing, i), failed || errs[k] != nil
			d.holders[holder]++
			continue
		}
		if len(chunks[k]) != d.chunkSize(i) {
			return false, errWrongSize
		}
		if _, err := d.part.WriteAt(chunks[k], int64(i)*ChunkSize); err != nil {
			return false, err
		}
		d.holders[holder] = 0
	}
	for k, err := range errs {
		if holder := holders[k%len(holders)]; err != nil || d.holders[holder] > maxRefusals*maxChunkBatch {
			delete(d.holders, holder)
			d.asked[holder] = time.Now()
		}
	}
	return failed, nil
}

// getBlock returns nil and no error if the neighbour refuses.
func (d *download) getBlock(ctx context.Context, n *peers.Neighbour, digest wire.Digest) (block []byte, err error) {
	request := wire.Request{Kind: wire.Get, Digests: []wire.Digest{digest}}
	err = d.peers.Send(ctx, n, request, maxChunkBatch*ChunkSize, func(answer io.Reader) error {
		if block, err = wire.ReadFrame(answer, wire.MaxBlockSize); len(block) > 0 && sha256.Sum256(block) != digest {
			return fmt.Errorf("%w: the block is not %s", wire.ErrMalformed, digest.CID())
		}
		return err
	})
	if errors.Is(err, wire.ErrMalformed) {
		d.host.Log.Warn("refused a chunk that is not the file's, and will ask another member for it", "peer", n.Peer)
	}
	if err != nil || len(block) == 0 {
		return nil, err
	}
	return block, nil
}
