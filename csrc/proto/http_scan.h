/* Private to proto/: the per-byte loops, inline because a call costs as much as a short scan.
 * Each pnl_http_skip_* returns the first byte outside its class, or `end`, which is never read. */
#ifndef PNL_PROTO_HTTP_SCAN_H
#define PNL_PROTO_HTTP_SCAN_H

#include "proto/http_syntax.h"

enum {
    PNL_HTTP_CLASS_TOKEN = 1,  /* tchar, RFC 9110 5.6.2 */
    PNL_HTTP_CLASS_TARGET = 2, /* visible ASCII but '#' */
    PNL_HTTP_CLASS_HOST = 4,   /* unreserved and sub-delims, RFC 3986 3.2.2 */
};

extern const uint8_t pnl_http_byte_classes[256];

static inline bool pnl_http_byte_is(char byte, unsigned class)
{
    return pnl_http_byte_classes[(uint8_t)byte] & class;
}

static inline bool pnl_http_is_blank(char byte)
{
    return byte == ' ' || byte == '\t';
}

static inline bool pnl_http_is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool pnl_http_is_value_byte(char byte)
{
    return ((uint8_t)byte >= ' ' && byte != 0x7F) || byte == '\t';
}

static inline char pnl_http_lower(char byte)
{
    return byte >= 'A' && byte <= 'Z' ? (char)(byte | 0x20) : byte;
}

/* Returns -1 for a byte that is not a hexadecimal digit. */
static inline int pnl_http_hex_value(char byte)
{
    if (pnl_http_is_digit(byte))
        return byte - '0';
    byte = pnl_http_lower(byte);
    return byte >= 'a' && byte <= 'f' ? byte - 'a' + 10 : -1;
}

static inline pnl_http_span pnl_http_span_between(const char *start, const char *end)
{
    return (pnl_http_span){start, (size_t)(end - start)};
}

static inline pnl_http_span pnl_http_span_trimmed(const char *start, const char *end)
{
    while (start < end && pnl_http_is_blank(*start))
        start++;
    while (start < end && pnl_http_is_blank(end[-1]))
        end--;
    return pnl_http_span_between(start, end);
}

static inline const char *pnl_http_skip_class(const char *at, const char *end, unsigned class)
{
    /* Unrolled so that one bounds check serves four bytes. */
    for (; end - at >= 4; at += 4) {
        if (!pnl_http_byte_is(at[0], class))
            return at;
        if (!pnl_http_byte_is(at[1], class))
            return at + 1;
        if (!pnl_http_byte_is(at[2], class))
            return at + 2;
        if (!pnl_http_byte_is(at[3], class))
            return at + 3;
    }
    while (at < end && pnl_http_byte_is(*at, class))
        at++;
    return at;
}

/* The first byte is the lowest on any machine. Compilers make this a single load. */
static inline uint64_t pnl_http_word_load(const char *at)
{
    const uint8_t *b = (const uint8_t *)at;
    return (uint64_t)b[0] | (uint64_t)b[1] << 8 | (uint64_t)b[2] << 16 | (uint64_t)b[3] << 24 |
           (uint64_t)b[4] << 32 | (uint64_t)b[5] << 40 | (uint64_t)b[6] << 48 |
           (uint64_t)b[7] << 56;
}

/* Sets the top bit of exactly those bytes that are below 0x20 or equal 0x7F. Adding 1 modulo 128
 * moves them to 0..0x20, the only values that adding 0x5F does not carry into the top bit. */
static inline uint64_t pnl_http_word_controls(uint64_t word)
{
    const uint64_t each = UINT64_MAX / 0xFF;
    uint64_t rotated = ((word & each * 0x7F) + each) & each * 0x7F;
    return ~((rotated + each * 0x5F) | word) & each * 0x80;
}

static inline const char *pnl_http_skip_value(const char *at, const char *end)
{
    while (end - at >= 8) {
        uint64_t controls = pnl_http_word_controls(pnl_http_word_load(at));
        if (controls == 0) {
            at += 8;
            continue;
        }
        at += __builtin_ctzll(controls) / 8;
        if (*at != '\t')
            return at;
        at++;
    }
    while (at < end && pnl_http_is_value_byte(*at))
        at++;
    return at;
}

#endif
