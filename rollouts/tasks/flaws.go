package tasks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"starling/rollouts/tasks/internal/dataset"
	"starling/rollouts/tasks/kind"
	"starling/rollouts/tasks/transcript"
)

// A flaw is a way in which a row's reward would teach the wrong thing.
type flaw int

const (
	sound flaw = iota
	unanswered
	referenceFails
	emptyPays
	copyPays
	flaws
)

// Check tries the rewards of the set's files before any training relies on them. A row's own answer must earn
// the full reward, and neither an empty answer nor a copy of the question may. Check fails if that is untrue of
// most of a file's rows. What else it finds is logged, and added to the file's notes. Call it once, before
// the set is shared between goroutines.
//
// Under a verifier, a row that fails is never asked, whether or not Check was called.
func (s *Set) Check(ctx context.Context) error {
	for _, f := range s.data.files {
		if f.unjudged {
			continue
		}
		check := s.data.checkVerifier
		if f.Verifier == dataset.Command {
			check = s.data.checkReward
		}
		note, err := check(ctx, f)
		if err != nil {
			return fmt.Errorf("%s: %w", f.path, err)
		}
		if note != "" {
			f.Notes = append(f.Notes, note)
			s.data.log.Warn(note, "file", f.path)
		}
	}
	return nil
}

// lastTurn is what a model that only repeats its question would write.
func (q Question) lastTurn() string { return q.turns[len(q.turns)-1].Content }

// flaw tries a row's verifier. The user's own reward may be slow or keep state, so it is not asked here.
func (f *file) flaw(q Question) flaw {
	switch reference := q.Target(Chat); {
	case q.kind == kind.Judged:
	case q.kind == kind.Known && q.Answer == "":
		return unanswered
	case reference != "" && !q.check.Strict(reference):
		return referenceFails
	case q.check.Strict(""):
		return emptyPays
	case q.check.Strict(q.lastTurn()) && (!f.corrects || q.lastTurn() != q.Answer):
		return copyPays
	}
	return sound
}

// A tally counts the flaws of some rows.
type tally struct {
	rows  int
	count [flaws]int
	first [flaws]*dataset.Row // in file order
}

func (t *tally) add(row *dataset.Row, found flaw) {
	t.rows++
	if t.count[found]++; t.first[found] == nil || row.Place.Row < t.first[found].Place.Row {
		t.first[found] = row
	}
}

func (t *tally) flawed() int     { return t.rows - t.count[sound] }
func (t *tally) isMost() bool    { return 2*t.flawed() > t.rows }
func (t *tally) commonest() flaw { return 1 + flaw(slices.Index(t.count[1:], slices.Max(t.count[1:]))) }

// describe words each flaw that was found, with a row that has it.
func (t *tally) describe(wording [flaws]string) string {
	var found []string
	for f, row := range t.first {
		if row != nil && flaw(f) != sound {
			found = append(found, fmt.Sprintf("%s (%d, such as %s)", wording[f], t.count[f], row.Place))
		}
	}
	return strings.Join(found, ", or ")
}

var (
	verifierFlaws = [flaws]string{
		unanswered:     "there is no final answer, so the row can only be imitated",
		referenceFails: "the row's own answer earns 0", emptyPays: "an empty answer earns 1", copyPays: "a copy of the question earns 1",
	}
	rewardFlaws = [flaws]string{
		emptyPays: "an empty answer earns as much as the row's own", copyPays: "a copy of the question earns as much as the row's own answer",
	}
)

// checkVerifier tries all the rows of a small file, and a sample of a large one.
func (d *data) checkVerifier(ctx context.Context, f *file) (note string, err error) {
	const smallFile, sampled = 20_000, 1000 // rows
	wanted := len(f.Distinct)
	if wanted > smallFile {
		wanted = sampled
	}
	rows, err := f.Sample(wanted)
	if err != nil {
		return "", err
	}
	var t tally
	for i := 0; i < len(rows) && ctx.Err() == nil; i++ {
		t.add(rows[i], f.flaw(d.question(f, rows[i])))
	}
	switch {
	case ctx.Err() != nil || t.flawed() == 0:
		return "", ctx.Err()
	case t.isMost():
		return "", fmt.Errorf("on %d of the %d rows that were tried, %s; %s", t.flawed(), t.rows, t.describe(verifierFlaws), f.advice(t.commonest()))
	case t.rows < len(f.Distinct):
		return fmt.Sprintf("about %d rows are left out: in a sample of %d, %s",
			t.flawed()*len(f.Distinct)/t.rows, t.rows, t.describe(verifierFlaws)), nil
	}
	return fmt.Sprintf("%d of the rows are left out, because %s", t.flawed(), t.describe(verifierFlaws)), nil
}

func (f *file) advice(common flaw) string {
	switch {
	case common == referenceFails || common == unanswered:
		return "choose a column of short final answers with --answer, or judge with --reward"
	case f.Verifier == dataset.Regexp:
		return "write patterns that only a right answer matches"
	case f.Verifier == dataset.Text && !f.exact && !f.guessed:
		return "give --verifier exact if case and spacing count, or else choose other columns with --prompt and --answer"
	}
	return fmt.Sprintf("the prompt (%s) gives away the answer (%s); choose other columns with --prompt and --answer", f.Prompt, f.Answer)
}

// answerForms are the usual ways in which a reward wants its answer written.
var answerForms = []string{
	"%s", "<answer>%s</answer>", `\boxed{%s}`, "#### %s", "<think>\nI have worked it out.\n</think>\n<answer>\n%s\n</answer>",
}

// checkReward tries the user's own reward on a few rows. Its scale and the form that it wants are unknown, and
// the answer column may be no completion at all. So rewards are only compared with each other, and a file is
// refused only if the reward plainly knows its right answers from wrong ones, and yet pays as much for none.
func (d *data) checkReward(ctx context.Context, f *file) (note string, err error) {
	const mostRows, fewestRows, patience = 8, 3, 10 * time.Second
	rows, err := f.Sample(100)
	if err != nil {
		return "", err
	}
	rows = slices.DeleteFunc(rows, func(row *dataset.Row) bool { return row.Answer == "" })
	trials, start := make([]*trial, min(len(rows), mostRows)), time.Now()
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(max(1, d.judge.workers/len(answerForms))) // each row keeps several workers busy
	for i := range trials {
		work.Go(func() (err error) {
			if i < fewestRows || time.Since(start) < patience {
				other := garbled(rows[i].Answer)
				if j := slices.IndexFunc(rows, func(r *dataset.Row) bool { return r.Answer != rows[i].Answer }); j >= 0 {
					other = rows[j].Answer
				}
				trials[i], err = tryReward(ctx, d.question(f, rows[i]), other)
			}
			return err
		})
	}
	if err := work.Wait(); err != nil {
		return "", err
	}
	var all, sure tally
	for i, t := range trials {
		if t != nil && !math.IsInf(t.reference, -1) {
			all.add(rows[i], t.flaw())
			sure.add(rows[i], t.sureFlaw())
		}
	}
	switch {
	case sure.isMost():
		return "", fmt.Errorf("the reward tells right answers from wrong ones, but on %d of the %d rows that were tried, %s; "+
			"a model would learn just that, so have the reward compare the whole final answer. `starling data grade` tries it on any text",
			sure.flawed(), sure.rows, sure.describe(rewardFlaws))
	case all.flawed() > 0:
		return fmt.Sprintf("on %d of the %d rows that were tried, %s; unless your reward wants more than that answer, "+
			"it may teach nothing or the wrong thing. `starling data grade` tries it on any text",
			all.flawed(), all.rows, all.describe(rewardFlaws)), nil
	}
	return "", nil
}

// A trial holds what the user's reward pays on one row. What it skips, or fails on, earns minus infinity.
type trial struct {
	reference, wrong float64 // the row's answer in its best form, and a wrong one in the same
	empty, copied    float64
	answered         float64 // a copy of the question, and then the answer
}

func (t *trial) flaw() flaw {
	switch {
	case t.empty >= t.reference:
		return emptyPays
	case t.copied >= t.reference:
		return copyPays
	}
	return sound
}

// sureFlaw is the flaw, if the reward is one that looks for the row's answer. A copy that would
// gain by adding the answer may only be paid for its length, as a reward for reasoning does.
func (t *trial) sureFlaw() flaw {
	if t.reference > t.wrong && !math.IsInf(t.wrong, -1) && (t.flaw() == emptyPays || t.answered <= t.copied) {
		return t.flaw()
	}
	return sound
}

// tryReward asks no more than it must: three times, if the reward is sound and takes a bare answer.
// What is to be compared goes in one group, since the reward may only rank a group's completions.
func tryReward(ctx context.Context, q Question, otherAnswer string) (*trial, error) {
	copied := q.lastTurn()
	paid, err := rewardsOf(ctx, q, "", copied, q.Answer)
	t := &trial{empty: paid[0], copied: paid[1], reference: paid[2]}
	if err != nil || t.flaw() == sound {
		return t, err
	}

	texts := []string{"", copied}
	for _, form := range answerForms {
		texts = append(texts, fmt.Sprintf(form, q.Answer))
	}
	paid, err = rewardsOf(ctx, q, texts...)
	t = &trial{empty: paid[0], copied: paid[1], reference: slices.Max(paid[2:])}
	if err != nil || t.flaw() == sound {
		return t, err
	}

	form := answerForms[slices.Index(paid[2:], t.reference)]
	right := fmt.Sprintf(form, q.Answer)
	// One wrong answer reads as well as the right one and the other is as long, so that only being right sets it apart.
	paid, err = rewardsOf(ctx, q, "", copied, right, copied+"\n"+right, fmt.Sprintf(form, otherAnswer), fmt.Sprintf(form, garbled(q.Answer)))
	return &trial{empty: paid[0], copied: paid[1], reference: paid[2], answered: paid[3], wrong: max(paid[4], paid[5])}, err
}

// rewardsOf grades texts as one group. It fails only if the reward is broken, or ctx has ended.
func rewardsOf(ctx context.Context, q Question, texts ...string) (rewards []float64, err error) {
	var group []transcript.Completion
	for _, text := range texts {
		group = append(group, transcript.Completion{Text: text, Ended: true})
	}
	grades, errs := q.GradeGroup(ctx, group)
	for i, grade := range grades {
		if errs[i] != nil {
			grade.Reward = math.Inf(-1)
		}
		if errors.Is(errs[i], ErrRewardBroken) {
			err = cmp.Or(err, errs[i])
		}
		rewards = append(rewards, grade.Reward)
	}
	return rewards, cmp.Or(ctx.Err(), err)
}

// garbled changes each letter and digit of a text into the next.
func garbled(text string) string {
	const cycle = "01234567890abcdefghijklmnopqrstuvwxyzaABCDEFGHIJKLMNOPQRSTUVWXYZA"
	return strings.Map(func(r rune) rune {
		if i := strings.IndexRune(cycle, r); i >= 0 {
			return rune(cycle[i+1])
		}
		return r
	}, text)
}
