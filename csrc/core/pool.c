#include "core/pool.h"

#include "base/platform.h"

#define DEFAULT_SIZE 4
/* File and DNS jobs wait rather than compute, so their lanes may outnumber the cores. */
#define FILE_THREADS 16
#define DNS_THREADS 64

typedef struct {
    pnl_link queue;
    uv_cond_t work;
    int limit, threads, idle;
    bool waking; /* a thread is on its way, and will wake the next if there is more to do */
    bool numbers[PNL_POOL_MAX_SIZE];
} lane;

/* Never freed: an abandoned job may still be running while the process ends. */
static struct {
    uv_mutex_t lock;
    uv_cond_t quiet;
    lane lanes[PNL_LANE_COUNT];
    pnl_link running, orphans;
    atomic_bool fair;
    bool exiting;
    int init_status;
    pnl_pool_stats stats;
} pool = {.fair = true};

static _Thread_local bool in_pool, has_short_turns;
static _Thread_local PyThreadState *python_thread;

bool pnl_pool_owns_thread(void)
{
    return in_pool;
}

bool pnl_pool_is_fair(void)
{
    return pool.fair;
}

bool pnl_job_attach(void)
{
    if (Py_IsFinalizing())
        return false;
    /* The thread state is kept between jobs: making one costs more than a small job. */
    if (python_thread == NULL)
        PyGILState_Ensure();
    else
        PyEval_RestoreThread(python_thread);
    return true;
}

void pnl_job_detach(void)
{
    python_thread = PyEval_SaveThread();
}

/* Read at first use, as Node does, so that a program can set the variable itself. */
static int compute_limit(void)
{
    lane *compute = &pool.lanes[PNL_LANE_COMPUTE];
    if (compute->limit > 0)
        return compute->limit;
    const char *text = getenv("UV_THREADPOOL_SIZE");
    long size = text && *text ? strtol(text, NULL, 10) : DEFAULT_SIZE;
    return (int)Py_MAX(1, Py_MIN(size, PNL_POOL_MAX_SIZE));
}

static void work(void *argument);

/* One wake-up at a time: a burst of short jobs then costs a few system calls, not one each. */
static int wake_one(lane *self)
{
    if (self->waking || pnl_list_empty(&self->queue))
        return 0;
    if (self->idle > 0) {
        uv_cond_signal(&self->work);
    } else if (self->threads < self->limit) {
        uv_thread_t thread;
        int status = uv_thread_create(&thread, work, self);
        if (status < 0)
            return self->threads > 0 ? 0 : status;
        pthread_detach(thread);
        self->threads++;
    } else {
        return 0;
    }
    self->waking = true;
    return 0;
}

static void dequeue(pnl_job *job)
{
    pnl_link_remove(&job->back.link);
    job->waiting = false;
    pool.stats.queued--;
}

static int enqueue(pnl_job *job, pnl_lane index)
{
    lane *self = &pool.lanes[index];
    if (index == PNL_LANE_COMPUTE)
        self->limit = compute_limit();
    job->waiting = true;
    pool.stats.queued++;
    pnl_list_append(&self->queue, &job->back.link);
    int status = wake_one(self);
    if (status < 0)
        dequeue(job);
    return status;
}

/* So that this thread's loop, when it wakes, takes its core back from a hash. */
static void ask_for_short_turns(void)
{
    if (!has_short_turns)
        pnl_thread_set_short_turns(true);
    has_short_turns = true;
}

int pnl_pool_queue(pnl_job *job)
{
    if (job->kind->lane == PNL_LANE_COMPUTE)
        ask_for_short_turns();
    job->trip_queued = pnl_now();
    if (job->queued == 0)
        job->queued = job->trip_queued;
    uv_mutex_lock(&pool.lock);
    int status = enqueue(job, pool.fair ? job->kind->lane : PNL_LANE_COMPUTE);
    uv_mutex_unlock(&pool.lock);
    return status;
}

static bool must_finish(const pnl_job *job)
{
    return job->kind->at_exit == PNL_EXIT_FINISH && !job->finished;
}

/* For a job that no loop will take back. Its own lane cannot be full of other kinds of work. */
static void orphan(pnl_job *job)
{
    if (job->finished && job->kind->unheard != NULL)
        job->kind->unheard(job);
    if (!must_finish(job) || enqueue(job, job->kind->lane) < 0)
        pnl_list_append(&pool.orphans, &job->back.link);
}

static void send_back(pnl_job *job)
{
    if (job->finished) {
        pool.stats.history[pool.stats.completed++ % PNL_POOL_HISTORY] = (pnl_job_record){
            job->kind->name, job->queued, job->started, job->ended, job->waited, job->thread};
    }
    if (job->loop == NULL || pool.exiting) {
        orphan(job);
        uv_cond_broadcast(&pool.quiet);
        return;
    }
    /* Under the lock, so that the loop cannot close in between. */
    bool first = pnl_list_empty(&job->loop->inbox);
    job->back.run = pnl_job_return;
    pnl_list_append(&job->loop->inbox, &job->back.link);
    if (first)
        uv_async_send(&job->loop->doorbell);
}

static void begin_trip(pnl_job *job)
{
    dequeue(job);
    pnl_list_append(&pool.running, &job->in_pool);
    job->trip_started = pnl_now();
    job->waited += job->trip_started - job->trip_queued;
    if (job->started == 0)
        job->started = job->trip_started;
}

static size_t count_fitting(const lane *self, const pnl_job *job,
                            bool (*fits)(const pnl_job *, const pnl_job *), size_t most)
{
    size_t count = 0;
    PNL_LIST_EACH (link, &self->queue) {
        const pnl_job *other = PNL_CONTAINER(link, pnl_job, back.link);
        if (count == most || other->kind != job->kind || other->loop != job->loop ||
            !fits(job, other))
            break;
        count++;
    }
    return count;
}

void pnl_pool_take_along(pnl_job *job, bool (*fits)(const pnl_job *, const pnl_job *), size_t least,
                         size_t most)
{
    lane *self = &pool.lanes[job->kind->lane];
    uv_mutex_lock(&pool.lock);
    size_t threads = (size_t)self->limit;
    size_t share = pool.fair ? count_fitting(self, job, fits, most * threads) / threads : 0;
    pnl_link *next = self->queue.next;
    for (size_t i = 0; share >= least && i < share; i++) {
        job = job->along = PNL_CONTAINER(next, pnl_job, back.link);
        next = next->next;
        begin_trip(job);
    }
    uv_mutex_unlock(&pool.lock);
}

/* Called with the lock held, and returns with it held. */
static void run_job(pnl_job *job, int thread)
{
    pool.stats.active++;
    uv_mutex_unlock(&pool.lock);
    bool more = true;
    while (more && !job->cancelled) {
        more = job->kind->step(job);
        if (!pool.fair)
            break;
    }
    uint64_t now = pnl_now();
    uv_mutex_lock(&pool.lock);
    pool.stats.active--;
    for (pnl_job *next; job != NULL; job = next) {
        next = job->along;
        job->ended = now;
        job->thread = thread;
        job->finished = !more || job->cancelled;
        pnl_link_remove(&job->in_pool);
        send_back(job);
    }
}

static void work(void *argument)
{
    lane *self = argument;
    in_pool = true;
    pnl_thread_set_short_turns(false); /* it may have inherited the loop's */
    uv_mutex_lock(&pool.lock);
    int number = 0;
    while (self->numbers[number])
        number++;
    self->numbers[number] = true;
    self->waking = false;
    while (self->threads <= self->limit) {
        if (pnl_list_empty(&self->queue)) {
            self->idle++;
            uv_cond_wait(&self->work, &pool.lock);
            self->idle--;
            self->waking = false;
            continue;
        }
        pnl_job *job = PNL_CONTAINER(self->queue.next, pnl_job, back.link);
        begin_trip(job);
        wake_one(self);
        run_job(job, (int)(self - pool.lanes) * PNL_POOL_MAX_SIZE + number);
    }
    self->numbers[number] = false;
    self->threads--;
    wake_one(self);
    uv_mutex_unlock(&pool.lock);
    if (python_thread != NULL && pnl_job_attach())
        PyGILState_Release(PyGILState_UNLOCKED);
}

void pnl_pool_collect(pnl_loop *loop)
{
    uv_mutex_lock(&pool.lock);
    pnl_list_splice(loop->polled.previous, &loop->inbox);
    uv_mutex_unlock(&pool.lock);
}

static void give_up(pnl_job *job)
{
    if (job->kind->at_exit != PNL_EXIT_FINISH)
        job->cancelled = true;
    if (pnl_link_listed(&job->in_pool))
        return;
    if (job->waiting)
        dequeue(job);
    else
        pnl_link_remove(&job->back.link);
    orphan(job);
}

void pnl_pool_abandon(pnl_job *job)
{
    uv_mutex_lock(&pool.lock);
    job->loop = NULL;
    give_up(job);
    uv_mutex_unlock(&pool.lock);
}

pnl_job *pnl_pool_take_orphan(void)
{
    uv_mutex_lock(&pool.lock);
    pnl_link *link = pnl_list_shift(&pool.orphans);
    uv_mutex_unlock(&pool.lock);
    return link ? PNL_CONTAINER(link, pnl_job, back.link) : NULL;
}

void pnl_pool_configure(int size, int fair)
{
    lane *compute = &pool.lanes[PNL_LANE_COMPUTE];
    uv_mutex_lock(&pool.lock);
    if (fair >= 0)
        pool.fair = fair;
    if (size > 0) {
        compute->limit = size;
        uv_cond_broadcast(&compute->work);
        wake_one(compute);
    }
    uv_mutex_unlock(&pool.lock);
}

void pnl_pool_read_stats(pnl_pool_stats *stats)
{
    uv_mutex_lock(&pool.lock);
    *stats = pool.stats;
    stats->size = compute_limit();
    stats->fair = pool.fair;
    for (int i = 0; i < PNL_LANE_COUNT; i++)
        stats->threads += pool.lanes[i].threads;
    uv_mutex_unlock(&pool.lock);
}

static bool holds_up_exit(void)
{
    PNL_LIST_EACH (link, &pool.running) {
        if (PNL_CONTAINER(link, pnl_job, in_pool)->kind->at_exit != PNL_EXIT_ABANDON)
            return true;
    }
    return pool.stats.queued > 0;
}

/* Runs after Python has ended, and before OpenSSL cleans up, which a running hash would not
   survive. Signals have their default actions again, so Ctrl-C ends the wait. */
static void finish_at_exit(void)
{
    uv_mutex_lock(&pool.lock);
    pool.exiting = true;
    PNL_LIST_EACH (link, &pool.running)
        give_up(PNL_CONTAINER(link, pnl_job, in_pool));
    pnl_link queued;
    pnl_list_init(&queued);
    for (int i = 0; i < PNL_LANE_COUNT; i++)
        pnl_list_splice(queued.previous, &pool.lanes[i].queue);
    while (!pnl_list_empty(&queued))
        give_up(PNL_CONTAINER(queued.next, pnl_job, back.link));
    while (holds_up_exit())
        uv_cond_wait(&pool.quiet, &pool.lock);
    uv_mutex_unlock(&pool.lock);
}

/* Also starts a forked child afresh: it has none of the threads, and the jobs are the parent's. */
static void reset(void)
{
    int size = pool.lanes[PNL_LANE_COMPUTE].limit;
    const int limits[PNL_LANE_COUNT] = {size, FILE_THREADS, DNS_THREADS};
    pool.init_status |= uv_mutex_init(&pool.lock) | uv_cond_init(&pool.quiet);
    for (int i = 0; i < PNL_LANE_COUNT; i++) {
        pool.lanes[i] = (lane){.limit = limits[i]};
        pnl_list_init(&pool.lanes[i].queue);
        pool.init_status |= uv_cond_init(&pool.lanes[i].work);
    }
    pnl_list_init(&pool.running);
    pnl_list_init(&pool.orphans);
    pool.stats.active = 0;
    pool.stats.queued = 0;
    if (has_short_turns)
        pnl_thread_set_short_turns(false);
    in_pool = has_short_turns = false;
}

static void init_once(void)
{
    reset();
    pool.init_status |= pthread_atfork(NULL, NULL, reset) | Py_AtExit(finish_at_exit);
}

int pnl_pool_init(void)
{
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, init_once);
    return pool.init_status == 0 ? 0 : -1;
}
