// A pool of threads that runs one kernel at a time, cut into shares.
#ifndef POOL_H
#define POOL_H

#include <stdbool.h>
#include <stddef.h>

typedef struct pool pool;
typedef struct worker worker;

// One of `count` parts of a kernel's work. No result may depend on `count`
// unless the caller derives it from shapes alone.
typedef struct {
	int index, count;
	worker *worker;
} share;

typedef void (*kernel)(const void *args, share s);

pool *pool_open(int threads);
void pool_close(pool *p);

// Runs every share on at most `threads` threads, the caller's among them.
// False means that a kernel could not get its scratch memory.
bool pool_run(pool *p, kernel k, const void *args, int shares, int threads);

size_t pool_scratch_bytes(const pool *p);

// The calling thread's scratch memory, aligned to a cache line, or NULL.
void *scratch(share s, size_t bytes);

typedef struct {
	long from, to;
} range;

// The part of n equal items that falls to a share.
static inline range part(share s, long n) {
	return (range){n * s.index / s.count, n * (s.index + 1) / s.count};
}

// Zeroed pages, huge ones where the system has them; NULL if there are none.
void *pages_map(size_t bytes);
void pages_unmap(void *pages, size_t bytes);

#endif
