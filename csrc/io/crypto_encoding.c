#include "io/crypto_encoding.h"

#include "base/errors.h"
#include "io/crypto.h"

#define ALPHANUMERICS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static PyObject *to_hex(const unsigned char *data, Py_ssize_t size)
{
    PyObject *text = size > PY_SSIZE_T_MAX / 2 ? PyErr_NoMemory() : PyUnicode_New(size * 2, 127);
    if (text == NULL)
        return NULL;
    Py_UCS1 *out = PyUnicode_1BYTE_DATA(text);
    for (Py_ssize_t i = 0; i < size; i++) {
        *out++ = "0123456789abcdef"[data[i] >> 4];
        *out++ = "0123456789abcdef"[data[i] & 15];
    }
    return text;
}

static PyObject *to_radix64(const unsigned char *data, Py_ssize_t size, const char *alphabet,
                            bool padded)
{
    if (size > PY_SSIZE_T_MAX / 2)
        return PyErr_NoMemory();
    Py_ssize_t digits = size + (size + 2) / 3, length = padded ? (size + 2) / 3 * 4 : digits;
    PyObject *text = PyUnicode_New(length, 127);
    if (text == NULL)
        return NULL;
    Py_UCS1 *out = PyUnicode_1BYTE_DATA(text);
    for (Py_ssize_t i = 0; i < digits; i++) {
        Py_ssize_t at = i / 4 * 3 + i % 4 * 6 / 8;
        unsigned pair = data[at] << 8 | (at + 1 < size ? data[at + 1] : 0);
        out[i] = alphabet[pair >> (10 - i % 4 * 6 % 8) & 63];
    }
    memset(out + digits, '=', (size_t)(length - digits));
    return text;
}

static PyObject *to_base64(const unsigned char *data, Py_ssize_t size)
{
    return to_radix64(data, size, ALPHANUMERICS "+/", true);
}

static PyObject *to_base64url(const unsigned char *data, Py_ssize_t size)
{
    return to_radix64(data, size, ALPHANUMERICS "-_", false);
}

static PyObject *to_latin1(const unsigned char *data, Py_ssize_t size)
{
    return PyUnicode_DecodeLatin1((const char *)data, size, NULL);
}

static PyObject *from_hex(PyObject *text)
{
    return PyObject_CallMethod((PyObject *)&PyBytes_Type, "fromhex", "O", text);
}

/* As in Node, either alphabet will do, and padding is optional. */
static PyObject *from_base64(PyObject *text)
{
    PyObject *module = PyImport_ImportModule("base64");
    if (module == NULL)
        return NULL;
    PyObject *data =
        PyObject_CallMethod(module, "b64decode", "Ns", PyUnicode_FromFormat("%U==", text), "-_");
    Py_DECREF(module);
    return data;
}

static const pnl_crypto_encoding encodings[] = {
    {"hex", to_hex, from_hex},
    {"base64", to_base64, from_base64},
    {"base64url", to_base64url, from_base64},
    {"latin1", to_latin1, PyUnicode_AsLatin1String},
    {"binary", to_latin1, PyUnicode_AsLatin1String},
    {"utf8", NULL, PyUnicode_AsUTF8String},
    {"utf-8", NULL, PyUnicode_AsUTF8String},
    {"ascii", NULL, PyUnicode_AsASCIIString},
};

const pnl_crypto_encoding *pnl_crypto_find_encoding(PyObject *name, const char *argument,
                                                    bool for_output)
{
    if (!PyUnicode_Check(name)) {
        pnl_raise_type(argument, "a str", name);
        return NULL;
    }
    for (size_t i = 0; i < Py_ARRAY_LENGTH(encodings); i++) {
        if (PyUnicode_CompareWithASCIIString(name, encodings[i].name) == 0 &&
            (!for_output || encodings[i].to_text != NULL))
            return &encodings[i];
    }
    pnl_crypto_raise_value("ERR_UNKNOWN_ENCODING", argument,
                           for_output ? "'hex', 'base64', 'base64url' or 'latin1'"
                                      : "'utf8', 'ascii', 'hex', 'base64', 'base64url' or 'latin1'",
                           name);
    return NULL;
}
