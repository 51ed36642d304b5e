/* Sites as Stan lays them out in a vector: in the model's order, each with its first index running
 * fastest. Kiln's own vectors have them in order of name, and row-major. */
#ifndef KILN_INFERENCE_BRIDGESTAN_LAYOUT_H
#define KILN_INFERENCE_BRIDGESTAN_LAYOUT_H

#include "inference/model/density.h"

/* Starts as {0}. */
typedef struct kiln_stan_layout {
    int count;
    int64_t *places; /* of each element, in Kiln's vector */
    kiln_text names; /* w.2.1, between commas */
} kiln_stan_layout;

/* Of the density's position. */
kiln_status kiln_stan_layout_of_position(const kiln_density *density, kiln_stan_layout *layout);
/* Of the outputs of its started `sites`. Continuous latents are Stan's parameters. Deterministic
 * sites are transformed parameters, unless they are random: discrete latents, and what depends on
 * one, are generated quantities. */
kiln_status kiln_stan_layout_of_sites(const kiln_density *density, bool transformed, bool generated,
                                      kiln_stan_layout *layout);
void kiln_stan_layout_free(kiln_stan_layout *layout);

#endif
