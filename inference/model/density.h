/* A model as samplers and optimizers see it: a log density over unconstrained numbers, and the map
 * from those to its sites. The computations' inputs are the continuous latents, in order of name.
 * The whole position is their row-major elements, one latent after another. */
#ifndef KILN_INFERENCE_MODEL_DENSITY_H
#define KILN_INFERENCE_MODEL_DENSITY_H

#include "inference/model/init/proposals.h"
#include "inference/runtime/evaluator.h"

#include <kiln/density.h>

struct kiln_density {
    kiln_job job; /* its outputs are the log density, and then its gradient for each latent */
    kiln_evaluator gradient;
    kiln_job sites_job; /* its outputs are the latent and deterministic sites */
    kiln_evaluator sites;
    int64_t dimension;

    /* Only of a density that kiln_density_create made: */
    kiln_warnings warnings;
    char *device;        /* the copy that the jobs' options point to */
    kiln_draws *names;   /* a site for each latent, in its unconstrained shape */
    int64_t constrained; /* calls of kiln_density_constrain, which address its random numbers */
};

typedef struct kiln_density_spec {
    kiln_run_options options;
    const kiln_data *values; /* of the model's parameters, or NULL; the jobs' request */
    kiln_warnings *warnings;
    /* If there are chains, the placement that suits them. `threads` is as in kiln_nuts_options. */
    int chains, threads;
    /* Optional: traces with other coordinates, and ends with kiln_density_add_outputs. */
    kiln_status (*build)(kiln_computation *plan, const kiln_job *job);
} kiln_density_spec;

/* Starts `job` and `gradient` in a zeroed density. Finish it even on failure. */
kiln_status kiln_density_start(kiln_density *density, const kiln_density_spec *spec);
/* Starts `sites_job` and `sites`, unless they have been. */
kiln_status kiln_density_start_sites(kiln_density *density);
void kiln_density_finish(kiln_density *density);

/* A spec's `build`, for a density whose mode is that of the constrained latents. */
kiln_status kiln_density_build_without_jacobian(kiln_computation *plan, const kiln_job *job);
/* Adds the log density and its gradient for each input, which is named as its site. */
void kiln_density_add_outputs(kiln_computation *plan, kiln_tensor log_density);

kiln_status kiln_density_lay_out(const kiln_density *density, kiln_latent_layout *layout);
/* Writes the whole position at which the latents have their `values`, which may be NULL, or else
 * their .init. Those that have neither get NaN. A value beyond the bounds that the data implies
 * gets a coordinate that is not finite if `exact`, and otherwise 0. */
kiln_status kiln_density_locate(const kiln_density *density, const kiln_data *values, bool exact,
                                double *position);
/* Fails with the reason why the density or its gradient is not finite at a whole position. */
kiln_status kiln_density_explain(const kiln_density *density, const double *position);

/* From placement.c: the `rearrange` of a density's job, whose context is the spec. */
kiln_status kiln_density_place(kiln_job *job, const void *context);

/* From density_calls.c: kiln_density_create, with the Jacobian or without. */
kiln_density *kiln_density_open(const kiln_density_options *options, bool jacobian);
/* From there too: begins a public call. Fails if `position` is NULL and has elements. */
kiln_status kiln_density_begin_call(const kiln_density *density, const double *position);

#endif
