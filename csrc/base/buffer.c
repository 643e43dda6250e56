#include "base/buffer.h"

#include "base/errors.h"
#include "proto/huge_pages.h"

int pnl_buffer_grow(pnl_buffer *buffer, size_t extra)
{
    /* The first size is the largest that Python's small-object allocator serves. */
    size_t capacity = Py_MAX(Py_MAX(buffer->capacity * 2, 512), buffer->size + extra + 1);
    char *data = PyMem_Realloc(buffer->data, capacity);
    if (data == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return 0;
}

void pnl_buffer_free(pnl_buffer *buffer)
{
    if (buffer->data != NULL)
        PyMem_Free(buffer->data);
    *buffer = (pnl_buffer){0};
}

PyObject *pnl_bytes_to_fill(size_t size)
{
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (bytes != NULL)
        pnl_prefer_huge_pages(PyBytes_AS_STRING(bytes), size);
    return bytes;
}

PyObject *pnl_bytes_from(PyObject *value, const char *argument)
{
    if (PyBytes_CheckExact(value))
        return Py_NewRef(value);
    if (PyUnicode_Check(value))
        return PyUnicode_AsUTF8String(value);
    if (PyObject_CheckBuffer(value))
        return PyBytes_FromObject(value);
    pnl_raise_type(argument, "a str or a bytes-like object", value);
    return NULL;
}
