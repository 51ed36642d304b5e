/* The model behind BridgeStan's handle. Its clients call one from many threads at once, so each
 * call takes a density that no other is using. */
#ifndef KILN_INFERENCE_BRIDGESTAN_MODEL_H
#define KILN_INFERENCE_BRIDGESTAN_MODEL_H

#include "inference/bridgestan/layout.h"

#include <pthread.h>

/* A density, with room for the vectors of a call, in Kiln's order. */
typedef struct kiln_bs_density {
    struct kiln_bs_density *next;
    kiln_density *density;
    bool jacobian;
    double *position, *gradient, *shifted;
} kiln_bs_density;

typedef struct kiln_bs_model {
    const char *name;
    kiln_text info;
    kiln_density_options options;
    kiln_data *data; /* that the client gave, or NULL */
    kiln_stan_layout position;
    kiln_stan_layout sites[2][2]; /* with transformed parameters, with generated quantities */
    pthread_mutex_t lock;
    kiln_bs_density *idle[2]; /* without the Jacobian, and with it */
} kiln_bs_model;

/* `data` is as for kiln_bs_read. NULL on failure. */
kiln_bs_model *kiln_bs_model_create(const char *name, const kiln_density_options *options,
                                    const char *data, unsigned seed);
void kiln_bs_model_destroy(kiln_bs_model *model);

/* Begins a call, at a position in Stan's order unless that is NULL. NULL on failure. */
kiln_bs_density *kiln_bs_take(kiln_bs_model *model, bool jacobian, const double *position);
void kiln_bs_give_back(kiln_bs_model *model, kiln_bs_density *taken); /* accepts NULL */

/* A JSON object, or the path of any file of data. NULL on failure, and with no error for nothing.
 */
kiln_data *kiln_bs_read(const char *text);

#endif
