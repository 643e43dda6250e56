/* A growable first-in, first-out queue of fixed-size items. A zeroed ring is empty. */
#ifndef PNL_RING_H
#define PNL_RING_H

#include "base/compat.h"

typedef struct {
    char *items;
    size_t capacity; /* zero or a power of two */
    size_t first, count;
} pnl_ring;

int pnl_ring_grow(pnl_ring *ring, size_t item_size);
void pnl_ring_free(pnl_ring *ring);

static inline void *pnl_ring_at(const pnl_ring *ring, size_t index, size_t item_size)
{
    return ring->items + ((ring->first + index) & (ring->capacity - 1)) * item_size;
}

/* These two return the slot to fill, or NULL with MemoryError set. */
static inline void *pnl_ring_push(pnl_ring *ring, size_t item_size)
{
    if (ring->count == ring->capacity && pnl_ring_grow(ring, item_size) < 0)
        return NULL;
    return pnl_ring_at(ring, ring->count++, item_size);
}

static inline void *pnl_ring_unshift(pnl_ring *ring, size_t item_size)
{
    if (pnl_ring_push(ring, item_size) == NULL)
        return NULL;
    ring->first = (ring->first - 1) & (ring->capacity - 1);
    return pnl_ring_at(ring, 0, item_size);
}

/* Moves the oldest item into `item`. A ring that a burst made large is freed once it is empty. */
static inline bool pnl_ring_shift(pnl_ring *ring, void *item, size_t item_size)
{
    if (ring->count == 0)
        return false;
    memcpy(item, pnl_ring_at(ring, 0, item_size), item_size);
    ring->first = (ring->first + 1) & (ring->capacity - 1);
    if (--ring->count == 0 && ring->capacity > 16384)
        pnl_ring_free(ring);
    return true;
}

#endif
