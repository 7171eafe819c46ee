package device

import "math"

// ToBF16 rounds to the nearest bfloat16, ties to even.
func ToBF16(x float32) uint16 {
	bits := math.Float32bits(x)
	if math.IsNaN(float64(x)) {
		return uint16(bits>>16) | 0x40
	}
	return uint16((bits + 0x7fff + (bits>>16)&1) >> 16)
}

// FromBF16 widens a bfloat16, exactly.
func FromBF16(x uint16) float32 { return math.Float32frombits(uint32(x) << 16) }

// UploadFloats writes values to a tensor of real numbers, rounding them to its type.
func UploadFloats(d Memory, t Tensor, values []float32) {
	if t.Type.Quantized() {
		d.Upload(t.Packed(), Bytes(Quantize(t, values)))
		return
	}
	if t.Type == F32 {
		d.Upload(t, Bytes(values))
		return
	}
	narrow := make([]uint16, len(values))
	for i, x := range values {
		narrow[i] = ToBF16(x)
	}
	d.Upload(t, Bytes(narrow))
}

// DownloadFloats reads a tensor of real numbers.
func DownloadFloats(d Memory, t Tensor) []float32 { return ReadFloats(d.Download, t) }

// ReadFloats is DownloadFloats through any function that downloads.
func ReadFloats(download func(dst []byte, t Tensor), t Tensor) []float32 {
	if t.Type.Quantized() {
		words := make([]uint32, t.Packed().Len())
		download(Bytes(words), t.Packed())
		return Dequantize(t, words)
	}
	values := make([]float32, t.Len())
	if t.Type == F32 {
		download(Bytes(values), t)
		return values
	}
	narrow := make([]uint16, len(values))
	download(Bytes(narrow), t)
	for i, x := range narrow {
		values[i] = FromBF16(x)
	}
	return values
}
