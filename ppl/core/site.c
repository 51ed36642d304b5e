/* Samples, observations, factors and deterministic sites: sending them, drawing and scoring. */
#include "ppl/core/columns.h"
#include "ppl/core/imputation.h"
#include "ppl/core/index_faults.h"
#include "ppl/core/outcomes.h"
#include "ppl/core/scan.h"
#include "tensor/simplex.h"

#include <math.h>

bool kiln_site_is_latent(const kiln_site *site) {
    return site->kind == KILN_SITE_SAMPLE && !site->observed && !site->predicted;
}

bool kiln_site_has_latent_prior(const kiln_site *site) {
    for (const kiln_dist_input *in = kiln_dist_inputs(site->distribution.density); in;
         in = in->next)
        if (!kiln_is_data(in->tensor)) return true;
    return false;
}

const char *kiln_site_family(const kiln_site *site) {
    return site && site->distribution.density ? site->distribution.density->family->name : "";
}

bool kiln_site_can_draw(const kiln_site *site) {
    const kiln_dist *density = site->distribution.density;
    return density && kiln_dist_can_draw(density, site->constraint);
}

kiln_tensor kiln_site_label(const kiln_site *site, kiln_tensor t) {
    for (int axis = 0; axis < site->rank; axis++)
        if (site->axes[axis]) t = kiln_label(t, axis, site->axes[axis]->id);
    return t;
}

kiln_tensor kiln_site_weigh(const kiln_site *site, kiln_tensor t) {
    int rank = kiln_rank(t);
    for (int axis = 0; axis < site->rank; axis++) {
        const kiln_plate *plate = site->axes[axis];
        if (!plate || plate->batch == plate->size) continue;
        t = kiln_mul(kiln_append_axes(kiln_plate_weights(plate->id), rank - axis - 1), t);
    }
    return t;
}

kiln_noise_address kiln_site_address(const kiln_site *site, kiln_shape shape) {
    kiln_noise_address at = {.stream = kiln_hash_string(0, site->name),
                             .shape = shape,
                             .own_seed = site->own_seed,
                             .seed = site->seed};
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) {
        const kiln_plate *plate = axis < shape.rank ? site->axes[axis] : NULL;
        at.plates[axis] = plate ? plate->id : KILN_NO_PLATE;
    }
    return at;
}

/* Hidden sites may repeat a name, and each must still get a draw of its own. */
uint64_t kiln_run_count_draw(kiln_run *run, const char *name) {
    kiln_hidden_draw *draws = KILN_FIND_NAMED(run->hidden_draws, name);
    if (!draws) {
        draws = kiln_graph_alloc(sizeof *draws);
        if (!draws) return 0;
        *draws = (kiln_hidden_draw){.next = run->hidden_draws, .name = name};
        run->hidden_draws = draws;
    }
    return ++draws->count;
}

static kiln_noise_address address_in(kiln_run *run, const kiln_site *site) {
    kiln_noise_address at = kiln_site_address(site, kiln_site_shape(site));
    at.step = kiln_run_step(run);
    if (site->hidden && !site->own_seed) {
        uint64_t count = kiln_run_count_draw(run, site->name);
        at.stream = kiln_hash_bytes(at.stream, &count, sizeof count);
    }
    return at;
}

static kiln_tensor fill_gaps(kiln_run *run, const kiln_site *site, kiln_tensor known) {
    kiln_noise_address at = address_in(run, site);
    return kiln_fill_gaps(site, &at, known);
}

static kiln_tensor draw(kiln_run *run, const kiln_site *site) {
    const kiln_dist *density = site->distribution.density;
    kiln_noise_address at = address_in(run, site);
    if (kiln_site_can_draw(site)) return kiln_dist_draw_within(density, &at, site->constraint);
    if (run->tracer->spec.predict)
        return kiln_fail_tensor(
            "%s has no draws%s, so it cannot be predicted; give it a proper prior",
            density->family->name,
            kiln_dist_can_draw(density, (kiln_constraint){0}) ? " within its .constraint" : "");
    at.shape = kiln_unconstrained_shape(site->support, at.shape);
    return kiln_constrain(site->support, kiln_noise(KILN_NOISE_NORMAL, &at, kiln_scalar(0)));
}

static void check_columns(kiln_tracer *tracer, const kiln_dist *density) {
    for (const kiln_dist_input *in = kiln_dist_inputs(density); in; in = in->next) {
        const char *column = kiln_absent_in(tracer, in->tensor);
        if (!column) continue;
        kiln_fail_absent(tracer, column);
        kiln_error_append("; prediction can only do without an outcome, and this column "
                          "is used in %s's argument '%s'",
                          in->owner->family->name, in->owner->family->arguments[in->index].name);
        return;
    }
}

static void score(kiln_site *site, kiln_tensor log_prob) {
    if (kiln_given(site->mask)) log_prob = kiln_where(site->mask, log_prob, 0.0);
    log_prob = kiln_site_show_index_faults(site, log_prob);
    site->log_prob = kiln_site_label(site, kiln_expand(log_prob, kiln_site_batch_shape(site)));
    site->weighted_log_prob = kiln_site_weigh(site, kiln_scaled(site->scale, site->log_prob));
    site->total = kiln_total(site->weighted_log_prob);
}

static void settle_sample(kiln_run *run, kiln_site *site) {
    const kiln_dist *density = site->distribution.density;
    check_columns(run->tracer, density);
    kiln_tensor given = site->value;
    if (density->has_atoms && kiln_given(given) && kiln_site_is_latent(site))
        kiln_tracer_warn(run->tracer,
                         "site '%s' is a latent with point masses, which gradients cannot find; "
                         "sample the continuous distribution inside its %s instead",
                         site->name, density->family->name);
    kiln_tensor value = kiln_given(given) ? given : draw(run, site);
    if (run->tracer->incomplete == site) value = fill_gaps(run, site, value);
    run->tracer->incomplete = NULL;
    site->value = kiln_site_label(site, kiln_expand(value, kiln_site_shape(site)));
    if (!site->observed && site->support.type && site->support.type->shares)
        kiln_mark_simplex(site->value);
    if (site->observed) kiln_origin_pass(run->tracer, given, site->value);
    score(site, kiln_dist_log_prob(density, site->value, site->constraint, site->skip_missing));
}

void kiln_site_draw_and_score(kiln_run *run, kiln_site *site) {
    if (!kiln_site_resolve(run, site)) return;
    if (site->kind == KILN_SITE_SAMPLE) {
        settle_sample(run, site);
    } else {
        site->value = kiln_site_label(site, kiln_expand(site->value, kiln_site_shape(site)));
        if (site->kind == KILN_SITE_FACTOR) score(site, kiln_cast(site->value, KILN_REAL));
    }
    kiln_error_prepend("site '%s': ", site->name);
}

kiln_tensor kiln_sample_with(const char *name, kiln_distribution distribution,
                             const kiln_sample_options *options) {
    kiln_run *run = kiln_run_for_site("kiln_sample", name);
    kiln_sample_options given;
    if (!run || !KILN_READ_KEYWORDS("kiln_sample", given, options)) return (kiln_tensor){0};
    kiln_site *site = kiln_run_site(run, KILN_SITE_SAMPLE, name);
    if (!site) return (kiln_tensor){0};
    site->distribution = distribution;
    site->constraint = given.constraint;
    site->init = given.init;
    return kiln_run_send(run, site);
}

void kiln_site_unobserve(const kiln_run *run, kiln_site *site, bool keep_shape) {
    if (keep_shape && kiln_site_resolve(run, site))
        site->distribution = kiln_distribution_expand(site->distribution, kiln_site_shape(site));
    site->value = (kiln_tensor){0};
    site->observed = site->skip_missing = false;
}

/* Prediction keeps only the observation's shape, if it has one. */
static void forget_observation(const kiln_run *run, kiln_site *site) {
    bool absent = kiln_absent_in(run->tracer, site->value) != NULL;
    if (absent && site->plate_count == 0 && !run->scan && site->distribution.density &&
        kiln_valid(site->distribution.anchor) && site->distribution.density->shape.rank == 0)
        absent = false; /* one draw for each row of the table */
    kiln_site_unobserve(run, site, !absent);
    site->predicted = true;
}

/* A forecast runs for more steps than the series has. Returns the series at this step. */
static kiln_tensor series_at_step(const kiln_run *run, const kiln_site *site, kiln_tensor series) {
    kiln_site alone = *site;
    alone.value = (kiln_tensor){0};
    alone.observed = false;
    if (!kiln_site_resolve(run, &alone) || kiln_rank(series) != run->scan->depth + alone.rank ||
        kiln_open_in(series, 0, NULL) != KILN_NO_PLATE)
        return series;
    for (const kiln_model_scan *scan = run->scan; scan; scan = scan->outer)
        series = kiln_resize_with_gaps(series, scan->depth - 1, scan->plate->size);
    return kiln_at_step(run, series, alone.rank);
}

/* The site then scores only the values that it keeps. */
static kiln_tensor keep(kiln_run *run, kiln_site *site, kiln_tensor observed, kiln_tensor whole) {
    kiln_kept_outcome *kept = kiln_graph_alloc(sizeof *kept);
    if (!kept) return (kiln_tensor){0};
    *kept = (kiln_kept_outcome){run->tracer->kept, site, whole};
    run->tracer->kept = kept;
    observed = kiln_expand(observed, kiln_site_shape(site));
    score(site, kiln_dist_log_prob(site->distribution.density, observed, site->constraint, true));
    return site->value = fill_gaps(run, site, observed);
}

static kiln_tensor predict(kiln_run *run, kiln_site *site) {
    kiln_tensor whole = site->value;
    if (run->scan && !kiln_absent_in(run->tracer, site->value))
        site->value = series_at_step(run, site, site->value);
    kiln_tensor observed = site->value;
    forget_observation(run, site);
    kiln_tensor result = kiln_run_send(run, site);
    if (!run->tracer->keeps_observed || kiln_failed() || !kiln_same(result, site->value))
        return result;
    const char *column = kiln_absent_in(run->tracer, observed);
    if (column)
        kiln_fail_absent(run->tracer, column);
    else if (kiln_check_gaps(site, whole) == KILN_OK)
        return keep(run, site, observed, whole);
    kiln_error_prepend("the observed values of site '%s' cannot be kept: ", site->name);
    return (kiln_tensor){0};
}

kiln_tensor kiln_observe_with(const char *name, kiln_distribution distribution, kiln_tensor value,
                              const kiln_observe_options *options) {
    kiln_run *run = kiln_run_for_site("kiln_observe", name);
    kiln_observe_options given;
    if (!run || !KILN_READ_KEYWORDS("kiln_observe", given, options)) return (kiln_tensor){0};
    if (given.missing && given.missing != KILN_SKIP)
        kiln_fail("site '%s': .missing must be KILN_SKIP or left out", name);
    if (!kiln_valid(value))
        kiln_fail("site '%s': the observed value is unset, or kept from another trace", name);
    kiln_site *site = kiln_run_site(run, KILN_SITE_SAMPLE, name);
    if (!site) return (kiln_tensor){0};
    site->distribution = distribution;
    site->value = value;
    site->observed = true;
    site->skip_missing = given.missing == KILN_SKIP;
    kiln_note_outcome(run->tracer, site);
    return run->tracer->spec.predict ? predict(run, site) : kiln_run_send(run, site);
}

void(kiln_factor)(const char *name, kiln_tensor log_density) {
    kiln_run *run = kiln_run_for_site("kiln_factor", name);
    kiln_site *site = run ? kiln_run_site(run, KILN_SITE_FACTOR, name) : NULL;
    if (!site) return;
    site->value = log_density;
    kiln_run_send(run, site);
}

kiln_tensor(kiln_deterministic)(const char *name, kiln_tensor value) {
    kiln_run *run = kiln_run_for_site("kiln_deterministic", name);
    kiln_site *site = run ? kiln_run_site(run, KILN_SITE_DETERMINISTIC, name) : NULL;
    if (!site) return (kiln_tensor){0};
    site->value = value;
    const char *column = kiln_absent_in(run->tracer, value);
    if (!column) return kiln_run_send(run, site);
    kiln_excuse_absent(run->tracer, column, name);
    site->value = kiln_add(value, NAN); /* whatever the stand-in would make of it */
    kiln_tensor result = kiln_run_send(run, site);
    return kiln_same(result, site->value) ? value : result;
}
