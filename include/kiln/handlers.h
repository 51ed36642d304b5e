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

typedef struct kiln_reparam_options {
    size_t struct_size;
    kiln_tensor centered; /* from 0 (default) to 1, fully centred; may be a parameter */
} kiln_reparam_options;

/* The calls behind the blocks below; kiln_leave takes their result. */
KILN_API int kiln_handler_enter(const kiln_handler *handler, size_t struct_size);
KILN_API int kiln_trace_enter(kiln_trace **trace);
KILN_API int kiln_replay_enter(const kiln_trace *trace);
KILN_API int kiln_seed_enter(uint64_t seed);
KILN_API int kiln_condition_enter(const char *site, kiln_tensor value);
KILN_API int kiln_uncondition_enter(void);
KILN_API int kiln_substitute_enter(const char *site, kiln_tensor value);
KILN_API int kiln_do_enter(const char *site, kiln_tensor value);
KILN_API int kiln_lift_enter(const char *parameter, kiln_distribution prior);
KILN_API int kiln_scope_enter(const char *prefix);
KILN_API int kiln_reparam_enter(const char *site, const kiln_reparam_options *options);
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
#define KILN_CONDITION(site, value) KILN_SCOPE_(kiln_condition_enter(site, KILN_TENSOR(value)))
/* Observed sites forget their values, and are latents. */
#define KILN_UNCONDITION() KILN_SCOPE_(kiln_uncondition_enter())
/* The named site has this value, broadcast. A latent is still scored, but neither drawn nor fitted.
 */
#define KILN_SUBSTITUTE(site, value) KILN_SCOPE_(kiln_substitute_enter(site, KILN_TENSOR(value)))
/* An intervention: the rest of the model gets this value, broadcast, in place of the site's. As in
 * Pyro, the site itself is still drawn or observed, and scored. The innermost wins. */
#define KILN_DO(site, value) KILN_SCOPE_(kiln_do_enter(site, KILN_TENSOR(value)))
/* The named parameter, or for NULL every one, is a latent. */
#define KILN_LIFT(parameter, prior) KILN_SCOPE_(kiln_lift_enter(parameter, prior))
/* Sites, plates and frozen values are named "prefix/name". A plate that bears the name of a column
 * of the data keeps it. */
#define KILN_SCOPE(prefix) KILN_SCOPE_(kiln_scope_enter(prefix))
/* KILN_REPARAM(site, .centered = ) non-centres a latent: "site_decentered" is sampled without its
 * location and scale, and the site is recorded as a function of that. */
/* clang-format off */
union kiln_reparam_probe_ { int none; kiln_tensor centered; };
#define KILN_REPARAM_SET_(o, keyword) \
    KILN_SET_NUMBER_(o, union kiln_reparam_probe_, centered, keyword)
#define KILN_REPARAM(...) KILN_SCOPE_(KILN_CALL_SETTING_(KILN_REPARAM_SET_, kiln_reparam_enter, \
    kiln_reparam_options, (KILN_FIRST_(__VA_ARGS__),), __VA_ARGS__))
/* clang-format on */
/* Log probabilities are multiplied by a non-negative number, or by one for each batch element. */
#define KILN_SCALE(scale) KILN_SCOPE_(kiln_scale_enter(KILN_TENSOR(scale)))
/* Batch elements where the mask is false add nothing to the log density or to any gradient. */
#define KILN_MASK(mask) KILN_SCOPE_(kiln_mask_enter(KILN_TENSOR(mask)))
/* KILN_BLOCK(site, ...) hides those sites from the handlers outside it; KILN_BLOCK() hides all. */
#define KILN_BLOCK(...)                                                                            \
    KILN_SCOPE_(__extension__({                                                                    \
        const char *const kiln_sites_[] = {"", __VA_ARGS__};                                       \
        kiln_block_enter(sizeof kiln_sites_ / sizeof *kiln_sites_ - 1, kiln_sites_ + 1);           \
    }))

#endif
