package hub

import (
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	testModel  = "owner/model"
	testCommit = "0123456789abcdef0123456789abcdef01234567"
)

// fakeHub serves one model as the Hub does: small files itself, and weights by a redirect to another host.
type fakeHub struct {
	files        map[string]string
	hub, storage *httptest.Server

	// intercept may answer a request in the hub's or the storage's place. Set it while no request is under way.
	intercept func(w http.ResponseWriter, r *http.Request) bool

	mutex    sync.Mutex
	requests []*http.Request
}

// newFakeHub also points the environment at the hub and at an empty cache.
func newFakeHub(t *testing.T) *fakeHub {
	h := &fakeHub{files: map[string]string{
		"config.json":           "{}",
		"tokenizer.json":        `{"model": {}}`,
		"tokenizer_config.json": `{"eos_token": "x"}`,
		"model.safetensors":     strings.Repeat("0123456789", 1000),
	}}
	serve := func(handler http.HandlerFunc) *httptest.Server {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			h.mutex.Lock()
			h.requests = append(h.requests, r)
			intercept := h.intercept
			h.mutex.Unlock()
			if intercept == nil || !intercept(w, r) {
				handler(w, r)
			}
		}))
		t.Cleanup(server.Close)
		return server
	}
	h.hub, h.storage = serve(h.serveHub), serve(h.serveFile)
	for _, variable := range []string{
		"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_TOKEN", "HF_TOKEN_PATH",
		"HUGGING_FACE_HUB_TOKEN", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "XDG_CACHE_HOME",
	} {
		t.Setenv(variable, "")
	}
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_ENDPOINT", h.hub.URL+"/")
	return h
}

func (h *fakeHub) serveHub(w http.ResponseWriter, r *http.Request) {
	if rest, ok := strings.CutPrefix(r.URL.Path, "/renamed/"); ok {
		http.Redirect(w, r, "/"+testModel+"/"+rest, http.StatusTemporaryRedirect)
		return
	}
	folder, name := path.Split(r.URL.Path)
	contents, ok := h.files[name]
	if revision := strings.TrimPrefix(folder, "/"+testModel+"/resolve/"); !ok || revision != "main/" && revision != testCommit+"/" {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("X-Repo-Commit", testCommit)
	if strings.HasSuffix(name, ".safetensors") {
		w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(contents))))
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(contents)))
		http.Redirect(w, r, h.storage.URL+"/stored/"+name, http.StatusFound)
		return
	}
	w.Header().Set("Etag", fmt.Sprintf(`W/"%x"`, sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(contents), contents))))
	h.serveFile(w, r)
}

func (h *fakeHub) serveFile(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, strings.NewReader(h.files[path.Base(r.URL.Path)]))
}

func (h *fakeHub) setIntercept(intercept func(http.ResponseWriter, *http.Request) bool) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.intercept = intercept
}

// take returns the requests since it was last called.
func (h *fakeHub) take() []*http.Request {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	requests := h.requests
	h.requests = nil
	return requests
}

// takeRanges is take, reduced to the Range header of each request to the storage.
func (h *fakeHub) takeRanges() (ranges []string) {
	for _, r := range h.take() {
		if isStored(r) {
			ranges = append(ranges, r.Header.Get("Range"))
		}
	}
	return ranges
}

func isStored(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/stored/") }
