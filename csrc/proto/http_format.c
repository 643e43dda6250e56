#ifndef _POSIX_C_SOURCE
#define _POSIX_C_SOURCE 200809L /* gmtime_r */
#endif

#include "proto/http_format.h"

#include <string.h>

static inline void write_digits(char *out, size_t count, uint64_t value, unsigned base)
{
    for (; count > 0; value /= base)
        out[--count] = "0123456789abcdef"[value % base];
}

static inline size_t write_number(char *out, uint64_t value, unsigned base)
{
    size_t count = 1;
    for (uint64_t rest = value; rest >= base; rest /= base)
        count++;
    write_digits(out, count, value, base);
    return count;
}

size_t pnl_http_decimal_format(char *out, uint64_t value)
{
    return write_number(out, value, 10);
}

size_t pnl_http_hex_format(char *out, uint64_t value)
{
    return write_number(out, value, 16);
}

bool pnl_http_date_format(char out[PNL_HTTP_DATE_SIZE], time_t when)
{
    static const char days[] = "SunMonTueWedThuFriSat";
    static const char months[] = "JanFebMarAprMayJunJulAugSepOctNovDec";
    struct tm utc;
    if (gmtime_r(&when, &utc) == NULL || utc.tm_year < -1900 || utc.tm_year > 9999 - 1900)
        return false;
    memcpy(out, "Www, DD Mmm YYYY hh:mm:ss GMT", PNL_HTTP_DATE_SIZE);
    memcpy(out, days + 3 * utc.tm_wday, 3);
    write_digits(out + 5, 2, (uint64_t)utc.tm_mday, 10);
    memcpy(out + 8, months + 3 * utc.tm_mon, 3);
    write_digits(out + 12, 4, (uint64_t)(utc.tm_year + 1900), 10);
    write_digits(out + 17, 2, (uint64_t)utc.tm_hour, 10);
    write_digits(out + 20, 2, (uint64_t)utc.tm_min, 10);
    write_digits(out + 23, 2, (uint64_t)utc.tm_sec, 10);
    return true;
}

pnl_http_span pnl_http_status_reason(int status)
{
    /* clang-format off */
    switch (status) {
    case 100: return PNL_HTTP_LITERAL("Continue");
    case 101: return PNL_HTTP_LITERAL("Switching Protocols");
    case 102: return PNL_HTTP_LITERAL("Processing");
    case 103: return PNL_HTTP_LITERAL("Early Hints");
    case 200: return PNL_HTTP_LITERAL("OK");
    case 201: return PNL_HTTP_LITERAL("Created");
    case 202: return PNL_HTTP_LITERAL("Accepted");
    case 203: return PNL_HTTP_LITERAL("Non-Authoritative Information");
    case 204: return PNL_HTTP_LITERAL("No Content");
    case 205: return PNL_HTTP_LITERAL("Reset Content");
    case 206: return PNL_HTTP_LITERAL("Partial Content");
    case 207: return PNL_HTTP_LITERAL("Multi-Status");
    case 208: return PNL_HTTP_LITERAL("Already Reported");
    case 226: return PNL_HTTP_LITERAL("IM Used");
    case 300: return PNL_HTTP_LITERAL("Multiple Choices");
    case 301: return PNL_HTTP_LITERAL("Moved Permanently");
    case 302: return PNL_HTTP_LITERAL("Found");
    case 303: return PNL_HTTP_LITERAL("See Other");
    case 304: return PNL_HTTP_LITERAL("Not Modified");
    case 305: return PNL_HTTP_LITERAL("Use Proxy");
    case 307: return PNL_HTTP_LITERAL("Temporary Redirect");
    case 308: return PNL_HTTP_LITERAL("Permanent Redirect");
    case 400: return PNL_HTTP_LITERAL("Bad Request");
    case 401: return PNL_HTTP_LITERAL("Unauthorized");
    case 402: return PNL_HTTP_LITERAL("Payment Required");
    case 403: return PNL_HTTP_LITERAL("Forbidden");
    case 404: return PNL_HTTP_LITERAL("Not Found");
    case 405: return PNL_HTTP_LITERAL("Method Not Allowed");
    case 406: return PNL_HTTP_LITERAL("Not Acceptable");
    case 407: return PNL_HTTP_LITERAL("Proxy Authentication Required");
    case 408: return PNL_HTTP_LITERAL("Request Timeout");
    case 409: return PNL_HTTP_LITERAL("Conflict");
    case 410: return PNL_HTTP_LITERAL("Gone");
    case 411: return PNL_HTTP_LITERAL("Length Required");
    case 412: return PNL_HTTP_LITERAL("Precondition Failed");
    case 413: return PNL_HTTP_LITERAL("Payload Too Large");
    case 414: return PNL_HTTP_LITERAL("URI Too Long");
    case 415: return PNL_HTTP_LITERAL("Unsupported Media Type");
    case 416: return PNL_HTTP_LITERAL("Range Not Satisfiable");
    case 417: return PNL_HTTP_LITERAL("Expectation Failed");
    case 418: return PNL_HTTP_LITERAL("I'm a Teapot");
    case 421: return PNL_HTTP_LITERAL("Misdirected Request");
    case 422: return PNL_HTTP_LITERAL("Unprocessable Entity");
    case 423: return PNL_HTTP_LITERAL("Locked");
    case 424: return PNL_HTTP_LITERAL("Failed Dependency");
    case 425: return PNL_HTTP_LITERAL("Too Early");
    case 426: return PNL_HTTP_LITERAL("Upgrade Required");
    case 428: return PNL_HTTP_LITERAL("Precondition Required");
    case 429: return PNL_HTTP_LITERAL("Too Many Requests");
    case 431: return PNL_HTTP_LITERAL("Request Header Fields Too Large");
    case 451: return PNL_HTTP_LITERAL("Unavailable For Legal Reasons");
    case 500: return PNL_HTTP_LITERAL("Internal Server Error");
    case 501: return PNL_HTTP_LITERAL("Not Implemented");
    case 502: return PNL_HTTP_LITERAL("Bad Gateway");
    case 503: return PNL_HTTP_LITERAL("Service Unavailable");
    case 504: return PNL_HTTP_LITERAL("Gateway Timeout");
    case 505: return PNL_HTTP_LITERAL("HTTP Version Not Supported");
    case 506: return PNL_HTTP_LITERAL("Variant Also Negotiates");
    case 507: return PNL_HTTP_LITERAL("Insufficient Storage");
    case 508: return PNL_HTTP_LITERAL("Loop Detected");
    case 509: return PNL_HTTP_LITERAL("Bandwidth Limit Exceeded");
    case 510: return PNL_HTTP_LITERAL("Not Extended");
    case 511: return PNL_HTTP_LITERAL("Network Authentication Required");
    default: return PNL_HTTP_LITERAL("");
    }
    /* clang-format on */
}
