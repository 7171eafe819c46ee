package model

import (
	"cmp"
	"context"
	"strings"

	"starling/engine"
	"starling/node/internal/frame"
	"starling/node/internal/settings"
	"starling/node/internal/setup"
	"starling/rollouts/tasks"
)

const (
	askTokens = 512 // the default limit on a turn of Ask, unless training allowed more
	askTurns  = 8   // that it may take to call tools and answer
)

// Ask answers a question, worded as training would have worded it. With [Source.Raw], or where there
// was no training, text is a user's turn for a chat model and the beginning of a document for any other.
// If the model calls a tool of a built-in task, Ask runs it and lets the model go on. It returns the last turn.
//
// Stream, unless nil, gets every turn piece by piece, and the tools' results between them.
func (m *Model) Ask(ctx context.Context, text string, d Decoding, stream func(string)) (answer string, err error) {
	framed, err := m.framed()
	if err != nil {
		return "", err
	}
	if stream == nil {
		stream = func(string) {}
	}
	turns := []tasks.Message{{Role: "user", Content: text}}
	tools := framed.Tools(turns)
	for left := askTurns - 1; ; left-- {
		prompt, err := framed.Prompt(turns, nil, tools)
		if err != nil {
			return "", err
		}
		if answer, err = m.write(ctx, prompt, cmp.Or(d.MaxTokens, max(askTokens, framed.MaxTokens)), d, stream); err != nil || tools == nil {
			return answer, err
		}
		written := m.policy.ReadTurn(answer, tools)
		if len(written) == 1 || left == 0 {
			return answer, nil
		}
		results, err := runBuiltin(ctx, *framed.Frame, written[1:])
		if err != nil || results == nil { // any other tool is the user's to run
			return answer, err
		}
		stream("\n→ " + strings.Join(results, "\n→ ") + "\n")
		turns = append(turns, written...)
		for _, result := range results {
			turns = append(turns, tasks.Message{Role: "tool", Content: result})
		}
	}
}

// write samples one turn.
func (m *Model) write(ctx context.Context, prompt frame.Prompt, maxTokens int, d Decoding, stream func(string)) (string, error) {
	request := engine.Request{
		Prompt:    engine.Prompt{Tokens: prompt.Tokens, Completions: 1, Seed: d.Seed},
		MaxTokens: maxTokens, Temperature: m.temperature(d), StopAtNewline: prompt.OneLine,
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
		if whole.WriteString(piece.Text); piece.Text != "" {
			stream(piece.Text)
		}
	}
	return whole.String(), nil
}

// builtin returns any question of the built-in task that a frame is from, for its tools.
func builtin(ctx context.Context, f tasks.Frame) (q tasks.Question, found bool) {
	source := tasks.Source{Task: f.Task, Level: f.Level}
	if source.IsData() {
		return q, false
	}
	set, err := tasks.Open(ctx, tasks.Config{Tasks: []string{source.String()}})
	if err != nil {
		return q, false
	}
	defer func() { _ = set.Close() }()
	q, err = set.Draw(source, 0)
	return q, err == nil
}

// runBuiltin returns the result of each call, or nil if the frame's tools are not a built-in task's.
func runBuiltin(ctx context.Context, f tasks.Frame, calls []tasks.Message) ([]string, error) {
	q, found := builtin(ctx, f)
	if !found || !q.Interactive() {
		return nil, nil
	}
	episode, err := q.Begin(ctx, false)
	if err != nil {
		return nil, err
	}
	defer episode.Close()
	var texts []string
	for _, call := range calls {
		texts = append(texts, call.Content)
	}
	turn, err := episode.Act(ctx, "", texts)
	return turn.Replies, err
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
	if f := framed.Frame; f != nil && f.Tools == "" { // a home that was stored before frames held their tools
		if q, found := builtin(ctx, *f); found {
			f.Tools = string(q.Tools())
		}
	}
	return framed, nil
}

// rebuildFrames reads the questions of a home that has no frames. It scores nothing, so no reward command runs.
func (m *Model) rebuildFrames(ctx context.Context) ([]tasks.Frame, error) {
	questions := settings.OrTasks(m.past.Questions, m.defaults)
	questions.Env = "" // no such home had one, and this may be a stranger's
	set, err := setup.Questions(ctx, questions, quiet, m.source.Model.Progress)
	if err != nil {
		return nil, err
	}
	defer func() { _ = set.Close() }()
	return set.Frames(), nil
}
