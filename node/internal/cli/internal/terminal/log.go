package terminal

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"
)

// NewLog returns a log for people: the time, the message, then key=value pairs, always on one line.
func NewLog(out io.Writer, level slog.Leveler) *slog.Logger {
	sink := &logSink{out: out}
	pairs := slog.NewTextHandler(&sink.pairs, &slog.HandlerOptions{Level: level, ReplaceAttr: shorten})
	return slog.New(lineHandler{pairs, sink})
}

// NewJSONLog returns a log for programs, with one JSON object a line.
func NewJSONLog(out io.Writer, level slog.Leveler) *slog.Logger {
	return slog.New(slog.NewJSONHandler(jsonWriter{out}, &slog.HandlerOptions{Level: level}))
}

// lineHandler leaves the pairs, and their quoting, to slog's text handler.
type lineHandler struct {
	slog.Handler
	sink *logSink
}

type logSink struct {
	mu    sync.Mutex
	pairs bytes.Buffer
	out   io.Writer
}

func (h lineHandler) Handle(ctx context.Context, r slog.Record) error {
	h.sink.mu.Lock()
	defer h.sink.mu.Unlock()
	h.sink.pairs.Reset()
	if err := h.Handler.Handle(ctx, r); err != nil {
		return err
	}
	line := fmt.Sprintf("%s %-5s %s  %s", r.Time.Format(time.TimeOnly), r.Level, Line(r.Message), &h.sink.pairs)
	_, err := io.WriteString(h.sink.out, strings.TrimRight(line, " \n")+"\n")
	return err
}

func (h lineHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return lineHandler{h.Handler.WithAttrs(attrs), h.sink}
}

func (h lineHandler) WithGroup(name string) slog.Handler {
	return lineHandler{h.Handler.WithGroup(name), h.sink}
}

// shorten drops what Handle writes itself, and rounds numbers to what a reader wants.
func shorten(groups []string, attr slog.Attr) slog.Attr {
	if len(groups) == 0 && (attr.Key == slog.TimeKey || attr.Key == slog.LevelKey || attr.Key == slog.MessageKey) {
		return slog.Attr{}
	}
	switch attr.Value.Kind() {
	case slog.KindFloat64:
		return slog.String(attr.Key, strconv.FormatFloat(attr.Value.Float64(), 'g', 4, 64))
	case slog.KindDuration:
		return slog.String(attr.Key, Duration(attr.Value.Duration()))
	}
	return attr
}

// JSON returns an encoder that writes a value a line, with text as it is but for what a terminal would obey.
func JSON(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(jsonWriter{out})
	encoder.SetEscapeHTML(false)
	return encoder
}

// A jsonWriter takes whole values. It escapes the control characters that JSON allows
// in a string but a terminal would obey. The decoded values stay the same.
type jsonWriter struct{ out io.Writer }

func (w jsonWriter) Write(value []byte) (int, error) {
	safe := make([]byte, 0, len(value))
	for _, r := range string(value) {
		if r >= 0x7f && isControl(r) {
			safe = fmt.Appendf(safe, `\u%04x`, r)
		} else {
			safe = append(safe, string(r)...)
		}
	}
	if _, err := w.out.Write(safe); err != nil {
		return 0, err
	}
	return len(value), nil
}
