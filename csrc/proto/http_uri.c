#include "proto/http_uri.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "proto/http_scan.h"

/* These return `at` itself when no host starts there (RFC 3986 3.2.2). */

static const char *skip_ip_literal(const char *at, const char *end)
{
    char text[INET6_ADDRSTRLEN];
    struct in6_addr address;
    size_t size = 0;
    const char *next = at + 1;
    while (next < end && size < sizeof text - 1 &&
           (*next == ':' || *next == '.' || pnl_http_hex_value(*next) >= 0))
        text[size++] = *next++;
    text[size] = '\0';
    return next < end && *next == ']' && inet_pton(AF_INET6, text, &address) == 1 ? next + 1 : at;
}

static const char *skip_registered_name(const char *at, const char *end)
{
    for (;; at += 3) {
        at = pnl_http_skip_class(at, end, PNL_HTTP_CLASS_HOST);
        if (end - at < 3 || *at != '%' || pnl_http_hex_value(at[1]) < 0 ||
            pnl_http_hex_value(at[2]) < 0)
            return at;
    }
}

static const char *skip_host(const char *at, const char *end)
{
    return at < end && *at == '[' ? skip_ip_literal(at, end) : skip_registered_name(at, end);
}

static bool is_authority(pnl_http_span text, bool needs_port)
{
    const char *end = text.data + text.size;
    const char *at = skip_host(text.data, end);
    if (at == text.data || (at < end && *at++ != ':'))
        return false;
    if (at == end)
        return !needs_port;
    unsigned port = 0;
    for (; at < end && pnl_http_is_digit(*at) && port <= UINT16_MAX; at++)
        port = port * 10 + (unsigned)(*at - '0');
    return at == end && port <= UINT16_MAX;
}

bool pnl_http_is_host(pnl_http_span text)
{
    return is_authority(text, false);
}

bool pnl_http_is_authority_form(pnl_http_span target)
{
    return is_authority(target, true);
}

/* RFC 3986 3.1 */
static bool is_scheme_byte(char byte, bool first)
{
    byte = pnl_http_lower(byte);
    if (byte >= 'a' && byte <= 'z')
        return true;
    return !first && (pnl_http_is_digit(byte) || byte == '+' || byte == '-' || byte == '.');
}

bool pnl_http_is_absolute_form(pnl_http_span target)
{
    const char *at = target.data, *end = at + target.size;
    while (at < end && is_scheme_byte(*at, at == target.data))
        at++;
    if (at == target.data || end - at < 3 || memcmp(at, "://", 3) != 0)
        return false;
    const char *authority = at += 3;
    while (at < end && *at != '/' && *at != '?')
        at++;
    return pnl_http_is_host(pnl_http_span_between(authority, at));
}
