// NVIDIA's constants that only the emulator needs. The header test checks these too.
#define EMULATOR_CONSTANTS(X)                                                                                          \
  X(CUDA_ERROR_INVALID_VALUE, 1)                                                                                       \
  X(CUDA_ERROR_NOT_INITIALIZED, 3)                                                                                     \
  X(CUDA_ERROR_INVALID_DEVICE, 101)                                                                                    \
  X(CUDA_ERROR_INVALID_IMAGE, 200)                                                                                     \
  X(CUDA_ERROR_INVALID_CONTEXT, 201)                                                                                   \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                                                                                 \
  X(CUDA_ERROR_INVALID_HANDLE, 400)                                                                                    \
  X(CUDA_ERROR_ILLEGAL_STATE, 401)                                                                                     \
  X(CUDA_ERROR_NOT_FOUND, 500)                                                                                         \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                                                                                   \
  X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)                                                                           \
  X(CUDA_ERROR_MISALIGNED_ADDRESS, 716)                                                                                \
  X(CUDA_ERROR_LAUNCH_FAILED, 719)                                                                                     \
  X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)                                                                        \
  X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901)                                                                        \
  X(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, 908)                                                                       \
  X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0)                                                                                  \
  X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                                                                 \
  X(NVRTC_ERROR_INVALID_OPTION, 5)                                                                                     \
  X(NVRTC_ERROR_COMPILATION, 6)                                                                                        \
  X(CUBLAS_STATUS_INVALID_VALUE, 7)                                                                                    \
  X(CUBLAS_STATUS_ARCH_MISMATCH, 8)                                                                                    \
  X(CUBLAS_STATUS_NOT_SUPPORTED, 15)

enum { EMULATOR_CONSTANTS(NV_ENUMERATE) };
