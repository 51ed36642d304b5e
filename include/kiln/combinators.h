/* Distributions made from others. Their own arguments broadcast with the batch of the base. */
#ifndef KILN_COMBINATORS_H
#define KILN_COMBINATORS_H

#include <kiln/family.h>
#include <kiln/keywords.h>

/* kiln_mixture(mixing, components) has its components along the last batch axis of one
 * distribution, and kiln_mixture(mixing, a, b, ...) lists them. `mixing` is a Categorical. */
KILN_API kiln_distribution kiln_mixture_of(kiln_distribution mixing, int count,
                                           const kiln_distribution *components);

/* The next six take a distribution of single numbers; apply kiln_iid or kiln_to_event afterwards.
 */

/* The base, given that it lies from `low` to `high`, both included. Either may be infinite. */
KILN_API kiln_distribution kiln_truncated(kiln_distribution base, kiln_tensor low,
                                          kiln_tensor high);
/* A draw of the base that lies beyond a bound is reported as that bound. */
KILN_API kiln_distribution kiln_censored(kiln_distribution base, kiln_tensor low, kiln_tensor high);
/* 0 with probability `gate`, and otherwise a draw of the base, which may be 0 too. */
KILN_API kiln_distribution kiln_zero_inflated(kiln_distribution base, kiln_tensor gate);
KILN_API kiln_distribution kiln_zero_inflated_logits(kiln_distribution base,
                                                     kiln_tensor gate_logits);
/* 0 with probability `gate`, and otherwise a draw of the base, given that it is not 0. */
KILN_API kiln_distribution kiln_hurdle(kiln_distribution base, kiln_tensor gate);
KILN_API kiln_distribution kiln_hurdle_logits(kiln_distribution base, kiln_tensor gate_logits);

/* ---- Transforms ---- */

/* Defines an invertible map y = forward(x) of numbers, or of vectors to vectors of the same size.
 * Formulas get the arguments as a family's do. */
typedef struct kiln_bijection {
    const char *name;
    kiln_argument arguments[KILN_MAX_ARGUMENTS];
    int event_rank;                 /* 0, or 1 for vectors */
    bool decreasing;                /* of numbers: y falls as x rises */
    kiln_constraint (*range)(void); /* where y can lie; NULL for anywhere */
    kiln_tensor (*forward)(const kiln_tensor *arguments, kiln_tensor x);
    kiln_tensor (*inverse)(const kiln_tensor *arguments, kiln_tensor y);
    /* log |det dy/dx|, for each number or vector. */
    kiln_tensor (*log_det)(const kiln_tensor *arguments, kiln_tensor x);
    const void *state; /* for kiln_formula_state; borrowed until the fit or trace is destroyed */
} kiln_bijection;

/* A bijection with its arguments: a handle like a distribution's, whose fields are private. */
typedef struct kiln_transform {
    const struct kiln_bound_bijection *state;
    kiln_tensor anchor;
} kiln_transform;

/* loc + scale * x. The scale is positive, or else a function of the data that is all negative. */
KILN_API kiln_transform kiln_affine_transform(kiln_tensor loc, kiln_tensor scale);
KILN_API kiln_transform kiln_exp_transform(void);
KILN_API kiln_transform kiln_sigmoid_transform(void);
/* The map from unbounded numbers into the constraint's set that a fit uses. */
KILN_API kiln_transform kiln_biject_to(kiln_constraint constraint);
/* kiln_transform_of(&bijection, argument, ...), with or without arguments, is your own. The
 * descriptor is copied. */
KILN_API kiln_transform kiln_transform_from(const kiln_bijection *bijection, size_t bijection_size,
                                            int count, const kiln_tensor *arguments);

/* kiln_transformed(base, transform, ...): a continuous base's draws, passed through each in turn.
 */
KILN_API kiln_distribution kiln_transformed_of(kiln_distribution base, int count,
                                               const kiln_transform *transforms);

/* clang-format off */
/* Calls f(first, count, items), and names each item once. */
#define KILN_WITH_LIST_AS_(list, f, first, type, ...) __extension__({ \
    const type list[] = {__VA_ARGS__}; \
    f(first, sizeof(list) / sizeof *(list), list); })
#define KILN_WITH_LIST_(...) KILN_WITH_LIST_AS_(KILN_JOIN(kiln_items_, __COUNTER__), __VA_ARGS__)
#define kiln_mixture(mixing, ...) \
    KILN_WITH_LIST_(kiln_mixture_of, mixing, kiln_distribution, __VA_ARGS__)
#define kiln_transformed(base, ...) \
    KILN_WITH_LIST_(kiln_transformed_of, base, kiln_transform, __VA_ARGS__)
#define KILN_AND_TENSOR_(unused, x) , KILN_TENSOR(x)
#define KILN_TRANSFORM_AS_(list, ...) __extension__({ \
    const kiln_tensor list[] = {{0} KILN_EACH_(KILN_AND_TENSOR_, 0, __VA_ARGS__)}; \
    kiln_transform_from(KILN_FIRST_(__VA_ARGS__), sizeof(kiln_bijection), \
                        sizeof(list) / sizeof *(list) - 1, (list) + 1); })
#define kiln_transform_of(...) KILN_TRANSFORM_AS_(KILN_JOIN(kiln_items_, __COUNTER__), __VA_ARGS__)
/* clang-format on */

#define kiln_truncated(base, low, high) kiln_truncated(base, KILN_TENSOR(low), KILN_TENSOR(high))
#define kiln_censored(base, low, high) kiln_censored(base, KILN_TENSOR(low), KILN_TENSOR(high))
#define kiln_zero_inflated(base, gate) kiln_zero_inflated(base, KILN_TENSOR(gate))
#define kiln_zero_inflated_logits(base, logits) kiln_zero_inflated_logits(base, KILN_TENSOR(logits))
#define kiln_hurdle(base, gate) kiln_hurdle(base, KILN_TENSOR(gate))
#define kiln_hurdle_logits(base, logits) kiln_hurdle_logits(base, KILN_TENSOR(logits))
#define kiln_affine_transform(loc, scale)                                                          \
    kiln_affine_transform(KILN_TENSOR(loc), KILN_TENSOR(scale))

#endif
