package reward

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	maxReply = 1 << 20
	grace    = time.Second // for a program to exit once its input has ended
)

var errExited = errors.New("it exited")

// A process is one run of the program.
type process struct {
	cmd     *exec.Cmd
	guard   *exec.Cmd // leads its process group
	stdin   io.WriteCloser
	replies chan []byte // closed when the output ends
	readErr error       // why, if not by the end of the file
	stderr  *errorStream
	stop    func() // kills the process group and waits; may be called again
}

func start(c Config) (*process, error) {
	if _, err := os.Stat(cmp.Or(c.Dir, ".")); err != nil { // exec would blame the shell
		return nil, fmt.Errorf("the folder that it runs in is gone (%w); give the command again from its folder", err)
	}
	guard, lifeline, err := startGuard()
	if err != nil {
		return nil, err
	}
	p := &process{
		cmd: exec.Command(c.Args[0], c.Args[1:]...), guard: guard,
		replies: make(chan []byte, 1), stderr: &errorStream{log: c.Log},
	}
	p.cmd.Dir, p.cmd.Stderr, p.cmd.WaitDelay = c.Dir, p.stderr, grace
	p.cmd.Env = append(p.cmd.Environ(), "PYTHONUNBUFFERED=1")
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.Process.Pid}
	stdin, inErr := p.cmd.StdinPipe()
	stdout, outErr := p.cmd.StdoutPipe()
	if err = errors.Join(inErr, outErr); err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		killGroup(guard)
		return nil, err
	}
	_, _ = fmt.Fprintln(lifeline, p.cmd.Process.Pid) // fails only if the program has killed its guard
	p.stdin, p.stop = stdin, sync.OnceFunc(p.kill)
	go p.readReplies(stdout)
	return p, nil
}

// startGuard starts the leader of a new process group, for the program to join.
// A group lets us end the program's children too, and keeps Ctrl-C from it. The
// guard waits on a pipe that only we hold, and kills its group when that closes:
// so nothing is left running even if we are killed. Write the program's id to
// the pipe, in case it makes a group of its own.
func startGuard() (guard *exec.Cmd, lifeline io.Writer, err error) {
	guard = exec.Command("/bin/sh", "-c", "trap '' HUP INT TERM; echo; read id; read _; kill -s KILL -- ${id:+-$id} 0")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	lifeline, inErr := guard.StdinPipe() // guard keeps it open until Wait
	ready, outErr := guard.StdoutPipe()
	if err = errors.Join(inErr, outErr); err == nil {
		err = guard.Start()
	}
	if err == nil {
		_, _ = ready.Read(make([]byte, 1)) // from now on it outlives a program that signals its own group
	}
	return guard, lifeline, err
}

func killGroup(guard *exec.Cmd) {
	// Errors here only say that it had ended already, or how it ended.
	_ = syscall.Kill(-guard.Process.Pid, syscall.SIGKILL)
	_ = guard.Wait()
}

func (p *process) readReplies(stdout io.Reader) {
	defer close(p.replies)
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxReply+len("\n"))
	for lines.Scan() {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			p.replies <- bytes.Clone(line)
		}
	}
	p.readErr = lines.Err()
}

// send writes requests, when all earlier ones have been answered. After an error, stop the process.
func (p *process) send(requests []byte) error {
	if len(p.replies) > 0 {
		return fmt.Errorf("it wrote %.80q unasked; write one line for each request", <-p.replies)
	}
	// A program that does not read would block the write. If it fails, the output ends too.
	go func() { _, _ = p.stdin.Write(requests) }()
	return nil
}

// receive waits for one line. After an error, stop the process.
func (p *process) receive(ctx context.Context) ([]byte, error) {
	select {
	case reply, ok := <-p.replies:
		if ok {
			return reply, nil
		}
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if errors.Is(p.readErr, bufio.ErrTooLong) {
		return nil, fmt.Errorf("it wrote a line of more than %d MiB", maxReply>>20)
	}
	p.stop()
	return nil, fmt.Errorf("%w (%s)%s", errExited, p.cmd.ProcessState, p.stderr.lastWords())
}

// finish ends the program's input, and gives it a moment to exit by itself.
func (p *process) finish() {
	_ = p.stdin.Close() // it is killed in any case
	select {
	case <-p.replies:
	case <-time.After(grace):
	}
	p.stop()
}

func (p *process) kill() {
	// A program that has left the group, as timeout(1) does, leads one of its own.
	_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
	killGroup(p.guard)
	_ = p.cmd.Wait() // receive reports how it ended
	for range p.replies {
	}
}

// errorStream logs the program's standard error and keeps its end.
type errorStream struct {
	log  *slog.Logger
	tail []byte
}

func (s *errorStream) Write(text []byte) (int, error) {
	const kept = 1024
	s.log.Debug("reward command", "stderr", string(text))
	s.tail = append(s.tail, text...)
	s.tail = s.tail[max(0, len(s.tail)-kept):]
	return len(text), nil
}

// lastWords may be called only once the process has been waited for.
func (s *errorStream) lastWords() string {
	text := strings.TrimSpace(string(s.tail))
	if text == "" {
		return ""
	}
	return fmt.Sprintf(" saying %q", text[strings.LastIndexByte(text, '\n')+1:])
}
