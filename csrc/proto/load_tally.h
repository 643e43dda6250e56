/* What a load test has measured, in memory of a fixed size however long it runs. Times are
   nanoseconds since the test began. A zeroed tally is empty. */
#ifndef PNL_PROTO_LOAD_TALLY_H
#define PNL_PROTO_LOAD_TALLY_H

#include <stddef.h>
#include <stdint.h>

/* Each power of two is cut into 2^9 buckets, whose middles are within 0.1% of what they hold. */
#define PNL_TALLY_PRECISION 9
#define PNL_TALLY_BUCKETS ((64 - PNL_TALLY_PRECISION + 1) << PNL_TALLY_PRECISION)
#define PNL_TALLY_SAMPLES 100000
#define PNL_TALLY_INTERVALS 256
#define PNL_TALLY_STATUSES 1000

/* In place of a status. A request that timed out has a latency, or the worst would go unseen. */
enum { PNL_TALLY_FAILED, PNL_TALLY_TIMED_OUT };

/* pynodeloop/bench/_measurements.py unpacks these two. */
typedef struct {
    uint64_t start, latency, status;
} pnl_tally_sample;

typedef struct {
    uint64_t ok, non_2xx, failed; /* that ended in it */
    uint64_t slowest;             /* of those that began in it */
} pnl_tally_interval;

typedef struct {
    uint64_t count;
    uint64_t timed, fastest, slowest; /* of the requests with a latency */
    double mean, squared_deviations;
    uint64_t random;
    unsigned doublings; /* of the intervals' length */
    uint64_t statuses[PNL_TALLY_STATUSES];
    uint64_t buckets[PNL_TALLY_BUCKETS];
    pnl_tally_interval intervals[PNL_TALLY_INTERVALS];
    pnl_tally_sample samples[PNL_TALLY_SAMPLES]; /* every request, or a uniform choice of them */
} pnl_tally;

void pnl_tally_add(pnl_tally *tally, uint64_t start, uint64_t end, unsigned status);

uint64_t pnl_tally_bucket_middle(size_t bucket);

static inline uint64_t pnl_tally_interval_length(const pnl_tally *tally)
{
    return UINT64_C(100000) << tally->doublings;
}

#endif
