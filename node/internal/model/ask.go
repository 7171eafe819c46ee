package model

import (
	"cmp"
	"context"
	"strings"

	"starling/engine"
	"starling/node/internal/frame"
	"starling/node/internal/settings"
	"starling/rollouts/tasks"
)

// askTokens is the default limit on an answer to Ask, unless training allowed more.
const askTokens = 512

// Ask answers a question, worded as training would have worded it. With [Source.Raw], or where there
// was no training, text is a user's turn for a chat model and the beginning of a document for any other.
// Stream, unless nil, gets the answer piece by piece.
func (m *Model) Ask(ctx context.Context, text string, d Decoding, stream func(string)) (answer string, err error) {
	framed, err := m.framed()
	if err != nil {
		return "", err
	}
	prompt, err := framed.Prompt([]tasks.Message{{Role: "user", Content: text}}, nil)
	if err != nil {
		return "", err
	}
	request := engine.Request{
		Prompt:    engine.Prompt{Tokens: prompt.Tokens, Completions: 1, Seed: d.Seed},
		MaxTokens: cmp.Or(d.MaxTokens, max(askTokens, framed.MaxTokens)), Temperature: m.temperature(d),
		StopAtNewline: prompt.OneLine,
	}
	var whole strings.Builder
	opened := false
	for piece, err := range m.policy.Answer(ctx, request) {
		if err != nil {
			return "", err
		}
		if !opened {
			opened, piece.Text = true, prompt.Open(piece.Text)
		}
		whole.WriteString(piece.Text)
		if stream != nil && piece.Text != "" {
			stream(piece.Text)
		}
	}
	return whole.String(), nil
}

// findFrame looks in the home's record, or in the model itself if that is an export.
func (m *Model) findFrame(ctx context.Context) (framed frame.Model, err error) {
	record, log := m.origin.Past, m.origin.Log
	framed = frame.Model{
		Policy: m.policy, Style: m.encoder.Style, Temperature: m.temperature(Decoding{}),
		MaxTokens: cmp.Or(record.AnswerTokens, m.past.MaxTokens),
	}
	frames := record.Frames
	switch {
	case m.source.Raw && m.source.Task != "":
		return framed, settings.Invalidf("--raw leaves out the wording that --task chooses: give one of them")
	case m.source.Raw:
		return framed, nil
	case !record.Exists():
		frames = frame.Imported(m.policy)
	case frames == nil:
		if frames, err = m.rebuildFrames(ctx); err != nil {
			log.Warn("this home is from before homes kept their instruction and examples, and its questions cannot be read "+
				"to make them again; the model is asked without them, and may answer badly", "cause", err)
			frames = []tasks.Frame{{Instruction: m.past.System}}
		}
	}
	if framed.Frame, err = frame.Choose(frames, m.source.Task, framed.Style, log); err != nil {
		return framed, settings.Invalidf("%v", err)
	}
	return framed, nil
}

// rebuildFrames reads the questions of a home that has no frames. It scores nothing, so no reward command runs.
func (m *Model) rebuildFrames(ctx context.Context) ([]tasks.Frame, error) {
	questions := settings.OrTasks(m.past.Questions, m.defaults)
	questions.Env = "" // no such home had one, and this may be a stranger's
	set, err := m.openQuietly(ctx, questions)
	if err != nil {
		return nil, err
	}
	defer func() { _ = set.Close() }()
	return set.Frames(), nil
}
