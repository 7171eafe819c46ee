package serve

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"syscall"
	"time"

	"starling/node/internal/api"
	"starling/node/internal/home"
	"starling/node/internal/report"
)

const (
	endpointFile    = "api.json"
	endpointVersion = 1
)

// An endpoint is how to reach a running node. The server leaves it in the node's home, for the home's owner alone to read.
type endpoint struct {
	Version int    `json:"version"`
	URL     string `json:"url"`
	Node    string `json:"node"` // its ID, since a server may hold several nodes
	Token   string `json:"token,omitempty"`
}

// Remote is the node that another process runs in Home, reached through its API.
type Remote struct {
	Home string
}

// Call asks the node for a route that answers with its status: /status, /pause or /resume.
func (r Remote) Call(ctx context.Context, method, path string) (status report.Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	err = r.send(ctx, method, path, url.Values{}, nil, decodeInto(&status))
	return status, err
}

func decodeInto(result any) func(*http.Response) error {
	return func(response *http.Response) error { return json.NewDecoder(response.Body).Decode(result) }
}

// send gives the node a body, which may be nil, and hands a good answer to read. It has no time limit.
func (r Remote) send(ctx context.Context, method, path string, query url.Values, body io.Reader, read func(*http.Response) error) error {
	notReady := fmt.Errorf("the node in %s is starting or stopping; try again in a moment", r.Home)
	var e endpoint
	switch err := home.At(r.Home).ReadJSON(endpointFile, &e); {
	case !home.At(r.Home).Locked(): // a node that was killed leaves its address behind
		return fmt.Errorf("no node is running in %s; start one with `starling node`, or name its --home", r.Home)
	case err != nil:
		return fmt.Errorf("cannot read the %s of %s (%w); restart the node to write it again", endpointFile, r.Home, err)
	case e == endpoint{}:
		return notReady
	case e.Version != endpointVersion:
		return fmt.Errorf("the %s of %s has format version %d, not %d; use the starling that runs the node", endpointFile, r.Home, e.Version, endpointVersion)
	}
	query.Set("node", e.Node)
	request, err := http.NewRequestWithContext(ctx, method, e.URL+path+"?"+query.Encode(), body)
	if err != nil {
		return err
	}
	if e.Token != "" {
		request.Header.Set("Authorization", "Bearer "+e.Token)
	}
	// A transport of its own keeps the token away from any proxy that the environment names.
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if errors.Is(err, syscall.ECONNREFUSED) || os.IsTimeout(err) {
		return notReady
	} else if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		refusal := api.Problem{Error: response.Status}
		_ = decodeInto(&refusal)(response) // without a reason, the status stands
		return fmt.Errorf("%s answered: %s", e.URL, refusal.Error)
	}
	return read(response)
}
