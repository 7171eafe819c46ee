package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// parquetBranch is where the Hub keeps every public data set as CONFIGURATION/SPLIT/0000.parquet, however it was uploaded.
const parquetBranch = "refs/convert/parquet"

var (
	datasetPattern = regexp.MustCompile(`^(\w[\w.-]*/\w[\w.-]*)(?::([^:/]+))?(?::([^:/]+))?$`)
	shardPattern   = regexp.MustCompile(`^([^/]+)/([^/]+?)(?:-part\d+)?/[^/]+\.parquet$`)
)

// A listing is the Hub's description of a revision.
type listing struct {
	Commit string       `json:"sha"`
	Files  []listedFile `json:"siblings"`
	Card   struct {
		Configs []struct {
			Name    string `json:"config_name"`
			Default bool   `json:"default"`
		} `json:"configs"`
	} `json:"cardData"` // only the main branch has one
}

type listedFile struct {
	Name string `json:"rfilename"`
	Size int64  `json:"size"`
}

// Dataset yields the Parquet shards of a data set, named as OWNER/NAME[:CONFIGURATION][:SPLIT], in order. Each is
// downloaded when its turn comes, and needs no network if it is in the cache. If the name gives no split, it takes
// the usual one, or else the only one.
func Dataset(ctx context.Context, name, usual string, progress func(file string, done, total int64)) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		r, commit, shards, err := findDataset(ctx, name, usual, progress)
		if err != nil {
			yield("", err)
			return
		}
		for i, shard := range shards {
			err := r.fetchShard(ctx, commit, shards, i)
			if !yield(r.path("snapshots", commit, shard.Name), err) || err != nil {
				return
			}
		}
	}
}

// findDataset keeps to the commit whose first shard is in the cache, so that a run's rows stay the same.
func findDataset(ctx context.Context, name, usual string, progress func(string, int64, int64)) (r repo, commit string, shards []listedFile, err error) {
	parts := datasetPattern.FindStringSubmatch(name)
	if parts == nil {
		return r, "", nil, fmt.Errorf("%q is not a data set's name such as openai/gsm8k:main:train", name)
	}
	if r, err = newRepo(parts[1], parquetBranch, progress); err != nil {
		return r, "", nil, err
	}
	r.dataset = true
	var l listing
	stored, _ := os.ReadFile(r.path("listing.json")) // without it, nothing is cached
	_ = json.Unmarshal(stored, &l)
	shards, err = l.shards(parts[2], parts[3], usual)
	if err == nil && exists(r.path("snapshots", l.Commit, shards[0].Name)) || r.offline && errors.Is(err, ErrBenchmark) {
		return r, l.Commit, shards, err
	}
	if l, err = r.list(ctx, r.revision); err != nil {
		return r, "", nil, err
	}
	if shards, err = l.shards(parts[2], parts[3], usual); errors.Is(err, errNoConfiguration) {
		main, _ := r.list(ctx, "main") // without its card, the error stands
		l.Card = main.Card
		shards, err = l.shards(parts[2], parts[3], usual)
	}
	if err != nil {
		return r, "", nil, err
	}
	stored, _ = json.Marshal(l) // strings and numbers cannot fail
	return r, l.Commit, shards, cmp.Or(writeFile(r.path("refs", r.revision), l.Commit), writeFile(r.path("listing.json"), string(stored)))
}

func (r repo) fetchShard(ctx context.Context, commit string, shards []listedFile, i int) error {
	if exists(r.path("snapshots", commit, shards[i].Name)) {
		return nil
	} else if r.offline {
		return r.notCached()
	}
	if report := r.progress; len(shards) > 1 {
		var size int64
		for _, shard := range shards {
			size += shard.Size
		}
		r.progress = func(file string, done, total int64) {
			report(fmt.Sprintf("%s (%d of %d, %.1f MB in all)", file, i+1, len(shards), float64(size)/1e6), done, total)
		}
	}
	err := r.fetch(ctx, commit, shards[i].Name)
	if errors.Is(err, errNotFound) {
		return errors.Join(errors.New("it has changed on the Hub since its first shards were fetched; run again to fetch it anew"),
			os.Remove(r.path("listing.json")))
	}
	return err
}

func (r repo) notCached() error {
	return fmt.Errorf("it is neither a file nor whole in the cache at %s, and offline mode is on: unset HF_HUB_OFFLINE to download it", r.cache)
}

func (r repo) list(ctx context.Context, revision string) (l listing, err error) {
	if r.offline {
		return l, r.notCached()
	}
	const maxListing = 64 << 20
	err = r.retry(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, r.stallTimeout)
		defer cancel()
		response, err := r.request(ctx, http.MethodGet, "/api/datasets/"+r.name+"/revision/"+url.PathEscape(revision)+"?blobs=true", 0)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		body := &io.LimitedReader{R: response.Body, N: maxListing + 1}
		err = json.NewDecoder(body).Decode(&l)
		_, oddCard := errors.AsType[*json.UnmarshalTypeError](err) // a card is free-form, and the rest is still decoded
		switch {
		case body.N == 0:
			return fmt.Errorf("its list of files is longer than the limit of %d MiB: download the part that you want, and name the file", maxListing>>20)
		case err != nil && !oddCard || !commitPattern.MatchString(l.Commit): // the commit becomes a path
			return transient{error: fmt.Errorf("%s gave no list of files for %s: check HF_ENDPOINT and any proxy", r.endpoint, r)}
		}
		return nil
	})
	if errors.Is(err, errNotFound) {
		err = fmt.Errorf("it is not a file, and %s has no such data set in Parquet: check the spelling; "+
			"if it is private or just uploaded, fetch it with `hf download --repo-type dataset` and name the file", r.endpoint)
	}
	return l, err
}

var (
	errNoConfiguration = errors.New("it has no configuration")
	errNoSplit         = errors.New("it has no split")

	// ErrBenchmark keeps a data set's only split from being trained on unasked, if that is meant for testing.
	ErrBenchmark = errors.New("it has no training split")

	heldOutSplit = regexp.MustCompile(`(?i)test|eval|^val|^dev`)
)

// shards picks a split's files. A lone word is a configuration if there is one of that name, and else a split.
func (l listing) shards(config, split, usual string) ([]listedFile, error) {
	configs := map[string]map[string][]listedFile{}
	for _, file := range l.Files {
		if m := shardPattern.FindStringSubmatch(file.Name); m != nil && filepath.IsLocal(m[1]) && filepath.IsLocal(m[2]) {
			if configs[m[1]] == nil {
				configs[m[1]] = map[string][]listedFile{}
			}
			configs[m[1]][m[2]] = append(configs[m[1]][m[2]], file)
		}
	}
	if configs[config] == nil && split == "" {
		config, split = "", config
	}
	usualConfig := "default"
	for _, c := range l.Card.Configs {
		if c.Default {
			usualConfig = c.Name
		}
	}
	splits, err := pick(configs, config, usualConfig, errNoConfiguration, "OWNER/NAME:CONFIGURATION")
	if err != nil {
		return nil, err
	}
	if only := slices.Collect(maps.Keys(splits)); split == "" && usual == "train" && len(only) == 1 && heldOutSplit.MatchString(only[0]) {
		return nil, fmt.Errorf("%w, only %.60q, which others use to compare models: give it as --eval-data, "+
			"or train on it all the same by adding %.60q to the name", ErrBenchmark, only[0], ":"+only[0])
	}
	shards, err := pick(splits, split, usual, errNoSplit, "OWNER/NAME:CONFIGURATION:SPLIT")
	if splits["partial-"+cmp.Or(split, usual)] != nil || err == nil && strings.Contains(shards[0].Name, "/partial-") {
		return nil, errors.New("it is too large for the Hub to hold whole in Parquet: download the part that you want, and name the file")
	}
	slices.SortFunc(shards, func(a, b listedFile) int { return cmp.Compare(a.Name, b.Name) })
	return shards, err
}

// pick returns the entry that is named or, if none is, the only one or the usual one.
func pick[T any](entries map[string]T, named, usual string, missing error, form string) (entry T, err error) {
	names := slices.Sorted(maps.Keys(entries))
	if len(names) == 1 {
		usual = names[0]
	}
	entry, ok := entries[cmp.Or(named, usual)]
	if !ok {
		err = fmt.Errorf("%w %q: name one of %.60q as %s", missing, cmp.Or(named, usual), names[:min(len(names), 60)], form)
	}
	return entry, err
}
