/* The calls of index_faults.h. */
#include "ppl/core/index_faults.h"

#include "ppl/core/outcomes.h"

/* A tensor that is never computed, and that uses just the elements that count for the site. */
static kiln_tensor uses_of(const kiln_site *site, kiln_tensor log_prob) {
    if (site->kind == KILN_SITE_PARAM) return (kiln_tensor){0};
    if (kiln_given(log_prob) && !site->skip_missing) return log_prob;
    kiln_tensor value = site->value;
    kiln_shape both;
    /* The mask around a recorded value need not fit it. */
    bool masked = kiln_given(site->mask) &&
                  (kiln_given(log_prob) ||
                   kiln_shape_broadcast(kiln_shape_of(site->mask), kiln_shape_of(value), &both));
    if (!kiln_given(value) || (!kiln_given(log_prob) && !masked)) return value;
    for (int axis = 0; kiln_given(log_prob) && axis < site->event_rank; axis++)
        value = kiln_sum(value, -1);
    if (masked) value = kiln_where(site->mask, value, 0.0);
    if (!kiln_given(log_prob)) return value;
    return kiln_add(log_prob, kiln_given(site->scale) ? kiln_mul(site->scale, value) : value);
}

void kiln_refuse_index_faults(const kiln_trace *trace) {
    kiln_tensor *uses = kiln_graph_alloc(((size_t)trace->count + 1) * sizeof *uses);
    if (!uses) return;
    for (int i = 0; i < trace->count; i++)
        uses[i] = uses_of(trace->sequence[i], trace->sequence[i]->weighted_log_prob);
    kiln_text why = {0};
    int at = kiln_find_index_fault(KILN_FIXED_INDICES, trace->count, uses, (kiln_point){0}, &why);
    if (at >= 0) kiln_fail("site '%s': %s", trace->sequence[at]->name, kiln_text_string(&why));
    kiln_text_free(&why);
}

/* The densities' own comparisons let a NaN through, so only the model's count. */
static bool may_hide_fault(const kiln_site *site) {
    bool hides = site->skip_missing || kiln_hides_index_fault(site->value) ||
                 kiln_hides_index_fault(site->mask);
    if (site->kind != KILN_SITE_SAMPLE) return hides;
    for (const kiln_dist_input *in = kiln_dist_inputs(site->distribution.density); in && !hides;
         in = in->next)
        hides = kiln_hides_index_fault(in->tensor);
    return hides;
}

kiln_tensor kiln_site_show_index_faults(const kiln_site *site, kiln_tensor log_prob) {
    if (!may_hide_fault(site)) return log_prob;
    kiln_tensor poison = kiln_index_poison(uses_of(site, log_prob));
    return kiln_given(poison) ? kiln_add(log_prob, poison) : log_prob;
}

kiln_tensor kiln_site_recorded_value(const kiln_tracer *tracer, const kiln_site *site) {
    bool hides = site->kind == KILN_SITE_DETERMINISTIC && kiln_hides_index_fault(site->value);
    return hides ? kiln_add(site->value, kiln_index_poison(site->value))
                 : kiln_site_shown(tracer, site);
}

bool kiln_site_blame_index(const kiln_site *site, kiln_point point, kiln_text *why) {
    kiln_tensor uses = uses_of(site, site->log_prob);
    kiln_text cause = {0};
    bool found = kiln_find_index_fault(KILN_RUNNING_INDICES, 1, &uses, point, &cause) >= 0;
    if (found) kiln_text_add(why, "site '%s': %s", site->name, kiln_text_string(&cause));
    kiln_text_free(&cause);
    return found;
}

kiln_index_check *kiln_site_index_checks(int count, const kiln_site *const *sites,
                                         const kiln_tensor *values) {
    kiln_index_check *checks = NULL, **end = &checks;
    for (int i = 0; i < count; i++) {
        kiln_site drawn = *sites[i];
        drawn.value = values[i];
        for (int axis = 0; kiln_given(drawn.mask) &&
                           axis < kiln_rank(drawn.value) - (drawn.rank - drawn.event_rank);
             axis++)
            drawn.mask = kiln_unsqueeze(drawn.mask, -1);
        kiln_check_drawn_indices(&checks, uses_of(&drawn, (kiln_tensor){0}));
        for (; *end; end = &(*end)->next)
            (*end)->rule = kiln_graph_format("site '%s': %s", drawn.name, (*end)->rule);
    }
    return checks;
}
