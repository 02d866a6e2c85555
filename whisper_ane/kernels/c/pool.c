#include "pool.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    CACHE_LINE = 128,
    WORKER_SPIN_NS = 200000, /* spans the Python between two kernels */
    CALLER_SPIN_NS = 60000,
    STALL_NS = 700000,         /* a wait this long means that the worker lost its core */
    SOLO_PER_STALL = 8,        /* time spent working alone, as a multiple of the time lost */
    SOLO_CREDIT_NS = 30000000, /* so that one stall is forgiven */
    SOLO_LIMIT_NS = 200000000,
};

/* `state` holds the job's number, whether workers may still join, and how many are inside. */
#define INSIDE 0xffu
#define OPEN 0x100u
#define JOB_STEP 0x200u
#define JOB_OF(state) ((state) / JOB_STEP)

/* Each thread starts on a run of pieces of its own, so that it reads memory in order. */
typedef struct {
    _Alignas(CACHE_LINE) atomic_int next;
    int end;
} share;

typedef struct {
    pool *owner;
    pthread_t handle;
    int index;
} worker;

struct pool {
    _Alignas(CACHE_LINE) atomic_uint state;
    piece_fn fn;
    const void *job;
    atomic_bool stopping;
    _Alignas(CACHE_LINE) atomic_bool busy;
    atomic_int sleepers;
    atomic_bool caller_asleep;
    int threads, started, forks_seen;
    int64_t solo_until;
    pthread_mutex_t lock;
    pthread_cond_t work_ready, work_done;
    worker workers[POOL_MAX_THREADS];
    share shares[POOL_MAX_THREADS];
};

static atomic_int forks;
static void count_fork(void) { atomic_fetch_add(&forks, 1); }
static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

static int64_t now_ns(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (int64_t)t.tv_sec * 1000000000 + t.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

/* Runs the thread's own share of the pieces, then steals from the other shares. */
static void run_pieces(pool *p, int thread) {
    for (int i = 0; i < p->threads; i++) {
        share *s = &p->shares[(thread + i) % p->threads];
        int piece;
        while ((piece = atomic_fetch_add_explicit(&s->next, 1, memory_order_relaxed)) < s->end)
            p->fn(p->job, piece, thread);
    }
}

static bool should_wake(pool *p, unsigned last_job) {
    return JOB_OF(atomic_load(&p->state)) != last_job || atomic_load(&p->stopping);
}

static void await_job(pool *p, unsigned last_job) {
    int64_t deadline = now_ns() + WORKER_SPIN_NS;
    for (int spins = 1; !should_wake(p, last_job); spins++) {
        relax();
        if (spins % 64 || now_ns() < deadline) continue;
        pthread_mutex_lock(&p->lock);
        atomic_fetch_add(&p->sleepers, 1);
        while (!should_wake(p, last_job)) pthread_cond_wait(&p->work_ready, &p->lock);
        atomic_fetch_sub(&p->sleepers, 1);
        pthread_mutex_unlock(&p->lock);
    }
}

/* Taking the lock first ensures that a thread which is about to sleep is woken too. */
static void wake(pool *p, pthread_cond_t *condition) {
    pthread_mutex_lock(&p->lock);
    pthread_mutex_unlock(&p->lock);
    pthread_cond_broadcast(condition);
}

static void *work(void *argument) {
    worker *self = argument;
    pool *p = self->owner;
    for (unsigned last_job = 0;;) {
        await_job(p, last_job);
        if (atomic_load(&p->stopping)) return NULL;
        unsigned state = atomic_load(&p->state);
        while ((state & OPEN) && !atomic_compare_exchange_weak(&p->state, &state, state + 1)) {
        }
        last_job = JOB_OF(state);
        if (!(state & OPEN)) continue;
        run_pieces(p, self->index);
        atomic_fetch_sub(&p->state, 1);
        if (atomic_load(&p->caller_asleep)) wake(p, &p->work_done);
    }
}

/* Also runs in a forked child, which inherits the pool but none of its threads. */
static void start_workers(pool *p) {
    p->forks_seen = atomic_load(&forks);
    atomic_store(&p->sleepers, 0);
    pthread_mutex_init(&p->lock, NULL);
    pthread_cond_init(&p->work_ready, NULL);
    pthread_cond_init(&p->work_done, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
#ifdef __APPLE__
    pthread_attr_set_qos_class_np(&attributes, QOS_CLASS_USER_INITIATED, 0); /* performance cores */
#endif
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before); /* signals are the application's */
    for (p->started = 1; p->started < p->threads; p->started++) {
        worker *w = &p->workers[p->started];
        w->owner = p;
        w->index = p->started;
        if (pthread_create(&w->handle, &attributes, work, w)) break; /* the others take its share */
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
}

pool *pool_create(int threads) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    void *memory;
    if (posix_memalign(&memory, CACHE_LINE, sizeof(pool))) return NULL;
    pool *p = memset(memory, 0, sizeof(pool));
    p->threads = threads < 1 ? 1 : threads > POOL_MAX_THREADS ? POOL_MAX_THREADS : threads;
    start_workers(p);
    return p;
}

void pool_destroy(pool *p) {
    if (p->forks_seen == atomic_load(&forks)) {
        atomic_store(&p->stopping, true);
        wake(p, &p->work_ready);
        for (int i = 1; i < p->started; i++) pthread_join(p->workers[i].handle, NULL);
        pthread_mutex_destroy(&p->lock);
        pthread_cond_destroy(&p->work_ready);
        pthread_cond_destroy(&p->work_done);
    }
    free(p);
}

int pool_threads(const pool *p) { return p->threads; }

/* Waits only for pieces that were claimed. If workers keep losing their cores in mid-piece, the
   machine is busy and working alone for a while is faster. */
static void await_workers(pool *p, int64_t began) {
    if (!(atomic_fetch_and(&p->state, ~OPEN) & INSIDE)) return;
    int64_t idle_since = now_ns();
    for (int spins = 1; atomic_load(&p->state) & INSIDE; spins++) {
        relax();
        if (spins % 64 || now_ns() - idle_since < CALLER_SPIN_NS) continue;
        pthread_mutex_lock(&p->lock);
        atomic_store(&p->caller_asleep, true);
        while (atomic_load(&p->state) & INSIDE) pthread_cond_wait(&p->work_done, &p->lock);
        atomic_store(&p->caller_asleep, false);
        pthread_mutex_unlock(&p->lock);
        int64_t now = now_ns(), lost = now - idle_since;
        if (lost < STALL_NS || lost < idle_since - began) return;
        if (p->solo_until < now - SOLO_CREDIT_NS) p->solo_until = now - SOLO_CREDIT_NS;
        p->solo_until += lost * SOLO_PER_STALL;
        if (p->solo_until > now + SOLO_LIMIT_NS) p->solo_until = now + SOLO_LIMIT_NS;
    }
}

static bool run_together(pool *p, piece_fn fn, const void *job, int pieces) {
    if (p->forks_seen != atomic_load(&forks)) start_workers(p);
    int64_t began = now_ns();
    if (began < p->solo_until) return false;
    p->fn = fn;
    p->job = job;
    for (int i = 0; i < p->threads; i++) {
        int first = (int)((int64_t)pieces * i / p->threads);
        atomic_store_explicit(&p->shares[i].next, first, memory_order_relaxed);
        p->shares[i].end = (int)((int64_t)pieces * (i + 1) / p->threads);
    }
    atomic_fetch_add(&p->state, JOB_STEP | OPEN);
    if (atomic_load(&p->sleepers)) wake(p, &p->work_ready);
    run_pieces(p, 0);
    await_workers(p, began);
    return true;
}

void pool_run(pool *p, piece_fn fn, const void *job, int pieces) {
    if (pieces > 1 && p->threads > 1 && !atomic_exchange(&p->busy, true)) {
        bool done = run_together(p, fn, job, pieces);
        atomic_store_explicit(&p->busy, false, memory_order_release);
        if (done) return;
    }
    for (int piece = 0; piece < pieces; piece++) fn(job, piece, 0);
}
