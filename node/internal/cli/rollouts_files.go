package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/ipfs/go-cid"
	"github.com/spf13/cobra"

	"starling/node/internal/cli/internal/configure"
	"starling/node/internal/cli/internal/terminal"
	"starling/node/internal/home"
	"starling/node/internal/settings"
	"starling/rollouts"
)

func (a *app) rolloutsExportCommand() *cobra.Command {
	var dir, out, format string
	cmd := &cobra.Command{
		Use:   "export [CID]...",
		Short: "Write the named groups, or all, as JSON lines or a CAR file",
		Example: `  starling rollouts export | jq .question
  starling rollouts export --out groups.car`,
		Args: cobra.ArbitraryArgs,
		RunE: func(_ *cobra.Command, cids []string) error {
			write := writeJSONLines
			if format == "car" || format == "" && strings.EqualFold(filepath.Ext(out), ".car") {
				write = rollouts.WriteCAR
			}
			toStdout := out == "" || out == "-"
			if toStdout && format == "car" && (a.json || terminal.Is(a.stdout)) {
				return usagef("a CAR file is binary; name a file for it with --out")
			}
			groups, err := a.chooseGroups(dir, cids)
			if err != nil {
				return err
			}
			if toStdout {
				return write(a.stdout, groups)
			}
			if err := writeNewFile(out, func(w io.Writer) error { return write(w, groups) }); err != nil {
				return err
			}
			return a.report(map[string]any{"groups": len(groups), "out": out}, fmt.Sprintf("Groups written to %s: %d\n", out, len(groups)))
		},
	}
	addHomeFlag(cmd.Flags(), &dir)
	cmd.Flags().Var(settings.Path(&out, "FILE"), "out", "a new file to write (default: standard output)")
	cmd.Flags().Var(settings.Choice(&format, "jsonl", "car"), "format", "the kind of file (default: car if --out ends in .car, else jsonl)")
	configure.Own(cmd.Flags(), "out", "format")
	return cmd
}

// chooseGroups returns the named groups or, if none is named, all of them, oldest first.
func (a *app) chooseGroups(dir string, cids []string) ([]*rollouts.Signed, error) {
	store, err := openStore(dir)
	if err != nil {
		return nil, err
	}
	var groups []*rollouts.Signed
	for _, prefix := range cids {
		g, err := a.findGroup(store, prefix)
		if err != nil {
			return nil, err
		}
		groups = append(groups, g)
	}
	if len(cids) == 0 {
		groups = slices.Collect(a.storedGroups(store, ""))
		slices.Reverse(groups)
	}
	if len(groups) == 0 {
		return nil, fmt.Errorf("no groups are stored in %s yet; a node stores them as it trains", dir)
	}
	return groups, nil
}

func writeJSONLines(w io.Writer, groups []*rollouts.Signed) error {
	out := bufio.NewWriter(w)
	encoder := terminal.JSON(out)
	for _, g := range groups {
		if err := encoder.Encode(g); err != nil {
			return err
		}
	}
	return out.Flush()
}

// writeNewFile never replaces a file, since an earlier export may hold groups
// that the store has dropped. Nothing has the name until it is whole.
func writeNewFile(path string, write func(io.Writer) error) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s already exists; delete it, or choose another --out", path)
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	if err := write(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
}

type importReport struct {
	Imported int `json:"imported"`
	Known    int `json:"already_stored"`
	Refused  int `json:"refused"`
	Dropped  int `json:"dropped"` // older groups that had to make room
}

func (a *app) rolloutsImportCommand() *cobra.Command {
	var dir string
	maxStore := int64(rollouts.StoreSize)
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Verify the groups of an exported file, and store them",
		Long: `Verify the groups of a CAR or JSON lines file, and store them. "-" reads standard
input. Imported groups can be read and exported again; the node does not train on them.`,
		Args: takes("FILE"),
		RunE: func(_ *cobra.Command, args []string) error {
			in, done, err := a.openInput(args[0])
			if err != nil {
				return err
			}
			defer done()
			result, err := a.importGroups(&rollouts.Store{Dir: home.At(dir).Groups(), MaxSize: maxStore}, readGroups(in))
			if err != nil {
				return fmt.Errorf("cannot import %s: %w", args[0], err)
			}
			text := fmt.Sprintf("Groups imported: %d; already stored: %d; refused: %d\n", result.Imported, result.Known, result.Refused)
			if result.Dropped > 0 {
				text += fmt.Sprintf("The store was full, and dropped its oldest: %d\n", result.Dropped)
			}
			if err := a.report(result, text); err != nil || result.Refused == 0 {
				return err
			}
			return errors.New("part of the input is damaged or was edited; export it again to get the rest")
		},
	}
	addHomeFlag(cmd.Flags(), &dir)
	cmd.Flags().Var(settings.Size(&maxStore, 0), "max-store", "the most that stored groups may take on disk")
	return cmd
}

// readGroups tells the two formats apart by content. The first byte is not
// enough, since a CAR file starts with a length, which can be that of "{".
func readGroups(r io.Reader) iter.Seq2[*rollouts.Signed, error] {
	in := bufio.NewReader(r)
	start, _ := in.Peek(64) // a failure is met again by the reader
	rest, isObject := bytes.CutPrefix(bytes.TrimLeft(start, "\uFEFF \t\r\n"), []byte("{"))
	if isObject && bytes.HasPrefix(bytes.TrimSpace(rest), []byte(`"`)) {
		return rollouts.ReadJSONLines(in)
	}
	return rollouts.ReadCAR(in)
}

func (a *app) importGroups(store *rollouts.Store, groups iter.Seq2[*rollouts.Signed, error]) (importReport, error) {
	const mostReported = 10
	var result importReport
	size, err := store.Size()
	if err != nil {
		return result, err
	}
	store.MaxSize = max(store.MaxSize, size) // the node may run with a larger limit than we were given
	stored := map[cid.Cid]bool{}
	for g := range a.storedGroups(store, "") {
		stored[g.CID] = true
	}

	var fresh []*rollouts.Signed
	var refusals []error
	room := store.MaxSize * 7 / 8 // a store drops its groups a sixteenth at a time, and frames each
	for g, err := range groups {
		switch {
		case err != nil:
			if result.Refused++; result.Refused <= mostReported {
				refusals = append(refusals, err)
			}
		case stored[g.CID]:
			result.Known++
		default:
			if room -= int64(len(g.Block) + g.CID.ByteLen()); room < 0 {
				return result, fmt.Errorf("its groups do not fit a store of %s; raise --max-store, here and for the node", terminal.Bytes(store.MaxSize))
			}
			stored[g.CID], fresh = true, append(fresh, g)
		}
	}
	if len(fresh)+result.Known == 0 && len(refusals) > 0 {
		return result, fmt.Errorf("%w; it should be a file from `starling rollouts export`", refusals[0])
	}
	for _, err := range refusals {
		a.notef("Refused %v", err)
	}
	if err := store.Add(fresh...); err != nil {
		return result, err
	}
	for g := range a.storedGroups(store, "") {
		delete(stored, g.CID)
	}
	result.Imported, result.Dropped = len(fresh), len(stored)
	return result, nil
}
