#include "base/compat.h"

#include "base/timer_queue.h"

#define ARITY 4
#define CACHE_LINE 64

static bool before(pnl_timer_slot a, pnl_timer_slot b)
{
    if (__builtin_expect(a.due == b.due, 0))
        return a.timer->order < b.timer->order;
    return a.due < b.due;
}

static void put(pnl_timer_queue *queue, uint32_t index, pnl_timer_slot slot)
{
    queue->heap[index] = slot;
    slot.timer->heap_index = index;
}

/* Which is the earliest cannot be predicted, so a full set of children is compared by arithmetic.
 */
static size_t earliest_child(const pnl_timer_queue *queue, size_t first)
{
    const pnl_timer_slot *heap = queue->heap;
    if (first + ARITY <= queue->size) {
        size_t left = first + before(heap[first + 1], heap[first]);
        size_t right = first + 2 + before(heap[first + 3], heap[first + 2]);
        return left + (right - left) * before(heap[right], heap[left]);
    }
    size_t least = first;
    for (size_t child = first + 1; child < queue->size; child++) {
        if (before(heap[child], heap[least]))
            least = child;
    }
    return least;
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
        for (size_t child = first; child < first + ARITY && child * ARITY < queue->size; child++)
            __builtin_prefetch(&heap[child * ARITY + 1]);
        size_t least = earliest_child(queue, first);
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

/* Timers of scattered delays lie all over memory. The object around one is fetched with it. */
static void prefetch(const pnl_timer *timer)
{
    for (uintptr_t offset = 0; timer != NULL && offset <= 2 * CACHE_LINE; offset += CACHE_LINE)
        __builtin_prefetch((void *)((uintptr_t)timer - sizeof(PyObject) + offset), 1);
}

void pnl_timer_expire(pnl_timer_queue *queue, pnl_timer *timer)
{
    if (timer->next != NULL)
        prefetch(timer->next->next);
    pnl_timer_disarm(queue, timer);
    prefetch(pnl_timer_first(queue));
    timer->fire(timer);
}

void pnl_timer_queue_free(pnl_timer_queue *queue)
{
    PyMem_Free(queue->heap);
    queue->heap = NULL;
    queue->capacity = 0;
}
