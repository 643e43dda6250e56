/* Counting a server's requests, and letting their callbacks know the route. */
#include "core/trace_monitor.h"

#define METHOD_LIMIT 32
#define PATH_LIMIT 200
/* A server's cache is a list of sets, each with two routes and their contexts, or None. */
#define SETS 128
#define SET_SIZE 4

static const char source[] = "request";

/* "GET /path". The query is left out, since it may hold secrets. Both parts are visible ASCII. */
static PyObject *new_route(pnl_http_span method, pnl_http_span path)
{
    char text[METHOD_LIMIT + 1 + PATH_LIMIT];
    memcpy(text, method.data, method.size);
    text[method.size] = ' ';
    memcpy(text + method.size + 1, path.data, path.size);
    return PyUnicode_DecodeLatin1(text, (Py_ssize_t)(method.size + 1 + path.size), NULL);
}

static inline bool is_route(PyObject *route, pnl_http_span method, pnl_http_span path)
{
    if (route == Py_None || (size_t)PyUnicode_GET_LENGTH(route) != method.size + 1 + path.size)
        return false;
    const char *text = PyUnicode_DATA(route);
    for (size_t i = 0; i < method.size; i++) {
        if (*text++ != method.data[i])
            return false;
    }
    return *text == ' ' && memcmp(text + 1, path.data, path.size) == 0;
}

static PyObject *copy_with_route(pnl_monitor *monitor, PyObject *context, PyObject *route)
{
    PyObject *copy = context ? PyContext_Copy(context) : PyContext_New();
    int status = copy ? PyContext_Enter(copy) : -1;
    if (status == 0) {
        status = pnl_discard(PyContextVar_Set(monitor->route_variable, route));
        status |= PyContext_Exit(copy);
    }
    if (status < 0)
        Py_CLEAR(copy);
    return copy;
}

static PyObject *new_cache(void)
{
    PyObject *cache = PyList_New(SETS * SET_SIZE);
    for (Py_ssize_t i = 0; cache != NULL && i < SETS * SET_SIZE; i++)
        PyList_SET_ITEM(cache, i, Py_NewRef(Py_None));
    return cache;
}

/* The span gets the new route and its context, and the older of the set's two makes way. */
static __attribute__((noinline)) int add_route(pnl_monitor *monitor, pnl_request_span *span,
                                               PyObject **set, pnl_http_span method,
                                               pnl_http_span path, PyObject *context)
{
    if ((span->route = new_route(method, path)) == NULL ||
        (span->context = copy_with_route(monitor, context, span->route)) == NULL)
        return -1;
    PyObject *old_route = set[2], *old_context = set[3];
    set[2] = set[0];
    set[3] = set[1];
    set[0] = Py_NewRef(span->route);
    set[1] = Py_NewRef(span->context);
    Py_DECREF(old_route);
    Py_DECREF(old_context);
    return 0;
}

/* Setting a variable for each request would cost a tenth of a small one, so contexts are kept. */
static __attribute__((noinline)) int find_route(pnl_monitor *monitor, pnl_request_span *span,
                                                pnl_http_span method, pnl_http_span path,
                                                PyObject *context, PyObject **cache)
{
    if (*cache == NULL && (*cache = new_cache()) == NULL)
        return -1;
    method.size = Py_MIN(method.size, METHOD_LIMIT);
    size_t size = 0, hash = method.size, most = Py_MIN(path.size, PATH_LIMIT);
    for (; size < most && path.data[size] != '?'; size++)
        hash = hash * 31 + (size_t)path.data[size];
    path.size = size;
    PyObject **set = PySequence_Fast_ITEMS(*cache) + hash % SETS * SET_SIZE;
    for (PyObject **kept = set; kept < set + SET_SIZE; kept += 2) {
        if (is_route(kept[0], method, path)) {
            span->route = Py_NewRef(kept[0]);
            span->context = Py_NewRef(kept[1]);
            return 0;
        }
    }
    return add_route(monitor, span, set, method, path, context);
}

void pnl_request_span_open(pnl_request_span *span, pnl_http_span method, pnl_http_span target,
                           PyObject *context, PyObject **copies)
{
    pnl_monitor *monitor = pnl_monitor_here;
    pnl_request_span_end(span);
    if (monitor == NULL)
        return;
    *span = (pnl_request_span){.counted = true};
    pnl_counter_add(&monitor->requests, 1);
    if (monitor->watchdog == NULL && !pnl_is_recording(monitor))
        return;
    monitor->next_source = source;
    span->start = pnl_is_recording(monitor) ? pnl_now() : 0;
    if (find_route(monitor, span, method, target, context, copies) < 0)
        PyErr_WriteUnraisable((PyObject *)monitor);
}

void pnl_request_span_close(pnl_request_span *span)
{
    pnl_monitor *monitor = pnl_monitor_here;
    span->counted = false;
    if (monitor != NULL) {
        pnl_counter_add(&monitor->responses, 1);
        pnl_counter_add(&monitor->failures, span->status >= 500);
        if (monitor->next_source == source)
            monitor->next_source = NULL; /* the face answered without user code */
        if (span->start != 0 && span->route != NULL)
            pnl_record(monitor, &(pnl_event){{span->route, span->route, .number = span->status,
                                              .kind = PNL_EVENT_REQUEST},
                                             .start = span->start,
                                             .end = pnl_now(),
                                             .turn = monitor->turn});
    }
    Py_CLEAR(span->route);
    Py_CLEAR(span->context);
}
