package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"starling/rollouts/tasks/internal/table"
)

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

// parquetOf writes a row so many times.
func parquetOf[Row any](row Row, times int) string {
	var out bytes.Buffer
	w := parquet.NewGenericWriter[Row](&out, parquet.Compression(&parquet.Zstd))
	batch := make([]Row, min(times, 1000))
	for i := range batch {
		batch[i] = row
	}
	for ; times > 0; times -= len(batch) {
		must(w.Write(batch[:min(times, len(batch))]))
	}
	return must(&out, w.Close()).String()
}

func TestALimitIsMetBeforeTheMemoryIsSpent(t *testing.T) {
	type listed struct {
		Question, Answer string
		Items            []bool `parquet:",list"`
	}
	type repeated struct {
		Question string `parquet:",dict"`
		Answer   string
	}
	var wide strings.Builder
	for i := range table.MaxColumns - 1 {
		fmt.Fprintf(&wide, `, "c%d": 0`, i)
	}
	nested := func(levels int) string {
		return `{"question": "q", "answer": 1, "x": ` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + "}"
	}
	for _, c := range []struct{ name, content, want string }{
		{"rows of CSV", "question,answer\n" + strings.Repeat("a,1\n", MaxRows+1), "limit of 10000000 rows"},
		{"rows of JSON", `{"rows": [` + strings.Repeat("{},", MaxRows) + "{}]}", "limit of 10000000 rows"},
		{"gzipped bytes", gzipped("question,answer\n") + strings.Repeat(gzipped(strings.Repeat("q", 1<<19)+",1\n"), 2048), "limit of 1 GiB"},
		{"keys", `{"question": "q", "answer": 1` + wide.String() + "}", "limit of 4096 columns"},
		{"levels", nested(table.MaxDepth + 1), "limit of 32 levels"},
		{"levels in an array", "[" + nested(table.MaxDepth) + "]", "limit of 32 levels"},
		{"a row in an array", `[{"question": "` + strings.Repeat("q", table.MaxRowBytes) + `"}]`, "limit of 1 MiB"},
		{"a list in Parquet", parquetOf(listed{"q", "1", make([]bool, 5<<20)}, 1), "row group 1: the row is longer than the limit"},
		{"a dictionary in Parquet", parquetOf(repeated{strings.Repeat("q", 1<<19), "1"}, 2049), "limit of 1 GiB"},
		{"Parquet's footer", "PAR1\xff\xff\xff\x7fPAR1", "limit of 64 MiB"},
	} {
		before := allocated()
		got := outcome(t, c.content, Options{})
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: %.200s", c.name, got)
		}
		// Only the gzipped file is longer than this, and it passes through a window.
		if spent := allocated() - before; spent > 300<<20 && c.name != "gzipped bytes" {
			t.Errorf("%s: %d MB were allocated", c.name, spent>>20)
		}
	}
	if got := outcome(t, nested(table.MaxDepth), Options{}); got != "q => 1 number" {
		t.Errorf("at the limit: %s", got)
	}
}

func TestAFilePastTheLimitIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sparse")
	if err := errors.Join(os.WriteFile(path, []byte(cleanCSV+strings.Repeat("q,1\n", 300)), 0o600), os.Truncate(path, table.MaxBytes+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(t.Context(), Path(path), Options{}); err == nil || !strings.Contains(err.Error(), "limit of 1 GiB") {
		t.Error(err)
	}
	if f, err := Read(t.Context(), Path(path), Options{FirstRows: 2}); err != nil || len(f.Keys) != 2 {
		t.Errorf("its first rows: %v", err)
	}
}

func TestOnlyTheFirstRowsAreRead(t *testing.T) {
	want, _, _ := strings.Cut(cleanRows, "|Minus")
	for _, content := range []string{cleanCSV + `"broken`, gzipped(cleanJSONL + "{"), "[" + cleanJSONL + "7]", parquetFile} {
		if got := outcome(t, content, Options{FirstRows: 2}); got != want {
			t.Errorf("%.20q: %s", content, got)
		}
	}
}

func TestAPublishedRowPastTheLimitIsLeftOut(t *testing.T) {
	type row struct{ Unused, Question, Answer string }
	var content bytes.Buffer
	if err := parquet.Write(&content, []row{{strings.Repeat("x", table.MaxRowBytes), "P", "1"}, {"", "Q", "2"}, {"", "R", "3"}}); err != nil {
		t.Fatal(err)
	}
	f, err := readContent(t, content.String(), Options{Published: true})
	if err != nil || len(f.Keys) != 2 || !strings.Contains(fmt.Sprint(f.Notes), "left out, such as row 1: the row is longer") {
		t.Error(f, err)
	}
}

func TestAPipeIsRead(t *testing.T) {
	for _, content := range []string{cleanCSV, gzipped(cleanJSONL), parquetFile} {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		go func() { _, _ = w.WriteString(content); _ = w.Close() }()
		if f, err := Read(t.Context(), Path(fmt.Sprint("/dev/fd/", r.Fd())), Options{}); err != nil || len(f.Keys) != 3 {
			t.Errorf("%.20q: %v", content, err)
		}
		_ = r.Close()
	}
}

// The rows are long enough for the window to move, and for the store to go to disk.
func TestALargeFileIsReadWhole(t *testing.T) {
	const rows = 5000
	question := func(n int) string { return fmt.Sprintf("%d é\n%s", n, strings.Repeat("x", 3000+n%1000)) }
	for name, form := range map[string][3]string{
		"CSV":           {"question,answer\r\n", "\"%[2]s\",%[1]d\r\n", ""},
		"JSON Lines":    {"", `{"question": %[2]q, "answer": %[1]d}` + "\r\n", ""},
		"array":         {`{"about": {"rows": 1}, "rows": [`, `{"question": %[2]q, "answer": %[1]d},` + "\n", `], "v": 1}`},
		"keyed by name": {"{", `"id%[1]d": {"question": %[2]q, "answer": %[1]d},` + "\n", "}"},
	} {
		content := []byte(form[0])
		for n := range rows {
			content = fmt.Appendf(content, form[1], n, question(n))
		}
		f, err := readContent(t, string(content)+form[2], Options{})
		if err != nil || len(f.Keys) != rows {
			t.Fatalf("%s: %v", name, err)
		}
		for n := range rows {
			row := must(f.Row(n))
			if found, _ := f.Find(row.ID()); row.question() != question(n) || row.Answer != fmt.Sprint(n) || found != n {
				t.Fatalf("%s: row %d is %.20q, and found at %d", name, n, row.question(), found)
			}
		}
	}
}
