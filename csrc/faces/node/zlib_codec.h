/* One compression or decompression: zlib, plus gzip's members and the check for a cut-off input.
   It needs no GIL, and one thread uses it at a time. */
#ifndef PNL_ZLIB_CODEC_H
#define PNL_ZLIB_CODEC_H

#define ZLIB_CONST
#include <stdbool.h>
#include <zlib.h>

/* A zeroed codec with its settings filled in is ready: zlib's state is made on first use. */
typedef struct {
    bool compresses;
    int window_bits; /* as zlib takes it, so it also selects the format */
    int level, mem_level, strategy;
    const unsigned char *dictionary; /* borrowed, or NULL */
    unsigned dictionary_size;

    z_stream z;
    bool open, started, has_members;
    bool complete;   /* all the input so far makes whole compressed streams */
    bool has_excess; /* more input followed, and the format has no use for it */
    int status;      /* Z_OK, or the failure that `message` describes */
    const char *message;
} pnl_codec;

/* Converts from z.next_in to z.next_out, until the output is full, or the input is used up and
   `flush` is carried out, or it has excess. False on failure. */
bool pnl_codec_run(pnl_codec *codec, int flush);

/* Frees zlib's state. It may be called again. */
void pnl_codec_close(pnl_codec *codec);

#endif
