/* A probe: a program that gives the loss and its gradient at one unconstrained point, whose
 * coordinates are all the latents and trained parameters of a fit. */
#ifndef KILN_INFERENCE_SVI_INIT_OBJECTIVE_H
#define KILN_INFERENCE_SVI_INIT_OBJECTIVE_H

#include "inference/model/init/proposals.h"
#include "inference/runtime/evaluator.h"
#include "inference/svi/step.h"

typedef struct kiln_probe {
    kiln_svi_options options;
    kiln_warnings warnings; /* which the fit has already given */
    kiln_job job;           /* whose `labelled` is the loss */
    int64_t least_batch;
    bool declared_supports;    /* as in the fit's plan */
    kiln_latent_layout layout; /* whose step is what kiln_step() reads */
    int64_t *offsets;          /* of each of the job's parameters in a point, and then the size */
    int64_t size;
    double work;     /* operations in an evaluation, roughly */
    double rounding; /* the relative error of a loss */
    int64_t evaluations;
    kiln_evaluator evaluator; /* from a point to the gradient, and then the loss */
} kiln_probe;

/* NULL, with no error, if the fit has too many latents to hold several copies of on the host, or
 * latents for rows that the probe cannot afford to cover. `fit` must outlive the probe. */
kiln_probe *kiln_probe_create(kiln_job *fit);
void kiln_probe_destroy(kiln_probe *probe);

/* Infinity if the loss or the gradient is not finite, and on failure, whose error stays held. */
double kiln_probe_at(kiln_probe *probe, const double *point, double *gradient);

/* The point at which the fit starts, before the first evaluation. */
kiln_status kiln_probe_origin(kiln_probe *probe, double *point);

/* Where a latent or a declared parameter begins in a point. */
int64_t kiln_probe_latent_offset(const kiln_probe *probe, const char *site);
int64_t kiln_probe_parameter_offset(const kiln_probe *probe, const char *parameter);
/* The latent or parameter that a coordinate belongs to. */
const char *kiln_probe_owner(const kiln_probe *probe, int64_t coordinate);

#endif
