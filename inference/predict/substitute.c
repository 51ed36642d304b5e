/* Tracing a model with a placeholder for each latent that keeps its fitted values, and deciding
 * which those are on the data at hand. */
#include "inference/predict/substitute.h"

#include "inference/model/enumerate.h"
#include "ppl/core/imputation.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Fitting a latent's shape to the new data ---- */

static bool is_levels(const kiln_posterior *posterior, int64_t trained, int64_t size) {
    for (const kiln_fitted_column *each = posterior->columns; each; each = each->next)
        if (each->use == KILN_AS_CODES && each->seen == trained && each->levels == size)
            return true;
    return false;
}

static bool has_index(const kiln_posterior *posterior) {
    for (const kiln_fitted_column *each = posterior->columns; each; each = each->next)
        if (each->use == KILN_AS_INDEX) return true;
    return false;
}

/* A scan's own axis, or one outside plates that is as long and that the scan may index. */
static bool is_time(const kiln_posterior *posterior, const kiln_site *site, kiln_shape trained,
                    int axis) {
    const kiln_values *arrays = posterior->training->arrays;
    for (int i = 0; i < arrays->count; i++) {
        const char *scan = kiln_value_name_in(&arrays->items[i], "scan");
        if (scan &&
            (site->axes[axis] ? strcmp(site->axes[axis]->name, scan) == 0
                              : arrays->items[i].elements[0] == (double)trained.sizes[axis]))
            return true;
    }
    return false;
}

static int axis_of_rows(const kiln_posterior *posterior, const kiln_site *site,
                        kiln_shape trained) {
    double rows = kiln_training_fact(posterior->training, "rows");
    for (int axis = 0; axis < site->rank; axis++)
        if ((double)trained.sizes[axis] == rows && site->sizes[axis] == posterior->rows)
            return axis;
    for (int axis = 0; axis < site->rank; axis++)
        if (site->axes[axis]) return axis;
    return -1;
}

int64_t kiln_fitted_length(const kiln_replayed_latent *latent) {
    return kiln_training_shape(latent->entry).sizes[latent->axis];
}

/* Outside the plate of the observations, only its length shows that an axis is the table's. */
static bool follows_table(const kiln_replay *run, const kiln_site *site, kiln_shape trained) {
    const kiln_posterior *posterior = run->posterior;
    double rows = kiln_training_fact(posterior->training, "rows");
    for (int axis = 0; axis < trained.rank && posterior->rows > 0; axis++) {
        int64_t before = trained.sizes[axis], now = site->sizes[axis];
        if ((double)before != rows || now != posterior->rows || is_levels(posterior, before, now))
            continue;
        if (is_time(posterior, site, trained, axis)) continue;
        if (before != now) return true;
        if (posterior->changed && now > 1)
            kiln_tracer_warn(
                run->tracer,
                "site '%s' is as long as the table, but keeps its fitted values; if it "
                "belongs to the rows, sample it in the plate of the observations",
                site->name);
    }
    return false;
}

static bool are_independent(const kiln_site *site, int axis) {
    int joint = kiln_constraint_event_rank(site->support),
        core = site->distribution.density->core_rank;
    return axis < site->rank - (joint > core ? joint : core);
}

static kiln_status check_axis(const kiln_replay *run, const kiln_replayed_latent *latent,
                              int axis) {
    const kiln_site *site = latent->site;
    kiln_shape trained = kiln_training_shape(latent->entry);
    int64_t before = trained.sizes[axis], now = site->sizes[axis];
    bool steps = latent->is_series && axis == latent->axis;
    bool expected = steps || is_levels(run->posterior, before, now) ||
                    is_time(run->posterior, site, trained, axis);
    bool goes_on =
        steps && !site->constraint.type && kiln_dist_can_draw_part(site->distribution.density);
    if (!expected && !has_index(run->posterior))
        return kiln_fail(
            "site '%s' has shape %s, but had %s in the fit; only the number of rows, of "
            "levels, of a scan's steps, or of the groups of a kiln_index may change",
            site->name, kiln_shape_format(kiln_site_shape(site)).chars,
            kiln_shape_format(trained).chars);
    if (!goes_on && !are_independent(site, axis))
        return kiln_fail(
            "site '%s' has shape %s, but had %s in the fit, and its elements are not "
            "independent, so it has no prior for an unseen level or step; leave those rows out",
            site->name, kiln_shape_format(kiln_site_shape(site)).chars,
            kiln_shape_format(trained).chars);
    if (now > before && !kiln_site_can_draw(site))
        return kiln_fail("site '%s' has no proper prior to draw an unseen level's effect from; "
                         "give it one, or leave those rows out",
                         site->name);
    if (!expected)
        kiln_tracer_warn(
            run->tracer,
            "site '%s' has %" PRId64 " groups, and had %" PRId64 " in the fit: they are "
            "matched by position, and %" PRId64 " unseen ones are drawn from the prior",
            site->name, now, before, now > before ? now - before : 0);
    return KILN_OK;
}

/* ---- The handler ---- */

static void redraw(const kiln_replay *run, const kiln_site *site, kiln_shape trained) {
    if (!kiln_site_can_draw(site))
        kiln_fail(
            "site '%s' belongs to the rows, but has no proper prior to redraw it from; give it "
            "one, or on the training data keep its fitted values with --keep-latents",
            site->name);
    else if (!run->posterior->changed && kiln_shape_equal(trained, kiln_site_shape(site)))
        kiln_tracer_warn(run->tracer,
                         "site '%s' belongs to the rows, so it is redrawn from its prior; on this, "
                         "the training data, --keep-latents would keep its fitted values",
                         site->name);
}

static kiln_replayed_latent *add_latent(kiln_replay *run, const kiln_site *site,
                                        const kiln_value *entry) {
    int at = 0;
    while (at < run->count && run->latents[at].entry != entry) at++;
    run->count += at == run->count;
    run->latents[at] = (kiln_replayed_latent){.site = site, .entry = entry, .axis = -1};
    return &run->latents[at];
}

static kiln_tensor placeholder(const kiln_site *site, const char *role, kiln_shape shape) {
    return kiln_variable(kiln_graph_format("auto.%s.%s", site->name, role),
                         kiln_expand(kiln_scalar(0), shape));
}

kiln_tensor kiln_fitted_placeholder(const kiln_site *site, kiln_shape shape) {
    return placeholder(site, "fitted", shape);
}

static kiln_tensor fitted_value(const kiln_replay *run, kiln_replayed_latent *latent) {
    if (!kiln_draws_find(run->posterior->draws, latent->site->name))
        kiln_fail("%s has no draws of the latent site '%s', which a fit's --sites must include",
                  run->posterior->name, latent->site->name);
    return latent->fitted =
               kiln_fitted_placeholder(latent->site, kiln_training_shape(latent->entry));
}

/* Lets resampling replace what would be drawn of the site. */
static void open_to_choice(const kiln_replay *run, kiln_site *site, kiln_replayed_latent *latent) {
    if (!run->posterior->keep_observed || latent->axis < 0) return;
    kiln_tensor chosen = latent->chosen = placeholder(site, "chosen", kiln_site_shape(site));
    site->value =
        kiln_given(site->value) ? kiln_where(kiln_isnan(chosen), site->value, chosen) : chosen;
    run->tracer->incomplete = site;
}

/* A likelihood sums out the discrete latents of rows, but the others must not learn from new data.
 */
static void supply_enumerated(kiln_replay *run, kiln_site *site) {
    const kiln_value *entry = kiln_training_find(run->posterior->training, "latent", site->name);
    kiln_shape shape = kiln_site_shape(site);
    if (!entry || entry->elements[0] != 0) return;
    bool other_series = run->posterior->changed && shape.rank > 0 && site->axes[0] &&
                        is_time(run->posterior, site, shape, 0);
    if (other_series || !kiln_draws_find(run->posterior->draws, site->name) ||
        !kiln_shape_equal(kiln_training_shape(entry), shape)) {
        if (run->posterior->changed)
            kiln_tracer_warn(
                run->tracer,
                "the discrete site '%s' is not as it was in the fit, so it is drawn given "
                "the new outcomes, which flatters their likelihood",
                site->name);
        return;
    }
    site->value = fitted_value(run, add_latent(run, site, entry));
}

static void find_axis(const kiln_posterior *posterior, kiln_replayed_latent *latent) {
    const kiln_site *site = latent->site;
    kiln_shape trained = kiln_training_shape(latent->entry);
    for (int axis = 0; axis < site->rank && !latent->is_series; axis++) {
        bool resized = site->sizes[axis] != trained.sizes[axis];
        latent->is_series =
            (resized || site->axes[axis]) && is_time(posterior, site, trained, axis);
        if (latent->is_series || (resized && latent->axis < 0)) latent->axis = axis;
    }
}

static void keep_fitted(kiln_replay *run, kiln_site *site, kiln_replayed_latent *latent) {
    kiln_shape trained = kiln_training_shape(latent->entry);
    bool grown = false;
    site->value = fitted_value(run, latent);
    for (int axis = 0; axis < site->rank && !kiln_failed(); axis++) {
        if (site->sizes[axis] == trained.sizes[axis]) continue;
        if (check_axis(run, latent, axis) != KILN_OK) return;
        site->value = kiln_resize_with_gaps(site->value, axis, site->sizes[axis]);
        grown |= site->sizes[axis] > trained.sizes[axis];
    }
    if (!grown) return;
    run->tracer->incomplete = site;
    open_to_choice(run, site, latent);
}

static void supply(kiln_site *site, void *context) {
    kiln_replay *run = context;
    if (site->enumerated) supply_enumerated(run, site);
    if (!kiln_site_is_latent(site) || kiln_given(site->value)) return;
    const kiln_value *entry = kiln_training_find(run->posterior->training, "latent", site->name);
    kiln_shape trained = entry ? kiln_training_shape(entry) : (kiln_shape){0};
    if (!entry || trained.rank != site->rank) {
        kiln_fail("%s is of another model: it has no latent site '%s' of shape %s",
                  run->posterior->name, site->name, kiln_shape_format(kiln_site_shape(site)).chars);
        return;
    }
    kiln_replayed_latent *latent = add_latent(run, site, entry);
    latent->is_series = kiln_posterior_has_series(run->posterior, entry);
    bool of_rows =
        latent->is_series || entry->elements[0] != 0 || follows_table(run, site, trained);
    if (of_rows)
        latent->axis = axis_of_rows(run->posterior, site, trained);
    else
        find_axis(run->posterior, latent);
    if (!of_rows || latent->is_series || run->posterior->keep_latents)
        return keep_fitted(run, site, latent);
    if (run->proposal) kiln_draw_from_proposal(run, site, latent);
    if (!latent->proposal) redraw(run, site, trained);
    open_to_choice(run, site, latent);
}

/* ---- Tracing ---- */

void kiln_restore_frozen(const kiln_training *training, kiln_tracer *tracer) {
    for (int i = 0; i < training->arrays->count; i++) {
        const kiln_value *array = &training->arrays->items[i];
        const char *name = kiln_value_name_in(array, "frozen");
        if (name) kiln_tracer_restore(tracer, name, array->elements, kiln_value_shape(array));
    }
}

static void add_fitted(kiln_computation *plan, const kiln_posterior *posterior) {
    for (const kiln_frozen_value *each = plan->tracer->frozen; each; each = each->next)
        if (!each->restored)
            kiln_fail("%s is of another model: it has no frozen value '%s'", posterior->name,
                      each->name);
    for (const kiln_parameter *each = plan->tracer->parameters; each; each = each->next) {
        const kiln_value *value = kiln_training_find(posterior->training, "param", each->name);
        kiln_shape shape = kiln_shape_of(each->variable);
        if (!value)
            kiln_fail("%s is of another model: it has no parameter '%s'", posterior->name,
                      each->name);
        else if (!kiln_shape_equal(shape, kiln_value_shape(value)))
            kiln_fail(
                "parameter '%s' has shape %s, but had %s in the fit; a parameter has no prior "
                "for new rows or unseen levels, so make it a latent",
                each->name, kiln_shape_format(shape).chars,
                kiln_shape_format(kiln_value_shape(value)).chars);
        kiln_computation_add_parameter(plan, each);
    }
}

kiln_status kiln_replay_trace(kiln_replay *run, kiln_computation *plan) {
    const kiln_posterior *posterior = run->posterior;
    const kiln_run_options *options = &posterior->options;
    bool predicts = posterior->question != KILN_PREDICT_LIKELIHOOD;
    if (kiln_computation_begin(plan, options, false, predicts) != KILN_OK) return KILN_FAILED;
    run->tracer = plan->tracer;
    run->tracer->fitted = posterior->columns;
    run->tracer->keeps_observed = posterior->keep_observed;
    size_t most = (size_t)posterior->training->arrays->count + 1;
    run->latents = kiln_graph_alloc(most * sizeof *run->latents);
    run->tracer->pretended_rows = run->pretended_rows;
    kiln_restore_frozen(posterior->training, run->tracer);
    if (posterior->proposes && kiln_trace_proposal(run) != KILN_OK) return KILN_FAILED;
    kiln_handler handler = {.before = supply, .context = run};
    kiln_run_spec spec = {.model = options->model,
                          .handler = posterior->question == KILN_PREDICT_GUIDE ? NULL : &handler};
    plan->model =
        predicts ? kiln_tracer_run(run->tracer, spec) : kiln_run_enumerating(run->tracer, spec);
    if (!plan->model) return KILN_FAILED;
    add_fitted(plan, posterior);
    kiln_posterior_check_order(posterior, run->tracer);
    run->model = plan->model;
    return kiln_failed() ? KILN_FAILED : kiln_restrict_reductions(run);
}

/* Counts them if there is no room. */
static int list_inputs(const kiln_replay *run, kiln_site_choice which, kiln_tensor *tensors,
                       const char **names) {
    int count = 0;
    for (int i = 0; i < run->model->count; i++) {
        const kiln_site *site = run->model->sequence[i];
        bool scored = site->kind == KILN_SITE_FACTOR &&
                      run->posterior->question == KILN_PREDICT_LIKELIHOOD &&
                      kiln_site_has_rows(run->model, site, true);
        bool outcome = scored || site->observed || site->predicted;
        if ((!scored && site->kind != KILN_SITE_SAMPLE) ||
            (which != KILN_EVERY_SAMPLE && !outcome) ||
            (which == KILN_OUTCOME_ARRAYS && site->rank == 0))
            continue;
        kiln_dist_input value = {.tensor = site->value};
        if (!scored) value.next = kiln_dist_inputs(site->distribution.density);
        for (const kiln_dist_input *in = scored || site->observed ? &value : value.next; in;
             in = in->next, count++) {
            if (!tensors) continue;
            tensors[count] = in->tensor;
            names[count] = site->name;
        }
    }
    return count;
}

kiln_site_inputs kiln_replay_inputs(const kiln_replay *run, kiln_site_choice which) {
    size_t most = (size_t)list_inputs(run, which, NULL, NULL) + 1;
    kiln_tensor *tensors = kiln_graph_alloc(most * sizeof *tensors);
    const char **names = (const char **)kiln_graph_alloc(most * sizeof *names);
    if (!tensors || !names) return (kiln_site_inputs){0};
    return (kiln_site_inputs){{list_inputs(run, which, tensors, names), tensors}, names};
}

bool kiln_replay_examine(kiln_replay run, bool (*examine)(const kiln_replay *run, void *context),
                         void *context) {
    kiln_computation plan = {.graph = kiln_graph_create()};
    kiln_graph *outer = kiln_graph_enter(plan.graph);
    bool answer = plan.graph && kiln_replay_trace(&run, &plan) == KILN_OK && examine(&run, context);
    kiln_graph_enter(outer);
    kiln_graph_destroy(plan.graph);
    return answer;
}

/* Returns whether it found series, which the trace did not treat as such. */
static bool survey_once(const kiln_replay *run, void *context) {
    kiln_posterior *posterior = context;
    if (kiln_find_series(run, posterior->series)) return true;
    if (kiln_check_series(run, &posterior->warnings) == KILN_OK)
        kiln_check_statistics(run, &posterior->warnings);
    return false;
}

kiln_status kiln_replay_survey(kiln_posterior *posterior) {
    posterior->series = calloc((size_t)posterior->training->arrays->count + 1, sizeof(bool));
    if (!posterior->series) return kiln_fail_memory();
    for (bool again = true; again;)
        again = kiln_replay_examine((kiln_replay){.posterior = posterior}, survey_once, posterior);
    return kiln_status_now();
}
