/* The kernels' calling convention. It knows nothing of Python, so that a plain program can make
   the same calls under an emulator. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "pool.h"

/* `data` is NULL when an optional buffer is left out. */
typedef struct {
    void *data;
    size_t bytes;
} buffer;

typedef struct {
    buffer *items;
    int count;
} buffer_list;

typedef union {
    buffer buffer;
    buffer_list list;
    double number;
} argument;

typedef struct call {
    pool *threads;
    void (*before_long_work)(struct call *); /* lets Python release its lock */
} call;

/* `signature` has a letter per argument: w written buffer, r read buffer, l list of read buffers,
   n number. `run` checks the sizes and returns NULL, or what was wrong. */
typedef struct {
    const char *name, *signature;
    const char *(*run)(call *, const argument *);
} kernel;

typedef struct {
    const char *name;
    const kernel *kernels; /* ends with a NULL name */
} instruction_set;

enum { MAX_ARGUMENTS = 16, MAX_INSTRUCTION_SETS = 2 };

/* Fills `found` with what this processor can run, best first, and returns how many. */
int supported_instruction_sets(instruction_set found[MAX_INSTRUCTION_SETS]);

/* The calling thread's scratch memory, 64-byte aligned and valid until it asks again. */
void *scratch_memory(size_t bytes);

extern const char OUT_OF_MEMORY[];
extern const kernel neon_kernels[], avx2_kernels[], avx512_kernels[];
