package cli

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
)

// addHomeFlag adds --home.
func addHomeFlag(flags *pflag.FlagSet, home *string) {
	if err := (pathValue{target: home}).Set("~/.starling"); err != nil {
		*home = ".starling" // a service may have no $HOME
	}
	flags.Var(pathValue{home, "DIR"}, "home", "the node's key, checkpoints, groups and metrics")
	flags.Lookup("home").DefValue = "~/.starling"
}

// pathValue is a flag for a path. It expands "~/", which a shell does not after "=".
type pathValue struct {
	target *string
	kind   string
}

func (v pathValue) Type() string   { return v.kind }
func (v pathValue) String() string { return *v.target }

func (v pathValue) Set(path string) (err error) {
	if path == "" {
		return errors.New("must not be empty")
	}
	*v.target, err = expandTilde(path)
	return err
}

func expandTilde(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", errors.New("must be a full path, since $HOME is not set")
	}
	return filepath.Join(user, path[1:]), nil
}
