/* Finding a model's latents and their starting points. */
#include "inference/model/latents.h"

#include "inference/model/enumerate.h"
#include "inference/results/results.h"
#include "inference/runtime/computation.h"
#include "io/data/data.h"
#include "tensor/scan.h"

#include <math.h>

/* A larger start is not worth a pass of the interpreter; the first step finds its faults. */
enum { MOST_CHECKED = 1 << 16 };

kiln_shape kiln_latent_shape(const kiln_site *site) {
    return kiln_unconstrained_shape(site->support, kiln_site_whole_shape(site));
}

kiln_tensor kiln_latent_batch(const kiln_site *site, kiln_tensor whole, int skipped) {
    for (int axis = 0; axis < site->rank; axis++) {
        const kiln_plate *plate = site->axes[axis];
        if (plate && plate->batch < plate->size && axis != skipped)
            whole = kiln_take(whole, kiln_plate_rows(plate->id), axis);
    }
    return whole;
}

static void refuse_start(const char *name, kiln_constraint constraint, kiln_shape shape,
                         int64_t position) {
    KILN_SCOPED_TEXT text = {0};
    kiln_text_add_position(&text, shape, position);
    kiln_text_add(&text, " must be ");
    kiln_constraint_describe(constraint, &text);
    kiln_fail("the starting value of '%s'%s, finite and not on the boundary", name,
              kiln_text_string(&text));
}

kiln_tensor kiln_free_start(const char *name, kiln_constraint constraint, kiln_tensor value) {
    value = kiln_cast(value, KILN_REAL);
    kiln_tensor start = kiln_unconstrain(constraint, value);
    kiln_tensor faults = kiln_poison(start);
    if (kiln_constraint_event_rank(constraint) > 0) faults = kiln_sum(faults, -1);
    faults = kiln_where(kiln_constraint_contains(constraint, value), faults, NAN);
    kiln_shape shape = kiln_shape_of(faults);
    int64_t count = kiln_shape_count(shape);
    if (kiln_failed() || count > MOST_CHECKED) return start;

    KILN_SCOPED double *found = kiln_elements_of(faults, (kiln_point){0});
    for (int64_t i = 0; found && i < count && !kiln_failed(); i++)
        if (isnan(found[i])) refuse_start(name, constraint, shape, i);
    return start;
}

kiln_tensor kiln_surveyed_variable(const kiln_site *site) {
    return kiln_variable(kiln_graph_format("auto.%s.start", site->name), site->init);
}

static void start_latent(kiln_site *site, void *init) {
    if (!kiln_site_is_latent(site)) return;
    if (kiln_given(site->value)) {
        site->init = (kiln_tensor){0}; /* it is enumerated, or the model's own handler set it */
        return;
    }
    if (kiln_constraint_is_discrete(site->support)) {
        kiln_fail("site '%s' is a discrete latent with no last value, so it cannot be summed out; "
                  "bound it with kiln_truncated, or sample it in a handwritten guide",
                  site->name);
        return;
    }
    kiln_tensor given = site->init;
    if (kiln_data_has(init, site->name))
        given = kiln_given_array(init, "starting value", site->name, kiln_site_whole_shape(site));
    if (kiln_open_in(given, 0, NULL) != KILN_NO_PLATE)
        kiln_fail("site '%s': its .init follows from a scan's carry; give a number, or all the "
                  "steps at once",
                  site->name);
    if (kiln_given(given) && kiln_constraint_event_rank(site->support) > 0)
        given = kiln_expand(given, kiln_site_whole_shape(site));
    kiln_tensor start =
        kiln_given(given) ? kiln_free_start(site->name, site->support, given) : kiln_scalar(0);
    site->init = kiln_site_label(site, kiln_expand(start, kiln_latent_shape(site)));
    /* As a constant, a start outside the support would be refused like a mistake in the model. */
    kiln_tensor free = kiln_surveyed_variable(site);
    site->value =
        kiln_constrain(site->support, kiln_latent_batch(site, kiln_site_label(site, free), -1));
}

kiln_trace *kiln_latents_survey(kiln_tracer *tracer, kiln_model model, const kiln_data *init) {
    kiln_handler handler = {.before = start_latent, .context = (void *)init};
    return kiln_run_enumerating(tracer, (kiln_run_spec){.model = model, .handler = &handler});
}
