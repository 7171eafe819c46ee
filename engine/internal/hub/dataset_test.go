package hub

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// serveDataset adds owner/set to the hub, by the routes and in the layout that the Hub documents. A file holds its name.
func (h *fakeHub) serveDataset(files ...string) {
	h.setIntercept(func(w http.ResponseWriter, r *http.Request) bool {
		resolved, isResolve := strings.CutPrefix(r.URL.Path, "/datasets/owner/set/resolve/"+testCommit+"/")
		switch stored := r.URL.Query().Get("file"); {
		case r.URL.EscapedPath() == "/api/datasets/owner/set/revision/refs%2Fconvert%2Fparquet":
			siblings := []map[string]any{{"rfilename": ".gitattributes"}}
			for _, file := range files {
				if siblings = append(siblings, map[string]any{"rfilename": file}); r.URL.Query().Get("blobs") == "true" {
					siblings[len(siblings)-1]["size"] = 1_500_000
				}
			}
			_ = json.NewEncoder(w).Encode(map[string]any{"id": "owner/set", "sha": testCommit, "siblings": siblings})
		case r.URL.Path == "/api/datasets/owner/set/revision/main":
			_, _ = fmt.Fprintf(w, `{"sha": %q, "cardData": {"configs": [{"config_name": 7}, {"config_name": "chosen", "default": true}]}}`, testCommit)
		case isResolve && slices.Contains(files, resolved):
			w.Header().Set("X-Repo-Commit", testCommit)
			w.Header().Set("X-Linked-Etag", fmt.Sprintf(`"%x"`, sha256.Sum256([]byte(resolved))))
			w.Header().Set("X-Linked-Size", strconv.Itoa(len(resolved)))
			http.Redirect(w, r, h.storage.URL+"/stored/?file="+resolved, http.StatusFound)
		case stored != "":
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(stored))
		default:
			return false
		}
		return true
	})
}

func datasetOutcome(t *testing.T, name, usual string) string {
	t.Helper()
	var contents []string
	for path, err := range Dataset(t.Context(), name, usual, nil) {
		if err != nil {
			return err.Error()
		}
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		contents = append(contents, string(content))
	}
	return strings.Join(contents, " ")
}

func TestADataSetsNamePicksItsShards(t *testing.T) {
	two := []string{"main/train/0001.parquet", "main/train/0000.parquet", "main/test/0000.parquet", "hard/test/0000.parquet"}
	for _, c := range []struct {
		files             []string
		name, usual, want string
	}{
		{two, "owner/set:main", "train", "main/train/0000.parquet main/train/0001.parquet"},
		{two, "owner/set:main", "test", "main/test/0000.parquet"},
		{two, "owner/set:main:test", "train", "main/test/0000.parquet"},
		{two, "owner/set:hard", "train", `it has no training split, only "test"`},
		{two, "owner/set:hard:test", "train", "hard/test/0000.parquet"},
		{two, "owner/set:hard", "test", "hard/test/0000.parquet"},
		{[]string{"default/all/0000.parquet"}, "owner/set", "train", "default/all/0000.parquet"},
		{append(two, "chosen/train/0000.parquet"), "owner/set", "train", "chosen/train/0000.parquet"},
		{two[:3], "owner/set:test", "train", "main/test/0000.parquet"},
		{append(two, "default/train/0000.parquet"), "owner/set", "train", "default/train/0000.parquet"},
		{two, "owner/set", "train", `it has no configuration "chosen": name one of ["hard" "main"] as`},
		{two, "owner/set:main", "validation", `it has no split "validation": name one of ["test" "train"] as`},
		{two, "owner/set:hard:train", "train", `it has no split "train"`},
		{two, "owner/typo", "train", "it is not a file, and"},
		{[]string{"default/partial-train/0000.parquet"}, "owner/set", "train", "it is too large"},
		{[]string{"../../0000.parquet"}, "owner/set", "train", "it has no configuration"},
	} {
		newFakeHub(t).serveDataset(c.files...)
		if got := datasetOutcome(t, c.name, c.usual); got != c.want && (!strings.HasPrefix(c.want, "it ") || !strings.HasPrefix(got, c.want)) {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestACachedSplitNeedsNoNetwork(t *testing.T) {
	h := newFakeHub(t)
	h.serveDataset("default/train/0000.parquet", "default/test/0000.parquet")
	want := filepath.Join(os.Getenv("HF_HOME"), "hub/datasets--owner--set/snapshots", testCommit, "default/train/0000.parquet")
	for path, err := range Dataset(t.Context(), "owner/set", "train", nil) {
		if err != nil || path != want {
			t.Fatal(path, err)
		}
	}
	h.take()
	if got := datasetOutcome(t, "owner/set", "train"); got != "default/train/0000.parquet" || len(h.take()) > 0 {
		t.Error(got)
	}
	t.Setenv("HF_HUB_OFFLINE", "1")
	if got := datasetOutcome(t, "owner/set", "test"); !strings.Contains(got, "unset HF_HUB_OFFLINE") || len(h.take()) > 0 {
		t.Error(got)
	}
}

func TestShardsAreFetchedInTurnAndTheirTotalIsShown(t *testing.T) {
	h := newFakeHub(t)
	h.serveDataset("default/train/0000.parquet", "default/train/0001.parquet")
	shown := ""
	for range Dataset(t.Context(), "owner/set", "train", func(file string, _, _ int64) { shown = file }) {
		break
	}
	early := slices.ContainsFunc(h.take(), func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "0001.parquet") })
	if early || shown != "default/train/0000.parquet (1 of 2, 3.0 MB in all)" {
		t.Errorf("asked for the second shard: %v; showed %q", early, shown)
	}
	h.serveDataset("default/train/0002.parquet")
	if got := datasetOutcome(t, "owner/set", "train"); !strings.Contains(got, "run again") {
		t.Error(got)
	}
	if got := datasetOutcome(t, "owner/set", "train"); got != "default/train/0002.parquet" {
		t.Error(got)
	}
}

func TestAnExpiredLoginIsToldHowToRenewIt(t *testing.T) {
	newFakeHub(t).setIntercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	if err := writeFile(filepath.Join(os.Getenv("HF_HOME"), "token"), "made-up"); err != nil {
		t.Fatal(err)
	}
	if got := datasetOutcome(t, "owner/set", "train"); !strings.Contains(got, "hf auth login --force") || strings.Contains(got, "HF_TOKEN") {
		t.Error(got)
	}
}

func TestAnEndlessListingIsRefused(t *testing.T) {
	newFakeHub(t).setIntercept(func(w http.ResponseWriter, _ *http.Request) bool {
		_, _ = w.Write([]byte(`{"sha": "` + strings.Repeat("0", 64<<20)))
		return true
	})
	if got := datasetOutcome(t, "owner/set", "train"); !strings.Contains(got, "limit of 64 MiB") {
		t.Error(got)
	}
}
