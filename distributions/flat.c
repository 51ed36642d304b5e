/* The improper density that is 1 all over a constraint's set. */
#include "distributions/common.h"

/* Zero, unless the value is not finite. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    (void)arguments;
    return kiln_poison(kiln_detach(value));
}

static kiln_tensor log_prob_of_vector(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_sum(log_prob(arguments, value), -1);
}

static const kiln_family flat = {.name = "flat", .log_prob = log_prob};
static const kiln_family flat_vector = {.name = "flat", .log_prob = log_prob_of_vector};

kiln_distribution kiln_flat(kiln_constraint constraint) {
    if (!constraint.type) constraint = kiln_real();
    bool vector = kiln_constraint_event_rank(constraint) > 0;
    return kiln_distribution_make(vector ? &flat_vector : &flat, NULL, constraint);
}
