/* Defining a distribution. A family is a constant descriptor whose formulas are tensor operations;
 * gradients, checks of arguments and support, shapes and every backend follow from it. The
 * library's own distributions are made the same way. */
#ifndef KILN_FAMILY_H
#define KILN_FAMILY_H

#include <kiln/distributions.h>

#define KILN_MAX_ARGUMENTS 6

typedef enum kiln_argument_rule {
    /* For each element. */
    KILN_RULE_NUMBER,    /* anything but NaN */
    KILN_RULE_LOGARITHM, /* finite, or minus infinity */
    KILN_RULE_FINITE,
    KILN_RULE_POSITIVE,
    KILN_RULE_NONNEGATIVE,
    KILN_RULE_PROBABILITY,
    KILN_RULE_ABOVE_PREVIOUS, /* greater than the argument before it */
    KILN_RULE_INTEGER,
    KILN_RULE_COUNT, /* 0, 1, 2, ... */
    /* For an argument of event rank 1. */
    KILN_RULE_SIMPLEX,
    KILN_RULE_ORDERED,
    /* For an argument of event rank 2. */
    KILN_RULE_LOWER_CHOLESKY,
    KILN_RULE_POSITIVE_DEFINITE
} kiln_argument_rule;

typedef struct kiln_argument {
    const char *name;
    kiln_argument_rule rule;
    /* The log density is not finite wherever the rule is broken, so no check is added to it. Even
     * without this it must not be finite for NaN, nor at an open end of the rule's range. */
    bool self_checking;
    int event_rank; /* how many of its last axes are not batch axes: 1 for a vector */
    /* A further rule: a truth for each batch element, and the words that follow "must be". */
    kiln_tensor (*test)(const kiln_tensor *arguments);
    const char *must_be;
} kiln_argument;

/* Where a draw's random numbers come from, and the shape that it must have. */
typedef struct kiln_noise_address kiln_noise_address;

/* Formulas get the arguments as reals, not broadcast, and their results need only broadcast to the
 * shape that is due. Only the name, one of the supports and `log_prob` are required. */
typedef struct kiln_family {
    const char *name;
    kiln_argument arguments[KILN_MAX_ARGUMENTS]; /* up to the first without a name */
    /* 1 for vectors and 2 for square matrices, whose size is the support's, or else the last size
     * of the first argument that has an event. A support of vectors or matrices implies it. */
    int event_rank;
    bool reparameterized; /* draws have pathwise gradients */
    /* A draw is the argument "loc", if there is one, plus "scale" times a draw with loc 0 and
     * scale 1. For vectors the scale is "scale_tril", or the Cholesky factor of "covariance". */
    bool location_scale;
    kiln_constraint (*support)(void);
    kiln_constraint (*support_of)(const kiln_tensor *arguments);
    /* For a real value inside the support, summed over the event. Best as a flat sum: addends of
     * data alone are computed once, and those that lack a plate's axis leave its loop. */
    kiln_tensor (*log_prob)(const kiln_tensor *arguments, kiln_tensor value);
    /* Without it draws come from `icdf`; with neither, the density counts as improper. */
    kiln_tensor (*draw)(const kiln_tensor *arguments, const kiln_noise_address *at);
    kiln_tensor (*mean)(const kiln_tensor *arguments);
    kiln_tensor (*variance)(const kiln_tensor *arguments); /* of each element */
    /* For a finite value within the support's bounds, whole if that is discrete. Any one of the
     * three gives the others, but only a formula of its own keeps each accurate in its tail. */
    kiln_tensor (*cdf)(const kiln_tensor *arguments, kiln_tensor value);
    kiln_tensor (*log_cdf)(const kiln_tensor *arguments, kiln_tensor value);
    kiln_tensor (*log_survival)(const kiln_tensor *arguments, kiln_tensor value);
    kiln_tensor (*icdf)(const kiln_tensor *arguments, kiln_tensor probability);
    /* Yours, for the formulas. Like the family, it is borrowed; workers read it at once. */
    const void *state;
} kiln_family;

/* Inside a formula of a family or a bijection, given the `arguments` pointer that it was called
 * with: that descriptor's `state`. */
KILN_API const void *kiln_formula_state(const kiln_tensor *arguments);

/* kiln_distribution_of(&family, argument, ...) is a distribution of the family, which is borrowed
 * until the fit or trace is destroyed. */
KILN_API kiln_distribution kiln_distribution_from(const kiln_family *family, size_t family_size,
                                                  int count, const kiln_tensor *arguments);

/* For samplers: independent numbers in the address's shape, to which any parameter broadcasts. A
 * sampler that needs several sets gives each a `part` of its own, from 0. */
KILN_API kiln_tensor kiln_uniform_noise(const kiln_noise_address *at, int part); /* in (0, 1) */
KILN_API kiln_tensor kiln_normal_noise(const kiln_noise_address *at, int part);
/* The logarithm of a Gamma(concentration, 1) draw, with a pathwise gradient. */
KILN_API kiln_tensor kiln_log_gamma_noise(const kiln_noise_address *at, int part,
                                          kiln_tensor concentration);
KILN_API kiln_tensor kiln_poisson_noise(const kiln_noise_address *at, int part, kiln_tensor rate);
KILN_API kiln_tensor kiln_draw(const kiln_noise_address *at, int part,
                               kiln_distribution distribution);
/* The address with its last `dropped` axes removed, and then one of `size` added unless that is 0:
 * kiln_noise_axes(at, 1, 0) gives one number for each vector. */
KILN_API const kiln_noise_address *kiln_noise_axes(const kiln_noise_address *at, int dropped,
                                                   int64_t size);

/* clang-format off */
#define KILN_TENSORS1_(a) KILN_TENSOR(a)
#define KILN_TENSORS2_(a, ...) KILN_TENSOR(a), KILN_TENSORS1_(__VA_ARGS__)
#define KILN_TENSORS3_(a, ...) KILN_TENSOR(a), KILN_TENSORS2_(__VA_ARGS__)
#define KILN_TENSORS4_(a, ...) KILN_TENSOR(a), KILN_TENSORS3_(__VA_ARGS__)
#define KILN_TENSORS5_(a, ...) KILN_TENSOR(a), KILN_TENSORS4_(__VA_ARGS__)
#define KILN_TENSORS6_(a, ...) KILN_TENSOR(a), KILN_TENSORS5_(__VA_ARGS__)
#define KILN_DISTRIBUTION_AS_(list, family, ...) __extension__({ \
    const kiln_tensor list[] = {KILN_NINTH_(__VA_ARGS__, kiln_too_many_arguments, \
        kiln_too_many_arguments, KILN_TENSORS6_, KILN_TENSORS5_, KILN_TENSORS4_, KILN_TENSORS3_, \
        KILN_TENSORS2_, KILN_TENSORS1_, 0)(__VA_ARGS__)}; \
    kiln_distribution_from(family, sizeof(kiln_family), sizeof(list) / sizeof *(list), list); })
#define kiln_distribution_of(family, ...) \
    KILN_DISTRIBUTION_AS_(KILN_JOIN(kiln_arguments_, __COUNTER__), family, __VA_ARGS__)
/* clang-format on */

#endif
