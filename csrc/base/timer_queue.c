#include "base/compat.h"

#include "base/timer_queue.h"

#define ARITY 4

static bool before(pnl_timer_slot a, pnl_timer_slot b)
{
    return a.due != b.due ? a.due < b.due : a.timer->order < b.timer->order;
}

static void put(pnl_timer_queue *queue, uint32_t index, pnl_timer_slot slot)
{
    queue->heap[index] = slot;
    slot.timer->heap_index = index;
}

/* Fills the hole at `index` with `timer`, moving it up or down to its place. */
static void settle(pnl_timer_queue *queue, uint32_t index, pnl_timer *timer)
{
    pnl_timer_slot slot = {timer->due, timer}, *heap = queue->heap;
    while (index > 0 && before(slot, heap[(index - 1) / ARITY])) {
        put(queue, index, heap[(index - 1) / ARITY]);
        index = (index - 1) / ARITY;
    }
    for (size_t first; (first = (size_t)index * ARITY + 1) < queue->size;) {
        size_t least = first;
        for (size_t child = first + 1; child < first + ARITY && child < queue->size; child++) {
            if (before(heap[child], heap[least]))
                least = child;
        }
        if (!before(heap[least], slot))
            break;
        put(queue, index, heap[least]);
        index = (uint32_t)least;
    }
    put(queue, index, slot);
}

static int grow(pnl_timer_queue *queue)
{
    uint32_t capacity = queue->capacity ? queue->capacity * 2 : 16;
    pnl_timer_slot *heap = capacity ? PyMem_Realloc(queue->heap, capacity * sizeof(*heap)) : NULL;
    if (heap == NULL) {
        PyErr_NoMemory();
        return -1;
    }
    queue->heap = heap;
    queue->capacity = capacity;
    return 0;
}

int pnl_timer_arm(pnl_timer_queue *queue, pnl_timer *timer, uint64_t start, uint64_t delay)
{
    if (queue->size == queue->capacity && grow(queue) < 0)
        return -1;
    pnl_timer_disarm(queue, timer);
    timer->due = start + delay;
    timer->order = queue->next_order++;
    timer->run = (uint16_t)(delay / PNL_MILLISECOND % PNL_TIMER_RUNS);
    timer->armed = true;

    pnl_timer *tail = queue->tails[timer->run];
    queue->tails[timer->run] = timer;
    if (tail != NULL && tail->due <= timer->due) {
        tail->next = timer;
        timer->previous = tail;
    } else {
        settle(queue, queue->size++, timer);
    }
    return 0;
}

void pnl_timer_disarm(pnl_timer_queue *queue, pnl_timer *timer)
{
    if (!timer->armed)
        return;
    if (queue->tails[timer->run] == timer)
        queue->tails[timer->run] = timer->previous;
    if (timer->next != NULL)
        timer->next->previous = timer->previous;

    if (timer->previous != NULL)
        timer->previous->next = timer->next;
    else if (timer->next != NULL)
        settle(queue, timer->heap_index, timer->next);
    else if (timer->heap_index != --queue->size)
        settle(queue, timer->heap_index, queue->heap[queue->size].timer);
    timer->previous = timer->next = NULL;
    timer->armed = false;
}

void pnl_timer_queue_free(pnl_timer_queue *queue)
{
    PyMem_Free(queue->heap);
    queue->heap = NULL;
    queue->capacity = 0;
}
