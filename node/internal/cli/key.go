package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"starling/identity"
	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/home"
	"starling/node/internal/settings"
)

func (a *app) keyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "key", Short: "Show, back up or restore a node's key; make a private swarm's"}
	cmd.AddCommand(a.keyShowCommand(), a.keyExportCommand(), a.keyImportCommand(), a.keyNewSwarmCommand())
	return cmd
}

// keyResult is what the key commands print under --json.
type keyResult struct {
	ID          string `json:"id,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
	File        string `json:"file,omitempty"`
	Key         string `json:"key,omitempty"` // the secret, when it goes to no file
}

func (a *app) keyShowCommand() *cobra.Command {
	var dir, swarmKey string
	cmd := &cobra.Command{
		Use:   "show",
		Short: "Print the node's ID, making its key if it has none",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if swarmKey != "" {
				key, err := identity.LoadSwarmKey(swarmKey)
				if err != nil {
					return err
				}
				return a.report(keyResult{Fingerprint: key.Fingerprint(), File: swarmKey}, key.Fingerprint()+"\n")
			}
			key, err := identity.LoadOrCreate(home.At(dir).Key())
			if err != nil {
				return err
			}
			return a.report(keyResult{ID: key.ID().String(), File: home.At(dir).Key()}, key.ID().String()+"\n")
		},
	}
	addHomeFlag(cmd.Flags(), &dir)
	cmd.Flags().Var(settings.Path(&swarmKey, "FILE"), "swarm-key", "print this swarm key's fingerprint instead")
	configure.Own(cmd.Flags(), "swarm-key")
	return cmd
}

func (a *app) keyExportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export [FILE]",
		Short:   "Back up the node's key, to a new file or standard output",
		Example: "  starling key export backup.key",
	}
	var dir string
	addHomeFlag(cmd.Flags(), &dir)
	out := addFileArgument(cmd, "out", "write to this `FILE`")
	cmd.RunE = func(*cobra.Command, []string) error {
		key, err := identity.Load(home.At(dir).Key())
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s has no key: check --home, or make one with `starling key show`", dir)
		}
		if err != nil {
			return err
		}
		return a.emitKey(key, *out, keyResult{ID: key.ID().String()}, "the key of "+key.ID().String())
	}
	return cmd
}

func (a *app) keyNewSwarmCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "new-swarm [FILE]",
		Short:   "Make a private swarm's key, in a new file or on standard output",
		Example: "  starling key new-swarm lab.key\n  starling node --swarm-key lab.key",
	}
	out := addFileArgument(cmd, "out", "write to this `FILE`")
	cmd.RunE = func(*cobra.Command, []string) error {
		key := identity.GenerateSwarmKey()
		return a.emitKey(key, *out, keyResult{Fingerprint: key.Fingerprint()}, "the swarm key with fingerprint "+key.Fingerprint())
	}
	return cmd
}

type secretKey interface {
	Export() []byte
	Save(path string) error
}

// emitKey writes a key to a new file, or else to standard output.
func (a *app) emitKey(key secretKey, file string, result keyResult, what string) error {
	if file == "" {
		a.notef("This is %s. Keep it secret.", what)
		result.Key = string(key.Export())
		return a.report(result, result.Key)
	}
	if err := key.Save(file); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and a key never replaces a file: choose another name", file)
	} else if err != nil {
		return err
	}
	result.File = file
	return a.report(result, fmt.Sprintf("Wrote %s to %s. Keep it secret.\n", what, file))
}

func (a *app) keyImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "import [FILE]",
		Short:   "Restore the node's key, from a file or standard input",
		Example: "  starling key import backup.key",
	}
	var dir string
	addHomeFlag(cmd.Flags(), &dir)
	in := addFileArgument(cmd, "in", "read from this `FILE`")
	cmd.RunE = func(*cobra.Command, []string) error {
		key, err := a.readKey(*in)
		if err != nil {
			return err
		}
		path := home.At(dir).Key()
		if err := a.restoreKey(key, path); err != nil {
			return err
		}
		return a.report(keyResult{ID: key.ID().String(), File: path}, fmt.Sprintf("The node at %s is %s.\n", dir, key.ID()))
	}
	return cmd
}

// restoreKey saves a key at path. A file there that is no key is set aside, since it may hold most of one.
func (a *app) restoreKey(key *identity.Key, path string) error {
	if err := key.Save(path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if old, err := identity.Load(path); err == nil {
		if old.ID() == key.ID() {
			return nil
		}
		return fmt.Errorf("%s holds another key, which would be lost: stop the node, move that file away, and import again", path)
	}
	aside := path + ".unreadable-" + strings.ToLower(rand.Text()[:8])
	if err := os.Rename(path, aside); err != nil {
		return err
	}
	a.notef("%s could not be read as a key, and is kept as %s.", path, aside)
	return key.Save(path)
}

func (a *app) readKey(file string) (*identity.Key, error) {
	if file != "" {
		return identity.Load(file)
	}
	if terminal.Is(a.stdin) {
		return nil, usagef("FILE is missing; the usage is `starling key import FILE`")
	}
	text, err := io.ReadAll(io.LimitReader(a.stdin, 4096))
	if err != nil {
		return nil, err
	}
	key, err := identity.ParseKey(text)
	if err != nil {
		return nil, fmt.Errorf("standard input: %w", err)
	}
	return key, nil
}

// addFileArgument lets cmd take one file, as its argument or by a flag. The
// result is empty for none, or for "-".
func addFileArgument(cmd *cobra.Command, flag, usage string) *string {
	var file string
	cmd.Flags().Var(settings.Path(&file, "FILE"), flag, usage)
	configure.Own(cmd.Flags(), flag)
	cmd.Args = func(cmd *cobra.Command, args []string) (err error) {
		if file != "" || len(args) == 0 {
			err = takes()(cmd, args)
		} else {
			file, err = args[0], takes("FILE")(cmd, args)
		}
		if file == "-" {
			file = ""
		}
		return err
	}
	return &file
}
