/* Evaluating what a site observes. */
#include "inference/model/observations.h"

#include "inference/results/results.h"
#include "ppl/core/outcomes.h"
#include "tensor/preview.h"

#include <math.h>

/* The interpreter may compute this many times `most` elements on the way to the observations. */
enum { MOST_DETOUR = 8 };

static kiln_tensor only_where(const kiln_site *site, kiln_tensor counts, kiln_tensor t) {
    if (!kiln_given(counts) || !kiln_is_fixed(counts)) return t;
    for (int i = 0; i < site->event_rank; i++) counts = kiln_unsqueeze(counts, -1);
    return kiln_where(kiln_eq(counts, 0), NAN, t);
}

kiln_tensor kiln_site_observations(const kiln_tracer *tracer, const kiln_site *site) {
    kiln_tensor t = only_where(site, site->mask, kiln_site_shown(tracer, site));
    return kiln_always_equals(site->scale, 1) ? t : only_where(site, site->scale, t);
}

double *kiln_site_observed_numbers(const kiln_tracer *tracer, const kiln_site *site, int64_t most) {
    kiln_shape shape = kiln_site_shape(site);
    if (site->kind != KILN_SITE_SAMPLE || !site->observed || kiln_shape_count(shape) > most ||
        !kiln_is_fixed(site->value))
        return NULL;
    kiln_tensor t = kiln_expand(kiln_cast(kiln_site_observations(tracer, site), KILN_WIDE), shape);
    kiln_effort effort;
    if (kiln_failed() || kiln_effort_of(t, &effort) != KILN_OK ||
        effort.once + effort.each_step > MOST_DETOUR * (double)most)
        return NULL;
    return kiln_elements_of(t, (kiln_point){0});
}
