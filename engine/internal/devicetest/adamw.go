package devicetest

import (
	"math"
	"slices"

	"starling/engine/internal/device"
)

func step(number int) device.Step {
	return device.Step{Number: number, Rate: 0.1, Beta1: 0.9, Beta2: 0.99, Epsilon: 1e-3, GradScale: 0.5}
}

func (r *rig) parameter(value, moments device.Type, layout device.Layout, rows, cols int) device.Parameter {
	p := device.Parameter{
		Master: r.fill(r.zeros(device.F32, layout, rows, cols), r.normals(rows*cols, 1)),
		Grad:   r.zeros(device.F32, layout, rows, cols),
		Mean:   r.zeros(moments, layout, rows, cols), Variance: r.zeros(moments, layout, rows, cols),
	}
	if p.Value = p.Master; value != device.F32 {
		p.Value = r.zeros(value, layout, rows, cols)
	}
	if moments == device.U8 {
		p.MeanScale, p.VarianceScale = r.zeros(device.F32, device.RowMajor, rows, 1), r.zeros(device.F32, device.RowMajor, rows, 1)
	}
	return p
}

func (r *rig) expectStepped(p device.Parameter) {
	r.expect("Master", p.Master)
	r.expect("Value", p.Value)
	r.expectWithin(exact, "Grad", p.Grad)
}

func adamW(r *rig, rows, cols int) {
	for _, p := range []device.Parameter{
		r.parameter(r.op, device.F32, device.Weight, rows, cols),
		r.parameter(device.F32, device.F32, device.RowMajor, 1, cols),
	} {
		for _, number := range []int{1, 2, 50} {
			r.fill(p.Grad, r.normals(p.Grad.Len(), 1))
			r.AdamW(p, step(number))
			r.expectStepped(p)
			r.expect("Mean", p.Mean)
			r.expect("Variance", p.Variance)
		}
	}
}

func (r *rig) codes(t device.Tensor) []byte {
	codes := make([]byte, t.Len())
	r.Download(codes, t)
	return codes
}

// adamWCoded takes one step from given codes, and one from none. Each device
// rounds the new codes in its own way, but to one of the same two neighbours.
func adamWCoded(r *rig, rows, cols int) {
	for _, fresh := range []bool{true, false} {
		p := r.parameter(r.op, device.U8, device.Weight, rows, cols)
		grad, means, variances := r.normals(rows*cols, 1), make([]byte, rows*cols), make([]byte, rows*cols)
		meanScales, varianceScales := make([]float32, rows), make([]float32, rows)
		grad[3] = 1e-7
		clear(grad[cols:min(2*cols, len(grad))]) // a row with no gradient, as embeddings have
		for i := range means {
			if !fresh {
				means[i], variances[i] = byte(r.random.IntN(255)-127), byte(60+r.random.IntN(196))
				meanScales[i/cols], varianceScales[i/cols] = 0.5+r.random.Float32(), 0.5+r.random.Float32()
			}
		}
		r.fill(p.Grad, grad)
		r.Upload(p.Mean, means)
		r.Upload(p.Variance, variances)
		r.fill(p.MeanScale, meanScales)
		r.fill(p.VarianceScale, varianceScales)

		s := step(7)
		r.AdamW(p, s)
		r.expectStepped(p)
		r.expect("MeanScale", p.MeanScale)
		r.expect("VarianceScale", p.VarianceScale)

		newMeans, newVariances := r.codes(p.Mean), r.codes(p.Variance)
		newMeanScales, newVarianceScales := r.read(p.MeanScale), r.read(p.VarianceScale)
		for i := range grad {
			row, g := i/cols, float64(s.GradScale*grad[i])
			m, v := float64(int8(means[i]))/127, float64(variances[i])/255
			mean := float64(s.Beta1*meanScales[row])*m*math.Abs(m) + float64(1-s.Beta1)*g
			variance := float64(s.Beta2*varianceScales[row])*v*v*v*v + float64(1-s.Beta2)*g*g
			if variance == 0 {
				continue
			}
			wantMean := math.Copysign(127*math.Sqrt(math.Abs(mean)/float64(newMeanScales[row])), mean)
			wantVariance := 255 * math.Pow(variance/float64(newVarianceScales[row]), 0.25)
			if got := int8(newMeans[i]); !(math.Abs(float64(got)-wantMean) < 1.01) {
				r.failf("Mean[%d, %d] has code %d, want a neighbour of %.2f", row, i%cols, got, wantMean)
			}
			if got := newVariances[i]; !(math.Abs(float64(got)-wantVariance) < 1.01) || got == 0 {
				r.failf("Variance[%d, %d] has code %d, want a positive neighbour of %.2f", row, i%cols, got, wantVariance)
			}
		}
	}
}

// slowAverage lets variances decay by far less than a code each step, beside one
// that holds the row's scale. Rounding to the nearest code would freeze them.
func slowAverage(r *rig) {
	const cols, steps, start = 256, 40, 200
	p := r.parameter(r.op, device.U8, device.Weight, 1, cols)
	codes, grad := slices.Repeat([]byte{start}, cols), make([]float32, cols)
	codes[0], grad[0] = 255, 1
	r.Upload(p.Variance, codes)
	r.fill(p.VarianceScale, []float32{1})
	for number := range steps {
		r.fill(p.Grad, grad)
		r.AdamW(p, device.Step{Number: number + 1, Beta1: 0.9, Beta2: 0.998, Epsilon: 1e-8, GradScale: 1})
	}
	got := 0.0
	for _, code := range r.codes(p.Variance)[1:] {
		got += float64(code) / (cols - 1)
	}
	if want := start * math.Pow(0.998, steps/4); math.Abs(got-want) > 0.6 {
		r.failf("the variances' codes average %.2f after %d steps, want %.2f", got, steps, want)
	}
}
