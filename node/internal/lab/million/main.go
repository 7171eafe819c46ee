// Million measures a large library: how soon it opens, what memory it takes, and how fast a newcomer reads it over loopback.
//
//	go run ./node/internal/lab/million -folder /tmp/million
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"starling/identity"
	"starling/node/internal/exchange"
	"starling/node/internal/group"
	"starling/node/internal/health"
	"starling/node/internal/library"
	"starling/rollouts"
	"starling/rollouts/tasks"
	"starling/swarm"
)

const swarmName = "million"

var source = tasks.Source{Task: "sort", Level: 2}

func main() {
	folder := flag.String("folder", "", "where to keep the library, which a later run uses again")
	size := flag.Int64("solutions", 1_000_000, "solutions in the library")
	read := flag.Int64("read", 1_000_000, "stop once the newcomer has this many")
	flag.Parse()
	if *folder == "" {
		log.Fatal("give -folder")
	}
	if err := run(context.Background(), *folder, *size, min(*read, *size)); err != nil {
		log.Fatal(err)
	}
}

// A node is an exchange with no learner.
type node struct {
	*exchange.Exchange
	key *identity.Key
}

func open(path string, set *tasks.Set, secret byte) (n node, err error) {
	c := exchange.Config{Key: identity.FromSeed([32]byte{secret}), Swarm: swarm.ID(swarmName, nil), Tasks: set, Model: "starter", Health: &health.Monitor{}}
	if err = os.MkdirAll(path, 0o700); err == nil {
		c.LibraryDir, err = os.OpenRoot(path)
	}
	if err == nil {
		n.key = c.Key
		n.Exchange, err = exchange.New(c)
	}
	return n, err
}

func (n node) join(addresses []string) (*swarm.Swarm, error) {
	return swarm.Join(swarm.Config{Name: swarmName, Key: n.key, Listen: []string{"127.0.0.1:0"}, Join: addresses, Library: n.Shared()})
}

func draw(set *tasks.Set, position int64) (tasks.Question, error) {
	return set.Draw(source, group.ListedSeed(swarm.ID(swarmName, nil), source, uint32(position)))
}

func run(ctx context.Context, folder string, size, read int64) error {
	set, err := tasks.Open(ctx, tasks.Config{Tasks: []string{source.String()}})
	if err != nil {
		return err
	}
	held := filepath.Join(folder, "holder")
	if err := fill(held, set, size); err != nil {
		return err
	}
	debug.FreeOSMemory()
	before := now()
	holder, err := open(held, set, 1)
	if err != nil {
		return err
	}
	defer func() { _ = holder.Close() }()
	file, err := os.Stat(filepath.Join(held, library.FileName))
	if err != nil {
		return err
	}
	fmt.Printf("Opened %d solutions, in %d MB of disk: %s\n", holder.Library().Counts().Solutions, file.Size()/1e6, before.since())

	const lookUps = 20_000
	start := now()
	for i := range int64(lookUps) {
		if q, err := draw(set, i*size/lookUps); err != nil || holder.SolvedBy(q.Ref) == exchange.Nobody {
			return fmt.Errorf("the library lacks position %d: %w", i*size/lookUps, err)
		}
	}
	fmt.Printf("Drew and looked up %d questions: %s\n", lookUps, start.since())
	return catchUp(holder, folder, set, read)
}

// fill solves the list's first questions, unless an earlier run has.
func fill(path string, set *tasks.Set, size int64) error {
	const batch = 10_000 // fewer than may wait for the disk
	n, err := open(path, set, 1)
	if err != nil {
		return err
	}
	for position := n.Library().Counts().Solutions; position < size && err == nil; position++ {
		var q tasks.Question
		if q, err = draw(set, position); err == nil {
			n.Publish(0, &group.Group{Question: q, Completions: []rollouts.Completion{{Text: q.Answer, Ended: true, Reward: 1}}})
		}
		if err == nil && position%batch == 0 {
			err = n.Library().Flush()
		}
	}
	return errors.Join(err, n.Close())
}

func catchUp(holder node, folder string, set *tasks.Set, read int64) error {
	fresh, err := os.MkdirTemp(folder, "newcomer")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(fresh) }()
	newcomer, err := open(fresh, set, 2)
	if err != nil {
		return err
	}
	defer func() { _ = newcomer.Close() }()
	theirs, err := holder.join(nil)
	if err != nil {
		return err
	}
	defer func() { _ = theirs.Close() }()
	start := now()
	ours, err := newcomer.join(theirs.Status().Addresses)
	if err != nil {
		return err
	}
	defer func() { _ = ours.Close() }()
	var got, peak int64
	for grew := time.Now(); got < read; time.Sleep(100 * time.Millisecond) {
		if n := newcomer.Library().Counts().Solutions; n > got {
			got, grew = n, time.Now()
		} else if time.Since(grew) > time.Minute {
			return fmt.Errorf("the newcomer stopped at %d solutions: %v", got, newcomer.Stats().Dropped)
		}
		peak = max(peak, now().resident-start.resident)
	}
	end := now()
	fmt.Printf("A newcomer checked and kept %d, of %d bytes each on the wire: %s, and %d MB at most\n",
		got, int64(ours.Status().Traffic.BytesIn)/got, start.since(), peak/1e6)
	fmt.Printf("That is %.0f a second, and %.0f for each second of CPU time. Both nodes are counted.\n",
		float64(got)/end.wall.Sub(start.wall).Seconds(), float64(got)/(end.cpu-start.cpu).Seconds())
	return nil
}

// usage is the process's. Its resident memory is known only on Linux.
type usage struct {
	wall     time.Time
	cpu      time.Duration
	resident int64
}

func now() usage {
	var r syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &r) // fails only for a bad argument
	u := usage{wall: time.Now(), cpu: time.Duration(r.Utime.Nano() + r.Stime.Nano())}
	if self, err := procfs.Self(); err == nil {
		stat, _ := self.Stat()
		u.resident = int64(stat.ResidentMemory())
	}
	return u
}

func (u usage) since() string {
	end := now()
	return fmt.Sprintf("%.3f s, %.3f s of CPU time, %+d MB resident", end.wall.Sub(u.wall).Seconds(), (end.cpu - u.cpu).Seconds(), (end.resident-u.resident)/1e6)
}
