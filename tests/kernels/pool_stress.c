/* Several callers share a pool whose workers spin, sleep and stall. For ThreadSanitizer. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "pool.h"

enum { CALLERS = 3, THREADS = 4, ROUNDS = 1500, PIECES = 40 };

typedef struct {
    int round, *results, *scratch;
} job;

static void piece(const void *argument, int index, int thread) {
    const job *j = argument;
    j->scratch[thread] = j->round + index; /* plain writes: only the pool orders them */
    if (j->round % 100 == 7 && index % 8 == 0) usleep(thread ? 1000 : 50);
    j->results[index] += j->scratch[thread];
}

static void *caller(void *threads) {
    for (int round = 0; round < ROUNDS; round++) {
        int results[PIECES] = {0}, scratch[THREADS], count = 1 + round % PIECES;
        pool_run(threads, piece, &(job){round, results, scratch}, count);
        for (int i = 0; i < PIECES; i++)
            if (results[i] != (i < count ? round + i : 0)) abort();
        if (round % 50 == 0) usleep(600);
    }
    return NULL;
}

int main(void) {
    for (int count = 1; count <= CALLERS; count++) {
        pool *threads = pool_create(THREADS);
        pthread_t callers[CALLERS];
        for (int i = 0; i < count; i++) pthread_create(&callers[i], NULL, caller, threads);
        for (int i = 0; i < count; i++) pthread_join(callers[i], NULL);
        pool_destroy(threads);
    }
    puts("every piece ran once");
}
