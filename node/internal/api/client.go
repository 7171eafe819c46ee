package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"time"

	"starling/node/internal/home"
)

const (
	endpointFile    = "api.json"
	endpointVersion = 1
)

// Endpoint is how to reach a running node. The node leaves it in its home.
type Endpoint struct {
	Version int    `json:"version"`
	URL     string `json:"url"`
	Node    string `json:"node"` // its ID, since a server may hold several nodes
	Token   string `json:"token,omitempty"`
}

// Save writes e into a home, whole or not at all, for the home's owner alone to read.
func (e Endpoint) Save(dir home.Dir) error {
	e.Version = endpointVersion
	text, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return dir.WriteFile(endpointFile, append(text, '\n'))
}

// LoadEndpoint reads what Save wrote.
func LoadEndpoint(dir home.Dir) (Endpoint, error) {
	var e Endpoint
	path := filepath.Join(dir.String(), endpointFile)
	text, err := dir.ReadFile(endpointFile)
	if err != nil {
		return e, err
	}
	if err := json.Unmarshal(text, &e); err != nil {
		return e, fmt.Errorf("%s is damaged; restart the node to write it again", path)
	}
	if e.Version != endpointVersion {
		return e, fmt.Errorf("%s has format version %d, not %d; use the starling that runs the node", path, e.Version, endpointVersion)
	}
	return e, nil
}

// RemoveEndpoint undoes Save, unless the home has since passed to a node that is not at url.
func RemoveEndpoint(dir home.Dir, url string) error {
	if e, err := LoadEndpoint(dir); err != nil || e.URL != url {
		return nil
	}
	return dir.Remove(endpointFile)
}

// Call asks the node for a route, and decodes its answer into result.
func (e Endpoint) Call(ctx context.Context, method, path string, result any) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	return e.Stream(ctx, method, path, url.Values{}, nil, func(response *http.Response) error { return json.NewDecoder(response.Body).Decode(result) })
}

// Stream sends the node a body, which may be nil, and hands a good answer to read. It has no time limit.
func (e Endpoint) Stream(ctx context.Context, method, path string, query url.Values, body io.Reader, read func(*http.Response) error) error {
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
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		refusal := problem{response.Status}
		_ = json.NewDecoder(response.Body).Decode(&refusal) // without a reason, the status stands
		return fmt.Errorf("%s answered: %s", e.URL, refusal.Error)
	}
	return read(response)
}
