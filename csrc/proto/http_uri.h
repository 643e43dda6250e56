/* Request targets and Host values (RFC 9112 3.2). */
#ifndef PNL_PROTO_HTTP_URI_H
#define PNL_PROTO_HTTP_URI_H

#include "proto/http_syntax.h"

/* RFC 9110 7.2: a non-empty host with an optional port. */
bool pnl_http_is_host(pnl_http_span text);

/* RFC 9112 3.2.3: a host and a port, which CONNECT cannot omit (RFC 9110 9.3.6). */
bool pnl_http_is_authority_form(pnl_http_span target);

/* RFC 9112 3.2.2: "scheme://host[:port]", then a path or query, whose bytes are not checked here.
 * An empty host and user information are refused (RFC 9110 4.2.1, 4.2.4). */
bool pnl_http_is_absolute_form(pnl_http_span target);

#endif
