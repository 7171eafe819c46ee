package tasks

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"starling/rollouts/tasks/internal/dataset"
)

// Of a file of test questions, others get a header and then a hash a line, in hexadecimal.
// That is enough to know a question again, and so never to train on it.
const (
	heldOutHeader    = "starling held-out prompts 1\n"
	maxHeldOutHashes = 2_000_000
)

var errManyHeldOut = fmt.Errorf("it has more than the limit of %d held-out prompts that a swarm can share", maxHeldOutHashes)

// WriteCopy writes what another node needs of the file, and says in words what that is. Given in the file's
// place, the copy yields the same questions with the same references. Unused columns are not in it, and
// neither is the text of any question in EvalData: a copy of such a file only keeps its questions out of training.
func (f File) WriteCopy(w io.Writer) (holds string, err error) {
	if f.file.use == Test {
		return fmt.Sprintf("hashes of %d prompts, and no text", f.Rows), f.writeHashes(w)
	}
	rows, err := f.file.WriteCopy(w, func(p dataset.Problems) bool {
		split, reserved := f.data.split(p)
		return !reserved || split != Test
	})
	if f.file.Verifier == dataset.Command {
		return fmt.Sprintf("%d rows with all their columns, since the reward may read any: %.40q", rows, f.Columns), err
	}
	return fmt.Sprintf("the prompts (%s) and answers (%s) of %d rows, and no unused column", f.Prompt, f.Answer, rows), err
}

func (f File) writeHashes(w io.Writer) error {
	var hashes []uint64
	for _, key := range f.file.Keys {
		hashes = append(hashes, key.Problems.Bare, key.Problems.Full)
	}
	slices.Sort(hashes)
	if hashes = slices.Compact(hashes); len(hashes) > maxHeldOutHashes {
		return errManyHeldOut
	}
	out := bufio.NewWriter(w)
	_, _ = out.WriteString(heldOutHeader) // Flush reports any failure
	for _, hash := range hashes {
		_, _ = fmt.Fprintf(out, "%016x\n", hash)
	}
	return out.Flush()
}

// reserveHashes holds out the prompts in a copy of an EvalData file. It reports false for any other file.
func (d *data) reserveHashes(path string) (isCopy bool, err error) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a look into a pipe would take its bytes
		return false, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return false, nil // reading it as a table says why
	}
	defer func() { _ = file.Close() }()
	header := make([]byte, len(heldOutHeader))
	if _, _ = io.ReadFull(file, header); string(header) != heldOutHeader {
		return false, nil
	}
	lines := bufio.NewScanner(file)
	for count := 1; lines.Scan(); count++ {
		hash, err := strconv.ParseUint(lines.Text(), 16, 64)
		if err != nil {
			return true, fmt.Errorf("line %d is not a prompt's hash", count+1)
		} else if count > maxHeldOutHashes {
			return true, errManyHeldOut
		}
		d.reserved[hash] = Test
	}
	return true, lines.Err()
}
