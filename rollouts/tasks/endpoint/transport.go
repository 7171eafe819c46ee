package endpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	maxBody = 4 << 20
	// slowdown is how long one request fewer is sent at once, after the server has turned one away or kept it waiting.
	slowdown = time.Minute
)

var (
	errLate     = errors.New("it gave no reply")
	errTooLarge = fmt.Errorf("its reply has more than %d MiB", maxBody>>20)
)

// A limitedTransport bounds the requests in flight, and the time and the reply of each.
type limitedTransport struct {
	next     *http.Transport
	timeout  time.Duration
	slots    chan struct{} // holds a token for each request in flight, and for each that is withheld
	withheld atomic.Int64
}

func newLimitedTransport(parallel int, timeout time.Duration) *limitedTransport {
	next := &http.Transport{
		Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: parallel, IdleConnTimeout: time.Minute, ForceAttemptHTTP2: true,
	}
	return &limitedTransport{next: next, timeout: timeout, slots: make(chan struct{}, parallel)}
}

func (t *limitedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	caller := request.Context()
	select {
	case t.slots <- struct{}{}:
	case <-caller.Done():
		return nil, caller.Err()
	}
	ctx, cancel := context.WithTimeout(caller, t.timeout)
	defer cancel()
	response, err := t.fetch(request.WithContext(ctx))
	late := err != nil && ctx.Err() != nil && caller.Err() == nil
	t.release(late || err == nil && response.StatusCode == http.StatusTooManyRequests)
	if late {
		return nil, fmt.Errorf("%w within %s", errLate, t.timeout)
	}
	return response, err
}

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
