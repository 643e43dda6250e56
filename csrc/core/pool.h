/* The process's thread pool. It is our own because libuv's is fixed at first use, has one queue,
   cannot be observed, and crashes a forked child at exit.

   None of these functions needs the GIL, and none calls Python while it holds the pool's lock. */
#ifndef PNL_POOL_H
#define PNL_POOL_H

#include "core/job.h"

#define PNL_POOL_MAX_SIZE 1024
#define PNL_POOL_HISTORY 256

typedef struct {
    const char *kind;
    uint64_t queued, started, ended, waited;
    int thread;
} pnl_job_record;

typedef struct {
    int size;
    bool fair;
    int threads, active;
    size_t queued;
    uint64_t completed;
    pnl_job_record history[PNL_POOL_HISTORY]; /* job n is at n % PNL_POOL_HISTORY */
} pnl_pool_stats;

/* Once in a process; -1 if the handlers for fork and exit cannot be registered. */
int pnl_pool_init(void);

/* A size of 0 leaves it as it is, and so does a `fair` of -1. */
void pnl_pool_configure(int size, int fair);
bool pnl_pool_is_fair(void);
void pnl_pool_read_stats(pnl_pool_stats *stats);
bool pnl_pool_owns_thread(void);

/* 0, or a libuv error if there is no thread to run it and none can be started. */
int pnl_pool_queue(pnl_job *job);

/* For a job's only step, which can do several jobs in less time than one after another. Chains
   from `least` to `most` jobs, or none, to its `along`; they end when it does. They are the next in
   the queue, of its kind and loop, and pass `fits`. Every other thread is left as many. */
void pnl_pool_take_along(pnl_job *job, bool (*fits)(const pnl_job *job, const pnl_job *other),
                         size_t least, size_t most);

/* Moves the loop's inbox to its poll phase. */
void pnl_pool_collect(pnl_loop *loop);

/* Takes the job from its loop, by its exit rule. It ends up as an orphan, to be freed. */
void pnl_pool_abandon(pnl_job *job);
pnl_job *pnl_pool_take_orphan(void);

/* With the GIL: "pool-1", "file-2" and so on, for a job's `thread`. */
PyObject *pnl_pool_thread_name(int thread);

int pnl_threadpool_setup(PyObject *module, pnl_state *state);

#endif
