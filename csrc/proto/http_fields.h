/* Field sections (RFC 9112 5), which are the same in a request, a response and trailers. */
#ifndef PNL_PROTO_HTTP_FIELDS_H
#define PNL_PROTO_HTTP_FIELDS_H

#include "proto/http_syntax.h"

typedef struct {
    pnl_http_span name;  /* in the case it was sent */
    pnl_http_span value; /* without surrounding whitespace */
} pnl_http_field;

/* Takes the next field off the front of `lines`: a head's `fields`, a body's joined trailer spans,
 * or a copy of either. Returns false when none is left. It stays in bounds on any input. */
bool pnl_http_field_next(pnl_http_span *lines, pnl_http_field *field);

/* What Node's `message.headers` does with a name that comes more than once. */
typedef enum {
    PNL_HTTP_REPEAT_JOIN_COMMA,     /* joined with ", " */
    PNL_HTTP_REPEAT_JOIN_SEMICOLON, /* cookie: joined with "; " */
    PNL_HTTP_REPEAT_LIST,           /* set-cookie: a list, even of one */
    PNL_HTTP_REPEAT_KEEP_FIRST,
} pnl_http_repeat;

pnl_http_repeat pnl_http_field_repeat_rule(pnl_http_span lower_name);

/* Where validation stands within a section (see http_field_scan.h). It starts zeroed. */
typedef struct {
    uint32_t line_size; /* bytes of the current line seen so far */
    uint32_t name_size; /* valid once the colon has been seen */
    uint8_t phase;
} pnl_http_field_scanner;

#endif
