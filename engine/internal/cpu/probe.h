// What the machine can do at best, to judge the other kernels by.

// steps × TILE_ROWS × PANEL multiply-adds of words, with no memory traffic.
static void peak(const void *args, share s) {
	const probe_args *a = args;
	vec *memory = (vec *)a->memory.addr + s.index * TILE_ROWS * TILE_VECTORS;
	vec sum[TILE_ROWS * TILE_VECTORS], x = memory[0], y = memory[1];
	memcpy(sum, memory, sizeof sum);
	for (long step = 0; step < a->steps; step++) {
		PRAGMA(GCC unroll 24)
		for (int i = 0; i < TILE_ROWS * TILE_VECTORS; i++) sum[i] = multiply_add(sum[i], x, y);
	}
	memcpy(memory, sum, sizeof sum);
}

// Reads all the memory once.
static void stream(const void *args, share s) {
	const probe_args *a = args;
	range mine = part(s, a->memory.cols / PANEL);
	uvec *memory = (uvec *)a->memory.addr, seen = {0};
	for (long i = mine.from * TILE_VECTORS; i < mine.to * TILE_VECTORS; i++) seen |= memory[i];
	memory[mine.from * TILE_VECTORS] = seen;
}
