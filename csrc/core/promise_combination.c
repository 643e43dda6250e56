/* Promise.all, all_settled, any and race. */
#include "base/errors.h"
#include "core/promise.h"

typedef struct {
    PyObject_HEAD
    pnl_promise *promise;
    PyObject *results;
    Py_ssize_t remaining;
    pnl_combinator kind;
} combination;

typedef struct {
    pnl_reaction reaction;
    combination *whole;
    Py_ssize_t index;
} member;

static int count_down(combination *self)
{
    if (--self->remaining > 0 || self->kind == PNL_RACE)
        return 0;
    if (self->kind != PNL_ANY)
        return pnl_promise_fulfill(self->promise, self->results);
    pnl_raise(PyObject_CallOneArg(self->promise->loop->state->hooks.AggregateError, self->results));
    return pnl_promise_reject_raised(self->promise);
}

static PyObject *describe(pnl_state *state, pnl_promise *source)
{
    bool fulfilled = source->outcome == PNL_FULFILLED;
    PyObject *record = pnl_record_new(state->types.Settled);
    if (record == NULL)
        return NULL;
    PyObject *status = fulfilled ? state->names.fulfilled : state->names.rejected;
    PyStructSequence_SET_ITEM(record, 0, Py_NewRef(status));
    PyStructSequence_SET_ITEM(record, 1, Py_NewRef(fulfilled ? source->value : Py_None));
    PyStructSequence_SET_ITEM(record, 2, Py_NewRef(fulfilled ? Py_None : source->value));
    return record;
}

static int on_member_settled(pnl_loop *loop, PyObject *target, PyObject *argument)
{
    combination *whole = ((member *)target)->whole;
    pnl_promise *source = (pnl_promise *)argument;
    bool fulfilled = source->outcome == PNL_FULFILLED;
    if (whole->kind == PNL_RACE || whole->kind == (fulfilled ? PNL_ANY : PNL_ALL))
        return (fulfilled ? pnl_promise_fulfill : pnl_promise_reject)(whole->promise,
                                                                      source->value);
    PyObject *result =
        whole->kind == PNL_ALL_SETTLED ? describe(loop->state, source) : Py_NewRef(source->value);
    if (result == NULL || PyList_SetItem(whole->results, ((member *)target)->index, result) < 0)
        return -1;
    return count_down(whole);
}

static int add_member(combination *self, PyObject *value)
{
    pnl_loop *loop = self->promise->loop;
    pnl_promise *source = pnl_promise_from(loop, value);
    member *added = source ? (member *)PyType_GenericAlloc(loop->state->types.Member, 0) : NULL;
    int status = -1;
    if (added != NULL) {
        added->whole = (combination *)Py_NewRef(self);
        added->index = PyList_GET_SIZE(self->results);
        added->reaction.action = on_member_settled;
        self->remaining++;
        if (source->outcome != PNL_PENDING) /* then only a microtask will ever hold it */
            PyObject_GC_UnTrack(added);
        if (PyList_Append(self->results, Py_None) == 0 &&
            pnl_context_capture(&added->reaction.context) == 0)
            status = pnl_promise_subscribe(source, &added->reaction);
    }
    Py_XDECREF(added);
    Py_XDECREF(source);
    return status;
}

static int add_members(combination *self, PyObject *iterable)
{
    PyObject *iterator = PyObject_GetIter(iterable), *value;
    if (iterator == NULL)
        return -1;
    int status = 0;
    while (status == 0 && (value = PyIter_Next(iterator)) != NULL) {
        status = add_member(self, value);
        Py_DECREF(value);
    }
    Py_DECREF(iterator);
    return PyErr_Occurred() ? -1 : 0;
}

PyObject *pnl_promise_combine(pnl_loop *loop, pnl_combinator kind, PyObject *iterable)
{
    combination *self = (combination *)PyType_GenericAlloc(loop->state->types.Combination, 0);
    if (self == NULL)
        return NULL;
    self->kind = kind;
    self->remaining = 1; /* stands for the iteration itself */
    PyObject *result = NULL;
    if ((self->promise = pnl_promise_new(loop)) && (self->results = PyList_New(0)) &&
        add_members(self, iterable) == 0 && count_down(self) == 0)
        result = Py_NewRef(self->promise);
    else if (self->promise != NULL)
        self->promise->handled = true; /* nobody will get it, but its members may yet reject it */
    Py_DECREF(self);
    return result;
}

static int combination_traverse(combination *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->promise);
    Py_VISIT(self->results);
    return 0;
}

static int combination_clear(combination *self)
{
    Py_CLEAR(self->promise);
    Py_CLEAR(self->results);
    return 0;
}

static int member_traverse(member *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->reaction.context);
    Py_VISIT(self->whole);
    return 0;
}

static int member_clear(member *self)
{
    Py_CLEAR(self->reaction.context);
    Py_CLEAR(self->whole);
    return 0;
}

static PyType_Spec combination_spec = {
    .name = "pynodeloop._native.Combination",
    .basicsize = sizeof(combination),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, pnl_object_dealloc},
                             {Py_tp_traverse, combination_traverse},
                             {Py_tp_clear, combination_clear},
                             {0}},
};

static PyType_Spec member_spec = {
    .name = "pynodeloop._native.CombinationMember",
    .basicsize = sizeof(member),
    .flags = PNL_INTERNAL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC,
    .slots = (PyType_Slot[]){{Py_tp_dealloc, pnl_object_dealloc},
                             {Py_tp_traverse, member_traverse},
                             {Py_tp_clear, member_clear},
                             {0}},
};

static PyStructSequence_Field settled_fields[] = {{"status", "'fulfilled' or 'rejected'."},
                                                  {"value", "The result, if it was fulfilled."},
                                                  {"reason", "The error, if it was rejected."},
                                                  {0}};

static PyStructSequence_Desc settled_description = {
    "pynodeloop.Settled", "One outcome of Promise.all_settled().", settled_fields, 3};

int pnl_combination_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &combination_spec, NULL, &state->types.Combination) < 0 ||
        pnl_type_add(module, &member_spec, NULL, &state->types.Member) < 0)
        return -1;
    return pnl_record_type_add(module, &settled_description, &state->types.Settled);
}
