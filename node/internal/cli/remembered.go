package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/daemon"
	"starling/node/internal/settings"
)

// keepToGivenFlags makes c override the home for the flags that were given, even as false or 0, and for no others.
func keepToGivenFlags(flags *pflag.FlagSet, c *settings.Config) error {
	names := []string{"go-hooks"}
	var given []string
	flags.VisitAll(func(flag *pflag.Flag) {
		names = append(names, flag.Name)
		if flag.Changed {
			given = append(given, flag.Name)
		}
	})
	for i, name := range c.Forget {
		c.Forget[i] = strings.ReplaceAll(strings.TrimPrefix(name, "--"), "_", "-")
		if !slices.Contains(names, c.Forget[i]) {
			return usagef("--forget takes the names of flags, and %q is none%s", name, configure.Hint(c.Forget[i], names, "", ""))
		}
	}
	c.Forget = append(c.Forget, given...)
	return nil
}

// configuredFile lists, in a home, the flags that were last set by a configuration file.
const configuredFile = "configured"

// openConfigured opens a node. A line that has gone from its configuration file is a setting
// turned off, so the home must not go on with it. A start with no file changes nothing.
func openConfigured(ctx context.Context, flags *pflag.FlagSet, c settings.Config) (*daemon.Node, error) {
	path := filepath.Join(c.Home, configuredFile)
	before, _ := os.ReadFile(path) // most homes have none
	var configured, gone []string
	flags.VisitAll(func(flag *pflag.Flag) {
		switch was := slices.Contains(strings.Fields(string(before)), flag.Name); {
		case configure.FromFile(flag), was && !flag.Changed && !flags.Changed("config"):
			configured = append(configured, flag.Name)
		case was && !flag.Changed:
			gone = append(gone, flag.Name)
		}
	})
	if c.Rejoin && slices.Contains(gone, "swarm-key") && !slices.Contains(c.Forget, "swarm-key") {
		return nil, usagef("swarm-key has gone from the configuration file, and %s was in a private swarm: "+
			"put it back, or give --alone, or --forget swarm-key for an open swarm", c.Home)
	}
	c.Forget = append(c.Forget, gone...)
	n, err := daemon.Open(ctx, c)
	if now := strings.Join(configured, "\n"); err == nil && now != string(before) {
		if err = n.Home().WriteFile(configuredFile, []byte(now)); err != nil {
			return nil, errors.Join(err, n.Close())
		}
	}
	return n, err
}
