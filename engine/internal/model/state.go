package model

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"starling/engine/internal/device"
)

// A saved state is a stateHeader; then each learnt parameter, in the order of
// Model.Parameters, as row-major float32; then, if the header says so, each
// one's mean and variance. A coded moment is its codes followed by its scales.
// Numbers are little-endian, and nothing depends on the device.
type stateHeader struct {
	Magic    [8]byte
	Version  uint32
	Origin   [32]byte // identifies the weights that training started from
	LoRARank uint32
	Moments  uint32
	Steps    uint64
}

const stateVersion = 1

var stateMagic = [8]byte([]byte("starling"))

// How a state holds Adam's moments.
const (
	noMoments = iota
	floatMoments
	codedMoments
)

func (m *Model) stateHeader(origin [32]byte, optimizer bool) stateHeader {
	header := stateHeader{Magic: stateMagic, Version: stateVersion, Origin: origin, LoRARank: uint32(m.plan.LoRARank)}
	if optimizer && !m.plan.Frozen {
		if header.Moments, header.Steps = floatMoments, uint64(m.steps); m.plan.EightBit {
			header.Moments = codedMoments
		}
	}
	return header
}

func (m *Model) stateTensors(moments bool) (tensors []device.Tensor) {
	for _, p := range m.Parameters {
		if p.Master.Present() {
			tensors = append(tensors, p.Master)
		} else if m.plan.learns(p) {
			tensors = append(tensors, p.Value)
		}
	}
	for _, p := range m.trained() {
		for _, t := range []device.Tensor{p.Mean, p.MeanScale, p.Variance, p.VarianceScale} {
			if moments && t.Present() {
				tensors = append(tensors, t)
			}
		}
	}
	return tensors
}

// Restore reads what a Snapshot wrote. The whole weights of a state without adapters
// become the frozen base of a model that has them. accept judges the state's origin.
func (m *Model) Restore(r io.Reader, accept func(origin [32]byte, adapters bool) error) error {
	m.AwaitReads()
	var header stateHeader
	if err := binary.Read(r, binary.LittleEndian, &header); err != nil {
		return err
	}
	saved := Mode{LoRARank: int(header.LoRARank)}
	switch {
	case header.Magic != stateMagic || header.Moments > codedMoments:
		return errors.New("this is not a saved policy")
	case header.Version != stateVersion:
		return fmt.Errorf("it has format version %d, and this release reads %d; upgrade starling", header.Version, stateVersion)
	}
	if err := accept(header.Origin, saved.LoRARank != 0); err != nil {
		return err
	}
	if saved.LoRARank != 0 && saved.LoRARank != m.plan.LoRARank {
		return fmt.Errorf("it holds LoRA adapters; load the model with --lora-rank %d", saved.LoRARank)
	}
	var buffer staging
	for _, p := range m.Parameters {
		if !saved.learns(p) {
			continue
		}
		values := buffer.floats(p.Value.Len())
		if _, err := io.ReadFull(r, device.Bytes(values)); err != nil {
			return err
		}
		m.set(p, values)
	}
	if saved.LoRARank != m.plan.LoRARank {
		header.Moments, header.Steps = noMoments, 0
	}
	m.steps = int(header.Steps)
	for _, p := range m.trained() {
		for _, moment := range []moment{{p.Mean, p.MeanScale, meanCode}, {p.Variance, p.VarianceScale, varianceCode}} {
			if err := m.restoreMoment(r, moment, header.Moments, &buffer); err != nil {
				return err
			}
		}
	}
	return nil
}

// staging is host memory that one tensor after another passes through.
type staging []float32

func (s *staging) floats(n int) []float32 {
	if n > len(*s) {
		*s = make([]float32, n)
	}
	return (*s)[:n]
}
