package endpoint

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"
)

const (
	maxBody = 4 << 20
	// slowdown is how long one request fewer is sent at once, after the server has turned one away or kept it waiting.
	slowdown = time.Minute
	// longestQuiet bounds the wait that a server may ask for.
	longestQuiet = time.Hour
)

var (
	errLate     = errors.New("it gave no reply")
	errMoved    = errors.New("it redirects, and questions go to no other address than the one given")
	errTooLarge = fmt.Errorf("its reply has more than %d MiB", maxBody>>20)
)

// A limitedTransport bounds the requests in all and in flight, and the time and the reply of each.
type limitedTransport struct {
	next     *http.Transport
	timeout  time.Duration
	slots    chan struct{} // holds a token for each request in flight, and for each that is withheld
	withheld atomic.Int64

	mostSent   int64
	sent       atomic.Int64
	quietUntil atomic.Pointer[time.Time] // as the server's last Retry-After asked
}

func newLimitedTransport(c Config) *limitedTransport {
	parallel := max(c.Parallel, 1)
	t := &limitedTransport{
		next: &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: parallel, IdleConnTimeout: time.Minute, ForceAttemptHTTP2: true,
		},
		timeout: cmp.Or(c.Timeout, 2*time.Minute), slots: make(chan struct{}, parallel), mostSent: cmp.Or(c.MaxRequests, math.MaxInt64),
	}
	t.quietUntil.Store(new(time.Time))
	return t
}

func (t *limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	caller := request.Context()
	if err := t.awaitTurn(caller); err != nil {
		return nil, err
	}
	counts := request.Method == http.MethodPost // a list of models costs nothing
	if counts && !t.spend() {
		t.release(false)
		return nil, ErrSpent
	}
	ctx, cancel := context.WithTimeout(caller, t.timeout)
	defer cancel()
	response, err := t.fetch(request.WithContext(ctx))
	if counts && unreachable(err) {
		t.sent.Add(-1)
	}
	if wait := retryablehttp.DefaultBackoff(0, 0, 0, response); wait > 0 { // which is then the server's Retry-After
		t.quietUntil.Store(new(time.Now().Add(min(wait, longestQuiet))))
	}
	late := err != nil && ctx.Err() != nil && caller.Err() == nil
	t.release(late || err == nil && response.StatusCode == http.StatusTooManyRequests)
	if late {
		return nil, fmt.Errorf("%w within %s", errLate, t.timeout)
	}
	return response, err
}

// awaitTurn takes a slot. A rate limit is on the account, so a server that asks one request to wait is sent no other either.
func (t *limitedTransport) awaitTurn(ctx context.Context) error {
	select {
	case t.slots <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	for t.sent.Load() < t.mostSent && time.Now().Before(*t.quietUntil.Load()) {
		select {
		case <-time.After(time.Until(*t.quietUntil.Load())):
		case <-ctx.Done():
			t.release(false)
			return ctx.Err()
		}
	}
	return nil
}

// spend counts a request, unless that would be one too many.
func (t *limitedTransport) spend() bool {
	for sent := t.sent.Load(); sent < t.mostSent; sent = t.sent.Load() {
		if t.sent.CompareAndSwap(sent, sent+1) {
			return true
		}
	}
	return false
}

// bodyKey is the key of a context's *[]byte, which gets the reply as it came.
type bodyKey struct{}

// fetch reads the whole reply, so that the slot and the time limit cover it.
func (t *limitedTransport) fetch(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	if len(body) > maxBody {
		return nil, errTooLarge
	}
	if response.StatusCode/100 == 3 {
		return nil, fmt.Errorf("%w: try %.200q", errMoved, response.Header.Get("Location"))
	}
	if kept, wanted := request.Context().Value(bodyKey{}).(*[]byte); wanted {
		*kept = body
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	return response, nil
}

// release frees a slot: for an overloaded server only later, unless it is the last.
func (t *limitedTransport) release(overloaded bool) {
	if !overloaded {
		<-t.slots
		return
	}
	free := func() { t.withheld.Add(-1); <-t.slots }
	if t.withheld.Add(1) < int64(cap(t.slots)) {
		time.AfterFunc(slowdown, free)
	} else {
		free()
	}
}
