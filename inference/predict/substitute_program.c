/* Running a replayed model on stored draws. Each placeholder becomes one particle's row of a
 * variable that the host refills before every step. */
#include "inference/predict/simulate.h"
#include "inference/predict/substitute.h"
#include "ppl/core/index_faults.h"
#include "ppl/core/outcomes.h"
#include "tensor/graph/blocks.h"
#include "tensor/graph/node.h"

#include <stdlib.h>
#include <string.h>

static const char variable_prefix[] = "auto.posterior.";

/* ---- The program ---- */

kiln_tensor kiln_replay_variable(kiln_computation *plan, const kiln_replay *run, const char *name,
                                 kiln_shape shape) {
    shape = kiln_shape_of(kiln_unsqueeze(kiln_expand(kiln_scalar(0), shape), 0));
    shape.sizes[0] = run->chunk;
    kiln_tensor variable =
        kiln_computation_add_input(plan, name, kiln_expand(kiln_scalar(0), shape));
    return kiln_take(variable, kiln_particle(), 0);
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

typedef struct building {
    kiln_computation *plan;
    kiln_replay run;
    const kiln_resampling *resampling;
    substitution variables;
} building;

/* A draw's noise follows from its number, and not from the chunk, which changes with the rows. Only
 * resampling needs the steps, to tell its candidates apart. */
static void add_output(const building *b, kiln_output output, kiln_tensor t) {
    kiln_tensor number = kiln_add(kiln_mul(kiln_step(), b->run.chunk), kiln_particle());
    t = kiln_with_host_step(b->plan, t);
    if (!b->resampling)
        kiln_row_block_rewrite(&(kiln_row_block){.draw = kiln_as_index(number, INT32_MAX)}, 1, &t,
                               NULL);
    t = kiln_rewrite(t, b->variables.count, b->variables.from, b->variables.to);
    kiln_computation_add_output(b->plan, output, kiln_particles(t, b->run.chunk));
}

kiln_status kiln_replay_build(kiln_computation *plan, const kiln_job *job, const void *context) {
    (void)job;
    const kiln_posterior *posterior = context;
    building b = {plan, .run.posterior = posterior};
    if (kiln_replay_trace(&b.run, plan) != KILN_OK) return KILN_FAILED;
    b.run.chunk = kiln_chunk_of(plan->model);
    b.resampling = kiln_resampling_plan(&b.run);
    b.variables = add_variables(plan, &b.run, b.resampling);
    kiln_answers answers = kiln_replay_answers(&b.run);
    for (int i = 0; i < answers.count && !kiln_failed(); i++) {
        const kiln_site *site = answers.sites[i];
        kiln_output output = {site->name, site};
        add_output(&b, output, answers.values[i]);
        if (!posterior->with_scales || !kiln_given(site->scale) ||
            kiln_always_equals(site->scale, 1))
            continue;
        kiln_tensor scale = kiln_cast(kiln_replay_restricted(&b.run, site->scale), KILN_REAL);
        add_output(&b, output,
                   kiln_site_label(site, kiln_expand(scale, kiln_shape_of(answers.values[i]))));
    }
    const char *const *names = NULL;
    const kiln_tensor *tensors = NULL;
    int count = kiln_resampling_outputs(b.resampling, &names, &tensors);
    for (int i = 0; i < count; i++)
        add_output(&b, (kiln_output){.name = names[i]}, kiln_replay_restricted(&b.run, tensors[i]));
    for (const kiln_index_check *each =
             kiln_site_index_checks(answers.count, answers.sites, answers.values);
         each; each = each->next, plan->check_count++)
        add_output(&b, (kiln_output){.name = each->rule}, each->fault);
    return kiln_status_now();
}

/* ---- Without a job ---- */

static kiln_tensor stored(const char *kind, const char *name, const double *values,
                          kiln_shape shape) {
    return kiln_array(kiln_graph_format("auto.%s.%s", kind, name),
                      (kiln_source){values, KILN_F64, NULL}, shape);
}

/* The step and the parameters, with room for the latents. */
static substitution fitted_constants(const kiln_replay *run) {
    const kiln_training *training = run->posterior->training;
    substitution list = substitution_for((size_t)training->arrays->count + 1);
    if (!list.from) return list;
    substitute(&list, kiln_step(), kiln_integer((int64_t)kiln_training_fact(training, "step")));
    for (const kiln_parameter *each = run->tracer->parameters; each; each = each->next) {
        const kiln_value *value = kiln_training_find(training, "param", each->name);
        substitute(&list, each->variable,
                   stored("param", each->name, value->elements, kiln_value_shape(value)));
    }
    return list;
}

/* `values` has `count` draws of the latent, or will have. */
static kiln_tensor stored_draws(const kiln_posterior *posterior, const kiln_replayed_latent *latent,
                                const double *values, int64_t count) {
    const char *name = latent->site->name;
    kiln_shape shape = kiln_shape_of(kiln_unsqueeze(latent->fitted, 0));
    if (kiln_shape_count(shape) != kiln_draws_find(posterior->draws, name)->element_count)
        kiln_fail("%s is of another model: its site '%s' has another shape", posterior->name, name);
    shape.sizes[0] = count;
    return stored("draws", name, values, shape);
}

static kiln_tensor draw_at_step(const kiln_posterior *posterior,
                                const kiln_replayed_latent *latent) {
    const kiln_drawn_site *site = kiln_draws_find(posterior->draws, latent->site->name);
    kiln_tensor row = kiln_mul(kiln_mod(kiln_step(), kiln_integer(kiln_posterior_count(posterior))),
                               kiln_posterior_stride(posterior, site));
    return kiln_take(stored_draws(posterior, latent, site->draws, site->draw_count), row, 0);
}

kiln_tensor kiln_replay_in_place(const kiln_posterior *posterior, const char *name) {
    kiln_computation plan = {.graph = kiln_graph_current()};
    kiln_replay run = {.posterior = posterior};
    if (kiln_replay_trace(&run, &plan) != KILN_OK) return (kiln_tensor){0};
    const kiln_site *site = kiln_trace_find(plan.model, name);
    if (!site || site->observed)
        kiln_fail("a handler fixes its value, so prediction does not draw it");
    substitution list = fitted_constants(&run);
    if (!site || kiln_failed()) return (kiln_tensor){0};
    for (const kiln_replayed_latent *each = run.latents; each < run.latents + run.count; each++)
        if (kiln_given(each->fitted))
            substitute(&list, each->fitted, draw_at_step(posterior, each));
    return kiln_rewrite(kiln_site_shown(plan.model->tracer, site), list.count, list.from, list.to);
}

static int64_t distinct_draws(const kiln_replay *run, int64_t count) {
    int64_t held = kiln_posterior_count(run->posterior);
    return count < held ? count : held;
}

static const kiln_drawn_site *draws_of(const kiln_replay *run, int latent) {
    const kiln_replayed_latent *own = &run->latents[latent];
    return kiln_given(own->fitted) ? kiln_draws_find(run->posterior->draws, own->site->name) : NULL;
}

double *kiln_replay_copy_draws(const kiln_replay *run, int64_t count) {
    int64_t taken = distinct_draws(run, count), numbers = 0;
    for (int i = 0; i < run->count; i++)
        if (draws_of(run, i)) numbers += draws_of(run, i)->element_count;
    double *copy = kiln_doubles(taken * numbers), *next = copy;
    for (int i = 0; copy && i < run->count; i++) {
        const kiln_drawn_site *site = draws_of(run, i);
        if (!site) continue;
        kiln_posterior_copy(run->posterior, site, taken, count, next);
        next += taken * site->element_count;
    }
    return copy;
}

void kiln_replay_on_draws(const kiln_replay *run, const double *copy, int64_t count,
                          int tensor_count, kiln_tensor *tensors) {
    int64_t taken = distinct_draws(run, count);
    substitution list = fitted_constants(run);
    for (int i = 0; i < run->count && !kiln_failed(); i++) {
        if (!draws_of(run, i)) continue;
        kiln_tensor all = stored_draws(run->posterior, &run->latents[i], copy, taken);
        substitute(&list, run->latents[i].fitted,
                   taken == count ? kiln_own_particle(all)
                                  : kiln_at(all, kiln_mod(kiln_particle(), kiln_integer(taken))));
        copy += taken * draws_of(run, i)->element_count;
    }
    for (int i = 0; i < tensor_count; i++)
        tensors[i] =
            kiln_particles(kiln_rewrite(tensors[i], list.count, list.from, list.to), count);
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
    int64_t chunk = kiln_chunk_of(plan->model);
    size_t prefix = strlen(variable_prefix);
    /* The system may map megabytes of a file around each draw that is read. */
    enum { MOST_PASSED = 1 << 20 };
    int64_t passed = 0; /* numbers */
    for (int i = plan->parameter_count; i < kiln_computation_variable_count(plan) && !kiln_failed();
         i++) {
        const char *name = kiln_computation_variable(plan, i).name;
        if (strncmp(name, variable_prefix, prefix) != 0) continue;
        const kiln_drawn_site *site = kiln_draws_find(posterior->draws, name + prefix);
        int64_t elements = site->element_count, stride = kiln_posterior_stride(posterior, site);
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
        joint[at - first] = kiln_joint_draw(held, at, count);
    if (kiln_resample(job, posterior, first, joint) == KILN_OK)
        kiln_replay_load(job, posterior, joint);
    return kiln_status_now();
}
