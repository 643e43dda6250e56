#include "faces/node/readline.h"

#include "base/buffer.h"
#include "base/errors.h"
#include "core/emitter.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define BYTE_ORDER_MARK_SIZE 3
/* The memory that one long line needed is not kept for the short ones after it. */
#define LARGEST_IDLE_BUFFER (1024 * 1024)

typedef struct {
    pnl_emitter emitter;
    pnl_buffer text;
    size_t start; /* of the next line */
    /* From `start` up to each of these there is no such byte, so nothing is searched twice. */
    size_t next_lf, next_cr;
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

/* None if no whole line is there. Line endings are never part of a character, so each line can be
   decoded by itself. */
static PyObject *take_line(line_reader *self, PyObject *Py_UNUSED(ignored))
{
    size_t end;
    if (!find_line(self, &end))
        Py_RETURN_NONE;
    size_t start = self->start;
    self->past_mark = true;
    self->after_cr = end < self->text.size && self->text.data[end] == '\r';
    self->start = Py_MIN(end + 1, self->text.size);
    return PyUnicode_DecodeUTF8(self->text.data + start, (Py_ssize_t)(end - start), "replace");
}

static PyObject *next_line(line_reader *self, PyObject *Py_UNUSED(ignored))
{
    PyObject *line = self->held ? Py_NewRef(Py_None) : take_line(self, NULL);
    if (line != NULL && line != Py_None &&
        pnl_notify(self, self->emitter.state->names.line, line) < 0)
        Py_CLEAR(line);
    return line;
}

static PyObject *emit_lines(line_reader *self, PyObject *Py_UNUSED(ignored))
{
    for (bool more = true; more && pnl_listener_count(self, self->emitter.state->names.line) > 0;) {
        PyObject *line = next_line(self, NULL);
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

static int reader_clear(line_reader *self)
{
    pnl_buffer_free(&self->text);
    self->start = self->next_lf = self->next_cr = 0;
    return pnl_emitter_clear(&self->emitter);
}

static PyMethodDef methods[] = {
    {"_feed", PNL_METHOD(feed), METH_O, "Add a chunk."},
    {"_feed_end", PNL_METHOD(feed_end), METH_NOARGS, "Make what follows the last ending a line."},
    {"_take_line", PNL_METHOD(take_line), METH_NOARGS, "Return the next line, or None."},
    {"_next_line", PNL_METHOD(next_line), METH_NOARGS,
     "Emit the next line and return it. None if there is none, or lines are held."},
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
    {Py_tp_traverse, pnl_emitter_traverse},
    {Py_tp_clear, reader_clear},
    {Py_tp_methods, methods},
    {Py_tp_members, members},
    {Py_tp_getset, properties},
    {0},
};

static PyType_Spec spec = {
    .name = "pynodeloop._native.LineReader",
    .basicsize = sizeof(line_reader),
    .flags = PNL_TYPE_FLAGS | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
    .slots = slots,
};

int pnl_readline_setup(PyObject *module, pnl_state *state)
{
    return pnl_type_add(module, &spec, state->types.Emitter, &state->types.LineReader);
}
