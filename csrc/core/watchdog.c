#include "core/watchdog.h"

#include "base/platform.h"
#include "core/invoke.h"

#include <time.h>

#define STACK_LIMIT 200
/* A shorter collection is not worth a sample. */
#define NOTABLE_COLLECTION PNL_MILLISECOND

/* Where the loop's thread was when a sample was asked for. */
typedef enum { HOLDING_GIL, WITHOUT_GIL, WAKING, COLLECTING } thread_state;

struct pnl_watchdog {
    pnl_monitor *monitor;
    PyThreadState *watched;
    clockid_t cpu_clock;
    unsigned long thread_number;
    pnl_counter threshold;
    uint64_t hang_time, warned_of;
    PyObject *tell, *warn;

    /* The thread starts with the first stretch, and again with the first in a forked child. */
    bool started;
    unsigned fork_count;
    uv_thread_t thread;
    uv_mutex_t lock;
    uv_cond_t bell;
    atomic_bool parked, quitting;

    pnl_counter asked; /* since when the thread has been waiting for a sample, or 0 */
    _Atomic thread_state state_when_asked;
    atomic_bool waking;

    /* The thread touches these only while the loop's is held still. */
    PyObject *samples; /* a list, or NULL */
    uint64_t covered;  /* the time up to which they account for the stretch */

    /* The span that has run longest without a break since the stretch was noticed. */
    PyObject *suspect, *suspect_route;
    uint64_t suspect_time, marked;
    PyObject *stalls; /* a list of those not yet told, or NULL */
};

/* A thread that asks for the GIL while Python is ending is killed or hung, so exit waits for those
   that are asking, and no more begin. */
static atomic_bool exiting;
static atomic_int sampling;
static pnl_counter collection_start, last_collection_start, last_collection_end;

/* What the loop's thread has done. The system may not tell, and then it seems to do nothing. */
typedef struct {
    uint64_t cpu;
    unsigned long sleeps;
} usage;

static usage read_usage(const pnl_watchdog *self)
{
    struct timespec time = {0};
    clock_gettime(self->cpu_clock, &time);
    usage used = {(uint64_t)time.tv_sec * 1000 * PNL_MILLISECOND + (uint64_t)time.tv_nsec, 0};
    char text[256];
    snprintf(text, sizeof(text), "/proc/self/task/%lu/status", self->thread_number);
    FILE *status = PNL_LINUX ? fopen(text, "re") : NULL;
    if (status == NULL)
        return used;
    while (fgets(text, sizeof(text), status) != NULL &&
           sscanf(text, "voluntary_ctxt_switches: %lu", &used.sleeps) != 1) {
    }
    fclose(status);
    return used;
}

static void append(PyObject **list, PyObject *item)
{
    if (item == NULL || (*list == NULL && (*list = PyList_New(0)) == NULL) ||
        PyList_Append(*list, item) < 0)
        PyErr_Clear(); /* without memory a report is poorer, and the program goes on */
    Py_XDECREF(item);
}

/* (code, offset) pairs, innermost first. */
static PyObject *read_stack(PyThreadState *thread)
{
    PyObject *stack = NULL;
    PyFrameObject *frame = PyThreadState_GetFrame(thread);
    for (int depth = 0; frame != NULL && depth < STACK_LIMIT; depth++) {
        append(&stack, Py_BuildValue("Ni", PyFrame_GetCode(frame), PyFrame_GetLasti(frame)));
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    Py_XDECREF(frame);
    PyErr_Clear();
    return stack;
}

typedef struct {
    thread_state state;
    uint64_t from, asked, taken; /* it stands for the time from `from` to `taken` */
    usage used;                  /* in that time */
} sample;

static void add_sample(pnl_watchdog *self, sample taken, bool with_stack)
{
    /* A collection would run finalisers, which could let the frames move on. */
    int collects = pnl_collector_pause();
    PyObject *stack = with_stack ? read_stack(self->watched) : NULL;
    PyObject *route = with_stack ? pnl_trace_route(self->monitor, self->watched->context) : NULL;
    uint64_t from = Py_MIN(Py_MAX(taken.from, self->covered), taken.taken);
    self->covered = taken.taken;
    append(&self->samples,
           Py_BuildValue("idddkOO", taken.state, (taken.taken - from) / 1e6,
                         (taken.taken - taken.asked) / 1e6, taken.used.cpu / 1e6, taken.used.sleeps,
                         stack ? stack : Py_None, route ? route : Py_None));
    Py_XDECREF(stack);
    Py_XDECREF(route);
    if (collects)
        PyGC_Enable();
}

/* The watchdog's thread. */

/* A stall that never ends would never be told. Takes the reference to `samples`. */
static void warn_of_hang(pnl_watchdog *self, uint64_t duration, PyObject *samples)
{
    PyObject *result = PyObject_CallFunction(self->warn, "((ddNOO))", duration / 1e6, 0.0, samples,
                                             Py_None, Py_None);
    if (result == NULL)
        PyErr_WriteUnraisable(self->warn);
    Py_XDECREF(result);
}

/* Called once for each sample. Python numbers its thread states, and each sample makes one. */
static bool never_had_threads(void)
{
    static _Atomic uint64_t samples;
    return PyThreadState_GetID(PyThreadState_Get()) <= ++samples + 1;
}

static void take_sample(pnl_watchdog *self, uint64_t stretch, uint64_t period, usage *earlier)
{
    /* Once Python is ending, a daemon thread's state may be freed under us. */
    sampling++;
    if (exiting) {
        sampling--;
        return;
    }
    sample taken = {.asked = pnl_now()};
    /* Time that this thread overslept stays unaccounted for: the whole process may have stood. */
    taken.from = taken.asked - period;
    taken.state = self->waking                            ? WAKING
                  : pnl_thread_is_attached(self->watched) ? HOLDING_GIL
                                                          : WITHOUT_GIL;
    self->state_when_asked = taken.state;
    self->asked = taken.asked;
    if (self->monitor->noticed < stretch)
        self->monitor->noticed = taken.asked;
    PyGILState_STATE gil = PyGILState_Ensure();
    pnl_world_stop();
    taken.taken = pnl_now();
    /* A finaliser or a Python function in gc.callbacks has let go of the GIL mid-collection. */
    uint64_t collection = pnl_counter_get(&collection_start);
    if (taken.state == HOLDING_GIL && collection != 0 && collection <= taken.asked)
        taken.state = COLLECTING;
    usage used = read_usage(self);
    taken.used = (usage){used.cpu - earlier->cpu, used.sleeps - earlier->sleeps};
    *earlier = used;
    bool is_alone = never_had_threads();
    if (is_alone)
        taken.used.sleeps = 0; /* none of them was a wait for the GIL */
    if (period != 0 && taken.used.cpu == 0)
        taken.from = 0; /* it has not moved since the sample before */
    if (self->monitor->stretch == stretch && !(is_alone && taken.state == WAKING))
        add_sample(self, taken, taken.state != WAKING);
    PyObject *so_far = NULL;
    if (self->monitor->stretch == stretch && self->samples != NULL && self->warned_of != stretch &&
        taken.taken - stretch >= Py_MAX(self->hang_time, self->threshold)) {
        self->warned_of = stretch;
        so_far = PyList_GetSlice(self->samples, 0, PY_SSIZE_T_MAX);
    }
    self->asked = 0;
    pnl_world_start();
    if (so_far != NULL)
        warn_of_hang(self, taken.taken - stretch, so_far);
    PyErr_Clear();
    PyGILState_Release(gil);
    sampling--;
}

static void doze(pnl_watchdog *self, uint64_t nanoseconds)
{
    uv_mutex_lock(&self->lock);
    if (!self->quitting)
        uv_cond_timedwait(&self->bell, &self->lock, nanoseconds);
    uv_mutex_unlock(&self->lock);
}

static void park(pnl_watchdog *self)
{
    uv_mutex_lock(&self->lock);
    self->parked = true;
    if (!self->quitting && self->monitor->stretch == 0)
        uv_cond_wait(&self->bell, &self->lock);
    self->parked = false;
    uv_mutex_unlock(&self->lock);
}

static void ring(pnl_watchdog *self)
{
    uv_mutex_lock(&self->lock);
    self->parked = false;
    uv_cond_signal(&self->bell);
    uv_mutex_unlock(&self->lock);
}

/* Samples begin a quarter of the way to a stall, and thin out as it grows. */
static void keep_watch(void *argument)
{
    pnl_watchdog *self = argument;
    uint64_t sampled = 0, period = 0, turns = 0;
    usage used = {0};
    while (!self->quitting && !exiting) {
        uint64_t stretch = self->monitor->stretch, threshold = self->threshold;
        uint64_t age = stretch ? pnl_now() - stretch : 0;
        if (stretch == 0 && turns == pnl_counter_get(&self->monitor->turns)) {
            park(self);
            doze(self, threshold / 4);
        } else if (age < threshold / 4) {
            turns = pnl_counter_get(&self->monitor->turns);
            doze(self, threshold / 4 - age);
        } else {
            if (sampled != stretch) {
                sampled = stretch;
                used = read_usage(self);
                period = 0;
            }
            take_sample(self, stretch, period, &used);
            period = Py_MAX(Py_MAX(threshold / 10, age / 20), PNL_MILLISECOND / 4);
            /* After a long stall the next must not find this thread asleep. */
            for (uint64_t end = pnl_now() + period, now;
                 (now = pnl_now()) < end && self->monitor->stretch == stretch && !self->quitting;)
                doze(self, Py_MIN(end - now, threshold / 4));
        }
    }
}

/* The loop's thread. */

static bool has_thread(const pnl_watchdog *self)
{
    return self->started && self->fork_count == pnl_fork_count;
}

static void start_thread(pnl_watchdog *self)
{
    self->fork_count = pnl_fork_count;
    self->watched = PyThreadState_Get();
    self->thread_number = PyThread_get_thread_native_id();
    self->cpu_clock = pnl_thread_cpu_clock();
    self->asked = 0;
    self->parked = false;
    self->started = uv_mutex_init(&self->lock) == 0 && uv_cond_init(&self->bell) == 0 &&
                    pnl_start_thread(&self->thread, keep_watch, self) == 0;
}

static void forget_stretch(pnl_watchdog *self)
{
    /* A sample that is still awaited shows that the GIL has not been let go in this one either. */
    self->monitor->noticed = self->asked;
    self->suspect_time = 0;
    Py_CLEAR(self->suspect_route);
    PyObject *samples = self->samples, *suspect = self->suspect;
    self->samples = self->suspect = NULL;
    /* Last, since the end of a code object may run Python, which may stop the watch. */
    Py_XDECREF(samples);
    Py_XDECREF(suspect);
}

static void note_stall(pnl_watchdog *self, uint64_t stretch, uint64_t now)
{
    /* A collection would run finalisers, which could stop the watch. */
    int collects = pnl_collector_pause();
    uint64_t asked = self->asked;
    if (asked != 0 && asked < now) {
        asked = Py_MAX(asked, stretch);
        add_sample(self, (sample){self->state_when_asked, asked, asked, now, {now - asked, 0}},
                   false);
    }
    uint64_t collection = Py_MAX(pnl_counter_get(&last_collection_start), stretch);
    uint64_t collected = Py_MAX(pnl_counter_get(&last_collection_end), collection) - collection;
    append(&self->stalls, Py_BuildValue("ddOOO", (now - stretch) / 1e6, collected / 1e6,
                                        self->samples ? self->samples : Py_None,
                                        self->suspect ? self->suspect : Py_None,
                                        self->suspect_route ? self->suspect_route : Py_None));
    if (collects)
        PyGC_Enable();
}

static void begin_stretch(pnl_watchdog *self, uint64_t now)
{
    self->monitor->stretch = now;
    if (self->parked && has_thread(self))
        ring(self);
}

void pnl_watchdog_beat(pnl_monitor *monitor, uint64_t now, bool works)
{
    pnl_watchdog *self = monitor->watchdog;
    uint64_t stretch = pnl_counter_get(&monitor->stretch);
    if (stretch != 0 || !works)
        pnl_counter_set(&monitor->stretch, works ? now : 0);
    else
        begin_stretch(self, now);
    if (works && !has_thread(self) && !exiting) {
        start_thread(self);
        stretch = 0;
    }
    if (pnl_counter_get(&monitor->noticed) != 0) {
        if (stretch != 0 && now - stretch >= self->threshold && has_thread(self))
            note_stall(self, stretch, now);
        forget_stretch(self);
    }
}

void pnl_watchdog_attach(pnl_monitor *monitor, uint64_t now, PyThreadState *thread)
{
    pnl_watchdog *self = monitor->watchdog;
    atomic_store_explicit(&self->waking, true, memory_order_relaxed);
    begin_stretch(self, now);
    PyEval_RestoreThread(thread);
    atomic_store_explicit(&self->waking, false, memory_order_relaxed);
    if (pnl_counter_get(&monitor->noticed) != 0)
        pnl_watchdog_beat(monitor, pnl_now(), true);
}

void pnl_watchdog_weigh(pnl_monitor *monitor)
{
    pnl_watchdog *self = monitor->watchdog;
    uint64_t noticed = pnl_counter_get(&monitor->noticed);
    uint64_t now = pnl_now(), lasted = now - Py_MAX(self->marked, noticed);
    self->marked = now;
    if (lasted > self->suspect_time && monitor->name != NULL) {
        self->suspect_time = lasted;
        Py_XSETREF(self->suspect_route, pnl_trace_route(monitor, pnl_context_current()));
        Py_XSETREF(self->suspect, Py_NewRef(monitor->name));
    }
}

static int call_tell(pnl_loop *Py_UNUSED(loop), PyObject *tell, PyObject *stall)
{
    return pnl_discard(PyObject_CallOneArg(tell, stall));
}

void pnl_watchdog_tell(pnl_monitor *monitor, pnl_loop *loop)
{
    if (pnl_counter_get(&monitor->noticed) != 0)
        pnl_watchdog_beat(monitor, pnl_now(), true);
    pnl_watchdog *self = monitor->watchdog;
    if (self == NULL || self->stalls == NULL || !loop->turning)
        return;
    /* A listener may stop the watch. Its own time is no stall, or it might never hear the last. */
    PyObject *stalls = self->stalls, *tell = Py_NewRef(self->tell);
    self->stalls = NULL;
    pnl_watchdog_beat(monitor, pnl_now(), false);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(stalls); i++) {
        pnl_trace_source("stall", true);
        pnl_invoke(loop, NULL, call_tell, tell, PyList_GET_ITEM(stalls, i));
    }
    Py_DECREF(stalls);
    Py_DECREF(tell);
    if (monitor->watchdog != NULL)
        pnl_watchdog_beat(monitor, pnl_now(), true);
}

void pnl_watchdog_stop(pnl_monitor *monitor)
{
    pnl_watchdog *self = monitor->watchdog;
    if (self == NULL)
        return;
    monitor->watchdog = NULL;
    pnl_trace_level -= 2;
    monitor->stretch = 0;
    self->quitting = true;
    if (has_thread(self)) {
        ring(self);
        if (Py_IsFinalizing() && !exiting) {
            Py_INCREF(monitor); /* the thread may hang for good, so all that it uses is leaked */
            return;
        }
        PyThreadState *thread = PyEval_SaveThread();
        uv_thread_join(&self->thread);
        PyEval_RestoreThread(thread);
        uv_cond_destroy(&self->bell);
        uv_mutex_destroy(&self->lock);
    }
    self->asked = 0;
    forget_stretch(self);
    Py_XDECREF(self->stalls);
    Py_DECREF(self->tell);
    Py_DECREF(self->warn);
    PyMem_RawFree(self);
}

static PyObject *watchdog_start(PyObject *module, PyObject *args)
{
    double threshold;
    unsigned hang_time;
    PyObject *tell, *warn;
    pnl_monitor *monitor = pnl_monitor_get(pnl_state_of(module));
    if (monitor == NULL || !PyArg_ParseTuple(args, "dOIO", &threshold, &tell, &hang_time, &warn))
        return NULL;
    pnl_watchdog *self = monitor->watchdog;
    if (self == NULL) {
        if ((self = PyMem_RawCalloc(1, sizeof(*self))) == NULL)
            return PyErr_NoMemory();
        self->monitor = monitor;
        self->tell = Py_NewRef(tell);
        self->warn = Py_NewRef(warn);
        self->hang_time = hang_time * PNL_MILLISECOND;
        monitor->watchdog = self;
        pnl_trace_level += 2;
    }
    self->threshold = (uint64_t)((threshold >= 1 ? Py_MIN(threshold, 1e9) : 1) * PNL_MILLISECOND);
    if (has_thread(self))
        ring(self);
    /* The callback that is running may be the first that the monitor hears of. */
    pnl_loop *loop = pnl_loop_running(pnl_state_of(module));
    if (monitor->stretch == 0 && loop != NULL && loop->turning)
        pnl_watchdog_beat(monitor, pnl_now(), true);
    Py_RETURN_NONE;
}

static PyObject *watchdog_take(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor != NULL)
        pnl_watchdog_mark(monitor);
    pnl_watchdog *self = monitor ? monitor->watchdog : NULL;
    uint64_t now = pnl_now();
    if (self != NULL && monitor->stretch != 0 && now - monitor->stretch >= self->threshold) {
        pnl_watchdog_beat(monitor, now, true);
        self = monitor->watchdog;
    }
    PyObject *stalls = self ? self->stalls : NULL;
    if (stalls == NULL)
        return PyList_New(0);
    self->stalls = NULL;
    return stalls;
}

static PyObject *watchdog_stop(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    if (pnl_monitor_here != NULL)
        pnl_watchdog_stop(pnl_monitor_here);
    Py_RETURN_NONE;
}

static PyObject *watchdog_exit(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    exiting = true;
    PyThreadState *thread = PyEval_SaveThread();
    while (sampling > 0)
        uv_sleep(1);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

/* For gc.callbacks. A collection on the loop's thread takes its own sample, which is never late. */
static PyObject *watchdog_collection(PyObject *Py_UNUSED(module), PyObject *const *args,
                                     Py_ssize_t count)
{
    uint64_t now = pnl_now(), start = pnl_counter_get(&collection_start);
    if (count > 0 && PyUnicode_Check(args[0]) && PyUnicode_GET_LENGTH(args[0]) == strlen("start")) {
        pnl_counter_set(&collection_start, now);
        Py_RETURN_NONE;
    }
    pnl_counter_set(&collection_start, 0);
    if (start == 0 || now - start < NOTABLE_COLLECTION)
        Py_RETURN_NONE;
    pnl_watchdog *self = pnl_monitor_here ? pnl_monitor_here->watchdog : NULL;
    if (self == NULL) {
        pnl_counter_set(&last_collection_start, start);
        pnl_counter_set(&last_collection_end, now);
    } else if (self->monitor->stretch != 0 && has_thread(self)) {
        add_sample(self, (sample){COLLECTING, start, now, now, {0}}, true);
        if (self->monitor->noticed == 0)
            self->monitor->noticed = now;
    }
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"watchdog_start", watchdog_start, METH_VARARGS,
     "Watch this thread's loops, or change the threshold. Each stall is passed to `tell`, "
     "and one that outlasts `hang_time` to `warn` on another thread."},
    {"watchdog_take", watchdog_take, METH_NOARGS,
     "The stalls that are not yet told, with one that is going on."},
    {"watchdog_stop", watchdog_stop, METH_NOARGS, "Watch this thread no longer."},
    {"watchdog_exit", watchdog_exit, METH_NOARGS, "Take no more samples in this process."},
    {"watchdog_collection", PNL_METHOD(watchdog_collection), METH_FASTCALL, "For gc.callbacks."},
    {0},
};

static void forget_sampling(void)
{
    sampling = 0;
}

int pnl_watchdog_setup(PyObject *module)
{
    if (pthread_atfork(NULL, NULL, forget_sampling) != 0) {
        PyErr_NoMemory();
        return -1;
    }
    return PyModule_AddFunctions(module, functions);
}
