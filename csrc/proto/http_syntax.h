/* The small pieces of RFC 9110's grammar that parsing and serialising share. */
#ifndef PNL_PROTO_HTTP_SYNTAX_H
#define PNL_PROTO_HTTP_SYNTAX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Borrowed bytes with no terminator. `data` is never NULL, even when `size` is 0. */
typedef struct {
    const char *data;
    size_t size;
} pnl_http_span;

#define PNL_HTTP_LITERAL(text) ((pnl_http_span){"" text, sizeof(text) - 1})

/* RFC 9110 5.6.2: a method or a field name. Empty text is not a token. */
bool pnl_http_is_token(pnl_http_span text);

/* What may stand in a request line as its target: visible ASCII but '#'. Empty text may not. */
bool pnl_http_is_target(pnl_http_span text);

/* RFC 9110 5.5: no control character but HTAB. Empty text and bytes past 0x7F are allowed. */
bool pnl_http_is_field_value(pnl_http_span text);

/* Compares without regard to ASCII case, whatever the locale. */
bool pnl_http_name_equals(pnl_http_span a, pnl_http_span b);

/* RFC 9110 5.6.1: takes the next non-empty element, trimmed, off the front of a comma list.
 * A comma inside a quoted string does not separate. Returns false when none is left. */
bool pnl_http_list_next(pnl_http_span *list, pnl_http_span *element);

/* Whether a whole element of the comma list equals `token`, in any case. */
bool pnl_http_list_contains(pnl_http_span list, pnl_http_span token);

/* RFC 9110 8.6: a Content-Length value, which is digits alone. False on overflow too. */
bool pnl_http_length_parse(pnl_http_span text, uint64_t *length);

#endif
