package devicetest

import (
	"slices"

	"starling/engine/internal/device"
)

func memoryChecks() []check {
	return []check{{"Memory", memory}, {"StartDownload", startDownload}, {"CopyAndRead", copyAndRead}, {"Replay", replay}, {"Feed", feed}}
}

func memory(r *rig) {
	for _, kind := range []device.Type{device.F32, device.BF16} {
		r.expectWithin(exact, "fresh memory", r.zeros(kind, device.Weight, 19, 35))
		for _, t := range []device.Tensor{r.weight(kind, 19, 35), r.accumulator(kind, 7, 13, true)} {
			r.expectWithin(exact, "an upload", t)
			r.Zero(t)
			r.expectWithin(exact, "a zeroed tensor", t)
		}
	}

	values := r.normals(64, 1)
	t := r.floats(8, values)
	clear(values)
	r.expectWithin(exact, "an upload whose source was reused", t)

	before, _ := r.Allocated()
	addr, err := r.Alloc(1000)
	if err != nil || addr%device.Alignment != 0 {
		r.failf("Alloc(1000) = %#x, %v", addr, err)
		return
	}
	during, _ := r.Allocated()
	r.Free(addr)
	if after, peak := r.Allocated(); during < before+1000 || after != before || peak < during {
		r.failf("Allocated gave %d, %d and %d around 1000 bytes, and a peak of %d", before, during, after, peak)
	}
}

// startDownload overwrites a tensor while several downloads of it are outstanding.
func startDownload(r *rig) {
	t, got := records(r, []int32{0}), make([]int32, 6)
	var waits []func()
	for i := range got {
		r.Upload(t, device.Bytes([]int32{int32(10 + i)}))
		waits = append(waits, r.StartDownload(device.Bytes(got[i:i+1]), t))
	}
	for _, i := range []int{4, 1, 5} {
		if waits[i](); got[i] != int32(10+i) {
			r.failf("download %d gave %d", i, got[i])
		}
	}
}

// copyAndRead copies tensors of each layout, clears the originals, and reads the copies from outside the device's queue.
func copyAndRead(r *rig) {
	from := []device.Tensor{r.weight(device.F32, 19, 35), r.weight(device.BF16, 70, 64), r.floats(8, r.normals(64, 1))}
	var to []device.Tensor
	for _, t := range from {
		to = append(to, r.zeros(t.Type, t.Layout, t.Rows, t.Cols))
	}
	reader, err := r.OpenReader()
	if err != nil || !r.Copy(to, from) {
		r.failf("opening a reader gave %v, or the copy failed", err)
		return
	}
	defer func() { _ = reader.Close() }()
	for i, t := range to {
		r.Zero(from[i])
		read := device.ReadFloats(func(dst []byte, t device.Tensor) { err = reader.Read(dst, t) }, t)
		if r.expectWithin(exact, "a copy", t); err != nil || !slices.Equal(read, device.DownloadFloats(r, t)) {
			r.failf("a reader saw other values in tensor %d than a download did (%v)", i, err)
		}
	}
}

func feed(r *rig) {
	tokens, got := records(r, slices.Repeat([]int32{^2, 0, ^0, 7}, 80)), make([]int32, 320)
	r.Feed(tokens, records(r, []int32{30, 31, 32}))
	if r.Download(device.Bytes(got), tokens); !slices.Equal(got, slices.Repeat([]int32{32, 0, 30, 7}, 80)) {
		r.failf("the tokens are %v", got)
	}
}

// replay changes a step's inputs between replays, and takes turns between two keys.
func replay(r *rig) {
	type key struct{ rows int }
	table, weight := r.weight(device.F32, 9, 16), r.weight(r.op, 24, 16)
	ids, x, norm := r.indices(4, 9), r.output(device.F32, 4, 16), r.norm(16, false, false)
	normed, out := r.output(r.op, 4, 16), r.output(device.F32, 4, 24)
	for turn := range int32(7) {
		rows := 4 - int(turn%2)
		r.Upload(ids, device.Bytes([]int32{turn, turn + 1, 8 - turn, 0}))
		r.Replay(key{rows}, func() {
			r.Zero(x)
			r.Embed(x.Slice(0, rows), table, ids.Slice(0, rows), true)
			r.AddNorm(normed, x, x, absent, norm)
			r.Linear(out, normed, weight, absent, false)
		})
		r.expectWithin(r.afterOperands(), "a replayed step's result", out)
	}
}

// afterOperands is the tolerance of an F32 result whose operands the device rounded itself.
func (r *rig) afterOperands() float64 {
	if r.op == device.BF16 {
		return rounded
	}
	return single
}
