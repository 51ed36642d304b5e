/* Tracing with stand-ins for the finite discrete latents, summing those out, and putting draws in
 * their place. */
#include "inference/model/enumerate.h"

#include "inference/model/elimination.h"
#include "tensor/choices.h"

typedef struct stand_in {
    struct stand_in *next;
    kiln_discrete variable;
} stand_in;

typedef struct supplier {
    const kiln_handler *handler; /* the caller's, or NULL */
    stand_in *made;
} supplier;

typedef struct kiln_enumeration {
    int variable_count, count;
    kiln_discrete *variables;       /* by name */
    kiln_tensor *numbers, *drawn;   /* of those, as kiln_rewrite takes them */
    kiln_potential *before, *after; /* the `count` potentials, and what elimination made of them */
} enumeration;

/* ---- Tracing ---- */

/* The distribution of one element, where kiln_iid or kiln_to_event made an event of several. */
static kiln_dist elementwise(const kiln_site *site) {
    kiln_dist density = *site->distribution.density;
    density.event_rank = density.core_rank;
    return density;
}

int64_t kiln_site_value_count(const kiln_site *site) {
    if (site->kind != KILN_SITE_SAMPLE || !site->distribution.density) return 0;
    kiln_dist density = elementwise(site);
    return kiln_dist_value_count(&density);
}

static void supply(kiln_site *site, void *context) {
    supplier *own = context;
    bool is_open = kiln_site_is_latent(site) && !kiln_given(site->value);
    int64_t count = is_open ? kiln_site_value_count(site) : 0;
    stand_in *made = count ? kiln_graph_alloc(sizeof *made) : NULL;
    if (made) {
        kiln_dist density = elementwise(site);
        kiln_shape outer = kiln_site_shape(site);
        outer.rank -= density.core_rank;
        *made = (stand_in){own->made,
                           {site, kiln_stand_in(site, "number", outer, count), .count = count}};
        own->made = made;
        site->value =
            kiln_expand(kiln_dist_value(&density, made->variable.number), kiln_site_shape(site));
        site->enumerated = true;
    }
    kiln_tensor supplied = site->value;
    if (own->handler && own->handler->before) own->handler->before(site, own->handler->context);
    if (!kiln_same(site->value, supplied)) site->enumerated = false;
}

static void pass_on(kiln_site *site, void *context) {
    const kiln_handler *handler = ((const supplier *)context)->handler;
    if (handler && handler->after) handler->after(site, handler->context);
}

/* ---- Summing ---- */

static const kiln_discrete *variable_of(const stand_in *list, const kiln_site *site) {
    while (list && list->variable.site != site) list = list->next;
    return list && site->enumerated ? &list->variable : NULL;
}

/* A predicted value is no evidence, since its density sums to 1. */
static bool is_scored(const kiln_site *site) { return kiln_given(site->total) && !site->predicted; }

static kiln_potential potential_of(const kiln_site *site, const kiln_discrete *variable) {
    kiln_potential potential = {.site = site, .value = site->log_prob, .scale = site->scale};
    if (!kiln_given(site->scale)) potential.scale = kiln_scalar(1);
    if (!variable) return potential;
    kiln_shape shape = kiln_shape_of(variable->number);
    int64_t elements = 1;
    for (int axis = site->rank - site->event_rank; axis < shape.rank; axis++)
        elements *= shape.sizes[axis];
    potential.value = kiln_discrete_log_prob(site, variable->count, elements);
    return potential;
}

static enumeration *gather(const kiln_trace *trace, const stand_in *made) {
    size_t most = (size_t)trace->count;
    enumeration *e = kiln_graph_alloc(sizeof *e);
    kiln_discrete *variables = kiln_graph_alloc(most * sizeof *variables);
    kiln_tensor *tensors = kiln_graph_alloc(2 * most * sizeof *tensors);
    kiln_potential *potentials = kiln_graph_alloc(3 * most * sizeof *potentials);
    if (!e || !variables || !tensors || !potentials) return NULL;
    *e = (enumeration){0, 0, variables, tensors, tensors + most, potentials, potentials + most};
    for (int i = 0; i < trace->count; i++) {
        const kiln_site *site = trace->sites[i];
        const kiln_discrete *variable = variable_of(made, site);
        if (variable) {
            e->numbers[e->variable_count] = variable->number;
            e->variables[e->variable_count++] = *variable;
        }
        if (!is_scored(site)) continue;
        e->before[e->count] = e->after[e->count] = potential_of(site, variable);
        e->count++;
    }
    return e;
}

/* A guide or sampler maps such a latent into its support, and masks it, outside the sum. */
static void check_continuous_latents(const kiln_trace *trace, const enumeration *e) {
    bool *used = kiln_graph_alloc(e->variable_count * sizeof *used);
    for (int i = 0; used && i < trace->count && !kiln_failed(); i++) {
        const kiln_site *site = trace->sites[i];
        if (!kiln_site_is_latent(site) || kiln_constraint_is_discrete(site->support)) continue;
        const kiln_tensor parts[] = {site->mask, site->support.low, site->support.high};
        for (int part = 0; part < 3; part++) {
            if (!kiln_given(parts[part])) continue;
            kiln_find_uses(parts[part], e->variable_count, e->numbers, used);
            for (int v = 0; v < e->variable_count; v++)
                if (used[v])
                    kiln_fail("site '%s' cannot be summed out: the %s of the continuous latent "
                              "'%s' depends on it. Sample one latent for each of its values, and "
                              "choose among those",
                              e->variables[v].site->name, part ? "support" : "mask", site->name);
        }
    }
}

static void put_draws_in(const enumeration *e, kiln_tensor *t) {
    if (kiln_given(*t) && !kiln_is_data(*t))
        *t = kiln_rewrite(*t, e->variable_count, e->numbers, e->drawn);
}

static void put_draws_in_site(const enumeration *e, kiln_site *site) {
    kiln_tensor *parts[] = {&site->value,
                            &site->scale,
                            &site->mask,
                            &site->log_prob,
                            &site->weighted_log_prob,
                            &site->total,
                            &site->support.low,
                            &site->support.high};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) put_draws_in(e, parts[i]);
    if (!site->distribution.density) return;
    kiln_dist density = *site->distribution.density;
    for (int i = 0; i < density.argument_count; i++) put_draws_in(e, &density.arguments[i]);
    put_draws_in(e, &density.support.low);
    put_draws_in(e, &density.support.high);
    site->distribution = kiln_distribution_keep(&density);
}

static kiln_tensor weighted(const kiln_potential *potential) {
    return kiln_site_weigh(potential->site, kiln_scaled(potential->scale, potential->value));
}

int kiln_trace_addends(const kiln_trace *trace, kiln_addend *addends) {
    const enumeration *e = trace->enumeration;
    int count = 0;
    for (int i = 0; !e && i < trace->count; i++)
        if (kiln_given(trace->sites[i]->total))
            addends[count++] = (kiln_addend){trace->sites[i], trace->sites[i]->log_prob,
                                             trace->sites[i]->weighted_log_prob, false};
    for (int i = 0; e && i < e->count + e->variable_count; i++)
        if (!e->after[i].absorbed)
            addends[count++] = (kiln_addend){e->after[i].site, e->after[i].value,
                                             weighted(&e->after[i]), i >= e->count};
    return count;
}

static void sum_out(kiln_trace *trace, const stand_in *made) {
    enumeration *e = gather(trace, made);
    if (!e || !e->variable_count) return;
    check_continuous_latents(trace, e);
    if (kiln_eliminate(e->variables, e->variable_count, e->after, e->count) != KILN_OK) return;
    trace->enumeration = e;
    trace->marginal = kiln_total(kiln_scalar(0));
    for (int i = 0; i < e->count + e->variable_count; i++)
        if (!e->after[i].absorbed)
            trace->marginal = kiln_add(trace->marginal, kiln_total(weighted(&e->after[i])));
    for (int i = 0; i < e->variable_count; i++) e->drawn[i] = e->variables[i].drawn;
    for (int i = 0; i < trace->count; i++) put_draws_in_site(e, trace->sites[i]);
}

kiln_trace *kiln_run_enumerating(kiln_tracer *tracer, kiln_run_spec run) {
    supplier own = {.handler = run.handler};
    kiln_handler handler = {.before = supply, .after = pass_on, .context = &own};
    run.handler = &handler;
    kiln_trace *trace = kiln_tracer_run(tracer, run);
    if (!trace || !own.made) return trace;
    KILN_IN_GRAPH(tracer->graph);
    sum_out(trace, own.made);
    return kiln_failed() ? NULL : trace;
}

/* ---- Pointwise densities ---- */

/* Whether each of the variable's rows bears only on the same row of every site that uses it. */
static bool is_local(const enumeration *e, const kiln_discrete *variable, const kiln_site *site) {
    kiln_shape batch = kiln_site_batch_shape(site);
    if (variable->time_axis >= 0 || !kiln_shape_equal(kiln_site_batch_shape(variable->site), batch))
        return false;
    for (int i = 0; i < e->count; i++) {
        kiln_dependence reach;
        kiln_find_dependence(variable->number, (kiln_tensor_list){0},
                             (kiln_tensor_list){1, &e->before[i].value}, &reach);
        for (int axis = 0; reach.used && axis < batch.rank; axis++) {
            const kiln_axis_dependence *thread = &reach.along[axis];
            if (thread->mixed_by || kiln_given(thread->index)) return false;
            if (e->before[i].site == site && thread->axis >= 0 && thread->axis != axis)
                return false;
        }
    }
    return true;
}

/* The sum over the local variables of all potentials but that of `without`, row by row. */
static kiln_tensor row_sums(const enumeration *e, kiln_discrete *locals, int local_count,
                            const kiln_tensor *fixed, const kiln_site *without) {
    kiln_potential *list = kiln_graph_alloc(((size_t)e->count + local_count) * sizeof *list);
    if (!list) return (kiln_tensor){0};
    int count = 0;
    for (int i = 0; i < e->count; i++) {
        if (e->before[i].site == without) continue;
        list[count++] = (kiln_potential){
            .site = e->before[i].site,
            .value = kiln_rewrite(e->before[i].value, e->variable_count, e->numbers, fixed),
            .scale = kiln_scalar(1)};
    }
    kiln_tensor sum = kiln_scalar(0);
    if (kiln_eliminate(locals, local_count, list, count) != KILN_OK) return sum;
    for (int i = count; i < count + local_count; i++)
        if (!list[i].absorbed) sum = kiln_add(sum, list[i].value);
    return sum;
}

kiln_tensor kiln_pointwise_log_prob(const kiln_trace *trace, const kiln_site *site) {
    const enumeration *e = trace->enumeration;
    if (!e) return site->log_prob;
    kiln_discrete *locals = kiln_graph_alloc(e->variable_count * sizeof *locals);
    kiln_tensor *fixed = kiln_graph_alloc(e->variable_count * sizeof *fixed);
    bool *used = kiln_graph_alloc(e->variable_count * sizeof *used), uses_local = false;
    if (!locals || !fixed || !used) return (kiln_tensor){0};
    for (int i = 0; i < e->count; i++)
        if (e->before[i].site == site)
            kiln_find_uses(e->before[i].value, e->variable_count, e->numbers, used);
    int count = 0;
    for (int i = 0; i < e->variable_count; i++) {
        bool local = is_local(e, &e->variables[i], site);
        fixed[i] = local ? e->numbers[i] : e->drawn[i];
        if (local) locals[count++] = e->variables[i];
        uses_local |= local && used[i];
    }
    if (!uses_local) return site->log_prob;
    kiln_tensor with = row_sums(e, locals, count, fixed, NULL);
    kiln_tensor difference = kiln_sub(with, row_sums(e, locals, count, fixed, site));
    return kiln_site_label(site, kiln_cast(difference, KILN_REAL));
}
