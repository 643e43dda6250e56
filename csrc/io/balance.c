#include "io/balance.h"

#include "base/errors.h"
#include "base/platform.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SEATS 2047
#define SOCKETS_IN_A_SEAT 30
#define NO_SOCKET UINT_MAX /* in an entry that is still spoken for */

/* A rival in its poll needs only to be scheduled. One in a callback may be there for long. */
#define PATIENCE_WITH_IDLE (25 * PNL_MILLISECOND)
#define PATIENCE_WITH_BUSY (4 * PNL_MILLISECOND)
/* After so many vain waits a rival counts as blocked, until its loop moves. */
#define MOST_STRIKES 6
#define REFUSALS_BEFORE_REST 3

/* A seat of zeros is empty. */
struct pnl_seat {
    atomic_uint pulse; /* see pnl_loop; rivals add strikes to it, which each beat wipes out */
    atomic_int held;
    atomic_uint sockets[SOCKETS_IN_A_SEAT];
};

#define STRIKE (PNL_PULSE_POLLING << 1)

typedef struct {
    _Alignas(sizeof(pnl_seat)) atomic_uint taken;
    atomic_uint seats_in_use; /* at most */
    _Alignas(sizeof(pnl_seat)) pnl_seat seats[SEATS];
} seating;

/* A process is a worker of one primary for life, so the table is never unmapped. */
static seating *table;
static pnl_seat *own_seat;
static pid_t seated_process;

#define LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)

void pnl_share_begin(pnl_share *share, pnl_loop *loop, int descriptor)
{
    struct stat status;
    if (own_seat == NULL || seated_process != getpid() || fstat(descriptor, &status) < 0)
        return;
    for (unsigned entry = 0; entry < SOCKETS_IN_A_SEAT; entry++) {
        unsigned empty = 0, socket = (unsigned)status.st_ino;
        if (atomic_compare_exchange_strong(&own_seat->sockets[entry], &empty, socket)) {
            *share = (pnl_share){.seat = own_seat, .socket = socket, .entry = entry};
            loop->pulse = &own_seat->pulse;
            return;
        }
    }
}

void pnl_share_end(pnl_share *share)
{
    if (share->seat != NULL && seated_process == getpid())
        share->seat->sockets[share->entry] = 0;
    share->seat = NULL;
}

void pnl_share_stand_aside(pnl_share *share, bool aside)
{
    if (share->seat != NULL && seated_process == getpid())
        share->seat->sockets[share->entry] = aside ? NO_SOCKET : share->socket;
}

void pnl_seat_count(pnl_seat *seat, int change)
{
    if (seat == NULL)
        return;
    seat->held += change;
    if (change > 0)
        table->taken++;
}

static bool is_rival(pnl_seat *seat, const pnl_share *share)
{
    if (seat == share->seat || LOAD(seat->pulse) >= MOST_STRIKES * STRIKE)
        return false;
    for (size_t entry = 0; entry < SOCKETS_IN_A_SEAT; entry++) {
        if (LOAD(seat->sockets[entry]) == share->socket)
            return true;
    }
    return false;
}

typedef struct {
    pnl_seat *lightest; /* of the rivals, or NULL */
    int64_t least, total, count;
} survey;

static survey survey_rivals(const pnl_share *share)
{
    survey found = {0};
    unsigned in_use = LOAD(table->seats_in_use);
    for (unsigned i = 0; i < in_use && i < SEATS; i++) {
        pnl_seat *seat = &table->seats[i];
        if (!is_rival(seat, share))
            continue;
        int held = LOAD(seat->held);
        if (found.lightest == NULL || held < found.least) {
            found.lightest = seat;
            found.least = held;
        }
        found.total += held;
        found.count++;
    }
    return found;
}

static pnl_verdict wait_for(pnl_share *share, pnl_seat *rival)
{
    uint64_t now = pnl_now();
    unsigned taken = LOAD(table->taken);
    if (share->since == 0 || share->taken != taken) {
        share->since = now;
        share->taken = taken;
        share->refusals = 0;
    }
    bool is_idle = LOAD(rival->pulse) & PNL_PULSE_POLLING;
    if (now - share->since >= (is_idle ? PATIENCE_WITH_IDLE : PATIENCE_WITH_BUSY)) {
        rival->pulse += STRIKE;
        share->since = 0;
        return PNL_TAKE;
    }
    return ++share->refusals > REFUSALS_BEFORE_REST ? PNL_REST : PNL_LEAVE;
}

pnl_verdict pnl_share_decide(pnl_share *share, int descriptor)
{
    if (share->seat == NULL)
        return PNL_TAKE;
    survey rivals = survey_rivals(share);
    int64_t held = LOAD(share->seat->held);
    if (rivals.lightest == NULL || held <= rivals.least + rivals.least / 32)
        return PNL_TAKE;
    int64_t queued = pnl_waiting_connections(descriptor);
    if (queued == 0)
        return PNL_LEAVE;
    /* Of a burst each takes its part at once, rather than by turns. */
    if (held < (held + rivals.total + queued) / (rivals.count + 1))
        return PNL_TAKE;
    return wait_for(share, rivals.lightest);
}

static PyObject *take_seat(PyObject *Py_UNUSED(module), PyObject *args)
{
    int descriptor, index;
    struct stat status;
    if (!PyArg_ParseTuple(args, "ii", &descriptor, &index))
        return NULL;
    if (table != NULL || index < 0 || index >= SEATS)
        Py_RETURN_NONE;
    void *memory = MAP_FAILED;
    errno = EINVAL;
    if (fstat(descriptor, &status) == 0 && status.st_size == sizeof(seating))
        memory = mmap(NULL, sizeof(seating), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED) {
        pnl_raise_errno(errno, "mmap");
        return NULL;
    }
    table = memory;
    own_seat = &table->seats[index];
    seated_process = getpid();
    unsigned in_use = table->seats_in_use;
    while (in_use <= (unsigned)index &&
           !atomic_compare_exchange_weak(&table->seats_in_use, &in_use, (unsigned)index + 1)) {
    }
    Py_RETURN_NONE;
}

static PyObject *new_table(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(ignored))
{
    int descriptor = pnl_shared_file("pynodeloop-cluster", sizeof(seating));
    PyObject *number = descriptor >= 0 ? PyLong_FromLong(descriptor) : NULL;
    if (descriptor < 0)
        pnl_raise_errno(errno, "memfd_create");
    else if (number == NULL)
        close(descriptor);
    return number;
}

static PyObject *clear_seat(PyObject *Py_UNUSED(module), PyObject *args)
{
    static const char empty[sizeof(pnl_seat)];
    int descriptor, index;
    if (!PyArg_ParseTuple(args, "ii", &descriptor, &index))
        return NULL;
    off_t place = (off_t)(offsetof(seating, seats) + (size_t)index * sizeof(empty));
    if (index < 0 || index >= SEATS || pwrite(descriptor, empty, sizeof(empty), place) >= 0)
        Py_RETURN_NONE;
    pnl_raise_errno(errno, "pwrite");
    return NULL;
}

static PyMethodDef functions[] = {
    {"new_table", new_table, METH_NOARGS, "Return the descriptor of a table of empty seats."},
    {"clear_seat", clear_seat, METH_VARARGS,
     "clear_seat(table, index, /)\n--\n\nEmpty the seat of a worker that has ended."},
    {"take_seat", take_seat, METH_VARARGS,
     "take_seat(table, index, /)\n--\n\nBalance the listeners to come. Only the first call "
     "counts."},
    {0},
};

int pnl_balance_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    return PyModule_AddFunctions(module, functions);
}
