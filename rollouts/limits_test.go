package rollouts

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestAGroupIsTakenAtEachLimitAndRefusedPastIt(t *testing.T) {
	text := func(n int) string { return strings.Repeat("x", n) }
	long := example()
	long.Completions[0].Text = text(1 << 17)
	for name, c := range map[string]struct {
		limit int
		set   func(g *Group, n int)
	}{
		"bytes":       {1<<17 + MaxSize - len(sign(t, long).Block), func(g *Group, n int) { g.Completions[0].Text = text(n) }},
		"completions": {64, func(g *Group, n int) { g.Completions = make([]Completion, n) }},
		"messages":    {256, func(g *Group, n int) { g.Question.Messages = make([]Message, n) }},
		"swarm":       {256, func(g *Group, n int) { g.Swarm = text(n) }},
		"model":       {256, func(g *Group, n int) { g.Model = text(n) }},
		"reference":   {256, func(g *Group, n int) { g.Question.Ref = text(n) }},
		"extensions": {256, func(g *Group, n int) {
			g.Extensions = map[string][]byte{}
			for i := range n {
				g.Extensions[fmt.Sprint(i)] = nil
			}
		}},
	} {
		for n, taken := range map[int]bool{c.limit: true, c.limit + 1: false} {
			g := example()
			c.set(&g, n)
			_, signErr := Sign(g, testKey)
			// A peer need not use Sign.
			body := must(encoder.Marshal(toWire(g, testKey.ID())))
			signed := Signed{Author: testKey.ID(), Group: g, Signature: testKey.Sign(signedMessage(textVersion, body))}
			signed.Block = must(assemble(g, signed.Author, signed.Signature))
			signed.CID = address(signed.Block)
			var car bytes.Buffer
			check(t, WriteCAR(&car, []*Signed{&signed}))
			_, carErrs := rounds(ReadCAR(&car))
			_, jsonErrs := rounds(ReadJSONLines(bytes.NewReader(must(json.Marshal(signed)))))
			if (signErr == nil) != taken || (len(carErrs) == 0) != taken || (len(jsonErrs) == 0) != taken {
				t.Errorf("%s, at %d: signing gives %v, a CAR file %v, and JSON %v", name, n, signErr, carErrs, jsonErrs)
			}
		}
	}
}

func TestAnImportPastALimitIsRefusedInLittleMemory(t *testing.T) {
	const mostAllocated = 256 << 20
	section := func(parts ...string) string {
		data := strings.Join(parts, "")
		return string(binary.AppendUvarint(nil, uint64(len(data)))) + data
	}
	claim := func(size uint64) string { return string(binary.AppendUvarint(nil, size)) }
	header := string(carHeader(numbered(t, 0, 1)))
	block := func(data string) string { return header + section(string(address([]byte(data)).Bytes()), data) }
	type reader func(io.Reader) iter.Seq2[*Signed, error]
	for name, c := range map[string]struct {
		read       reader
		file, says string
	}{
		"a header past 32 MiB":       {ReadCAR, claim(32<<20 + 1), "header"},
		"a header of 1 TiB":          {ReadCAR, claim(1 << 40), "header"},
		"a header that claims roots": {ReadCAR, section("\xa2\x65roots\x9a\xff\xff\xff\xff"), "header"},
		"a root that claims bytes":   {ReadCAR, section("\xa2\x65roots\x81\xd8\x2a\x5a\x7f\xff\xff\xff"), "header"},
		"a header of empty roots":    {ReadCAR, section("\xa2\x65roots\x9f", strings.Repeat("\xf6", 31<<20)), "header"},
		"a nested header":            {ReadCAR, section("\xa2\x65roots", strings.Repeat("\x81", 31<<20)), "header"},
		"a block past 8 MiB":         {ReadCAR, header + claim(8<<20+1), "damaged"},
		"a block past a group's":     {ReadCAR, block(strings.Repeat("x", MaxSize+1)), "too large"},
		"a nested block":             {ReadCAR, block(strings.Repeat("\x81", MaxSize)), "malformed"},
		"a line past 2 MiB":          {ReadJSONLines, strings.Repeat(" ", 8*MaxSize) + "{}", "2 MiB"},
		"a nested line":              {ReadJSONLines, `{"question":` + strings.Repeat("[", 1<<20), "malformed"},
		"a line of empty messages":   {ReadJSONLines, `{"question":{"messages":[` + strings.Repeat("{},", 600_000) + "{}]}}", "group"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		got, errs := rounds(c.read(strings.NewReader(c.file)))
		runtime.ReadMemStats(&after)
		if len(got) > 0 || !slices.ContainsFunc(errs, func(err error) bool { return strings.Contains(err.Error(), c.says) }) {
			t.Errorf("%s: got %d groups and the errors %.200q, want one that says %q", name, len(got), errs, c.says)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > mostAllocated {
			t.Errorf("%s took %d MiB", name, allocated>>20)
		}
	}
}
