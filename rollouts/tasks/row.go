package tasks

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"regexp"
	"strings"

	"starling/rollouts/tasks/internal/dataset"
	"starling/rollouts/tasks/ref"
)

// A row's reference is row/version/verifier/hash.
const rowVersion = "1"

var rowRef = regexp.MustCompile(`^` + ref.RowPrefix + `([1-9][0-9]{0,3})/([a-z]{1,16})/([0-9a-f]{40})$`)

// A rowID is the hash of a row's canonical prompt, answer and verifier. Nodes of every
// version share rows by it, so it never changes for a file that an earlier one read rightly.
type rowID [20]byte

// anyOf is the verifier that the reference of a row with several answers names.
const anyOf = "any"

func kindOf(row *dataset.Row) dataset.Verifier {
	if len(row.Aliases) > 0 {
		return anyOf
	}
	return row.Verifier
}

func idOf(row *dataset.Row) rowID {
	var encoded []byte
	add := func(text string) { encoded = append(binary.AppendUvarint(encoded, uint64(len(text))), text...) }
	add("starling row " + rowVersion)
	add(string(kindOf(row)))
	if row.IsJSON { // version 1 takes it for no answer
		add("")
	} else {
		add(row.Answer)
	}
	for _, turn := range row.Turns {
		add(turn.Role)
		add(turn.Content)
	}
	for _, alias := range row.Aliases {
		add(alias)
	}
	if row.Tools != "" {
		add(row.Tools)
	}
	sum := sha256.Sum256(encoded)
	return rowID(sum[:len(rowID{})])
}

func refOf(row *dataset.Row) string {
	id := idOf(row)
	return ref.RowPrefix + rowVersion + "/" + string(kindOf(row)) + "/" + hex.EncodeToString(id[:])
}

func parseRowRef(reference string) (verifier dataset.Verifier, id rowID, err error) {
	parts := rowRef.FindStringSubmatch(reference)
	if parts == nil {
		return "", id, ref.ErrMalformed
	}
	if parts[1] != rowVersion {
		return "", id, ref.ErrUnknownTask
	}
	_, err = hex.Decode(id[:], []byte(parts[3]))
	return dataset.Verifier(parts[2]), id, err
}

// problemsOf returns what a row asks, whatever its instruction, answer, letter case or spacing.
// The first decides its split. If context or options were added to the prompt, that one is
// without them, so that a row is in the same split for a node that never showed them.
func problemsOf(row *dataset.Row) []string {
	var words []string
	for _, turn := range row.Turns {
		if turn.Role != "system" {
			words = append(words, strings.Fields(strings.ToLower(turn.Content))...)
		}
	}
	if row.Stem == "" {
		return []string{strings.Join(words, " ")}
	}
	return []string{strings.Join(strings.Fields(strings.ToLower(row.Stem)), " "), strings.Join(words, " ")}
}
