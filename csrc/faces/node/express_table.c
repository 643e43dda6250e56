/* A router's layers, and an index that spares a request from trying them all.

   The index is a tree of dicts with a level for each segment of a path. A node maps a lower-cased
   segment to the next node, None to the node for any segment, and Ellipsis to the ascending
   positions of the layers whose paths begin with the segments that lead to it. */
#include "faces/node/express.h"

/* Segments past this many are left to the layer's own matcher, which bounds the recursion. */
#define INDEX_DEPTH 16

/* Borrowed. */
static PyObject *entry_for(PyObject *node, PyObject *key)
{
    PyObject *empty = key == Py_Ellipsis ? PyList_New(0) : PyDict_New();
    PyObject *entry = empty ? PyDict_SetDefault(node, key, empty) : NULL;
    Py_XDECREF(empty);
    return entry;
}

static int index_layer(PyObject *node, PyObject *segments, PyObject *position)
{
    if (!PyTuple_Check(segments))
        return pnl_raise_type("a prefix", "a tuple", segments);
    for (Py_ssize_t i = 0; i < Py_MIN(PyTuple_GET_SIZE(segments), INDEX_DEPTH); i++) {
        PyObject *segment = PyTuple_GET_ITEM(segments, i);
        if (segment != Py_None && !PyUnicode_CheckExact(segment))
            return pnl_raise_type("a segment", "a str or None", segment);
        if ((node = entry_for(node, segment)) == NULL)
            return -1;
    }
    PyObject *positions = entry_for(node, Py_Ellipsis);
    return positions ? PyList_Append(positions, position) : -1;
}

static PyObject *table_add(pnl_route_table *self, PyObject *args)
{
    PNL_LOCK_OBJECT(self); /* against other writers: readers need none, as nothing is removed */
    PyObject *prefixes, *match, *methods, *handlers;
    if (!PyArg_ParseTuple(args, "O!OOO!", &PyTuple_Type, &prefixes, &match, &methods, &PyList_Type,
                          &handlers))
        return NULL;
    PyObject *layer = PyTuple_Pack(3, match, methods, handlers);
    PyObject *position = layer ? PyLong_FromSsize_t(PyList_GET_SIZE(self->layers)) : NULL;
    int status = position ? PyList_Append(self->layers, layer) : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(prefixes); i++)
        status = index_layer(self->index, PyTuple_GET_ITEM(prefixes, i), position);
    Py_XDECREF(position);
    Py_XDECREF(layer);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static Py_ssize_t first_from(PyObject *positions, Py_ssize_t first)
{
    Py_ssize_t low = 0, high = positions ? PyList_GET_SIZE(positions) : 0, found = PY_SSIZE_T_MAX;
    while (low < high) {
        Py_ssize_t middle = (low + high) / 2;
        PyObject *item = pnl_list_item(positions, middle);
        Py_ssize_t position = item ? PyLong_AsSsize_t(item) : -1;
        Py_XDECREF(item);
        if (position < 0)
            return -1;
        if (position < first) {
            low = middle + 1;
        } else {
            found = position;
            high = middle;
        }
    }
    return found;
}

/* Only ASCII segments are in the index, so other characters may become anything but a match. */
static PyObject *lower_segment(PyObject *path, Py_ssize_t start, Py_ssize_t end)
{
    PyObject *segment = PyUnicode_New(end - start, 127);
    for (Py_ssize_t i = start; segment != NULL && i < end; i++) {
        Py_UCS4 c = PyUnicode_READ_CHAR(path, i);
        PyUnicode_1BYTE_DATA(segment)[i - start] = c < 128 ? Py_TOLOWER(c) : '/';
    }
    return segment;
}

/* `at` is the slash before the next segment. -1 with an exception set. */
static Py_ssize_t search(PyObject *node, PyObject *path, Py_ssize_t at, Py_ssize_t first)
{
    PyObject *positions = PyDict_GetItem(node, Py_Ellipsis);
    Py_ssize_t best = first_from(positions, first), size = PyUnicode_GET_LENGTH(path), end = at + 1;
    if (best < 0 || best == first || at >= size || PyDict_GET_SIZE(node) == (positions != NULL))
        return best;
    while (end < size && PyUnicode_READ_CHAR(path, end) != '/')
        end++;
    PyObject *segment = lower_segment(path, at + 1, end);
    if (segment == NULL)
        return -1;
    PyObject *children[] = {PyDict_GetItem(node, segment), PyDict_GetItem(node, Py_None)};
    Py_DECREF(segment);
    for (size_t i = 0; best >= 0 && i < Py_ARRAY_LENGTH(children); i++) {
        Py_ssize_t found = children[i] ? search(children[i], path, end, first) : best;
        best = Py_MIN(best, found);
    }
    return best;
}

Py_ssize_t pnl_route_table_find(pnl_route_table *self, PyObject *path, Py_ssize_t first)
{
    Py_ssize_t found = search(self->index, path, 0, first);
    return Py_MIN(found, PyList_GET_SIZE(self->layers));
}

static PyObject *table_new(PyTypeObject *type, PyObject *Py_UNUSED(args),
                           PyObject *Py_UNUSED(keywords))
{
    pnl_state *state = pnl_state_of_type(type);
    pnl_route_table *self = state ? (pnl_route_table *)type->tp_alloc(type, 0) : NULL;
    if (self == NULL)
        return NULL;
    self->state = state;
    if ((self->layers = PyList_New(0)) == NULL || (self->index = PyDict_New()) == NULL)
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* There is no tp_clear: the list of layers breaks any cycle, and is never NULL. */
static int table_traverse(pnl_route_table *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(self->layers);
    return 0;
}

static void table_dealloc(pnl_route_table *self)
{
    PyObject_GC_UnTrack(self);
    Py_XDECREF(self->layers);
    Py_XDECREF(self->index);
    pnl_object_free(self);
}

static PyMethodDef methods[] = {
    {"_add_layer", PNL_METHOD(table_add), METH_VARARGS,
     "_add_layer($self, prefixes, match, methods, handlers, /)\n--\n\n"
     "Append a layer, which is tried for paths that begin with one of the prefixes."},
    {"_dispatch", PNL_METHOD(pnl_walk_start), METH_FASTCALL,
     "_dispatch($self, req, res, done, app, /)\n--\n\nPass a request through the layers."},
    {0},
};

static PyMemberDef members[] = {
    {"_has_params", T_BOOL, offsetof(pnl_route_table, has_params), 0, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, table_new},   {Py_tp_dealloc, table_dealloc}, {Py_tp_traverse, table_traverse},
    {Py_tp_methods, methods}, {Py_tp_members, members},       PNL_LOCKS_ITSELF,
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.RouteTable",
    .basicsize = sizeof(pnl_route_table),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE,
    .slots = slots,
};

int pnl_route_table_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, NULL, &state->types.RouteTable);
}
