/* What the fuzz targets share. An input is two bytes of settings, and then what a peer sent. */
#ifndef PNL_FUZZ_H
#define PNL_FUZZ_H

#undef NDEBUG
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "proto/http_syntax.h"

typedef struct {
    uint8_t cutting; /* how the bytes are cut into reads; it changes with each */
    uint8_t options; /* the target's own */
    pnl_http_span bytes;
} fuzz_input;

/* Each target defines this. */
void fuzz(fuzz_input input);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size >= 2)
        fuzz((fuzz_input){data[0], data[1], {(const char *)data + 2, size - 2}});
    return 0;
}

/* The size of the next read, of `left` bytes: often a byte or two, and sometimes hundreds. */
static inline size_t next_read(fuzz_input *input, size_t left)
{
    input->cutting = (uint8_t)(input->cutting * 141 + 3);
    size_t size = 1 + (input->cutting >> input->cutting % 8);
    return size < left ? size : left;
}

/* A block of exactly this size, so that the sanitizer sees a read past it, or after its end. */
static inline char *exact_copy(const char *data, size_t size)
{
    char *copy = malloc(size);
    assert(copy != NULL);
    return memcpy(copy, data, size);
}

static inline bool spans_equal(pnl_http_span a, pnl_http_span b)
{
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

#endif
