package device

// A Fuser can do a product and the operation after it without storing what passes between them.
// Each method reports whether it took the work on. They are reached through the functions below.
type Fuser interface {
	FuseGated(out, x, weight Tensor, f Activation) bool
	FuseAddNorm(out, stream, x, weight Tensor, norm Norm) bool
}

// LinearGated sets out = f(gate)·up, where x·weightᵀ holds the gates and then the ups.
// product, op [T, 2·F], is scratch.
func LinearGated(d Layers, out, product, x, weight Tensor, f Activation) {
	if fuser, ok := d.(Fuser); ok && fuser.FuseGated(out, x, weight, f) {
		return
	}
	d.Linear(product, x, weight, Tensor{}, false)
	d.Activate(out, product.Columns(0, out.Cols), product.Columns(out.Cols, product.Cols), f)
}

// LinearAddNorm does stream += x·weightᵀ, and sets out = norm(stream). product, op [T, D], is scratch.
func LinearAddNorm(d Layers, out, stream, product, x, weight Tensor, norm Norm) {
	if fuser, ok := d.(Fuser); ok && fuser.FuseAddNorm(out, stream, x, weight, norm) {
		return
	}
	d.Linear(product, x, weight, Tensor{}, false)
	d.AddNorm(out, stream, stream, product, norm)
}
