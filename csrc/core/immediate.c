#include "core/immediate.h"

#include "base/errors.h"
#include "core/callback.h"
#include "core/guest.h"
#include "core/handle.h"

/* It holds references only while the loop holds it, so it is in no cycle that could be collected,
   and a million of them cost the collector nothing. */
typedef struct {
    PyObject_HEAD
    pnl_link link;
    pnl_loop *loop; /* borrowed; NULL once it has run or is cleared */
    PyObject *callback, *arguments, *context;
    bool referenced;
} immediate;

static void set_referenced(immediate *self, bool referenced)
{
    int change = (int)referenced - (int)self->referenced;
    self->loop->alive += change;
    self->loop->referenced_immediates += change;
    self->referenced = referenced;
}

/* Takes it off the loop; the caller then has the loop's reference, to pass to release(). */
static void withdraw(immediate *self)
{
    set_referenced(self, false);
    pnl_link_remove(&self->link);
    PNL_LOCK_OBJECT(self);
    self->loop = NULL;
}

static void clear(immediate *self)
{
    Py_CLEAR(self->callback);
    Py_CLEAR(self->arguments);
    Py_CLEAR(self->context);
}

static void release(immediate *self)
{
    clear(self);
    Py_DECREF(self);
}

void pnl_immediates_run(pnl_loop *loop)
{
    /* Those that are queued from here on wait a turn. */
    pnl_link batch;
    pnl_list_init(&batch);
    pnl_list_splice(&batch, &loop->immediates);
    while (pnl_phase_goes_on(loop) && !pnl_list_empty(&batch)) {
        immediate *self = PNL_CONTAINER(batch.next, immediate, link);
        withdraw(self);
        pnl_invoke(loop, self->context, pnl_callback_action, self->callback, self->arguments);
        clear(self);
        if (pnl_is_unique(self))
            pnl_spares_put(&loop->spare_immediates, self);
        else
            Py_DECREF(self);
    }
    pnl_list_splice(&loop->immediates, &batch);
}

void pnl_immediates_discard(pnl_loop *loop)
{
    while (!pnl_list_empty(&loop->immediates)) {
        immediate *self = PNL_CONTAINER(loop->immediates.next, immediate, link);
        withdraw(self);
        release(self);
    }
}

int pnl_immediates_list(pnl_loop *loop, PyObject *holders)
{
    PNL_LIST_EACH (link, &loop->immediates) {
        immediate *self = PNL_CONTAINER(link, immediate, link);
        if (pnl_holders_add(holders, "Immediate", self->callback, self->referenced) < 0)
            return -1;
    }
    return 0;
}

bool pnl_immediates_serve(pnl_loop *loop, long cell)
{
    PNL_LIST_EACH (link, &loop->immediates) {
        immediate *self = PNL_CONTAINER(link, immediate, link);
        if (self->referenced && pnl_cell_of(loop, self->context) == cell)
            return true;
    }
    return false;
}

static immediate *allocate(pnl_loop *loop)
{
    immediate *spare = pnl_spares_take(&loop->spare_immediates);
    return spare ? spare : PyObject_New(immediate, loop->state->types.Immediate);
}

static PyObject *set_immediate(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
    PyObject *arguments, *context;
    if (pnl_callback_split(args, count, 1, &arguments) < 0)
        return NULL;
    pnl_loop *loop =
        pnl_context_capture(&context) == 0 ? pnl_loop_current(pnl_state_of(module)) : NULL;
    immediate *self = loop ? allocate(loop) : NULL;
    if (self == NULL) {
        Py_XDECREF(arguments);
        Py_XDECREF(context);
        return NULL;
    }
    self->loop = loop;
    self->callback = Py_NewRef(args[0]);
    self->arguments = arguments;
    self->context = context;
    self->referenced = false;
    pnl_list_append(&loop->immediates, &self->link);
    set_referenced(self, true);
    return Py_NewRef(self);
}

static PyObject *clear_immediate(PyObject *module, PyObject *object)
{
    if (object == Py_None)
        Py_RETURN_NONE;
    if (!Py_IS_TYPE(object, pnl_state_of(module)->types.Immediate)) {
        pnl_raise_type("immediate", "an Immediate", object);
        return NULL;
    }
    immediate *self = (immediate *)object;
    if (self->loop != NULL) {
        if (pnl_loop_check(self->loop) < 0)
            return NULL;
        withdraw(self);
        release(self);
    }
    Py_RETURN_NONE;
}

static PyObject *change_reference(immediate *self, bool referenced)
{
    if (self->loop != NULL) {
        if (pnl_loop_check(self->loop) < 0)
            return NULL;
        set_referenced(self, referenced);
    }
    return Py_NewRef(self);
}

static PyObject *immediate_ref(immediate *self, PyObject *Py_UNUSED(ignored))
{
    return change_reference(self, true);
}

static PyObject *immediate_unref(immediate *self, PyObject *Py_UNUSED(ignored))
{
    return change_reference(self, false);
}

static PyObject *immediate_has_ref(immediate *self, PyObject *Py_UNUSED(ignored))
{
    return PyBool_FromLong(self->referenced);
}

static PyMethodDef methods[] = {
    {"ref", PNL_METHOD(immediate_ref), METH_NOARGS,
     "ref($self, /)\n--\n\nKeep the loop alive until it has run. Returns self."},
    {"unref", PNL_METHOD(immediate_unref), METH_NOARGS,
     "unref($self, /)\n--\n\nLet the loop end without it. Returns self."},
    {"has_ref", PNL_METHOD(immediate_has_ref), METH_NOARGS,
     "has_ref($self, /)\n--\n\nWhether it keeps the loop alive."},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "What set_immediate() returns."},
    {Py_tp_dealloc, pnl_object_free},
    {Py_tp_methods, methods},
    PNL_COVERED_FOR_NOW_BY(immediate, loop),
};

static PyType_Spec spec = {
    .name = "pynodeloop.Immediate",
    .basicsize = sizeof(immediate),
    .flags = PNL_INTERNAL_TYPE_FLAGS,
    .slots = slots,
};

static PyMethodDef functions[] = {
    {"set_immediate", PNL_METHOD(set_immediate), METH_FASTCALL,
     "set_immediate(callback, /, *args)\n--\n\n"
     "Call callback(*args) in the next check phase, after pending I/O."},
    {"clear_immediate", clear_immediate, METH_O,
     "clear_immediate(immediate, /)\n--\n\nCancel it, unless it has run. None is ignored."},
    {0},
};

int pnl_immediate_setup(PyObject *module, pnl_state *state)
{
    if (pnl_type_add(module, &spec, NULL, &state->types.Immediate) < 0)
        return -1;
    return PyModule_AddFunctions(module, functions);
}
