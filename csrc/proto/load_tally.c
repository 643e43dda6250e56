#include "proto/load_tally.h"

#include <string.h>

static size_t bucket_of(uint64_t latency)
{
    unsigned shift = 63 - PNL_TALLY_PRECISION - __builtin_clzll(latency | 1 << PNL_TALLY_PRECISION);
    return ((size_t)shift << PNL_TALLY_PRECISION) + (size_t)(latency >> shift);
}

uint64_t pnl_tally_bucket_middle(size_t bucket)
{
    size_t row = bucket >> PNL_TALLY_PRECISION, shift = row > 0 ? row - 1 : 0;
    uint64_t least = (uint64_t)(bucket - (shift << PNL_TALLY_PRECISION)) << shift;
    return least + (UINT64_C(1) << shift) / 2;
}

static void double_intervals(pnl_tally *tally)
{
    const size_t half = PNL_TALLY_INTERVALS / 2;
    for (size_t i = 0; i < half; i++) {
        pnl_tally_interval a = tally->intervals[2 * i], b = tally->intervals[2 * i + 1];
        tally->intervals[i] = (pnl_tally_interval){
            .ok = a.ok + b.ok,
            .non_2xx = a.non_2xx + b.non_2xx,
            .failed = a.failed + b.failed,
            .slowest = a.slowest > b.slowest ? a.slowest : b.slowest,
        };
    }
    memset(tally->intervals + half, 0, half * sizeof(*tally->intervals));
    tally->doublings++;
}

static pnl_tally_interval *interval_at(pnl_tally *tally, uint64_t time)
{
    while (time / pnl_tally_interval_length(tally) >= PNL_TALLY_INTERVALS)
        double_intervals(tally);
    return &tally->intervals[time / pnl_tally_interval_length(tally)];
}

/* Reservoir sampling. Keeping every nth request instead could fall in step with the connections. */
static void keep_sample(pnl_tally *tally, pnl_tally_sample sample)
{
    uint64_t place = tally->count;
    if (place >= PNL_TALLY_SAMPLES) {
        tally->random = tally->random * UINT64_C(6364136223846793005) + 1;
        place = (uint64_t)((double)(tally->random >> 11) * 0x1p-53 * (double)(place + 1));
    }
    if (place < PNL_TALLY_SAMPLES)
        tally->samples[place] = sample;
}

static void add_latency(pnl_tally *tally, uint64_t start, uint64_t latency)
{
    pnl_tally_interval *interval = interval_at(tally, start);
    if (latency > interval->slowest)
        interval->slowest = latency;
    if (latency > tally->slowest)
        tally->slowest = latency;
    if (latency < tally->fastest || tally->timed == 0)
        tally->fastest = latency;
    tally->buckets[bucket_of(latency)]++;
    /* Welford's method, which loses no precision in a long run. */
    double deviation = (double)latency - tally->mean;
    tally->mean += deviation / (double)++tally->timed;
    tally->squared_deviations += deviation * ((double)latency - tally->mean);
}

void pnl_tally_add(pnl_tally *tally, uint64_t start, uint64_t end, unsigned status)
{
    pnl_tally_interval *interval = interval_at(tally, end);
    if (status <= PNL_TALLY_TIMED_OUT)
        interval->failed++;
    else if (status / 100 == 2)
        interval->ok++;
    else
        interval->non_2xx++;
    if (status != PNL_TALLY_FAILED)
        add_latency(tally, start, end - start);
    keep_sample(tally, (pnl_tally_sample){start, end - start, status});
    tally->statuses[status]++;
    tally->count++;
}
