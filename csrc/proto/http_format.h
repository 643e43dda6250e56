/* The parts of a message that are computed when it is written. None writes a terminator. */
#ifndef PNL_PROTO_HTTP_FORMAT_H
#define PNL_PROTO_HTTP_FORMAT_H

#include <time.h>

#include "proto/http_syntax.h"

#define PNL_HTTP_DECIMAL_MAX 20
#define PNL_HTTP_DATE_SIZE 29

/* Each writes only the digits, at most PNL_HTTP_DECIMAL_MAX of them, and returns their count. */
size_t pnl_http_decimal_format(char *out, uint64_t value);
size_t pnl_http_hex_format(char *out, uint64_t value);

/* RFC 9110 5.6.7: "Sun, 06 Nov 1994 08:49:37 GMT". False outside the years 0 to 9999. */
bool pnl_http_date_format(char out[PNL_HTTP_DATE_SIZE], time_t when);

/* The phrase in Node's STATUS_CODES, also a C string; empty for a status that has none. */
pnl_http_span pnl_http_status_reason(int status);

#endif
