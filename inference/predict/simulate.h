/* Drawing the sites of a model by running it forward, many particles at a time. */
#ifndef KILN_INFERENCE_PREDICT_SIMULATE_H
#define KILN_INFERENCE_PREDICT_SIMULATE_H

#include "inference/runtime/job.h"

/* How many numbers the draws of huge sites may hold between them: 512 MB. */
#define KILN_DRAW_BUDGET (INT64_C(1) << 26)

/* With a `fit`, draws the latent and deterministic sites from its guide; with none, every site from
 * the prior. Sites that are too large for `budget` keep fewer. NULL on failure. */
kiln_draws *kiln_forward_draws(const kiln_svi_options *options, kiln_svi *fit, int64_t count,
                               int64_t budget);

/* The same from a stored posterior, whose warnings the result takes over. */
struct kiln_posterior;
kiln_draws *kiln_replayed_draws(struct kiln_posterior *posterior, int64_t count, int64_t budget);

bool kiln_site_is_drawn(const kiln_site *site); /* or recorded */
/* How many of a forward program's outputs, which are the first, hold sites. */
int kiln_site_output_count(const kiln_computation *plan);
/* The shape of one draw of a forward program's output. */
kiln_shape kiln_output_shape(const kiln_job *job, int output);

/* How many draws of the model one step of a forward program makes. */
int64_t kiln_chunk_of(const kiln_trace *model);

/* Names the positions of each axis whose plate bears a coded column's name. */
kiln_status kiln_drawn_label_axes(kiln_drawn *drawn, const kiln_site *site,
                                  const kiln_tracer *tracer);

/* A seed for randomness that is apart from training's, and from that of any other purpose. */
uint64_t kiln_seed_for(uint64_t seed, const char *purpose);

/* What kiln_step reads without a fit's steps, so that a schedule in the model is at its end. */
enum { KILN_LATE_STEP = 1 << 30 };

/* A forward program counts draws with its step, so t gets the plan's dial in place of kiln_step. */
kiln_tensor kiln_stop_clock(kiln_computation *plan, kiln_tensor t);

#endif
