package rollouts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ipld/go-ipld-prime"
	"github.com/ipld/go-ipld-prime/codec/dagcbor"

	"starling/identity"
)

var testKey = identity.FromSeed([32]byte{1})

func example() Group {
	return Group{
		Swarm:    "0123456789abcdef0123456789abcdef",
		Time:     time.UnixMilli(1_700_000_000_000).UTC(),
		Model:    "starter",
		Round:    7,
		Question: Question{Ref: "sum/1", Messages: []Message{{"user", "2+3"}}, Answer: "5"},
		Completions: []Completion{
			{Text: "5", Ended: true, Reward: 1, LogProb: -0.5},
			{Text: "six", LogProb: -2.25},
		},
	}
}

func sign(t testing.TB, g Group) *Signed {
	t.Helper()
	signed, err := Sign(g, testKey)
	if err != nil {
		t.Fatal(err)
	}
	return signed
}

// numbered returns n different groups, whose rounds count from first.
func numbered(t testing.TB, first, n int) []*Signed {
	groups := make([]*Signed, n)
	for i := range groups {
		g := example()
		g.Round = first + i
		groups[i] = sign(t, g)
	}
	return groups
}

// randomGroup has what models and users really produce: any bytes, and awkward floats.
func randomGroup(rng *rand.Rand) Group {
	text := func() string {
		pieces := []string{"", "a", "é", "\xff", "\xe2\x82", "\x00", "\n", "😀", "<|im_start|>", strings.Repeat("x", 23)}
		return pieces[rng.IntN(len(pieces))] + pieces[rng.IntN(len(pieces))] + pieces[rng.IntN(len(pieces))]
	}
	number := func() float64 {
		return []float64{0, math.Copysign(0, -1), 1, 0.5, -1e300, 5e-324, rng.NormFloat64()}[rng.IntN(7)]
	}
	g := Group{
		Swarm: text(), Model: text(), Round: int(rng.Int32() >> rng.IntN(32)),
		Time:       time.Unix(rng.Int64N(1<<34)-1<<33, rng.Int64N(1e9)),
		Question:   Question{Ref: "r" + text(), Answer: text()},
		Extensions: map[string][]byte{},
	}
	for range rng.IntN(4) {
		g.Question.Messages = append(g.Question.Messages, Message{text(), text()})
	}
	for range 1 + rng.IntN(MaxCompletions) {
		g.Completions = append(g.Completions, Completion{text(), rng.IntN(2) == 0, number(), number()})
	}
	for range rng.IntN(5) {
		g.Extensions[text()] = []byte(text())
	}
	return g
}

// checkDAGCBOR has IPLD's own codec decode a block and write it again.
func checkDAGCBOR(t *testing.T, block []byte) {
	t.Helper()
	node, err := ipld.Decode(block, dagcbor.Decode)
	if err != nil {
		t.Fatalf("IPLD cannot read the block: %v", err)
	}
	if again, err := ipld.Encode(node, dagcbor.Encode); err != nil || !bytes.Equal(again, block) {
		t.Fatalf("the block is not canonical DAG-CBOR (%v):\n ours %x\n IPLD %x", err, block, again)
	}
}

func TestRandomGroupsRoundTripAsCanonicalDAGCBOR(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		g := randomGroup(rng)
		signed := sign(t, g)
		decoded, err := Decode(signed.Block)
		if err != nil || !reflect.DeepEqual(decoded, signed) {
			t.Fatalf("decoded %+v (%v), want %+v", decoded, err, signed)
		}
		if decoded.RepeatKey() != g.RepeatKey() {
			t.Fatal("the repeat key changed on the way")
		}
		if sum, _ := signed.CID.Prefix().Sum(signed.Block); sum != signed.CID {
			t.Fatalf("CID %s, want %s", signed.CID, sum)
		}
		checkDAGCBOR(t, signed.Block)

		var fromJSON Signed
		if err := json.Unmarshal(must(json.Marshal(signed)), &fromJSON); err != nil || !bytes.Equal(fromJSON.Block, signed.Block) {
			t.Fatalf("the block does not survive JSON: %v", err)
		}
	}
}

func TestFormatIsPinned(t *testing.T) {
	const want = "bafyreibaswcpuutrf6o7kcsiz42m5onzy26r3vzr24ah3godrw5lx4aiqi"
	if got := sign(t, example()).CID.String(); got != want {
		t.Errorf("the example's CID is %s, want %s: version 1 must never change", got, want)
	}
}

func TestEpisodesHaveAVersionOfTheirOwn(t *testing.T) {
	stored := must(os.ReadFile("testdata/episodes-v2.json"))
	var fixture Signed
	if err := json.Unmarshal(stored, &fixture); err != nil || !fixture.Episodes || !bytes.Contains(fixture.Block, []byte("version\x02")) {
		t.Fatalf("version 2 must always open: %v", err)
	}
	g := example()
	g.Episodes = true
	signed := sign(t, g)
	checkDAGCBOR(t, signed.Block)
	if decoded, err := Decode(signed.Block); err != nil || !decoded.Episodes {
		t.Errorf("got %+v, %v", decoded, err)
	}
	if _, err := Decode(bytes.Replace(signed.Block, []byte("version\x02"), []byte("version\x01"), 1)); !errors.Is(err, ErrSignature) {
		t.Errorf("episodes passed for version 1: %v", err)
	}
}

func TestEveryChangeToABlockIsRefused(t *testing.T) {
	g := example()
	g.Extensions = map[string][]byte{"later": {1, 2}}
	block := sign(t, g).Block
	rng := rand.New(rand.NewPCG(2, 2))
	for i := range block {
		flipped := slices.Clone(block)
		flipped[i] ^= 1 << rng.IntN(8)
		for kind, changed := range map[string][]byte{
			"flipped":  flipped,
			"cut":      block[:i],
			"inserted": slices.Insert(slices.Clone(block), i+1, byte(rng.Uint32())),
		} {
			if _, err := Decode(changed); !isRefusal(err) {
				t.Fatalf("%s at byte %d: got %v", kind, i, err)
			}
		}
	}
}

func isRefusal(err error) bool {
	return slices.ContainsFunc([]error{ErrMalformed, ErrSignature, ErrTooLarge, ErrVersion}, func(e error) bool { return errors.Is(err, e) })
}

// An author can sign any bytes, so these blocks all have good signatures.
func TestDecodeRefusesWhatSignWouldNotWrite(t *testing.T) {
	seal := func(version uint64, body []byte) []byte {
		return must(encoder.Marshal(envelope{version, body, testKey.Sign(signedMessage(version, body))}))
	}
	changed := func(change func(*wireGroup)) []byte {
		w := toWire(example(), testKey.ID())
		change(&w)
		return seal(1, must(encoder.Marshal(w)))
	}
	body := must(encoder.Marshal(toWire(example(), testKey.ID())))
	replaced := func(old, with string) []byte { return seal(1, bytes.Replace(body, []byte(old), []byte(with), 1)) }
	const one = "\xfb\x3f\xf0\x00\x00\x00\x00\x00\x00"

	for name, c := range map[string]struct {
		block []byte
		want  error
	}{
		"unchanged":        {seal(1, body), nil},
		"a later version":  {seal(3, []byte{0x80}), ErrVersion},
		"version zero":     {seal(0, body), ErrMalformed},
		"a long integer":   {replaced("round\x07", "round\x18\x07"), ErrMalformed},
		"a short float":    {replaced(one, "\xf9\x3c\x00"), ErrMalformed},
		"NaN":              {replaced(one, "\xfb\x7f\xf8\x00\x00\x00\x00\x00\x00"), ErrMalformed},
		"minus zero":       {replaced(one, "\xfb\x80\x00\x00\x00\x00\x00\x00\x00"), ErrMalformed},
		"an unknown field": {replaced("model", "modem"), ErrMalformed},
		"null":             {replaced("extensions\xa0", "extensions\xf6"), ErrMalformed},
		"invalid UTF-8":    {replaced("six", "si\xff"), ErrMalformed},
		"no completions":   {changed(func(w *wireGroup) { w.Completions = nil }), ErrMalformed},
		"65 completions":   {changed(func(w *wireGroup) { w.Completions = make([]Completion, 65) }), ErrMalformed},
		"the year 300,000": {changed(func(w *wireGroup) { w.Time = 1 << 53 }), ErrMalformed},
		"too large":        {changed(func(w *wireGroup) { w.Completions[0].Text = strings.Repeat("x", MaxSize) }), ErrTooLarge},
		"another's name":   {changed(func(w *wireGroup) { w.Author = identity.FromSeed([32]byte{2}).ID() }), ErrSignature},
		"no domain string": {must(encoder.Marshal(envelope{1, body, testKey.Sign(body)})), ErrSignature},
		"deep nesting":     {bytes.Repeat([]byte{0x81}, 100_000), ErrMalformed},
	} {
		if _, err := Decode(c.block); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestSignRefusesWhatDecodeWould(t *testing.T) {
	for name, change := range map[string]func(*Group){
		"no completions":    func(g *Group) { g.Completions = nil },
		"no reference":      func(g *Group) { g.Question.Ref = "" },
		"infinite logprob":  func(g *Group) { g.Completions[0].LogProb = math.Inf(-1) },
		"too many messages": func(g *Group) { g.Question.Messages = make([]Message, maxItems+1) },
		"a name that grows": func(g *Group) { g.Model = strings.Repeat("\xffa", maxName/2) },
		"too large":         func(g *Group) { g.Completions[0].Text = strings.Repeat("x", MaxSize) },
	} {
		g := example()
		change(&g)
		if _, err := Sign(g, testKey); !isRefusal(err) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRepeatKeySeesOnlyTheQuestionAndTheTexts(t *testing.T) {
	key := func(ref string, texts ...string) RepeatKey {
		g := Group{Question: Question{Ref: ref}, Round: len(texts[0]), Swarm: texts[0]}
		for i, text := range texts {
			g.Completions = append(g.Completions, Completion{Text: text, Reward: float64(i)})
		}
		return g.RepeatKey()
	}
	original := key("q", "a", "bc")
	if key("q", "bc", "a") != original {
		t.Error("reordering made a new key")
	}
	for i, other := range []RepeatKey{key("r", "a", "bc"), key("q", "ab", "c"), key("a", "q", "bc"), key("q", "a", "bc", "")} {
		if other == original {
			t.Errorf("different group %d has the same key", i)
		}
	}
}

func FuzzDecode(f *testing.F) {
	rng := rand.New(rand.NewPCG(3, 3))
	f.Add(sign(f, example()).Block)
	f.Add(must(encoder.Marshal(toWire(example(), testKey.ID()))))
	f.Add(must(encoder.Marshal(toWire(randomGroup(rng), testKey.ID()))))
	f.Fuzz(func(t *testing.T, data []byte) {
		// A fuzzer cannot forge a signature, so also sign its bytes as a body.
		blocks := [][]byte{data}
		version := uint64(1 + len(data)%2)
		if block, err := encoder.Marshal(envelope{version, data, testKey.Sign(signedMessage(version, data))}); err == nil {
			blocks = append(blocks, block)
		}
		for _, block := range blocks {
			g, err := Decode(block)
			if err != nil {
				if !isRefusal(err) {
					t.Fatalf("an error of no known kind: %v", err)
				}
				continue
			}
			checkDAGCBOR(t, block)
			if again := sign(t, g.Group); g.Author == again.Author && again.CID != g.CID {
				t.Fatalf("one group has two CIDs, %s and %s", g.CID, again.CID)
			}
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	for _, length := range []int{4, 1200} {
		b.Run(fmt.Sprintf("8x%dB", length), func(b *testing.B) {
			g := example()
			g.Completions = slices.Repeat([]Completion{{Text: strings.Repeat("x", length)}}, 8)
			block := sign(b, g).Block
			for b.Loop() {
				must(Decode(block))
			}
		})
	}
}
