package teach

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"starling/node/internal/group"
	"starling/rollouts/tasks"
)

// numbered is a queue of one list, in which nothing is ever solved.
func numbered(length int) *queue {
	question := func(position int) (tasks.Question, error) { return tasks.Question{Ref: fmt.Sprint(position)}, nil }
	return &queue{lists: []*list{{length: length, question: question}}, wanted: func(tasks.Question, int) bool { return true }, owed: map[string]int{}}
}

func TestRetriesTakeLessAndLessOfAnEndlessList(t *testing.T) {
	q := numbered(math.MaxInt32)
	for range 64 + 16 + 4 + 1 {
		j, _, _ := q.next()
		q.finish(*j)
	}
	if got := q.lists[0].progress; got != (progress{64, 16, 4, 1}) {
		t.Errorf("the tries have come to %v", got)
	}
}

func TestAFileEndsWhenEachRowHasHadItsTries(t *testing.T) {
	for _, atOnce := range []int{1, 8} { // the second has every row out while its later tries come up
		q, asked := numbered(3), map[string]int{}
		for idle := false; !idle; {
			var out []job
			for more := true; more && len(out) < atOnce; {
				var j *job
				if j, more, _ = q.next(); j != nil {
					out, asked[j.Ref] = append(out, *j), asked[j.Ref]+1
				}
			}
			for _, j := range out {
				q.finish(j)
			}
			idle = len(out) == 0
		}
		if len(asked) != 3 || asked["0"] != tries || asked["2"] != tries {
			t.Errorf("with %d at once, the rows were asked %v times", atOnce, asked)
		}
	}
}

func TestAQuestionThatKeepsFailingHoldsUpNoOther(t *testing.T) {
	q := numbered(100)
	var asked []string
	for range mostFailures + 1 {
		j, _, _ := q.next()
		asked = append(asked, j.Ref)
		q.fail(*j)
	}
	if !slices.Equal(asked, []string{"0", "0", "0", "1"}) {
		t.Error(asked)
	}
}

func TestTeachersTakeTheSameStretchOfTheSwarmsListInOrdersOfTheirOwn(t *testing.T) {
	set, err := tasks.Open(t.Context(), tasks.Config{Tasks: []string{"add:3"}})
	if err != nil {
		t.Fatal(err)
	}
	var orders [2][]int
	for seed := range orders {
		l := generated(set, set.Sources()[0], "lab", uint64(seed))
		for i := range stretch {
			q, _ := l.question(stretch + i)
			position, _ := group.ListedAt("lab", q.Ref)
			orders[seed] = append(orders[seed], int(position))
		}
		if sorted := slices.Compact(slices.Sorted(slices.Values(orders[seed]))); len(sorted) != stretch || sorted[0] != stretch || sorted[stretch-1] != 2*stretch-1 {
			t.Errorf("the second stretch has the positions %v", sorted)
		}
	}
	if slices.Equal(orders[0], orders[1]) {
		t.Error("two teachers have one order")
	}
}
