package builtin

import (
	"slices"
	"strings"

	"starling/rollouts/tasks/internal/verify"
)

const (
	sameRule = "Apply the same rule to each row."
	findRule = "Find the rule that changes each row, and apply it to the last."
)

var arc1D = Task{
	Name: "arc_1d", Version: 1, Summary: "Infer a rule on rows of cells from three examples.",
	Levels: []Level{
		direct("4 or 5 cells; recolour or shift", sameRule, 0, 8, arcDialogue(4, 5, simpleRules)),
		direct("6 to 9 cells; every rule", sameRule, 0, 14, arcDialogue(6, 9, arcRules)),
		reasoned("10 to 15 cells", findRule, 384, arcListing(10, 15)),
		reasoned("10 to 30 cells"+gymDefault, findRule, 512, arcListing(10, 30)),
		reasoned("30 to 60 cells", findRule, 1024, arcListing(30, 60)),
	},
}

// arcDialogue shows the examples as earlier turns, which a small model follows best.
func arcDialogue(smallest, largest int, rules [][]arcRule) func(*random) Problem {
	return func(r *random) Problem {
		p := arcProblem(r, r.between(smallest, largest), rules, "")
		p.Compact = listPairs(p.Lead, ">", " ") + p.Text + ">"
		return p
	}
}

// arcListing shows the examples within the question.
func arcListing(smallest, largest int) func(*random) Problem {
	return func(r *random) Problem {
		p := arcProblem(r, r.between(smallest, largest), arcRules, " ")
		p.Lead, p.Text = nil, listPairs(p.Lead, " -> ", "\n")+p.Text+" ->"
		return p
	}
}

func listPairs(rows []string, arrow, end string) (text string) {
	for pair := range slices.Chunk(rows, 2) {
		text += strings.Join(pair, arrow) + end
	}
	return text
}

func arcProblem(r *random, size int, rules [][]arcRule, gap string) Problem {
	for {
		rule := pick(r, pick(r, rules...)...)
		examples, test := []row{rule.draw(r, size), rule.draw(r, size), rule.draw(r, size)}, rule.draw(r, size)
		if !fair(rule, examples, test) {
			continue
		}
		answer := writeCells(rule.apply(test), size, gap)
		p := Problem{Key: rule.name + " " + writeCells(test, size, ""), Text: writeCells(test, size, gap), Answer: answer, Verifier: verify.Cells(answer)}
		for _, example := range examples {
			p.Lead = append(p.Lead, writeCells(example, size, gap), writeCells(rule.apply(example), size, gap))
		}
		return p
	}
}

// fair reports whether the answer is no copy of a row in the question, and every
// rule that explains the examples agrees on it.
func fair(rule arcRule, examples []row, test row) bool {
	answer := rule.apply(test)
	if slices.Equal(answer, test) {
		return false
	}
	for _, example := range examples {
		if output := rule.apply(example); slices.Equal(example, output) || slices.Equal(answer, example) || slices.Equal(answer, output) {
			return false
		}
	}
	for _, family := range arcRules {
		for _, rival := range family {
			refuted := slices.ContainsFunc(examples, func(e row) bool { return !slices.Equal(rival.apply(e), rule.apply(e)) })
			if !refuted && !slices.Equal(rival.apply(test), answer) {
				return false
			}
		}
	}
	return true
}

func colour(r *random) int { return r.between(1, 9) }

// oneBlock draws a run of one colour that leaves as much room again to its right.
func oneBlock(r *random, size int) row {
	length := r.between(1, size/2)
	start := r.between(0, size-2*length)
	return make(row, size).paint(block{start, start + length}, colour(r))
}

// wideBlock draws a run of one colour with an inside.
func wideBlock(r *random, size int) row {
	length := r.between(3, size-1)
	start := r.between(0, size-length)
	return make(row, size).paint(block{start, start + length}, colour(r))
}

func scattered(r *random, size int) row {
	cells := make(row, size)
	for i := range cells {
		if r.chance(50) {
			cells[i] = colour(r)
		}
	}
	return cells
}

func twoDots(r *random, size int) row {
	cells, left := make(row, size), r.between(0, size-3)
	cells[left] = colour(r)
	cells[r.between(left+2, size-1)] = cells[left]
	return cells
}

// blockAndDot draws a block and, some way to its right, a dot of colour 1.
func blockAndDot(r *random, size int) row {
	length := r.between(2, size/2)
	start := r.between(0, size-length-2)
	cells := make(row, size).paint(block{start, start + length}, r.between(2, 9))
	cells[r.between(start+length+1, size-1)] = 1
	return cells
}

// unevenBlocks draws blocks of one colour, of which one is the longest.
func unevenBlocks(r *random, size int) row {
	longest := r.between(2, max(2, size/3))
	start, c := r.between(0, size-longest), r.between(2, 9)
	cells := make(row, size).paint(block{start, start + longest}, c)
	for at := r.between(0, 1); at < size; at += r.between(1, 3) {
		other := block{at, min(size, at+r.between(1, longest-1))}
		if other.end < start || other.start > start+longest {
			cells.paint(other, c)
		}
		at = other.end
	}
	return cells
}
