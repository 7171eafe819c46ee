package teach

import (
	"fmt"
	"math"

	"starling/node/internal/group"
	"starling/node/internal/learner"
	"starling/rollouts/tasks"
)

const (
	// tries is how often a teacher comes to each question of a list.
	tries = 4
	// lag is how many questions a try moves on by for each that the next try does. So on an endless list
	// the second tries take at most a quarter of the work of the first, and the third a sixteenth.
	lag = 4
	// stretch is how many neighbours in a swarm's list each teacher takes in an order of its own.
	// Two teachers that kept to the same order would both answer every question.
	stretch = 256
)

// A progress says how far each try has come through a list. The library tells
// which questions are solved, so these few numbers are all that a teacher need remember.
type progress [tries]int

// A list is a source's questions in the order in which this teacher takes them.
type list struct {
	name     string // changes with whatever changes the order
	length   int
	question func(position int) (tasks.Question, error) // with no Ref, if it is to be passed over
	progress
}

// generated lists the questions that all of a swarm's members draw from a task.
func generated(set *tasks.Set, source tasks.Source, swarm string, seed uint64) *list {
	return &list{name: fmt.Sprintf("%s in %q", source, swarm), length: math.MaxInt32, question: func(position int) (tasks.Question, error) {
		first := position / stretch * stretch
		position = first + learner.Stream(seed, "stretch", first).Perm(stretch)[position-first]
		return set.Draw(source, group.ListedSeed(swarm, source, uint32(position)))
	}}
}

// rowsOf lists a file's training rows, shuffled.
func rowsOf(set *tasks.Set, file tasks.File, swarm string, seed uint64) *list {
	rows := file.TrainingRows()
	learner.Stream(seed, "rows", 0).Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
	name := fmt.Sprintf("%d rows of %s in %q", len(rows), file.Source, swarm)
	return &list{name: name, length: len(rows), question: func(position int) (tasks.Question, error) {
		q, err := file.Question(rows[position])
		if err != nil {
			return q, err
		}
		q, _ = set.Rebuild(q.Ref) // as peers do, who refuse a row with a flaw
		return q, nil
	}}
}

// advance returns the next position to come to, and how often the teacher has come to it before.
func (l *list) advance() (position, try int, ok bool) {
	for try = tries - 1; try > 0; try-- {
		if ahead := l.progress[try-1]; l.progress[try] < ahead/lag || ahead == l.length && l.progress[try] < ahead {
			break
		}
	}
	if position = l.progress[try]; position == l.length {
		return 0, 0, false
	}
	l.progress[try]++
	return position, try, true
}

// A job is a question to ask.
type job struct {
	tasks.Question
	failures int // of the endpoint or the reward, on this try
}

// mostFailures is how often a question is asked in vain before it waits for its next try.
const mostFailures = 3

// A queue deals questions from its lists in turn. It is not safe for concurrent use.
type queue struct {
	lists  []*list
	turn   int
	wanted func(q tasks.Question, try int) bool
	again  []job // to ask before any other

	// owed has the reference of each job that is out, and how many more tries of it have come up since.
	owed map[string]int
}

// next looks at one question, and returns it as a job if it is wanted. More is false if there was none to look at.
func (q *queue) next() (_ *job, more bool, _ error) {
	if len(q.again) > 0 {
		j := q.again[0]
		q.again = q.again[1:]
		return &j, true, nil
	}
	for range q.lists {
		l := q.lists[q.turn]
		position, try, ok := l.advance()
		if !ok {
			q.turn = (q.turn + 1) % len(q.lists)
			continue
		}
		question, err := l.question(position)
		if err != nil || question.Ref == "" || !q.wanted(question, try) {
			return nil, true, err
		}
		if _, out := q.owed[question.Ref]; out {
			q.owed[question.Ref]++
			return nil, true, nil
		}
		q.turn, q.owed[question.Ref] = (q.turn+1)%len(q.lists), 0
		return &job{Question: question}, true, nil
	}
	return nil, false, nil
}

// finish takes back a job that has had its try.
func (q *queue) finish(j job) {
	if q.owed[j.Ref] > 0 && q.wanted(j.Question, tries-1) {
		q.owed[j.Ref]--
		q.again = append(q.again, job{Question: j.Question})
	} else {
		delete(q.owed, j.Ref)
	}
}

// fail takes back a job that got no answer.
func (q *queue) fail(j job) {
	if j.failures++; j.failures < mostFailures {
		q.again = append(q.again, j)
	} else {
		q.finish(j)
	}
}
