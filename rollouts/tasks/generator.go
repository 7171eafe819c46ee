package tasks

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"starling/rollouts/tasks/internal/builtin"
	"starling/rollouts/tasks/kind"
)

// A generator turns built-in problems into questions.
type generator struct {
	system string

	mu       sync.Mutex
	framings map[Source]*framing
}

func newGenerator(system string) *generator {
	return &generator{system: system, framings: map[Source]*framing{}}
}

// A built-in question's reference is task/version/level/seed.
var generatedRef = regexp.MustCompile(`^([a-z][a-z0-9_]{0,39})/([1-9][0-9]{0,3})/([1-9][0-9]{0,3})/(0|[1-9a-f][0-9a-f]{0,15})$`)

func (g *generator) rebuild(ref string) (Question, error) {
	parts := generatedRef.FindStringSubmatch(ref)
	if parts == nil {
		return Question{}, ErrBadRef
	}
	// The pattern admits only numbers that parse.
	version, _ := strconv.Atoi(parts[2])
	level, _ := strconv.Atoi(parts[3])
	seed, _ := strconv.ParseUint(parts[4], 16, 64)
	source := Source{parts[1], level}
	if levelOf(source) == nil || builtin.Find(source.Task).Version != version {
		return Question{}, fmt.Errorf("%w: %s, version %d", ErrUnknownTask, source, version)
	}
	return g.question(source, seed), nil
}

func generate(source Source, seed uint64) (builtin.Problem, Split) {
	problem := builtin.Find(source.Task).Generate(source.Level, seed)
	return problem, splitOf(source.Task + "\x00" + problem.Key)
}

func (g *generator) question(source Source, seed uint64) Question {
	problem, split := generate(source, seed)
	var turns []Message
	for pair := range slices.Chunk(problem.Lead, 2) {
		turns = append(turns, Message{"user", pair[0]}, Message{"assistant", pair[1]})
	}
	q := Question{
		Ref:    fmt.Sprintf("%s/%d/%d/%x", source.Task, builtin.Find(source.Task).Version, source.Level, seed),
		Source: source, Split: split, Answer: problem.Answer,
		prompt: prompt{framing: g.framing(source), turns: append(turns, Message{"user", problem.Text}), compact: problem.Compact},
		check:  check{accepts: problem.Verifier, rewrite: problem.Rewrite, guess: problem.Guess},
	}
	if problem.Rewrite != nil {
		q.kind = kind.Search
	}
	return q.withGame(problem.Game)
}

// draw steps from the seed to the first training question. The stride is long
// so that neighbouring seeds do not land on the same one.
func (g *generator) draw(source Source, seed uint64) Question {
	for ; ; seed += 0xd1342543de82ef95 {
		if q := g.question(source, seed); q.Split == Train {
			return q
		}
	}
}

// heldOut walks the seeds from 0, until it has n distinct problems of the split
// or the level seems to have no more.
func (g *generator) heldOut(source Source, split Split, n int) []Question {
	const patience = 2000 // seeds in a row without a new problem
	var questions []Question
	seen := map[string]bool{}
	for seed, lastNew := uint64(0), uint64(0); len(questions) < n && seed-lastNew < patience; seed++ {
		if problem, s := generate(source, seed); s == split && !seen[problem.Key] {
			seen[problem.Key], lastNew = true, seed
			questions = append(questions, g.question(source, seed))
		}
	}
	return questions
}

// framing takes a level's first training problems with unlike answers as its examples.
func (g *generator) framing(source Source) *framing {
	g.mu.Lock()
	defer g.mu.Unlock()
	if f := g.framings[source]; f != nil {
		return f
	}
	level := levelOf(source)
	f := &framing{instruction: cmp.Or(g.system, level.Instruction), chatExamples: !level.Reasoned, reasoned: level.Reasoned}
	shown := map[string]bool{}
	for seed := uint64(0); len(f.examples) < level.Examples; seed++ {
		problem, split := generate(source, seed)
		if answer := problem.Example(); split == Train && !shown[answer] {
			shown[answer] = true
			f.examples = append(f.examples, example{problem.Text, answer})
		}
	}
	g.framings[source] = f
	return f
}
