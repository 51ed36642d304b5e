/* Hamiltonian Monte Carlo with many chains in lockstep, in the coordinates of a fitted guide: draws
 * from a model's exact posterior. One thread uses a sampler at a time. Under mpirun every process
 * makes the same calls in the same order, and each gets the whole result. A call that fails leaves
 * kiln_error() set. */
#ifndef KILN_HMC_H
#define KILN_HMC_H

#include <kiln/nuts.h>

typedef struct kiln_hmc kiln_hmc;

/* `total` is 0 while the guide is fitted, and grows if the chains have to run again. */
typedef kiln_nuts_progress kiln_hmc_progress;

typedef struct kiln_hmc_options {
    size_t struct_size;
    /* These five are for fitting the guide, as in kiln_svi_options. */
    void (*model)(void *context);
    void *context;
    const kiln_data *data;
    const char *device;
    const kiln_data *init;
    /* In place of those and of `workers`: a fit with an automatic guide, borrowed until the sampler
     * is destroyed. The chains run where it did, and its parameters are held. */
    kiln_svi *fit;
    int workers;
    int precision; /* 32 or 64; default: 64, unless the model is large and 32 is seen to do */
    uint64_t seed;
    int64_t warmup; /* transitions a chain; default 150 to 300, and KILN_ZERO for none */
    /* Draws a chain, and the transitions from each to the next. With neither, chains that have not
     * converged are tuned further and run again for longer, within a limit. */
    int64_t draws, thin;
    double target_accept; /* default 0.8; higher gives shorter steps and fewer divergences */
    const char *stream;   /* as in kiln_nuts_options */
    /* Called several times a second on the thread that runs the sampler. False cancels. */
    bool (*progress)(const kiln_hmc_progress *progress, void *progress_context);
    void *progress_context;
    int64_t chains;    /* at least 2; default 64 on a GPU, and 8 on the CPU */
    const char *sites; /* as in kiln_svi_options; with a `fit`, that one's are taken */
} kiln_hmc_options;

/* NULL on failure. The usual spelling is kiln_hmc_create(.model = model, .data = data, ...). */
KILN_API kiln_hmc *kiln_hmc_create_with(const kiln_hmc_options *options);
KILN_API void kiln_hmc_destroy(kiln_hmc *sampler);

/* Fits the guide unless one was given, runs the chains, and diagnoses them. KILN_NOT_CONVERGED
 * means that an R-hat is above 1.05 or a chain never moved. After KILN_CANCELLED, another call goes
 * on. */
KILN_API kiln_status kiln_hmc_run(kiln_hmc *sampler);

/* The draws of the latent and deterministic sites so far, with their diagnostics and the warnings
 * about those; NULL on failure. The caller destroys them. */
KILN_API kiln_draws *kiln_hmc_draws(kiln_hmc *sampler);

/* The other warnings so far, oldest first; NULL past the last. */
KILN_API const char *kiln_hmc_warning(const kiln_hmc *sampler, int index);

/* What a sampler chose, and how far it has come. */
typedef struct kiln_hmc_facts {
    const kiln_svi *fit; /* of its guide, which has the device and the workers */
    const kiln_hmc_progress *progress;
    int chains;
    int precision;     /* this and the next are 0 until the chains start */
    int64_t dimension; /* of the guide's noise */
} kiln_hmc_facts;

/* Owned by the sampler. */
KILN_API const kiln_hmc_facts *kiln_hmc_facts_of(const kiln_hmc *sampler);

/* ---- Refining a fit ---- */

typedef struct kiln_refine_options {
    size_t struct_size;
    /* "auto" (default): if the guide fails its check, and the fit chose both it and its optimizer.
     * Else "never" or "always". */
    const char *when;
    int64_t draws; /* in all; default 4,000, and chains never make fewer unless cut short */
    const kiln_values *check; /* from kiln_svi_check; default: it is made if it is needed */
    const char *stream;       /* this and the next two are as in kiln_hmc_options */
    bool (*progress)(const kiln_hmc_progress *progress, void *progress_context);
    void *progress_context;
} kiln_refine_options;

/* kiln_svi_refine(fit, .when = , ...) gives the draws that the svi command reports: the guide's, or
 * those of a short run of chains from it, which kiln_draws_chain_count tells. With "auto", a fit
 * that has taken no steps is first run until it converges. The draws carry the warnings of the
 * check or of the chains. NULL on failure, or if cancelled. The caller destroys them. */
KILN_API kiln_draws *kiln_svi_refine_with(kiln_svi *fit, const kiln_refine_options *options);
#define kiln_svi_refine(...)                                                                       \
    KILN_CALL_(kiln_svi_refine_with, kiln_refine_options, (KILN_FIRST_(__VA_ARGS__), ), __VA_ARGS__)

/* C++ cannot take the address of a compound literal, so the options pass through this. */
static inline kiln_hmc *kiln_hmc_create_(kiln_hmc_options o) { return kiln_hmc_create_with(&o); }
#define kiln_hmc_create(...) kiln_hmc_create_(KILN_OPTIONS_(kiln_hmc_options, __VA_ARGS__))

#endif
