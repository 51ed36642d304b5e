/* Running a replayed model on stored draws. Each placeholder becomes one particle's row of a
 * variable that the host refills before every step. */
#include "inference/model/enumerate.h"
#include "inference/predict/simulate.h"
#include "inference/predict/substitute.h"
#include "tensor/graph/node.h"

#include <stdlib.h>
#include <string.h>

static const char variable_prefix[] = "auto.posterior.";

/* ---- The program ---- */

/* What the question asks of a site, or {0}. A factor among the rows is a likelihood by hand. */
static kiln_tensor answer_for(kiln_prediction_kind question, const kiln_trace *model,
                              const kiln_site *site) {
    if (question == KILN_PREDICT_SITES)
        return kiln_site_is_drawn(site) ? site->value : (kiln_tensor){0};
    bool observed = site->kind == KILN_SITE_SAMPLE && site->observed;
    if (observed || (site->kind == KILN_SITE_FACTOR && kiln_site_has_rows(model, site, true)))
        return kiln_pointwise_log_prob(model, site);
    return (kiln_tensor){0};
}

kiln_tensor kiln_replay_variable(kiln_computation *plan, const kiln_replay *run, const char *name,
                                 kiln_shape shape) {
    shape = kiln_shape_of(kiln_unsqueeze(kiln_expand(kiln_scalar(0), shape), 0));
    shape.sizes[0] = run->chunk;
    kiln_tensor variable =
        kiln_computation_add_input(plan, name, kiln_expand(kiln_scalar(0), shape));
    return kiln_take(variable, kiln_intern((kiln_node){.op = KILN_OP_PARTICLE, .kind = KILN_INT}),
                     0);
}

/* The placeholders, and what takes their place. */
typedef struct substitution {
    int count;
    kiln_tensor *from, *to;
} substitution;

static void substitute(substitution *list, kiln_tensor from, kiln_tensor to) {
    list->from[list->count] = from;
    list->to[list->count++] = to;
}

static substitution substitution_for(size_t most) {
    kiln_tensor *from = kiln_graph_alloc((2 * most + 1) * sizeof *from);
    return (substitution){0, from, from ? from + most : NULL};
}

static substitution add_variables(kiln_computation *plan, const kiln_replay *run,
                                  const kiln_resampling *resampling) {
    substitution list = substitution_for(2 * (size_t)run->count);
    for (int i = 0; list.from && i < run->count; i++) {
        const kiln_replayed_latent *latent = &run->latents[i];
        const char *name = kiln_graph_format("%s%s", variable_prefix, latent->site->name);
        if (kiln_given(latent->fitted))
            substitute(&list, latent->fitted,
                       kiln_replay_variable(plan, run, name, kiln_shape_of(latent->fitted)));
        if (kiln_given(latent->chosen))
            substitute(&list, latent->chosen, kiln_resampling_choice(resampling, plan, run, i));
    }
    return list;
}

static void add_output(kiln_computation *plan, const kiln_replay *run, substitution list,
                       kiln_output output, kiln_tensor t) {
    t = kiln_rewrite(t, run->restricted_count, run->reductions, run->restricted);
    kiln_add_drawn_output(plan, output, kiln_rewrite(t, list.count, list.from, list.to),
                          run->chunk);
}

kiln_status kiln_replay_build(kiln_computation *plan, const kiln_job *job, const void *context) {
    (void)job;
    const kiln_posterior *posterior = context;
    kiln_replay run = {.posterior = posterior};
    if (kiln_replay_trace(&run, plan) != KILN_OK) return KILN_FAILED;
    run.chunk = kiln_chunk_of(plan->model);
    const kiln_resampling *resampling = kiln_resampling_plan(&run);
    substitution list = add_variables(plan, &run, resampling);
    for (int i = 0; i < plan->model->count && !kiln_failed(); i++) {
        const kiln_site *site = plan->model->sites[i];
        kiln_tensor t = answer_for(posterior->question, plan->model, site);
        if (!kiln_given(t)) continue;
        kiln_output output = {site->name, site};
        add_output(plan, &run, list, output, t);
        if (!posterior->with_scales || !kiln_given(site->scale) ||
            kiln_always_equals(site->scale, 1))
            continue;
        kiln_tensor scale = kiln_expand(kiln_cast(site->scale, KILN_REAL), kiln_shape_of(t));
        add_output(plan, &run, list, output, kiln_site_label(site, scale));
    }
    const char *const *names = NULL;
    const kiln_tensor *tensors = NULL;
    int count = kiln_resampling_outputs(resampling, &names, &tensors);
    for (int i = 0; i < count; i++)
        add_output(plan, &run, list, (kiln_output){.name = names[i]}, tensors[i]);
    if (plan->output_count == 0 && posterior->question == KILN_PREDICT_LIKELIHOOD)
        kiln_fail("the model observes nothing, so it has no likelihood");
    return kiln_status_now();
}

/* ---- Without a job ---- */

static kiln_tensor stored(const char *kind, const char *name, const double *values,
                          kiln_shape shape) {
    return kiln_array(kiln_graph_format("auto.%s.%s", kind, name),
                      (kiln_source){values, KILN_F64, NULL}, shape);
}

static kiln_tensor draw_at_step(const kiln_posterior *posterior, int64_t held, const char *name,
                                kiln_tensor placeholder) {
    const kiln_drawn_site *site = kiln_draws_find(posterior->draws, name);
    kiln_shape shape = kiln_shape_of(kiln_unsqueeze(placeholder, 0));
    shape.sizes[0] = site->draw_count;
    if (kiln_shape_count(shape) != site->draw_count * site->element_count)
        kiln_fail("%s is of another model: its site '%s' has another shape", posterior->name, name);
    bool thinned = kiln_training_fact(posterior->training, "thinned") != 0;
    kiln_tensor row =
        kiln_mul(kiln_mod(kiln_step(), kiln_integer(held)), thinned ? site->draw_count / held : 1);
    return kiln_take(stored("draws", name, site->draws, shape), row, 0);
}

kiln_tensor kiln_replay_in_place(const kiln_posterior *posterior, const char *name) {
    kiln_computation plan = {.graph = kiln_graph_current()};
    kiln_replay run = {.posterior = posterior};
    if (kiln_replay_trace(&run, &plan) != KILN_OK) return (kiln_tensor){0};
    const kiln_site *site = kiln_trace_find(plan.model, name);
    if (!site || site->observed)
        kiln_fail("a handler fixes its value, so prediction does not draw it");
    substitution list = substitution_for((size_t)run.count + (size_t)plan.parameter_count + 1);
    if (!site || !list.from || kiln_failed()) return (kiln_tensor){0};
    substitute(&list, kiln_step(),
               kiln_integer((int64_t)kiln_training_fact(posterior->training, "step")));
    int64_t held = kiln_posterior_count(posterior);
    for (const kiln_replayed_latent *each = run.latents; each < run.latents + run.count; each++)
        if (kiln_given(each->fitted))
            substitute(&list, each->fitted,
                       draw_at_step(posterior, held, each->site->name, each->fitted));
    for (int i = 0; i < plan.parameter_count; i++) {
        const kiln_parameter *parameter = &plan.parameters[i]->parameter;
        const kiln_value *value = kiln_training_find(posterior->training, "param", parameter->name);
        substitute(&list, parameter->variable,
                   stored("param", parameter->name, value->elements, kiln_value_shape(value)));
    }
    return kiln_rewrite(site->value, list.count, list.from, list.to);
}

/* ---- Running ---- */

kiln_status kiln_replay_start(kiln_job *job, const void *context) {
    const kiln_posterior *posterior = context;
    for (int i = 0; i < job->first.parameter_count; i++) {
        const char *name = kiln_computation_variable(&job->first, i).name;
        const kiln_value *value = kiln_training_find(posterior->training, "param", name);
        if (kiln_job_write_variable(job, i, value->elements) != KILN_OK) return KILN_FAILED;
    }
    return kiln_job_set_scalar(job, kiln_training_fact(posterior->training, "step"));
}

kiln_status kiln_replay_load(kiln_job *job, const kiln_posterior *posterior, const int64_t *joint) {
    const kiln_computation *plan = &job->first;
    int64_t chunk = kiln_chunk_of(plan->model), held = kiln_posterior_count(posterior);
    bool thinned = kiln_training_fact(posterior->training, "thinned") != 0;
    size_t prefix = strlen(variable_prefix);
    /* The system may map megabytes of a file around each draw that is read. */
    enum { MOST_PASSED = 1 << 20 };
    int64_t passed = 0; /* numbers */
    for (int i = plan->parameter_count; i < kiln_computation_variable_count(plan) && !kiln_failed();
         i++) {
        const char *name = kiln_computation_variable(plan, i).name;
        if (strncmp(name, variable_prefix, prefix) != 0) continue;
        const kiln_drawn_site *site = kiln_draws_find(posterior->draws, name + prefix);
        int64_t elements = site->element_count, stride = thinned ? site->draw_count / held : 1;
        KILN_SCOPED double *values = kiln_doubles(chunk * elements);
        for (int64_t at = 0, last = -1; values && at < chunk; last = joint[at++]) {
            memcpy(values + at * elements, site->draws + joint[at] * stride * elements,
                   (size_t)elements * sizeof *values);
            passed += llabs(joint[at] - last) * stride * elements;
            if (passed < MOST_PASSED) continue;
            kiln_mapping_release(posterior->mapped);
            passed = 0;
        }
        if (values) kiln_job_write_variable(job, i, values);
    }
    return kiln_status_now();
}

kiln_status kiln_replay_feed(kiln_job *job, const void *context, int64_t first, int64_t count) {
    const kiln_posterior *posterior = context;
    int64_t chunk = kiln_chunk_of(job->first.model), held = kiln_posterior_count(posterior);
    KILN_SCOPED int64_t *joint = kiln_calloc((size_t)chunk, sizeof *joint);
    if (!joint) return KILN_FAILED;
    for (int64_t at = first; at < first + chunk; at++)
        joint[at - first] = (count <= held ? at * held / count : at) % held;
    if (kiln_resample(job, posterior, first, joint) == KILN_OK)
        kiln_replay_load(job, posterior, joint);
    return kiln_status_now();
}
