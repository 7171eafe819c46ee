package cpu

import (
	"math"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"starling/engine/internal/device"
	"starling/engine/internal/devicetest"
	"starling/engine/internal/reference"
)

func open(t testing.TB, o Options) *Device {
	t.Helper()
	d, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = d.Close() })
	return d
}

func TestOperationsOnEveryPath(t *testing.T) {
	for _, path := range runnable() {
		for name, operand := range map[string]device.Type{"f32": device.F32, "bf16": device.BF16} {
			if path.pairs && operand == device.F32 {
				continue
			}
			t.Run(path.name+"/"+name, func(t *testing.T) {
				devicetest.Run(t, open(t, Options{Path: path.name, Operand: operand}))
			})
		}
	}
}

// The products are the kernels that are shared out differently for each number
// of threads. These shapes reach bands, blocks of the inner sum and copied rows.
func TestProductsDoNotDependOnThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(16))
	for _, shape := range [][3]int{{333, 4096, 70}, {1601, 70, 700}} {
		tokens, outputs, inputs := shape[0], shape[1], shape[2]
		products := func(d device.Device) (results [][]float32) {
			err := d.Run(func() {
				op := d.Info().Operand
				x := filled(t, d, device.Tensor{Type: op, Rows: tokens, Cols: inputs})
				y := filled(t, d, device.Tensor{Type: op, Rows: tokens, Cols: outputs})
				w := filled(t, d, device.Tensor{Type: op, Layout: device.Weight, Rows: outputs, Cols: inputs})
				dW := filled(t, d, device.Tensor{Layout: device.Weight, Rows: outputs, Cols: inputs})
				dX, out := filled(t, d, x), filled(t, d, y)
				d.Linear(out, x, w, device.Tensor{}, true)
				d.LinearBackwardInput(dX, y, w, false)
				d.LinearBackwardWeight(dW, device.Tensor{}, y, x)
				for _, result := range []device.Tensor{out, dX, dW} {
					results = append(results, device.DownloadFloats(d, result))
				}
			})
			if err != nil {
				t.Fatal(err)
			}
			return results
		}
		operand := FastestOperand()
		alone := products(open(t, Options{Threads: 1, Operand: operand}))
		for i, exact := range products(reference.Open(operand)) {
			for j, want := range exact {
				if got := alone[i][j]; !(math.Abs(float64(got-want)) <= 1e-4+math.Abs(float64(want))/128) {
					t.Fatalf("shape %v, product %d, element %d: got %g, want %g", shape, i, j, got, want)
				}
			}
		}
		for _, threads := range []int{2, 3, 16} {
			if !reflect.DeepEqual(products(open(t, Options{Threads: threads, Operand: operand})), alone) {
				t.Errorf("shape %v: %d threads give other numbers than one", shape, threads)
			}
		}
	}
}

// A few rows read BF16 weights in place, where many share a widened copy.
func TestARowsProductDoesNotDependOnTheBatch(t *testing.T) {
	const batch, outputs = 20, 70
	for _, path := range Paths() {
		d := open(t, Options{Path: path, Operand: device.BF16})
		err := d.Run(func() {
			for _, inputs := range []int{2, 33, 1634} {
				x := filled(t, d, device.Tensor{Type: device.BF16, Rows: batch, Cols: inputs})
				w := filled(t, d, device.Tensor{Type: device.BF16, Layout: device.Weight, Rows: outputs, Cols: inputs})
				product := func(rows int) []float32 {
					out := filled(t, d, device.Tensor{Rows: rows, Cols: outputs})
					d.Linear(out, x.Slice(0, rows), w, device.Tensor{}, false)
					return device.DownloadFloats(d, out)
				}
				all := product(batch)
				for rows := 1; rows < batch; rows++ {
					if !slices.Equal(product(rows), all[:rows*outputs]) {
						t.Errorf("%s, %d inputs: %d rows give other numbers alone", path, inputs, rows)
					}
				}
			}
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestBF16IsTheDefaultOnlyWhereThereAreInstructionsForIt(t *testing.T) {
	for _, path := range runnable() {
		t.Setenv(pathVariable, path.name)
		if got := FastestOperand() == device.BF16; got != path.pairs {
			t.Errorf("%s: BF16 by default is %t", path.name, got)
		}
	}
}

func TestUnknownPathIsRefused(t *testing.T) {
	if _, err := Open(Options{Path: "amx"}); err == nil || !strings.Contains(err.Error(), "portable") {
		t.Errorf("got %v, want an error that lists the paths", err)
	}
}
