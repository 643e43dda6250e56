/* A growable run of bytes, and the conversion of what users pass as data. */
#ifndef PNL_BUFFER_H
#define PNL_BUFFER_H

#include "base/compat.h"

/* A zeroed buffer is empty and owns no memory. */
typedef struct {
    char *data;
    size_t size, capacity;
} pnl_buffer;

int pnl_buffer_grow(pnl_buffer *buffer, size_t extra);
void pnl_buffer_free(pnl_buffer *buffer);

/* Makes room for `extra` bytes and returns their place, or NULL with MemoryError set. */
static inline char *pnl_buffer_reserve(pnl_buffer *buffer, size_t extra)
{
    if (extra >= buffer->capacity - buffer->size && pnl_buffer_grow(buffer, extra) < 0)
        return NULL;
    return buffer->data + buffer->size;
}

static inline int pnl_buffer_append(pnl_buffer *buffer, const char *data, size_t size)
{
    char *end = pnl_buffer_reserve(buffer, size);
    if (end == NULL)
        return -1;
    memcpy(end, data, size);
    buffer->size += size;
    return 0;
}

#define PNL_BUFFER_APPEND_LITERAL(buffer, text) pnl_buffer_append(buffer, text, sizeof(text) - 1)

/* Whether `value` is bytes or a str of ASCII: an unchanging run of bytes, to be used in place. */
static inline bool pnl_is_octets(PyObject *value)
{
    return PyBytes_CheckExact(value) ||
           (PyUnicode_CheckExact(value) && PyUnicode_IS_COMPACT_ASCII(value));
}

static inline char *pnl_octets_data(PyObject *octets)
{
    return PyBytes_Check(octets) ? PyBytes_AS_STRING(octets) : PyUnicode_DATA(octets);
}

static inline size_t pnl_octets_size(PyObject *octets)
{
    return (size_t)(PyBytes_Check(octets) ? PyBytes_GET_SIZE(octets)
                                          : PyUnicode_GET_LENGTH(octets));
}

/* New bytes, all of which the caller is about to fill. */
PyObject *pnl_bytes_to_fill(size_t size);

/* `value` as bytes: a str as UTF-8, any other buffer copied, so that the caller may go on to change
   it. Anything else is a TypeError that names `argument`. */
PyObject *pnl_bytes_from(PyObject *value, const char *argument);

#endif
