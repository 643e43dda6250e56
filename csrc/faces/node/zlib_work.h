/* What zlib's streams and its one-shot calls share: input that waits for a codec, and the trip to
   the pool that turns it into output. */
#ifndef PNL_ZLIB_WORK_H
#define PNL_ZLIB_WORK_H

#include "core/job.h"
#include "faces/node/zlib_codec.h"

/* A zeroed one is empty. While a trip is under way, only the pool's thread touches it. */
typedef struct {
    pnl_codec codec;
    PyObject *dictionary;
    pnl_ring input;
    size_t pieces_done, offset; /* how far into `input` the codec is */
    uint64_t consumed;          /* bytes of input, in all */
    unsigned char *output;
    size_t output_size, output_capacity;
} pnl_zlib_work;

int pnl_zlib_setup(PyObject *module, pnl_state *state);
int pnl_zlib_stream_setup(PyObject *module, pnl_state *state);

/* `settings` is the tuple that pynodeloop.zlib makes, and has checked. */
int pnl_zlib_work_init(pnl_zlib_work *work, PyObject *settings);
void pnl_zlib_work_clear(pnl_zlib_work *work);

/* Queues `chunk`, which is bytes or NULL, and then `flush`. */
int pnl_zlib_work_add(pnl_zlib_work *work, PyObject *chunk, int flush);

/* For a job's step: runs until the input is used up, or there are `limit` bytes of output. */
void pnl_zlib_work_run(pnl_zlib_work *work, size_t limit, const atomic_bool *cancelled);

/* Drops the input that has been used, and takes the output as bytes. */
PyObject *pnl_zlib_work_collect(pnl_zlib_work *work);

/* Raises the codec's failure. Returns -1. */
int pnl_zlib_work_raise(const pnl_zlib_work *work);

#endif
