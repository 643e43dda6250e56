#include "proto/channel_frame.h"

pnl_frame_result pnl_frame_head_read(pnl_frame_head *head, const char **input, const char *end)
{
    while (*input < end) {
        unsigned char byte = (unsigned char)*(*input)++;
        if (head->seen > 0)
            head->size = head->size << 8 | byte;
        else if ((byte & ~(PNL_FRAME_INTERNAL | PNL_FRAME_TEXT)) == PNL_FRAME_MESSAGE)
            *head = (pnl_frame_head){.kind = byte};
        else
            return PNL_FRAME_BAD_KIND;
        if (++head->seen == PNL_FRAME_HEAD_SIZE) {
            head->seen = 0;
            return head->size > PNL_FRAME_MAX_PAYLOAD ? PNL_FRAME_TOO_LARGE : PNL_FRAME_OK;
        }
    }
    return PNL_FRAME_INCOMPLETE;
}

void pnl_frame_head_write(char *output, pnl_frame_kind kind, uint32_t size)
{
    output[0] = (char)kind;
    for (int i = PNL_FRAME_HEAD_SIZE - 1; i > 0; i--, size >>= 8)
        output[i] = (char)(size & 0xFF);
}
