/* A pool job: a list of steps that run off the loop's thread, and the completion that follows.

   A kind of job embeds pnl_job as the first member of its own struct. */
#ifndef PNL_JOB_H
#define PNL_JOB_H

#include "core/completion.h"

#include <stdatomic.h>

/* Under "fair" scheduling each lane has threads of its own. Under "node" all share the first. */
typedef enum { PNL_LANE_COMPUTE, PNL_LANE_FILE, PNL_LANE_DNS, PNL_LANE_COUNT } pnl_lane;

/* What becomes of a job when its loop closes or the process exits. */
typedef enum {
    PNL_EXIT_ABANDON, /* cancelled, and not waited for: it may be blocked for good */
    PNL_EXIT_JOIN,    /* cancelled, and waited for: it uses a library that cleans up at exit */
    PNL_EXIT_FINISH,  /* run to its end, even from the queue: it holds the user's data */
} pnl_exit_rule;

typedef struct pnl_job pnl_job;

typedef struct {
    const char *name;
    pnl_lane lane;
    pnl_exit_rule at_exit;
    /* On a pool thread, without the GIL and without touching the loop. True if more steps remain:
       "fair" scheduling then calls it again at once, and "node" after a visit to the loop. */
    bool (*step)(pnl_job *);
    /* On the loop's thread, after the last step: the value, or NULL with the error set. */
    PyObject *(*result)(pnl_job *);
    /* With the GIL, on any thread, however far the job came. May be NULL. */
    void (*release)(pnl_job *);
    /* On any thread, under the pool's lock: the job has ended, and no loop will take its result.
       May be NULL. */
    void (*unheard)(pnl_job *);
} pnl_job_kind;

struct pnl_job {
    const pnl_job_kind *kind;
    pnl_loop *loop; /* owned; NULL once the loop has closed */
    pnl_completion completion;
    pnl_deferred back; /* its link is in a lane, the loop's inbox or its poll phase */
    pnl_link in_loop;
    pnl_link in_pool;      /* while a thread runs it */
    pnl_job *along;        /* the next that the same step serves: see pnl_pool_take_along */
    atomic_bool cancelled; /* a long step looks at this now and then, and ends early */
    bool finished, waiting;
    int thread;
    uint64_t queued, started, ended;
    uint64_t waited;                    /* for a thread, in all trips */
    uint64_t trip_queued, trip_started; /* of the latest trip */
};

/* A zeroed job of `size` bytes, or NULL with an exception set. */
void *pnl_job_new(pnl_loop *loop, const pnl_job_kind *kind, size_t size);

/* For a job that was never submitted. */
void pnl_job_free(pnl_job *job);

/* Hands the job, with its completion set up, to the pool. One that the caller has marked `finished`
   skips the pool, and completes in the poll phase. On failure the job is freed. */
int pnl_job_submit(pnl_job *job);

/* pnl_completion_init and pnl_job_submit in one: returns None or a promise. */
PyObject *pnl_job_start(pnl_job *job, PyObject *callback, bool has_value);

/* A step brackets any use of Python with these. Only a PNL_EXIT_ABANDON job may. Attaching
   fails once Python is ending. */
bool pnl_job_attach(void);
void pnl_job_detach(void);

/* The loop's side. */
void pnl_job_return(pnl_deferred *back);
void pnl_jobs_abandon(pnl_loop *loop);
int pnl_jobs_list(pnl_loop *loop, PyObject *holders);

#endif
