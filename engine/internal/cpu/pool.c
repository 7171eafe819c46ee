#include "pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

// Kernels follow each other within microseconds, and waking a thread takes
// tens, so an idle thread spins first. It yields as it does, in case the thread
// that it waits for has no core.
enum { SPINS_A_YIELD = 128, YIELDS_BEFORE_SLEEP = 64 };

// Each worker is dealt the same stretch of every job's shares, so that rows stay
// in one core's cache from kernel to kernel. Done with those, it takes others'.
struct worker {
	_Alignas(64) atomic_int unclaimed;
	int end; // of its stretch
	pool *pool;
	pthread_t thread;
	int rank;
	void *scratch;
	size_t scratch_bytes;
};

struct pool {
	// The job is read only by a thread that holds one of its shares.
	kernel kernel;
	const void *args;
	int shares;
	atomic_int width; // workers of this rank and above sit the job out
	_Alignas(64) atomic_int finished;

	_Alignas(64) atomic_int sleepers;
	atomic_bool closing, starved;
	pthread_mutex_t lock;
	pthread_cond_t wake;
	int threads;
	worker workers[]; // the first stands for the caller
};

static void relax(int spins) {
	if (spins % SPINS_A_YIELD == 0) sched_yield();
#if defined(__x86_64__)
	_mm_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

static void work(worker *w) {
	pool *p = w->pool;
#if defined(__x86_64__)
	// Squared gradients are often denormal, which costs Intel's cores a hundred cycles each.
	enum { FLUSH_DENORMALS = 0x8040 };
	unsigned mode = _mm_getcsr();
	_mm_setcsr(mode | FLUSH_DENORMALS);
#endif
	for (int i = 0, width = p->width; i < width; i++) {
		worker *owner = &p->workers[(w->rank + i) % width];
		for (int left = owner->unclaimed; left > 0; left = owner->unclaimed) {
			if (!atomic_compare_exchange_weak(&owner->unclaimed, &left, left - 1)) continue;
			p->kernel(p->args, (share){owner->end - left, p->shares, w});
			p->finished++;
		}
	}
#if defined(__x86_64__)
	_mm_setcsr(mode);
#endif
}

static void *serve(void *self) {
	worker *w = self;
	pool *p = w->pool;
	for (int spins = 1; !p->closing; spins++) {
		if (w->unclaimed > 0) {
			work(w);
			spins = 0;
		} else if (spins < SPINS_A_YIELD * YIELDS_BEFORE_SLEEP) {
			relax(spins);
		} else {
			pthread_mutex_lock(&p->lock);
			p->sleepers++;
			// Awake, it spins even if the job is gone: the next is near.
			for (bool idle = w->unclaimed == 0; idle && !p->closing; idle = w->rank >= p->width)
				pthread_cond_wait(&p->wake, &p->lock);
			p->sleepers--;
			pthread_mutex_unlock(&p->lock);
			spins = 0;
		}
	}
	return NULL;
}

static void wake_all(pool *p) {
	pthread_mutex_lock(&p->lock);
	pthread_cond_broadcast(&p->wake);
	pthread_mutex_unlock(&p->lock);
}

bool pool_run(pool *p, kernel k, const void *args, int shares, int threads) {
	p->kernel = k;
	p->args = args;
	p->shares = shares;
	p->finished = 0;
	p->width = threads;
	for (int rank = threads - 1, end = shares; rank >= 0; rank--) {
		int start = (shares * rank + threads - 1) / threads;
		p->workers[rank].end = end;
		p->workers[rank].unclaimed = end - start;
		end = start;
	}
	if (p->sleepers > p->threads - threads) wake_all(p);
	work(&p->workers[0]);
	for (int spins = 1; p->finished < shares; spins++) relax(spins);
	return !atomic_exchange(&p->starved, false);
}

static size_t pool_bytes(int threads) { return sizeof(pool) + threads * sizeof(worker); }

pool *pool_open(int threads) {
	pool *p = pages_map(pool_bytes(threads));
	if (!p) return NULL;
	pthread_mutex_init(&p->lock, NULL);
	pthread_cond_init(&p->wake, NULL);
	p->workers[0].pool = p;
	for (p->threads = 1; p->threads < threads; p->threads++) {
		worker *w = &p->workers[p->threads];
		*w = (worker){.pool = p, .rank = p->threads};
		if (pthread_create(&w->thread, NULL, serve, w) != 0) {
			pool_close(p);
			return NULL;
		}
	}
	return p;
}

void pool_close(pool *p) {
	p->closing = true;
	wake_all(p);
	for (int i = 0; i < p->threads; i++) {
		if (i > 0) pthread_join(p->workers[i].thread, NULL);
		free(p->workers[i].scratch);
	}
	pthread_mutex_destroy(&p->lock);
	pthread_cond_destroy(&p->wake);
	pages_unmap(p, pool_bytes(p->threads));
}

void *scratch(share s, size_t bytes) {
	worker *w = s.worker;
	if (bytes > w->scratch_bytes) {
		free(w->scratch);
		w->scratch_bytes = bytes + bytes / 4;
		if (posix_memalign(&w->scratch, 64, w->scratch_bytes) != 0) {
			w->scratch = NULL;
			w->scratch_bytes = 0;
			w->pool->starved = true;
		}
	}
	return w->scratch;
}

size_t pool_scratch_bytes(const pool *p) {
	size_t bytes = 0;
	for (int i = 0; i < p->threads; i++) bytes += p->workers[i].scratch_bytes;
	return bytes;
}

void *pages_map(size_t bytes) {
	void *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
	if (pages == MAP_FAILED) return NULL;
#ifdef MADV_HUGEPAGE
	madvise(pages, bytes, MADV_HUGEPAGE);
#endif
	return pages;
}

void pages_unmap(void *pages, size_t bytes) { munmap(pages, bytes); }
