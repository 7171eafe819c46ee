package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version is replaced in a release, by -ldflags "-X starling/node/internal/cli.version=1.2.3".
var version = "0.1.0-dev"

type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit"` // empty if built outside a checkout
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		RunE: func(*cobra.Command, []string) error {
			b := readBuild()
			details := b.Go + ", " + b.Platform
			if b.Commit != "" {
				details = fmt.Sprintf("commit %.12s, %s", b.Commit, details)
			}
			return a.report(b, fmt.Sprintf("starling %s (%s)\n", b.Version, details))
		},
	}
}

func readBuild() build {
	b := build{Version: version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				b.Commit = setting.Value
			}
		}
	}
	return b
}
