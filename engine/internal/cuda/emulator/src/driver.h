// The driver's cards, memory and modules.

static void unsafe_call();

static Card &card_numbered(int ordinal) {
  require(initialized, NV_CUDA_ERROR_NOT_INITIALIZED, "cuInit was not called");
  std::vector<int> all = architectures();
  require(ordinal >= 0 && size_t(ordinal) < std::min(all.size(), std::size(cards)), NV_CUDA_ERROR_INVALID_DEVICE, "no such card");
  cards[ordinal].architecture = all[ordinal];
  return cards[ordinal];
}

int cuInit(unsigned flags) {
  return call([&] {
    require(flags == 0, NV_CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    require(!architectures().empty(), NV_CUDA_ERROR_NO_DEVICE, "no card");
    initialized = true;
  });
}

int cuDriverGetVersion(int *version) {
  return call([&] { *version = std::stoi(setting("EMULATED_DRIVER", "13000")); });
}

// A status's text is the reason for this thread's last failure, which says more than NVIDIA's would.
int cuGetErrorString(int, const char **text) {
  *text = last_reason.c_str();
  return 0;
}

int cuDeviceGetCount(int *count) {
  return call([&] {
    card_numbered(0);
    *count = architectures().size();
  });
}

int cuDeviceGet(int *card, int ordinal) {
  return call([&] { *card = &card_numbered(ordinal) - cards; });
}

int cuDeviceGetName(char *name, int size, int card) {
  return call([&] { snprintf(name, size, "Emulated card %td", &card_numbered(card) - cards); });
}

int cuDeviceGetAttribute(int *value, int attribute, int card) {
  return call([&] {
    int architecture = card_numbered(card).architecture;
    if (attribute == NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) *value = architecture / 10;
    else if (attribute == NV_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) *value = architecture % 10;
    else if (attribute == NV_CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *value = multiprocessors();
    else if (attribute == NV_CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) *value = cards[card].most_shared_bytes();
    else if (attribute == NV_CU_DEVICE_ATTRIBUTE_INTEGRATED) *value = std::stoi(setting("EMULATED_INTEGRATED", "0"));
    else throw Failure{NV_CUDA_ERROR_INVALID_VALUE, "the attribute is not emulated"};
  });
}

int cuDeviceTotalMem_v2(size_t *bytes, int card) {
  return call([&] {
    card_numbered(card);
    *bytes = capacity();
  });
}

int cuDevicePrimaryCtxRetain(nv_handle *result, int card) {
  return call([&] {
    card_numbered(card).references++;
    *result = &cards[card];
  });
}

// The driver would free what is left. The emulator takes it for a leak.
int cuDevicePrimaryCtxRelease_v2(int ordinal) {
  return call([&] {
    Card &card = card_numbered(ordinal);
    require(card.references > 0, NV_CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--card.references > 0) return;
    card.fault = {};
    require(card.objects == 0, NV_CUDA_ERROR_ILLEGAL_STATE, "memory or handles were leaked");
  });
}

int cuCtxSetCurrent(nv_handle handle) {
  return call([&] {
    current = static_cast<Card *>(handle);
    if (current) context();
  });
}

int cuMemGetInfo_v2(size_t *available, size_t *total) {
  return call([&] {
    *total = capacity();
    *available = *total - std::min(*total, sound_context().used);
  });
}

static void require_room(size_t bytes) {
  require(sound_context().used + bytes <= capacity(), NV_CUDA_ERROR_OUT_OF_MEMORY, "out of memory");
}

static char *allocate(size_t bytes, bool on_host) {
  unsafe_call();
  require(bytes > 0, NV_CUDA_ERROR_INVALID_VALUE, "allocating nothing");
  if (!on_host) require_room(bytes);
  return (new Allocation(bytes, on_host))->data;
}

// Work that is still queued is not waited for, and will find the memory gone.
static void deallocate(uintptr_t address, bool on_host) {
  unsafe_call();
  Allocation *allocation = Allocation::holding(address, 1, on_host);
  require(allocation && uintptr_t(allocation->data) == address, NV_CUDA_ERROR_INVALID_VALUE, "freeing what was not allocated");
  delete allocation;
}

int cuMemAlloc_v2(nv_address *address, size_t bytes) {
  return call([&] { *address = nv_address(allocate(bytes, false)); });
}

int cuMemFree_v2(nv_address address) {
  return call([&] { deallocate(address, false); });
}

int cuMemHostAlloc(void **host, size_t bytes, unsigned) {
  return call([&] { *host = allocate(bytes, true); });
}

int cuMemFreeHost(void *host) {
  return call([&] { deallocate(uintptr_t(host), true); });
}

struct Function : Object {
  std::string name;
  const emulator::Entry *entry;
  unsigned most_shared_bytes = 48 << 10;
};

struct Module : Object {
  void *library;
  std::map<std::string, Function> functions;
};

// An image is "sm 86 PATH" or "compute 86 PATH", where PATH is the library that the emulator's NVRTC built.
int cuModuleLoadData(nv_handle *result, const void *image) {
  return call([&] {
    unsafe_call();
    char kind[8], path[4096];
    int built_for, card = sound_context().architecture;
    require(sscanf(static_cast<const char *>(image), "%7s %d %4095[^\n]", kind, &built_for, path) == 3,
            NV_CUDA_ERROR_INVALID_IMAGE, "not an image");
    require(built_for <= card && (built_for / 10 == card / 10 || strcmp(kind, "compute") == 0),
            NV_CUDA_ERROR_NO_BINARY_FOR_GPU, "the image is for another card");
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) throw Failure{NV_CUDA_ERROR_INVALID_IMAGE, dlerror()};
    auto *module = new Module;
    module->library = library;
    *result = static_cast<Object *>(module);
  });
}

int cuModuleUnload(nv_handle module) {
  return call([&] {
    unsafe_call();
    delete &named<Module>(module);
  });
}

int cuModuleGetFunction(nv_handle *kernel, nv_handle handle, const char *name) {
  return call([&] {
    unsafe_call(); // with lazy loading, this is when the code reaches the card
    Module &module = named<Module>(handle);
    void *entry = dlsym(module.library, format("entry_%s", name).c_str());
    require(entry, NV_CUDA_ERROR_NOT_FOUND, "no such kernel");
    Function &function = module.functions[name];
    function.name = name;
    function.entry = static_cast<emulator::Entry *>(entry);
    *kernel = static_cast<Object *>(&function);
  });
}

int cuFuncSetAttribute(nv_handle kernel, int attribute, int value) {
  return call([&] {
    require(attribute == NV_CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, NV_CUDA_ERROR_INVALID_VALUE, "the attribute is not emulated");
    require(value >= 0 && value <= context().most_shared_bytes(), NV_CUDA_ERROR_INVALID_VALUE, "more shared memory than the card has");
    named<Function>(kernel).most_shared_bytes = value;
  });
}
