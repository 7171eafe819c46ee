// Tables of NVIDIA's functions, filled by dlsym, and a way for Go to call each.
#ifndef STARLING_BIND_H
#define STARLING_BIND_H

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "nvidia.h"

#define NV_SPREAD(...) __VA_ARGS__
#define NV_FIELD(name, symbol, result, parameters, arguments) result(*name) parameters;
#define NV_LOOK_UP(name, symbol, result, parameters, arguments)                                                        \
  if (!(table->name = (result(*) parameters)dlsym(library, #symbol))) return #symbol;
#define NV_CALLER(name, symbol, result, parameters, arguments)                                                         \
  static inline result name(const nv_table *table, NV_SPREAD parameters) { return table->name arguments; }

typedef struct {
  NV_DRIVER(NV_FIELD) NV_NVRTC(NV_FIELD) NV_CUBLAS(NV_FIELD)
} nv_table;

NV_DRIVER(NV_CALLER)
NV_NVRTC(NV_CALLER)
NV_CUBLAS(NV_CALLER)

// Each binder fills in one library's functions, and returns a symbol that it lacks, or NULL.
static inline const char *nv_bind_driver(nv_table *table, void *library) { NV_DRIVER(NV_LOOK_UP) return NULL; }
static inline const char *nv_bind_nvrtc(nv_table *table, void *library) { NV_NVRTC(NV_LOOK_UP) return NULL; }
static inline const char *nv_bind_cublas(nv_table *table, void *library) { NV_CUBLAS(NV_LOOK_UP) return NULL; }

// nv_open reads dlerror on the thread that failed.
static inline void *nv_open(const char *path, char **problem) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) *problem = strdup(dlerror());
  return library;
}

// An nv_launch holds a kernel's arguments by value, since C may not be given Go's pointers to pointers.
enum { NV_MAX_ARGUMENTS = 16 };
typedef struct {
  unsigned grid[3], threads, shared_bytes, early, count;
  struct {
    unsigned words[4];
  } arguments[NV_MAX_ARGUMENTS];
} nv_launch;

static inline int nv_launch_kernel(const nv_table *table, nv_handle kernel, nv_handle stream, nv_launch launch) {
  void *pointers[NV_MAX_ARGUMENTS + 1] = {0};
  for (unsigned i = 0; i < launch.count; i++) pointers[i] = &launch.arguments[i];
  nv_launch_attribute early = {.id = NV_CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, .value = 1};
  nv_launch_config config = {
      {launch.grid[0], launch.grid[1], launch.grid[2]}, {launch.threads, 1, 1}, launch.shared_bytes, stream, &early, launch.early};
  return cuLaunchKernelEx(table, &config, kernel, pointers, NULL);
}

#endif
