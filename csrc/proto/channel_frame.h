/* The framing of the channel between a parent and its child.

   A frame is one byte for its kind, the payload's size in four bytes, most significant first, and
   the payload. */
#ifndef PNL_PROTO_CHANNEL_FRAME_H
#define PNL_PROTO_CHANNEL_FRAME_H

#include <stdint.h>

#define PNL_FRAME_HEAD_SIZE 5
#define PNL_FRAME_MAX_PAYLOAD (256 * 1024 * 1024)

/* UTF-8 has no such bytes, so text that is written to the channel by mistake is refused. */
enum { PNL_FRAME_MESSAGE = 0xF8 };

/* What may be added to that. Text is ASCII, and arrives as a str. */
enum { PNL_FRAME_INTERNAL = 1, PNL_FRAME_TEXT = 2 };

typedef uint8_t pnl_frame_kind;

typedef enum {
    PNL_FRAME_OK,
    PNL_FRAME_INCOMPLETE,
    PNL_FRAME_BAD_KIND,
    PNL_FRAME_TOO_LARGE,
} pnl_frame_result;

/* Zeroed, it expects the start of a head. */
typedef struct {
    pnl_frame_kind kind;
    uint32_t size;
    unsigned seen;
} pnl_frame_head;

/* Takes bytes of a head from the input, and advances that. After PNL_FRAME_OK, `kind` and `size`
   stand until the next call, which starts another head. */
pnl_frame_result pnl_frame_head_read(pnl_frame_head *head, const char **input, const char *end);

/* Writes PNL_FRAME_HEAD_SIZE bytes. */
void pnl_frame_head_write(char *output, pnl_frame_kind kind, uint32_t size);

#endif
