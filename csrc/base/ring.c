#include "base/ring.h"

int pnl_ring_grow(pnl_ring *ring, size_t item_size)
{
    size_t old = ring->capacity;
    size_t capacity = old ? old * 2 : 4;
    char *items = PyMem_Realloc(ring->items, capacity * item_size);
    if (items == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    /* The ring is full, so the items before `first` are the ones that wrapped around. */
    memcpy(items + old * item_size, items, ring->first * item_size);
    ring->items = items;
    ring->capacity = capacity;
    return 0;
}

void pnl_ring_free(pnl_ring *ring)
{
    PyMem_Free(ring->items);
    *ring = (pnl_ring){0};
}
