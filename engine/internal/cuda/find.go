package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
)

// ErrNoCard is wrapped when the machine has no NVIDIA card to speak of, as opposed to one that can't be used.
var ErrNoCard = errors.New("no NVIDIA GPU")

// A Card is one GPU.
type Card struct {
	Name         string
	Memory       int64
	Architecture int // 86 for compute capability 8.6

	multiprocessors int
	sharedBytes     int  // the most that a block may have
	integrated      bool // it has no memory of its own, and uses the system's
	handle          int
}

const (
	oldestArchitecture   = 60
	oldestInCUDA13       = 75
	firstBF16            = 80
	pathVariable         = "STARLING_CUDA_PATH"
	privateLibraryFolder = ".local/share/starling/cuda" // under the user's home
)

// A System is what this machine has of CUDA.
type System struct {
	Driver, NVRTC, CUBLAS Library
	Cards                 []Card
	// Problem says why the cards can't be used, and how to mend that.
	Problem error

	driver   driver
	compiler compiler
	blas     blas
}

// Count is the number of cards that Open can be asked for.
func Count() int {
	s := Find()
	if s.Problem != nil {
		return 0
	}
	return len(s.Cards)
}

// Find opens the driver and, if that sees a card, the newest libraries that suit both.
func Find() System {
	var s System
	if s.Problem = s.findCards(); s.Problem == nil {
		s.Problem = s.findLibraries()
	}
	return s
}

// driverFolders hold the driver on systems whose loader does not find it: NixOS.
var driverFolders = []string{"/run/opengl-driver/lib"}

func (s *System) findCards() (err error) {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("%w: CUDA needs Linux", ErrNoCard)
	}
	// A toolkit's folders are not searched: the libcuda there is a stub.
	var path string
	for _, path = range slices.Concat(candidates(chosenFolders(), "libcuda.so.1"), []string{"libcuda.so.1"},
		candidates(driverFolders, "libcuda.so.1")) {
		if _, err = dlopen(path); err == nil || path != "libcuda.so.1" {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("%w: the driver is not installed (%w)", ErrNoCard, err)
	}
	if s.driver, err = openDriver(path); err != nil {
		return fmt.Errorf("%w; update the NVIDIA driver to 525 or later", err)
	}
	s.Driver = s.driver.Library
	if s.Cards, err = s.driver.cards(); err != nil {
		s.Cards = nil
		return fmt.Errorf("the NVIDIA driver did not start: %w; see what nvidia-smi says", err)
	}
	if len(s.Cards) == 0 {
		return fmt.Errorf("%w: the driver sees no card", ErrNoCard)
	}
	if s.Driver.Version.Major < 12 {
		return fmt.Errorf("the NVIDIA driver is for CUDA %v; update it to 525 or later", s.Driver.Version)
	}
	return nil
}

func (s *System) findLibraries() error {
	majors := []int{13, 12}
	if s.Driver.Version.Major < 13 || slices.ContainsFunc(s.Cards, Card.needsCUDA12) {
		majors = []int{12}
	}
	var compilerErr, blasErr error
	s.compiler, compilerErr = find("libnvrtc", majors, openCompiler)
	s.blas, blasErr = find("libcublas", majors, openBLAS)
	s.NVRTC, s.CUBLAS = s.compiler.Library, s.blas.Library
	if err := cmp.Or(compilerErr, blasErr); err != nil {
		return fmt.Errorf("%w; install it with: %s", err, installCommand(majors[0]))
	}
	return nil
}

func (c Card) needsCUDA12() bool {
	return c.Architecture >= oldestArchitecture && c.Architecture < oldestInCUDA13
}

// installCommand names both wheels, whichever is missing: they share a folder, which pip replaces whole.
func installCommand(major int) string {
	wheels := "'nvidia-cuda-nvrtc==13.*' 'nvidia-cublas==13.*'"
	if major == 12 {
		wheels = "nvidia-cuda-nvrtc-cu12 nvidia-cublas-cu12"
	}
	return "python3 -m pip install --upgrade --target ~/" + privateLibraryFolder + " " + wheels
}

// find opens the first copy of a library that works, trying each major version in turn.
func find[T any](name string, majors []int, open func(path string, major int) (T, error)) (T, error) {
	folders, chosen := chosenFolders(), true
	if len(folders) == 0 {
		folders, chosen = usualFolders(), false
	}
	var broken error
	for _, major := range majors {
		file := fmt.Sprintf("%s.so.%d", name, major)
		for _, path := range candidates(folders, file) {
			library, err := open(path, major)
			if err == nil {
				return library, nil
			}
			broken = cmp.Or(broken, err)
		}
		if chosen {
			continue
		}
		if library, err := open(file, major); err == nil {
			return library, nil
		}
	}
	var none T
	if broken != nil {
		return none, broken
	}
	if chosen {
		return none, fmt.Errorf("%s.so.%d is not in %s", name, majors[0], pathVariable)
	}
	return none, fmt.Errorf("%s.so.%d was not found", name, majors[0])
}

func candidates(folders []string, file string) (paths []string) {
	for _, folder := range folders {
		if path, err := filepath.Abs(filepath.Join(folder, file)); err == nil {
			if _, err := os.Stat(path); err == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// chosenFolders are the only ones searched, if the user names any.
func chosenFolders() []string { return libraryFolders(filepath.SplitList(os.Getenv(pathVariable))) }

func usualFolders() []string {
	roots := []string{os.Getenv("CUDA_HOME"), os.Getenv("CUDA_PATH"), os.Getenv("CONDA_PREFIX"), os.Getenv("VIRTUAL_ENV")}
	home, _ := os.UserHomeDir() // without one, there is less to search
	roots = append(roots, glob(home, privateLibraryFolder)...)
	for _, bin := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(bin) { // each Python's prefix; never a folder that depends on where we are
			roots = append(roots, filepath.Dir(bin))
		}
	}
	return libraryFolders(slices.Concat(roots,
		glob("/", "usr/local/cuda", "usr/local/cuda-*", "opt/cuda", "opt/conda"),
		glob(home, ".local", ".pyenv/versions/*", "*conda*", "miniforge*")))
}

// libraryFolders lists where a toolkit, a conda environment or NVIDIA's wheels keep libraries under each root.
func libraryFolders(roots []string) (folders []string) {
	for _, root := range roots {
		folders = append(folders, glob(root, ".", "lib64", "lib", "targets/*/lib", "nvidia/*/lib", "lib/python3*/*-packages/nvidia/*/lib")...)
	}
	return folders
}

// glob lists what matches each pattern under a folder, whose own name is taken literally.
func glob(folder string, patterns ...string) (paths []string) {
	if folder == "" {
		return nil
	}
	for _, pattern := range patterns {
		matches, _ := fs.Glob(os.DirFS(folder), pattern) // fails only on a malformed pattern
		for _, match := range matches {
			paths = append(paths, filepath.Join(folder, match))
		}
	}
	return paths
}
