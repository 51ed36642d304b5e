/* The interface of a distribution: a constant descriptor of its family, and what is done alike for
 * all families (shapes, events, and checks of arguments and support). */
#ifndef KILN_PPL_DISTRIBUTION_H
#define KILN_PPL_DISTRIBUTION_H

#include "ppl/constraint.h"

#include <kiln/distributions.h>

enum { KILN_MAX_ARGUMENTS = 4 };

typedef enum kiln_rule {
    KILN_RULE_NUMBER,    /* anything but NaN */
    KILN_RULE_LOGARITHM, /* finite, or minus infinity */
    KILN_RULE_FINITE,
    KILN_RULE_POSITIVE,
    KILN_RULE_NONNEGATIVE,
    KILN_RULE_PROBABILITY,
    KILN_RULE_ABOVE_PREVIOUS /* greater than the argument before it */
} kiln_rule;

typedef struct kiln_argument {
    const char *name;
    kiln_rule rule;
    /* The formula is not finite wherever the rule is broken, so no check is added to it. Even
     * without this it must not be finite for NaN, nor at an open end of the rule's range. */
    bool self_checking;
} kiln_argument;

typedef struct kiln_density kiln_density;

typedef struct kiln_family {
    const char *name;
    kiln_argument arguments[KILN_MAX_ARGUMENTS]; /* up to the first without a name */
    bool reparameterized;                        /* draws have pathwise gradients */
    kiln_constraint (*support)(void);            /* NULL if the constructor supplies it */
    /* A flat sum of addends, for a real value inside the support; it need only broadcast to the
     * batch shape. The compiler moves addends that lack a plate's axis out of its loop. */
    kiln_tensor (*log_prob)(const kiln_tensor *arguments, kiln_tensor value);
    /* A draw of the address's shape. NULL for an improper density. */
    kiln_tensor (*draw)(const kiln_tensor *arguments, const kiln_noise_address *at);
} kiln_family;

/* What a kiln_distribution points to. */
struct kiln_density {
    const kiln_family *family;
    int argument_count;
    kiln_tensor arguments[KILN_MAX_ARGUMENTS]; /* real, and not broadcast */
    kiln_constraint support;
    kiln_shape shape; /* batch axes, then event axes */
    int event_rank;
};

/* `support` is {0} unless the family has no fixed one. */
kiln_distribution kiln_distribution_make(const kiln_family *family, const kiln_tensor *arguments,
                                         kiln_constraint support);
/* The same distribution over a larger batch; `shape` includes the event axes. */
kiln_distribution kiln_distribution_expand(kiln_distribution distribution, kiln_shape shape);
/* NULL, with an error, for an invalid or stale handle. */
const kiln_density *kiln_density_of(kiln_distribution distribution);

/* kiln_log_prob, to which missing elements add nothing if `skip_missing` is set, and which is
 * minus infinity outside `narrowed` (or {0}) too. */
kiln_tensor kiln_density_log_prob(const kiln_density *density, kiln_tensor value,
                                  kiln_constraint narrowed, bool skip_missing);
/* NaN where an argument is invalid. The density's shape must broadcast to the address's. */
kiln_tensor kiln_density_draw(const kiln_density *density, const kiln_noise_address *at);

/* Draws that also lie in `narrowed`, by rejection; NaN where that is too unlikely. */
kiln_tensor kiln_density_draw_within(const kiln_density *density, const kiln_noise_address *at,
                                     kiln_constraint narrowed);

/* "positive": the words after "must be". */
const char *kiln_rule_text(kiln_rule rule);
bool kiln_rule_holds(kiln_rule rule, double value, double previous);

#endif
