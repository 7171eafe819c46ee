// Package doctor reports what this machine can run and reach. It changes nothing, but for the cache of GPU kernels.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"starling/cmd/starling/internal/terminal"
	"starling/engine"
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

// Examine checks the hardware, a node's home, the network, the model hub and each of some peers' addresses.
func Examine(ctx context.Context, home string, peers []string) []Check {
	var checks []Check
	for _, finding := range engine.Diagnose() {
		checks = append(checks, Check(finding))
	}
	checks = append(checks, checkHome(home), checkNetwork(), checkHub(ctx))
	for _, peer := range peers {
		checks = append(checks, checkPeer(ctx, peer))
	}
	return checks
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
