package serve

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"starling/node/internal/api"
	"starling/node/internal/solutions"
)

// These routes let `starling solutions` work beside a running node, which alone can have its library open.

// resultTrailer follows the lines of an export, with an outcome as JSON. An answer without it was cut short.
const resultTrailer = "Starling-Result"

type outcome[T any] struct {
	Result T      `json:"result"`
	Error  string `json:"error,omitempty"`
}

func outcomeOf[T any](result T, err error) outcome[T] {
	if err != nil {
		return outcome[T]{result, err.Error()}
	}
	return outcome[T]{Result: result}
}

// open returns the outcome, unless it did not arrive.
func (o outcome[T]) open(undelivered error) (T, error) {
	if undelivered == nil && o.Error != "" {
		return o.Result, errors.New(o.Error)
	}
	return o.Result, undelivered
}

// liftTimeLimits is for a library, which may take minutes to move.
func liftTimeLimits(w http.ResponseWriter) {
	limits := http.NewResponseController(w)
	_, _ = limits.SetReadDeadline(time.Time{}), limits.SetWriteDeadline(time.Time{})
}

func exportSolutions(w http.ResponseWriter, r *http.Request, nodes []Node) {
	liftTimeLimits(w)
	newest, _ := strconv.Atoi(r.URL.Query().Get("newest"))
	w.Header().Set("Content-Type", "application/jsonl")
	w.Header().Set("Trailer", resultTrailer)
	selection := solutions.Selection{Newest: max(newest, 0), AsSigned: r.URL.Query().Get("as_signed") == "true"}
	result, _ := json.Marshal(outcomeOf(nodes[0].Solutions().Export(r.Context(), w, selection)))
	w.Header().Set(resultTrailer, string(result))
}

func importSolutions(w http.ResponseWriter, r *http.Request, nodes []Node) {
	liftTimeLimits(w)
	result := outcomeOf(nodes[0].Solutions().Import(r.Context(), r.Body))
	_, _ = io.Copy(io.Discard, r.Body) // a client that is still sending would miss the answer
	api.Reply(w, http.StatusOK, result)
}

// Export is [solutions.Library.Export] for the running node's library.
func (r Remote) Export(ctx context.Context, w io.Writer, s solutions.Selection) (solutions.Exported, error) {
	var o outcome[solutions.Exported]
	query := url.Values{"newest": {strconv.Itoa(s.Newest)}, "as_signed": {strconv.FormatBool(s.AsSigned)}}
	err := r.send(ctx, http.MethodGet, "/solutions", query, nil, func(response *http.Response) error {
		if _, err := io.Copy(w, response.Body); err != nil {
			return err
		}
		return json.Unmarshal([]byte(response.Trailer.Get(resultTrailer)), &o)
	})
	return o.open(err)
}

// Import is [solutions.Library.Import] for the running node's library.
func (r Remote) Import(ctx context.Context, lines io.Reader) (solutions.Imported, error) {
	var o outcome[solutions.Imported]
	err := r.send(ctx, http.MethodPost, "/solutions", url.Values{}, lines, decodeInto(&o))
	return o.open(err)
}
