package dataset

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"starling/rollouts/tasks/internal/table"
)

const (
	cleanCSV   = "question,answer\nCafé “au lait”?,51\n\"Two\nlines; one, too\",1200.5\nMinus?,-3\n"
	cleanJSONL = `{"question": "Café “au lait”?", "answer": 51}
{"question": "Two\nlines; one, too", "answer": "1200.5"}
{"question": "Minus?", "answer": -3}
`
	cleanRows = "Café “au lait”? => 51 number|Two\nlines; one, too => 1200.5 number|Minus? => -3 number"
)

// readContent reads a file whose name says nothing.
func readContent(t *testing.T, content string, o Options) (*File, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "data")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Read(t.Context(), Path(path), o)
}

// outcome describes the rows or the error.
func outcome(t *testing.T, content string, o Options) string {
	t.Helper()
	f, err := readContent(t, content, o)
	if err != nil {
		return "error: " + err.Error()
	}
	var rows []string
	for i := range f.Keys {
		row := must(f.Row(i))
		prompt := row.Turns[0].Content
		if len(row.Turns) > 1 {
			prompt = fmt.Sprint(row.Turns)
		}
		answers := strings.Join(append([]string{row.Answer}, row.Aliases...), " / ")
		rows = append(rows, fmt.Sprint(prompt, " => ", answers, " ", row.Verifier))
	}
	return strings.Join(rows, "|")
}

func encoded(e encoding.Encoding, text string) string { return must(e.NewEncoder().String(text)) }

func gzipped(text string) string {
	var out bytes.Buffer
	w := must(gzip.NewWriterLevel(&out, gzip.BestSpeed))
	_, err := w.Write([]byte(text))
	return must(&out, errors.Join(err, w.Close())).String()
}

func edit(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }

// pyarrow wrote the clean rows into this file in several shapes, with zstd, in two row groups.
var parquetFile = string(must(os.ReadFile("testdata/pyarrow.parquet")))

func TestFilesAsPeopleSaveThem(t *testing.T) {
	array := "[\n" + strings.Replace(cleanJSONL, "}\n", "},\n", 2) + "]"
	semicolons := edit(cleanCSV, "n,a", "n;a", "?,", "?;", `",1200.5`, `";1.200,5`)
	for name, content := range map[string]string{
		"CSV":              cleanCSV,
		"TSV":              edit(cleanCSV, "n,a", "n\ta", "?,", "?\t", `",`, "\"\t"),
		"decimal commas":   semicolons,
		"sep line":         "sep=;\n" + semicolons,
		"title":            "Quiz, autumn term\nExported,today\n\n" + cleanCSV,
		"blank rows":       edit(cleanCSV, "51\n", "51\n\n  \n,\n") + ",,\n",
		"padded names":     edit(cleanCSV, "question,answer", ` Question , "ANSWER" ,`),
		"spelt numbers":    edit(cleanCSV, "51", "５１.0", "1200.5", `"1,200.50"`, "-3", "−0.3e1"),
		"decomposed":       edit(cleanCSV, "é ", "e\u0301\u00a0"),
		"byte-order mark":  "\ufeff" + cleanCSV,
		"CRLF":             edit(cleanCSV, "\n", "\r\n"),
		"CR":               edit(cleanCSV, "\n", "\r"),
		"UTF-16":           encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), cleanCSV),
		"JSON Lines":       cleanJSONL,
		"joined files":     edit(cleanJSONL, "51}\n", "51.0}\r\n\n\ufeff"),
		"JSON":             array,
		"JSON under a key": `{"version": [1], "rows": ` + array + "}",
		"gzipped":          gzipped(cleanJSONL),
		"Parquet":          parquetFile,
		"Parquet, gzipped": gzipped(parquetFile),
	} {
		if got := outcome(t, content, Options{}); got != cleanRows {
			t.Errorf("%s: %q", name, got)
		}
	}
	for _, column := range []string{"double", "single", "decimal"} {
		if got := outcome(t, parquetFile, Options{Prompt: "text", Answer: column}); got != cleanRows {
			t.Errorf("Parquet's %s: %q", column, got)
		}
	}
}

func TestColumnsAndVerifiers(t *testing.T) {
	byNumber, withOptions := Options{Prompt: "1", Answer: "2"}, Options{Prompt: "{choices}"}
	for _, c := range []struct {
		content string
		options Options
		want    string
	}{
		{"a,1\nb,2\n", byNumber, "a => 1 number|b => 2 number"},
		{"Why?,question\nGo.,order\n", byNumber, "Why? => question text|Go. => order text"},
		{"Frage;Antwort\na;1\nb;2\n", byNumber, "a => 1 number|b => 2 number"},
		{"Question,Answer\na,yes\n", byNumber, "a => yes text"},
		{`[["a", 1], ["b", 2]]`, byNumber, "a => 1 number|b => 2 number"},
		{`{"z": "a", "y": true}`, byNumber, "a => true text"},
		{"Body,Question,Sum\n{Sum},Why?,3\n", Options{Prompt: `{body}\n{{{2}}}`, Answer: "sum"}, "{Sum}\n{Why?} => 3 number"},
		{"a,b,sum\n51.0,0.50,51.5\n", Options{Prompt: "{a}+{b}", Answer: "sum"}, "51+0.50 => 51.5 number"},
		{`{"q": "Pick", "c": ["x", "y"], "answer": "(b)"}`, Options{Prompt: "{q} {c}"}, "Pick A) x\nB) y => B choice"},
		{`{"problem": "p", "solution": "So \\boxed{\\frac{1}{2}}."}`, Options{}, `p => \frac{1}{2} number`},
		{`{"problem": "p", "solution": "Long.", "answer": "2+2=4\n#### 1,200"}`, Options{}, "p => 1200 number"},
		{`{"messages": [{"role": "system", "content": "s"}, {"role": "user", "content": [{"text": "u"}]}, {"role": "assistant", "content": "a b"}]}`,
			Options{}, "[{system s} {user u}] => a b text"},
		{"messages,label\n" + `"[{""from"": ""human"", ""value"": ""u""}]",no`, Options{}, "u => no text"},
		{"input,target\n5\" nail?,yes\n\"Hi\" in French?,salut\nx,7.0", Options{}, `5" nail? => yes text|"Hi" in French? => salut text|x => 7 number`},
		{"input,target\na,007\nb,0101\n", Options{}, "a => 007 text|b => 0101 text"},
		{"input,target\na,1\nb,5 kg\nc,x^2\n", Options{}, "a => 1 number|b => 5 kg number|c => x^2 text"},
		{"input;target\na;1,200\n", Options{Decimal: "comma"}, "a => 1.2 number"},
		{"input;target\na;12,50 €\nb;1.200 kg\n", Options{}, "a => 12.50 € number|b => 1,200 kg number"},
		{"input,target\na,12 March\nb,3 p.m.\nc,44 BC\n", Options{}, "a => 12 March text|b => 3 p.m. text|c => 44 BC text"},
		{"input,target\na,1\nb,2 m\nc,2n\n", Options{}, "a => 1 number|b => 2 m number|c => 2n text"},
		{`{"choices": ["x", "y"], "answer": 0} {"choices": ["x", "y"], "answer": 1}`, withOptions, "A) x\nB) y => A choice|A) x\nB) y => B choice"},
		{`{"choices": ["x", "y"], "answer": 1} {"choices": ["x", "y"], "answer": 2}`, withOptions, "A) x\nB) y => A choice|A) x\nB) y => B choice"},
		{`{"choices": [2, 0], "answer": 0}`, withOptions, "A) 2\nB) 0 => 0 number"},
		{`{"items": ["x", "y"], "answer": 2}`, Options{Prompt: "{items}"}, "A) x\nB) y => 2 number"},
		{`{"tests": ["assert f(1)", "assert f(2)"], "answer": "def f"}`, Options{Prompt: "{tests}"}, "assert f(1)\nassert f(2) => def f text"},
		{`{"tests": ["assert f(1)", "assert f(2)"]}`, Options{Prompt: "{tests.1}", Verifier: Command}, "assert f(2) =>  command"},
		{"input,target\n'Tis so,the dogs\nit's,James'\n", Options{}, "'Tis so => the dogs text|it's => James' text"},
		{"input,target\na,#### .*\n", Options{Verifier: Regexp}, "a => #### .* regex"},
		{"prompt\nWrite a poem\n", Options{Verifier: Command}, "Write a poem =>  command"},
	} {
		if got := outcome(t, c.content, c.options); got != c.want {
			t.Errorf("%q\n got %q\nwant %q", c.content, got, c.want)
		}
	}
}

func TestFaultsAreNamedWithTheirPlace(t *testing.T) {
	long := strings.Repeat("x", table.MaxRowBytes)
	for _, c := range []struct {
		content string
		options Options
		want    string
	}{
		{"", Options{}, "it is empty"},
		{"[]", Options{}, "it has no rows"},
		{"question,answer\n", Options{}, "it has no rows below the header"},
		{"PK\x03\x04", Options{}, "it is a ZIP archive or an Excel workbook"},
		{"a,b\n1,2\n", Options{}, `no column has a usual name for the prompt or the answer among ["a" "b"]`},
		{cleanCSV, Options{Answer: "3"}, `--answer names the column "3"`},
		{"question,answer,answer\nq,1,2\n", Options{}, `several columns are named "answer"`},
		{"question,answer" + strings.Repeat(",c", table.MaxColumns-1) + "\nq,1\n", Options{}, "line 1: there are more than the limit of 4096"},
		{cleanCSV + "One, two,3\n", Options{}, "line 6 (row 4): 3 values for 2 columns"},
		{cleanCSV + "No answer\n", Options{}, "line 6 (row 4): the answer (answer) is empty"},
		{cleanCSV + "\"Open,1\nq,2\n\"q\",3\n", Options{}, "line 6 (row 4): a quoted value is not closed"},
		{cleanCSV + cleanCSV, Options{}, `line 6 (row 4): the header "question,answer" stands here again`},
		{cleanCSV + "Total,1248.5\n", Options{}, `line 6 (row 4): "Total" looks like a row of totals`},
		{cleanCSV + "q,n/a\n", Options{}, `line 6 (row 4): the answer "n/a" is not a number`},
		{cleanCSV + "q,\"2,5\"\n", Options{}, `line 6 (row 4): the answer "2,5" has a decimal comma, but "1200.5" in line 3 (row 2)`},
		{"input;target\na;1.200\n", Options{}, `line 2 (row 1): the answer "1.200" is 1.2 with --decimal point and 1200 with`},
		{"input;target\na;1,500 kg\n", Options{}, `line 2 (row 1): the answer "1,500 kg" is 1500 with --decimal point and 1.5 with`},
		{`{"choices": ["x", "y"], "answer": 1}`, Options{Prompt: "{choices}"}, "line 1: the answers look like positions"},
		{cleanCSV, Options{Decimal: "comma"}, `line 3 (row 2): the answer "1200.5" does not fit`},
		{cleanCSV, Options{Verifier: Choice}, `line 2 (row 1): the answer "51" is not a letter`},
		{"input,target\na,(\n", Options{Verifier: Regexp}, "line 2 (row 1): the answer is not a regular expression"},
		{cleanCSV + "caf\xe9,1\n", Options{}, "line 6 (row 4): the text is not UTF-8"},
		{encoded(charmap.Windows1252, cleanJSONL), Options{}, "line 1: the text is not UTF-8"},
		{encoded(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), cleanJSONL), Options{}, "it holds zero bytes"},
		{encoded(charmap.Windows1251, "input,target\nПривет,мир\n"), Options{}, "line 2 (row 1): the text is not UTF-8"},
		{cleanJSONL + `{"question": "q"}`, Options{}, `line 4: it has no column "answer"`},
		{cleanJSONL + `{"question": "q", "answer": [1, 2]}`, Options{}, "line 4: the answer (answer) is a list"},
		{cleanJSONL + `{"question": "q", "answer": 1`, Options{}, "line 4: the JSON that starts here is never closed"},
		{cleanJSONL + "{'question': 'q'}", Options{}, "line 4: the row is not valid JSON"},
		{cleanJSONL + "{\"answer\": NaN\n}", Options{}, `line 4: the row is not valid JSON at "NaN\n}"`},
		{cleanJSONL + "17", Options{}, "line 4: \"17\" is not a JSON object"},
		{`{"prompt": [{"role": "critic", "content": "x"}], "answer": 1}`, Options{}, "line 1: the prompt (prompt) is a list whose message 1"},
		{`{"question": {"0": "a", "1": "b"}, "answer": {"0": 1, "1": 2}}`, Options{}, "it is saved column by column"},
		{"'question','answer'\n'a','1'\n", Options{}, "line 1: a value is in single quotes"},
		{`{"train": [{"a": 1}], "test": [{"a": 2}]}`, Options{}, "it has rows under several keys"},
		{gzipped(cleanCSV)[:40], Options{}, "its gzip data is damaged"},
		{parquetFile[:500], Options{}, "its Parquet data is damaged"},
		{parquetFile, Options{Answer: "gaps"}, "row 2: the answer (gaps) is empty"},

		{cleanCSV + long + ",1\n", Options{}, "line 6 (row 4): the row is longer than the limit"},
		{cleanJSONL + `{"question": "` + long + `"}`, Options{}, "line 4: the row is longer than the limit"},
		{strings.Repeat("[", 1<<20), Options{}, "line 1: values are nested deeper than the limit"},
		{cleanCSV + strings.Repeat("a,", 5000), Options{}, "line 6 (row 4): there are more than the limit of 4096 columns"},
	} {
		if got := outcome(t, c.content, c.options); !strings.HasPrefix(got, "error: "+c.want) {
			t.Errorf("%.80q\n got %.200q\nwant %q", c.content, got, c.want)
		}
	}
}

// One changed byte may alter a value, but never panics or loses a row without a word.
func TestDamageIsSurvived(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, content := range []string{cleanJSONL, "[" + edit(cleanJSONL, "}", "},") + "]", parquetFile} {
		for range 300 {
			damaged := []byte(content)
			damaged[r.IntN(len(damaged))] = "\"{}[],:\n\\ 1\xff"[r.IntN(12)]
			if got := outcome(t, string(damaged), Options{}); !strings.HasPrefix(got, "error: ") && strings.Count(got, " => ") != 3 {
				t.Fatalf("%q gave %q", damaged, got)
			}
		}
	}
}

func FuzzToolTurns(f *testing.F) {
	f.Add(`[{"role": "user", "content": "x"}, {"role": "assistant", "tool_calls": [{"name": "f"}]}, {"role": "tool", "content": 1}]`)
	f.Add(`[{"role": "tool_call", "content": {"name": "f"}, "name": "f"}]`)
	f.Fuzz(func(t *testing.T, cell string) {
		turns, _, _ := conversation(cell)
		for i, turn := range turns {
			if turn.Role == "tool_call" && (i == 0 || !json.Valid([]byte(turn.Content))) {
				t.Errorf("turn %d is the call %q", i, turn.Content)
			}
		}
		if tools := readTools(cell); tools != "" && !json.Valid([]byte(tools)) {
			t.Errorf("the tools are %q", tools)
		}
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
