package setup

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"starling/engine"
	"starling/node/internal/settings"
)

// startIdle is how long the starting model stays in memory after its last use.
const startIdle = 2 * time.Minute

// A Start is a frozen copy of a policy's starting model. It takes memory only while it is in use.
type Start struct {
	load   func(context.Context) (*engine.Policy, error)
	borrow func() (giveBack func()) // the memory that the trained policy has to spare

	mu       sync.Mutex
	policy   *engine.Policy
	giveBack func()
	users    int
	used     time.Time
	closed   bool
}

// Start returns the model that a policy was before its training. It computes as the policy does, within
// what the policy leaves of the memory allowed.
func (o Origin) Start(m settings.Model, policy *engine.Policy) *Start {
	info, options := policy.Info(), o.Options(m)
	options.Frozen, options.Device, options.Precision = true, info.Device, info.Precision
	options.LoRARank, options.BaseBits = info.Plan.LoRARank, info.Plan.BaseBits
	options.SamplingBits = 0
	options.Workload = engine.Workload{Prompts: 4, Completions: 1, CompletionTokens: 1024}
	borrow := func() func() { return func() {} } // with no limit, each policy goes by what is free
	if options.MaxMemory > 0 {
		borrow = policy.LendSpareMemory
		options.MaxMemory = max(options.MaxMemory-info.Plan.Bytes-ServerBuffers(m.MaxMemory, info.Plan), 1)
	}
	return &Start{load: func(ctx context.Context) (*engine.Policy, error) { return o.Load(ctx, options) }, borrow: borrow}
}

// ServerBuffers is how many bytes a server may hold for its requests, beside a model with this plan. It is a small
// share of what the plan leaves: Go's collector doubles it, and the starting model may be wanted too.
func ServerBuffers(maxMemory int64, plan engine.Plan) int64 {
	const least, most = 16 << 20, 400 << 20 // a plan's allowance for the process holds the least
	if maxMemory == 0 {
		return most
	}
	return min(max((maxMemory-plan.HostBytes)/4, least), most)
}

// Use returns the model, which it loads if need be. Call done after use.
func (s *Start) Use(ctx context.Context) (policy *engine.Policy, done func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, nil, errors.New("the node has stopped")
	}
	if s.policy == nil {
		s.giveBack = s.borrow()
		if s.policy, err = s.load(ctx); err != nil {
			s.giveBack()
			return nil, nil, fmt.Errorf("cannot load the starting model beside the trained one: %w", err)
		}
	}
	s.users++
	return s.policy, s.done, nil
}

func (s *Start) done() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users, s.used = s.users-1, time.Now()
	time.AfterFunc(startIdle, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.users == 0 && time.Since(s.used) >= startIdle {
			_ = s.free()
		}
	})
}

func (s *Start) free() (err error) {
	if s.policy != nil {
		err, s.policy = s.policy.Close(), nil
		s.giveBack()
	}
	return err
}

// Close frees the model for good. The Start may be nil.
func (s *Start) Close() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return s.free()
}
