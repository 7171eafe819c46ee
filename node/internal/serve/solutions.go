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

func (o outcome[T]) open() (T, error) {
	if o.Error != "" {
		return o.Result, errors.New(o.Error)
	}
	return o.Result, nil
}

// withLibrary lifts the server's time limits, since a library may take minutes to move.
func (h handler) withLibrary(answer func(http.ResponseWriter, *http.Request, solutions.Library)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h.choose(func(w http.ResponseWriter, nodes []Node) {
			limits := http.NewResponseController(w)
			_, _ = limits.SetReadDeadline(time.Time{}), limits.SetWriteDeadline(time.Time{})
			answer(w, r, nodes[0].Solutions())
		})(w, r)
	}
}

func exportSolutions(w http.ResponseWriter, r *http.Request, l solutions.Library) {
	newest, _ := strconv.Atoi(r.URL.Query().Get("newest"))
	w.Header().Set("Content-Type", "application/jsonl")
	w.Header().Set("Trailer", resultTrailer)
	result, _ := json.Marshal(outcomeOf(l.Export(r.Context(), w, solutions.Selection{Newest: max(newest, 0), AsSigned: r.URL.Query().Get("as_signed") == "true"})))
	w.Header().Set(resultTrailer, string(result))
}

func importSolutions(w http.ResponseWriter, r *http.Request, l solutions.Library) {
	result := outcomeOf(l.Import(r.Context(), r.Body))
	_, _ = io.Copy(io.Discard, r.Body) // a client that is still sending would miss the answer
	api.Reply(w, http.StatusOK, result)
}

// Export is [solutions.Library.Export] for the running node's library.
func (r Remote) Export(ctx context.Context, w io.Writer, s solutions.Selection) (solutions.Exported, error) {
	var o outcome[solutions.Exported]
	query := url.Values{"newest": {strconv.Itoa(s.Newest)}, "as_signed": {strconv.FormatBool(s.AsSigned)}}
	err := r.reach(func(e api.Endpoint) error {
		return e.Stream(ctx, http.MethodGet, "/solutions", query, nil, func(response *http.Response) error {
			if _, err := io.Copy(w, response.Body); err != nil {
				return err
			}
			return json.Unmarshal([]byte(response.Trailer.Get(resultTrailer)), &o)
		})
	})
	if err != nil {
		return o.Result, err
	}
	return o.open()
}

// Import is [solutions.Library.Import] for the running node's library.
func (r Remote) Import(ctx context.Context, lines io.Reader) (solutions.Imported, error) {
	var o outcome[solutions.Imported]
	err := r.reach(func(e api.Endpoint) error {
		return e.Stream(ctx, http.MethodPost, "/solutions", url.Values{}, lines, func(response *http.Response) error {
			return json.NewDecoder(response.Body).Decode(&o)
		})
	})
	if err != nil {
		return o.Result, err
	}
	return o.open()
}
