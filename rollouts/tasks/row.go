package tasks

import (
	"encoding/hex"
	"regexp"

	"starling/rollouts/tasks/internal/dataset"
	"starling/rollouts/tasks/ref"
)

// A row's reference is row/version/verifier/hash.
var rowRef = regexp.MustCompile(`^` + ref.RowPrefix + `([1-9][0-9]{0,3})/([a-z]{1,16})/([0-9a-f]{40})$`)

func refOf(row *dataset.Row) string {
	id := row.ID()
	return ref.RowPrefix + dataset.IDVersion + "/" + string(row.Kind()) + "/" + hex.EncodeToString(id[:])
}

func parseRowRef(reference string) (verifier dataset.Verifier, id dataset.ID, err error) {
	parts := rowRef.FindStringSubmatch(reference)
	if parts == nil {
		return "", id, ref.ErrMalformed
	}
	if parts[1] != dataset.IDVersion {
		return "", id, ref.ErrUnknownTask
	}
	_, err = hex.Decode(id[:], []byte(parts[3]))
	return dataset.Verifier(parts[2]), id, err
}
