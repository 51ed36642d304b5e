/* A model's log posterior density as a function of unconstrained numbers, for a sampler or an
 * optimizer of your own. A position is an array of kiln_density_dimension doubles. One thread uses
 * a density at a time. Under mpirun every process makes the same calls with the same positions, and
 * each gets the whole result. A call that fails leaves kiln_error() set. */
#ifndef KILN_DENSITY_H
#define KILN_DENSITY_H

#include <kiln/chains.h>
#include <kiln/data.h>

typedef struct kiln_density kiln_density;

typedef struct kiln_density_options {
    size_t struct_size;
    void (*model)(void *context);
    void *context;         /* borrowed like `data`; every worker's thread reads it */
    const kiln_data *data; /* optional; borrowed until the density is destroyed */
    const char *device;    /* as for a fit; "auto" leaves a small model on the CPU */
    int workers;
    int precision; /* of the model's arithmetic: 32 or 64 (default) */
    uint64_t seed; /* of the draws of discrete latents, which the density itself sums out */
    /* Constrained values for the model's kiln_param sites, by name; borrowed like `data`. */
    const kiln_data *parameters;
} kiln_density_options;

/* Traces, compiles and binds the data; NULL on failure. The usual spelling is
 * kiln_density_create(.model = model, .data = data, ...). */
KILN_API kiln_density *kiln_density_create_with(const kiln_density_options *options);
KILN_API void kiln_density_destroy(kiln_density *density);

KILN_API int64_t kiln_density_dimension(const kiln_density *density);
/* Writes a coordinate's name as snprintf does, and returns its whole length: mu, beta[0]. The name
 * is empty if there is no such coordinate. */
KILN_API size_t kiln_density_name(const kiln_density *density, int64_t coordinate, char *name,
                                  size_t capacity);
KILN_API const char *kiln_density_warning(const kiln_density *density,
                                          int index); /* NULL past last */

/* The log density, with the Jacobian and all constants, and its gradient. Either result may be
 * NULL. One that is infinite or NaN is no failure: a sampler rejects that position. */
KILN_API kiln_status kiln_density_gradient(kiln_density *density, const double *position,
                                           double *log_prob, double *gradient);
/* Fails, naming the site and the cause, unless the log density and its gradient are finite. */
KILN_API kiln_status kiln_density_check(kiln_density *density, const double *position);

/* The latent and deterministic sites at a position; NULL on failure. The caller destroys them. Each
 * call draws the discrete latents anew, given the others. */
KILN_API kiln_values *kiln_density_constrain(kiln_density *density, const double *position);
/* The position of the continuous latents' `values`. Other arrays among them are ignored. */
KILN_API kiln_status kiln_density_unconstrain(kiln_density *density, const kiln_data *values,
                                              double *position);

/* Turns `chains` times `length` positions, chain after chain and without the warm-up, into draws of
 * the sites, with diagnostics and warnings; NULL on failure. The caller destroys them. */
KILN_API kiln_draws *kiln_density_draws(kiln_density *density, const double *positions, int chains,
                                        int64_t length);

/* C++ cannot take the address of a compound literal, so the options pass through this. */
static inline kiln_density *kiln_density_create_(kiln_density_options o) {
    return kiln_density_create_with(&o);
}
#define kiln_density_create(...)                                                                   \
    kiln_density_create_(KILN_OPTIONS_(kiln_density_options, __VA_ARGS__))

#endif
