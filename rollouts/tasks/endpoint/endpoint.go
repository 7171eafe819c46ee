// Package endpoint asks a model behind an OpenAI endpoint for chat completions, many at
// once. It retries what may succeed later, and slows down for a server that asks it to.
package endpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"
	openai "github.com/sashabaranov/go-openai"
	"golang.org/x/sync/semaphore"
)

// ErrUnusable marks a failure that no other request would escape: a wrong address, key or model's name.
// An endpoint that has answered before is only down for now, and its failures are not marked.
var ErrUnusable = errors.New("the endpoint cannot be used")

// ErrRefused marks a request that the server will never take, such as one that is too long for its model.
var ErrRefused = errors.New("the request was refused")

// ErrSpent is the failure of every request after Config.MaxRequests.
var ErrSpent = errors.New("all the requests that were allowed have been sent")

// A Config says where a model is, and how hard it may be driven.
type Config struct {
	URL      string        // such as http://localhost:8000/v1
	Model    string        // if empty, the only one that the server lists
	Key      string        // if empty, OPENAI_API_KEY where that is meant for this server
	Parallel int           // requests at once; 1 if zero
	Timeout  time.Duration // for each try, once its turn has come; 2 minutes if zero

	MaxRequests int64 // for completions, each retry included; no limit if zero
}

// A Client is safe for concurrent use. Its errors never hold the key.
type Client struct {
	api       *openai.Client
	transport *limitedTransport
	key       string

	listing *semaphore.Weighted // held while model is in use
	model   string

	answered atomic.Bool
	refused  [len(extras)]atomic.Bool
}

const (
	retries     = 6
	firstPause  = time.Second / 2
	longestWait = time.Minute
)

// New checks the configuration, and connects to nothing yet.
func New(config Config) (*Client, error) {
	base, err := parseURL(config.URL)
	if err != nil {
		return nil, err
	}
	c := &Client{
		transport: newLimitedTransport(config),
		key:       strings.TrimSpace(cmp.Or(config.Key, sharedKey(base))), listing: semaphore.NewWeighted(1), model: config.Model,
	}
	retrying := &retryablehttp.Client{
		HTTPClient: &http.Client{Transport: c.transport},
		RetryMax:   retries, RetryWaitMin: firstPause, RetryWaitMax: longestWait,
		CheckRetry: c.worthRetrying, ErrorHandler: retryablehttp.PassthroughErrorHandler,
		Backoff: func(first, longest time.Duration, try int, response *http.Response) time.Duration {
			return min(retryablehttp.DefaultBackoff(first, longest, try, response), longest) // the transport waits out a longer Retry-After
		},
	}
	options := openai.DefaultConfig(c.key)
	options.BaseURL, options.HTTPClient = base.String(), retrying.StandardClient()
	c.api = openai.NewClientWithConfig(options)
	return c, nil
}

// parseURL takes an address as people copy it: of the server, of its API or of the route.
func parseURL(address string) (*url.URL, error) {
	base, err := url.Parse(address)
	switch {
	case strings.ContainsAny(address, "@?"):
		return nil, errors.New("the address holds a password or a query, which the home and the log would show: leave it out")
	case err != nil || base.Scheme != "http" && base.Scheme != "https" || base.Host == "":
		return nil, fmt.Errorf("%.80q is not an address such as http://localhost:8000/v1", address)
	}
	base.Path = cmp.Or(strings.TrimSuffix(strings.TrimSuffix(base.Path, "/"), "/chat/completions"), "/v1")
	return base, nil
}

// sharedKey returns OPENAI_API_KEY for OpenAI, for the server of OPENAI_BASE_URL and for this
// machine. The variable is often set for other programs, and no other server should learn it.
func sharedKey(base *url.URL) string {
	named, err := url.Parse(os.Getenv("OPENAI_BASE_URL"))
	if IsLocal(base.String()) || base.Scheme == "https" && base.Host == "api.openai.com" || err == nil && named.Scheme == base.Scheme && named.Host == base.Host {
		return os.Getenv("OPENAI_API_KEY")
	}
	return ""
}

// IsLocal reports whether an address is of a server on this machine.
func IsLocal(address string) bool {
	base, err := url.Parse(address)
	return err == nil && (base.Hostname() == "localhost" || net.ParseIP(base.Hostname()).IsLoopback())
}

func (c *Client) worthRetrying(ctx context.Context, response *http.Response, err error) (bool, error) {
	final := errors.Is(err, errLate) || errors.Is(err, errTooLarge) || errors.Is(err, errMoved) || errors.Is(err, ErrSpent)
	if final || unreachable(err) && !c.answered.Load() {
		return false, nil
	}
	return retryablehttp.DefaultRetryPolicy(ctx, response, err)
}

func unreachable(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial"
}

// Model returns the model's name, which it may have to ask the server for.
func (c *Client) Model(ctx context.Context) (string, error) {
	if err := c.listing.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer c.listing.Release(1)
	if c.model != "" {
		return c.model, nil
	}
	list, err := c.api.ListModels(ctx)
	if err != nil {
		return "", cmp.Or(ctx.Err(), fmt.Errorf("no model is named, and asking for its models failed: %w", c.explain(err)))
	}
	var names []string
	for _, model := range list.Models {
		names = append(names, c.hideKey(model.ID))
	}
	if len(names) != 1 {
		return "", fmt.Errorf("%w until one of its %d models is named, such as %.60q", ErrUnusable, len(names), names[:min(len(names), 5)])
	}
	c.model = list.Models[0].ID
	return c.model, nil
}

// statusOf returns 0 for a failure that is no answer of the server's.
func statusOf(err error) (status int, message string) {
	if refused, ok := errors.AsType[*openai.APIError](err); ok {
		return refused.HTTPStatusCode, refused.Message
	}
	if refused, ok := errors.AsType[*openai.RequestError](err); ok {
		return refused.HTTPStatusCode, string(refused.Body)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return statusOf(failed.Err)
	}
	return 0, err.Error()
}

// explain makes a new error, since a server may repeat the key in its refusal.
func (c *Client) explain(err error) error {
	if errors.Is(err, ErrSpent) {
		return ErrSpent
	}
	status, message := statusOf(err)
	if message = c.hideKey(message); status != 0 {
		message = fmt.Sprintf("it answered %d %s: %.300q", status, http.StatusText(status), message)
	}
	wrong := status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound || errors.Is(err, errMoved)
	if (wrong || unreachable(err)) && !c.answered.Load() {
		return fmt.Errorf("%w: %s", ErrUnusable, message)
	}
	if isRefusal(status) {
		return fmt.Errorf("%w: %s", ErrRefused, message)
	}
	return errors.New(message)
}

func isRefusal(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity
}

// hideKey leaves alone the short words that stand for no key, such as "x" and "EMPTY", since they occur in any text.
func (c *Client) hideKey(text string) string {
	if len(c.key) < 8 {
		return text
	}
	return strings.ReplaceAll(text, c.key, "[key]")
}

// Sent counts the requests for completions that have gone out, retries included.
func (c *Client) Sent() int64 { return c.transport.sent.Load() }

// Close ends the connections that are idle.
func (c *Client) Close() { c.transport.next.CloseIdleConnections() }
