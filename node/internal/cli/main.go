// Package cli is the starling command: flags in, text out.
package cli

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"

	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/settings"
	"starling/rollouts/tasks/ref"
)

const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

// Main carries out the process's command line, and exits.
func Main() {
	os.Exit(run(signalContext(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// run carries out one command line and returns its exit status.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: terminal.NewScreen(stderr)}
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // given nil, cobra would read os.Args
	err := root.ExecuteContext(ctx)
	a.stderr.Show("")
	if err == nil {
		err = a.outputErr
	}
	if err == nil {
		return exitDone
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	a.note(slog.LevelError, "starling: "+err.Error())
	if !a.started || errors.Is(err, settings.ErrInvalid) || errors.Is(err, ref.ErrUnknownTask) {
		return exitUsage
	}
	return exitFailed
}

// usagef is fmt.Errorf for a mistake in how a command was called, which ends in exit status 2.
func usagef(format string, args ...any) error { return settings.Invalidf(format, args...) }
