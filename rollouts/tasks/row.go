package tasks

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"regexp"
	"strings"

	"starling/rollouts/tasks/internal/dataset"
)

// A row's reference is row/version/verifier/hash.
const (
	rowPrefix  = "row/"
	rowVersion = "1"
)

var rowRef = regexp.MustCompile(`^` + rowPrefix + `([1-9][0-9]{0,3})/([a-z]{1,16})/([0-9a-f]{40})$`)

// A rowID is the hash of a row's canonical prompt, answer and verifier.
type rowID [20]byte

func idOf(row *dataset.Row) rowID {
	var encoded []byte
	add := func(text string) { encoded = append(binary.AppendUvarint(encoded, uint64(len(text))), text...) }
	add("starling row " + rowVersion)
	add(string(row.Verifier))
	add(row.Answer)
	for _, turn := range row.Turns {
		add(turn.Role)
		add(turn.Content)
	}
	sum := sha256.Sum256(encoded)
	return rowID(sum[:len(rowID{})])
}

func refOf(row *dataset.Row) string {
	id := idOf(row)
	return rowPrefix + rowVersion + "/" + string(row.Verifier) + "/" + hex.EncodeToString(id[:])
}

func parseRowRef(ref string) (verifier dataset.Verifier, id rowID, err error) {
	parts := rowRef.FindStringSubmatch(ref)
	if parts == nil {
		return "", id, ErrBadRef
	}
	if parts[1] != rowVersion {
		return "", id, ErrUnknownTask
	}
	_, err = hex.Decode(id[:], []byte(parts[3]))
	return dataset.Verifier(parts[2]), id, err
}

// problemOf is what a row asks, whatever its instruction, answer, letter case or spacing.
func problemOf(row *dataset.Row) string {
	var words []string
	for _, turn := range row.Turns {
		if turn.Role != "system" {
			words = append(words, strings.Fields(strings.ToLower(turn.Content))...)
		}
	}
	return strings.Join(words, " ")
}

func messagesOf(turns []dataset.Turn) []Message {
	messages := make([]Message, len(turns))
	for i, turn := range turns {
		messages[i] = Message(turn)
	}
	return messages
}
