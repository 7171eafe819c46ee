package cuda

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"starling/engine/internal/device"
)

// needNVIDIA skips a test of NVIDIA's own files unless `make cuda-check` has fetched them.
func needNVIDIA(t *testing.T) (wheels string) {
	wheels = os.Getenv("STARLING_TEST_CUDA_WHEELS")
	if wheels == "" {
		t.Skip("needs NVIDIA's wheels: run make cuda-check")
	}
	t.Setenv(pathVariable, wheels)
	return wheels
}

func modulesFor(architecture int) (modules []module) {
	usable := func(operand device.Type) bool { return operand == device.F32 || architecture >= firstBF16 }
	for _, operand := range []device.Type{device.F32, device.BF16} {
		if usable(operand) {
			modules = append(modules, rowModule(operand))
		}
	}
	for _, t := range tilings {
		if usable(t.operand) {
			modules = append(modules, t.module(), t.decodeModule(true), t.decodeModule(false))
		}
	}
	if architecture >= 90 {
		for i, result := range []string{"WHOLE", "PARTS", "GATED"} {
			modules = append(modules, thinning{outputs: mostThinOutputs, rows: 16 << i, steps: 22}.module(result, device.GELU))
		}
	}
	return modules
}

func TestNVIDIACompilesEveryKernel(t *testing.T) {
	needNVIDIA(t)
	c, err := find("libnvrtc", []int{13}, openCompiler)
	if err != nil {
		t.Fatal(err)
	}
	properties := regexp.MustCompile(`Function properties for (\w+)\n.*?(\d+) bytes stack frame`)
	for _, architecture := range []int{75, 80, 89, 90, 120} {
		t.Run(fmt.Sprint("sm_", architecture), func(t *testing.T) {
			t.Parallel()
			native, err := c.target(architecture)
			if err != nil || native.ptx {
				t.Fatalf("NVRTC %v targets %v (%v)", c.Version, native, err)
			}
			for _, m := range modulesFor(architecture) {
				image, log, err := c.compile(m, native, "--ptxas-options=--verbose")
				if err != nil {
					t.Fatal(err)
				}
				kernels := properties.FindAllStringSubmatch(log, -1)
				if string(image[:4]) != "\x7fELF" || len(kernels) == 0 || strings.Contains(log, "warning") {
					t.Errorf("%v gave no machine code, or a warning:\n%s", m, log)
				}
				for _, k := range kernels {
					if k[2] != "0" {
						t.Errorf("%v: %s keeps %s bytes in slow local memory", m, k[1], k[2])
					}
				}
			}
		})
	}
}

// A user's compiler is often older than ours, and may refuse what ours takes.
func TestNVIDIAsOldestCompilerTakesEveryKernel(t *testing.T) {
	needNVIDIA(t)
	c, err := find("libnvrtc", []int{12}, openCompiler)
	if err != nil {
		t.Fatal(err)
	}
	for _, architecture := range []int{oldestArchitecture, 90} {
		t.Run(fmt.Sprint("sm_", architecture), func(t *testing.T) {
			t.Parallel()
			for _, m := range modulesFor(architecture) {
				if _, _, err := c.compile(m, target{architecture: architecture}); err != nil {
					t.Error(err)
				}
			}
		})
	}
}
