package cli

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"starling/node/internal/home"
	"starling/node/internal/serve"
)

// portFile holds the port that a folder's API was last given, so that a dashboard left open finds the next run.
const portFile = "api.port"

// listenAPI takes the address that c names. Failing that it takes dir's last port if it is free, or else any.
func listenAPI(c serve.Config, dir string) (*serve.Server, error) {
	if c.Address == "" && dir != "" {
		if port, err := os.ReadFile(filepath.Join(dir, portFile)); err == nil {
			again := c
			again.Address = "127.0.0.1:" + strings.TrimSpace(string(port))
			if api, err := serve.Listen(again); err == nil {
				return api, nil
			}
		}
	}
	return serve.Listen(c)
}

// keepPort leaves the port in dir for listenAPI, unless the user chose it: that one may be
// forwarded from outside, and the next run may have no token.
func (a *app) keepPort(api *serve.Server, c serve.Config, dir home.Dir) {
	if c.Address != "" || dir.None() {
		return
	}
	address, err := url.Parse(api.URL())
	if err == nil {
		err = dir.WriteFile(portFile, []byte(address.Port()+"\n"))
	}
	if err != nil {
		a.log.Warn("the dashboard will have another port after a restart", "error", err)
	}
}
