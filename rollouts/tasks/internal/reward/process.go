package reward

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	maxReply = 64 << 10
	grace    = time.Second // for a program to exit once its input has ended
)

var errExited = errors.New("it exited")

// A process is one run of the program.
type process struct {
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	replies chan []byte // closed when the output ends
	readErr error       // why, if not by the end of the file
	stderr  *errorStream
	stop    func() // kills the process group and waits; may be called again
}

func start(line string, log *slog.Logger) (*process, error) {
	p := &process{cmd: exec.Command("/bin/sh", "-c", line), replies: make(chan []byte, 1), stderr: &errorStream{log: log}}
	p.cmd.Env = append(p.cmd.Environ(), "PYTHONUNBUFFERED=1")
	p.cmd.Stderr = p.stderr
	p.cmd.WaitDelay = grace
	// A group of its own lets us end its children too, and keeps Ctrl-C from it.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, inErr := p.cmd.StdinPipe()
	stdout, outErr := p.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	p.stdin, p.stop = stdin, sync.OnceFunc(p.kill)
	go p.readReplies(stdout)
	return p, nil
}

func (p *process) readReplies(stdout io.Reader) {
	defer close(p.replies)
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, maxReply)
	for lines.Scan() {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			p.replies <- bytes.Clone(line)
		}
	}
	p.readErr = lines.Err()
}

// exchange writes a request and waits for one line. After an error, stop the process.
func (p *process) exchange(ctx context.Context, request []byte) ([]byte, error) {
	if len(p.replies) > 0 {
		return nil, fmt.Errorf("it wrote %.80q unasked; write one line for each request", <-p.replies)
	}
	// A program that does not read would block the write. If it fails, the output ends too.
	go func() { _, _ = p.stdin.Write(request) }()
	select {
	case reply, ok := <-p.replies:
		if ok {
			return reply, nil
		}
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if errors.Is(p.readErr, bufio.ErrTooLong) {
		return nil, fmt.Errorf("it wrote a line of more than %d KiB", maxReply>>10)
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
	// Errors here only say that it had ended already, or how it ended.
	_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL)
	_ = p.cmd.Wait()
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
