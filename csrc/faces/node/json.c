/* Writing JSON straight to UTF-8, and measuring its depth. */
#include "faces/node/json.h"

#include "faces/node/http.h"
#include "proto/http_format.h"

#include <math.h>

#define CHARACTERS_AT_ONCE 4096
#define LONGEST_CHARACTER (sizeof("\\u0000") - 1)
/* How many enclosures are searched for a circle, so that deep values take linear time. */
#define SEARCHED 64

/* A value that is being written, and those around it. */
typedef struct enclosure {
    PyObject *value;
    const struct enclosure *outer;
    const struct enclosure *landmark; /* a longer circle comes back to this; NULL near the top */
    size_t depth;
} enclosure;

typedef struct {
    pnl_buffer text;
    PyObject *simplify; /* borrowed; gives what to write for a value of any other type */
    const enclosure *within;
    int keeps_nan; /* and the infinities, as the json module does. JavaScript writes null. */
} writer;

#define WRITE(self, literal) PNL_BUFFER_APPEND_LITERAL(&(self)->text, literal)

static int write_value(writer *self, PyObject *value);

static char *put_escape(char *out, Py_UCS4 c)
{
    static const char letters[] = {['\b'] = 'b', ['\t'] = 't', ['\n'] = 'n', ['\f'] = 'f',
                                   ['\r'] = 'r', ['"'] = '"',  ['\\'] = '\\'};
    *out++ = '\\';
    if (c < sizeof(letters) && letters[c] != 0) {
        *out++ = letters[c];
        return out;
    }
    *out++ = 'u';
    for (int shift = 12; shift >= 0; shift -= 4)
        *out++ = "0123456789abcdef"[c >> shift & 15];
    return out;
}

static char *put_multibyte(char *out, Py_UCS4 c)
{
    int following = c < 0x800 ? 1 : c < 0x10000 ? 2 : 3;
    *out++ = (char)(0xFF80 >> following | c >> 6 * following);
    while (following-- > 0)
        *out++ = (char)(0x80 | (c >> 6 * following & 0x3F));
    return out;
}

/* UTF-8 has no form for a surrogate, so that is escaped too. */
static inline char *put_character(char *out, Py_UCS4 c)
{
    if (c < ' ' || c == '"' || c == '\\')
        return put_escape(out, c);
    if (c >= 0x80)
        return Py_UNICODE_IS_SURROGATE(c) ? put_escape(out, c) : put_multibyte(out, c);
    *out = (char)c;
    return out + 1;
}

static int write_string(writer *self, PyObject *string)
{
    Py_ssize_t length = PyUnicode_GetLength(string);
    if (length < 0 || WRITE(self, "\"") < 0)
        return -1;
    int kind = PyUnicode_KIND(string);
    const void *data = PyUnicode_DATA(string);
    for (Py_ssize_t at = 0; at < length;) {
        Py_ssize_t end = Py_MIN(length, at + CHARACTERS_AT_ONCE);
        char *out = pnl_buffer_reserve(&self->text, (size_t)(end - at) * LONGEST_CHARACTER);
        if (out == NULL)
            return -1;
        for (; at < end; at++)
            out = put_character(out, PyUnicode_READ(kind, data, at));
        self->text.size = (size_t)(out - self->text.data);
    }
    return WRITE(self, "\"");
}

/* By the base type's repr, since that of a subclass, such as an enum, need not be a number. */
static int write_repr(writer *self, PyTypeObject *type, PyObject *number)
{
    PyObject *repr = type->tp_repr(number);
    if (repr == NULL)
        return -1;
    int status =
        pnl_buffer_append(&self->text, PyUnicode_DATA(repr), (size_t)PyUnicode_GET_LENGTH(repr));
    Py_DECREF(repr);
    return status;
}

static int write_int(writer *self, PyObject *number)
{
    int overflow;
    long long small = PyLong_AsLongLongAndOverflow(number, &overflow);
    if (small < 0)
        return write_repr(self, &PyLong_Type, number);
    char *out = pnl_buffer_reserve(&self->text, PNL_HTTP_DECIMAL_MAX);
    if (out == NULL)
        return -1;
    self->text.size += pnl_http_decimal_format(out, (uint64_t)small);
    return 0;
}

static int write_float(writer *self, PyObject *value, bool keeps_nan)
{
    double number = PyFloat_AS_DOUBLE(value);
    if (isfinite(number))
        return write_repr(self, &PyFloat_Type, value);
    if (!keeps_nan)
        return WRITE(self, "null");
    const char *name = isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity";
    return pnl_buffer_append(&self->text, name, strlen(name));
}

/* None, a bool or a number. Returns 1 for anything else. */
static int write_scalar(writer *self, PyObject *value, bool keeps_nan)
{
    if (value == Py_None)
        return WRITE(self, "null");
    if (PyBool_Check(value))
        return value == Py_True ? WRITE(self, "true") : WRITE(self, "false");
    if (PyLong_Check(value))
        return write_int(self, value);
    return PyFloat_Check(value) ? write_float(self, value, keeps_nan) : 1;
}

static int write_key(writer *self, PyObject *key)
{
    if (PyUnicode_Check(key))
        return write_string(self, key);
    int status = WRITE(self, "\"");
    if (status == 0 && (status = write_scalar(self, key, true)) > 0)
        return pnl_raise_type("a key in JSON", "a str, a number, a bool or None", key);
    return status < 0 ? -1 : WRITE(self, "\"");
}

static int write_member(void *target, PyObject *key, PyObject *value)
{
    writer *self = target;
    if (write_key(self, key) < 0 || WRITE(self, ":") < 0 || write_value(self, value) < 0)
        return -1;
    return WRITE(self, ",");
}

/* Takes the place of the comma after the last item, if there was one. */
static int write_closing(writer *self, char bracket)
{
    self->text.size -= self->text.data[self->text.size - 1] == ',';
    return pnl_buffer_append(&self->text, &bracket, 1);
}

static int write_object(writer *self, PyObject *dict)
{
    if (WRITE(self, "{") < 0 || pnl_pairs_visit(dict, write_member, self) < 0)
        return -1;
    return write_closing(self, '}');
}

static int write_array(writer *self, PyObject *sequence)
{
    PyObject *items = PySequence_Tuple(sequence); /* since `simplify` could change a list */
    int status = items ? WRITE(self, "[") : -1;
    for (Py_ssize_t i = 0; status == 0 && i < PyTuple_GET_SIZE(items); i++)
        status = write_value(self, PyTuple_GET_ITEM(items, i)) < 0 ? -1 : WRITE(self, ",");
    Py_XDECREF(items);
    return status < 0 ? -1 : write_closing(self, ']');
}

static int write_simplified(writer *self, PyObject *value)
{
    PyObject *simpler = PyObject_CallOneArg(self->simplify, value);
    int status = simpler ? write_value(self, simpler) : -1;
    Py_XDECREF(simpler);
    return status;
}

/* The recursion limit alone would let the rest of a circle be written a thousand times or more. */
static int check_no_circle(const enclosure *around, PyObject *value)
{
    for (int i = 0; around != NULL && i < SEARCHED; i++, around = around->outer) {
        if (around->value == value) {
            PyErr_SetString(PyExc_ValueError,
                            "Circular reference: a value for JSON contains itself");
            return -1;
        }
    }
    return 0;
}

/* The landmark moves each time that the depth has doubled, as in Brent's search for a cycle. */
static enclosure enclose(const enclosure *outer, PyObject *value)
{
    if (outer == NULL)
        return (enclosure){.value = value};
    bool moves = outer->depth >= SEARCHED && (outer->depth & (outer->depth - 1)) == 0;
    return (enclosure){value, outer, moves ? outer : outer->landmark, outer->depth + 1};
}

static int write_value(writer *self, PyObject *value)
{
    if (PyUnicode_Check(value))
        return write_string(self, value);
    bool is_object = PyDict_Check(value), is_array = PyList_Check(value) || PyTuple_Check(value);
    int status = is_object || is_array ? 1 : write_scalar(self, value, self->keeps_nan);
    if (status <= 0)
        return status;
    const enclosure here = enclose(self->within, value);
    if (check_no_circle(here.outer, value) < 0 || check_no_circle(here.landmark, value) < 0 ||
        Py_EnterRecursiveCall(" while writing JSON"))
        return -1;
    self->within = &here;
    status = (is_object ? write_object : is_array ? write_array : write_simplified)(self, value);
    self->within = here.outer;
    Py_LeaveRecursiveCall();
    return status;
}

static PyObject *json_write(PyObject *Py_UNUSED(module), PyObject *args)
{
    writer self = {0};
    PyObject *value, *json = NULL;
    if (PyArg_ParseTuple(args, "OO|p", &value, &self.simplify, &self.keeps_nan) &&
        write_value(&self, value) == 0)
        json = PyBytes_FromStringAndSize(self.text.data, (Py_ssize_t)self.text.size);
    pnl_buffer_free(&self.text);
    return json;
}

static PyObject *json_depth(PyObject *Py_UNUSED(module), PyObject *args)
{
    static const int8_t steps[256] = {['['] = 1, ['{'] = 1, [']'] = -1, ['}'] = -1};
    PyObject *text;
    if (!PyArg_ParseTuple(args, "U", &text))
        return NULL;
    int kind = PyUnicode_KIND(text);
    const void *data = PyUnicode_DATA(text);
    Py_ssize_t length = PyUnicode_GET_LENGTH(text), depth = 0, deepest = 0;
    for (Py_ssize_t i = 0; i < length; i++) {
        Py_UCS4 c = PyUnicode_READ(kind, data, i);
        if (c == '"') {
            while (++i < length && (c = PyUnicode_READ(kind, data, i)) != '"') {
                if (c == '\\')
                    i++;
            }
        } else if (c < sizeof(steps)) {
            depth += steps[c];
            deepest = Py_MAX(deepest, depth);
        }
    }
    return PyLong_FromSsize_t(deepest);
}

static PyMethodDef functions[] = {
    {"json_write", json_write, METH_VARARGS,
     "json_write(value, simplify, keeps_nan=False, /)\n--\n\nEncode as JSON.stringify does."},
    {"json_depth", json_depth, METH_VARARGS, "How deeply the brackets of a JSON text nest."},
    {0},
};

int pnl_json_setup(PyObject *module, pnl_state *Py_UNUSED(state))
{
    return PyModule_AddFunctions(module, functions);
}
