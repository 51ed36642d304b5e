/* The improper density that is 1 all over a constraint's set. */
#include "distributions/common/common.h"

/* Zero, unless the value is not finite. */
static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    kiln_tensor zero = kiln_poison(kiln_detach(value));
    for (int i = 0; i < kiln_dist_holding(arguments)->core_rank; i++) zero = kiln_sum(zero, -1);
    return zero;
}

static const kiln_family flat = {.name = "flat", .log_prob = log_prob};

kiln_distribution kiln_flat(kiln_constraint constraint) {
    return kiln_distribution_make(&flat, NULL, constraint.type ? constraint : kiln_real());
}
