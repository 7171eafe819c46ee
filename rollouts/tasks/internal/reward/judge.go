package reward

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"starling/rollouts/tasks/endpoint"
)

const (
	keyVariable    = "STARLING_JUDGE_KEY"
	cachedVerdicts = 100_000
)

// A Judge has a model score completions by a rubric. It is safe for concurrent use.
type Judge struct {
	client *endpoint.Client
	rubric string
	log    *slog.Logger
	life   context.Context // ends at Close
	end    context.CancelFunc

	verdicts       *lru.Cache[string, float64] // by the hash of what was asked
	asking         singleflight.Group
	warnUnreadable sync.Once
}

// NewJudge connects to nothing yet. It takes the key from the environment, so that no setting holds it.
func NewJudge(server endpoint.Config, rubric string, log *slog.Logger) (*Judge, error) {
	server.Key = os.Getenv(keyVariable)
	client, err := endpoint.New(server)
	if err != nil {
		return nil, fmt.Errorf("--judge: %w", err)
	}
	if rubric == "" { // as "$(cat FILE)" is if the file is empty or missing
		log.Info("--judge-prompt is empty, so the judge is asked how correct, complete and helpful each completion is")
	}
	j := &Judge{client: client, rubric: cmp.Or(rubric, defaultRubric), log: log}
	j.verdicts, _ = lru.New[string, float64](cachedVerdicts) // fails only for a size below 1
	j.life, j.end = context.WithCancel(context.Background())
	return j, nil
}

// Score asks once for all completions that are alike. If ctx ends first, the request goes on for the others' sake.
func (j *Judge) Score(ctx context.Context, request Request) (Reply, error) {
	if err := ctx.Err(); err != nil {
		return Reply{}, err
	}
	prompt := judgePrompt(j.rubric, request)
	sum := sha256.Sum256([]byte(prompt))
	key := string(sum[:])
	select {
	case result := <-j.asking.DoChan(key, func() (any, error) { return j.ask(key, prompt) }):
		return result.Val.(Reply), result.Err
	case <-ctx.Done():
		return Reply{}, ctx.Err()
	}
}

func (j *Judge) ask(key, prompt string) (Reply, error) {
	if score, known := j.verdicts.Get(key); known {
		return Reply{Reward: score}, nil
	}
	// All is in one message, since some chat templates refuse a system message.
	said, err := j.client.Complete(j.life, endpoint.Request{Messages: []endpoint.Message{{Role: "user", Content: prompt}}})
	switch {
	case errors.Is(err, endpoint.ErrUnusable):
		return Reply{}, fmt.Errorf("--judge %w: %w; check the address, --judge-model and %s", ErrBroken, err, keyVariable)
	case err != nil:
		return Reply{}, fmt.Errorf("--judge: %w", err)
	}
	score, ok := readVerdict(said.Text, j.rubric == defaultRubric)
	if !ok || !said.Ended {
		j.warnUnreadable.Do(func() {
			j.log.Warn(`the judge's reply does not end in a verdict such as "Score: 1"; such completions are left out`,
				"reply", fmt.Sprintf("%q", said.Text[max(0, len(said.Text)-200):]), "cut_off", !said.Ended)
		})
		return Reply{Skip: true}, nil
	}
	j.verdicts.Add(key, score)
	return Reply{Reward: score}, nil
}

// Close ends the requests that are under way.
func (j *Judge) Close() {
	j.end()
	j.client.Close()
}
