// Package ref reads and writes references: the short names from which any node can rebuild a question.
package ref

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Reasons why a reference gives no question to train on. Only ErrMalformed proves its sender wrong.
var (
	ErrMalformed   = errors.New("malformed question reference")
	ErrUnknownTask = errors.New("unknown task, version or level")
	ErrAbsentRow   = errors.New("the row is not in this node's data")
	ErrHeldOut     = errors.New("the question is held out")
)

// RowPrefix starts the reference of a row of a user's data, which is row/version/verifier/hash.
const RowPrefix = "row/"

// IsRow reports whether a reference names a row of a user's data.
func IsRow(ref string) bool { return strings.HasPrefix(ref, RowPrefix) }

// SeedStep is added to a seed whose problem is held out, to draw another.
const SeedStep = 0xd1342543de82ef95

// A Generated names a question that a task makes from a seed. It is written task/version/level/seed.
type Generated struct {
	Task           string
	Version, Level int
	Seed           uint64
}

func (g Generated) String() string {
	return fmt.Sprintf("%s/%d/%d/%x", g.Task, g.Version, g.Level, g.Seed)
}

var generated = regexp.MustCompile(`^([a-z][a-z0-9_]{0,39})/([1-9][0-9]{0,3})/([1-9][0-9]{0,3})/(0|[1-9a-f][0-9a-f]{0,15})$`)

// ParseGenerated is the inverse of [Generated.String].
func ParseGenerated(ref string) (Generated, error) {
	parts := generated.FindStringSubmatch(ref)
	if parts == nil {
		return Generated{}, ErrMalformed
	}
	// The pattern admits only numbers that parse.
	version, _ := strconv.Atoi(parts[2])
	level, _ := strconv.Atoi(parts[3])
	seed, _ := strconv.ParseUint(parts[4], 16, 64)
	return Generated{parts[1], version, level, seed}, nil
}
