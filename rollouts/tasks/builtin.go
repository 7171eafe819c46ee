package tasks

import (
	"cmp"
	"slices"
	"sync"

	"starling/rollouts/tasks/catalog"
	"starling/rollouts/tasks/internal/builtin"
	"starling/rollouts/tasks/internal/verify"
	"starling/rollouts/tasks/kind"
	"starling/rollouts/tasks/ref"
)

// A builtinTask turns a built-in task's problems into questions.
type builtinTask struct {
	*builtin.Task
	described catalog.Task
	framings  []func() *framing // for each level, made at first use
}

// newBuiltinTask takes the instruction that replaces the task's own, if any.
func newBuiltinTask(described catalog.Task, system string) *builtinTask {
	t := &builtinTask{Task: builtin.Find(described.Name), described: described}
	for i := range t.Levels {
		t.framings = append(t.framings, sync.OnceValue(func() *framing { return t.frame(i+1, system) }))
	}
	return t
}

func (t *builtinTask) describe() catalog.Task  { return t.described }
func (t *builtinTask) maxTokens(level int) int { return t.Levels[level-1].MaxTokens }

func (t *builtinTask) split(p builtin.Problem) Split { return splitOf(t.Name + "\x00" + p.Key) }

func (t *builtinTask) question(level int, seed uint64) (Question, string, error) {
	p := t.Generate(level, seed)
	var turns []Message
	for pair := range slices.Chunk(p.Lead, 2) {
		turns = append(turns, Message{"user", pair[0]}, Message{"assistant", pair[1]})
	}
	q := Question{
		Ref:    ref.Generated{Task: t.Name, Version: t.Version, Level: level, Seed: seed}.String(),
		Source: Source{t.Name, level}, Split: t.split(p), Answer: p.Answer,
		prompt: prompt{framing: t.framings[level-1](), turns: append(turns, Message{"user", p.Text}), compact: p.Compact},
		check:  check{Grader: verify.Grader{Accepts: p.Verifier}, rewrite: p.Rewrite, guess: p.Guess},
	}
	if p.Rewrite != nil {
		q.kind = kind.Search
	}
	return q.withGame(p.Game), p.Key, nil
}

// draw steps from the seed to the first training question. The stride is long
// so that neighbouring seeds do not land on the same one.
func (t *builtinTask) draw(level int, seed uint64) (Question, error) {
	for ; ; seed += ref.SeedStep {
		if q, _, err := t.question(level, seed); q.Split == Train {
			return q, err
		}
	}
}

func (t *builtinTask) rebuild(r ref.Generated) (Question, error) {
	q, _, err := t.question(r.Level, r.Seed)
	return q, err
}

// frame takes a level's first training problems with unlike answers as its examples.
func (t *builtinTask) frame(level int, system string) *framing {
	l := t.Levels[level-1]
	f := &framing{instruction: cmp.Or(system, l.Instruction), chatExamples: !l.Reasoned, reasoned: l.Reasoned}
	shown := map[string]bool{}
	for seed := uint64(0); len(f.examples) < l.Examples; seed++ {
		p := t.Generate(level, seed)
		if answer := p.Example(); t.split(p) == Train && !shown[answer] {
			shown[answer] = true
			f.examples = append(f.examples, example{p.Text, answer})
		}
	}
	return f
}
