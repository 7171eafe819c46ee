package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"

	"starling/rollouts/tasks/internal/dataset"
	"starling/rollouts/tasks/internal/env"
	"starling/rollouts/tasks/internal/openenv"
)

const (
	servedPrefix = "env_"  // starts the name of a task that an OpenEnv server sets
	servedSeeds  = 1 << 31 // some environments take no larger seed
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// served is an OpenEnv server as a Generator. What a seed asks is known only once its episode begins.
//
// Where the opening shows the problem, the opening's hash holds it out, since many seeds may give one problem.
// Where all episodes open alike, the model has no question to learn by heart, and seeds are held out.
type served struct {
	server *openenv.Server
	reset  string // Config.EnvReset, in one spelling
	shown  bool   // the opening shows the problem
	task   *goTask
	log    *slog.Logger
}

func openServed(ctx context.Context, c Config) (*served, error) {
	full := func(sessions int) {
		c.Log.Warn("the server takes few episodes at once, so they wait their turn and sampling is slow: raise its max_concurrent_envs to 64", "at_once", sessions)
	}
	server, err := openenv.Open(ctx, openenv.Config{Address: c.Env, Reset: c.EnvReset, Timeout: cmp.Or(c.RewardTimeout, defaultStepTimeout), Full: full})
	if err != nil {
		return nil, fmt.Errorf("--env: %w", err)
	}
	s := &served{server: server, reset: server.ResetArguments(), log: c.Log}
	if !c.EnvUnchecked {
		s.shown, err = server.TrySeeds(ctx)
	}
	switch {
	case errors.Is(err, openenv.ErrSeedsAlike):
		return nil, fmt.Errorf("--env: %w. Have the server's reset draw the problem from its seed. Some do so only when given more "+
			`arguments, as Reasoning Gym's does with --env-reset '{"dataset_name": "leg_counting", "size": 1}'. `+
			"For a game that is always the same, give --env-unchecked", err)
	case errors.Is(err, openenv.ErrSeedIgnored):
		return nil, fmt.Errorf("--env: %w. Have the server's reset draw the problem from its seed, and keep identifiers and times in "+
			"an observation's metadata. For OpenEnv's TextArena, add seed=seed to the call of _ta_env.reset in its reset, in server/environment.py. "+
			"To train with nothing held out and a group's episodes on different problems, give --env-unchecked", err)
	case err != nil:
		return nil, fmt.Errorf("--env: trying its seeds failed: %w", err)
	}
	s.task, err = newGoTask(servedPrefix, s, c.System, nil)
	return s, err
}

func (s *served) Info() GeneratorInfo {
	name := strings.Trim(notInName.ReplaceAllString(strings.ToLower(s.server.Name), "_"), "_")
	return GeneratorInfo{
		Name: cmp.Or(name[:min(len(name), 32)], "server"), Instruction: s.server.Instruction, MaxTokens: episodeTokens,
	}
}

// Generate returns a problem to train on. Nodes that reset their servers differently get other references, and ignore each other.
func (s *served) Generate(_ int, seed uint64) Problem {
	seed %= servedSeeds
	p := Problem{Key: strconv.FormatUint(seed, 10) + s.reset, Environment: s.environment(seed, Train)}
	for _, tool := range s.server.Tools {
		p.Tools = append(p.Tools, Tool(tool))
	}
	return p
}

func (s *served) environment(seed uint64, split Split) func() Environment {
	return func() Environment { return session{s.server.Session(seed), s, seed, split} }
}

// heldOut resets the server on seed after seed, until it has seen n distinct problems of the split or there seem to be no more.
func (s *served) heldOut(ctx context.Context, split Split, n int) (found []Question, err error) {
	const stretch, patience = 128, 512 // seeds asked for at once, and in a row without a new problem
	s.log.Info("looking for the environment's held-out problems, which are about one in twenty", "wanted", n)
	seen := map[uint64]bool{}
	for first, lastNew := uint64(0), uint64(0); len(found) < n && first-lastNew < patience; first += stretch {
		openings, err := s.server.Openings(ctx, first, stretch)
		if err != nil {
			return nil, err
		}
		for i, opening := range openings {
			problem, seed := dataset.ProblemOf(Message{Content: opening}), first+uint64(i)
			if opening == "" || splitOfHash(problem) != split || seen[problem] {
				continue
			}
			q, _, err := s.task.question(1, seed)
			if err != nil {
				return nil, err
			}
			q.Split, q.rules.open = split, s.environment(seed, split)
			found, seen[problem], lastNew = append(found, q), true, seed
		}
	}
	if len(found) < n {
		s.log.Warn(fmt.Sprintf("the environment seems to have few distinct problems: only %d are held out for %s", len(found), split))
	}
	return found, nil
}

// A session is one episode of a question.
type session struct {
	*openenv.Session
	served *served
	seed   uint64
	split  Split
}

// Reset passes over the problems of other splits. The seeds that it tries follow
// from the question's, so a group's episodes and a peer's replay all end at the same one.
func (s session) Reset(ctx context.Context) (string, error) {
	const patience = 100
	further := rand.NewPCG(s.seed, 0)
	for seed, try := s.seed, 0; try < patience; seed, try = further.Uint64()%servedSeeds, try+1 {
		opening, err := s.ResetTo(ctx, seed)
		if err != nil || !s.served.shown || splitOfHash(dataset.ProblemOf(Message{Content: opening})) == s.split {
			return opening, err
		}
	}
	return "", fmt.Errorf("%d seeds in a row gave no problem of the split %q; it needs more problems", patience, s.split)
}

func (s session) Step(ctx context.Context, a Action) (Observation, error) {
	observation, err := s.Session.Step(ctx, env.Action(a))
	return Observation(observation), err
}
