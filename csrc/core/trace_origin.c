/* Which line scheduled a callback. All that is scheduled keeps a context, so while recording each
   gets one of its own, and a table leads from that to the line. No queue carries anything more. */
#include "core/trace_monitor.h"

#define FIRST_SIZE 256
#define PROBES 16
/* Of our own frames, between the user's call and the scheduling. */
#define FRAME_LIMIT 8

struct pnl_origin_slot {
    PyObject *context;   /* only an address, which a later context may have too */
    PyObject *reference; /* a weak one, or NULL */
    pnl_origin origin;
    const char *source; /* of the first action that ran in it, or NULL */
};
typedef struct pnl_origin_slot slot;

static bool is_in_use(const slot *entry)
{
    return entry->reference != NULL && pnl_weakref_is_alive(entry->reference);
}

static slot *first_probe(const pnl_origins *table, PyObject *context)
{
    return &table->slots[((uint64_t)(uintptr_t)context * 0x9E3779B97F4A7C15u >> 32) &
                         (table->size - 1)];
}

static void release(slot entry)
{
    Py_XDECREF(entry.reference);
    Py_XDECREF(entry.origin.code);
}

static slot *find_room(const pnl_origins *table, PyObject *context)
{
    slot *entry = table->slots ? first_probe(table, context) : NULL;
    for (size_t i = 0; entry != NULL && i < PROBES; i++) {
        if (!is_in_use(&entry[i]))
            return &entry[i];
    }
    return NULL;
}

void pnl_origins_clear(pnl_origins *table)
{
    pnl_origins old = *table;
    *table = (pnl_origins){0};
    for (size_t i = 0; old.slots != NULL && i < old.size + PROBES; i++)
        release(old.slots[i]);
    PyMem_RawFree(old.slots);
}

/* What is left of the table goes to `old`. */
static void grow(pnl_origins *table, pnl_origins *old)
{
    size_t size = Py_MAX(2 * table->size, FIRST_SIZE);
    slot *slots = PyMem_RawCalloc(size + PROBES, sizeof(slot));
    if (slots == NULL)
        return;
    *old = *table;
    *table = (pnl_origins){slots, size};
    for (size_t i = 0; old->slots != NULL && i < old->size + PROBES; i++) {
        slot *entry = &old->slots[i];
        slot *room = is_in_use(entry) ? find_room(table, entry->context) : NULL;
        if (room != NULL && room->reference == NULL) {
            *room = *entry;
            *entry = (slot){0};
        }
    }
}

/* Takes the entry's references. They are released last, since that may run Python. */
static void add(pnl_origins *table, slot entry)
{
    pnl_origins old = {0};
    slot *room = find_room(table, entry.context);
    if (room == NULL) {
        grow(table, &old);
        room = find_room(table, entry.context);
    }
    slot replaced = room ? *room : entry;
    if (room != NULL)
        *room = entry;
    release(replaced);
    pnl_origins_clear(&old);
}

static pnl_origin find_users_line(const pnl_monitor *monitor)
{
    pnl_origin origin = {0};
    PyFrameObject *frame = PyThreadState_GetFrame(PyThreadState_Get());
    for (int depth = 0; frame != NULL && depth < FRAME_LIMIT; depth++) {
        PyObject *code = (PyObject *)PyFrame_GetCode(frame);
        if (!pnl_trace_is_ours(monitor, code)) {
            origin = (pnl_origin){code, Py_MAX(PyFrame_GetLasti(frame), 0)};
            break;
        }
        Py_DECREF(code);
        Py_SETREF(frame, PyFrame_GetBack(frame));
    }
    Py_XDECREF(frame);
    return origin;
}

PyObject *pnl_trace_capture(void)
{
    pnl_monitor *monitor = pnl_monitor_here;
    if (monitor == NULL || !pnl_is_recording(monitor) || PyErr_Occurred())
        return NULL;
    /* Where no code of the user's was called, the nearest frame is only what runs the loop. */
    if (pnl_phase_works(monitor->phase) && (monitor->name == NULL || !PyCode_Check(monitor->name)))
        return NULL;
    int collects = pnl_collector_pause();
    slot entry = {.origin = find_users_line(monitor)};
    entry.context = entry.origin.code ? PyContext_CopyCurrent() : NULL;
    entry.reference = entry.context ? PyWeakref_NewRef(entry.context, NULL) : NULL;
    PyErr_Clear(); /* without memory a recording is poorer, and the program goes on */
    if (collects)
        PyGC_Enable();
    if (entry.reference != NULL)
        add(&monitor->origins, entry);
    else
        release(entry);
    return entry.context;
}

pnl_origin pnl_origins_find(pnl_origins *table, PyObject *context, const char *source, bool repeats)
{
    slot *entry = table->slots && context ? first_probe(table, context) : NULL;
    for (size_t i = 0; entry != NULL && i < PROBES; i++, entry++) {
        if (entry->context != context || !is_in_use(entry))
            continue;
        /* A callback shares its context with the ticks of our own that continue it. */
        if (entry->source != NULL && (entry->source != source || !repeats))
            break;
        entry->source = source;
        return entry->origin;
    }
    return (pnl_origin){0};
}
