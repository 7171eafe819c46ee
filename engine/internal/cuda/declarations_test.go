package cuda

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"starling/engine/internal/cuda/emulator"
)

func TestNVIDIAHeadersMatchOurDeclarations(t *testing.T) {
	includes := glob(needNVIDIA(t), "nvidia/*/include")
	ours, err := os.ReadFile("nvidia.h")
	if err != nil {
		t.Fatal(err)
	}
	check := func(header string) (complaints string, err error) {
		folder := t.TempDir()
		if err := os.WriteFile(filepath.Join(folder, "nvidia.h"), []byte(header), 0o600); err != nil {
			t.Fatal(err)
		}
		compile := exec.Command("g++", "-std=c++17", "-fsyntax-only", "-I"+folder, "-iquote"+emulator.Sources(), "testdata/declarations.cc")
		for _, include := range includes {
			compile.Args = append(compile.Args, "-isystem", include)
		}
		output, err := compile.CombinedOutput()
		return string(output), err
	}
	if complaints, err := check(string(ours)); err != nil {
		t.Fatalf("%v\n%s", err, complaints)
	}

	complaints, _ := check(strings.NewReplacer(
		"X(cuMemAlloc, cuMemAlloc_v2", "X(cuMemAlloc, cuMemAlloc",
		"(size_t *bytes, int card)", "(unsigned *bytes, int card)",
		"int c_type, int ldc", "int c_type, long ldc",
		"X(CUDA_R_16BF, 14)", "X(CUDA_R_16BF, 2)",
	).Replace(string(ours)))
	for _, want := range []string{
		"cuMemAlloc is not the symbol cuMemAlloc", "cuDeviceTotalMem has another signature",
		"cublasGemmEx has another signature", "CUDA_R_16BF has another value",
	} {
		if !strings.Contains(complaints, want) {
			t.Errorf("a planted mistake went unseen: %s", want)
		}
	}
}

// The driver's symbols can't be looked up without one, but the other two libraries load anywhere.
func TestNVIDIALibrariesHaveOurSymbols(t *testing.T) {
	needNVIDIA(t)
	s := System{Driver: Library{Version: Version{Major: 13}}}
	if err := s.findLibraries(); err != nil {
		t.Fatal(err)
	}
	if t.Log(s.NVRTC, s.CUBLAS); s.NVRTC.Version.Major < 12 || s.CUBLAS.Version.Major < 12 {
		t.Error("a library's version was misread")
	}
}

func TestNVIDIACompilesPTXForAnUnknownCard(t *testing.T) {
	needNVIDIA(t)
	c, err := find("libnvrtc", []int{13, 12}, openCompiler)
	if err != nil {
		t.Fatal(err)
	}
	future, err := c.target(990)
	if err != nil {
		t.Fatal(err)
	}
	image, _, err := c.compile(tilings[0].module(), future)
	if text := string(image); err != nil || !strings.Contains(text, ".entry attend(") || !strings.HasSuffix(text, "\x00") {
		t.Errorf("%v gave %.200q, %v; want PTX that ends in a NUL", future, text, err)
	}
}
