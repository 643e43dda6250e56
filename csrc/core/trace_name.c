/* Telling what a callable would run, and for which request. */
#include "core/trace_monitor.h"

/* Of partials and methods around a function, and of our own coroutines around the user's. */
#define WRAPPER_LIMIT 8

#define ATTRIBUTE(object, name) PyObject_GetAttr((PyObject *)(object), monitor->attributes.name)

bool pnl_trace_is_ours(const pnl_monitor *monitor, PyObject *code)
{
    PyObject *file = ((PyCodeObject *)code)->co_filename;
    PyObject *package = monitor->package;
    Py_ssize_t size = PyUnicode_GET_LENGTH(package);
    if (PyUnicode_GET_LENGTH(file) < size)
        return false;
    if (PyUnicode_KIND(file) == PyUnicode_KIND(package)) /* three times as quick */
        return memcmp(PyUnicode_DATA(file), PyUnicode_DATA(package),
                      (size_t)size * PyUnicode_KIND(file)) == 0;
    return PyUnicode_Tailmatch(file, package, 0, PY_SSIZE_T_MAX, -1) != 0;
}

static bool has_type(PyObject *object, const char *name)
{
    return strcmp(Py_TYPE(object)->tp_name, name) == 0;
}

static bool is_task(PyObject *object)
{
    for (PyTypeObject *type = Py_TYPE(object); type != NULL; type = type->tp_base) {
        if (strcmp(type->tp_name, "_asyncio.Task") == 0)
            return true;
    }
    return false;
}

static int find_coroutine(PyObject *item, void *found)
{
    if (!PyCoro_CheckExact(item))
        return 0;
    *(PyObject **)found = Py_NewRef(item);
    return 1;
}

/* The coroutine that one of ours awaits, or has been given to await. */
static PyObject *held_coroutine(PyObject *holder)
{
    PyObject *found = NULL;
    if (PyObject_IS_GC(holder))
        Py_TYPE(holder)->tp_traverse(holder, find_coroutine, &found);
    return found;
}

static int resuming_line(const pnl_monitor *monitor, PyObject *coroutine)
{
    PyObject *frame = ATTRIBUTE(coroutine, cr_frame);
    int line = frame && PyFrame_Check(frame) ? PyFrame_GetLineNumber((PyFrameObject *)frame) : 0;
    Py_XDECREF(frame);
    return line;
}

/* One step from a callable towards its code object or its name. NULL where it leads nowhere. */
static PyObject *unwrap(const pnl_monitor *monitor, PyObject *subject, int *line)
{
    if (PyFunction_Check(subject))
        return Py_NewRef(PyFunction_GET_CODE(subject));
    if (PyMethod_Check(subject))
        return Py_NewRef(PyMethod_GET_FUNCTION(subject));
    if (PyCoro_CheckExact(subject)) {
        PyObject *code = ATTRIBUTE(subject, cr_code);
        if (code != NULL && pnl_trace_is_ours(monitor, code))
            Py_SETREF(code, held_coroutine(subject));
        else if (code != NULL && pnl_is_recording(monitor))
            *line = resuming_line(monitor, subject);
        return code;
    }
    if (PyCFunction_Check(subject)) {
        PyObject *owner = PyCFunction_GET_SELF(subject);
        if (owner != NULL && is_task(owner) &&
            strcmp(pnl_definition_of(subject)->ml_name, "task_wakeup") == 0)
            return ATTRIBUTE(owner, _coro);
        return PyUnicode_InternFromString(pnl_definition_of(subject)->ml_name);
    }
    if (Py_TYPE(subject)->tp_call == NULL)
        return held_coroutine(subject);
    if (has_type(subject, "TaskStepMethWrapper") ||
        has_type(subject, "_asyncio.TaskStepMethWrapper")) {
        PyObject *task = ATTRIBUTE(subject, __self__);
        if (task != NULL)
            Py_SETREF(task, ATTRIBUTE(task, _coro));
        return task;
    }
    if (has_type(subject, "functools.partial"))
        return ATTRIBUTE(subject, func);
    if (!PyType_HasFeature(Py_TYPE(subject), Py_TPFLAGS_IMMUTABLETYPE))
        return ATTRIBUTE(Py_TYPE(subject), __call__);
    return NULL;
}

PyObject *pnl_trace_name(const pnl_monitor *monitor, PyObject *subject, int *line)
{
    PyObject *found = Py_NewRef(subject);
    *line = 0;
    for (int depth = 0; found != NULL && !PyCode_Check(found) && !PyUnicode_CheckExact(found);)
        Py_SETREF(found, depth++ < WRAPPER_LIMIT ? unwrap(monitor, found, line) : NULL);
    if (found != NULL && PyCode_Check(found)) {
        if (*line <= 0)
            *line = ((PyCodeObject *)found)->co_firstlineno;
        if (pnl_trace_is_ours(monitor, found))
            Py_CLEAR(found);
    }
    if (!PyFunction_Check(subject))
        PyErr_Clear();
    return found;
}

PyObject *pnl_trace_route(const pnl_monitor *monitor, PyObject *context)
{
    if (context == NULL || PySequence_Contains(context, monitor->route_variable) <= 0)
        return NULL;
    return PyObject_GetItem(context, monitor->route_variable);
}
