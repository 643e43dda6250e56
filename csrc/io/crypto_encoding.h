/* Node's names for the ways in which a str stands for bytes. */
#ifndef PNL_CRYPTO_ENCODING_H
#define PNL_CRYPTO_ENCODING_H

#include "base/compat.h"

typedef struct {
    const char *name;
    PyObject *(*to_text)(const unsigned char *data, Py_ssize_t size);
    PyObject *(*to_bytes)(PyObject *text);
} pnl_crypto_encoding;

/* NULL with an exception set. UTF-8 cannot stand for all bytes, so it is not `for_output`. */
const pnl_crypto_encoding *pnl_crypto_find_encoding(PyObject *name, const char *argument,
                                                    bool for_output);

#endif
