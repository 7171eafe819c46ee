// Memory, and the record of who last touched each part of it, by which races are found.

// A Stamp says when and by whom something was touched.
struct Stamp {
  uint64_t time : 52;
  uint64_t who : 12; // a thread of its block, WARP + a warp of which several lanes did, or BLOCK

  bool operator==(const Stamp &other) const { return memcmp(this, &other, sizeof other) == 0; }
};
constexpr unsigned WARP = 1024, BLOCK = 2048;

struct History {
  Stamp write, read;
};

// The clock ticks whenever some accesses become ordered before all later ones.
static struct Clock {
  uint64_t now, launch, block, barrier, warp_barrier[32];
  // What came before a thread's settled time is done. Until an early kernel awaits, all since the last ordinary one may still run.
  uint64_t last_ordinary_launch, settled[1024];

  void tick(uint64_t &event) { event = ++now; }

  bool precedes(Stamp stamp, unsigned thread) const {
    if (stamp.time < settled[thread]) return true;
    if (stamp.time < block) return false;
    if (stamp.time < barrier || stamp.who == thread) return true;
    return same_warp(stamp, thread) && stamp.time < warp_barrier[thread / 32];
  }

  static bool same_warp(Stamp stamp, unsigned thread) {
    return stamp.who == WARP + thread / 32 || (stamp.who < WARP && stamp.who / 32u == thread / 32);
  }

  // note records an access, and returns false if it races with an earlier one.
  bool note(History &history, unsigned thread, bool write) const {
    if (!precedes(history.write, thread)) return false;
    if (precedes(history.read, thread)) {
      (write ? history.write : history.read) = {now, thread};
      return true;
    }
    // The readers so far stay on record, as the smallest group that holds them all.
    if (history.read.time >= block) history.read = {now, same_warp(history.read, thread) ? WARP + thread / 32 : BLOCK};
    return !write;
  }
} order;

constexpr int POISON = 0xff; // NaN as a float or a bfloat16, and −1 as an int

static void *map_pages(size_t bytes) {
  void *pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(pages != MAP_FAILED, NV_CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory");
  return pages;
}

// A Region is an allocation, or a block's shared memory.
struct Region {
  static constexpr size_t GAP = 1 << 16; // so that an overrun lands in no other region
  size_t size;
  char *data = static_cast<char *>(map_pages(size + GAP));
  History *histories = static_cast<History *>(map_pages((size + 1) * sizeof(History)));

  explicit Region(size_t bytes) : size(bytes) { memset(data, POISON, size); }
  Region(const Region &) = delete;
  ~Region() {
    munmap(histories, (size + 1) * sizeof(History));
    // The addresses stay taken, so that no stale pointer becomes valid again.
    mmap(data, size + GAP, PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  }

  bool holds(uintptr_t address, size_t bytes) const {
    size_t offset = address - uintptr_t(data);
    return offset < size && bytes <= size - offset;
  }

  // note looks at every other byte, which finds any race but one between a byte and a wider access.
  bool note(uintptr_t address, size_t bytes, unsigned thread, bool write) {
    size_t offset = address - uintptr_t(data);
    History *first = histories + offset / 2 + offset % 2 * (size / 2 + 1);
    Stamp by_warp{order.now, WARP + thread / 32}, by_block{order.now, BLOCK};
    for (History *history = first; history < first + (bytes + 1) / 2; history++) {
      if (!write && (history->read == by_warp || history->read == by_block)) continue; // one more reader changes nothing
      if (!order.note(*history, thread, write)) return false;
    }
    return true;
  }
};

struct Allocation : Object, Region {
  static inline std::map<uintptr_t, Allocation *> all;
  bool on_host;

  Allocation(size_t bytes, bool pinned) : Region(bytes), on_host(pinned) {
    all[uintptr_t(data)] = this;
    if (!on_host) card->used += size;
  }
  ~Allocation() override {
    all.erase(uintptr_t(data));
    if (!on_host) card->used -= size;
  }

  // holding finds the current context's allocation that holds all of a range, or nothing.
  static Allocation *holding(uintptr_t address, size_t bytes, bool on_host) {
    auto after = all.upper_bound(address);
    if (after == all.begin()) return nullptr;
    Allocation *found = std::prev(after)->second;
    return found->holds(address, bytes) && found->on_host == on_host && found->card == current ? found : nullptr;
  }
};

static char *on_card(nv_address address, size_t bytes) {
  require(Allocation::holding(address, bytes, false), NV_CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds of the card's memory");
  return reinterpret_cast<char *>(address);
}

// The driver takes pageable memory too, but does not promise when it has finished with it.
static char *pinned(const void *address, size_t bytes) {
  require(Allocation::holding(uintptr_t(address), bytes, true), NV_CUDA_ERROR_INVALID_VALUE, "the host's memory is not pinned");
  return const_cast<char *>(static_cast<const char *>(address));
}
