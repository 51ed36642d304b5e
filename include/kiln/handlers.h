/* Handlers: blocks that change what the sites inside them do. Each thread has its own stack.
 * A site visits the `before` hooks from the innermost handler outwards, is drawn and scored, and
 * visits the `after` hooks on the way back. Leaving a block by return, break or goto pops it. */
#ifndef KILN_HANDLERS_H
#define KILN_HANDLERS_H

#include <kiln/trace.h>

/* A handler of your own. Either hook may be NULL. */
typedef struct kiln_handler {
    void (*before)(kiln_site *site, void *context);
    void (*after)(kiln_site *site, void *context);
    void *context;
} kiln_handler;

/* The calls behind the blocks below; kiln_leave takes their result. */
KILN_API int kiln_handler_enter(const kiln_handler *handler, size_t struct_size);
KILN_API int kiln_trace_enter(kiln_trace **trace);
KILN_API int kiln_replay_enter(const kiln_trace *trace);
KILN_API int kiln_seed_enter(uint64_t seed);
KILN_API int kiln_condition_enter(const char *site, kiln_tensor value);
KILN_API int kiln_block_enter(int count, const char *const *sites);
KILN_API int kiln_scale_enter(kiln_tensor scale);
KILN_API int kiln_mask_enter(kiln_tensor mask);

/* The handler is copied. */
#define KILN_HANDLER(...) KILN_SCOPE_(kiln_handler_enter((__VA_ARGS__), sizeof(kiln_handler)))
/* Records the block's sites in a new *trace, which lasts as long as the model's tensors do. */
#define KILN_TRACE(trace) KILN_SCOPE_(kiln_trace_enter(trace))
/* Latents take the values of the trace's samples of the same names. */
#define KILN_REPLAY(trace) KILN_SCOPE_(kiln_replay_enter(trace))
/* Draws use this seed in place of the run's. The innermost seed wins. */
#define KILN_SEED(seed) KILN_SCOPE_(kiln_seed_enter(seed))
/* The named sample is observed to have this value. */
#define KILN_CONDITION(site, value) KILN_SCOPE_(kiln_condition_enter(site, KILN_LIFT(value)))
/* Log probabilities are multiplied by a non-negative number, or by one for each batch element. */
#define KILN_SCALE(scale) KILN_SCOPE_(kiln_scale_enter(KILN_LIFT(scale)))
/* Batch elements where the mask is false add nothing to the log density or to any gradient. */
#define KILN_MASK(mask) KILN_SCOPE_(kiln_mask_enter(KILN_LIFT(mask)))
/* KILN_BLOCK(site, ...) hides those sites from the handlers outside it; KILN_BLOCK() hides all. */
#define KILN_BLOCK(...)                                                                            \
    KILN_SCOPE_(__extension__({                                                                    \
        const char *const kiln_sites_[] = {"", __VA_ARGS__};                                       \
        kiln_block_enter(sizeof kiln_sites_ / sizeof *kiln_sites_ - 1, kiln_sites_ + 1);           \
    }))

#endif
