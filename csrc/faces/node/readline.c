#include "faces/node/readline.h"

#include "base/buffer.h"
#include "base/errors.h"
#include "core/emitter.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define BYTE_ORDER_MARK_SIZE 3
/* The memory that one long line needed is not kept for the short ones after it. */
#define LARGEST_IDLE_BUFFER (1024 * 1024)

typedef struct pnl_line_reader {
    pnl_emitter emitter;
    pnl_buffer text;
    size_t start; /* of the next line */
    /* From `start` up to each of these there is no such byte, so nothing is searched twice. */
    size_t next_lf, next_cr, next_non_ascii;
    PyObject *sole_listener; /* of "line", if one alone stays for every line: it saves a look-up */
    bool has_listeners;
    bool past_mark; /* it is too late for a byte order mark */
    bool after_cr;  /* an LF at `start` belongs to the ending of the line before */
    bool ended;
    char held; /* set from Python: no line goes to the listeners or to an iteration */
} line_reader;

static size_t find(line_reader *self, size_t *next, char byte)
{
    size_t from = Py_MAX(*next, self->start), size = self->text.size;
    if (from == size || self->text.data[from] == byte)
        return *next = from;
    const char *found = memchr(self->text.data + from, byte, size - from);
    return *next = found ? (size_t)(found - self->text.data) : size;
}

/* Looks ahead as far as the text goes, which is quicker than checking line by line. */
static bool is_ascii_until(line_reader *self, size_t end)
{
    if (self->next_non_ascii >= end)
        return true;
    size_t at = Py_MAX(self->next_non_ascii, self->start);
    for (uint64_t words[4]; at + sizeof(words) <= self->text.size; at += sizeof(words)) {
        memcpy(words, self->text.data + at, sizeof(words));
        if ((words[0] | words[1] | words[2] | words[3]) & UINT64_C(0x8080808080808080))
            break;
    }
    while (at < end && (unsigned char)self->text.data[at] < 0x80)
        at++;
    self->next_non_ascii = at;
    return at >= end;
}

/* A line ending is never part of a character, so each line can be decoded by itself. */
static PyObject *decode_until(line_reader *self, size_t end)
{
    const char *data = self->text.data + self->start;
    Py_ssize_t size = (Py_ssize_t)(end - self->start);
    if (!is_ascii_until(self, end))
        return PyUnicode_DecodeUTF8(data, size, "replace");
    PyObject *line = PyUnicode_New(size, 127);
    if (line != NULL)
        memcpy(PyUnicode_1BYTE_DATA(line), data, (size_t)size);
    return line;
}

/* Steps over the bytes at `start` that are part of no line. */
static void skip_marks(line_reader *self)
{
    size_t left = self->text.size - self->start;
    if (self->after_cr && left > 0) {
        self->after_cr = false;
        self->start += self->text.data[self->start] == '\n';
    } else if (!self->past_mark && left >= BYTE_ORDER_MARK_SIZE) {
        self->past_mark = true;
        if (memcmp(self->text.data + self->start, BYTE_ORDER_MARK, BYTE_ORDER_MARK_SIZE) == 0)
            self->start += BYTE_ORDER_MARK_SIZE;
    }
}

/* Whether a whole line is there, and if so where it ends. */
static bool find_line(line_reader *self, size_t *end)
{
    skip_marks(self);
    size_t lf = find(self, &self->next_lf, '\n'), cr = find(self, &self->next_cr, '\r');
    *end = Py_MIN(lf, cr);
    return *end < self->text.size || (self->ended && self->start < self->text.size);
}

/* None if no whole line is there. */
static PyObject *take_line(line_reader *self, PyObject *Py_UNUSED(ignored))
{
    size_t end;
    if (!find_line(self, &end))
        Py_RETURN_NONE;
    PyObject *line = decode_until(self, end);
    self->past_mark = true;
    self->after_cr = end < self->text.size && self->text.data[end] == '\r';
    self->start = Py_MIN(end + 1, self->text.size);
    return line;
}

static int emit_line(line_reader *self, PyObject *line)
{
    if (self->sole_listener == NULL)
        return pnl_notify(self, self->emitter.state->names.line, line);
    PyObject *listener = Py_NewRef(self->sole_listener);
    int status = pnl_callback_run(self->emitter.state, listener, &line, 1);
    Py_DECREF(listener);
    return status;
}

PyObject *pnl_line_next(line_reader *self)
{
    PyObject *line = self->held ? Py_NewRef(Py_None) : take_line(self, NULL);
    if (self->has_listeners && line != NULL && line != Py_None && emit_line(self, line) < 0)
        Py_CLEAR(line);
    return line;
}

PyObject *pnl_line_next_unheard(line_reader *self)
{
    return self->held || self->has_listeners ? Py_NewRef(Py_None) : take_line(self, NULL);
}

static PyObject *next_line(line_reader *self, PyObject *Py_UNUSED(ignored))
{
    return pnl_line_next(self);
}

static PyObject *emit_lines(line_reader *self, PyObject *Py_UNUSED(ignored))
{
    for (bool more = true; more && self->has_listeners;) {
        PyObject *line = pnl_line_next(self);
        more = line != Py_None;
        if (pnl_discard(line) < 0)
            return NULL;
    }
    Py_RETURN_NONE;
}

/* Moves no more bytes than it drops, which keeps the total linear. */
static void drop_taken(line_reader *self)
{
    size_t taken = self->start, left = self->text.size - taken;
    if (taken == 0 || taken < left)
        return;
    memmove(self->text.data, self->text.data + taken, left);
    self->text.size = left;
    self->start = 0;
    self->next_lf = Py_MAX(self->next_lf, taken) - taken;
    self->next_cr = Py_MAX(self->next_cr, taken) - taken;
    self->next_non_ascii = Py_MAX(self->next_non_ascii, taken) - taken;
    if (self->text.capacity > LARGEST_IDLE_BUFFER && left < LARGEST_IDLE_BUFFER) {
        char *smaller = PyMem_Realloc(self->text.data, LARGEST_IDLE_BUFFER);
        if (smaller != NULL)
            self->text = (pnl_buffer){smaller, left, LARGEST_IDLE_BUFFER};
    }
}

static PyObject *feed(line_reader *self, PyObject *value)
{
    PyObject *chunk = pnl_bytes_from(value, "a chunk of readline's input");
    if (chunk == NULL)
        return NULL;
    drop_taken(self);
    int status =
        pnl_buffer_append(&self->text, PyBytes_AS_STRING(chunk), (size_t)PyBytes_GET_SIZE(chunk));
    Py_DECREF(chunk);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *feed_end(line_reader *self, PyObject *Py_UNUSED(ignored))
{
    self->ended = true;
    Py_RETURN_NONE;
}

static PyObject *get_backlog(line_reader *self, void *Py_UNUSED(closure))
{
    size_t end;
    bool has_line = find_line(self, &end);
    return PyLong_FromSize_t(has_line ? self->text.size - self->start : 0);
}

static int listeners_changed(pnl_emitter *emitter, PyObject *event, bool Py_UNUSED(added))
{
    if (!pnl_is_name(event, emitter->state->names.line))
        return 0;
    line_reader *self = (line_reader *)emitter;
    PyObject *listeners = pnl_listeners_named(emitter, emitter->state->names.line);
    PyObject *sole =
        listeners && PyList_GET_SIZE(listeners) == 1 ? PyList_GET_ITEM(listeners, 0) : NULL;
    bool stays = sole != NULL && pnl_listener_unwrap(emitter->state, sole) == sole;
    self->has_listeners = listeners != NULL;
    Py_XSETREF(self->sole_listener, stays ? Py_NewRef(sole) : NULL);
    return pnl_discard(PyObject_CallMethod((PyObject *)emitter, "_deliver_soon", NULL));
}

static PyObject *reader_new(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(kw))
{
    pnl_state *state = pnl_state_of_type(type);
    pnl_emitter *self = state ? pnl_emitter_new(state, type) : NULL;
    if (self != NULL)
        self->listeners_changed = listeners_changed;
    return (PyObject *)self;
}

static int reader_traverse(line_reader *self, visitproc visit, void *arg)
{
    Py_VISIT(self->sole_listener);
    return pnl_emitter_traverse(&self->emitter, visit, arg);
}

static int reader_clear(line_reader *self)
{
    pnl_buffer_free(&self->text);
    self->start = self->next_lf = self->next_cr = self->next_non_ascii = 0;
    Py_CLEAR(self->sole_listener);
    return pnl_emitter_clear(&self->emitter);
}

static PyMethodDef methods[] = {
    {"_feed", PNL_METHOD(feed), METH_O, "Add a chunk."},
    {"_feed_end", PNL_METHOD(feed_end), METH_NOARGS, "Make what follows the last ending a line."},
    {"_take_line", PNL_METHOD(take_line), METH_NOARGS, "Return the next line, or None."},
    {"_next_line", PNL_METHOD(next_line), METH_NOARGS,
     "Emit the next line and return it. None if there is none, or lines are held."},
    {"_iterate", PNL_METHOD(pnl_line_iterator_new), METH_O,
     "An async iterator. When no line is ready, it awaits what the argument returns."},
    {"_emit_lines", PNL_METHOD(emit_lines), METH_NOARGS, "Emit lines while anybody listens."},
    {0},
};

static PyMemberDef members[] = {
    {"_held", T_BOOL, offsetof(line_reader, held), 0, NULL},
    {0},
};

static PyGetSetDef properties[] = {
    {"_backlog", (getter)get_backlog, NULL, "How many bytes wait; 0 without a whole line.", NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "An EventEmitter of lines. A subclass defines _deliver_soon()."},
    {Py_tp_new, reader_new},
    {Py_tp_dealloc, pnl_object_dealloc},
    {Py_tp_traverse, reader_traverse},
    {Py_tp_clear, reader_clear},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {Py_tp_getset, properties},
    PNL_COVERS_ITSELF,
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.LineReader",
    .basicsize = sizeof(line_reader),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_readline_setup(PyObject *module, pnl_state *state)
{
    if (pnl_line_iterator_setup(module, state) < 0)
        return -1;
    return pnl_type_add(module, &spec, state->types.Emitter, &state->types.LineReader);
}
