// Package doctor reports what this machine can run and reach. It changes nothing, but for the caches of GPU kernels
// and of the model hub.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"starling/engine"
	"starling/node/internal/cli/internal/terminal"
)

// A Check is one line of the report.
type Check struct {
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
	Problem bool   `json:"problem"` // Detail says what is wrong, and how to mend it
}

func fine(subject, format string, args ...any) Check {
	return Check{Subject: subject, Detail: fmt.Sprintf(format, args...)}
}

func problem(subject, format string, args ...any) Check {
	return Check{Subject: subject, Detail: fmt.Sprintf(format, args...), Problem: true}
}

// Examine checks the hardware, a model if one is named, a node's home, the network, the model hub
// and each of some peers' addresses.
func Examine(ctx context.Context, home, model string, peers []string) []Check {
	var checks []Check
	for _, finding := range engine.Diagnose() {
		checks = append(checks, Check(finding))
	}
	if model != "" {
		checks = append(checks, checkModel(ctx, model)...)
	}
	checks = append(checks, checkHome(home), checkNetwork(), checkHub(ctx))
	for _, peer := range peers {
		checks = append(checks, checkPeer(ctx, peer))
	}
	return checks
}

// checkModel says whether a model would load, and how it would fit on the device that "auto" picks.
func checkModel(ctx context.Context, model string) []Check {
	info, err := engine.Inspect(ctx, engine.Options{Model: model, Frozen: true})
	if info.Family == "" {
		return []Check{problem("Model", "%v", err)}
	}
	kind := "a base model"
	if info.Chat {
		kind = "a chat model"
	}
	fit := func(subject string, info engine.Info, err error) Check {
		if err != nil {
			return problem(subject, "%v", err)
		}
		return fine(subject, "%v on %s, with up to %d tokens in a sequence", info.Plan, info.Device, info.Context)
	}
	checks := []Check{
		fine("Model", "%s is supported: %s of the %s family, with %.4g million parameters", model, kind, info.Family, float64(info.Parameters)/1e6),
		fit("Answering", info, err),
	}
	info, err = engine.Inspect(ctx, engine.Options{Model: model})
	return append(checks, fit("Training", info, err))
}

// checkHome looks at the nearest folder that exists, where a node would make the rest.
func checkHome(home string) Check {
	folder := home
	info, err := os.Stat(folder)
	for errors.Is(err, fs.ErrNotExist) && folder != filepath.Dir(folder) {
		folder = filepath.Dir(folder)
		info, err = os.Stat(folder)
	}
	if err == nil && !info.IsDir() {
		err = unix.ENOTDIR
	}
	if err == nil {
		err = unix.Access(folder, unix.W_OK)
	}
	var disk unix.Statfs_t
	if err == nil {
		err = unix.Statfs(folder, &disk)
	}
	if err != nil {
		return problem("Home", "%s cannot be written (%v); choose another with --home", home, err)
	}
	return fine("Home", "%s, %s free", home, terminal.Bytes(int64(disk.Bavail*uint64(disk.Bsize))))
}
