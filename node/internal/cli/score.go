package cli

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"starling/engine"
	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/settings"
)

const maxScoreLine = 16 << 20

type scoreRequest struct {
	Prompt     json.RawMessage `json:"prompt"` // raw text, or a list of messages
	Completion *string         `json:"completion"`
}

type scoreResult struct {
	PromptIDs     []int32   `json:"prompt_ids"`
	CompletionIDs []int32   `json:"completion_ids"`
	LogProbs      []float32 `json:"logprobs"`
}

func (a *app) scoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "score",
		Short: "Print the log-probabilities of given completions",
		Long: `Read JSON lines {"prompt", "completion"} from standard input, and print a JSON line
{"prompt_ids", "completion_ids", "logprobs"} for each. A prompt is raw text, or a list of
{"role", "content"} messages for the chat template. No end token is added to a completion.`,
		Example: `  echo '{"prompt": "2 + 2 =", "completion": " 4"}' | starling score --model openai-community/gpt2`,
	}
	source := addSourceFlags(cmd.Flags())
	temperature := 1.0
	cmd.Flags().Var(settings.Temperature(&temperature), "temperature", "divides the logits")
	configure.Own(cmd.Flags(), "temperature")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		m, err := a.openModel(cmd, source)
		if err != nil {
			return err
		}
		defer closeInto(&err, m)
		return eachLine(cmd.Context(), a.stdin, func(line []byte) error {
			result, err := score(cmd.Context(), m.Policy(), line, temperature)
			if err != nil {
				return err
			}
			return a.printJSON(result)
		})
	}
	return cmd
}

// eachLine calls do on every line that is not blank, and names the line in an error.
func eachLine(ctx context.Context, input io.Reader, do func(line []byte) error) error {
	// Reading through a pipe lets a signal end the wait for more input.
	text, feed := io.Pipe()
	defer func() { _ = text.Close() }()
	defer context.AfterFunc(ctx, func() { feed.CloseWithError(ctx.Err()) })()
	go func() {
		_, err := io.Copy(feed, transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
		feed.CloseWithError(err)
	}()

	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxScoreLine)
	number := 1
	for ; lines.Scan(); number++ {
		if line := bytes.TrimSpace(lines.Bytes()); len(line) > 0 {
			if err := do(line); err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over %d MiB; give one JSON object a line", number, maxScoreLine>>20)
	}
	return lines.Err()
}

func score(ctx context.Context, policy *engine.Policy, line []byte, temperature float64) (scoreResult, error) {
	const shape = `a line must be like {"prompt": "2 + 2 =", "completion": " 4"}`
	var request scoreRequest
	if err := json.Unmarshal(line, &request); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return scoreResult{}, fmt.Errorf("%w; %s", syntax, shape)
		}
		return scoreResult{}, errors.New(shape)
	}
	if request.Prompt == nil || request.Completion == nil {
		return scoreResult{}, errors.New(shape)
	}
	prompt, err := encodePrompt(policy, request.Prompt)
	if err != nil {
		return scoreResult{}, err
	}
	completion := policy.EncodeCompletion(*request.Completion)
	if len(completion) == 0 {
		return scoreResult{append([]int32{}, prompt...), []int32{}, []float32{}}, nil
	}
	if len(prompt) == 0 {
		return scoreResult{}, errors.New("the prompt is empty, and this model has no start token to predict from; give some text")
	}
	scores, err := policy.Score(ctx, []engine.Group{{Prompt: prompt, Completions: [][]int32{completion}}}, temperature)
	if err != nil {
		return scoreResult{}, err
	}
	return scoreResult{prompt, completion, scores[0][0]}, nil
}

func encodePrompt(policy *engine.Policy, prompt json.RawMessage) ([]int32, error) {
	var text *string
	if json.Unmarshal(prompt, &text) == nil && text != nil {
		return policy.EncodeRaw(*text), nil
	}
	var messages []engine.Message
	if json.Unmarshal(prompt, &messages) != nil || len(messages) == 0 {
		return nil, errors.New(`"prompt" must be text, or a list like [{"role": "user", "content": "Hello"}]`)
	}
	for i, message := range messages {
		if message.Role == "" {
			return nil, fmt.Errorf(`message %d of the prompt needs a "role", such as "user"`, i+1)
		}
	}
	return policy.EncodeChat(messages)
}
