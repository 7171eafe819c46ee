package engine

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"starling/engine/internal/cpu"
	"starling/engine/internal/cuda"
	"starling/engine/internal/device"
	"starling/engine/internal/model"
)

// A Finding is one fact about this machine, in words for people.
type Finding struct {
	Subject string
	Detail  string
	Problem bool // Detail says what is wrong, and how to mend it
}

// Diagnose describes the processor, what was found of CUDA, how each card fared in
// its self-check, and how models of some usual sizes would train on the device that "auto" picks.
func Diagnose() []Finding {
	host, err := cpu.Open(cpu.Options{Operand: cpu.FastestOperand()})
	if err != nil {
		return []Finding{{"CPU", err.Error(), true}}
	}
	defer func() { _ = host.Close() }()
	findings := []Finding{{Subject: "CPU", Detail: runtime.GOARCH + ", " + describe(host.Info())}}

	system := cuda.Find()
	findings = append(findings, describeCUDA(system)...)
	var chosen device.Device = host
	for i, card := range system.Cards {
		subject := fmt.Sprint("cuda:", i)
		if system.Problem != nil {
			findings = append(findings, Finding{Subject: subject, Detail: fmt.Sprintf("%s (sm_%d), %s", card.Name, card.Architecture, model.Size(card.Memory))})
			continue
		}
		gpu, err := openGPU(i, "auto")
		if err != nil {
			findings = append(findings, Finding{subject, err.Error(), true})
			continue
		}
		defer func() { _ = gpu.Close() }()
		findings = append(findings, Finding{Subject: subject, Detail: describe(gpu.Info()) + "; passed its self-check"})
		if i == 0 {
			chosen = gpu
		}
	}
	return append(findings, describePlans(chosen)...)
}

func describe(d device.Info) string {
	return fmt.Sprintf("%s, %s, %s free", d.Hardware, precisionNames[d.Operand], model.Size(d.Free))
}

func describeCUDA(s cuda.System) (findings []Finding) {
	for _, l := range []struct {
		name string
		cuda.Library
	}{{"Driver", s.Driver}, {"NVRTC", s.NVRTC}, {"cuBLAS", s.CUBLAS}} {
		if l.Path != "" {
			findings = append(findings, Finding{Subject: l.name, Detail: fmt.Sprintf("CUDA %v, %s", l.Version, l.Path)})
		}
	}
	if s.Problem != nil {
		findings = append(findings, Finding{"GPU", s.Problem.Error(), !errors.Is(s.Problem, cuda.ErrNoCard)})
	}
	return findings
}

func describePlans(d device.Device) (findings []Finding) {
	for _, name := range []string{"SmolLM2-135M", "Qwen2.5-0.5B", "Qwen2.5-1.5B"} {
		src, err := builtIn(randomPrefix+strings.ToLower(name), 0)
		plan, refusal := choosePlan(d, src, Options{Model: "it"})
		detail := fmt.Sprintf("%v on %s", publicPlan(plan, d.Info()), d.Info().Name)
		if err := cmp.Or(err, refusal); err != nil {
			detail = err.Error()
		}
		findings = append(findings, Finding{Subject: name, Detail: detail})
	}
	return findings
}
