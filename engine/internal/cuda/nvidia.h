// What Starling uses of the CUDA driver, NVRTC and cuBLAS, declared here so that
// building needs no toolkit. A test checks every line against NVIDIA's headers.
#ifndef STARLING_NVIDIA_H
#define STARLING_NVIDIA_H

#include <stddef.h>

typedef void *nv_handle;
typedef unsigned long long nv_address;

// These are CUlaunchAttribute, with a value that is an int, and CUlaunchConfig.
typedef struct {
  int id, gap, value, rest[15];
} __attribute__((aligned(8))) nv_launch_attribute;

typedef struct {
  unsigned grid[3], block[3], shared_bytes;
  nv_handle stream;
  nv_launch_attribute *attributes;
  unsigned attribute_count;
} nv_launch_config;

// X(name in NVIDIA's documents, symbol in the library, result, parameters, arguments)
#define NV_DRIVER(X)                                                                                                   \
  X(cuInit, cuInit, int, (unsigned flags), (flags))                                                                    \
  X(cuDriverGetVersion, cuDriverGetVersion, int, (int *version), (version))                                            \
  X(cuGetErrorString, cuGetErrorString, int, (int status, const char **text), (status, text))                          \
  X(cuDeviceGetCount, cuDeviceGetCount, int, (int *count), (count))                                                    \
  X(cuDeviceGet, cuDeviceGet, int, (int *card, int ordinal), (card, ordinal))                                          \
  X(cuDeviceGetName, cuDeviceGetName, int, (char *name, int size, int card), (name, size, card))                       \
  X(cuDeviceGetAttribute, cuDeviceGetAttribute, int, (int *value, int attribute, int card), (value, attribute, card))  \
  X(cuDeviceTotalMem, cuDeviceTotalMem_v2, int, (size_t *bytes, int card), (bytes, card))                              \
  X(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain, int, (nv_handle *context, int card), (context, card))          \
  X(cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2, int, (int card), (card))                                  \
  X(cuCtxSetCurrent, cuCtxSetCurrent, int, (nv_handle context), (context))                                             \
  X(cuStreamCreate, cuStreamCreate, int, (nv_handle *stream, unsigned flags), (stream, flags))                         \
  X(cuStreamDestroy, cuStreamDestroy_v2, int, (nv_handle stream), (stream))                                            \
  X(cuEventCreate, cuEventCreate, int, (nv_handle *event, unsigned flags), (event, flags))                             \
  X(cuEventRecord, cuEventRecord, int, (nv_handle event, nv_handle stream), (event, stream))                           \
  X(cuEventSynchronize, cuEventSynchronize, int, (nv_handle event), (event))                                           \
  X(cuEventDestroy, cuEventDestroy_v2, int, (nv_handle event), (event))                                                \
  X(cuMemGetInfo, cuMemGetInfo_v2, int, (size_t *available, size_t *total), (available, total))                        \
  X(cuMemAlloc, cuMemAlloc_v2, int, (nv_address *address, size_t bytes), (address, bytes))                             \
  X(cuMemFree, cuMemFree_v2, int, (nv_address address), (address))                                                     \
  X(cuMemHostAlloc, cuMemHostAlloc, int, (void **host, size_t bytes, unsigned flags), (host, bytes, flags))            \
  X(cuMemFreeHost, cuMemFreeHost, int, (void *host), (host))                                                           \
  X(cuMemcpyHtoDAsync, cuMemcpyHtoDAsync_v2, int, (nv_address to, const void *from, size_t bytes, nv_handle stream),   \
    (to, from, bytes, stream))                                                                                         \
  X(cuMemcpyDtoHAsync, cuMemcpyDtoHAsync_v2, int, (void *to, nv_address from, size_t bytes, nv_handle stream),         \
    (to, from, bytes, stream))                                                                                         \
  X(cuMemcpyDtoDAsync, cuMemcpyDtoDAsync_v2, int, (nv_address to, nv_address from, size_t bytes, nv_handle stream),    \
    (to, from, bytes, stream))                                                                                         \
  X(cuMemsetD8Async, cuMemsetD8Async, int, (nv_address to, unsigned char value, size_t bytes, nv_handle stream),       \
    (to, value, bytes, stream))                                                                                        \
  X(cuModuleLoadData, cuModuleLoadData, int, (nv_handle *module, const void *image), (module, image))                  \
  X(cuModuleUnload, cuModuleUnload, int, (nv_handle module), (module))                                                 \
  X(cuModuleGetFunction, cuModuleGetFunction, int, (nv_handle *kernel, nv_handle module, const char *name),            \
    (kernel, module, name))                                                                                            \
  X(cuFuncSetAttribute, cuFuncSetAttribute, int, (nv_handle kernel, int attribute, int value),                         \
    (kernel, attribute, value))                                                                                        \
  X(cuLaunchKernelEx, cuLaunchKernelEx, int,                                                                           \
    (const nv_launch_config *config, nv_handle kernel, void **parameters, void **extra),                               \
    (config, kernel, parameters, extra))                                                                               \
  X(cuStreamBeginCapture, cuStreamBeginCapture_v2, int, (nv_handle stream, int mode), (stream, mode))                  \
  X(cuStreamEndCapture, cuStreamEndCapture, int, (nv_handle stream, nv_handle *graph), (stream, graph))                \
  X(cuGraphInstantiate, cuGraphInstantiateWithFlags, int,                                                              \
    (nv_handle *executable, nv_handle graph, unsigned long long flags), (executable, graph, flags))                    \
  X(cuGraphLaunch, cuGraphLaunch, int, (nv_handle executable, nv_handle stream), (executable, stream))                 \
  X(cuGraphDestroy, cuGraphDestroy, int, (nv_handle graph), (graph))                                                   \
  X(cuGraphExecDestroy, cuGraphExecDestroy, int, (nv_handle executable), (executable))

#define NV_NVRTC(X)                                                                                                    \
  X(nvrtcVersion, nvrtcVersion, int, (int *major, int *minor), (major, minor))                                         \
  X(nvrtcGetErrorString, nvrtcGetErrorString, const char *, (int status), (status))                                    \
  X(nvrtcGetNumSupportedArchs, nvrtcGetNumSupportedArchs, int, (int *count), (count))                                  \
  X(nvrtcGetSupportedArchs, nvrtcGetSupportedArchs, int, (int *architectures), (architectures))                        \
  X(nvrtcCreateProgram, nvrtcCreateProgram, int,                                                                       \
    (nv_handle *program, const char *source, const char *name, int count, const char *const *headers,                  \
     const char *const *names),                                                                                        \
    (program, source, name, count, headers, names))                                                                    \
  X(nvrtcDestroyProgram, nvrtcDestroyProgram, int, (nv_handle *program), (program))                                    \
  X(nvrtcCompileProgram, nvrtcCompileProgram, int, (nv_handle program, int count, const char *const *options),         \
    (program, count, options))                                                                                         \
  X(nvrtcGetProgramLogSize, nvrtcGetProgramLogSize, int, (nv_handle program, size_t *size), (program, size))           \
  X(nvrtcGetProgramLog, nvrtcGetProgramLog, int, (nv_handle program, char *to), (program, to))                         \
  X(nvrtcGetCUBINSize, nvrtcGetCUBINSize, int, (nv_handle program, size_t *size), (program, size))                     \
  X(nvrtcGetCUBIN, nvrtcGetCUBIN, int, (nv_handle program, char *to), (program, to))                                   \
  X(nvrtcGetPTXSize, nvrtcGetPTXSize, int, (nv_handle program, size_t *size), (program, size))                         \
  X(nvrtcGetPTX, nvrtcGetPTX, int, (nv_handle program, char *to), (program, to))

#define NV_CUBLAS(X)                                                                                                   \
  X(cublasGetProperty, cublasGetProperty, int, (int property, int *value), (property, value))                          \
  X(cublasGetStatusString, cublasGetStatusString, const char *, (int status), (status))                                \
  X(cublasCreate, cublasCreate_v2, int, (nv_handle *blas), (blas))                                                     \
  X(cublasDestroy, cublasDestroy_v2, int, (nv_handle blas), (blas))                                                    \
  X(cublasSetStream, cublasSetStream_v2, int, (nv_handle blas, nv_handle stream), (blas, stream))                      \
  X(cublasSetWorkspace, cublasSetWorkspace_v2, int, (nv_handle blas, nv_address workspace, size_t bytes),              \
    (blas, workspace, bytes))                                                                                          \
  X(cublasSetMathMode, cublasSetMathMode, int, (nv_handle blas, int mode), (blas, mode))                               \
  X(cublasGemmEx, cublasGemmEx, int,                                                                                   \
    (nv_handle blas, int transpose_a, int transpose_b, int m, int n, int k, const void *alpha, nv_address a,           \
     int a_type, int lda, nv_address b, int b_type, int ldb, const void *beta, nv_address c, int c_type, int ldc,      \
     int compute_type, int algorithm),                                                                                 \
    (blas, transpose_a, transpose_b, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta, c, c_type, ldc,             \
     compute_type, algorithm))

// X(name, value). Ours carry the prefix NV_.
#define NV_CONSTANTS(X)                                                                                                \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                                                                                       \
  X(CUDA_ERROR_NO_DEVICE, 100)                                                                                         \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                                                      \
  X(CU_DEVICE_ATTRIBUTE_INTEGRATED, 18)                                                                                \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                                                                  \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                                                                  \
  X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                                                         \
  X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                                                                \
  X(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)                                                          \
  X(CU_STREAM_NON_BLOCKING, 1)                                                                                         \
  X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)                                                                            \
  X(CU_EVENT_BLOCKING_SYNC, 1)                                                                                         \
  X(CU_EVENT_DISABLE_TIMING, 2)                                                                                        \
  X(MAJOR_VERSION, 0)                                                                                                  \
  X(MINOR_VERSION, 1)                                                                                                  \
  X(CUDA_R_32F, 0)                                                                                                     \
  X(CUDA_R_16BF, 14)                                                                                                   \
  X(CUBLAS_STATUS_NOT_INITIALIZED, 1)                                                                                  \
  X(CUBLAS_STATUS_ALLOC_FAILED, 3)                                                                                     \
  X(CUBLAS_STATUS_EXECUTION_FAILED, 13)                                                                                \
  X(CUBLAS_STATUS_INTERNAL_ERROR, 14)                                                                                  \
  X(CUBLAS_OP_N, 0)                                                                                                    \
  X(CUBLAS_OP_T, 1)                                                                                                    \
  X(CUBLAS_COMPUTE_32F, 68)                                                                                            \
  X(CUBLAS_GEMM_DEFAULT, -1)                                                                                           \
  X(CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, 16)

#define NV_ENUMERATE(name, value) NV_##name = value,
enum { NV_CONSTANTS(NV_ENUMERATE) };

#endif
