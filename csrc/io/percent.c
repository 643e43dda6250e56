#include "io/percent.h"

static int hex_value(char digit)
{
    return Py_ISDIGIT(digit) ? digit - '0' : Py_TOLOWER(digit) - 'a' + 10;
}

/* Returns how many bytes that made, or -1. */
static Py_ssize_t unescape(pnl_http_span text, unsigned flags, char *plain)
{
    char plus = flags & PNL_PERCENT_PLUS ? ' ' : '+', *out = plain;
    for (const char *at = text.data, *end = at + text.size; at < end; at++) {
        if (*at != '%') {
            *out++ = *at == '+' ? plus : *at;
        } else if (end - at > 2 && Py_ISXDIGIT(at[1]) && Py_ISXDIGIT(at[2])) {
            *out++ = (char)(hex_value(at[1]) * 16 + hex_value(at[2]));
            at += 2;
        } else if (flags & PNL_PERCENT_STRICT) {
            PyErr_SetString(PyExc_ValueError, "a '%' is not followed by two hexadecimal digits");
            return -1;
        } else {
            *out++ = '%';
        }
    }
    return out - plain;
}

static PyObject *text_of(const char *plain, Py_ssize_t size, unsigned flags)
{
    if (flags & PNL_PERCENT_LATIN1)
        return PyUnicode_DecodeLatin1(plain, size, NULL);
    return PyUnicode_DecodeUTF8(plain, size, flags & PNL_PERCENT_STRICT ? NULL : "replace");
}

PyObject *pnl_percent_decode(pnl_http_span text, unsigned flags)
{
    if (memchr(text.data, '%', text.size) == NULL &&
        !(flags & PNL_PERCENT_PLUS && memchr(text.data, '+', text.size) != NULL))
        return text_of(text.data, (Py_ssize_t)text.size, flags);
    char *plain = PyMem_Malloc(text.size);
    if (plain == NULL)
        return PyErr_NoMemory();
    Py_ssize_t size = unescape(text, flags, plain);
    PyObject *decoded = size < 0 ? NULL : text_of(plain, size, flags);
    PyMem_Free(plain);
    return decoded;
}
