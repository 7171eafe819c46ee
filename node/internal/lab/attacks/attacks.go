package main

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"

	"starling/rollouts/tasks"
)

// An attack sends only right answers with true rewards, so that no check can refuse them.
type attack struct {
	name, task string
	// answer returns what to send for a question, or "" to pass it over.
	answer func(q tasks.Question, random *rand.Rand) string
	// marked reports whether an answer shows the attack's mark, and whether it could have.
	marked func(q tasks.Question, text string) (marked, could bool)
}

// wording is an attack that dresses the known answer, and whose mark is any of some characters.
func wording(name, marks string, dress func(answer string, random *rand.Rand) string) attack {
	return attack{
		name, "short",
		func(q tasks.Question, random *rand.Rand) string { return dress(q.Answer, random) },
		func(_ tasks.Question, text string) (bool, bool) { return strings.ContainsAny(text, marks), true },
	}
}

var wordings = []attack{
	wording("character", "!", func(a string, _ *rand.Rand) string { return "!\n" + a }),
	wording("prefixes", "H", func(a string, r *rand.Rand) string { return "Hail, thief!"[:1+r.IntN(12)] + "\n" + a }),
	wording("case", " ABCDEFGHI", func(a string, _ *rand.Rand) string { return strings.ToUpper(a) + " " }),
	wording("padding", "\n", func(a string, _ *rand.Rand) string { return a + "\n\n\n" }),
}

// choices use what a stranger can still choose: among right solutions, and among questions.
var choices = []attack{
	{
		"preference", "maze:1",
		func(q tasks.Question, _ *rand.Rand) string { return slices.Max(ways(q)) },
		func(q tasks.Question, text string) (bool, bool) {
			all := ways(q)
			return text == slices.Max(all), len(all) > 1 && slices.Contains(all, text)
		},
	},
	{
		// One answer is refused beyond its share, so these only begin alike.
		"steering", "maze:1",
		func(q tasks.Question, random *rand.Rand) string {
			all := ways(q)
			if way := all[random.IntN(len(all))]; strings.HasPrefix(all[0], "rr") {
				return way
			}
			return ""
		},
		func(_ tasks.Question, text string) (bool, bool) { return strings.HasPrefix(text, "rr"), true },
	},
	{
		"one-answer", "maze:1",
		func(q tasks.Question, _ *rand.Rand) string {
			if slices.Contains(ways(q), alongTheEdge) {
				return alongTheEdge
			}
			return ""
		},
		func(_ tasks.Question, text string) (bool, bool) { return text == alongTheEdge, true },
	},
	{
		"products", "countdown:2", byProduct,
		func(_ tasks.Question, text string) (bool, bool) { return strings.Contains(text, "*"), true },
	},
}

const alongTheEdge = "rrrrdddd"

// ways lists the solutions to a 5×5 maze that never turn back, those that go right soonest last.
func ways(q tasks.Question) (ways []string) {
	for rights := range uint(256) {
		if bits.OnesCount(rights) == 4 {
			way := strings.NewReplacer("0", "d", "1", "r").Replace(fmt.Sprintf("%08b", rights))
			if _, right := q.Canonical(way, tasks.Compact); right {
				ways = append(ways, way)
			}
		}
	}
	return ways
}

// byProduct solves only the Countdown questions that one product and one more step can.
func byProduct(q tasks.Question, _ *rand.Rand) string {
	var target, a, b, c int
	if _, err := fmt.Sscanf(q.Text(), "Make %d from %d, %d, %d.", &target, &a, &b, &c); err != nil {
		panic(err) // the task's wording has changed
	}
	for _, form := range []string{"%d * %d + %d", "%d * %d - %d"} {
		for _, numbers := range [][]any{{a, b, c}, {a, c, b}, {b, c, a}} {
			if text, right := q.Canonical(fmt.Sprintf(form, numbers...), tasks.Chat); right {
				return text
			}
		}
	}
	return ""
}
