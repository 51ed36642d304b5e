/* Sites and traces: run a model and read what it did, without any fit. */
#ifndef KILN_TRACE_H
#define KILN_TRACE_H

#include <kiln/model.h>

/* The library allocates plates and sites, and later versions add fields at their ends. */
typedef struct kiln_plate {
    const char *name;
    int64_t size;
    int64_t batch; /* the length of its axis; `size` unless this run subsamples it */
    int dim;       /* that axis among the batch axes, from -1 leftwards; 0 for a scan's steps */
    kiln_sharding shard;
    int id; /* the graph's number for it */
} kiln_plate;

typedef enum kiln_site_kind {
    KILN_SITE_SAMPLE = 1, /* kiln_sample or kiln_observe */
    KILN_SITE_PARAM,
    KILN_SITE_FACTOR, /* its value is the log density that it adds */
    KILN_SITE_DETERMINISTIC
} kiln_site_kind;

/* The message that passes through the handlers, and afterwards a trace's record of it.
 * A tensor that does not apply, or is not known yet, is {0}. */
typedef struct kiln_site {
    kiln_site_kind kind;

    /* A handler's `before` hook may change these. */
    const char *name;
    kiln_distribution distribution;
    kiln_tensor value; /* a sample that has none after the hooks is drawn */
    kiln_tensor scale; /* multiplies the log probability */
    kiln_tensor mask;  /* where false, the log probability is 0 */
    kiln_tensor init;
    bool observed;
    bool hidden;   /* handlers further out, the trace among them, do not see the site */
    bool own_seed; /* draw with `seed`, not with the run's */
    uint64_t seed;

    /* The value's shape: batch axes, then `event_rank` event axes. */
    int rank, event_rank;
    int64_t sizes[KILN_MAX_RANK];
    const kiln_plate *axes[KILN_MAX_RANK]; /* each axis's plate, or NULL */
    int plate_count;
    const kiln_plate *plates[KILN_MAX_RANK]; /* those open at the site, outermost first */
    kiln_constraint constraint;              /* as given with .constraint */
    kiln_constraint support;                 /* the distribution's, narrowed by that */
    bool skip_missing;
    bool predicted; /* a kiln_observe whose value prediction draws anew */

    /* Of samples and factors, from the `after` hook on. */
    kiln_tensor log_prob;          /* over the batch axes; masked, not scaled */
    kiln_tensor weighted_log_prob; /* times the scale and the minibatch's weights */
    kiln_tensor total;             /* the sum of that */

    kiln_tensor intervention; /* what the model gets in place of the value; see KILN_DO */
    bool enumerated;          /* a discrete latent that inference sums out */
} kiln_site;

/* The name of a site's family of distributions, such as "Normal"; "" if it has none. */
KILN_API const char *kiln_site_family(const kiln_site *site);

/* The sites of one run, ordered by name. */
typedef struct kiln_trace kiln_trace;

typedef struct kiln_trace_options {
    size_t struct_size;
    kiln_model model;
    void *context;
    const struct kiln_data *data; /* borrowed until the trace is destroyed */
    uint64_t seed;
} kiln_trace_options;

/* kiln_trace_create(.model = , .context = , .data = , .seed = ) runs the model over all rows,
 * with latents drawn from their priors and parameters at their initial values. NULL on failure. */
KILN_API kiln_trace *kiln_trace_create_with(const kiln_trace_options *options);
KILN_API void kiln_trace_destroy(kiln_trace *trace);
#define kiln_trace_create(...)                                                                     \
    KILN_CALL_(kiln_trace_create_with, kiln_trace_options, (), 0, __VA_ARGS__)

/* What these return is borrowed from the trace, and NULL if there is no such thing. */
KILN_API int kiln_trace_count(const kiln_trace *trace);
KILN_API const kiln_site *kiln_trace_site(const kiln_trace *trace, int index);
KILN_API const kiln_site *kiln_trace_find(const kiln_trace *trace, const char *name);
KILN_API const char *kiln_trace_warning(const kiln_trace *trace, int index);
KILN_API const char *kiln_trace_table(const kiln_trace *trace); /* sites, shapes and plates */

/* These compute in float64, for a trace from kiln_trace_create. The first two write `count`
 * numbers, row-major, which must be as many as the value, or its batch axes, hold. */
KILN_API kiln_status kiln_trace_values(const kiln_trace *trace, const char *name, double *values,
                                       int64_t count);
KILN_API kiln_status kiln_trace_log_probs(const kiln_trace *trace, const char *name,
                                          double *log_probs, int64_t count);
/* The log joint, scales included. One that is not finite is written too, but the call fails and
 * kiln_error() names the site, element and rule behind it. */
KILN_API kiln_status kiln_trace_total(const kiln_trace *trace, double *total);

#endif
