// A launch runs its blocks one after another. Each thread of a block is a fiber,
// which runs until it meets an instruction that needs the rest of its warp or block.

// switch_stack saves the callee-saved registers and the stack pointer, and resumes another stack.
extern "C" void switch_stack(void **save, void *resume);
asm(R"(
  .text
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
)");

struct Fiber;
// A Collective acts for a warp, once all its lanes have reached it.
using Collective = void (*)(Fiber *lanes);

struct Fiber {
  enum { RUNNABLE, AT_COLLECTIVE, AT_BARRIER, EXITED } state;
  dim3 index;
  void *stack;
  Collective collective;
  void *operands;
  std::vector<std::pair<void *, const void *>> copies; // started, and not yet finished
  std::deque<size_t> batches;                          // how many of those each has, oldest first
};

struct Launch {
  std::string name;
  const emulator::Entry *entry;
  dim3 grid, block;
  unsigned shared_bytes;
  bool early;
  std::string parameters;
};

static Fiber fibers[1024];
static struct {
  const Launch *launch;
  unsigned thread;
  void *scheduler;
  Region *shared, *recent[8];
  size_t copied; // bytes, by start_copy
  Failure fault;
} running;

char *emulator::stacks = static_cast<char *>(map_pages(emulator::STACKS_BYTES));
dim3 emulator::thread_index, emulator::block_index, emulator::block_shape, emulator::grid_shape;
void *emulator::shared_memory;

static void yield(decltype(Fiber::state) state) {
  Fiber &fiber = fibers[running.thread];
  fiber.state = state;
  switch_stack(&fiber.stack, running.scheduler);
}

static Failure located(int status, const char *what) {
  dim3 b = emulator::block_index;
  return {status, format("%s in %s, block (%u, %u, %u), thread %u", what, running.launch->name.c_str(), b.x, b.y, b.z, running.thread)};
}

// fault ends the launch from inside a fiber, which no exception can leave.
[[noreturn]] static void fault(int status, const char *what) {
  running.fault = located(status, what);
  yield(Fiber::EXITED);
  abort();
}

void emulator::misaligned() { fault(NV_CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned access"); }

static Region *region_holding(uintptr_t address, size_t bytes) {
  if (running.shared->holds(address, bytes)) return running.shared;
  Region *&recent = running.recent[address / Region::GAP % 8];
  if (!recent || !recent->holds(address, bytes)) recent = Allocation::holding(address, bytes, false);
  return recent;
}

void emulator::access(const void *address, size_t bytes, bool write) {
  Region *region = region_holding(uintptr_t(address), bytes);
  if (!region) fault(NV_CUDA_ERROR_ILLEGAL_ADDRESS, write ? "a write out of bounds" : "a read out of bounds");
  if (region->note(uintptr_t(address), bytes, running.thread, write)) return;
  fault(NV_CUDA_ERROR_LAUNCH_FAILED, region == running.shared ? "a race on shared memory" : "a race on global memory");
}

void emulator::await_earlier_kernels() { order.settled[running.thread] = order.launch; }

void emulator::barrier() { yield(Fiber::AT_BARRIER); }

static void join(Collective collective, void *operands) {
  fibers[running.thread].collective = collective;
  fibers[running.thread].operands = operands;
  yield(Fiber::AT_COLLECTIVE);
}

static void start_fiber() {
  char parameters[4096]; // a kernel may read only its stack and the card's memory
  running.launch->parameters.copy(parameters, sizeof parameters);
  running.launch->entry->run(parameters);
  yield(Fiber::EXITED);
}

// run_warp runs a warp until each of its lanes is at a barrier or has exited.
static void run_warp(unsigned first, unsigned lanes) {
  Fiber *warp = fibers + first;
  for (;;) {
    unsigned waiting = 0;
    for (unsigned lane = 0; lane < lanes; lane++) {
      running.thread = first + lane;
      emulator::thread_index = warp[lane].index;
      switch_stack(&running.scheduler, warp[lane].stack);
      if (running.fault.status) throw running.fault;
      if (warp[lane].state != warp[0].state) throw located(NV_CUDA_ERROR_LAUNCH_FAILED, "a warp that parts at a barrier or a collective");
      waiting += warp[lane].state == Fiber::AT_COLLECTIVE && warp[lane].collective == warp[0].collective;
    }
    if (warp[0].state != Fiber::AT_COLLECTIVE) return;
    if (waiting != 32) throw located(NV_CUDA_ERROR_LAUNCH_FAILED, "a collective that some lanes miss");
    warp[0].collective(warp);
  }
}

static void run_block(unsigned threads) {
  for (unsigned i = 0; i < threads; i++) {
    auto top = reinterpret_cast<void **>(emulator::stacks + (i + 1) * emulator::STACK_BYTES);
    top[-2] = reinterpret_cast<void *>(start_fiber); // below it, the six registers that switch_stack pops
    fibers[i].stack = top - 8;
    fibers[i].copies.clear();
    fibers[i].batches.clear();
    order.settled[i] = order.last_ordinary_launch;
  }
  order.tick(order.block);
  memset(running.shared->data, POISON, running.shared->size);
  memset(running.shared->histories, 0, (running.shared->size + 1) / 2 * sizeof(History));
  do {
    for (unsigned first = 0; first < threads; first += 32) {
      run_warp(first, std::min(32u, threads - first));
      if (fibers[first].state != fibers[0].state) throw located(NV_CUDA_ERROR_LAUNCH_FAILED, "a barrier that some threads miss");
    }
    order.tick(order.barrier);
  } while (fibers[0].state == Fiber::AT_BARRIER);
}

static void run(const Launch &launch) {
  static Region shared(256 << 10);
  shared.size = launch.shared_bytes;
  running = {};
  running.launch = &launch;
  running.shared = &shared;
  order.tick(order.launch);
  if (!launch.early) order.last_ordinary_launch = order.launch;
  emulator::shared_memory = shared.data;
  emulator::grid_shape = launch.grid;
  dim3 shape = emulator::block_shape = launch.block, &b = emulator::block_index;
  unsigned threads = shape.x * shape.y * shape.z;
  for (unsigned i = 0; i < threads; i++) fibers[i].index = {i % shape.x, i / shape.x % shape.y, i / shape.x / shape.y};
  for (b.z = 0; b.z < launch.grid.z; b.z++) {
    for (b.y = 0; b.y < launch.grid.y; b.y++) {
      for (b.x = 0; b.x < launch.grid.x; b.x++) run_block(threads);
    }
  }
  trace(launch.name.c_str(), running.copied);
}
