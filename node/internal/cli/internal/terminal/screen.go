package terminal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/term"
)

// Screen is a stream of log lines which, on a terminal, keeps a block of live progress below them.
// It is safe for concurrent use.
type Screen struct {
	out  io.Writer
	size func() (width, height int) // nil unless out is a terminal that can move its cursor

	mu    sync.Mutex
	block string
	drawn int // lines of the block now on the terminal
}

// NewScreen returns a screen that writes to out.
func NewScreen(out io.Writer) *Screen {
	s := &Screen{out: out}
	if Is(out) && os.Getenv("TERM") != "dumb" {
		s.size = func() (int, int) { return sizeOf(out.(*os.File)) }
	}
	return s
}

// Is reports whether a reader or writer is a terminal.
func Is(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Live reports whether Show draws anything. If not, progress belongs in the log.
func (s *Screen) Live() bool { return s.size != nil }

// Write prints whole lines above the live block.
func (s *Screen) Write(lines []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.redraw(string(lines)); err != nil {
		return 0, err
	}
	return len(lines), nil
}

// Show replaces the live block. An empty block erases it.
func (s *Screen) Show(block string) {
	if !s.Live() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.block = block
	_ = s.redraw("") // progress that cannot be drawn is no reason to stop
}

// redraw erases the block, prints above, and draws the block again, in one write so as not to flicker.
func (s *Screen) redraw(above string) error {
	var frame strings.Builder
	if s.drawn > 0 {
		fmt.Fprintf(&frame, "\x1b[%dF\x1b[J", s.drawn)
	}
	frame.WriteString(above)
	s.drawn = 0
	if s.block != "" {
		// A line that wrapped or scrolled away could not be erased.
		width, height := s.size()
		for line := range strings.Lines(s.block) {
			if s.drawn == height-1 {
				break
			}
			frame.WriteString(Clip(strings.TrimSuffix(line, "\n"), width-1) + "\n")
			s.drawn++
		}
	}
	_, err := io.WriteString(s.out, frame.String())
	return err
}

func sizeOf(terminal *os.File) (width, height int) {
	width, height, err := term.GetSize(int(terminal.Fd()))
	if err != nil || width == 0 || height == 0 {
		return 80, 24
	}
	return width, height
}
