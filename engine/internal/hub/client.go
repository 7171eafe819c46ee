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

const (
	maxAttempts = 4
	maxWait     = 310 // seconds; the Hub counts requests over five minutes
)

var (
	errNotFound = errors.New("not found")

	// A large file's ETag is its SHA-256; a small one's is its Git object ID.
	checksumPattern = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// transient marks a failure that another attempt may not meet.
type transient struct {
	error
	wait int // seconds that the server asks for
}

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
		response, err := r.request(ctx, http.MethodHead, r.fileRoute(revision, name), 0)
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

func (r repo) fileRoute(revision, name string) string {
	route := fmt.Sprintf("/%s/resolve/%s/%s", r.name, url.PathEscape(revision), (&url.URL{Path: name}).EscapedPath())
	if r.dataset {
		return "/datasets" + route
	}
	return route
}

// request asks for a route from an offset on, and turns a refusal into an error.
func (r repo) request(ctx context.Context, method, route string, offset int64) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.endpoint+route, nil)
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
		return nil, transient{error: fmt.Errorf("cannot reach %s for %s (%w): check the network, or name a local copy",
			r.endpoint, r, errors.Unwrap(err))}
	}
	if response.StatusCode < http.StatusBadRequest {
		return response, nil
	}
	_ = response.Body.Close()
	if response.StatusCode == http.StatusUnauthorized && r.token != "" { // a stale token is refused even for public files
		anonymous := r
		anonymous.token = ""
		again, err := anonymous.request(ctx, method, route, offset)
		if _, ok := errors.AsType[transient](err); ok || err == nil || errors.Is(err, errNotFound) {
			return again, err
		}
	}
	return nil, r.refusal(response)
}

func (r repo) refusal(response *http.Response) error {
	status, advice := response.StatusCode, "check the spelling; if it is gated or private, set HF_TOKEN"
	answer := fmt.Sprintf("HTTP %d", status)
	if message := response.Header.Get("X-Error-Message"); message != "" {
		answer += fmt.Sprintf(", %.300q", message)
	}
	switch gated := response.Header.Get("X-Error-Code") == "GatedRepo"; {
	case status == http.StatusNotFound:
		return errNotFound
	case status == http.StatusTooManyRequests:
		wait := askedWait(response.Header)
		return transient{fmt.Errorf("%s limits this machine's requests (%s): set HF_TOKEN, or try again in %s",
			r.endpoint, answer, time.Duration(cmp.Or(wait, 300))*time.Second), wait}
	case status >= http.StatusInternalServerError:
		return transient{error: fmt.Errorf("%s is failing (%s): try again later", r.endpoint, answer)}
	case status != http.StatusUnauthorized && status != http.StatusForbidden:
		return fmt.Errorf("%s answered %s for %s", r.endpoint, answer, r)
	case status == http.StatusUnauthorized && r.token != "":
		advice = "check the spelling; if it is gated or private, your token has expired or lacks access, so " + r.renewal()
	case gated:
		advice = "it is gated, so accept its terms on its page, and set HF_TOKEN to a token of that account"
	}
	return fmt.Errorf("%s is not a local path, and %s refused it (%s): %s", r, r.endpoint, answer, advice)
}

var rateLimitReset = regexp.MustCompile(`;\s*t=(\d{1,9})`)

// askedWait reads Retry-After, in seconds or as a date, or else the time to the reset in RateLimit.
func askedWait(header http.Header) (seconds int) {
	if seconds, err := strconv.Atoi(header.Get("Retry-After")); err == nil {
		return max(seconds, 0)
	}
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return max(int(time.Until(date).Seconds())+1, 0)
	}
	if reset := rateLimitReset.FindStringSubmatch(header.Get("RateLimit")); reset != nil {
		seconds, _ = strconv.Atoi(reset[1])
	}
	return seconds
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
		failure, ok := errors.AsType[transient](err)
		if !ok || n == maxAttempts || failure.wait > maxWait {
			return err
		}
		if failure.wait > 0 {
			r.progress(fmt.Sprintf("(waiting %d s for the Hub's rate limit)", failure.wait), 0, 0)
		}
		select {
		case <-time.After(time.Duration(failure.wait)*r.second + time.Duration(n)*r.second/2):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
