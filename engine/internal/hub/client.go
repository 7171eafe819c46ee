package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const maxAttempts = 4

var (
	errNotFound = errors.New("not found")

	// A large file's ETag is its SHA-256; a small one's is its Git object ID.
	checksumPattern = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// transient marks a failure that another attempt may not meet.
type transient struct{ error }

func (t transient) Unwrap() error { return t.error }

// remoteFile is what the Hub says of a file.
type remoteFile struct {
	name, commit, checksum string
	size                   int64
}

// lookUp asks for a file's metadata.
func (r repo) lookUp(ctx context.Context, revision, name string) (remoteFile, error) {
	var header http.Header
	err := r.retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, r.lookupTimeout)
		defer cancel()
		response, err := r.request(ctx, http.MethodHead, revision, name, 0)
		if err != nil {
			return err
		}
		header = response.Header
		return response.Body.Close()
	})
	if err != nil {
		return remoteFile{}, err
	}
	etag := cmp.Or(header.Get("X-Linked-Etag"), header.Get("Etag"))
	file := remoteFile{name: name, commit: header.Get("X-Repo-Commit"), checksum: strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)}
	file.size, err = strconv.ParseInt(cmp.Or(header.Get("X-Linked-Size"), header.Get("Content-Length")), 10, 64)
	// The commit and the checksum become paths.
	if err != nil || file.size < 0 || !commitPattern.MatchString(file.commit) || !checksumPattern.MatchString(file.checksum) {
		return remoteFile{}, fmt.Errorf("%s gave no commit, checksum or size for %s: check HF_ENDPOINT and any proxy", r.endpoint, name)
	}
	return file, nil
}

// request asks for a file from an offset on, and turns a refusal into an error.
func (r repo) request(ctx context.Context, method, revision, name string, offset int64) (*http.Response, error) {
	address := fmt.Sprintf("%s/%s/resolve/%s/%s", r.endpoint, r.name, url.PathEscape(revision), (&url.URL{Path: name}).EscapedPath())
	request, err := http.NewRequestWithContext(ctx, method, address, nil)
	if err != nil || request.URL.Host == "" {
		return nil, fmt.Errorf("HF_ENDPOINT is %q: it must be a URL such as https://huggingface.co", r.endpoint)
	}
	request.Header.Set("User-Agent", "starling")
	request.Header.Set("Accept-Encoding", "identity") // sizes and offsets are those of the file itself
	if r.token != "" {
		request.Header.Set("Authorization", "Bearer "+r.token)
	}
	if offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	response, err := (&http.Client{CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		return nil, transient{fmt.Errorf("cannot reach %s for model %s (%w): check the network, or name a model folder", r.endpoint, r.name, errors.Unwrap(err))}
	}
	status := response.StatusCode
	if status < http.StatusBadRequest {
		return response, nil
	}
	_ = response.Body.Close()
	switch {
	case status == http.StatusNotFound:
		return nil, errNotFound
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return nil, fmt.Errorf("model %s is not a folder, and %s refused it (HTTP %d): check the spelling; for a gated or private model, set HF_TOKEN", r.name, r.endpoint, status)
	case status == http.StatusTooManyRequests || status >= http.StatusInternalServerError:
		return nil, transient{fmt.Errorf("%s is failing or busy (HTTP %d for %s): try again later", r.endpoint, status, name)}
	}
	return nil, fmt.Errorf("%s answered HTTP %d for %s of model %s", r.endpoint, status, name, r.name)
}

// checkRedirect keeps the token from other hosts, and stops a look-up at the Hub's own answer for a large file: the
// storage that it points to knows no commit.
func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) >= 10 {
		return errors.New("too many redirects")
	}
	if next.Method == http.MethodHead && next.Response.Header.Get("X-Linked-Size") != "" {
		return http.ErrUseLastResponse
	}
	if first := via[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
		next.Header.Del("Authorization")
	}
	return nil
}

// retry repeats attempt while it fails transiently, up to maxAttempts times.
func (r repo) retry(ctx context.Context, attempt func() error) error {
	for n := 1; ; n++ {
		err := attempt()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if _, ok := errors.AsType[transient](err); !ok || n == maxAttempts {
			return err
		}
		select {
		case <-time.After(time.Duration(n) * r.retryDelay / 2):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
