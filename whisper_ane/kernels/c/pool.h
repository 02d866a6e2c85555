/* A small thread pool for work that lasts microseconds. */
#pragma once

enum { POOL_MAX_THREADS = 64 };

typedef struct pool pool;

/* Does one piece of a job. `thread` is below pool_threads() and selects scratch space. */
typedef void (*piece_fn)(const void *job, int piece, int thread);

/* `threads` counts the caller. Returns NULL when memory runs out. */
pool *pool_create(int threads);
void pool_destroy(pool *p);
int pool_threads(const pool *p);

/* Runs every piece once. Callers may overlap: one that finds the pool busy works alone. */
void pool_run(pool *p, piece_fn fn, const void *job, int pieces);
