/* The messages of a cluster, a child or a worker: each accepted head is one that we would write. */
#include "fuzz.h"
#include "proto/channel_frame.h"

static pnl_frame_result read_head(fuzz_input *input, pnl_frame_head *head, size_t *consumed)
{
    pnl_frame_result result = PNL_FRAME_INCOMPLETE;
    while (result == PNL_FRAME_INCOMPLETE && *consumed < input->bytes.size) {
        size_t size = next_read(input, input->bytes.size - *consumed);
        char *read = exact_copy(input->bytes.data + *consumed, size);
        const char *at = read;
        result = pnl_frame_head_read(head, &at, read + size);
        assert(result != PNL_FRAME_INCOMPLETE || at == read + size);
        *consumed += (size_t)(at - read);
        free(read);
    }
    return result;
}

void fuzz(fuzz_input input)
{
    pnl_frame_head head = {0};
    for (size_t consumed = 0; consumed < input.bytes.size; consumed += head.size) {
        pnl_http_span sent = {input.bytes.data + consumed, 0};
        pnl_frame_result result = read_head(&input, &head, &consumed);
        sent.size = (size_t)(input.bytes.data + consumed - sent.data);
        uint8_t kind = (uint8_t)sent.data[0];
        assert((result == PNL_FRAME_BAD_KIND) == (kind < 0xF8 || kind > 0xFB));
        if (result == PNL_FRAME_BAD_KIND || result == PNL_FRAME_INCOMPLETE) {
            assert(sent.size < PNL_FRAME_HEAD_SIZE);
            return;
        }
        assert((result == PNL_FRAME_OK) == (head.size <= PNL_FRAME_MAX_PAYLOAD));
        char written[PNL_FRAME_HEAD_SIZE];
        pnl_frame_head_write(written, head.kind, head.size);
        assert(spans_equal(sent, (pnl_http_span){written, sizeof(written)}));
    }
}
