package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"

	"starling/node/internal/cli/internal/terminal"
)

// app is what every command is given: its streams, its log and the flags common to all.
type app struct {
	stdin   io.Reader
	stdout  io.Writer        // results
	stderr  *terminal.Screen // logs and progress
	log     *slog.Logger     // set before a command runs
	level   slog.LevelVar    // the log's
	json    bool             // --json: stdout holds only JSON
	jsonLog bool             // --log-format json: stderr holds only JSON

	started   bool  // the command line was sound, and its command began
	outputErr error // the first failure of printf
}

// printf writes a result. If that fails, so does the command, once it returns.
func (a *app) printf(format string, args ...any) {
	if _, err := fmt.Fprintf(a.stdout, format, args...); err != nil && a.outputErr == nil {
		a.outputErr = err
	}
}

// printJSON writes a result as one line of JSON.
func (a *app) printJSON(result any) error { return terminal.JSON(a.stdout).Encode(result) }

// report writes result under --json, and text otherwise.
func (a *app) report(result any, text string) error {
	if a.json {
		return a.printJSON(result)
	}
	_, err := io.WriteString(a.stdout, terminal.Text(text))
	return err
}

// notef tells the user something that is not a result, whatever the log's level.
func (a *app) notef(format string, args ...any) { a.note(slog.LevelInfo, fmt.Sprintf(format, args...)) }

func (a *app) note(level slog.Level, text string) {
	if a.jsonLog {
		terminal.NewJSONLog(a.stderr, level).Log(context.Background(), level, text)
		return
	}
	_, _ = fmt.Fprintln(a.stderr, terminal.Text(text)) // there is nowhere else to say it
}

// downloads shows the progress of a model's download.
func (a *app) downloads() func(file string, done, total int64) {
	return terminal.Downloads(a.stderr, a.log)
}

// closeInto closes c, for a deferred call. A failure becomes the function's error unless it has one.
func closeInto(err *error, c io.Closer) {
	if closing := c.Close(); *err == nil {
		*err = closing
	}
}

// openInput opens a file to read, or standard input for "-". Call done after use.
func (a *app) openInput(path string) (in io.Reader, done func(), err error) {
	if path == "-" {
		return a.stdin, func() {}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	return file, func() { _ = file.Close() }, nil // only read
}
