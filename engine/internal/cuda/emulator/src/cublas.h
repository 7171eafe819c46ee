// cuBLAS, with the argument rules of its manual. Matrices are stored by column.

struct Blas : Object {
  nv_handle stream = nullptr;
  bool has_workspace = false;
};

// blas_call reports the driver's failures as cuBLAS does, without their own statuses.
static int blas_call(const std::function<void()> &body) {
  int status = call(body);
  return status > NV_CUBLAS_STATUS_NOT_SUPPORTED ? NV_CUBLAS_STATUS_EXECUTION_FAILED : status;
}

int cublasGetProperty(int property, int *value) {
  *value = property == NV_MAJOR_VERSION ? 13 : 0;
  return 0;
}

const char *cublasGetStatusString(int) { return last_reason.c_str(); }

int cublasCreate_v2(nv_handle *blas) {
  return blas_call([&] {
    unsafe_call();
    *blas = static_cast<Object *>(new Blas);
  });
}

// It waits for the whole card, which no capture survives, whichever thread began it.
int cublasDestroy_v2(nv_handle blas) {
  return blas_call([&] {
    delete &named<Blas>(blas);
    each_stream([](Stream &stream) {
      if (stream.card == current) stream.finish();
    });
  });
}

int cublasSetStream_v2(nv_handle blas, nv_handle stream) {
  return blas_call([&] {
    named<Blas>(blas).stream = stream;
    named<Blas>(blas).has_workspace = false;
  });
}

int cublasSetWorkspace_v2(nv_handle blas, nv_address workspace, size_t bytes) {
  return blas_call([&] {
    require(workspace % 256 == 0, NV_CUBLAS_STATUS_INVALID_VALUE, "the workspace is not aligned to 256 bytes");
    on_card(workspace, bytes);
    named<Blas>(blas).has_workspace = true;
  });
}

int cublasSetMathMode(nv_handle blas, int mode) {
  return blas_call([&] {
    named<Blas>(blas);
    require((mode & ~NV_CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == 0, NV_CUBLAS_STATUS_INVALID_VALUE, "the mode is not emulated");
  });
}

// An Operand is a matrix as it is stored.
struct Operand {
  nv_address address;
  int type, stride, rows, cols;
  bool transposed;

  Operand(nv_address at, int element_type, int leading, int operation, int read_rows, int read_cols)
      : address(at), type(element_type), stride(leading), rows(read_rows), cols(read_cols), transposed(operation == NV_CUBLAS_OP_T) {
    if (transposed) std::swap(rows, cols);
    require(transposed || operation == NV_CUBLAS_OP_N, NV_CUBLAS_STATUS_INVALID_VALUE, "unknown operation");
    require(rows >= 0 && cols >= 0, NV_CUBLAS_STATUS_INVALID_VALUE, "a negative dimension");
    require(stride >= std::max(1, rows), NV_CUBLAS_STATUS_INVALID_VALUE, "a leading dimension is too small");
    require(type == NV_CUDA_R_32F || type == NV_CUDA_R_16BF, NV_CUBLAS_STATUS_NOT_SUPPORTED, "the type is not emulated");
    require(address % element_bytes() == 0, NV_CUBLAS_STATUS_INVALID_VALUE, "a matrix is not aligned to its elements");
  }

  size_t element_bytes() const { return type == NV_CUDA_R_32F ? 4 : 2; }
  size_t bytes() const { return (size_t(cols - 1) * stride + rows) * element_bytes(); }
  bool overlaps(const Operand &o) const { return address < o.address + o.bytes() && o.address < address + bytes(); }

  // load returns the matrix as it is read, dense and by column.
  std::vector<float> load() const {
    char *data = on_card(address, bytes());
    std::vector<float> dense(size_t(rows) * cols);
    for (size_t c = 0; c < size_t(cols); c++) {
      for (size_t r = 0; r < size_t(rows); r++) {
        size_t i = r + c * stride;
        dense[transposed ? c + r * cols : r + c * rows] =
            type == NV_CUDA_R_32F ? reinterpret_cast<float *>(data)[i] : from_bf16(reinterpret_cast<uint16_t *>(data)[i]);
      }
    }
    return dense;
  }

  void store(const std::vector<float> &dense) const {
    char *data = on_card(address, bytes());
    order.tick(order.launch); // as an ordinary kernel's, so that an early one must await these writes
    order.settled[0] = order.last_ordinary_launch = order.launch;
    Allocation::holding(address, bytes(), false)->note(address, bytes(), 0, true);
    for (size_t c = 0; c < size_t(cols); c++) {
      for (size_t r = 0; r < size_t(rows); r++) {
        uint32_t bits;
        memcpy(&bits, &dense[r + c * rows], sizeof bits);
        if (type == NV_CUDA_R_32F) reinterpret_cast<uint32_t *>(data)[r + c * stride] = bits;
        else reinterpret_cast<uint16_t *>(data)[r + c * stride] = emulator::round_bf16(bits);
      }
    }
  }
};

[[gnu::optimize("O3")]] static void gemm(size_t m, size_t n, size_t k, float alpha, const Operand &a, const Operand &b, float beta, const Operand &c) {
  std::vector<float> left = a.load(), right = b.load(), product(m * n);
  for (size_t j = 0; j < n; j++) {
    for (size_t p = 0; p < k; p++) {
      float scale = alpha * right[p + j * k];
      for (size_t i = 0; i < m; i++) product[i + j * m] += left[i + p * m] * scale;
    }
  }
  if (beta != 0) { // otherwise C need not hold numbers
    std::vector<float> old = c.load();
    for (size_t i = 0; i < m * n; i++) product[i] += beta * old[i];
  }
  c.store(product);
}

int cublasGemmEx(nv_handle handle, int transpose_a, int transpose_b, int m, int n, int k, const void *alpha, nv_address a_address,
                 int a_type, int lda, nv_address b_address, int b_type, int ldb, const void *beta, nv_address c_address,
                 int c_type, int ldc, int compute_type, int algorithm) {
  return blas_call([&] {
    Blas &blas = named<Blas>(handle);
    Operand a(a_address, a_type, lda, transpose_a, m, k), b(b_address, b_type, ldb, transpose_b, k, n);
    Operand c(c_address, c_type, ldc, NV_CUBLAS_OP_N, m, n);
    require(alpha && beta, NV_CUBLAS_STATUS_INVALID_VALUE, "alpha or beta is null");
    require(compute_type == NV_CUBLAS_COMPUTE_32F && algorithm == NV_CUBLAS_GEMM_DEFAULT && m > 0 && n > 0 && k > 0,
            NV_CUBLAS_STATUS_NOT_SUPPORTED, "only the default algorithm, in float32 and with no empty matrix, is emulated");
    require(a_type == b_type && (c_type == a_type || c_type == NV_CUDA_R_32F), NV_CUBLAS_STATUS_NOT_SUPPORTED,
            "no such combination of types");
    require(a_type == NV_CUDA_R_32F || context().architecture >= 80, NV_CUBLAS_STATUS_ARCH_MISMATCH, "bfloat16 needs sm_80");
    require(!c.overlaps(a) && !c.overlaps(b), NV_CUBLAS_STATUS_INVALID_VALUE, "the result overlaps an operand");
    // cuBLAS loads kernels as it needs them, which fails on a card that others have filled. Its status doesn't say why.
    require(context().used <= capacity(), NV_CUBLAS_STATUS_EXECUTION_FAILED, "the function failed to launch");
    Stream &stream = sound_stream(blas.stream);
    if (!blas.has_workspace) stream.forbid_during_capture("without a workspace, cuBLAS allocates inside the graph");
    stream.push([=, scale = *static_cast<const float *>(alpha), keep = *static_cast<const float *>(beta)] {
      gemm(m, n, k, scale, a, b, keep, c);
      trace("gemm");
    });
  });
}
