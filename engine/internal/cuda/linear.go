package cuda

// #include "bind.h"
import "C"

import (
	"fmt"
	"unsafe"

	"starling/engine/internal/device"
)

// checkBLAS notes the status of a call to cuBLAS, which loads kernels as it needs them.
// With no room for one it gives only a vague status, so the card is asked whether it is full.
func (g *gpu) checkBLAS(call string, status C.int) bool {
	err := g.blas.status(call, status)
	switch status {
	case C.NV_CUBLAS_STATUS_NOT_INITIALIZED, C.NV_CUBLAS_STATUS_EXECUTION_FAILED, C.NV_CUBLAS_STATUS_INTERNAL_ERROR:
		if !g.recording && g.nearlyFull() {
			err = fmt.Errorf("%w: %w", err, device.ErrOutOfMemory)
		}
	}
	return g.fail(err)
}

func (g *gpu) startBLAS() {
	// cuBLAS would otherwise allocate inside each graph. These are the sizes that NVIDIA recommends.
	workspaceBytes := int64(4 << 20)
	if g.card.Architecture >= 90 {
		workspaceBytes = 32 << 20
	}
	workspace, table := g.mustAlloc(workspaceBytes), g.blas.table
	g.exclusively(func() {
		var handle C.nv_handle
		if g.err != nil || !g.checkBLAS("cublasCreate", C.cublasCreate(table, &handle)) {
			return
		}
		g.cublas = handle
		g.checkBLAS("cublasSetStream", C.cublasSetStream(table, handle, g.stream)) // resets the workspace, so it comes first
		g.checkBLAS("cublasSetWorkspace", C.cublasSetWorkspace(table, handle, C.nv_address(workspace), C.size_t(workspaceBytes)))
		g.checkBLAS("cublasSetMathMode", C.cublasSetMathMode(table, handle, C.NV_CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))
	})
}

// A view is a row-major matrix, perhaps transposed. Rows and Cols are its shape as read.
type view struct {
	device.Tensor
	stride     int
	transposed bool
}

func whole(t device.Tensor) view { return view{Tensor: t, stride: t.RowStride()} }

func transposed(t device.Tensor) view {
	v := whole(t)
	v.Rows, v.Cols, v.transposed = t.Cols, t.Rows, true
	return v
}

func (v view) operation() C.int {
	if v.transposed {
		return C.NV_CUBLAS_OP_T
	}
	return C.NV_CUBLAS_OP_N
}

func (v view) dataType() C.int {
	if v.Type == device.BF16 {
		return C.NV_CUDA_R_16BF
	}
	return C.NV_CUDA_R_32F
}

// multiply sets c = a·b, or adds that. cuBLAS reads matrices by column, and so
// sees each one transposed: it is asked for cᵀ = bᵀ·aᵀ.
func (g *gpu) multiply(c, a, b view, add bool) {
	if g.err != nil {
		return
	}
	var alpha, beta C.float = 1, 0
	if add {
		beta = 1
	}
	g.checkBLAS("cublasGemmEx", C.cublasGemmEx(g.blas.table, g.cublas, b.operation(), a.operation(),
		C.int(c.Cols), C.int(c.Rows), C.int(a.Cols), unsafe.Pointer(&alpha),
		C.nv_address(b.Addr), b.dataType(), C.int(b.stride),
		C.nv_address(a.Addr), a.dataType(), C.int(a.stride), unsafe.Pointer(&beta),
		C.nv_address(c.Addr), c.dataType(), C.int(c.stride), C.NV_CUBLAS_COMPUTE_32F, C.NV_CUBLAS_GEMM_DEFAULT))
}

// asOperand calls use with weight's rows from first on, in the operand type: all at once,
// or if they must be converted, as many as fit in so many floats at the start of the scratch.
func (g *gpu) asOperand(weight device.Tensor, floats int, use func(rows device.Tensor, first int)) {
	if weight.Type == g.info.Operand {
		use(weight, 0)
		return
	}
	stored := weight.Packed()
	stored.Layout = device.RowMajor
	step := g.operandsIn(floats, weight.Cols)
	for first := 0; first < weight.Rows; first += step {
		narrow := stored.Slice(first, min(first+step, weight.Rows))
		wide := g.scratchOperand(narrow.Rows, weight.Cols)
		if weight.Type.Quantized() {
			g.launch("dequantize", threadPerQuad(wide), wide, narrow, weight.Type.CodeBits(), 0)
		} else {
			g.launch("widen_rows", threadPerQuad(wide), wide, narrow)
		}
		use(wide, first)
	}
}

// operandsIn is how many rows of operands, of a width, fit in so many floats. Whole eights keep cuBLAS on its fast paths.
func (g *gpu) operandsIn(floats, cols int) int {
	rows := floats * device.F32.Size() / g.info.Operand.Size() / cols
	if rows == 0 {
		g.fail(fmt.Errorf("a row of %d elements is too wide for the GPU's scratch memory", cols))
	}
	return max(rows/8*8, min(rows, 8), 1)
}

func (g *gpu) scratchOperand(rows, cols int) device.Tensor {
	return device.Tensor{Addr: g.scratch, Type: g.info.Operand, Rows: rows, Cols: cols}
}

func (g *gpu) Linear(out, x, weight, bias device.Tensor, add bool) {
	if g.thinLinear(out, x, weight, bias, add) {
		return
	}
	if bias.Present() && out.Type == device.BF16 {
		g.linearRoundedOnce(out, x, weight, bias, add)
		return
	}
	g.asOperand(weight, g.scratchFloats, func(rows device.Tensor, first int) {
		g.multiply(whole(out.Columns(first, first+rows.Rows)), whole(x), transposed(rows), add)
	})
	if bias.Present() {
		g.launch("add_bias_f32", threadPerQuad(out), out, out, bias, false)
	}
}

// linearRoundedOnce lets the product wait for its bias in F32, in what a quantized weight leaves of the scratch.
func (g *gpu) linearRoundedOnce(out, x, weight, bias device.Tensor, add bool) {
	taken := 0
	if weight.Type.Quantized() {
		taken = g.scratchFloats / 2 &^ 63
	}
	g.asOperand(weight, taken, func(rows device.Tensor, first int) {
		out, bias := out.Columns(first, first+rows.Rows), bias.Columns(first, first+rows.Rows)
		bias.Stride = 0 // it has one row
		step := max(1, (g.scratchFloats-taken)/out.Cols)
		for top := 0; top < out.Rows; top += step {
			bottom := min(top+step, out.Rows)
			product := g.scratchTensor(bottom-top, out.Cols)
			product.Addr += uintptr(taken * device.F32.Size())
			g.multiply(whole(product), whole(x.Slice(top, bottom)), transposed(rows), false)
			g.launch("add_bias_bf16", threadPerQuad(product), out.Slice(top, bottom), product, bias, add)
		}
	})
}

func (g *gpu) LinearBackwardInput(dX, dOut, weight device.Tensor, add bool) {
	if !weight.Type.Quantized() || dX.Type == device.F32 {
		g.asOperand(weight, g.scratchFloats, func(rows device.Tensor, first int) {
			g.multiply(whole(dX), whole(dOut.Columns(first, first+rows.Rows)), whole(rows), add || first > 0)
		})
		return
	}
	// Summing over bands of the weight's rows would round once for each, so it goes by bands of columns.
	step := g.operandsIn(g.scratchFloats, weight.Rows*device.QuantizedBlock) * device.QuantizedBlock
	for first := 0; first < weight.Cols; first += step {
		band := g.scratchOperand(weight.Rows, min(step, weight.Cols-first))
		g.launch("dequantize", threadPerQuad(band), band, weight.Packed(), weight.Type.CodeBits(), first)
		g.multiply(whole(dX.Columns(first, first+band.Cols)), whole(dOut), whole(band), add)
	}
}

func (g *gpu) LinearBackwardWeight(dWeight, dBias, dOut, x device.Tensor) {
	g.multiply(whole(dWeight), transposed(dOut), whole(x), true)
	if dBias.Present() {
		g.SumRows(dBias, dOut)
	}
}
