package builtin

import (
	"fmt"
	"slices"
)

// A row is a line of cells: 0 is empty, 1 to 9 are colours.
type row []int

// A block is a run of filled cells, from start up to but not including end.
type block struct{ start, end int }

func (b block) length() int { return b.end - b.start }

// An arcRule changes a row. apply takes any row and leaves it untouched; draw
// makes one on which the rule shows.
type arcRule struct {
	name  string
	apply func(row) row
	draw  func(r *random, size int) row
}

// Rules come in families, which are drawn equally often.
var (
	simpleRules = [][]arcRule{recolourRules(), eitherWay(shiftRule(1))}
	arcRules    = append(slices.Clone(simpleRules),
		slices.Concat(eitherWay(shiftRule(2)), eitherWay(shiftRule(3))),
		eitherWay(arcRule{"fall", fall, scattered}),
		eitherWay(arcRule{"fall one step", fallOneStep, scattered}),
		eitherWay(arcRule{"count", tally, scattered}),
		eitherWay(arcRule{"jump", jumpOwnLength, oneBlock}),
		eitherWay(arcRule{"slide to dot", slideToDot, blockAndDot}),
		eitherWay(arcRule{"grow to dot", growToDot, blockAndDot}),
		[]arcRule{{"mirror", mirror, scattered}},
		[]arcRule{{"fill", fillBetween, twoDots}},
		[]arcRule{{"hollow", hollow, wideBlock}},
		[]arcRule{{"keep longest", keepLongest, unevenBlocks}},
		[]arcRule{{"mark longest", markLongest, unevenBlocks}},
	)
)

// eitherWay returns a rule and its mirror image.
func eitherWay(rule arcRule) []arcRule {
	return []arcRule{rule, {
		name:  rule.name + ", mirrored",
		apply: func(cells row) row { return mirror(rule.apply(mirror(cells))) },
		draw:  func(r *random, size int) row { return mirror(rule.draw(r, size)) },
	}}
}

func recolourRules() (rules []arcRule) {
	for c := 1; c <= 9; c++ {
		rules = append(rules, arcRule{fmt.Sprint("recolour ", c), func(cells row) row {
			out := make(row, len(cells))
			for _, b := range cells.blocks() {
				out.paint(b, c)
			}
			return out
		}, wideOrNarrowBlock})
	}
	return rules
}

func wideOrNarrowBlock(r *random, size int) row { return pick(r, oneBlock, wideBlock)(r, size) }

// shiftRule moves every cell n places right, wrapping around.
func shiftRule(n int) arcRule {
	return arcRule{fmt.Sprint("shift ", n), func(cells row) row {
		return slices.Concat(cells[len(cells)-n:], cells[:len(cells)-n])
	}, oneBlock}
}

func mirror(cells row) row {
	out := slices.Clone(cells)
	slices.Reverse(out)
	return out
}

// fall packs the filled cells to the left.
func fall(cells row) row {
	out := make(row, len(cells))
	copy(out, cells.filled())
	return out
}

// fallOneStep moves each filled cell one place left, if that is or has become empty.
func fallOneStep(cells row) row {
	out := slices.Clone(cells)
	for i := 1; i < len(out); i++ {
		if out[i-1] == 0 {
			out[i-1], out[i] = out[i], 0
		}
	}
	return out
}

// tally writes a 1 for each filled cell, from the left.
func tally(cells row) row { return make(row, len(cells)).paint(block{0, len(cells.filled())}, 1) }

func jumpOwnLength(cells row) row { return shiftRule(cells.longest().length()).apply(cells) }

// slideToDot moves the first block right until it touches the second.
func slideToDot(cells row) row {
	out := slices.Clone(cells)
	if b := cells.blocks(); len(b) > 1 {
		out.paint(b[0], 0).paint(block{b[1].start - b[0].length(), b[1].start}, cells[b[0].start])
	}
	return out
}

// growToDot stretches the first block right until it touches the second.
func growToDot(cells row) row {
	out := slices.Clone(cells)
	if b := cells.blocks(); len(b) > 1 {
		out.paint(block{b[0].end, b[1].start}, cells[b[0].start])
	}
	return out
}

// fillBetween paints from the first filled cell to the last.
func fillBetween(cells row) row {
	out := slices.Clone(cells)
	if b := cells.blocks(); len(b) > 0 {
		out.paint(block{b[0].start, b[len(b)-1].end}, cells[b[0].start])
	}
	return out
}

// hollow empties each block but for its ends.
func hollow(cells row) row {
	out := slices.Clone(cells)
	for _, b := range cells.blocks() {
		out.paint(block{b.start + 1, b.end - 1}, 0)
	}
	return out
}

func keepLongest(cells row) row {
	b := cells.longest()
	return make(row, len(cells)).paint(b, cells[b.start])
}

func markLongest(cells row) row { return slices.Clone(cells).paint(cells.longest(), 1) }

func (cells row) paint(b block, colour int) row {
	for i := b.start; i < b.end; i++ {
		cells[i] = colour
	}
	return cells
}

func (cells row) filled() row {
	return slices.DeleteFunc(slices.Clone(cells), func(cell int) bool { return cell == 0 })
}

func (cells row) blocks() (blocks []block) {
	for i, cell := range cells {
		switch {
		case cell == 0:
		case i > 0 && cells[i-1] != 0:
			blocks[len(blocks)-1].end++
		default:
			blocks = append(blocks, block{i, i + 1})
		}
	}
	return blocks
}

func (cells row) longest() (longest block) {
	for _, b := range cells.blocks() {
		if b.length() > longest.length() {
			longest = b
		}
	}
	return longest
}
