#include "faces/node/zlib_codec.h"

#include <stddef.h>

/* No zlib stream starts with this byte, so it tells the two formats apart. */
#define GZIP_FIRST_BYTE 0x1f

static bool fail(pnl_codec *codec, int status, const char *message)
{
    codec->status = status;
    codec->message = message ? message : zError(status);
    return false;
}

static bool check(pnl_codec *codec, int status)
{
    /* Z_BUF_ERROR only says that there was nothing to do. */
    if (status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR)
        return true;
    return fail(codec, status, codec->z.msg);
}

static bool open_codec(pnl_codec *codec)
{
    z_stream *z = &codec->z;
    int status = codec->compresses ? deflateInit2(z, codec->level, Z_DEFLATED, codec->window_bits,
                                                  codec->mem_level, codec->strategy)
                                   : inflateInit2(z, codec->window_bits);
    codec->open = status == Z_OK;
    if (codec->open && codec->dictionary != NULL && codec->compresses)
        status = deflateSetDictionary(z, codec->dictionary, codec->dictionary_size);
    else if (codec->open && codec->dictionary != NULL && codec->window_bits < 0)
        status = inflateSetDictionary(z, codec->dictionary, codec->dictionary_size);
    return check(codec, status);
}

static bool run_deflate(pnl_codec *codec, int flush)
{
    if (codec->complete)
        return codec->z.avail_in == 0 || fail(codec, Z_STREAM_ERROR, "write after Z_FINISH");
    int status = deflate(&codec->z, flush);
    codec->complete = status == Z_STREAM_END;
    return check(codec, status);
}

static bool supply_dictionary(pnl_codec *codec)
{
    if (codec->dictionary == NULL)
        return fail(codec, Z_NEED_DICT, "Missing dictionary");
    return inflateSetDictionary(&codec->z, codec->dictionary, codec->dictionary_size) == Z_OK ||
           fail(codec, Z_NEED_DICT, "Bad dictionary");
}

/* After a complete stream: whether another member starts. Zeros between members are padding. */
static bool find_member(pnl_codec *codec)
{
    z_stream *z = &codec->z;
    if (!codec->has_members) {
        codec->has_excess |= z->avail_in > 0;
        return false;
    }
    for (; z->avail_in > 0 && *z->next_in == 0; z->avail_in--)
        z->next_in++;
    return z->avail_in > 0;
}

static bool run_inflate(pnl_codec *codec, int flush)
{
    z_stream *z = &codec->z;
    if (!codec->started && z->avail_in > 0) {
        codec->started = true;
        codec->has_members = codec->window_bits > MAX_WBITS && *z->next_in == GZIP_FIRST_BYTE;
    }
    for (;;) {
        if (codec->complete && !find_member(codec))
            return true;
        if (codec->complete && !check(codec, inflateReset(z)))
            return false;
        int status = inflate(z, Z_NO_FLUSH);
        codec->complete = status == Z_STREAM_END;
        if (!(status == Z_NEED_DICT ? supply_dictionary(codec) : check(codec, status)))
            return false;
        if (status != Z_NEED_DICT && !codec->complete)
            break;
    }
    return flush != Z_FINISH || z->avail_out == 0 ||
           fail(codec, Z_BUF_ERROR, "unexpected end of file");
}

bool pnl_codec_run(pnl_codec *codec, int flush)
{
    if (!codec->open && !open_codec(codec))
        return false;
    return codec->compresses ? run_deflate(codec, flush) : run_inflate(codec, flush);
}

void pnl_codec_close(pnl_codec *codec)
{
    if (codec->open)
        (codec->compresses ? deflateEnd : inflateEnd)(&codec->z);
    codec->open = false;
}
