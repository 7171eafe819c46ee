package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"starling/rollouts/tasks/endpoint"
	"starling/rollouts/tasks/internal/env"
	"starling/rollouts/tasks/internal/reward"
	"starling/rollouts/tasks/internal/verify"
)

// A Rewarder is a reward written in Go. Like a reward command, it scores the
// rows of a set's files in place of a verifier. It also scores each [Problem]
// that has no Check. Built-in tasks keep their own verifiers.
type Rewarder interface {
	// Reward judges a completion that ended by itself, or returns [ErrSkip]. It
	// sets the grade's Reward, and its Parts if it likes. It must return when ctx
	// ends, which it does after Config.RewardTimeout. At most
	// Config.RewardWorkers calls run at once.
	Reward(ctx context.Context, attempt Attempt) (Grade, error)
}

// An Attempt is a completion to be judged, with its question. A model wrote the
// completion, perhaps a peer's: it is untrusted text.
type Attempt struct {
	Completion string
	Extracted  string         // its final answer; empty if it has none
	Prompt     string         // the question alone
	Answer     string         // the known answer; may be empty
	Row        map[string]any // every column of the row, or the Problem's Row; do not change it
}

// Parts become columns of the metrics, so their names are bounded.
const (
	maxParts    = 32
	maxPartName = 64
)

// A judge scores completions with the user's own reward, in place of a verifier.
// If it has both a rewarder and a program for groups, the reward is their sum.
type judge struct {
	rewarder Rewarder        // scores one completion at a time; may be nil
	groups   *reward.Command // scores whole groups; may be nil
	workers  int
	stops    []func()
	log      *slog.Logger

	columns  map[string]any // a null for each column of the files, which a row may lack
	encode   atomic.Pointer[func(text string, ended bool) []int32]
	progress atomic.Pointer[[2]int] // rounds done, and rounds in all

	mu        sync.Mutex
	partNames map[string]bool // all that have been reported
	warnParts sync.Once
}

// OwnReward reports whether the user's own reward scores the files' rows, in place of a verifier.
func (c Config) OwnReward() bool {
	return c.RewardCommand != "" || len(c.Reward) > 0 || c.Judge != "" || c.Rewarder != nil
}

// RewardFiles returns the Python files that Reward names, as they are written there.
func (c Config) RewardFiles() (paths []string) {
	for _, name := range c.Reward {
		if source, _ := reward.SplitFunction(name); strings.HasSuffix(source, ".py") {
			paths = append(paths, source)
		}
	}
	return paths
}

func (c Config) checkReward() error {
	borrowed := len(c.Reward) > 0 || c.Judge != ""
	switch {
	case c.Rewarder != nil && (c.RewardCommand != "" || borrowed):
		return errors.New("a Rewarder replaces the reward command, the reward functions and the judge: give one of them")
	case c.RewardCommand != "" && borrowed:
		return errors.New("--reward-command replaces --reward and --judge: give it, or them")
	case c.RewardGroups && c.RewardCommand == "":
		return errors.New("--reward-groups applies to a --reward-command: give one")
	case c.Judge == "" && c.JudgeModel+c.JudgePrompt != "":
		return errors.New("--judge-model and --judge-prompt apply to a judge: give --judge URL")
	case c.OwnReward() && len(c.Data)+len(c.EvalData)+len(c.ValidData)+len(c.Generators) == 0:
		return errors.New("--reward, --reward-command and --judge apply to your own questions, not to built-in tasks: give --data, or Generators in Go")
	case c.RewardWorkers < 0 || c.RewardTimeout < 0:
		return errors.New("--reward-workers and --reward-timeout must not be negative")
	}
	return nil
}

const (
	rewardTimeout = 10 * time.Second
	judgeRequests = 64 // a usual round's completions
	// groupsAhead lets async functions work on many groups at once, as they do on TRL's whole batch.
	groupsAhead = 63
)

// newJudge returns nil where verifiers score everything. It starts no program, and connects to nothing.
func newJudge(c Config) (*judge, error) {
	if err := c.checkReward(); err != nil || !c.OwnReward() {
		return nil, err
	}
	j := &judge{workers: max(c.RewardWorkers, 1), log: c.Log, partNames: map[string]bool{}}
	program := reward.Config{Dir: c.RewardDir, Workers: j.workers, Timeout: cmp.Or(c.RewardTimeout, rewardTimeout), Log: j.log}
	switch {
	case c.Rewarder != nil:
		life, end := context.WithCancel(context.Background())
		j.rewarder, j.stops = limitedRewarder{c.Rewarder, life, semaphore.NewWeighted(int64(j.workers)), program.Timeout}, append(j.stops, end)
	case c.RewardCommand != "":
		program.Flag, program.Args = "--reward-command", reward.Shell(c.RewardCommand)
		if c.RewardTimeout == 0 { // a limit that the user has set covers the start too
			program.Startup = time.Minute
		}
		command := reward.New(program)
		if j.stops = append(j.stops, command.Close); c.RewardGroups {
			j.groups = command
		} else {
			j.rewarder = scoreFunc(command.Score)
		}
	case len(c.Reward) > 0:
		var err error
		if program.Args, err = reward.Functions(c.Reward); err != nil {
			return nil, err
		}
		program.Flag, program.Ahead, program.Startup = "--reward", groupsAhead, 5*time.Minute
		if c.Judge != "" { // the workers are then the judge's
			program.Workers = 1
		}
		j.groups = reward.New(program)
		j.stops = append(j.stops, j.groups.Close)
	}
	if c.Judge != "" {
		j.workers = cmp.Or(c.RewardWorkers, judgeRequests)
		server := endpoint.Config{URL: c.Judge, Model: c.JudgeModel, Parallel: j.workers, Timeout: c.RewardTimeout}
		model, err := reward.NewJudge(server, c.JudgePrompt, j.log)
		if err != nil {
			return nil, err
		}
		j.rewarder, j.stops = scoreFunc(model.Score), append(j.stops, model.Close)
	}
	return j, nil
}

// grade asks the rewarder about one completion.
func (j *judge) grade(ctx context.Context, q Question, completion string) (Grade, error) {
	extracted := verify.Extract(completion)
	grade, err := j.rewarder.Reward(ctx, Attempt{completion, extracted, q.Text(), q.Answer, q.fields})
	grade.Extracted = extracted
	return j.checked(grade, err)
}

// checked leaves only numbers that can be trained on and recorded.
func (j *judge) checked(grade Grade, err error) (Grade, error) {
	if err == nil && !finite(grade.Reward) {
		err = fmt.Errorf("the reward is %v, not a finite number", grade.Reward)
	}
	if err != nil {
		return Grade{Extracted: grade.Extracted}, err
	}
	grade.Parts = j.admit(grade.Parts)
	return grade, nil
}

// admit returns the parts that the metrics can hold.
func (j *judge) admit(parts map[string]float64) map[string]float64 {
	if len(parts) == 0 {
		return nil
	}
	admitted := map[string]float64{}
	j.mu.Lock()
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		if finite(parts[name]) && len(name) <= maxPartName && (j.partNames[name] || len(j.partNames) < maxParts) {
			admitted[name], j.partNames[name] = parts[name], true
		}
	}
	j.mu.Unlock()
	if len(admitted) < len(parts) {
		j.warnParts.Do(func() {
			j.log.Warn(fmt.Sprintf("some parts of the reward are left out of the metrics, which hold finite numbers "+
				"under at most %d names of up to %d bytes", maxParts, maxPartName))
		})
	}
	return admitted
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func (j *judge) close() {
	if j != nil {
		for _, stop := range j.stops {
			stop()
		}
	}
}

// scoreFunc is a reward command or a model as a Rewarder.
type scoreFunc func(context.Context, reward.Request) (reward.Reply, error)

func (score scoreFunc) Reward(ctx context.Context, a Attempt) (Grade, error) {
	return gradeOf(score(ctx, reward.Request{
		Completion: a.Completion, Extracted: a.Extracted, Question: reward.Question{Prompt: a.Prompt, Answer: a.Answer, Row: a.Row},
	}))
}

func gradeOf(reply reward.Reply, err error) (Grade, error) {
	if reply.Skip {
		err = ErrSkip
	}
	return Grade{Reward: reply.Reward, Parts: reply.Parts}, err
}

// limitedRewarder holds Go code to the limits that a command has.
type limitedRewarder struct {
	rewarder Rewarder
	life     context.Context     // ends when the set is closed
	slots    *semaphore.Weighted // for the calls in progress
	timeout  time.Duration
}

func (r limitedRewarder) Reward(ctx context.Context, a Attempt) (Grade, error) {
	if err := cmp.Or(ctx.Err(), r.life.Err()); err != nil {
		return Grade{}, err
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	defer context.AfterFunc(r.life, end)()
	if err := r.slots.Acquire(ctx, 1); err != nil {
		return Grade{}, err
	}
	defer r.slots.Release(1)
	return env.Within(ctx, r.timeout, func(ctx context.Context) (Grade, error) { return r.rewarder.Reward(ctx, a) })
}
