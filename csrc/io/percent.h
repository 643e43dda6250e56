/* Percent-decoding, for paths, queries, forms and cookies. */
#ifndef PNL_PERCENT_H
#define PNL_PERCENT_H

#include "base/compat.h"
#include "proto/http_syntax.h"

enum {
    PNL_PERCENT_PLUS = 1,   /* "+" is a space */
    PNL_PERCENT_LATIN1 = 2, /* the bytes are Latin-1, and not UTF-8 */
    PNL_PERCENT_STRICT = 4, /* a broken escape, or what is not UTF-8, is a ValueError */
};

/* A new str. Unless it is strict, a broken escape stays, and what is not UTF-8 is replaced. */
PyObject *pnl_percent_decode(pnl_http_span text, unsigned flags);

#endif
