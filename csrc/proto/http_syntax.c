#include "proto/http_syntax.h"

#include "proto/http_scan.h"

/* Sums of PNL_HTTP_CLASS_*. Controls and bytes past ASCII are in no class. */
/* clang-format off */
const uint8_t pnl_http_byte_classes[256] = {
    /*       SP !  "  #  $  %  &  '  (  )  *  +  ,  -  .  / */
    [0x20] = 0, 7, 2, 1, 7, 3, 7, 7, 6, 6, 7, 7, 6, 7, 7, 2,
    /*       0  1  2  3  4  5  6  7  8  9  :  ;  <  =  >  ? */
    [0x30] = 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 2, 6, 2, 6, 2, 2,
    /*       @  A  B  C  D  E  F  G  H  I  J  K  L  M  N  O */
    [0x40] = 2, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7,
    /*       P  Q  R  S  T  U  V  W  X  Y  Z  [  \  ]  ^  _ */
    [0x50] = 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 2, 2, 2, 3, 7,
    /*       `  a  b  c  d  e  f  g  h  i  j  k  l  m  n  o */
    [0x60] = 3, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7,
    /*       p  q  r  s  t  u  v  w  x  y  z  {  |  }  ~  DEL */
    [0x70] = 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 7, 2, 3, 2, 7, 0,
};
/* clang-format on */

bool pnl_http_is_token(pnl_http_span text)
{
    const char *end = text.data + text.size;
    return text.size > 0 && pnl_http_skip_class(text.data, end, PNL_HTTP_CLASS_TOKEN) == end;
}

bool pnl_http_is_target(pnl_http_span text)
{
    const char *end = text.data + text.size;
    return text.size > 0 && pnl_http_skip_class(text.data, end, PNL_HTTP_CLASS_TARGET) == end;
}

bool pnl_http_is_field_value(pnl_http_span text)
{
    const char *end = text.data + text.size;
    return pnl_http_skip_value(text.data, end) == end;
}

bool pnl_http_name_equals(pnl_http_span a, pnl_http_span b)
{
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++) {
        if (a.data[i] != b.data[i] && pnl_http_lower(a.data[i]) != pnl_http_lower(b.data[i]))
            return false;
    }
    return true;
}

static const char *find_element_end(const char *at, const char *end)
{
    bool quoted = false;
    for (; at < end && (quoted || *at != ','); at++) {
        if (*at == '"')
            quoted = !quoted;
        else if (quoted && *at == '\\' && end - at > 1)
            at++;
    }
    return at;
}

bool pnl_http_list_next(pnl_http_span *list, pnl_http_span *element)
{
    const char *at = list->data, *end = at + list->size;
    while (at < end && (*at == ',' || pnl_http_is_blank(*at)))
        at++;
    if (at == end)
        return false;
    const char *element_end = find_element_end(at, end);
    *element = pnl_http_span_trimmed(at, element_end);
    *list = pnl_http_span_between(element_end, end);
    return true;
}

bool pnl_http_list_contains(pnl_http_span list, pnl_http_span token)
{
    pnl_http_span element;
    while (pnl_http_list_next(&list, &element)) {
        if (pnl_http_name_equals(element, token))
            return true;
    }
    return false;
}

bool pnl_http_length_parse(pnl_http_span text, uint64_t *length)
{
    if (text.size == 0)
        return false;
    uint64_t value = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = (unsigned)(text.data[i] - '0');
        if (digit > 9 || value > (UINT64_MAX - digit) / 10)
            return false;
        value = value * 10 + digit;
    }
    *length = value;
    return true;
}
