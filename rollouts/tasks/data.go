package tasks

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"starling/rollouts/tasks/catalog"
	"starling/rollouts/tasks/internal/dataset"
	"starling/rollouts/tasks/internal/verify"
	"starling/rollouts/tasks/kind"
	"starling/rollouts/tasks/ref"
)

// data holds the user's files.
type data struct {
	files    []*file
	reserved map[uint64]Split // the problems of EvalData and ValidData
	system   string
	log      *slog.Logger
	judge    *judge         // nil where verifiers score the rows
	options  map[string]any // for the chat template

	heldOutProblems func() map[uint64]bool // of every file's rows; found when first needed
}

var verifiers = []string{"", "number", "math", "text", "exact", "choice", "regex", "countdown"}

func (c Config) readOptions() (dataset.Options, error) {
	o := dataset.Options{Prompt: c.Prompt, Answer: c.Answer, Verifier: dataset.Verifier(c.Verifier), Decimal: c.Decimal, Unchecked: c.DataUnchecked}
	o.Numbers = len(c.Reward) > 0
	switch {
	case !slices.Contains(verifiers, c.Verifier):
		return o, fmt.Errorf("unknown verifier %q: choose number, math, text, exact, choice, regex or countdown", c.Verifier)
	case !slices.Contains([]string{"", "point", "comma"}, c.Decimal):
		return o, fmt.Errorf("unknown decimal mark %q: choose point or comma", c.Decimal)
	case c.MaxRows < 0:
		return o, errors.New("--max-rows must not be negative")
	case c.Examples < 0 || c.Examples > maxExamples:
		return o, fmt.Errorf("--examples is %d, and must be from 0 to %d", c.Examples, maxExamples)
	case len(c.Data)+len(c.EvalData)+len(c.ValidData) == 0 && c.Prompt+c.Answer+c.Verifier+c.Decimal != "":
		return o, errors.New("--prompt, --answer, --verifier and --decimal apply to your own questions: give --data")
	case c.OwnReward() && c.Verifier != "":
		return o, errors.New("your own reward replaces --verifier: give one of them")
	case c.OwnReward():
		o.Verifier = dataset.Command
	case o.Verifier == dataset.Exact: // its rows are read, and shared, as texts
		o.Verifier = dataset.Text
	}
	return o, nil
}

func openData(ctx context.Context, c Config, j *judge, templateOptions map[string]any) (*data, error) {
	options, err := c.readOptions()
	if err != nil {
		return nil, err
	}
	d := &data{reserved: map[uint64]Split{}, system: c.System, log: c.Log, judge: j, options: templateOptions}
	d.heldOutProblems = sync.OnceValue(d.findHeldOutProblems)
	paths := [...][]string{Train: c.Data, Validation: c.ValidData, Test: c.EvalData}
	for _, use := range []Split{Train, Test, Validation} {
		for _, path := range paths[use] {
			if use == Test {
				if isCopy, err := d.reserveHashes(path); err != nil {
					return nil, fmt.Errorf("%s: %w", path, err)
				} else if isCopy {
					continue
				}
			}
			if options.FirstRows = 0; use == Train {
				options.FirstRows = c.MaxRows
			}
			if c.MaxDataMemory > 0 {
				options.MaxMemory = max(c.MaxDataMemory-d.memory(), 1)
			}
			read, err := c.read(ctx, path, use, options)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			d.add(&file{File: read, path: path, source: d.newSource(path), use: use})
		}
	}
	for _, f := range d.files {
		d.index(f)
		if err := d.study(f, c); err != nil {
			return nil, fmt.Errorf("%s: %w", f.path, err)
		}
	}
	if len(d.sources()) > 0 && len(c.Tasks) == 0 {
		d.noteFewHeldOut()
	}
	for _, f := range d.files {
		d.log.Info("read data", "file", f.path, "rows", len(f.Keys), "prompt", f.Prompt, "answer", f.Answer, "verifier", f.verifierName())
		for _, note := range f.Notes {
			d.log.Warn(note, "file", f.path)
		}
	}
	return d, nil
}

// read reads a file, or all the shards of a data set as one.
func (c Config) read(ctx context.Context, name string, use Split, o dataset.Options) (*dataset.File, error) {
	if o.Published = c.Fetch != nil && catalog.IsHubName(name); !o.Published {
		return dataset.Read(ctx, dataset.Path(name), o)
	}
	return dataset.Read(ctx, c.Fetch(ctx, name, use.String()), o)
}

// study decides how a file's rows are asked and judged.
func (d *data) study(f *file, c Config) error {
	const sampled = 200
	sample, err := f.Sample(sampled)
	if err != nil {
		return err
	}
	if err := f.frame(c.System, c.Examples); err != nil {
		return err
	}
	f.studyAnswers(sample, c.Verifier)
	d.studySolutions(f, sample, c)
	if f.OwnSystem != nil && c.System != "" {
		f.Notef("--system does not apply to rows that have their own system message, such as %s", f.OwnSystem)
	}
	if first := d.files[0]; f.use != Train && f.Verifier == first.Verifier { // test as was trained
		f.framing, f.maxTokens, f.exact = first.framing, max(f.maxTokens, first.maxTokens), f.exact || first.exact
		f.thinks = first.thinks
	}
	return nil
}

// add reserves the problems of a held-out file. One that is in both kinds of file is for the test.
func (d *data) add(f *file) {
	if d.files = append(d.files, f); f.use == Train {
		return
	}
	for _, key := range f.Keys {
		for _, problem := range [...]uint64{key.Problems.Bare, key.Problems.Full} {
			d.reserved[problem] = max(d.reserved[problem], f.use)
		}
	}
}

// memory returns about how many bytes the files keep in memory.
func (d *data) memory() int64 {
	const perProblem = 64
	total := perProblem * int64(len(d.reserved))
	for _, f := range d.files {
		total += f.Memory()
	}
	return total
}

// newSource names a file by its base name, numbered if that is taken.
func (d *data) newSource(path string) Source {
	name := strings.ToValidUTF8(filepath.Base(path), "\ufffd") // so that it is the same after a checkpoint's JSON
	source := Source{Task: name}
	for n := 2; d.file(source) != nil; n++ {
		source.Task = fmt.Sprintf("%s (%d)", name, n)
	}
	return source
}

func (d *data) file(source Source) *file {
	if i := slices.IndexFunc(d.files, func(f *file) bool { return f.source == source }); i >= 0 {
		return d.files[i]
	}
	return nil
}

// index sorts a file's distinct rows into their splits.
func (d *data) index(f *file) {
	var taken [Test + 1]int // by another file
	for i, row := range f.Distinct {
		key := &f.Keys[row]
		split, reserved := d.split(key.Problems)
		if split != Train && i > 0 && key.ID == f.Keys[f.Distinct[i-1]].ID { // an exam asks a question once
			continue
		}
		if f.splits[split] = append(f.splits[split], row); reserved && split != f.use {
			taken[split]++
		}
	}
	for split, flag := range []string{Validation: "--valid-data", Test: "--eval-data"} {
		if taken[split] > 0 {
			f.Notef("%d of the rows have a prompt that is in %s; a node that is given both files uses them only for that",
				taken[split], flag)
		}
	}
}

// noteFewHeldOut tells when the curve and the choice of the best checkpoint would be mostly noise.
func (d *data) noteFewHeldOut() {
	const enough = 30
	files, rows := d.heldOutFiles(Validation), 0
	for _, f := range files {
		rows += len(f.splits[Validation])
	}
	if len(files) == 0 { // no verifier can judge those that were given, and their notes say so
		return
	}
	switch f := files[0]; {
	case rows >= enough:
	case f.use == Validation:
		f.Notef("the curve and the best checkpoint rest on only %d rows; add more", rows)
	case rows == 0:
		f.Notef("no row is held out for validation (about 1 in 20 is, but none of an export of solutions); give a file of them as --valid-data")
	default:
		f.Notef("the curve and the best checkpoint rest on only %d validation rows (about 1 in 20 of --data, "+
			"and none of --eval-data); give a file of more as --valid-data", rows)
	}
}

// split also reports whether a held-out file decided it.
func (d *data) split(p dataset.Problems) (split Split, reserved bool) {
	if split = max(d.reserved[p.Bare], d.reserved[p.Full]); split != Train {
		return split, true
	}
	return splitOfHash(p.Bare), false
}

func (d *data) question(f *file, row *dataset.Row) Question {
	q := Question{
		Ref: refOf(row), Source: f.source, Answer: row.Answer,
		prompt: prompt{framing: f.framing, turns: row.Turns, options: d.options, rowOptions: row.TemplateOptions, tools: row.Tools},
	}
	if f.thinks {
		q.thinkByDefault()
	}
	q.Split, _ = d.split(row.Problems())
	q.check = f.checkOf(row)
	switch row.Verifier {
	case dataset.Countdown: // the node is given no solution
		q.kind, q.Answer, q.check.rewrite = kind.Search, "", verify.Countdown(row.Puzzle.Numbers, row.Puzzle.Target)
	case dataset.Command:
		q.kind, q.judge, q.fields = kind.Judged, d.judge, row.Fields
	}
	return q
}

// questionAt returns the question of a row, counting from 0 in file order.
func (d *data) questionAt(f *file, i int) (Question, error) {
	row, err := f.Row(i)
	if err != nil {
		return Question{}, fmt.Errorf("%s: %w", f.path, err)
	}
	return d.question(f, row), nil
}

func (d *data) sources() (sources []Source) {
	for _, f := range d.files {
		if f.use == Train && !f.unjudged {
			sources = append(sources, f.source)
		}
	}
	return sources
}

func (d *data) maxTokens(source Source) int {
	if f := d.file(source); f != nil {
		return f.maxTokens
	}
	return reasoningTokens
}

func (d *data) draw(source Source, seed uint64) (Question, error) {
	f := d.file(source)
	if f == nil {
		return Question{}, fmt.Errorf("%w: %s", ref.ErrUnknownTask, source)
	}
	rows := f.splits[Train]
	if len(rows) == 0 {
		return Question{}, fmt.Errorf("%s: every row is held out, so none is left to train on; add rows", f.path)
	}
	random := rand.NewPCG(seed, 0)
	for range mostFlawed {
		q, err := d.questionAt(f, int(rows[random.Uint64()%uint64(len(rows))]))
		if err != nil || f.unjudged || f.flaw(q) == sound {
			return q, err
		}
	}
	return Question{}, fmt.Errorf("%s: its rows' rewards would teach the wrong thing; `starling data check` says why", f.path)
}

// mostFlawed bounds the rows that are passed over for a flaw, for each question that is wanted.
const mostFlawed = 100

// heldOut returns up to n questions of each file. Files that were given for a split are the whole of it.
func (d *data) heldOut(split Split, n int) (lists [][]Question, err error) {
	for _, f := range d.heldOutFiles(split) {
		var list []Question
		for i, row := range f.splits[split] {
			if len(list) >= n || i >= mostFlawed*(1+len(list)) {
				break
			}
			if q, err := d.questionAt(f, int(row)); err != nil {
				return nil, err
			} else if f.flaw(q) == sound {
				list = append(list, q)
			}
		}
		lists = append(lists, list)
	}
	return lists, nil
}

func (d *data) heldOutFiles(split Split) []*file {
	files := slices.DeleteFunc(slices.Clone(d.files), func(f *file) bool { return f.use != split })
	if len(files) == 0 {
		files = slices.Clone(d.files)
	}
	return slices.DeleteFunc(files, func(f *file) bool { return f.unjudged })
}

func (d *data) rebuild(reference string) (Question, error) {
	verifier, id, err := parseRowRef(reference)
	if err != nil {
		return Question{}, err
	}
	for _, f := range slices.Backward(d.files) {
		if i, ok := f.Find(id); ok && !f.unjudged {
			row, err := f.Row(i)
			if err != nil { // it is no fault of the peer that named the row
				return Question{}, fmt.Errorf("%w: %s: %w", ref.ErrAbsentRow, f.path, err)
			}
			if q := d.question(f, row); row.Kind() == verifier && f.flaw(q) == sound {
				return q, nil
			}
		}
	}
	return Question{}, ref.ErrAbsentRow
}

// adopt finds the row within a peer's messages, after its instruction and examples.
func (d *data) adopt(reference string, turns []Message, answer string) (Question, error) {
	verifier, id, err := parseRowRef(reference)
	if err != nil {
		return Question{}, err
	}
	// A peer's pattern would be a peer's program, and a command needs the whole row.
	if answer == "" || !slices.Contains([]dataset.Verifier{dataset.Number, dataset.Text, dataset.Choice}, verifier) {
		return Question{}, ref.ErrAbsentRow
	}
	for _, message := range turns {
		if !slices.Contains([]string{"system", "user", "assistant"}, message.Role) {
			return Question{}, fmt.Errorf("%w: a message has an unknown role", ref.ErrMalformed)
		}
	}
	for start := range min(len(turns), 2+2*maxExamples) {
		row := &dataset.Row{Turns: turns[start:], Answer: answer, Verifier: verifier}
		if row.ID() != id {
			continue
		}
		peers := &file{File: &dataset.File{}, source: Source{Task: "peers"}, framing: &framing{instruction: d.system}, guessed: true}
		if verify.IsFormula(answer) {
			peers.Verifier = dataset.Math
		}
		if d.system == "" && start > 0 && turns[0].Role == "system" {
			peers.framing.instruction = turns[0].Content
		}
		return d.question(peers, row), nil
	}
	return Question{}, fmt.Errorf("%w: the question does not match its hash", ref.ErrMalformed)
}
