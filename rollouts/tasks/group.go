package tasks

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"

	"starling/rollouts/tasks/internal/reward"
	"starling/rollouts/tasks/internal/verify"
	"starling/rollouts/tasks/transcript"
)

// GradesGroups reports whether the question's reward is given whole groups, and so may rank their
// completions. Such a reward also decides what a completion that was cut off earns.
func (q Question) GradesGroups() bool { return q.judge != nil && q.judge.groups != nil }

// GradeGroup returns a grade, or the reason why there is none, for each completion of
// a group. Unless the question [Question.GradesGroups], each is as from [Question.Grade].
func (q Question) GradeGroup(ctx context.Context, completions []transcript.Completion) ([]Grade, []error) {
	if q.GradesGroups() {
		return q.judge.gradeGroup(ctx, q, completions)
	}
	grades, errs := make([]Grade, len(completions)), make([]error, len(completions))
	var work sync.WaitGroup
	for i, c := range completions {
		grade := func() {
			if errs[i] = ctx.Err(); errs[i] == nil {
				grades[i], errs[i] = q.Grade(ctx, c.Text, c.Ended)
			}
		}
		if q.judge != nil && q.judge.workers > 1 { // the reward itself keeps to that many
			work.Go(grade)
		} else {
			grade()
		}
	}
	work.Wait()
	return grades, errs
}

// SetTokenizer gives rewards for whole groups the tokens of completions that come without any.
// The function must be safe for concurrent use.
func (s *Set) SetTokenizer(encode func(text string, ended bool) []int32) {
	if s.judge != nil {
		s.judge.encode.Store(&encode)
	}
}

// SetProgress tells rewards for whole groups how many rounds are done, and how many the run has, or 0 if it has no end.
func (s *Set) SetProgress(round, rounds int) {
	if s.judge != nil {
		s.judge.progress.Store(&[2]int{round, rounds})
	}
}

func (j *judge) gradeGroup(ctx context.Context, q Question, completions []transcript.Completion) ([]Grade, []error) {
	grades, errs := make([]Grade, len(completions)), make([]error, len(completions))
	var verdicts sync.WaitGroup
	if j.rewarder != nil {
		for i, c := range completions {
			verdicts.Go(func() { grades[i], errs[i] = j.grade(ctx, q, c.Text) })
		}
	}
	request := j.request(q, completions)
	replies, failed := j.groups.ScoreGroup(ctx, request)
	verdicts.Wait()
	for i := range completions {
		grade, err := Grade{}, failed
		if failed == nil {
			grade, err = gradeOf(replies[i], nil)
		}
		if err == nil && j.rewarder != nil { // without either, the sum would count that one as 0
			grade.Reward += grades[i].Reward
			grade.Parts["judge"], err = grades[i].Reward, errs[i]
		}
		grade.Extracted = request.Completions[i].Extracted
		grades[i], errs[i] = j.checked(grade, err)
	}
	return grades, errs
}

func (j *judge) request(q Question, completions []transcript.Completion) reward.Group {
	row := map[string]any{}
	maps.Copy(row, j.columns)
	maps.Copy(row, q.fields)
	progress := cmp.Or(j.progress.Load(), &[2]int{})
	group := reward.Group{
		Question: reward.Question{Prompt: q.Text(), Answer: q.Answer, Row: row},
		Messages: q.Messages(), Round: progress[0], Rounds: progress[1],
	}
	for _, c := range completions {
		if encode := j.encode.Load(); c.Tokens == nil && encode != nil {
			c.Tokens = append([]int32{}, (*encode)(c.Text, c.Ended)...)
		}
		group.Completions = append(group.Completions,
			reward.Member{Completion: c.Text, Extracted: verify.Extract(c.Text), Ended: c.Ended, Tokens: c.Tokens})
	}
	return group
}

// columnsOf returns a null for each column that the files' first rows have. Rows of JSON may each
// lack some, and a function written for a Hugging Face data set expects None there.
func columnsOf(files []*file) (map[string]any, error) {
	const rows = 10_000
	columns := map[string]any{}
	for _, f := range files {
		for i := range min(len(f.Keys), rows) {
			row, err := f.Row(i)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", f.path, err)
			}
			for name := range row.Fields {
				columns[name] = nil
			}
		}
	}
	return columns, nil
}
