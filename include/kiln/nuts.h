/* The No-U-Turn sampler: draws from a model's exact posterior. One thread uses a sampler at a time.
 * Under mpirun every process makes the same calls in the same order, and each gets the whole
 * result. A call that fails leaves kiln_error() set. */
#ifndef KILN_NUTS_H
#define KILN_NUTS_H

#include <kiln/chains.h>
#include <kiln/keywords.h>
#include <kiln/svi.h>

typedef struct kiln_nuts kiln_nuts;

/* Counts cover all chains. */
typedef struct kiln_nuts_progress {
    int64_t transitions, total; /* warm-up included */
    int64_t draws, divergences; /* after warm-up */
    int64_t leapfrogs;          /* evaluations of the gradient, warm-up included */
    double seconds;             /* spent on those, and on writing them */
} kiln_nuts_progress;

typedef struct kiln_nuts_options {
    size_t struct_size;
    void (*model)(void *context);
    void *context;         /* borrowed like `data`; every worker's thread reads it */
    const kiln_data *data; /* borrowed until the sampler is destroyed */
    const char *device;    /* as for a fit; "auto" leaves a small model on the CPU */
    /* Either `workers` in this process share the plate, and chains run one after another, or
     * `threads` chains run at once, each over all the data. Default: whichever is faster. */
    int workers, threads;
    int precision; /* of the model's arithmetic: 32 or 64 (default) */
    uint64_t seed;
    int chains;           /* default 4 */
    int64_t warmup;       /* transitions a chain; default 1,000, and KILN_ZERO for none */
    int64_t draws;        /* a chain; default 1,000 */
    double target_accept; /* default 0.8; higher gives shorter steps and fewer divergences */
    int max_depth;        /* a transition takes fewer than 2^max_depth leapfrogs; default 10 */
    const char *metric;   /* "auto" (default), "diagonal", "dense" or "low-rank" */
    /* Values by name, constrained: where latents start, and where parameters are held. Borrowed
     * until the sampler is destroyed. Other latents start at their .init, or else at random. */
    const kiln_data *init;
    /* In place of `init`, a fit of the same model, borrowed for this call. Each chain starts at a
     * draw from its guide, and parameters are held at its values. */
    kiln_svi *fit;
    /* A folder, copied, in which draws-1.csv, ... grow as the chains run. If it holds earlier
     * results they go to a new subfolder, `unfinished` or `unfinished-N`, which kiln_output_write
     * removes. A file that cannot be written adds a warning. */
    const char *stream;
    /* Called several times a second on the thread that runs the sampler. False cancels. */
    bool (*progress)(const kiln_nuts_progress *progress, void *progress_context);
    void *progress_context;
    const char *sites; /* for kiln_nuts_draws: names and shell patterns between commas; copied */
} kiln_nuts_options;

/* Traces, compiles and binds the data; NULL on failure. The usual spelling is
 * kiln_nuts_create(.model = model, .data = data, ...). */
KILN_API kiln_nuts *kiln_nuts_create_with(const kiln_nuts_options *options);
KILN_API void kiln_nuts_destroy(kiln_nuts *sampler);

/* Runs all the chains to their end, and diagnoses them. KILN_NOT_CONVERGED means that an R-hat is
 * above 1.05 or a chain never moved. After KILN_CANCELLED, another call goes on. */
KILN_API kiln_status kiln_nuts_run(kiln_nuts *sampler);

/* The draws of the latent and deterministic sites, with their diagnostics and the warnings about
 * those; NULL on failure. The caller destroys them. Before the end, they are of the chains that
 * have finished, or failing those of the ones that have draws, cut to the shortest. */
KILN_API kiln_draws *kiln_nuts_draws(kiln_nuts *sampler);

/* The other warnings so far, oldest first; NULL past the last. */
KILN_API const char *kiln_nuts_warning(const kiln_nuts *sampler, int index);

/* What a sampler chose, and how far it has come. */
typedef struct kiln_nuts_facts {
    const char *device;        /* "cpu", "cuda" or "reference" */
    const char *metric;        /* "diagonal", "dense" or "low-rank" */
    const char *sharded_plate; /* NULL unless workers share one */
    int precision;
    int workers, processes; /* that share a chain: `workers` in each process */
    int threads;            /* chains that run at once */
    int chains;
    int64_t dimension; /* of the unconstrained latents */
    const kiln_nuts_progress *progress;
    int total_workers;  /* that share a chain, in all processes */
    const char *stream; /* the folder that holds the draws so far, or NULL */
} kiln_nuts_facts;

/* Owned by the sampler. */
KILN_API const kiln_nuts_facts *kiln_nuts_facts_of(const kiln_nuts *sampler);
/* Its options, without `device`, `fit` and `stream`, which need not last. Owned by the sampler. */
KILN_API const kiln_nuts_options *kiln_nuts_options_of(const kiln_nuts *sampler);

/* C++ cannot take the address of a compound literal, so the options pass through this. */
static inline kiln_nuts *kiln_nuts_create_(kiln_nuts_options o) {
    return kiln_nuts_create_with(&o);
}
#define kiln_nuts_create(...) kiln_nuts_create_(KILN_OPTIONS_(kiln_nuts_options, __VA_ARGS__))

#endif
