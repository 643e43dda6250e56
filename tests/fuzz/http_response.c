/* A response's head means the same however it is cut into reads, and can be read only one way. */
#include "proto/http_response.h"

#include "fuzz_http.h"

static void check_accepted(const pnl_http_response *response, const char *bytes,
                           pnl_http_method method)
{
    check_head((pnl_http_span){bytes, response->size});
    int status = response->status;
    assert(status >= 100 && status == atoi(bytes + strlen("HTTP/1.1")));
    assert(pnl_http_is_field_value(response->reason) && response->idle_seconds >= -1);
    field_tally tally = read_fields(response->fields);
    if (response->tunnel || response->framing == PNL_HTTP_FRAMING_CLOSE)
        assert(!response->keep_alive);
    if (response->tunnel || status < 200 || status == 204 || status == 304 ||
        method == PNL_HTTP_HEAD) {
        assert(response->framing == PNL_HTTP_FRAMING_NONE);
        return;
    }
    check_framing(tally, response->framing, response->content_length);
    assert((response->framing == PNL_HTTP_FRAMING_CLOSE) == (tally.lengths + tally.codings == 0));
}

static void check_same(const pnl_http_response *a, const pnl_http_response *b)
{
    assert(a->size == b->size && a->status == b->status && a->minor_version == b->minor_version);
    assert(spans_equal(a->reason, b->reason) && spans_equal(a->fields, b->fields));
    assert(a->framing == b->framing && a->content_length == b->content_length);
    assert(a->keep_alive == b->keep_alive && a->idle_seconds == b->idle_seconds);
    assert(a->interim == b->interim && a->tunnel == b->tunnel);
}

void fuzz(fuzz_input input)
{
    uint32_t limit = size_limit(input);
    pnl_http_method method = input.options / 2 % (PNL_HTTP_OTHER_METHOD + 1);
    pnl_http_response whole, cut;
    pnl_http_result expected =
        pnl_http_response_parse(&(pnl_http_response_parser){0}, input.bytes, limit, method, &whole);
    if (expected == PNL_HTTP_OK) {
        assert(whole.size <= limit && whole.size <= input.bytes.size);
        check_accepted(&whole, input.bytes.data, method);
    } else if (expected == PNL_HTTP_INCOMPLETE) {
        assert(input.bytes.size < limit);
    } else {
        check_refusal(expected);
    }

    pnl_http_response_parser parser = {0};
    pnl_http_result result = PNL_HTTP_INCOMPLETE;
    for (size_t size = 0; result == PNL_HTTP_INCOMPLETE && size < input.bytes.size;) {
        size += next_read(&input, input.bytes.size - size);
        char *moved = exact_copy(input.bytes.data, size);
        result =
            pnl_http_response_parse(&parser, (pnl_http_span){moved, size}, limit, method, &cut);
        assert(result == expected || result == PNL_HTTP_INCOMPLETE);
        if (result == PNL_HTTP_OK)
            check_same(&whole, &cut);
        free(moved);
    }
    assert(result == expected);
}
