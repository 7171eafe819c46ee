package swarm

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

const (
	// servedBytesRate is the most that one origin is sent in a second.
	servedBytesRate = 4 << 20
	servedOrigins   = 1024
	// Bytes stay in memory until a peer acknowledges them, so a seed paces its
	// uploads: all of its peers may want the same block at the same moment.
	seedUploadRate = 2 << 20
	// A block that would wait longer than this for its turn is refused.
	maxUploadWait = requestTimeout / 2
)

// uploads shares out what a node sends. Where that is limited, no origin gets over
// half, however many keys it has and however often it connects.
type uploads struct {
	pace      *rate.Limiter
	perOrigin int // bytes a second

	mu      sync.Mutex
	origins *simplelru.LRU[string, *rate.Limiter]
}

func newUploads(seed bool, maxBandwidth int64) *uploads {
	u := &uploads{pace: rate.NewLimiter(rate.Inf, 0), perOrigin: servedBytesRate, origins: newLRU[string, *rate.Limiter](servedOrigins)}
	if seed {
		u.pace, u.perOrigin = rate.NewLimiter(seedUploadRate, 2*MaxBlockSize), seedUploadRate/2
	}
	if maxBandwidth > 0 {
		u.perOrigin = int(min(int64(u.perOrigin), maxBandwidth/2))
	}
	return u
}

// grant waits for the turn of so many bytes, or reports that they cannot be afforded.
func (u *uploads) grant(ctx context.Context, origin string, size int) bool {
	if !u.share(origin).AllowN(time.Now(), size) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, maxUploadWait)
	defer cancel()
	return u.pace.WaitN(ctx, size) == nil
}

func (u *uploads) share(origin string) *rate.Limiter {
	u.mu.Lock()
	defer u.mu.Unlock()
	share, known := u.origins.Get(origin)
	if !known {
		share = rate.NewLimiter(rate.Limit(u.perOrigin), max(u.perOrigin, MaxBlockSize))
		u.origins.Add(origin, share)
	}
	return share
}
