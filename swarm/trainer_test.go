package swarm

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// The work of a trainer's round.
const (
	groupsPerRound = 4 // both made and used
	groupSize      = 10_000
	poolSize       = 2 * groupsPerRound
	trainableTag   = "basic_arithmetic 3 of 8"
	uselessTag     = "basic_arithmetic 0 of 8"
)

// A trainer uses the swarm as a training node does. A third of the groups that
// it makes are ones that others can train on.
type trainer struct {
	*member
	index int
	round time.Duration

	pool        atomic.Int64 // groups that have arrived, and not been used
	arrived     atomic.Int64
	rounds      atomic.Int64
	shortRounds atomic.Int64 // with fewer than groupsPerRound in the pool
	lastFrom    sync.Map     // author's index → when the newest of its groups here was made
}

func (sim *simulation) startTrainer(index int, round time.Duration, config Config, behindNAT bool) *trainer {
	tr := &trainer{index: index, round: round}
	config.Want = func(tag []byte) bool { return string(tag) == trainableTag }
	config.Check = func(_ context.Context, block Block) Verdict {
		var author, serial int
		var made int64
		if _, err := fmt.Sscan(string(block.Data[:min(len(block.Data), 64)]), &author, &serial, &made); err != nil {
			return Reject
		}
		if last, _ := tr.lastFrom.Load(author); last == nil || last.(int64) < made {
			tr.lastFrom.Store(author, made)
		}
		tr.arrived.Add(1)
		tr.pool.Add(1)
		return Accept
	}
	tr.member = sim.start(config, behindNAT)
	tr.SetIntake(groupsPerRound / round.Seconds())
	tr.host.Work.Go(tr.train)
	return tr
}

func (tr *trainer) train() {
	made := tr.index
	for pause := rand.N(tr.round); tr.host.Work.Sleep(pause, nil); pause = tr.round {
		held := min(tr.pool.Swap(0), poolSize)
		tr.pool.Add(max(held-groupsPerRound, 0))
		tr.rounds.Add(1)
		if held < groupsPerRound {
			tr.shortRounds.Add(1)
		}
		tr.CatchUp(poolSize - int(held))
		for range groupsPerRound {
			tag := uselessTag
			if made++; made%3 == 0 {
				tag = trainableTag
			}
			_ = tr.Publish([]byte(tag), group(tr.index, made))
		}
	}
}

func group(author, serial int) []byte {
	data := make([]byte, groupSize)
	copy(data, fmt.Sprintln(author, serial, time.Now().UnixNano()))
	return data
}

// heardFrom reports whether a group that one of the authors made after a given
// time has arrived.
func (tr *trainer) heardFrom(authors []*trainer, after time.Time) bool {
	for _, author := range authors {
		if made, ok := tr.lastFrom.Load(author.index); ok && made.(int64) > after.UnixNano() {
			return true
		}
	}
	return false
}
