package openenv

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"starling/rollouts/tasks/internal/env"
)

// Errors of [Server.TrySeeds].
var (
	ErrSeedsAlike  = errors.New("every seed seems to give the same problem, so nothing could be held out")
	ErrSeedIgnored = errors.New("one seed gives different problems, so a group's episodes could not be compared, nor two exams")
)

// triedSeeds is enough that a sound environment of only two problems shows both, all but once in 2,000 tries.
const triedSeeds = 12

// TrySeeds makes sure that the server has more than one problem, and that the seed alone chooses among them.
// It reports whether an opening shows which problem it is. If not, as in a guessing game, it plays a few moves to tell.
func (s *Server) TrySeeds(ctx context.Context) (shown bool, err error) {
	opening := ""
	for _, moves := range slices.Concat([][]env.Action{nil}, s.trialMoves()) {
		plays, err := s.playSeeds(ctx, moves)
		if err != nil {
			return false, err
		}
		if slices.ContainsFunc(plays, func(play string) bool { return play != plays[0] }) {
			return moves == nil, s.playAgain(ctx, moves, plays)
		}
		opening = cmp.Or(opening, plays[0])
	}
	return false, fmt.Errorf("%w: %d seeds all opened with %.120q, and answered trial moves alike", ErrSeedsAlike, triedSeeds, opening)
}

// playAgain fails at the first of the plays that goes another way this time, and quotes it from a little before where it does.
// One session resets again and again here, as in Openings. Going backwards shows up a server that only counts.
func (s *Server) playAgain(ctx context.Context, moves []env.Action, plays []string) error {
	session := s.Session(0)
	defer session.Close()
	for seed, first := range slices.Backward(plays) {
		again, err := session.play(ctx, uint64(seed), moves)
		if err != nil {
			return err
		}
		if again != first {
			same := 0
			for same < min(len(first), len(again)) && first[same] == again[same] {
				same++
			}
			from := max(same-40, 0)
			return fmt.Errorf("%w: seed %d gave %.80q and then %.80q", ErrSeedIgnored, seed, first[from:], again[from:])
		}
	}
	return nil
}

// playSeeds gives each seed a new session, as an episode has.
func (s *Server) playSeeds(ctx context.Context, moves []env.Action) (plays []string, err error) {
	plays = make([]string, triedSeeds)
	for seed := 0; seed < len(plays) && err == nil; seed++ {
		session := s.Session(0)
		plays[seed], err = session.play(ctx, uint64(seed), moves)
		session.Close()
	}
	return plays, err
}

// play returns all that the server says in an episode: the opening, and its answers to the moves.
func (s *Session) play(ctx context.Context, seed uint64, moves []env.Action) (string, error) {
	said, err := s.open(ctx, seed)
	for i := 0; i < len(moves) && err == nil; i++ {
		var o env.Observation
		o, err = env.Within(ctx, s.server.timeout, func(ctx context.Context) (env.Observation, error) { return s.Step(ctx, moves[i]) })
		if _, refused := errors.AsType[*fault](err); refused { // a move that was made up may well be illegal
			return said, nil
		}
		if said += fmt.Sprintf("\n%s (reward %g)", o.Text, o.Reward); o.Done {
			break
		}
	}
	return said, err
}

// trialMoves returns a few short games, with the kinds of move that games with a secret take: numbers, letters and words.
func (s *Server) trialMoves() (games [][]env.Action) {
	for _, words := range [][]string{{"5", "1", "0", "50", "500", "1234"}, {"e", "a", "crane", "moist"}, {"[5]", "[50]"}, {"[crane]", "[moist]", "[e]"}} {
		var moves []env.Action
		for _, word := range words {
			if s.actions.kind == oneField {
				moves = append(moves, env.Action{Text: word})
			}
			for _, tool := range s.Tools[:min(len(s.Tools), 8)] {
				moves = append(moves, env.Action{Tool: tool.Name, Arguments: trialArguments(tool.Parameters, word)})
			}
		}
		games = append(games, moves)
	}
	if choices := s.actions.choices; choices != nil {
		games = [][]env.Action{nil}
		for _, choice := range choices[:min(len(choices), 8)] {
			games[0] = append(games[0], env.Action{Text: textOf(choice)})
		}
	}
	return games
}

// trialArguments gives each required argument the word, or a value that its type allows.
func trialArguments(schema json.RawMessage, word string) json.RawMessage {
	var parameters struct {
		Properties map[string]property
		Required   []string
	}
	_ = json.Unmarshal(schema, &parameters) // what is of another shape gets the word
	arguments := map[string]any{}
	for _, name := range parameters.Required {
		switch p := parameters.Properties[name]; {
		case len(p.Enum) > 0:
			arguments[name] = p.Enum[len(word)%len(p.Enum)]
		case p.Type == "boolean":
			arguments[name] = true
		case p.Type == "integer" || p.Type == "number":
			arguments[name] = len(word)
			if strings.Trim(word, "0123456789") == "" {
				arguments[name] = json.Number(word)
			}
		default:
			arguments[name] = word
		}
	}
	written, _ := json.Marshal(arguments) // all of its values are JSON
	return written
}

// Openings returns how the episodes of so many seeds in a row open. One that the server refuses to begin is empty.
func (s *Server) Openings(ctx context.Context, first uint64, n int) ([]string, error) {
	const sessions = 8
	openings := make([]string, n)
	var taken atomic.Int64
	work, ctx := errgroup.WithContext(ctx)
	for worker := range sessions {
		work.Go(func() error {
			session := s.Session(first)
			defer session.Close()
			if worker > 0 { // only one session waits for room
				if _, err := env.Within(ctx, s.timeout, session.Reset); err != nil {
					return nil
				}
			}
			for i := int(taken.Add(1)) - 1; i < n; i = int(taken.Add(1)) - 1 {
				opening, err := session.open(ctx, first+uint64(i))
				if _, refused := errors.AsType[*fault](err); err == nil {
					openings[i] = opening
				} else if !refused && !errors.Is(err, errDoneAtOnce) {
					return err
				}
			}
			return nil
		})
	}
	return openings, work.Wait()
}
