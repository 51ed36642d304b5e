/* What all programs that draw have in common: seeds, chunks of particles, and room for the draws.
 */
#ifndef KILN_INFERENCE_RUNTIME_PARTICLES_H
#define KILN_INFERENCE_RUNTIME_PARTICLES_H

#include "inference/runtime/job.h"

/* How many numbers the draws of huge sites may hold between them: 512 MB. */
#define KILN_DRAW_BUDGET (INT64_C(1) << 26)

/* How many draws of the model one step of a forward program makes. */
int64_t kiln_chunk_of(const kiln_trace *model);

/* Names each axis after its plate, and its positions if that bears a coded column's name. */
kiln_status kiln_drawn_label_axes(kiln_drawn *drawn, const kiln_site *site,
                                  const kiln_tracer *tracer);

/* A seed for randomness that is apart from training's, and from that of any other purpose. */
uint64_t kiln_seed_for(uint64_t seed, const char *purpose);

/* What kiln_step reads without a fit's steps, so that a schedule in the model is at its end. */
enum { KILN_LATE_STEP = 1 << 30 };

/* A forward program counts draws with its step, so t gets the host's scalar for kiln_step. */
kiln_tensor kiln_with_host_step(kiln_computation *plan, kiln_tensor t);

#endif
