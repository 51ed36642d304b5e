/* Questions to a model: predictions, how well it predicts, and its log density at a point. None
 * subsamples. Pointers in the options are borrowed for the call, and the fields that
 * kiln_svi_options also has mean the same. docs/prediction.md has the rules for new data. */
#ifndef KILN_QUERY_H
#define KILN_QUERY_H

#include <kiln/keywords.h>
#include <kiln/svi.h>

typedef struct kiln_predict_options {
    size_t struct_size;
    void (*model)(void *context);
    void *context;
    const kiln_data *data;
    const char *device;
    int workers;
    int precision; /* 32 or 64; default: the fit's, or 32 for the prior */
    uint64_t seed;
    int64_t draws; /* default: 1,000 for kiln_predict, else all of the posterior's */
    /* The posterior: a folder that --out or kiln_output_write filled, or a fit's draws. */
    const char *fit;
    const kiln_draws *posterior;
    bool keep_latents;  /* on the training data, those of rows keep their fitted values */
    bool keep_observed; /* only the observations that are missing are drawn */
    char reserved_[6];  /* see KILN_OPTIONS_ */
    /* Called by kiln_loo as it goes; a step is one draw's turn in one pass over the draws. */
    void (*progress)(const kiln_progress *progress, void *progress_context);
    void *progress_context;
    /* Names and shell patterns between commas: the sites to return. Default: all, but for large
     * ones whose draws kiln_predict would only copy from the fit. */
    const char *sites;
    /* The fit's handwritten guide, for kiln_encode. From an amortised one, kiln_log_likelihood
     * draws the latents of new rows, and scores each row whole. */
    void (*guide)(void *context);
} kiln_predict_options;

/* Draws the sites, observed ones too, from the posterior, or from the prior if none is given; NULL
 * on failure. The usual spelling is kiln_predict(.model = model, .data = data, .fit = "fit"). */
KILN_API kiln_draws *kiln_predict_with(const kiln_predict_options *options);

/* For each observed site, the log probability of each observation at each of the posterior's draws;
 * NULL on failure. The usual spelling is kiln_log_likelihood(.model = model, ...). */
KILN_API kiln_draws *kiln_log_likelihood_with(const kiln_predict_options *options);

/* The log predictive density of one of its sites: the sum over the observations of the logarithm of
 * their mean probability. NaN for NULL. */
KILN_API double kiln_drawn_lppd(const kiln_drawn_site *site);

/* PSIS-LOO on the training data; NULL on failure. The usual spelling is kiln_loo(.model = model,
 * ...). The result has the scalars "elpd_loo", "se", "p_loo", "observations" and "draws", and for
 * each observed site the arrays "elpd_loo/SITE", "p_loo/SITE", "pareto_k/SITE" and "observed/SITE".
 */
KILN_API kiln_values *kiln_loo_with(const kiln_predict_options *options);

/* Compares the models whose loo.csv are in these folders; NULL on failure, as when they score
 * different observations. The result has an element for each folder, in their order, in the arrays
 * "rank" (0 is best), "elpd_loo", "se", "p_loo", "elpd_diff", "dse" and "weight". */
KILN_API kiln_values *kiln_compare(const char *const *folders, int count);

typedef struct kiln_logp_options {
    size_t struct_size;
    void (*model)(void *context);
    void *context;
    const kiln_data *data;
    const char *device;
    int workers;
    int precision;       /* 32 or 64 (default) */
    const kiln_data *at; /* every latent by name, constrained */
} kiln_logp_options;

/* Stores the log joint density, with no Jacobian, and returns its gradient for each continuous
 * latent; NULL on failure. The usual spelling is kiln_logp(&log_prob, .model = model, ...). */
KILN_API kiln_values *kiln_logp_with(double *log_prob, const kiln_logp_options *options);

/* C++ cannot take the address of a compound literal, so the options pass through these. */
static inline kiln_draws *kiln_predict_(kiln_predict_options o) { return kiln_predict_with(&o); }
static inline kiln_draws *kiln_log_likelihood_(kiln_predict_options o) {
    return kiln_log_likelihood_with(&o);
}
static inline kiln_values *kiln_loo_(kiln_predict_options o) { return kiln_loo_with(&o); }
static inline kiln_values *kiln_logp_(double *log_prob, kiln_logp_options o) {
    return kiln_logp_with(log_prob, &o);
}

#define KILN_PREDICT_OPTIONS_(...) KILN_OPTIONS_(kiln_predict_options, __VA_ARGS__)
#define kiln_predict(...) kiln_predict_(KILN_PREDICT_OPTIONS_(__VA_ARGS__))
#define kiln_log_likelihood(...) kiln_log_likelihood_(KILN_PREDICT_OPTIONS_(__VA_ARGS__))
#define kiln_loo(...) kiln_loo_(KILN_PREDICT_OPTIONS_(__VA_ARGS__))
#define kiln_logp(log_prob, ...) kiln_logp_(log_prob, KILN_OPTIONS_(kiln_logp_options, __VA_ARGS__))

#endif
