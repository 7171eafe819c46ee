// Instructions that a warp executes together, and asynchronous copies, as the PTX manual describes them.

template <class T> static T &operands(Fiber *lanes, int lane) { return *static_cast<T *>(lanes[lane].operands); }

static void need_whole_warp(unsigned mask) {
  if (mask != 0xffffffff) fault(NV_CUDA_ERROR_LAUNCH_FAILED, "a partial mask, which is not emulated,");
}

// Of the collectives, only this one orders memory.
void emulator::warp_barrier() {
  join([](Fiber *lanes) { order.tick(order.warp_barrier[(lanes - fibers) / 32]); }, nullptr);
}

unsigned emulator::shuffle(unsigned mask, unsigned value, int source) {
  struct Operands {
    unsigned value;
    int source;
    unsigned result;
  } own{value, source, 0};
  need_whole_warp(mask);
  join([](Fiber *lanes) {
    for (int lane = 0; lane < 32; lane++) {
      auto &o = operands<Operands>(lanes, lane);
      o.result = operands<Operands>(lanes, o.source & 31).value;
    }
  }, &own);
  return own.result;
}

unsigned emulator::ballot(unsigned mask, bool vote) {
  unsigned own = vote;
  need_whole_warp(mask);
  join([](Fiber *lanes) {
    unsigned votes = 0;
    for (int lane = 0; lane < 32; lane++) votes |= operands<unsigned>(lanes, lane) << lane;
    for (int lane = 0; lane < 32; lane++) operands<unsigned>(lanes, lane) = votes;
  }, &own);
  return own;
}

static void access_16_bytes(const void *address, bool shared, bool write) {
  if (uintptr_t(address) % 16 != 0) emulator::misaligned();
  emulator::access(address, 16, write);
  if (running.shared->holds(uintptr_t(address), 16) != shared) fault(NV_CUDA_ERROR_ILLEGAL_ADDRESS, "an address in the wrong space");
}

// A copy's target holds poison until the copy is waited for.
void emulator::start_copy(void *to, const void *from) {
  access_16_bytes(from, false, false);
  access_16_bytes(to, true, true);
  memset(to, POISON, 16);
  running.copied += 16;
  fibers[running.thread].copies.emplace_back(to, from);
}

void emulator::batch_copies() {
  Fiber &fiber = fibers[running.thread];
  size_t loose = fiber.copies.size();
  for (size_t batch : fiber.batches) loose -= batch;
  fiber.batches.push_back(loose);
}

void emulator::finish_batches_but(size_t newest) {
  Fiber &fiber = fibers[running.thread];
  for (; fiber.batches.size() > newest; fiber.batches.pop_front()) {
    auto end = fiber.copies.begin() + fiber.batches.front();
    for (auto copy = fiber.copies.begin(); copy != end; copy++) {
      access(copy->first, 16, true);
      memcpy(copy->first, copy->second, 16);
    }
    fiber.copies.erase(fiber.copies.begin(), end);
  }
}

void emulator::load_matrices(unsigned *m, const void *row, bool transposed) {
  struct Operands {
    unsigned *m;
    const uint16_t *row;
    bool transposed;
  } own{m, static_cast<const uint16_t *>(row), transposed};
  access_16_bytes(row, true, false);
  join([](Fiber *lanes) {
    for (int lane = 0; lane < 32; lane++) {
      auto &o = operands<Operands>(lanes, lane);
      for (int matrix = 0; matrix < 4; matrix++) {
        auto element = [&](int r, int c) -> unsigned {
          if (o.transposed) std::swap(r, c);
          return operands<Operands>(lanes, 8 * matrix + r).row[c];
        };
        o.m[matrix] = element(lane / 4, lane % 4 * 2) | element(lane / 4, lane % 4 * 2 + 1) << 16;
      }
    }
  }, &own);
}

static float from_bf16(uint16_t bits) {
  uint32_t wide = uint32_t{bits} << 16;
  float x;
  memcpy(&x, &wide, sizeof x);
  return x;
}

// The offsets are the layouts that NVIDIA's CUTLASS gives for m16n8k16 (MMA_Traits in
// mma_traits_sm80.hpp): from lane and value to A's m + 16k, B's n + 8k and C's m + 16n.
void emulator::mma(float *c, const unsigned *a, const unsigned *b) {
  struct Operands {
    float *c;
    const unsigned *a, *b;
  } own{c, a, b};
  join([](Fiber *lanes) {
    float left[16 * 16], right[8 * 16], product[16 * 8] = {};
    auto value = [](const unsigned *registers, int v) { return from_bf16(registers[v / 2] >> v % 2 * 16); };
    for (int lane = 0; lane < 32; lane++) {
      auto &o = operands<Operands>(lanes, lane);
      for (int v = 0; v < 8; v++) left[lane % 4 * 32 + lane / 4 + v % 2 * 16 + v / 2 % 2 * 8 + v / 4 * 128] = value(o.a, v);
      for (int v = 0; v < 4; v++) right[lane % 4 * 16 + lane / 4 + v % 2 * 8 + v / 2 * 64] = value(o.b, v);
    }
    for (int n = 0; n < 8; n++) {
      for (int k = 0; k < 16; k++) {
        for (int m = 0; m < 16; m++) product[m + 16 * n] += left[m + 16 * k] * right[n + 8 * k];
      }
    }
    for (int lane = 0; lane < 32; lane++) {
      for (int v = 0; v < 4; v++) operands<Operands>(lanes, lane).c[v] += product[lane % 4 * 32 + lane / 4 + v % 2 * 16 + v / 2 * 8];
    }
  }, &own);
}
