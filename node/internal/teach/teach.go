// Package teach is a teacher's work: it asks a model that is not trained the questions that the library
// lacks, and publishes the graded answers.
package teach

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"starling/node/internal/exchange"
	"starling/node/internal/health"
	"starling/node/internal/learner"
	"starling/node/internal/report"
	"starling/node/internal/sample"
	"starling/rollouts/tasks"
	"starling/rollouts/tasks/endpoint"
)

// Work ends with one of these, unless it fails or is cancelled.
var (
	ErrNothingLeft = errors.New("no question is left")
	ErrSpent       = endpoint.ErrSpent
)

// Config describes a teacher.
type Config struct {
	Model sample.Model
	sample.Options
	Completions int // of each question
	Parallel    int // completions under way at once
	MaxRequests int // no limit if zero

	Set       *tasks.Set
	Swarm     string // its ID, which decides the generated questions
	Seed      uint64 // of the order of the questions, and of a local model's draws
	OwnReward bool   // the user's, which need not say what is solved
	Exchange  *exchange.Exchange
	Health    *health.Monitor
	Log       *slog.Logger
}

// A Teacher answers questions. One goroutine at a time may call Work, and any may call Counts.
type Teacher struct {
	Config
	remote *sample.Remote // the Model, if that is a server's
	asked  atomic.Int64   // completions, in this start
	counts atomic.Pointer[report.TeacherCounts]

	mu      sync.Mutex // for the rest, and for Publish
	queue   queue
	draws   int   // questions, in every start: each has random draws of its own
	unfit   int   // questions in a row that the model could not take
	written int64 // completions, in this start
	logged  time.Time
}

// A bookmark is where a teacher stopped. It is kept in the library, so that the two are saved and lost together.
type bookmark struct {
	Lists map[string]progress `json:"lists"`
	Draws int                 `json:"draws"`
}

const bookmarkNote = "teacher"

// New returns a teacher that goes on where the library's last one stopped. It begins again
// on a list that was finished, since the model or the file may have changed.
func New(c Config) *Teacher {
	var mark bookmark
	_ = json.Unmarshal(c.Exchange.Library().Note(bookmarkNote), &mark) // without one, it passes over what is solved
	t := &Teacher{Config: c, draws: mark.Draws}
	t.remote, _ = c.Model.(*sample.Remote)
	t.counts.Store(&report.TeacherCounts{})
	t.queue = queue{lists: c.lists(), wanted: t.wanted, owed: map[string]int{}}
	for _, l := range t.queue.lists {
		if p := mark.Lists[l.name]; p[tries-1] < l.length && slices.Min(p[:]) >= 0 && slices.Max(p[:]) <= l.length {
			l.progress = p
		}
	}
	return t
}

// lists has a list for each file, and for each level of a task that a pupil's curriculum may come to.
func (c Config) lists() (lists []*list) {
	for _, source := range (learner.Questions{Set: c.Set, Sources: c.Set.Sources()}).WithCurriculum(c.MaxTokens).All() {
		if i := slices.IndexFunc(c.Set.Files(), func(f tasks.File) bool { return f.Source == source }); i >= 0 {
			lists = append(lists, rowsOf(c.Set, c.Set.Files()[i], c.Swarm, c.Seed))
		} else {
			lists = append(lists, generated(c.Set, source, c.Swarm, c.Seed))
		}
	}
	return lists
}

// wanted reports whether a question needs this teacher's answer. Where the check covers a whole solution, anyone's will do.
// Where there are steps to learn, a stranger's are never imitated, and a trusted member's may be
// a weak pupil's lucky guess. So those count only for putting the question off until its second try.
func (t *Teacher) wanted(q tasks.Question, try int) bool {
	hasSteps := q.AsksForSteps(tasks.Chat) || q.RunsCommand() || q.TemplateOptions()["enable_thinking"] == true
	switch t.Exchange.SolvedBy(q.Ref) {
	case exchange.Self:
		return false
	case exchange.TrustedPeer:
		return hasSteps && try > 0
	case exchange.Stranger:
		return hasSteps
	}
	return true
}

// Work teaches until ctx ends, the requests are spent, or no question is left. It may be called again.
func (t *Teacher) Work(ctx context.Context) error {
	// A local model is quickest on one large batch. A server is asked by several workers, so that a slow reply holds up no other.
	workers, batch := 1, max(t.Parallel/t.Completions, 1)
	if t.remote != nil {
		workers, batch = t.Parallel, 1
	}
	all, workCtx := errgroup.WithContext(ctx)
	for range workers {
		all.Go(func() error { return t.work(workCtx, batch) })
	}
	switch err := all.Wait(); {
	case err != nil:
		return err
	case t.spent():
		return ErrSpent
	}
	return ErrNothingLeft
}

// After a batch that got no answer, a worker pauses for twice as long as the last time, within these bounds.
const firstPause, longestPause = time.Second / 2, time.Minute

func (t *Teacher) work(ctx context.Context, batch int) error {
	for pause := firstPause; ; {
		jobs, requests, err := t.take(ctx, batch)
		if len(jobs) == 0 {
			return cmp.Or(err, ctx.Err())
		}
		var y sample.Yield
		sampler := sample.Sampler{Model: t.Model, Options: t.Options, Workers: t.Set.RewardWorkers()}
		if err := sampler.Groups(ctx, requests, 0, &y); err != nil {
			t.putBack(jobs, requests)
			return err
		}
		failure := t.publish(jobs, y)
		switch {
		case failure == nil || t.spent():
			pause = firstPause
			continue
		case errors.Is(failure, endpoint.ErrUnusable) && pause > firstPause:
			return fmt.Errorf("--endpoint: %w; check the address, --model and --endpoint-key", failure)
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, longestPause)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// requests counts what MaxRequests limits.
func (t *Teacher) requests() int {
	if t.remote != nil {
		return int(t.remote.Client.Sent())
	}
	return int(t.asked.Load())
}

func (t *Teacher) spent() bool { return t.MaxRequests > 0 && t.requests() >= t.MaxRequests }

// mostUnfit is how many unusable questions in a row prove that there are no others.
const mostUnfit = 1000

// take returns up to n jobs, with a request for each.
func (t *Teacher) take(ctx context.Context, n int) (jobs []job, requests []sample.Request, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for more := true; more && len(jobs) < n && ctx.Err() == nil && !t.spent(); {
		var j *job
		if j, more, err = t.queue.next(); err != nil {
			return nil, nil, err
		} else if j == nil {
			continue
		}
		if unfit := t.Model.Check(j.Question); unfit != nil {
			t.Health.Note(health.SkippedQuestions, "%v; such questions are skipped", unfit)
			t.queue.finish(*j)
			if t.unfit++; t.unfit >= mostUnfit {
				return nil, nil, fmt.Errorf("%w; no question fits, so change them or the model", unfit)
			}
			continue
		}
		t.unfit = 0
		completions := t.Completions
		if t.remote == nil && t.MaxRequests > 0 { // a server's client keeps to the limit itself
			completions = min(completions, t.MaxRequests-t.requests())
		}
		t.asked.Add(int64(completions))
		t.draws++
		seed := rand.NewPCG(t.Seed, uint64(t.draws)).Uint64()
		jobs, requests = append(jobs, *j), append(requests, sample.NewRequest(j.Question, completions, seed))
	}
	return jobs, requests, nil
}

// putBack keeps interrupted jobs for the next call of Work.
func (t *Teacher) putBack(jobs []job, requests []sample.Request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queue.again = append(t.queue.again, jobs...)
	for _, r := range requests {
		t.asked.Add(-int64(len(r.Completions)))
	}
}

// publish ends some jobs with what they yielded. If that was nothing but failures, it returns one of them.
func (t *Teacher) publish(jobs []job, y sample.Yield) (failure error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, own := range y.Own {
		t.Exchange.Publish(0, own.Group)
	}
	failure = t.count(y)
	for _, j := range jobs {
		answered := slices.ContainsFunc(y.Own, func(own sample.Encoded) bool { return own.Question.Ref == j.Ref })
		if answered || failure == nil || errors.Is(failure, endpoint.ErrRefused) {
			t.queue.finish(j)
		} else {
			t.queue.fail(j)
		}
	}
	mark := bookmark{map[string]progress{}, t.draws}
	for _, l := range t.queue.lists {
		mark.Lists[l.name] = l.progress
	}
	note, _ := json.Marshal(mark) // it holds only names and numbers
	t.Exchange.Library().SetNote(bookmarkNote, note)
	if len(y.Own) > 0 {
		return nil
	}
	return failure
}
