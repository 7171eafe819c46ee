package tasks

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"starling/rollouts/tasks/catalog"
	"starling/rollouts/tasks/internal/verify"
	"starling/rollouts/tasks/kind"
	"starling/rollouts/tasks/ref"
)

// A Generator is a task written in Go. Nodes that have the same one share
// groups on it, as on a built-in task, and other nodes ignore those groups.
type Generator interface {
	Info() GeneratorInfo

	// Generate returns the problem that a seed names, at a level from 1. It must
	// be a pure function, the same on every node, and safe for concurrent use.
	Generate(level int, seed uint64) Problem
}

// GeneratorInfo describes a [Generator]. Only Name is needed.
type GeneratorInfo struct {
	// Name is up to 32 small letters, digits and underscores. The task's [Source]
	// has "go_" before it, so that it never clashes with a built-in one.
	Name        string
	Version     int    // up to 9999; 1 if zero. Raise it when a Check changes its verdicts
	Levels      int    // from easy to hard, up to 100; 1 if zero
	Instruction string // the system message
	MaxTokens   int    // room for a completion; 384 if zero
}

// A Problem is one question of a [Generator]. It needs a Check, an Answer, an
// Environment or the set's [Rewarder].
type Problem struct {
	Text   string
	Answer string // a right answer, for examples and supervised steps; may be empty

	// Key is the problem itself, whatever its wording or level: its hash says
	// whether the problem is held out. It is Text if empty.
	Key string

	// Check reports whether a completion's final answer is right. It is given
	// peers' answers too, so it must be quick, pure and safe on any text. If it
	// is nil the set's Rewarder judges, or else Answer is compared as text.
	Check func(answer string) bool

	Row map[string]any // given to the Rewarder

	// Environment, if set, makes the problem one of several turns, and returns a new one for each
	// episode. That alone gives the reward, and may open the episode in place of Text, given a Key.
	Environment func() Environment
	Tools       []Tool // that the policy may call there
}

// A generator's references have the form of a built-in task's, so any node
// takes one that it cannot rebuild for an unknown task and not for a forgery.
// The last field holds the seed above a checksum of the problem. Two programs
// that happen to share a name and version then ignore each other too.
const (
	goPrefix     = "go_"
	checksumBits = 24
)

var generatorName = regexp.MustCompile(`^[a-z0-9_]{1,32}$`)

// A goTask turns a Generator's problems into questions.
type goTask struct {
	generator Generator
	name      string        // with its prefix
	info      GeneratorInfo // with its defaults
	judge     *judge
	framings  []*framing // by level, from 1
}

func newGoTask(prefix string, g Generator, system string, j *judge) (*goTask, error) {
	if g == nil {
		return nil, errors.New("a generator is nil")
	}
	info := g.Info()
	info.Version, info.Levels = cmp.Or(info.Version, 1), cmp.Or(info.Levels, 1)
	info.Instruction, info.MaxTokens = cmp.Or(system, info.Instruction), cmp.Or(info.MaxTokens, reasoningTokens)
	switch {
	case !generatorName.MatchString(info.Name):
		return nil, fmt.Errorf("generator %q: its name must be 1 to 32 small letters, digits and underscores", info.Name)
	case info.Version < 1 || info.Version > 9999 || info.Levels < 1 || info.Levels > 100 || info.MaxTokens < 1:
		return nil, fmt.Errorf("generator %q: Version must be from 1 to 9999, Levels from 1 to 100, "+
			"and MaxTokens above 0", info.Name)
	}
	t := &goTask{generator: g, name: prefix + info.Name, info: info, judge: j, framings: []*framing{nil}}
	for level := 1; level <= info.Levels; level++ {
		t.framings = append(t.framings, &framing{instruction: info.Instruction})
		if err := t.survey(level); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// survey checks a level's first problems, and takes a base model's worked examples from them.
func (t *goTask) survey(level int) error {
	const seeds, examples = 16, 4
	f := t.framings[level]
	for seed := range uint64(seeds) {
		q, _, err := t.question(level, seed)
		if err != nil {
			return err
		}
		if again, _, _ := t.question(level, seed); again.Ref != q.Ref {
			return fmt.Errorf("generator %q gave two problems for level %d and seed %d; "+
				"draw all its randomness from the seed", t.info.Name, level, seed)
		}
		shown := slices.ContainsFunc(f.examples, func(e example) bool { return e.answer == q.Answer })
		if q.Split == Train && q.Answer != "" && !shown && len(f.examples) < examples {
			f.examples = append(f.examples, example{q.Text(), q.Answer})
		}
	}
	return nil
}

func (t *goTask) maxTokens(int) int { return t.info.MaxTokens }

func (t *goTask) describe() catalog.Task {
	task := catalog.Task{Name: t.name, Family: t.name, Version: t.info.Version, Summary: t.info.Instruction}
	for level := range t.info.Levels {
		task.Levels = append(task.Levels, fmt.Sprint("level ", level+1))
	}
	return task
}

// question takes a seed that leaves room for the checksum.
func (t *goTask) question(level int, seed uint64) (q Question, key string, err error) {
	p := t.generator.Generate(level, seed)
	key = cmp.Or(p.Key, p.Text)
	q = Question{
		Source: Source{t.name, level}, Split: splitOf(t.name + "\x00" + key), Answer: p.Answer,
		prompt: prompt{framing: t.framings[level], turns: []Message{{"user", p.Text}}}, check: check{Grader: verify.Grader{Accepts: p.Check}},
	}
	switch {
	case p.Environment != nil && key != "":
		q.check.Accepts = nil
		q, err = q.withRules(rules{tools: p.Tools, open: p.Environment})
	case strings.TrimSpace(p.Text) == "":
		err = fmt.Errorf("generator %q: the problem of level %d and seed %d has no Text", t.info.Name, level, seed)
	case p.Check != nil && p.Answer == "":
		q.kind = kind.Search
	case p.Check != nil:
	case t.judge != nil:
		q.kind, q.judge, q.fields = kind.Judged, t.judge, p.Row
	case p.Answer != "":
		q.check.Accepts = verify.Text(p.Answer)
	default:
		err = fmt.Errorf("generator %q: the problem of level %d and seed %d has no Check or Answer, "+
			"and the set has no Rewarder", t.info.Name, level, seed)
	}
	terms := fmt.Appendf(nil, "%q %q %q %t %t", p.Text, p.Answer, key, p.Check != nil, q.judge != nil)
	if q.Interactive() {
		terms = fmt.Append(terms, " episodes ", q.tools)
	}
	sum := sha256.Sum256(terms)
	checksum := binary.BigEndian.Uint64(sum[:]) >> (64 - checksumBits)
	q.Ref = ref.Generated{Task: t.name, Version: t.info.Version, Level: level, Seed: seed<<checksumBits | checksum}.String()
	return q, key, err
}

func (t *goTask) draw(level int, seed uint64) (Question, error) {
	const patience = 1000
	seeds := rand.NewPCG(seed, 0)
	for range patience {
		if q, _, err := t.question(level, seeds.Uint64()>>checksumBits); err != nil || q.Split == Train {
			return q, err
		}
	}
	return Question{}, fmt.Errorf("generator %q: every problem of level %d is held out; it needs more of them",
		t.info.Name, level)
}

func (t *goTask) rebuild(r ref.Generated) (Question, error) {
	if q, _, err := t.question(r.Level, r.Seed>>checksumBits); err == nil && q.Ref == r.String() {
		return q, nil
	}
	return Question{}, fmt.Errorf("%w: this node's %s is not the sender's", ref.ErrUnknownTask, t.name)
}
