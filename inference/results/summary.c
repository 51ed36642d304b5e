/* The means, standard deviations and quantiles of draws. */
#include "inference/results/summary.h"

#include "base/cores.h"
#include "base/float_environment.h"
#include "base/selection.h"
#include "base/thread_pool.h"
#include "inference/results/results.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { BINS = 256, QUANTILES = 3, NUMBERS_A_THREAD = 1 << 20 };
/* An element's draws lie far apart, so its neighbours' are fetched with them. */
enum { MOST_NEIGHBOURS = 32, MOST_GATHERED = 1 << 17 };

/* ---- One element ---- */

/* That share of the way from the value of that rank to the next. */
static double interpolate(double *values, int64_t count, int64_t rank, double share) {
    double low = kiln_select_rank(values, count, rank), high = INFINITY;
    if (share == 0) return low;
    for (int64_t i = rank + 1; i < count; i++) high = values[i] < high ? values[i] : high;
    if (high == low) return low;
    double between = (1 - share) * low + share * high;
    return isnan(between) ? (share < 0.5 ? low : high) : between; /* between the two infinities */
}

typedef struct histogram {
    uint8_t *bin_of; /* each draw */
    int64_t counts[BINS];
} histogram;

/* They are exact. Selection takes several passes, so it sees only the few bins in which they lie.
 */
static void find_quantiles(double *column, int64_t count, const histogram *bins, kiln_summary *to) {
    const double last = (double)(count - 1), places[] = {0.05 * last, 0.5 * last, 0.95 * last};
    int64_t ranks[QUANTILES] = {0}, below = 0, kept = 0;
    bool wanted[BINS] = {false};
    for (int q = 0, bin = 0; q < QUANTILES; q++) {
        int64_t rank = (int64_t)places[q];
        for (; below + bins->counts[bin] <= rank; below += bins->counts[bin++])
            kept += wanted[bin] ? bins->counts[bin] : 0;
        ranks[q] = kept + rank - below;
        int next = bin;
        for (int64_t end = below + bins->counts[bin]; end == rank + 1 && end < count;)
            end += bins->counts[++next];
        wanted[bin] = wanted[next] = true;
    }
    kept = 0;
    for (int64_t i = 0; i < count; i++) {
        column[kept] = column[i];
        kept += wanted[bins->bin_of[i]];
    }
    double *quantiles[] = {&to->q05, &to->q50, &to->q95};
    for (int q = 0; q < QUANTILES; q++)
        *quantiles[q] = interpolate(column, kept, ranks[q], places[q] - floor(places[q]));
}

/* In a unit near `reach`, so that no square overflows or underflows. */
static double deviation(const double *column, int64_t count, double mean, double reach) {
    double unit = isnormal(reach) ? scalbn(1, ilogb(reach)) : DBL_MIN, per_unit = 1 / unit,
           squares = 0;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < count; i++) {
        double away = (column[i] - mean) * per_unit;
        squares += away * away;
    }
    return sqrt(squares / (double)(count - 1)) * unit;
}

/* Sums are taken about a draw, so that a constant has exactly its own mean, and an sd of 0. */
static kiln_summary summarise(double *column, int64_t count, uint8_t *bin_of) {
    if (count < 1) return (kiln_summary){NAN, NAN, NAN, NAN, NAN};
    double origin = isfinite(column[0]) ? column[0] : 0, share = 1 / (double)count, off = 0;
    double low = INFINITY, high = -INFINITY, nans = 0;
#pragma omp simd reduction(+ : off, nans) reduction(min : low) reduction(max : high)
    for (int64_t i = 0; i < count; i++) {
        nans += isnan(column[i]) ? 1 : 0;
        off += (column[i] - origin) * share;
        low = column[i] < low ? column[i] : low;
        high = column[i] > high ? column[i] : high;
    }
    if (nans > 0) return (kiln_summary){NAN, NAN, NAN, NAN, NAN};
    kiln_summary summary = {.mean = origin + off};
    summary.sd = count > 1 ? deviation(column, count, summary.mean, high / 2 - low / 2) : NAN;
    double scale = (double)(count < BINS ? count : BINS - 1) / (high - low);
    bool spread = isnormal(scale);
    histogram bins = {.bin_of = bin_of};
    for (int64_t i = 0; i < count; i++)
        bins.counts[bin_of[i] = spread ? (uint8_t)((column[i] - low) * scale) : 0]++;
    find_quantiles(column, count, &bins, &summary);
    return summary;
}

/* ---- Many ---- */

typedef struct summarising {
    const kiln_drawn *drawn;
    int64_t first, count, width; /* the last is of the blocks that the threads take in turn */
    kiln_summary *summaries;
    _Atomic int64_t taken;
} summarising;

static void summarise_block(summarising *work, int64_t at, int64_t width, double *columns) {
    const kiln_drawn_site *site = &work->drawn->site;
    int64_t draws = site->draw_count;
    for (int64_t draw = 0; draw < draws; draw++) {
        const double *row = site->draws + draw * site->element_count + work->first + at;
        for (int64_t i = 0; i < width; i++) columns[i * draws + draw] = row[i];
    }
    for (int64_t i = 0; i < width; i++) {
        kiln_summary *summary = &work->summaries[at + i];
        *summary = summarise(columns + i * draws, draws, (uint8_t *)(columns + width * draws));
        if (!work->drawn->moments || isnan(summary->q50)) continue;
        summary->mean = work->drawn->moments[2 * (work->first + at + i)];
        summary->sd = work->drawn->moments[2 * (work->first + at + i) + 1];
    }
}

/* A thread that lacks memory leaves its blocks to the others. */
static void summarise_blocks(void *context, int thread) {
    KILN_DEFAULT_FENV;
    (void)thread;
    summarising *work = context;
    double *columns =
        malloc((size_t)work->drawn->site.draw_count * ((size_t)work->width * sizeof(double) + 1));
    for (int64_t at; columns && (at = atomic_fetch_add(&work->taken, work->width)) < work->count;)
        summarise_block(work, at, work->count - at < work->width ? work->count - at : work->width,
                        columns);
    free(columns);
}

kiln_status kiln_drawn_summaries(const kiln_drawn_site *site, int64_t first, int64_t count,
                                 kiln_summary *summaries) {
    double fitting = fmin(MOST_NEIGHBOURS, MOST_GATHERED / (double)site->draw_count);
    summarising work = {(const kiln_drawn *)site,
                        first,
                        count,
                        (int64_t)fmax(fmin(fitting, (double)count), 1),
                        summaries,
                        0};
    int64_t useful = count / work.width > 1 ? count * site->draw_count / NUMBERS_A_THREAD : 1;
    if (useful < 2) {
        summarise_blocks(&work, 0);
    } else {
        kiln_thread_pool *pool =
            kiln_thread_pool_create((int)fmin((double)useful, kiln_usable_cores()));
        if (pool) kiln_thread_pool_run(pool, summarise_blocks, &work);
        kiln_thread_pool_destroy(pool);
    }
    return work.taken >= count ? KILN_OK : kiln_fail_memory();
}

kiln_status kiln_drawn_summary(const kiln_drawn_site *site, int64_t element,
                               kiln_summary *summary) {
    kiln_error_clear();
    if (!site || !summary) return kiln_fail("kiln_drawn_summary needs a site and a summary");
    if (element < 0 || element >= site->element_count)
        return kiln_fail("site '%s' has %" PRId64 " elements, so none is number %" PRId64,
                         site->name, site->element_count, element);
    return kiln_drawn_summaries(site, element, 1, summary);
}
