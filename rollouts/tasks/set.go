// Package tasks makes questions and scores their completions. A question comes
// from a built-in task, a task written in Go or a row of the user's own file. It
// has a short reference from which any other node can rebuild it, so that no
// peer can forge a question or its answer.
package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"slices"
	"time"
	"unicode/utf8"

	"starling/rollouts/tasks/catalog"
	"starling/rollouts/tasks/internal/dataset"
	"starling/rollouts/tasks/ref"
)

// Config says which questions a [Set] holds. It needs a task or a file.
type Config struct {
	Tasks    []string `json:"tasks,omitempty"`     // "name", "name:level", or the families "short" and "paper"
	Data     []string `json:"data,omitempty"`      // files of the user's own questions
	EvalData []string `json:"eval_data,omitempty"` // files whose rows are the test questions and are never trained on

	// ValidData are files whose rows are the validation questions, for curves
	// and the best checkpoint. They are never trained on.
	ValidData []string `json:"valid_data,omitempty"`

	// Prompt and Answer pick columns by name, by 1-based number or by a template
	// such as "{Body} {Question}". They are guessed if empty.
	Prompt   string `json:"prompt,omitempty"`
	Answer   string `json:"answer,omitempty"`
	System   string `json:"system,omitempty"`   // replaces the instruction
	Verifier string `json:"verifier,omitempty"` // as --verifier, such as "number" or "math"; guessed if empty
	Decimal  string `json:"decimal,omitempty"`  // the answers' decimal mark, "point" or "comma"; guessed if empty

	// DataUnchecked only warns of a column that the questions seem to need, and of a data set that has only a test split.
	// It also leaves out a few faulty rows of a file.
	DataUnchecked bool `json:"data_unchecked,omitempty"`

	MaxRows       int   `json:"max_rows,omitempty"` // reads only so many rows of each of Data; 0 is all
	MaxDataMemory int64 `json:"-"`                  // bytes that the files may take; 0 is no limit

	// Examples is how many of a file's training rows are shown before each question, up to 4.
	// If it is zero the examples are invented, so that the prompt holds nothing private.
	Examples int `json:"examples,omitempty"`

	// Worked says that supervised steps imitate the files' worked solutions. The prompts and the token limit then suit those,
	// and a file of free-form replies is only imitated. A node sets it from its own settings.
	Worked bool `json:"-"`

	RewardCommand string        `json:"reward_command,omitempty"` // a shell command that scores completions of the files' rows
	RewardTimeout time.Duration `json:"reward_timeout,omitempty"` // for a completion, 10 s if zero; for an environment's step, 30 s
	RewardDir     string        `json:"reward_dir,omitempty"`     // the folder it runs in; the current one if empty
	RewardWorkers int           `json:"reward_workers,omitempty"` // copies that score side by side; 1 if zero

	RewardGroups bool     `json:"reward_groups,omitempty"` // the command is given whole groups
	Reward       []string `json:"reward,omitempty"`        // Python functions written for TRL, as FILE.py:FUNCTION; they run as the command does

	// Judge is the address of an OpenAI endpoint whose model scores completions, by the rubric JudgePrompt.
	// Its key is read from STARLING_JUDGE_KEY. RewardWorkers is then 64 if zero, and RewardTimeout 2 minutes.
	Judge       string `json:"judge,omitempty"`
	JudgeModel  string `json:"judge_model,omitempty"`
	JudgePrompt string `json:"judge_prompt,omitempty"`

	// RightAt is the least of the user's own rewards that counts as right. It changes what is reported, and not what is learnt.
	RightAt *float64 `json:"right_at,omitempty"`

	// Thinking is "on" or "off". If empty, it is off where the chat template allows that.
	Thinking string `json:"thinking,omitempty"`
	// ChatTemplateKwargs is a JSON object of further variables for the chat template.
	ChatTemplateKwargs string `json:"chat_template_kwargs,omitempty"`

	Env      string `json:"env,omitempty"`       // the address of an OpenEnv server to train on
	MaxTurns int    `json:"max_turns,omitempty"` // in an episode; if zero, a built-in task's own limit, or else 8

	// EnvReset is a JSON object of further arguments for the server's reset.
	EnvReset string `json:"env_reset,omitempty"`
	// EnvUnchecked takes a server that has only one problem, or ignores its seed. Nothing is then held out of training.
	EnvUnchecked bool `json:"env_unchecked,omitempty"`

	// Fetch yields the local files of a data set for which [catalog.IsHubName] holds, as engine.FetchDataset
	// does. The split is the one to take if the name gives none. Without Fetch, every name is a path.
	Fetch func(ctx context.Context, name, split string) iter.Seq2[string, error] `json:"-"`

	Generators []Generator `json:"-"` // tasks written in Go
	Rewarder   Rewarder    `json:"-"` // a reward written in Go, in place of RewardCommand

	Log *slog.Logger `json:"-"` // told how files were read; may be nil
}

// HasHooks reports whether the configuration holds Go code, which its JSON leaves out.
func (c Config) HasHooks() bool { return len(c.Generators) > 0 || c.Rewarder != nil }

// A Source is something to draw questions from: a task at a level, or a file.
type Source struct {
	Task  string // a task's name, or a file's base name
	Level int    // from 1; 0 for a file
}

// IsData reports whether the source is the user's data and not a task.
func (s Source) IsData() bool { return s.Level == 0 }

func (s Source) String() string {
	if s.IsData() {
		return s.Task
	}
	return fmt.Sprintf("%s:%d", s.Task, s.Level)
}

// A Set is a node's questions. It is safe for concurrent use.
type Set struct {
	sources  []Source
	unpinned map[Source]bool // named without a level
	tasks    map[string]task // by name: every built-in task, and the generators
	listed   []catalog.Task  // the same, in order
	data     *data
	served   *served // nil without Env; its task is among the tasks
	judge    *judge
	options  map[string]any // for the chat template
	limits   limits
	rightAt  *float64
}

// Open checks the configuration and reads its files. Close the set after use.
// The error for a wrong entry in Tasks wraps [ref.ErrUnknownTask].
func Open(ctx context.Context, c Config) (*Set, error) {
	if len(c.Tasks)+len(c.Data)+len(c.EvalData)+len(c.ValidData)+len(c.Generators)+len(c.Env) == 0 {
		return nil, errors.New("no questions: give --tasks or --data")
	}
	if c.MaxTurns < 0 || c.MaxTurns > mostTurns || c.RewardTimeout < 0 && c.Env != "" {
		return nil, fmt.Errorf("--max-turns must be from 1 to %d, and --reward-timeout must not be negative", mostTurns)
	}
	if err := c.cleanTexts(); err != nil {
		return nil, err
	}
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	options, err := c.templateOptions()
	if err != nil {
		return nil, err
	}
	judge, err := newJudge(c)
	if err != nil {
		return nil, err
	}
	s := &Set{
		unpinned: map[Source]bool{}, tasks: map[string]task{}, listed: catalog.List(),
		judge: judge, options: options, limits: limits{c.MaxTurns, c.RewardTimeout}, rightAt: c.RightAt,
	}
	for _, described := range s.listed {
		s.tasks[described.Name] = newBuiltinTask(described, c.System)
	}
	for _, spec := range c.Tasks {
		sources, pinned, err := parseSpec(spec)
		if err != nil {
			return nil, err
		}
		for _, source := range sources {
			if !slices.Contains(s.sources, source) {
				s.sources = append(s.sources, source)
				s.unpinned[source] = !pinned
			}
		}
	}
	for _, g := range c.Generators {
		task, err := newGoTask(goPrefix, g, c.System, judge)
		if err != nil {
			return nil, err
		}
		if s.tasks[task.name] != nil {
			return nil, fmt.Errorf("two generators are named %q", task.info.Name)
		}
		s.add(task)
	}
	if c.Env != "" {
		if s.served, err = openServed(ctx, c); err != nil {
			return nil, err
		}
		s.add(s.served.task)
	} else if c.EnvReset != "" || c.EnvUnchecked {
		return nil, errors.New("--env-reset and --env-unchecked apply to an OpenEnv server: give --env URL")
	}
	if s.data, err = openData(ctx, c, judge, options); err != nil {
		return nil, err
	}
	if judge != nil && judge.groups != nil {
		if judge.columns, err = columnsOf(s.data.files); err != nil {
			return nil, err
		}
	}
	s.sources = append(s.sources, s.data.sources()...)
	return s, nil
}

// cleanTexts readies the texts that people keep in files, and give as "$(cat FILE)".
func (c *Config) cleanTexts() error {
	for flag, text := range map[string]*string{
		"--system": &c.System, "--judge-prompt": &c.JudgePrompt, "--env-reset": &c.EnvReset, "--chat-template-kwargs": &c.ChatTemplateKwargs,
	} {
		if info, err := os.Stat(*text); err == nil && info.Mode().IsRegular() {
			return fmt.Errorf(`%s takes a text, and %.80q is a file; give %[1]s "$(cat FILE)"`, flag, *text)
		} else if !utf8.ValidString(*text) {
			return fmt.Errorf("the text of %s is not UTF-8; save its file as UTF-8", flag)
		}
		*text = cmp.Or(dataset.Clean(*text), *text) // a lone space still replaces the instruction
	}
	return nil
}

func (s *Set) add(task *goTask) {
	source := Source{task.name, 1}
	s.tasks[task.name], s.unpinned[source] = task, true
	s.sources, s.listed = append(s.sources, source), append(s.listed, task.describe())
}

// Close stops the reward command, if there is one.
func (s *Set) Close() error {
	s.judge.close()
	return nil
}

// RewardWorkers returns how many completions the reward command or the
// [Rewarder] can score at once. It is 1 if there is neither.
func (s *Set) RewardWorkers() int {
	if s.judge == nil {
		return 1
	}
	return s.judge.workers
}

// Tasks describes every task whose questions the set can rebuild: those of
// [catalog.List], then its generators, each a family of its own.
func (s *Set) Tasks() []catalog.Task { return slices.Clone(s.listed) }

// hasLevel reports whether the source is a level of a built-in task or of a generator.
func (s *Set) hasLevel(source Source) bool {
	t := s.tasks[source.Task]
	return t != nil && source.Level >= 1 && source.Level <= len(t.describe().Levels)
}

// Sources returns what to train on, in the order given. A task named without a
// level is at level 1. The list is empty if the set has only EvalData.
func (s *Set) Sources() []Source { return slices.Clone(s.sources) }

// AllSources is [Set.Sources], and then the files that are only imitated, since no verifier can judge their replies.
func (s *Set) AllSources() []Source {
	sources := s.Sources()
	for _, f := range s.data.files {
		if f.use == Train && f.unjudged {
			sources = append(sources, f.source)
		}
	}
	return sources
}

// Levels returns the sources that a curriculum may put in place of one of
// [Set.Sources], easiest first: every level of a task that was named without
// one, else the source alone.
func (s *Set) Levels(source Source) []Source {
	if !s.unpinned[source] {
		return []Source{source}
	}
	var levels []Source
	for level := 1; s.hasLevel(Source{source.Task, level}); level++ {
		levels = append(levels, Source{source.Task, level})
	}
	return levels
}

// MaxTokens suggests a limit on a completion's tokens that leaves room for the
// answers to a source's questions.
func (s *Set) MaxTokens(source Source) int {
	if s.hasLevel(source) {
		return s.tasks[source.Task].maxTokens(source.Level)
	}
	return s.data.maxTokens(source)
}

// Draw returns a training question, a pure function of the source and the seed.
// The source is one of the set's files or generators, or any built-in task and level.
func (s *Set) Draw(source Source, seed uint64) (Question, error) {
	if source.IsData() {
		q, err := s.data.draw(source, seed)
		return s.withOptions(q), err
	}
	if !s.hasLevel(source) {
		return Question{}, fmt.Errorf("%w: %s", ref.ErrUnknownTask, source)
	}
	q, err := s.tasks[source.Task].draw(source.Level, seed)
	return s.withOptions(q), err
}

// HeldOut returns up to n distinct questions of the Validation or Test split,
// dealt from the sources in turn. They depend on the configuration alone, and a
// shorter list is a prefix of a longer one. A small file may have none.
//
// An OpenEnv server is reset about twenty times for each question, so keep the result.
func (s *Set) HeldOut(ctx context.Context, split Split, n int) ([]Question, error) {
	var lists [][]Question
	for _, source := range s.sources {
		if s.served != nil && s.served.shown && source.Task == s.served.task.name {
			list, err := s.served.heldOut(ctx, split, n)
			if err != nil {
				return nil, fmt.Errorf("--env: looking for held-out problems failed: %w", err)
			}
			lists = append(lists, list)
		} else if !source.IsData() {
			lists = append(lists, heldOut(s.tasks[source.Task], source.Level, split, n))
		}
	}
	ofFiles, err := s.data.heldOut(split, n)
	if err != nil {
		return nil, err
	}
	lists = append(lists, ofFiles...)

	var questions []Question
	for turn, more := 0, true; more; turn++ {
		more = false
		for _, list := range lists {
			if turn < len(list) && len(questions) < n {
				questions, more = append(questions, s.withOptions(list[turn])), true
			}
		}
	}
	return questions, nil
}

// Rebuild returns the training question that a peer's reference names: any
// built-in question, whether or not its task is among the sources, or one of
// this set's generators or files. Its errors wrap those of package [ref].
func (s *Set) Rebuild(reference string) (Question, error) {
	q, err := trainable(s.rebuild(reference))
	return s.withOptions(q), err
}

func (s *Set) rebuild(reference string) (Question, error) {
	if ref.IsRow(reference) {
		return s.data.rebuild(reference)
	}
	r, err := ref.ParseGenerated(reference)
	if err != nil {
		return Question{}, err
	}
	if source := (Source{r.Task, r.Level}); !s.hasLevel(source) || s.tasks[r.Task].describe().Version != r.Version {
		return Question{}, fmt.Errorf("%w: %s, version %d", ref.ErrUnknownTask, source, r.Version)
	}
	return s.tasks[r.Task].rebuild(r)
}

// Adopt is Rebuild for a node that trusts its peers' questions and answers.
// If the row is absent it makes the question from the peer's [Question.Messages]
// and [Question.Answer], which must hash to the reference. Its source is the
// file "peers". Held-out problems are still refused, and an adopted question is
// never scored by a reward command.
func (s *Set) Adopt(reference string, messages []Message, answer string) (Question, error) {
	q, err := s.Rebuild(reference)
	if !errors.Is(err, ref.ErrAbsentRow) {
		return q, err
	}
	return trainable(s.data.adopt(reference, messages, answer))
}

func (s *Set) withOptions(q Question) Question {
	q.options, q.limits, q.rightAt = s.options, s.limits, s.rightAt
	return q
}

func trainable(q Question, err error) (Question, error) {
	if err == nil && q.Split != Train {
		return Question{}, ref.ErrHeldOut
	}
	return q, err
}
