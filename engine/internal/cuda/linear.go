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

// A view is a block of a row-major matrix, perhaps transposed. Rows and Cols are its shape as read.
type view struct {
	device.Tensor
	stride     int
	transposed bool
}

func whole(t device.Tensor) view { return view{Tensor: t, stride: t.Cols} }

func transposed(t device.Tensor) view {
	v := whole(t)
	v.Rows, v.Cols, v.transposed = t.Cols, t.Rows, true
	return v
}

func columns(t device.Tensor, from, count int) view {
	v := whole(t)
	v.Addr, v.Cols = t.Addr+uintptr(from*t.Type.Size()), count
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

// asOperand calls use with weight's rows from first on, in the operand type: all
// at once, or if it is frozen in BF16 under F32 operands, as many as the scratch holds.
func (g *gpu) asOperand(weight device.Tensor, use func(rows device.Tensor, first int)) {
	if weight.Type == g.info.Operand {
		use(weight, 0)
		return
	}
	weight.Layout = device.RowMajor
	step := g.scratchRows(weight.Rows, weight.Cols)
	for first := 0; first < weight.Rows; first += step {
		narrow := weight.Slice(first, min(first+step, weight.Rows))
		wide := g.scratchTensor(narrow.Rows, narrow.Cols)
		g.launch("widen_rows", threadPerQuad(wide), wide, narrow)
		use(wide, first)
	}
}

func (g *gpu) Linear(out, x, weight, bias device.Tensor, add bool) {
	if bias.Present() && out.Type == device.BF16 {
		// The product waits for its bias in F32, to be rounded once.
		step := g.scratchRows(out.Rows, out.Cols)
		for first := 0; first < out.Rows; first += step {
			last := min(first+step, out.Rows)
			product := g.scratchTensor(last-first, out.Cols)
			g.multiply(whole(product), whole(x.Slice(first, last)), transposed(weight), false)
			g.launch("add_bias_bf16", threadPerQuad(product), out.Slice(first, last), product, bias, add)
		}
		return
	}
	g.asOperand(weight, func(rows device.Tensor, first int) {
		g.multiply(columns(out, first, rows.Rows), whole(x), transposed(rows), add)
	})
	if bias.Present() {
		g.launch("add_bias_f32", threadPerQuad(out), out, out, bias, false)
	}
}

func (g *gpu) LinearBackwardInput(dX, dOut, weight device.Tensor, add bool) {
	g.asOperand(weight, func(rows device.Tensor, first int) {
		g.multiply(whole(dX), columns(dOut, first, rows.Rows), whole(rows), add || first > 0)
	})
}

func (g *gpu) LinearBackwardWeight(dWeight, dBias, dOut, x device.Tensor) {
	g.multiply(whole(dWeight), transposed(dOut), whole(x), true)
	if dBias.Present() {
		parts := g.scratchTensor(g.scratchRows(min(ceilDiv(dOut.Rows, 128), 64), dOut.Cols), dOut.Cols)
		g.sumColumns(parts, dOut, false)
		g.sumColumns(dBias, parts, true)
	}
}
