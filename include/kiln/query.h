/* Questions to a model that need no fit: draws from its prior, and its log density at a point.
 * Neither subsamples. Pointers in the options are borrowed for the call, and the fields that
 * kiln_svi_options also has mean the same. */
#ifndef KILN_QUERY_H
#define KILN_QUERY_H

#include <kiln/results.h>

typedef struct kiln_data kiln_data;

typedef struct kiln_predict_options {
    size_t size; /* of this struct; the macro sets it */
    void (*model)(void *context);
    void *context;
    const kiln_data *data;
    const char *device;
    int workers;
    int precision; /* 32 (default) or 64 */
    uint64_t seed;
    int64_t draws; /* default 1,000 */
} kiln_predict_options;

/* Draws every site, observed ones too, from the prior; NULL on failure. The usual spelling is
 * kiln_predict(.model = model, .data = data, ...). */
KILN_API kiln_draws *kiln_predict_with(const kiln_predict_options *options);

typedef struct kiln_logp_options {
    size_t size; /* of this struct; the macro sets it */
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
static inline kiln_values *kiln_logp_(double *log_prob, kiln_logp_options o) {
    return kiln_logp_with(log_prob, &o);
}

#define kiln_predict(...)                                                                          \
    kiln_predict_(                                                                                 \
        __extension__(kiln_predict_options){.size = sizeof(kiln_predict_options), __VA_ARGS__})
#define kiln_logp(log_prob, ...)                                                                   \
    kiln_logp_(log_prob,                                                                           \
               __extension__(kiln_logp_options){.size = sizeof(kiln_logp_options), __VA_ARGS__})

#endif
