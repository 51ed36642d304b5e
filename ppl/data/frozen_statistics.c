/* Statistics of the training data that a fit keeps, and standardising by them. */
#include "ppl/data/frozen_statistics.h"

#include <string.h>

static kiln_frozen_value **place_of(kiln_tracer *tracer, const char *name) {
    kiln_frozen_value **place = &tracer->frozen;
    while (*place && strcmp((*place)->name, name) < 0) place = &(*place)->next;
    return place;
}

static kiln_status insert(kiln_frozen_value **place, const char *name, kiln_tensor value,
                          bool restored) {
    kiln_frozen_value *frozen = kiln_graph_alloc(sizeof *frozen);
    const char *copy = kiln_graph_string(name);
    if (!frozen || kiln_failed()) return KILN_FAILED;
    *frozen = (kiln_frozen_value){*place, copy, value, restored};
    *place = frozen;
    return KILN_OK;
}

kiln_status kiln_tracer_restore(kiln_tracer *tracer, const char *name, const double *values,
                                kiln_shape shape) {
    kiln_frozen_value **place = place_of(tracer, name);
    if (*place && strcmp((*place)->name, name) == 0)
        return kiln_fail("the frozen value '%s' is restored twice", name);
    KILN_IN_GRAPH(tracer->graph);
    return insert(place, name, kiln_constant(values, shape), true);
}

static kiln_status check_again(const kiln_frozen_value *frozen, kiln_tensor t) {
    kiln_shape kept = kiln_shape_of(frozen->value), here = kiln_shape_of(t);
    if (frozen->restored && !kiln_shape_equal(kept, here))
        return kiln_fail("the frozen value '%s' has shape %s, but had %s in the fit", frozen->name,
                         kiln_shape_format(here).chars, kiln_shape_format(kept).chars);
    if (!frozen->restored && !kiln_same(frozen->value, t))
        return kiln_fail("two different values are frozen as '%s'; give each a name of its own",
                         frozen->name);
    return KILN_OK;
}

static bool require_data(const char *call, const char *name, kiln_tensor t) {
    if (!kiln_is_data(t))
        kiln_fail("%s: '%s' must depend on the data alone, not on a latent, a parameter or a "
                  "minibatch",
                  call, name);
    return !kiln_failed();
}

kiln_tensor(kiln_frozen)(const char *name, kiln_tensor t) {
    kiln_run *run = kiln_run_naming("kiln_frozen", name);
    if (!run || !require_data("kiln_frozen", name, t)) return (kiln_tensor){0};
    name = kiln_scoped_name(run->top, name);
    kiln_frozen_value **place = place_of(run->tracer, name);
    bool known = *place && strcmp((*place)->name, name) == 0;
    kiln_status status = known ? check_again(*place, t) : insert(place, name, t, false);
    return status == KILN_OK && *place ? (*place)->value : (kiln_tensor){0};
}

kiln_tensor kiln_frozen_before(const kiln_run *run, const char *name) {
    name = kiln_scoped_name(run->top, name);
    const kiln_frozen_value *frozen = *place_of(run->tracer, name);
    return frozen && strcmp(frozen->name, name) == 0 ? frozen->value : (kiln_tensor){0};
}

/* Missing elements stay missing, and count in neither statistic. */
static kiln_tensor mean_of_present(kiln_tensor t, kiln_tensor missing) {
    kiln_tensor count = kiln_sum(kiln_cast(kiln_not(missing), KILN_WIDE), 0);
    return kiln_div(kiln_sum(kiln_where(missing, 0.0, t), 0), count);
}

kiln_tensor kiln_standardize(const char *name, kiln_tensor t) {
    kiln_run *run = kiln_run_naming("kiln_standardize", name);
    if (!run || !require_data("kiln_standardize", name, t)) return (kiln_tensor){0};
    if (kiln_rank(t) == 0) {
        if (kiln_absent_in(run->tracer, t)) return t;
        return kiln_fail_tensor("kiln_standardize: '%s' is a single number, with no rows", name);
    }
    kiln_tensor missing = kiln_isnan(t), wide = kiln_cast(t, KILN_WIDE);
    kiln_tensor mean =
        kiln_frozen(kiln_graph_format("%s.mean", name), mean_of_present(wide, missing));
    kiln_tensor sd = kiln_sqrt(mean_of_present(kiln_square(kiln_sub(wide, mean)), missing));
    /* A constant column becomes zeros. Its computed deviation is the rounding error of its mean. */
    kiln_tensor constant = kiln_le(sd, kiln_mul(1e-12, kiln_abs(mean)));
    sd = kiln_frozen(kiln_graph_format("%s.sd", name), kiln_where(constant, 1.0, sd));
    /* The rows stay in the program's precision: a step may compute this for each of them. */
    return kiln_div(kiln_sub(t, kiln_cast(mean, KILN_REAL)), kiln_cast(sd, KILN_REAL));
}
