/* Stochastic variational inference: fit a guide to a model's posterior. One thread uses a fit at a
 * time, and several fits may run at once. Under mpirun every process makes the same calls in the
 * same order, and each gets the whole result. A call that fails leaves kiln_error() set. */
#ifndef KILN_SVI_H
#define KILN_SVI_H

#include <kiln/keywords.h>
#include <kiln/results.h>

typedef struct kiln_data kiln_data;
typedef struct kiln_svi kiln_svi;

typedef struct kiln_progress {
    int64_t step;      /* steps taken in all */
    int64_t last_step; /* where this run ends; 0 if it runs until converged */
    double loss;       /* the mean since the previous report */
    double seconds;    /* since this run began */
} kiln_progress;

typedef struct kiln_svi_options {
    size_t struct_size;
    void (*model)(void *context);
    void (*guide)(void *context); /* default: an automatic guide */
    void *context;                /* borrowed like `data`; every worker's thread reads it */
    const kiln_data *data;        /* borrowed until the fit is destroyed */
    const char *device;           /* "auto" (default), "cpu", "cuda", "cuda:0,2" or "reference" */
    int workers;                  /* in this process; default: one a GPU, or the useful cores */
    int precision;                /* 32 or 64; default: 32, unless the fit needs 64 */
    uint64_t seed;
    /* "auto" (default), "multilevel", "unstructured", "normal", "full-rank", "low-rank", "flow",
     * "laplace" or "map"; or a list that names sites too, as in "normal,beta=full-rank,tau=map".
     * Strings are copied. */
    const char *auto_guide;
    int rank; /* of a low-rank guide; default: the square root of its size, up to 16 */
    /* Any of the options from here to `final_rate` replaces the default optimizer, and the start
     * that goes with it, by a standard one. KILN_ZERO asks for a 0 that is not the default. */
    double rate; /* the learning rate; default 0.01, or 0.0001 for sgd and 0.1 for adagrad */
    /* "adam" (default), "adamw", "clipped-adam", "sgd", "rmsprop" or "adagrad". */
    const char *optimizer;
    const char *rates;    /* learning rates by parameter name or pattern: "w=0.1,encoder.*=0.001" */
    double momentum;      /* Adam's beta1, or momentum; default 0.9, or 0 for rmsprop */
    double square_decay;  /* Adam's beta2; default 0.999, or 0.99 for rmsprop */
    double weight_decay;  /* default 0, or 0.01 for adamw */
    double clip;          /* of each element of a gradient; default none, or 10 for clipped-adam */
    const char *schedule; /* "constant" (default), "plateau", "linear", "cosine", "exponential" */
    int64_t warmup_steps; /* over which the learning rate first rises linearly */
    int64_t decay_steps;  /* over which a linear, cosine or exponential schedule then falls */
    double final_rate;    /* where it ends; default: a hundredth of `rate` */
    bool plain_start;     /* skips the search for a start */
    const char *warm_start; /* the checkpoint of an earlier fit, whose parameters start this one */
    int particles;          /* draws averaged in each step; default 1 */
    bool tf32;              /* matrix products on a GPU may round their operands to TF32 */
    /* Starting values by name, constrained, of an automatic guide's latents and of parameters.
     * Borrowed until the fit is destroyed. */
    const kiln_data *init;
    /* Called a few times a second on the thread that runs the fit. Returning false cancels. */
    bool (*progress)(const kiln_progress *progress, void *progress_context);
    void *progress_context;
    int64_t max_steps; /* of kiln_svi_converge; default 200,000, or a million for slower fits */
    /* A path, copied, to which runs save the fit now and then. One that cannot be written adds a
     * warning and does not stop the run. The end of a run is not saved: call kiln_svi_save. */
    const char *checkpoint;
    double checkpoint_seconds; /* between those saves; default 60, or more if saving is slow */
    /* "elbo" (default), in which a handwritten guide's terms are averaged exactly where they can
     * be; "sampled-elbo", in which none is; or "importance-weighted". */
    const char *objective;
    int importance_samples; /* implies "importance-weighted"; default 8 */
    char reserved_[4];      /* see KILN_OPTIONS_ */
    const char *sites; /* for kiln_svi_draws: names and shell patterns between commas; copied */
    /* `true`: a step updates only those rows of a table that its minibatch names. The default
     * optimizer does so wherever it pays, unless this is KILN_NEVER. */
    int64_t sparse_updates;
    kiln_svi *warm_fit; /* as `warm_start`, from a fit in memory, which need not outlast the call */
} kiln_svi_options;

/* Traces, compiles and binds the data; NULL on failure. The usual spelling is
 * kiln_svi_create(.model = model, .data = data, ...). */
KILN_API kiln_svi *kiln_svi_create_with(const kiln_svi_options *options);
KILN_API void kiln_svi_destroy(kiln_svi *fit);

/* Takes exactly `steps` more steps, unless cancelled. A step whose loss or update is not finite
 * changes nothing and fails with its cause; the steps before it are kept. */
KILN_API kiln_status kiln_svi_run(kiln_svi *fit, int64_t steps);
/* Steps until the stopping rule is met, or gives KILN_NOT_CONVERGED at `max_steps` in all. */
KILN_API kiln_status kiln_svi_converge(kiln_svi *fit);

/* Writes a checkpoint, which is the same for any workers and device, and creates its folder if need
 * be. The file is replaced whole or not at all. Under mpirun the first process writes it. */
KILN_API kiln_status kiln_svi_save(kiln_svi *fit, const char *path);
/* Creates a fit that goes on from a checkpoint of the same model, guide and data; NULL on failure.
 * The usual spelling is kiln_svi_load(path, .model = model, .data = data, ...). A seed, precision,
 * number of particles, or option of the guide or optimizer that is zero is the checkpoint's. */
KILN_API kiln_svi *kiln_svi_load_with(const char *path, const kiln_svi_options *options);

KILN_API int64_t kiln_svi_steps(const kiln_svi *fit);
/* The negative ELBO at each of those steps. Borrowed until the fit runs again. */
KILN_API const double *kiln_svi_losses(const kiln_svi *fit);

/* The constrained parameters of model and guide; NULL on failure. The caller destroys them. */
KILN_API kiln_values *kiln_svi_parameters(kiln_svi *fit);
/* The loss that the next step will have, and its gradient for each unconstrained parameter. It
 * changes nothing. NULL on failure. */
KILN_API kiln_values *kiln_svi_gradient(kiln_svi *fit, double *loss);
/* Estimates the ELBO from `count` fresh draws (0: 1,000). `standard_error` may be NULL. */
KILN_API kiln_status kiln_svi_elbo(kiln_svi *fit, int64_t count, double *elbo,
                                   double *standard_error);
/* `count` draws (0: 4,000) of the latent and deterministic sites; NULL on failure. */
KILN_API kiln_draws *kiln_svi_draws(kiln_svi *fit, int64_t count);

/* The warnings so far, oldest first; NULL past the last. The library never prints them. */
KILN_API const char *kiln_svi_warning(const kiln_svi *fit, int index);

/* What a fit chose, and what one of its steps costs. */
typedef struct kiln_svi_facts {
    const char *device;        /* "cpu", "cuda" or "reference" */
    const char *guide;         /* its richest family, "mixed" or "handwritten" */
    const char *sharded_plate; /* NULL if no plate can be split */
    int precision;
    int workers;            /* in this process */
    int process, processes; /* 0 and 1 without mpirun */
    int passes;             /* loops over any axis, library products included */
    int plate_passes;       /* those over the sharded plate's rows */
    int products;           /* large matrix products */
    int launches;           /* GPU kernels */
    int exchanges;          /* all-reduces */
    int64_t exchange_bytes;
    int64_t memory_bytes; /* held by the first worker's device */
    int total_workers;    /* that share the work, in all processes */
    bool may_widen;       /* it is in float32 only by default, and changes to float64 if need be */
    bool data_changed;    /* since the checkpoint that it was loaded from */
    const char *sharded_table; /* the plate of effects by which the rows are split, or NULL */
    int sparse_tables;         /* of which a step updates only the rows that it visits */
    int64_t streamed_steps;    /* whose rows go to the device at once; 0 if it holds them all */
} kiln_svi_facts;

/* Owned by the fit. */
KILN_API const kiln_svi_facts *kiln_svi_facts_of(const kiln_svi *fit);
/* Its options, with the defaults and a checkpoint's settings filled in. Owned by the fit. */
KILN_API const kiln_svi_options *kiln_svi_options_of(const kiln_svi *fit);
/* Refuses the options of guide, objective and optimizer that no model could be fitted with. It
 * needs no model, so it can come before the data is read. */
KILN_API kiln_status kiln_svi_options_check(const kiln_svi_options *options);

/* ---- Describing a fit without compiling it ---- */

typedef struct kiln_description {
    const char *text; /* sites, shapes, plates, the shard and the kernels */
    const char *dot;  /* the model, for Graphviz */
    const kiln_svi_facts *facts;
    const char *const *warnings; /* ends with NULL */
} kiln_description;

/* NULL on failure. The usual spelling is kiln_describe(.model = model, .data = data, ...). */
KILN_API kiln_description *kiln_describe_with(const kiln_svi_options *options);
KILN_API void kiln_description_destroy(kiln_description *description);

/* C++ cannot take the address of a compound literal, so the options pass through these. */
static inline kiln_svi *kiln_svi_create_(kiln_svi_options o) { return kiln_svi_create_with(&o); }
static inline kiln_svi *kiln_svi_load_(const char *path, kiln_svi_options o) {
    return kiln_svi_load_with(path, &o);
}
static inline kiln_description *kiln_describe_(kiln_svi_options o) {
    return kiln_describe_with(&o);
}

#define KILN_SVI_OPTIONS_(...) KILN_OPTIONS_(kiln_svi_options, __VA_ARGS__)
#define kiln_svi_create(...) kiln_svi_create_(KILN_SVI_OPTIONS_(__VA_ARGS__))
#define kiln_svi_load(path, ...) kiln_svi_load_(path, KILN_SVI_OPTIONS_(__VA_ARGS__))
#define kiln_describe(...) kiln_describe_(KILN_SVI_OPTIONS_(__VA_ARGS__))

#endif
