/* A request's head means the same however it is cut into reads, and can be read only one way. */
#include "proto/http_request.h"

#include "fuzz_http.h"

static void check_accepted(const pnl_http_request *request, const char *bytes)
{
    const char *start = request->method_name.data;
    check_head((pnl_http_span){start, (size_t)(bytes + request->size - start)});
    assert(pnl_http_is_token(request->method_name) && pnl_http_is_target(request->target));
    field_tally tally = read_fields(request->fields);
    assert(tally.hosts == 1 || (tally.hosts == 0 && request->minor_version == 0));
    check_framing(tally, request->framing, request->content_length);
}

static void check_same(const pnl_http_request *a, const pnl_http_request *b)
{
    assert(a->size == b->size && a->method == b->method && a->minor_version == b->minor_version);
    assert(spans_equal(a->method_name, b->method_name) && spans_equal(a->target, b->target));
    assert(spans_equal(a->fields, b->fields));
    assert(a->framing == b->framing && a->content_length == b->content_length);
    assert(a->expect == b->expect && a->keep_alive == b->keep_alive && a->upgrade == b->upgrade);
}

void fuzz(fuzz_input input)
{
    uint32_t limit = size_limit(input);
    pnl_http_request whole, cut;
    pnl_http_result expected =
        pnl_http_request_parse(&(pnl_http_request_parser){0}, input.bytes, limit, &whole);
    if (expected == PNL_HTTP_OK) {
        assert(whole.size <= limit && whole.size <= input.bytes.size);
        check_accepted(&whole, input.bytes.data);
    } else if (expected == PNL_HTTP_INCOMPLETE) {
        assert(input.bytes.size < limit);
    } else {
        check_refusal(expected);
    }

    pnl_http_request_parser parser = {0};
    pnl_http_result result = PNL_HTTP_INCOMPLETE;
    for (size_t size = 0; result == PNL_HTTP_INCOMPLETE && size < input.bytes.size;) {
        size += next_read(&input, input.bytes.size - size);
        char *moved = exact_copy(input.bytes.data, size);
        result = pnl_http_request_parse(&parser, (pnl_http_span){moved, size}, limit, &cut);
        assert(result == expected || result == PNL_HTTP_INCOMPLETE);
        if (result == PNL_HTTP_OK)
            check_same(&whole, &cut);
        free(moved);
    }
    assert(result == expected);
}
