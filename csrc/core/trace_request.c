/* Counting a server's requests, and letting their callbacks know the route. */
#include "core/trace_monitor.h"

#define ROUTE_LIMIT 200
#define CONTEXTS_KEPT 256

static const char source[] = "request";

/* "GET /path". The query is left out, since it may hold secrets. Both parts are visible ASCII. */
static PyObject *find_route(pnl_monitor *monitor, pnl_http_span method, pnl_http_span target)
{
    char text[ROUTE_LIMIT];
    size_t size = 0, hash = 0;
    for (; size < method.size && size < ROUTE_LIMIT / 2; size++)
        hash += (size_t)(text[size] = method.data[size]);
    text[size++] = ' ';
    for (size_t i = 0; i < target.size && target.data[i] != '?' && size < ROUTE_LIMIT; i++)
        hash = hash * 31 + (size_t)(text[size++] = target.data[i]);
    PyObject **cached = &monitor->routes[hash % PNL_ROUTE_CACHE];
    if (*cached == NULL || (size_t)PyUnicode_GET_LENGTH(*cached) != size ||
        memcmp(PyUnicode_DATA(*cached), text, size) != 0)
        Py_XSETREF(*cached, PyUnicode_DecodeLatin1(text, (Py_ssize_t)size, NULL));
    return Py_XNewRef(*cached);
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

/* Setting a variable for each request would cost a tenth of a small one. */
static PyObject *find_context(pnl_monitor *monitor, PyObject *context, PyObject *route,
                              PyObject **copies)
{
    if (*copies == NULL && (*copies = PyDict_New()) == NULL)
        return NULL;
    PyObject *copy = PyDict_GetItemWithError(*copies, route);
    if (copy != NULL || PyErr_Occurred())
        return Py_XNewRef(copy);
    if (PyDict_GET_SIZE(*copies) >= CONTEXTS_KEPT)
        PyDict_Clear(*copies);
    copy = copy_with_route(monitor, context, route);
    if (copy != NULL && PyDict_SetItem(*copies, route, copy) < 0)
        Py_CLEAR(copy);
    return copy;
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
    if ((span->route = find_route(monitor, method, target)) == NULL ||
        (span->context = find_context(monitor, context, span->route, copies)) == NULL)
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
            pnl_record(monitor, &(pnl_event){{span->route, span->route, NULL, span->status,
                                              PNL_EVENT_REQUEST},
                                             .start = span->start,
                                             .end = pnl_now(),
                                             .turn = monitor->turn});
    }
    Py_CLEAR(span->route);
    Py_CLEAR(span->context);
}
