package rollouts

import (
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// These types, with Question and Completion, are the format. A field with no cbor tag takes its json tag.

type envelope struct {
	Version   uint64          `cbor:"version"`
	Body      cbor.RawMessage `cbor:"body"`
	Signature []byte          `cbor:"signature"`
}

type wireGroup struct {
	Swarm       string            `cbor:"swarm"`
	Author      [32]byte          `cbor:"author"`
	Time        int64             `cbor:"time"` // milliseconds since 1970
	Model       string            `cbor:"model"`
	Round       int               `cbor:"round"`
	Question    Question          `cbor:"question"`
	Completions []Completion      `cbor:"completions"`
	Extensions  map[string][]byte `cbor:"extensions"`
}

var (
	// encoder writes DAG-CBOR, which the library's deterministic preset does not.
	encoder = must(cbor.EncOptions{
		Sort:          cbor.SortLengthFirst,
		ShortestFloat: cbor.ShortestFloatNone,
		NaNConvert:    cbor.NaNConvertReject,
		InfConvert:    cbor.InfConvertReject,
		IndefLength:   cbor.IndefLengthForbidden,
		NilContainers: cbor.NilContainerAsEmpty,
	}.EncMode())
	// decoder bounds what a small block can make us allocate. It need not be
	// strict otherwise, as Decode encodes the result again and compares.
	decoder = must(cbor.DecOptions{MaxArrayElements: maxItems, MaxMapPairs: maxItems}.DecMode())
	// peeker reads the version out of a block of any shape.
	peeker = must(cbor.DecOptions{}.DecMode())
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// toWire returns the one form of g that may be encoded.
func toWire(g Group, author [32]byte) wireGroup {
	w := wireGroup{
		Swarm:       validText(g.Swarm),
		Author:      author,
		Time:        g.Time.UnixMilli(),
		Model:       validText(g.Model),
		Round:       g.Round,
		Question:    Question{validText(g.Question.Ref), make([]Message, len(g.Question.Messages)), validText(g.Question.Answer)},
		Completions: make([]Completion, len(g.Completions)),
	}
	for i, m := range g.Question.Messages {
		w.Question.Messages[i] = Message{validText(m.Role), validText(m.Content)}
	}
	for i, c := range g.Completions {
		w.Completions[i] = Completion{validText(c.Text), c.Ended, plainZero(c.Reward), plainZero(c.LogProb)}
	}
	if len(g.Extensions) > 0 {
		w.Extensions = make(map[string][]byte, len(g.Extensions))
		for name, value := range g.Extensions {
			w.Extensions[validText(name)] = append([]byte{}, value...)
		}
	}
	return w
}

func (w wireGroup) group(version uint64) Group {
	g := Group{
		Swarm:       w.Swarm,
		Time:        time.UnixMilli(w.Time).UTC(),
		Model:       w.Model,
		Round:       w.Round,
		Question:    w.Question,
		Completions: w.Completions,
		Episodes:    version == episodeVersion,
	}
	if len(w.Extensions) > 0 {
		g.Extensions = w.Extensions
	}
	return g
}

// validText is needed because the library encodes invalid UTF-8 that it then refuses to decode.
func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// plainZero turns −0 into 0, the only zero that DAG-CBOR has.
func plainZero(x float64) float64 {
	if x == 0 {
		return 0
	}
	return x
}
