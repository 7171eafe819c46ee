package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"starling/node/internal/cli/internal/terminal"
)

// An answerLine is a line of --answers. A completion that the reward skipped or failed on has a null reward.
type answerLine struct {
	Model      string   `json:"model"`
	Task       string   `json:"task"`
	Question   string   `json:"question"`
	Answer     string   `json:"answer"`
	Completion string   `json:"completion"`
	Extracted  string   `json:"extracted"`
	Reward     *float64 `json:"reward"`
}

// An answerFile takes the lines of --answers. It is opened first, so that a bad path costs no evaluation.
type answerFile struct {
	lines   *bufio.Writer
	keep    func() error
	discard func() error // does nothing after keep
}

// openAnswers writes through a pipe, a device or a link, and replaces a plain file only once the new one is whole.
func (a *app) openAnswers(path string) (*answerFile, error) {
	target, err := os.Stat(path)
	switch {
	case err != nil: // creating it says what is wrong, if anything is
	case isStream(a.stdout, target): // opened again, it would write over the report
		nothing := func() error { return nil }
		return &answerFile{bufio.NewWriter(a.stdout), nothing, nothing}, nil
	case target.Mode().IsRegular() && target.Size() > 0 && !holdsAnswers(path):
		return nil, fmt.Errorf("%s holds something other than earlier answers, and would be replaced: name a new file", path)
	}
	if entry, err := os.Lstat(path); err == nil && !entry.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return nil, err
		}
		return &answerFile{bufio.NewWriter(file), file.Close, file.Close}, nil
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o600))
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, err)
	}
	return &answerFile{bufio.NewWriter(file), file.CloseAtomicallyReplace, file.Cleanup}, nil
}

func isStream(stream io.Writer, target os.FileInfo) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && os.SameFile(info, target)
}

// holdsAnswers tells an earlier --answers from the user's own answer key, which the flag's name may seem to ask for.
func holdsAnswers(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	var first answerLine
	decoder := json.NewDecoder(io.LimitReader(file, 16<<20))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&first) == nil && first.Model != "" && first.Task != ""
}

func (f *answerFile) add(line answerLine) {
	encoder := terminal.JSON(f.lines)
	_ = encoder.Encode(line) // finish reports a failed write, and a reward that is not finite has an Err
}

func (f *answerFile) finish() error {
	if err := f.lines.Flush(); err != nil {
		return err
	}
	return f.keep()
}
