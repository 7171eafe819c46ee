package cli

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"
)

// signalContext ends at the first signal, which asks for a clean stop. A later one has its usual effect.
func signalContext() context.Context {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	// Wrappers such as timeout(1) send one request as two signals, so the second must come later to count.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	return ctx
}

// outliveLog keeps a closed pipe from ending the process. In `starling node 2>&1 | tee log`, Ctrl-C
// ends tee first, and the node still has a checkpoint to write.
func outliveLog() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// abortOnCrash ends a crash with SIGABRT. Go would exit with status 2, which
// tells a service manager that the usage was wrong and a restart cannot help.
func abortOnCrash() { debug.SetTraceback("crash") }
