package openai

import (
	"fmt"
	"unicode/utf8"

	"starling/engine"
)

// A logProb is one token's, in a chat.
type logProb struct {
	Token   string    `json:"token"`
	LogProb float32   `json:"logprob"`
	Bytes   []uint16  `json:"bytes"` // since JSON would write []byte as text
	Others  []logProb `json:"top_logprobs,omitzero"`
}

func chatLogProbs(tokens []scored) object {
	entry := func(t engine.Token) logProb {
		values := make([]uint16, len(t.Bytes))
		for i, b := range t.Bytes {
			values[i] = uint16(b)
		}
		return logProb{Token: spell(t), LogProb: finite(t.LogProb), Bytes: values}
	}
	content := make([]logProb, len(tokens))
	for i, t := range tokens {
		content[i] = entry(t.Token)
		content[i].Others = make([]logProb, len(t.Likeliest))
		for j, other := range t.Likeliest {
			content[i].Others[j] = entry(other)
		}
	}
	return object{"content": content, "refusal": nil}
}

func textLogProbs(tokens []scored) object {
	n := len(tokens)
	texts, logProbs, others, offsets := make([]string, n), make([]*float32, n), make([]map[string]float32, n), make([]int, n)
	for i, t := range tokens {
		if texts[i], offsets[i] = spell(t.Token), t.offset; t.first {
			continue
		}
		logProbs[i] = new(finite(t.Token.LogProb))
		others[i] = map[string]float32{texts[i]: *logProbs[i]}
		for _, other := range t.Likeliest {
			others[i][spell(other)] = finite(other.LogProb)
		}
	}
	return object{"tokens": texts, "token_logprobs": logProbs, "top_logprobs": others, "text_offset": offsets}
}

// characters counts those that start in a token, which may hold only part of one.
func characters(token []byte) (n int) {
	for _, b := range token {
		if utf8.RuneStart(b) {
			n++
		}
	}
	return n
}

// spell tells apart the tokens that are not text.
func spell(t engine.Token) string {
	switch {
	case t.Bytes == nil:
		return fmt.Sprintf("token_id:%d", t.ID)
	case utf8.Valid(t.Bytes):
		return string(t.Bytes)
	}
	text := "bytes:"
	for _, b := range t.Bytes {
		text += fmt.Sprintf(`\x%02x`, b)
	}
	return text
}

// finite gives OpenAI's number for what JSON cannot hold.
func finite(logProb float32) float32 {
	if logProb > -9999 {
		return logProb
	}
	return -9999
}
