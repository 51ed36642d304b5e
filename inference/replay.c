/* Running a model on stored draws of its latents. Each latent is traced as a placeholder, which
 * then becomes one particle's row of a variable that the host refills before every step. */
#include "inference/posterior.h"

#include "inference/enumerate.h"
#include "inference/forward.h"
#include "ppl/gaps.h"
#include "tensor/graph/node.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char variable_prefix[] = "auto.posterior.";

typedef struct replay {
    const kiln_posterior *posterior;
    kiln_tracer *tracer;
    int count;
    const char **names; /* of the latents that have placeholders */
    kiln_tensor *placeholders;
} replay;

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
        const char *scan = kiln_training_name(&arrays->items[i], "scan");
        if (scan &&
            (site->axes[axis] ? strcmp(site->axes[axis]->name, scan) == 0
                              : arrays->items[i].elements[0] == (double)trained.sizes[axis]))
            return true;
    }
    return false;
}

static void warn_of_steps(const replay *run, const kiln_site *site, kiln_shape trained, int axis) {
    if (run->posterior->changed && site->axes[axis] && site->sizes[axis] <= trained.sizes[axis])
        kiln_tracer_warn(run->tracer,
                         "site '%s' keeps its fitted value at every step, so this predicts the "
                         "training series, though '%s' has changed",
                         site->name, run->posterior->changed);
}

/* Outside the plate of the observations, only its length shows that an axis is the table's. */
static bool follows_table(const replay *run, const kiln_site *site, kiln_shape trained) {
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

static kiln_status check_axis(const replay *run, const kiln_site *site, kiln_shape trained,
                              int axis) {
    int64_t before = trained.sizes[axis], now = site->sizes[axis];
    bool expected =
        is_levels(run->posterior, before, now) || is_time(run->posterior, site, trained, axis);
    if (!expected && !has_index(run->posterior))
        return kiln_fail(
            "site '%s' has shape %s, but had %s in the fit; only the number of rows, of "
            "levels, of a scan's steps, or of the groups of a kiln_index may change",
            site->name, kiln_shape_format(kiln_site_shape(site)).chars,
            kiln_shape_format(trained).chars);
    if (!are_independent(site, axis))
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

static void redraw(const replay *run, const kiln_site *site, kiln_shape trained) {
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

static kiln_tensor add_placeholder(replay *run, const kiln_site *site, kiln_shape trained) {
    if (!kiln_draws_find(run->posterior->draws, site->name)) {
        kiln_fail("%s has no draws of the latent site '%s'", run->posterior->name, site->name);
        return (kiln_tensor){0};
    }
    kiln_tensor placeholder = kiln_variable(kiln_graph_format("auto.%s.fitted", site->name),
                                            kiln_expand(kiln_scalar(0), trained));
    for (int i = 0; i < run->count; i++)
        if (kiln_same(run->placeholders[i], placeholder)) return placeholder;
    run->names[run->count] = site->name;
    return run->placeholders[run->count++] = placeholder;
}

/* A likelihood sums out the discrete latents of rows, but the others must not learn from new data.
 */
static void settle_enumerated(replay *run, kiln_site *site) {
    const kiln_value *entry = kiln_training_find(run->posterior->training, "latent", site->name);
    kiln_shape shape = kiln_site_shape(site);
    if (!entry || entry->elements[0] != 0) return;
    if (!kiln_draws_find(run->posterior->draws, site->name) ||
        !kiln_shape_equal(kiln_training_shape(entry), shape)) {
        if (run->posterior->changed)
            kiln_tracer_warn(
                run->tracer,
                "the discrete site '%s' is not as it was in the fit, so it is drawn given "
                "the new outcomes, which flatters their likelihood",
                site->name);
        return;
    }
    site->value = add_placeholder(run, site, shape);
    if (shape.rank > 0 && is_time(run->posterior, site, shape, 0))
        warn_of_steps(run, site, shape, 0);
}

static void supply(kiln_site *site, void *context) {
    replay *run = context;
    if (site->enumerated) settle_enumerated(run, site);
    if (!kiln_site_is_latent(site) || kiln_given(site->value)) return;
    const kiln_value *entry = kiln_training_find(run->posterior->training, "latent", site->name);
    kiln_shape trained = entry ? kiln_training_shape(entry) : (kiln_shape){0};
    if (!entry || trained.rank != site->rank) {
        kiln_fail("%s is of another model: it has no latent site '%s' of shape %s",
                  run->posterior->name, site->name, kiln_shape_format(kiln_site_shape(site)).chars);
        return;
    }
    bool of_rows = entry->elements[0] != 0 || follows_table(run, site, trained);
    if (of_rows && !run->posterior->keep_latents) return redraw(run, site, trained);
    site->value = add_placeholder(run, site, trained);
    for (int axis = 0; axis < site->rank && !kiln_failed(); axis++) {
        if (is_time(run->posterior, site, trained, axis)) warn_of_steps(run, site, trained, axis);
        if (site->sizes[axis] == trained.sizes[axis]) continue;
        if (check_axis(run, site, trained, axis) != KILN_OK) return;
        site->value = kiln_resize_with_gaps(site->value, axis, site->sizes[axis]);
        if (site->sizes[axis] > trained.sizes[axis]) run->tracer->incomplete = site;
    }
}

/* ---- Tracing ---- */

void kiln_restore_frozen(const kiln_training *training, kiln_tracer *tracer) {
    for (int i = 0; i < training->arrays->count; i++) {
        const kiln_value *array = &training->arrays->items[i];
        const char *name = kiln_training_name(array, "frozen");
        if (name) kiln_tracer_restore(tracer, name, array->elements, kiln_value_shape(array));
    }
}

static void add_fitted(kiln_plan *plan, const kiln_posterior *posterior) {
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
        kiln_plan_add_parameter(plan, each);
    }
}

static kiln_status trace(kiln_plan *plan, const kiln_svi_options *options, replay *run) {
    const kiln_posterior *posterior = run->posterior;
    bool predicts = posterior->question == KILN_ASK_SITES;
    if (kiln_plan_begin(plan, options, false, predicts) != KILN_OK) return KILN_FAILED;
    run->tracer = plan->tracer;
    run->tracer->fitted = posterior->columns;
    run->tracer->keeps_observed = posterior->keep_observed;
    size_t most = (size_t)posterior->training->arrays->count + 1;
    run->names = (const char **)kiln_graph_alloc(most * sizeof *run->names);
    run->placeholders = kiln_graph_alloc(most * sizeof *run->placeholders);
    kiln_restore_frozen(posterior->training, run->tracer);
    kiln_handler handler = {.before = supply, .context = run};
    kiln_run_spec spec = {.model = options->model, .handler = &handler};
    plan->model =
        predicts ? kiln_tracer_run(run->tracer, spec) : kiln_run_enumerating(run->tracer, spec);
    if (!plan->model) return KILN_FAILED;
    add_fitted(plan, posterior);
    kiln_posterior_check_order(posterior, run->tracer);
    return kiln_failed() ? KILN_FAILED : kiln_posterior_check_statistics(posterior, plan->model);
}

/* What the question asks of a site, or {0}. A factor among the rows is a likelihood by hand. */
static kiln_tensor answer_for(kiln_question question, const kiln_trace *model,
                              const kiln_site *site) {
    if (question == KILN_ASK_SITES)
        return kiln_site_is_drawn(site) ? site->value : (kiln_tensor){0};
    bool observed = site->kind == KILN_SITE_SAMPLE && site->observed;
    if (observed || (site->kind == KILN_SITE_FACTOR && kiln_site_has_rows(model, site)))
        return kiln_pointwise_log_prob(model, site);
    return (kiln_tensor){0};
}

static kiln_tensor add_variable(kiln_plan *plan, const char *name, kiln_tensor placeholder,
                                int64_t chunk) {
    kiln_tensor one = kiln_unsqueeze(placeholder, 0);
    kiln_shape shape = kiln_shape_of(one);
    shape.sizes[0] = chunk;
    kiln_tensor variable = kiln_plan_add_memory(
        plan, kiln_graph_format("%s%s", variable_prefix, name), kiln_expand(kiln_scalar(0), shape));
    return kiln_take(variable, kiln_intern((kiln_node){.op = KILN_OP_PARTICLE, .kind = KILN_INT}),
                     0);
}

kiln_status kiln_replay_build(kiln_plan *plan, const kiln_job *job,
                              const kiln_posterior *posterior) {
    replay run = {.posterior = posterior};
    if (trace(plan, job->options, &run) != KILN_OK) return KILN_FAILED;
    int64_t chunk = kiln_chunk_of(plan->model);
    kiln_tensor *rows = kiln_graph_alloc(((size_t)run.count + 1) * sizeof *rows);
    for (int i = 0; rows && i < run.count; i++)
        rows[i] = add_variable(plan, run.names[i], run.placeholders[i], chunk);
    for (int i = 0; i < plan->model->count && !kiln_failed(); i++) {
        const kiln_site *site = plan->model->sites[i];
        kiln_tensor t = answer_for(posterior->question, plan->model, site);
        if (!kiln_given(t)) continue;
        kiln_tensor answers[2] = {t};
        if (posterior->with_scales && kiln_given(site->scale) &&
            !kiln_always_equals(site->scale, 1))
            answers[1] = kiln_site_label(
                site, kiln_expand(kiln_cast(site->scale, KILN_REAL), kiln_shape_of(t)));
        for (int j = 0; j < 2 && kiln_given(answers[j]); j++) {
            t = kiln_stop_clock(plan, kiln_rewrite(answers[j], run.count, run.placeholders, rows));
            kiln_plan_add_output(plan, (kiln_output){site->name, site}, kiln_particles(t, chunk));
        }
    }
    if (plan->output_count == 0 && posterior->question == KILN_ASK_LIKELIHOOD)
        kiln_fail("the model observes nothing, so it has no likelihood");
    return kiln_status_now();
}

/* ---- Without a job ---- */

static kiln_tensor stored(const char *kind, const char *name, const double *values,
                          kiln_shape shape) {
    return kiln_array(kiln_graph_format("auto.%s.%s", kind, name),
                      (kiln_source){values, KILN_F64, NULL}, shape);
}

static kiln_tensor draw_at_step(const kiln_posterior *posterior, const char *name,
                                kiln_tensor placeholder) {
    const kiln_drawn_site *site = kiln_draws_find(posterior->draws, name);
    kiln_shape shape = kiln_shape_of(kiln_unsqueeze(placeholder, 0));
    shape.sizes[0] = site->draw_count;
    if (kiln_shape_count(shape) != site->draw_count * site->element_count)
        kiln_fail("%s is of another model: its site '%s' has another shape", posterior->name, name);
    int64_t held = kiln_posterior_count(posterior);
    bool thinned = kiln_training_fact(posterior->training, "thinned") != 0;
    kiln_tensor row =
        kiln_mul(kiln_mod(kiln_step(), kiln_integer(held)), thinned ? site->draw_count / held : 1);
    return kiln_take(stored("draws", name, site->draws, shape), row, 0);
}

kiln_tensor kiln_replay_in_place(const kiln_posterior *posterior, const char *name) {
    kiln_plan plan = {.graph = kiln_graph_current()};
    replay run = {.posterior = posterior};
    if (trace(&plan, &posterior->options, &run) != KILN_OK) return (kiln_tensor){0};
    const kiln_site *site = kiln_trace_find(plan.model, name);
    if (!site || site->observed)
        kiln_fail("a handler fixes its value, so prediction does not draw it");
    size_t most = (size_t)run.count + (size_t)plan.parameter_count + 1;
    kiln_tensor *from = kiln_graph_alloc(2 * most * sizeof *from);
    if (!site || !from || kiln_failed()) return (kiln_tensor){0};
    kiln_tensor *to = from + most;
    from[0] = kiln_step();
    to[0] = kiln_integer((int64_t)kiln_training_fact(posterior->training, "step"));
    int count = 1;
    for (int i = 0; i < run.count; i++, count++) {
        from[count] = run.placeholders[i];
        to[count] = draw_at_step(posterior, run.names[i], from[count]);
    }
    for (int i = 0; i < plan.parameter_count; i++, count++) {
        const kiln_parameter *parameter = &plan.parameters[i]->parameter;
        const kiln_value *value = kiln_training_find(posterior->training, "param", parameter->name);
        from[count] = parameter->variable;
        to[count] = stored("param", parameter->name, value->elements, kiln_value_shape(value));
    }
    return kiln_rewrite(site->value, count, from, to);
}

/* ---- Running ---- */

kiln_status kiln_replay_start(kiln_job *job, const kiln_posterior *posterior) {
    for (int i = 0; i < job->first.parameter_count; i++) {
        const char *name = kiln_plan_variable(&job->first, i).name;
        const kiln_value *value = kiln_training_find(posterior->training, "param", name);
        if (kiln_job_write_variable(job, i, value->elements) != KILN_OK) return KILN_FAILED;
    }
    return kiln_job_set_dial(job, kiln_training_fact(posterior->training, "step"));
}

kiln_status kiln_replay_feed(kiln_job *job, const kiln_posterior *posterior, int64_t first,
                             int64_t count) {
    const kiln_plan *plan = &job->first;
    int64_t chunk = kiln_chunk_of(plan->model), held = kiln_posterior_count(posterior);
    bool thinned = kiln_training_fact(posterior->training, "thinned") != 0;
    for (int i = plan->parameter_count; i < kiln_plan_variable_count(plan) && !kiln_failed(); i++) {
        const char *name = kiln_plan_variable(plan, i).name + strlen(variable_prefix);
        const kiln_drawn_site *site = kiln_draws_find(posterior->draws, name);
        int64_t elements = site->element_count, stride = thinned ? site->draw_count / held : 1;
        double *values = kiln_doubles(chunk * elements);
        for (int64_t at = first; values && at < first + chunk && at < count; at++) {
            int64_t joint = count <= held ? at * held / count : at % held;
            memcpy(values + (at - first) * elements, site->draws + joint * stride * elements,
                   (size_t)elements * sizeof *values);
        }
        if (values) kiln_job_write_variable(job, i, values);
        free(values);
    }
    return kiln_status_now();
}
