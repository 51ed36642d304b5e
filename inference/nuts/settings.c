/* A sampler's options, and what it chooses where they are silent. */
#include "inference/nuts/sampler.h"

#include <inttypes.h>
#include <string.h>

enum { WARMUP = 1000, DRAWS = 1000, DEPTH = 10 };

/* The default warm-up's last window has points enough for a dense metric of 200 dimensions. A
 * low-rank one keeps 128 whole points in 128 MB at 65,536. */
enum { AUTO_DENSE = 200, AUTO_LOW_RANK = 1 << 16, MOST_DENSE = 2000 };
static const char *const metrics[] = {
    [KILN_DIAGONAL] = "diagonal", [KILN_LOW_RANK] = "low-rank", [KILN_DENSE] = "dense", "auto"};

/* ---- Options ---- */

static kiln_status validate_metric(kiln_nuts_options *o) {
    for (size_t i = 0; i < sizeof metrics / sizeof *metrics; i++) {
        if (strcmp(o->metric ? o->metric : "auto", metrics[i]) != 0) continue;
        o->metric = metrics[i]; /* the caller's string need not last */
        return KILN_OK;
    }
    return kiln_fail("there is no metric '%.80s'; choose auto, diagonal, dense or low-rank",
                     o->metric);
}

static kiln_status check(const kiln_nuts_options *o, const kiln_chain_settings *s) {
    kiln_chain_settings_check(s);
    kiln_check_range("the maximum tree depth", s->max_depth, 1, KILN_MOST_DEPTH);
    kiln_check_range("the number of threads", o->threads, 0, KILN_MAX_WORKERS);
    if (o->threads > 1 && o->workers)
        kiln_fail("both workers and threads were given; workers share the rows of one chain and "
                  "threads run whole chains, so leave one out");
    if (o->threads > 1 && kiln_process_count() > 1)
        kiln_fail("processes share the rows of one chain at a time, so chains cannot run on "
                  "threads; leave the threads out");
    if (o->fit && o->init) kiln_fail("both a fit and starting values were given; leave one out");
    return kiln_status_now();
}

kiln_status kiln_nuts_validate(kiln_nuts *sampler, const kiln_nuts_options *options,
                               kiln_run_options *run) {
    kiln_nuts_options *o = &sampler->options;
    if (kiln_options_copy(o, sizeof *o, options) != KILN_OK) return KILN_FAILED;
    *run = KILN_RUN_OPTIONS_OF(o);
    run->seed = o->seed;
    sampler->settings =
        (kiln_chain_settings){.count = o->chains ? o->chains : KILN_USUAL_CHAINS,
                              .max_depth = o->max_depth ? o->max_depth : DEPTH,
                              .length = o->draws ? o->draws : DRAWS,
                              .warmup = o->warmup == KILN_ZERO ? 0
                                        : o->warmup            ? o->warmup
                                                               : WARMUP,
                              .target_accept = o->target_accept != 0 ? o->target_accept : 0.8,
                              .seed = o->seed};
    if (kiln_run_options_validate(run, 64) != KILN_OK || validate_metric(o) != KILN_OK)
        return KILN_FAILED;
    return check(o, &sampler->settings);
}

kiln_status kiln_nuts_choose_metric(kiln_nuts *sampler) {
    int64_t dimension = sampler->facts.dimension;
    sampler->metric = dimension <= AUTO_DENSE      ? KILN_DENSE
                      : dimension <= AUTO_LOW_RANK ? KILN_LOW_RANK
                                                   : KILN_DIAGONAL;
    for (kiln_metric_kind kind = KILN_DIAGONAL; kind <= KILN_DENSE; kind++)
        if (sampler->options.metric == metrics[kind]) sampler->metric = kind;
    sampler->facts.metric = metrics[sampler->metric];
    int64_t most = sampler->metric == KILN_DENSE ? MOST_DENSE : INT32_MAX;
    if (sampler->metric == KILN_DIAGONAL || dimension <= most) return KILN_OK;
    return kiln_fail("a %s metric takes at most %" PRId64 " dimensions, but the model has %" PRId64
                     "; choose the metric auto",
                     sampler->facts.metric, most, dimension);
}
