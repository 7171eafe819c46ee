//go:build network

package cli

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Kubo runs offline here: no daemon is started, and its profile has no bootstrap peers.
func TestKuboImportsOurCARFilesAndReadsGroupsBack(t *testing.T) {
	kubo, err := exec.LookPath(cmp.Or(os.Getenv("KUBO"), "ipfs"))
	if err != nil {
		t.Skip("needs Kubo: put ipfs on the PATH, or name it in KUBO")
	}
	repository := t.TempDir()
	ipfs := func(args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), kubo, append([]string{"--offline"}, args...)...)
		cmd.Env, cmd.Stderr = append(os.Environ(), "IPFS_PATH="+repository, "IPFS_TELEMETRY=off"), t.Output()
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("ipfs %v: %v", args, err)
		}
		return string(out)
	}
	ipfs("init", "--profile=test", "--empty-repo")

	home, groups := homeWithGroups(t, 3)
	file := filepath.Join(t.TempDir(), "groups.car")
	runRollouts(t, 0, home, "", "export", "--out", file)
	ipfs("dag", "import", file)
	ipfs("repo", "gc") // every group is a root, so pinned
	for _, g := range groups {
		if ipfs("block", "get", g.CID.String()) != string(g.Block) {
			t.Errorf("Kubo has other bytes for %s", g.CID)
		}
	}

	id := groups[0].CID.String()
	if got := ipfs("dag", "get", id+"/body/question/ref"); got != `"add/1/1/0"` {
		t.Errorf("Kubo reads the reference as %s", got)
	}
	if ipfs("dag", "get", "--output-codec=dag-cbor", id) != string(groups[0].Block) {
		t.Error("Kubo encodes the group differently")
	}
	if got, _ := runRollouts(t, 0, t.TempDir(), ipfs("dag", "export", id), "import", "--json", "-"); !strings.Contains(got, `"imported":1`) {
		t.Errorf("importing Kubo's own CAR file: %s", got)
	}
}
