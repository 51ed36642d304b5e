/* Compiling and evaluating a probe. */
#include "inference/svi/init/objective.h"

#include "inference/svi/guides/block.h"
#include "inference/svi/objectives/elbo.h"
#include "tensor/toolchain/cpu_compiler.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COORDINATES = 1 << 18, LONGEST_BATCH = 1 << 15 };

/* In a step's operations, of which a core does a few in a nanosecond. A probe needs about a third.
 */
static const double longest_evaluation = 1e8, small_model = 5e7, tiny_model = 2e4;
static const double call_work = 1e4, coordinate_work = 100;

/* ---- What it covers, and where it runs ---- */

/* The part of a step that grows with the data. */
static double row_work(const kiln_job *fit) {
    kiln_work work = kiln_job_work(fit, fit->plate);
    return fmax(1, fit->plate == KILN_NO_PLATE ? work.replicated : work.split);
}

/* All the rows if that is affordable. Otherwise one fixed, long minibatch stands for them. */
static int64_t affordable_batch(const kiln_computation *plan, double work) {
    double shortest = INFINITY, largest = 0;
    for (const kiln_declared_plate *each = plan->tracer->plates; each; each = each->next) {
        if (each->plate.batch == each->plate.size) continue;
        shortest = fmin(shortest, (double)each->plate.batch);
        largest = fmax(largest, (double)each->plate.size);
    }
    double affordable = shortest * longest_evaluation / work;
    return (int64_t)(largest <= affordable ? largest : fmin(affordable, LONGEST_BATCH));
}

static bool can_cover(const kiln_job *fit, int64_t least_batch) {
    int64_t size = 0;
    for (int i = 0; i < fit->first.parameter_count; i++) {
        const kiln_trained *trained = fit->first.parameters[i];
        if (trained->role == KILN_GUIDE_SPREAD) continue;
        size += kiln_shape_count(kiln_job_shape(fit, trained->parameter.variable));
        for (int axis = 0; axis < KILN_MAX_RANK; axis++) {
            const kiln_plate *plate = trained->parameter.axes[axis];
            if (plate && plate->batch < plate->size && least_batch < plate->size) return false;
        }
    }
    return size > 0 && size <= MOST_COORDINATES;
}

static kiln_status work_alone(kiln_job *job, const void *context) {
    (void)context;
    job->plate = KILN_NO_PLATE;
    job->placement.alone = true;
    return KILN_OK;
}

static kiln_status build(kiln_computation *plan, const kiln_job *job) {
    const kiln_probe *probe = job->request;
    if (!kiln_svi_step_of(plan)) return KILN_FAILED;
    plan->svi->probing = true;
    plan->least_batch = probe->least_batch;
    plan->svi->declared_supports = probe->declared_supports;
    plan->labelled = kiln_elbo_loss(plan, job, (kiln_elbo_spec){.subsample = true, .particles = 1});
    for (int i = 0; i < plan->parameter_count; i++) {
        const kiln_parameter *parameter = &plan->parameters[i]->parameter;
        if (!parameter->trained) continue;
        kiln_computation_list_input(plan, "auto.point", parameter->variable);
        kiln_computation_add_output(plan, (kiln_output){.name = parameter->name},
                                    kiln_grad(plan->labelled, parameter->variable));
    }
    kiln_computation_add_output(plan, (kiln_output){.name = "loss"}, plan->labelled);
    return kiln_status_now();
}

/* A small model is probed by one CPU worker, in float64. That is faster than a round trip to other
 * workers or a GPU, and a search would magnify the rounding by which those differ. Even for a fit
 * on the interpreter, thousands of evaluations are worth compiling unless the model is tiny. */
static kiln_status start_job(kiln_probe *probe, kiln_job *fit, double work) {
    probe->options = *(const kiln_svi_options *)fit->settings;
    probe->options.objective = "elbo";
    probe->options.importance_samples = 0;
    probe->job = (kiln_job){.options = fit->options,
                            .settings = &probe->options,
                            .build = build,
                            .request = probe,
                            .warnings = &probe->warnings,
                            .inherits = KILN_INHERIT_NOTHING};
    kiln_run_options *options = &probe->job.options;
    kiln_backend_kind backend = fit->placement.backend;
    bool small = work <= small_model || backend == KILN_REFERENCE;
    bool interpreted = backend == KILN_REFERENCE && work <= tiny_model;
    if (small && (backend != KILN_CUDA || kiln_cpu_compiler_found())) {
        options->device = interpreted ? "reference" : "cpu";
        options->workers = 1;
        probe->job.rearrange = work_alone;
    } else {
        probe->job.parent = fit;
    }
    if (small) options->precision = 64;
    probe->rounding = options->precision == 64 ? 1e-13 : 1e-6;
    return kiln_job_start(&probe->job);
}

static kiln_tensor unconstrain(const kiln_site *site, kiln_tensor value) {
    return kiln_unconstrain(site->support, value);
}

static kiln_status list_spans(kiln_probe *probe) {
    const kiln_computation *plan = &probe->job.first;
    KILN_IN_GRAPH(plan->graph);
    kiln_span *spans = kiln_graph_alloc((plan->parameter_count + 1) * sizeof *spans);
    if (!spans) return KILN_FAILED;
    for (int i = 0; i < plan->svi->automatic->count; i++) {
        const kiln_guide_latent *own = &plan->svi->automatic->latents[i];
        spans[own->block->loc->index].site = own->surveyed->name;
    }
    int count = 0;
    for (int i = 0; i < plan->parameter_count; i++)
        if (plan->parameters[i]->parameter.trained)
            spans[count++] =
                (kiln_span){spans[i].site, plan->parameters[i]->parameter.variable,
                            probe->offsets[i], probe->offsets[i + 1] - probe->offsets[i]};
    probe->layout = (kiln_latent_layout){plan,  &probe->job.options, spans,
                                         count, probe->size,         .unconstrain = unconstrain};
    return KILN_OK;
}

static kiln_status lay_out(kiln_probe *probe) {
    const kiln_computation *plan = &probe->job.first;
    probe->offsets = calloc((size_t)plan->parameter_count + 1, sizeof *probe->offsets);
    if (!probe->offsets) return kiln_fail_memory();
    for (int i = 0; i < plan->parameter_count; i++) {
        const kiln_parameter *parameter = &plan->parameters[i]->parameter;
        if (parameter->trained)
            probe->size += kiln_shape_count(kiln_job_shape(&probe->job, parameter->variable));
        probe->offsets[i + 1] = probe->size;
    }
    kiln_work work = kiln_job_work(&probe->job, KILN_NO_PLATE);
    probe->work = work.split + work.replicated + call_work + coordinate_work * (double)probe->size;
    return kiln_failed() ? KILN_FAILED : list_spans(probe);
}

kiln_probe *kiln_probe_create(kiln_job *fit) {
    double work = row_work(fit);
    int64_t least_batch = affordable_batch(&fit->first, work);
    if (kiln_failed() || !can_cover(fit, least_batch)) return NULL;
    kiln_probe *probe = calloc(1, sizeof *probe);
    if (!probe) return kiln_fail_memory(), NULL;
    probe->least_batch = least_batch;
    probe->declared_supports = fit->first.svi->declared_supports;
    if (start_job(probe, fit, work * kiln_computation_epoch(&fit->first)) == KILN_OK &&
        lay_out(probe) == KILN_OK && kiln_evaluator_open(&probe->evaluator, &probe->job) == KILN_OK)
        return probe;
    kiln_probe_destroy(probe);
    return NULL;
}

void kiln_probe_destroy(kiln_probe *probe) {
    if (!probe) return;
    kiln_evaluator_close(&probe->evaluator);
    kiln_job_finish(&probe->job);
    kiln_warnings_free(&probe->warnings);
    free(probe->offsets);
    free(probe);
}

/* ---- Evaluating ---- */

double kiln_probe_at(kiln_probe *probe, const double *point, double *gradient) {
    probe->evaluations++;
    if (kiln_failed() ||
        kiln_evaluator_call(&probe->evaluator, probe->layout.step, point) != KILN_OK)
        return INFINITY;
    double loss = probe->evaluator.outputs[probe->size];
    if (gradient)
        memcpy(gradient, probe->evaluator.outputs, (size_t)probe->size * sizeof *gradient);
    for (int64_t i = 0; gradient && i < probe->size; i++)
        if (!isfinite(gradient[i])) return INFINITY;
    return isfinite(loss) ? loss : INFINITY;
}

kiln_status kiln_probe_origin(kiln_probe *probe, double *point) {
    const kiln_computation *plan = &probe->job.first;
    for (int i = 0; i < plan->parameter_count && !kiln_failed(); i++)
        if (plan->parameters[i]->parameter.trained)
            kiln_job_read_variable(&probe->job, i, point + probe->offsets[i]);
    return kiln_status_now();
}

/* ---- Coordinates ---- */

int64_t kiln_probe_latent_offset(const kiln_probe *probe, const char *site) {
    return probe
        ->offsets[kiln_guide_find(probe->job.first.svi->automatic, site)->block->loc->index];
}

int64_t kiln_probe_parameter_offset(const kiln_probe *probe, const char *parameter) {
    int at = 0;
    while (strcmp(probe->job.first.parameters[at]->parameter.name, parameter) != 0) at++;
    return probe->offsets[at];
}

const char *kiln_probe_owner(const kiln_probe *probe, int64_t coordinate) {
    const kiln_computation *plan = &probe->job.first;
    int at = 0;
    while (probe->offsets[at + 1] <= coordinate) at++;
    for (int i = 0; i < plan->svi->automatic->count; i++)
        if (plan->svi->automatic->latents[i].block->loc->index == at)
            return plan->svi->automatic->latents[i].surveyed->name;
    return plan->parameters[at]->parameter.name;
}
