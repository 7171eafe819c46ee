// Package emulator lets tests run the CUDA device without a card. It builds, with
// g++, a library that poses as the driver, NVRTC and cuBLAS, and runs the real
// kernels with a fiber for each thread. It says nothing about speed, and is no
// part of the product.
package emulator

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"
)

// Install makes the test's process find one emulated card of each architecture, such as 86, with 1 GiB each.
func Install(t *testing.T, architectures ...int) {
	t.Helper()
	if _, err := exec.LookPath("g++"); err != nil || runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		if os.Getenv("CI") != "" {
			t.Fatal("CI must run the CUDA emulator, which needs g++ on x86-64 Linux")
		}
		t.Skip("the CUDA emulator needs g++ on x86-64 Linux")
	}
	folder, err := Build()
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("STARLING_CUDA_PATH", folder)
	t.Setenv("STARLING_CUDA_CACHE", t.TempDir())
	t.Setenv("EMULATED_CARDS", strings.Trim(fmt.Sprint(architectures), "[]"))
}

// Thorough skips a slow test, unless STARLING_TEST_THOROUGH is set, as `make cuda-check` sets it.
func Thorough(t *testing.T) {
	t.Helper()
	if os.Getenv("STARLING_TEST_THOROUGH") == "" {
		t.Skip("slow: make cuda-check runs it")
	}
}

// SkipChecks makes kernels several times as fast, by not watching their accesses to memory.
func SkipChecks(t *testing.T) { t.Setenv("EMULATED_UNCHECKED", "1") }

// SetMemory changes each card's size at once, as another program on the card would.
func SetMemory(t *testing.T, bytes int64) { t.Setenv("EMULATED_MEMORY", fmt.Sprint(bytes)) }

// SetMultiprocessors changes how many the cards that are opened from now on have, from 2.
func SetMultiprocessors(t *testing.T, count int) {
	t.Setenv("EMULATED_MULTIPROCESSORS", fmt.Sprint(count))
}

// SetDriver changes the CUDA version that the driver supports, from 13000.
func SetDriver(t *testing.T, version int) { t.Setenv("EMULATED_DRIVER", fmt.Sprint(version)) }

// Plant puts a fault in the kernels that are compiled from now on, by replacing text that must occur in them.
func Plant(t *testing.T, text, replacement string) {
	t.Setenv("EMULATED_TEXT", text)
	t.Setenv("EMULATED_REPLACEMENT", replacement)
	t.Setenv("STARLING_CUDA_CACHE", t.TempDir())
}

// An Event is a kernel by its name, or "gemm", "memset", "copy", "upload" or "download", or "idle": the host has
// waited until nothing was queued.
type Event struct {
	Name  string
	Bytes int // of a kernel, those that it copied to shared memory with cp.async
}

// Trace returns what the cards did during work, in order.
func Trace(t *testing.T, work func()) (events []Event) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "trace")
	t.Setenv("EMULATED_TRACE", path)
	work()
	t.Setenv("EMULATED_TRACE", "")
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		var e Event
		if _, err := fmt.Sscan(line, &e.Name, &e.Bytes); err != nil {
			t.Fatal(err)
		}
		events = append(events, e)
	}
	return events
}

// Sources is the folder of the emulator's C++.
func Sources() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "src")
}

// Build returns the folder of the emulator's libraries, which is kept in the user's cache.
var Build = sync.OnceValues(func() (string, error) {
	files, err := filepath.Glob(filepath.Join(Sources(), "*"))
	if err != nil {
		return "", err
	}
	texts, hash := map[string][]byte{}, sha256.New()
	for _, file := range append(files, filepath.Join(Sources(), "../../nvidia.h")) {
		text, err := os.ReadFile(file)
		if err != nil {
			return "", err
		}
		texts[filepath.Base(file)] = text
		hash.Write(text)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	folder := filepath.Join(cache, "starling-test", fmt.Sprintf("emulator-%x", hash.Sum(nil)[:8]))
	return folder, buildOnce(folder, texts)
})

func buildOnce(folder string, texts map[string][]byte) (err error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(folder, "lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, lock.Unlock()) }()
	driver := filepath.Join(folder, "libcuda.so.1")
	if _, err := os.Stat(driver); err == nil {
		return nil
	}

	for name, text := range texts {
		if err := os.WriteFile(filepath.Join(folder, name), text, 0o600); err != nil {
			return err
		}
	}
	build := exec.Command("g++", "-std=c++17", "-O2", "-Wall", "-Wextra", "-Wshadow", "-Werror",
		"-shared", "-fPIC", "-fno-semantic-interposition", "-Wl,-Bsymbolic,-z,now", "-o", "built.so", "emulator.cc", "-ldl")
	build.Dir = folder
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the CUDA emulator: %w\n%s", err, output)
	}
	for _, name := range []string{"libnvrtc.so.13", "libcublas.so.13"} {
		if err := os.Symlink("libcuda.so.1", filepath.Join(folder, name)); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return os.Rename(filepath.Join(folder, "built.so"), driver)
}
