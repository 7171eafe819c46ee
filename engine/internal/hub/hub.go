// Package hub finds a model's folder, downloading it from the Hugging Face Hub if need be.
//
// It shares huggingface_hub's cache:
//
//	models--OWNER--NAME/refs/REVISION          the commit that a revision was last seen at
//	models--OWNER--NAME/blobs/CHECKSUM         a file's contents
//	models--OWNER--NAME/snapshots/COMMIT/FILE  a link to its blob
//	models--OWNER--NAME/.no_exist/COMMIT/FILE  a note that the commit has no such file
//	.locks/models--OWNER--NAME/CHECKSUM.lock   held while a blob downloads
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"starling/engine/internal/safetensors"
)

var (
	namePattern   = regexp.MustCompile(`^(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@(\w[\w.-]*(?:/\w[\w.-]*)*))?$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// optionalFiles are fetched where a model has them.
var optionalFiles = []string{"tokenizer_config.json", "special_tokens_map.json", "generation_config.json", "chat_template.jinja"}

// repo is one revision of a model, on the Hub and in the cache.
type repo struct {
	settings
	name, revision string
	progress       func(file string, done, total int64)
}

// Resolve returns the folder that holds a model, given as a folder or as a Hub name with an optional "@revision".
// A model that is whole in the cache is used as it is, without the network. progress may be nil.
func Resolve(ctx context.Context, model string, progress func(file string, done, total int64)) (dir string, err error) {
	if path, err := expandHome(model); err == nil && exists(path) {
		return path, checkFolder(path)
	}
	parts := namePattern.FindStringSubmatch(model)
	if parts == nil {
		return "", fmt.Errorf("model %q is neither a folder nor a Hugging Face name such as HuggingFaceTB/SmolLM2-135M-Instruct", model)
	}
	s, err := settingsFromEnvironment()
	if err != nil {
		return "", err
	}
	if progress == nil {
		progress = func(string, int64, int64) {}
	}
	r := repo{s, parts[1], cmp.Or(parts[2], "main"), progress}
	return r.resolve(ctx)
}

func checkFolder(path string) error {
	if info, err := os.Stat(path); err == nil && !info.IsDir() {
		return fmt.Errorf("model %s is a file: name the folder that holds config.json and the safetensors weights", path)
	}
	if exists(filepath.Join(path, "config.json")) {
		return nil
	}
	if exists(filepath.Join(path, "adapter_config.json")) {
		return fmt.Errorf("%s is a PEFT adapter, not a whole model: merge it into its base model first", path)
	}
	return fmt.Errorf("%s is not a model folder: it has no config.json", path)
}

func (r repo) resolve(ctx context.Context) (string, error) {
	if commit, ok := r.cached(); ok {
		return r.path("snapshots", commit), nil
	}
	if r.offline {
		return "", fmt.Errorf("model %s is neither a folder nor whole in the cache at %s, and offline mode is on: unset HF_HUB_OFFLINE to download it", r.name, r.cache)
	}
	config, err := r.lookUp(ctx, r.revision, "config.json")
	if errors.Is(err, errNotFound) {
		return "", fmt.Errorf("model %s is not a folder, and %s has no such model at revision %s: check the spelling", r.name, r.endpoint, r.revision)
	} else if err != nil {
		return "", err
	}
	if err := r.fetchModel(ctx, config.commit); err != nil {
		return "", err
	}
	if r.revision != config.commit {
		err = writeFile(r.path("refs", r.revision), config.commit)
	}
	return r.path("snapshots", config.commit), err
}

// cached returns the revision's commit if the cache holds all that the engine needs of it.
func (r repo) cached() (commit string, whole bool) {
	commit = r.revision
	if ref, err := os.ReadFile(r.path("refs", r.revision)); err == nil {
		commit = strings.TrimSpace(string(ref))
	}
	if !commitPattern.MatchString(commit) {
		return "", false
	}
	needed, err := safetensors.Files(r.path("snapshots", commit))
	if err != nil {
		return "", false
	}
	needed = append(needed, "config.json", "tokenizer.json")
	// Another program may have fetched the weights without the file that holds the chat template.
	if !r.offline && !exists(r.path(".no_exist", commit, "tokenizer_config.json")) {
		needed = append(needed, "tokenizer_config.json")
	}
	for _, file := range needed {
		if !exists(r.path("snapshots", commit, file)) {
			return "", false
		}
	}
	return commit, true
}

// fetchModel takes the weights last, so that a snapshot which has them lacks nothing else.
func (r repo) fetchModel(ctx context.Context, commit string) error {
	for _, file := range optionalFiles {
		if err := r.fetch(ctx, commit, file); err != nil && !errors.Is(err, errNotFound) {
			return err
		}
	}
	for _, file := range []string{"config.json", "tokenizer.json"} {
		if err := r.fetch(ctx, commit, file); err != nil {
			return err
		}
	}
	if err := r.fetch(ctx, commit, safetensors.SingleFile); !errors.Is(err, errNotFound) {
		return err
	}
	if err := r.fetch(ctx, commit, safetensors.IndexFile); errors.Is(err, errNotFound) {
		return fmt.Errorf("model %s has no safetensors weights: choose another, or convert it with transformers' save_pretrained", r.name)
	} else if err != nil {
		return err
	}
	shards, err := safetensors.Files(r.path("snapshots", commit))
	if err != nil {
		return err
	}
	for _, shard := range shards {
		if err := r.fetch(ctx, commit, shard); err != nil {
			return err
		}
	}
	return nil
}

// fetch puts one file into the commit's snapshot.
func (r repo) fetch(ctx context.Context, commit, name string) error {
	link := r.path("snapshots", commit, name)
	if exists(link) {
		return nil
	}
	file, err := r.lookUp(ctx, commit, name)
	if errors.Is(err, errNotFound) {
		return errors.Join(fmt.Errorf("model %s: %s was %w", r.name, name, err), writeFile(r.path(".no_exist", commit, name), ""))
	} else if err != nil {
		return err
	}
	return r.install(ctx, file, link)
}

func (r repo) folder() string { return "models--" + strings.ReplaceAll(r.name, "/", "--") }

func (r repo) path(parts ...string) string {
	return filepath.Join(r.cache, r.folder(), filepath.Join(parts...))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// writeFile replaces a small file at once, since other processes read the cache without a lock.
func writeFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), ".tmp")
	if err != nil {
		return err
	}
	_, err = temporary.WriteString(text)
	if err := errors.Join(err, temporary.Chmod(0o644), temporary.Close()); err != nil {
		return errors.Join(err, os.Remove(temporary.Name()))
	}
	return os.Rename(temporary.Name(), path)
}
