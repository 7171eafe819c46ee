package hub

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// settings holds what the environment says, read as huggingface_hub reads it.
type settings struct {
	cache, endpoint, token string
	tokenVariable          string // that gave the token; empty for a stored one
	offline                bool
	lookupTimeout          time.Duration // for a file's metadata
	stallTimeout           time.Duration // for the next bytes of a download
	second                 time.Duration // the unit of every pause, which tests shorten
	flock                  func(context.Context, string) (unlock func(), err error)
}

func settingsFromEnvironment() (settings, error) {
	home := cmp.Or(os.Getenv("HF_HOME"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), "~/.cache"), "huggingface"))
	cache, err := expandHome(cmp.Or(os.Getenv("HF_HUB_CACHE"), os.Getenv("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub")))
	if err != nil {
		return settings{}, fmt.Errorf("there is nowhere to keep models (%w): set HF_HOME", err)
	}
	token, variable := token(home)
	return settings{
		cache:         cache,
		endpoint:      strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		token:         token,
		tokenVariable: variable,
		offline:       isSet("HF_HUB_OFFLINE") || isSet("TRANSFORMERS_OFFLINE"),
		lookupTimeout: seconds("HF_HUB_ETAG_TIMEOUT", 10),
		stallTimeout:  seconds("HF_HUB_DOWNLOAD_TIMEOUT", 30),
		second:        time.Second,
		flock:         takeFlock,
	}, nil
}

// token is HF_TOKEN, or else what `hf auth login` stored.
func token(home string) (token, variable string) {
	if isSet("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		return "", ""
	}
	for _, variable := range []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"} {
		if token := strings.TrimSpace(os.Getenv(variable)); token != "" {
			return token, variable
		}
	}
	path, err := expandHome(cmp.Or(os.Getenv("HF_TOKEN_PATH"), filepath.Join(home, "token")))
	if err != nil {
		return "", ""
	}
	stored, _ := os.ReadFile(path) // most users have none
	return strings.TrimSpace(string(stored)), ""
}

// renewal says how to get a token that works. A variable would hide a new login. A token from a login in the browser
// expires by design, and any `hf` command that uses it renews it.
func (s settings) renewal() string {
	if s.tokenVariable != "" {
		return "renew " + s.tokenVariable
	}
	return "run `hf auth whoami`, which renews a login, or else `hf auth login --force`"
}

func expandHome(path string) (string, error) {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, path[1:]), err
}

func isSet(variable string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(os.Getenv(variable)))
}

func seconds(variable string, fallback int64) time.Duration {
	n, err := strconv.ParseInt(os.Getenv(variable), 10, 32)
	if err != nil || n <= 0 {
		n = fallback
	}
	return time.Duration(n) * time.Second
}
