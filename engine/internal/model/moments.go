package model

import (
	"io"
	"math"

	"starling/engine/internal/device"
)

type moment struct {
	values, scales device.Tensor
	code           code
}

// restoreMoment converts between floats and codes, since a home may move to a machine with another plan.
func (m *Model) restoreMoment(r io.Reader, to moment, stored uint32, buffer *staging) error {
	values, scales := buffer.floats(to.values.Len()), make([]float32, to.values.Rows)
	var codes []byte
	var err error
	switch {
	case stored == noMoments:
		m.device.Zero(to.values)
		return nil
	case stored == codedMoments && to.values.Layout == device.Weight:
		codes = make([]byte, len(values))
		if _, err = io.ReadFull(r, codes); err == nil {
			_, err = io.ReadFull(r, device.Bytes(scales))
		}
	default:
		_, err = io.ReadFull(r, device.Bytes(values))
	}
	if err != nil {
		return err
	}
	if !to.scales.Present() {
		to.code.decode(values, codes, scales)
		m.device.Upload(to.values, device.Bytes(values))
		return nil
	}
	if codes == nil {
		codes = to.code.encode(values, scales)
	}
	m.device.Upload(to.values, codes)
	m.device.Upload(to.scales, device.Bytes(scales))
	return nil
}

// A code is one of the two 8-bit forms that device.Parameter describes.
type code struct {
	top, power float64
	signed     bool
}

var (
	meanCode     = code{top: 127, power: 2, signed: true}
	varianceCode = code{top: 255, power: 4}
)

func (c code) decode(values []float32, codes []byte, scales []float32) {
	var table [256]float32
	for i := range table {
		level := float64(i)
		if c.signed {
			level = float64(int8(i))
		}
		table[i] = float32(math.Copysign(math.Pow(level/c.top, c.power), level))
	}
	for i, code := range codes {
		values[i] = table[code] * scales[i/(len(codes)/len(scales))]
	}
}

func (c code) encode(values, scales []float32) []byte {
	codes, cols := make([]byte, len(values)), len(values)/len(scales)
	for i, x := range values {
		scales[i/cols] = max(scales[i/cols], x, -x)
	}
	for i, x := range values {
		if x != 0 {
			level := max(1, math.Round(c.top*math.Pow(math.Abs(float64(x/scales[i/cols])), 1/c.power)))
			codes[i] = byte(int(math.Copysign(level, float64(x))))
		}
	}
	return codes
}
