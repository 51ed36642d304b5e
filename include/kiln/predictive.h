/* Prediction for a service: a model and a fit are compiled once, and then answer for any rows, from
 * any number of threads. docs/prediction.md has the rules. */
#ifndef KILN_PREDICTIVE_H
#define KILN_PREDICTIVE_H

#include <kiln/query.h>

typedef struct kiln_predictive kiln_predictive;

/* The usual spelling is kiln_predictive_create(.model = model, .fit = "fit"); NULL on failure.
 * `.data` is needed only for arrays that are not columns of the rows, and `.workers` is how many
 * threads can compute at once. It keeps nothing that the options point to. */
KILN_API kiln_predictive *kiln_predictive_create_with(const kiln_predict_options *options);
KILN_API void kiln_predictive_destroy(kiln_predictive *predictive);
/* NULL past the last. */
KILN_API const char *kiln_predictive_warning(const kiln_predictive *predictive, int index);

typedef struct kiln_predictive_draws_options {
    size_t struct_size;
    uint64_t seed; /* default: that of kiln_predictive_create */
} kiln_predictive_draws_options;

/* kiln_predictive_draws(predictive, rows, .seed = ) gives what kiln_predict would for the sites of
 * the rows, and neither traces nor compiles. NULL on failure. */
KILN_API kiln_draws *kiln_predictive_draws_with(kiln_predictive *predictive, const kiln_data *rows,
                                                const kiln_predictive_draws_options *options);
#define kiln_predictive_draws(predictive, ...)                                                     \
    KILN_CALL_(kiln_predictive_draws_with, kiln_predictive_draws_options,                          \
               (predictive, KILN_FIRST_(__VA_ARGS__), ), __VA_ARGS__)

/* Draws the latents and deterministic sites of a handwritten guide, for any number of new rows;
 * NULL on failure. The usual spelling is kiln_encode(.guide = guide, .data = rows, .fit = "fit").
 */
KILN_API kiln_draws *kiln_encode_with(const kiln_predict_options *options);

static inline kiln_predictive *kiln_predictive_create_(kiln_predict_options o) {
    return kiln_predictive_create_with(&o);
}
static inline kiln_draws *kiln_encode_(kiln_predict_options o) { return kiln_encode_with(&o); }

#define kiln_predictive_create(...) kiln_predictive_create_(KILN_PREDICT_OPTIONS_(__VA_ARGS__))
#define kiln_encode(...) kiln_encode_(KILN_PREDICT_OPTIONS_(__VA_ARGS__))

#endif
