/* Drawing the sites of a model by running it forward, many particles at a time. */
#ifndef KILN_INFERENCE_PREDICT_SIMULATE_H
#define KILN_INFERENCE_PREDICT_SIMULATE_H

#include "inference/runtime/particles.h"
#include "inference/runtime/site_lists.h"

#include <kiln/svi.h>

/* Where the latents come from: the prior, a guide, or the draws of a posterior. */
typedef struct kiln_draw_source {
    const void *context; /* for the three calls */
    /* Traces the model, and adds an output with a chunk of draws for each site. */
    kiln_status (*build)(kiln_computation *plan, const kiln_job *job, const void *context);
    /* Optional: before the first chunk, and before the one that begins at `first` of `count`. */
    kiln_status (*start)(kiln_job *job, const void *context);
    kiln_status (*feed)(kiln_job *job, const void *context, int64_t first, int64_t count);
    const char *purpose; /* for kiln_seed_for */
    int64_t step;        /* what kiln_step() reads, unless `start` sets another */
    bool exact_moments; /* a huge site's mean and standard deviation include the draws that it drops
                         */
} kiln_draw_source;

kiln_status kiln_check_draw_count(int64_t count);
/* Adds `count` draws of each site to `draws`; sites that are too large for `budget` keep fewer. The
 * caller sets the job's options and warnings, and any parent. */
kiln_status kiln_simulate(kiln_draws *draws, kiln_job job, const kiln_draw_source *source,
                          int64_t count, int64_t budget);
/* For a source's `build`: adds an output with `chunk` draws of t. */
void kiln_add_drawn_output(kiln_computation *plan, kiln_output output, kiln_tensor t,
                           int64_t chunk);
/* Ends a source's `build` that has given every latent a value: adds the sites as they were traced.
 */
kiln_status kiln_add_drawn_sites(kiln_computation *plan, const kiln_job *job);

/* For a site that keeps fewer than `count` draws: warns, and with `exact` makes room for moments.
 */
void kiln_keep_fewer(kiln_draws *draws, kiln_drawn *drawn, int64_t count, bool exact);
/* Adds draws, `stride` apart, of `count` elements from `first` on. The very first draw must be
 * stored already. */
void kiln_moments_add(kiln_drawn *drawn, int64_t first, int64_t count, const double *values,
                      int64_t draws, int64_t stride);
void kiln_moments_finish(kiln_drawn *drawn, int64_t draws);

/* After a step: fails if any of its first `draws` particles used an index out of range. */
kiln_status kiln_judge_indices(kiln_job *job, int64_t draws);

/* How many of a forward program's outputs, which are the first, hold sites. */
int kiln_site_output_count(const kiln_computation *plan);
/* The shape of one draw of a forward program's output. */
kiln_shape kiln_output_shape(const kiln_job *job, int output);

#endif
