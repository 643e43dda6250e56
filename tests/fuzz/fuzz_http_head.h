/* A head means the same however it is cut into reads, and can be read only one way.
 * The target names the types `head` and `head_parser` first, and defines what is declared here. */
#ifndef PNL_FUZZ_HTTP_HEAD_H
#define PNL_FUZZ_HTTP_HEAD_H

#include "fuzz_http.h"

static pnl_http_result parse(head_parser *parser, pnl_http_span bytes, fuzz_input input, head *out);
static void check_accepted(const head *accepted, fuzz_input input);
static void check_same(const head *a, const head *b);

void fuzz(fuzz_input input)
{
    uint32_t limit = size_limit(input);
    head whole, cut;
    pnl_http_result expected = parse(&(head_parser){0}, input.bytes, input, &whole);
    if (expected == PNL_HTTP_OK) {
        assert(whole.size <= limit && whole.size <= input.bytes.size);
        check_accepted(&whole, input);
    } else if (expected == PNL_HTTP_INCOMPLETE) {
        assert(input.bytes.size < limit);
    } else {
        check_refusal(expected);
    }

    head_parser parser = {0};
    pnl_http_result result = PNL_HTTP_INCOMPLETE;
    for (size_t size = 0; result == PNL_HTTP_INCOMPLETE && size < input.bytes.size;) {
        size += next_read(&input, input.bytes.size - size);
        char *moved = exact_copy(input.bytes.data, size);
        result = parse(&parser, (pnl_http_span){moved, size}, input, &cut);
        assert(result == expected || result == PNL_HTTP_INCOMPLETE);
        if (result == PNL_HTTP_OK)
            check_same(&whole, &cut);
        free(moved);
    }
    assert(result == expected);
}

#endif
