/* Timers ordered by deadline, and by arming where deadlines are equal.

   Timers of one delay arrive already sorted, so they are chained into runs and only the head of a
   run is in the heap. Arming, disarming and expiring are then O(1) for the few delays that most
   programs use, and O(log n) for scattered ones. */
#ifndef PNL_TIMER_QUEUE_H
#define PNL_TIMER_QUEUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PNL_MILLISECOND UINT64_C(1000000)
#define PNL_TIMER_RUNS 1024

typedef struct pnl_timer {
    uint64_t due, order;
    struct pnl_timer *previous, *next;
    void (*fire)(struct pnl_timer *);
    uint32_t heap_index; /* of a run's head */
    uint16_t run;
    bool armed;
} pnl_timer;

typedef struct {
    uint64_t due; /* a copy, so that sifting seldom leaves the array */
    pnl_timer *timer;
} pnl_timer_slot;

/* A zeroed queue is empty. */
typedef struct {
    pnl_timer_slot *heap;
    uint32_t size, capacity;
    uint64_t next_order;
    pnl_timer *tails[PNL_TIMER_RUNS];
} pnl_timer_queue;

/* Arms or re-arms the timer for `start + delay`, in nanoseconds. -1 with MemoryError set. */
int pnl_timer_arm(pnl_timer_queue *queue, pnl_timer *timer, uint64_t start, uint64_t delay);
void pnl_timer_disarm(pnl_timer_queue *queue, pnl_timer *timer);
/* Disarms the timer, which is the first, and fires it. */
void pnl_timer_expire(pnl_timer_queue *queue, pnl_timer *timer);
void pnl_timer_queue_free(pnl_timer_queue *queue);

/* Rounds up. The longest is about 146 years: sums of two such times still fit in 64 bits. */
static inline uint64_t pnl_timer_clamp(double nanoseconds, uint64_t least)
{
    const double longest = (double)(UINT64_C(1) << 62);
    if (!(nanoseconds >= (double)least))
        return least;
    int64_t whole = (int64_t)(nanoseconds < longest ? nanoseconds : longest);
    return (uint64_t)whole + ((double)whole < nanoseconds);
}

static inline pnl_timer *pnl_timer_first(const pnl_timer_queue *queue)
{
    return queue->size ? queue->heap[0].timer : NULL;
}

#endif
