/* Filling in the objects of <kiln/results.h>. */
#ifndef KILN_INFERENCE_RESULTS_RESULTS_H
#define KILN_INFERENCE_RESULTS_RESULTS_H

#include "base/warnings.h"
#include "tensor/graph.h"

#include <kiln/results.h>

struct kiln_values {
    kiln_value *items;
    int count;
    kiln_warnings warnings;
};

kiln_shape kiln_value_shape(const kiln_value *value);
kiln_values *kiln_values_create(void);
/* Returns the new array's zeroed elements, or NULL. Names are copied, and may come in any order. */
double *kiln_values_add(kiln_values *values, const char *name, kiln_shape shape);
/* These three are for arrays named KIND/NAME. A NULL kind stands for NAME alone. */
double *kiln_values_add_in(kiln_values *values, const char *kind, const char *name,
                           kiln_shape shape);
void kiln_values_put(kiln_values *values, const char *kind, const char *name, kiln_shape shape,
                     const void *doubles);
const kiln_value *kiln_values_find_in(const kiln_values *values, const char *kind,
                                      const char *name);
/* NAME, if the array is named KIND/NAME; else NULL. */
const char *kiln_value_name_in(const kiln_value *array, const char *kind);
/* Returns its argument; or, if the thread holds an error, destroys it and returns NULL. */
static inline kiln_values *kiln_values_unless_failed(kiln_values *values) {
    return kiln_failed() ? (kiln_values_destroy(values), NULL) : values;
}

typedef struct kiln_drawn {
    kiln_drawn_site site; /* first, so that the public pointer leads here */
    double *draws;
    char *plates[KILN_MAX_RANK];          /* the name of each axis's, or NULL */
    char **labels[KILN_MAX_RANK];         /* of each axis's positions, or NULL */
    struct kiln_diagnostics *diagnostics; /* of each element, if the draws are chains'; or NULL */
    /* If fewer draws are kept than were made: each element's mean and sd over them all; or NULL. */
    double *moments;
    struct kiln_log_sum
        *likelihoods;  /* with those, of log likelihoods: each one's mean likelihood */
    bool discrete;     /* the site, whatever is drawn of it */
    bool predicted;    /* an observed site, drawn anew */
    char **categories; /* if that observes codes: their labels; or NULL */
    int64_t category_count;
    bool as_labels; /* the draws are those labels, which are numbers, and not their codes */
} kiln_drawn;

/* How a fit ended. */
typedef enum kiln_ending { KILN_FINISHED, KILN_UNCONVERGED, KILN_INTERRUPTED } kiln_ending;

struct kiln_draws {
    kiln_drawn *sites;
    int site_count;
    struct kiln_training *training; /* NULL unless these are the draws of a fit */
    struct kiln_training *basis;    /* of the fit behind a prediction or a likelihood, or NULL */
    int basis_chains; /* if draws that are no chains follow a fit's, chain after chain; else 0 */
    kiln_draws *scored_at; /* of log likelihoods: the smaller latents at each draw; else NULL */
    enum {
        KILN_FROM_POSTERIOR,
        KILN_FROM_PRIOR,
        KILN_FROM_PREDICTION,
        KILN_FROM_LIKELIHOOD
    } source;
    kiln_ending ending;         /* of the fit whose draws these are */
    uint64_t seed;              /* of independent draws */
    struct kiln_chains *chains; /* NULL for independent draws */
    kiln_warnings warnings;
};

kiln_shape kiln_drawn_shape(const kiln_drawn_site *site); /* of one draw */
kiln_draws *kiln_draws_create(void);
kiln_draws *kiln_draws_unless_failed(kiln_draws *draws); /* as for values */
/* Sites come in order of name. The result is valid until the next is added; NULL on failure. */
kiln_drawn *kiln_draws_add(kiln_draws *draws, const char *name, kiln_shape shape, int64_t count);
void kiln_drawn_free(kiln_drawn *drawn); /* of a site that is taken out of its draws */
void kiln_draws_warn_of_nans(kiln_draws *draws);
kiln_status kiln_drawn_plate(kiln_drawn *drawn, int axis, const char *name);          /* copied */
kiln_status kiln_drawn_label(kiln_drawn *drawn, int axis, const char *const *labels); /* copied */
kiln_status kiln_drawn_categories(kiln_drawn *drawn, const char *const *labels, int64_t count);
kiln_status kiln_drawn_describe_as(kiln_drawn *drawn, const kiln_drawn *like); /* all of those */

#endif
