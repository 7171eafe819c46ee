package terminal

import (
	"encoding/json"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

// hostile clears the screen, sets the title, forges a line, and reverses what follows.
const hostile = "a\x1b[2J\x1b]0;title\a\r\nforged\t\u009b31m\u202e\u2028\x7f"

func TestText(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Text("naïve 数学 👩‍🔬 \\n\n\tend"), "naïve 数学 👩‍🔬 \\n\n\tend"},
		{Text("cut \xe6\x95"), `cut \xe6\x95`},
		{Line(hostile), `a\x1b[2J\x1b]0;title\a\r\nforged\t\u009b31m\u202e\u2028\x7f`},
		{Clip("数学数学", 3), "数学…"},
		{Clip("abc", 3), "abc"},
		{Bytes(999), "999 B"},
		{Bytes(999_990), "1.0 MB"},
		{Bytes(8_900_000_000), "8.9 GB"},
		{Duration(192340 * time.Millisecond), "3m12s"},
		{Bar(0.5, 4) + Bar(7, 2) + Bar(-1, 2), "━━··━━··"},
		{Sparkline([]float64{0, 0.3, 0.5, 0.7, 1}, 3), "▁▅█"},
		{Sparkline(nil, 3), ""},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestAnyBytesBecomeOnePlainLine(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		raw := make([]byte, random.IntN(12))
		for i := range raw {
			raw[i] = byte(random.Uint32())
		}
		if line := Line(string(raw)); !utf8.ValidString(line) || strings.ContainsFunc(line, isControl) || Line(line) != line {
			t.Fatalf("%q became %q", raw, line)
		}
	}
}

func TestTableKeepsCellsInTheirPlace(t *testing.T) {
	var table Table
	table.Row("name", "n", "")
	table.Row("a\tb\n", 12, "")
	if got, want := table.String(), "name    n\na\\tb\\n  12\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLogsKeepHostileTextOnOneLine(t *testing.T) {
	var text, structured strings.Builder
	for _, log := range []*slog.Logger{NewLog(&text, slog.LevelInfo), NewJSONLog(&structured, slog.LevelInfo)} {
		log.Debug("hidden")
		log.With("node", 2).Warn(hostile, hostile, hostile, "error", errors.New(hostile), "reward", 1.0/3)
	}
	for _, out := range []string{text.String(), structured.String()} {
		if line, whole := strings.CutSuffix(out, "\n"); !whole || strings.ContainsFunc(line, isControl) {
			t.Errorf("logged %q", out)
		}
	}
	if line := text.String(); !strings.Contains(line, " WARN ") || !strings.Contains(line, "  node=2 ") || !strings.HasSuffix(line, " reward=0.3333\n") {
		t.Errorf("logged %q", line)
	}
	var record struct{ Msg, Error string }
	if err := json.Unmarshal([]byte(structured.String()), &record); err != nil || record.Msg != hostile || record.Error != hostile {
		t.Errorf("the JSON log reads back as %+v, %v", record, err)
	}
}

func TestScreenKeepsProgressBelowTheLog(t *testing.T) {
	var out strings.Builder
	screen := &Screen{out: &out, size: func() (int, int) { return 80, 24 }}
	screen.Show("one\n" + strings.Repeat("x", 200) + "\n")
	NewLog(screen, slog.LevelInfo).Info("news")
	screen.Show("")
	block := "one\n" + strings.Repeat("x", 78) + "…\n"
	frames := strings.Split(out.String(), "\x1b[2F\x1b[J")
	if len(frames) != 3 || frames[0] != block || !strings.HasSuffix(frames[1], "news\n"+block) || frames[2] != "" {
		t.Errorf("drew %q", frames)
	}
}

func TestDownloadsWithoutATerminalAreLoggedSparingly(t *testing.T) {
	var out strings.Builder
	screen := NewScreen(&out)
	progress := Downloads(screen, NewLog(screen, slog.LevelInfo))
	for done := range int64(1001) {
		progress("model.safetensors", done*1000, 1e6)
	}
	if log := out.String(); strings.Count(log, "\n") > 20 || strings.Contains(log, "\x1b") || !strings.HasSuffix(log, "downloaded  file=model.safetensors size=\"1.0 MB\"\n") {
		t.Errorf("logged %q", log)
	}
}
