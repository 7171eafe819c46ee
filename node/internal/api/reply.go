package api

import (
	"encoding/json"
	"net/http"
	"strings"
)

// Reply answers with JSON.
func Reply(w http.ResponseWriter, code int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		Reply(w, http.StatusInternalServerError, Problem{err.Error()})
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(append(body, '\n')) // fails only if the client has left
}

// A Problem is the body of a refusal, outside /v1.
type Problem struct {
	Error string `json:"error"`
}

// A Fault is an error of the routes under /v1, which marshals as OpenAI's do.
type Fault struct {
	Status      int
	Message     string
	Param, Code string // may be empty
}

func (f *Fault) Error() string { return f.Message }

// MarshalJSON writes the whole body of the reply.
func (f *Fault) MarshalJSON() ([]byte, error) {
	body := map[string]any{"message": f.Message, "type": "invalid_request_error", "param": nil, "code": nil}
	if f.Status >= http.StatusInternalServerError {
		body["type"] = "server_error"
	}
	for key, value := range map[string]string{"param": f.Param, "code": f.Code} {
		if value != "" {
			body[key] = value
		}
	}
	return json.Marshal(map[string]any{"error": body})
}

// Refuse answers with an error in the shape that the request's route has.
func Refuse(w http.ResponseWriter, r *http.Request, code int, reason string) {
	if strings.HasPrefix(r.URL.Path, "/v1/") {
		Reply(w, code, &Fault{Status: code, Message: reason})
		return
	}
	Reply(w, code, Problem{reason})
}

// jsonErrors replaces the plain text with which net/http refuses an unknown route, method or file.
type jsonErrors struct {
	http.ResponseWriter
	request  *http.Request
	replaced bool
}

func (w *jsonErrors) WriteHeader(code int) {
	if code < http.StatusBadRequest || !strings.HasPrefix(w.Header().Get("Content-Type"), "text/plain") {
		w.ResponseWriter.WriteHeader(code)
		return
	}
	w.replaced = true
	Refuse(w.ResponseWriter, w.request, code, w.request.Method+" "+w.request.URL.Path+": "+strings.ToLower(http.StatusText(code)))
}

func (w *jsonErrors) Write(text []byte) (int, error) {
	if w.replaced {
		return len(text), nil
	}
	return w.ResponseWriter.Write(text)
}

// Unwrap lets a stream flush, and set its deadlines.
func (w *jsonErrors) Unwrap() http.ResponseWriter { return w.ResponseWriter }
