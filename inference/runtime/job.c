/* Starting, running, reading and ending a job on its workers. */
#include "inference/runtime/job.h"

#include "inference/runtime/same_data.h"
#include "tensor/toolchain/cuda_driver.h"

#include <stdlib.h>
#include <string.h>

kiln_computation *kiln_job_plan_of(kiln_job *job, const kiln_worker *worker) {
    return worker->index == 0 ? &job->first : &job->other[worker->index - 1];
}

static kiln_program_spec spec_of(const kiln_job *job, const kiln_computation *plan) {
    return (kiln_program_spec){.graph = plan->graph,
                               .outputs = plan->output_tensors,
                               .output_count = plan->output_count,
                               .updates = plan->updates,
                               .update_count = plan->update_count,
                               .loss = plan->loss,
                               .check = plan->check,
                               .labelled = plan->labelled,
                               .lookups = plan->lookups,
                               .few_steps = plan->few_steps,
                               .precision = job->options.precision,
                               .tf32 = job->options.tf32,
                               .threads = job->placement.threads,
                               .seed = job->options.seed,
                               .shard = {.plate = job->plate, .workers = 1}};
}

kiln_program_spec kiln_job_spec(const kiln_job *job, int workers) {
    kiln_program_spec spec = spec_of(job, &job->first);
    spec.device = kiln_placement_device(&job->placement, 0);
    spec.shard.workers = workers;
    spec.memory = job->memory;
    return spec;
}

kiln_work kiln_job_work(const kiln_job *job, int plate) {
    kiln_program_spec spec = kiln_job_spec(job, 1);
    kiln_work work = {0};
    kiln_program_work(&spec, plate, &work);
    return work;
}

int kiln_job_processes(const kiln_job *job) {
    return job->placement.alone ? 1 : kiln_process_count();
}

kiln_shape kiln_job_shape(const kiln_job *job, kiln_tensor t) {
    KILN_IN_GRAPH(job->first.graph);
    return kiln_shape_of(t);
}

/* ---- Planning ---- */

static kiln_status build(const kiln_job *job, kiln_computation *plan) {
    plan->graph = kiln_graph_create();
    if (!plan->graph) return kiln_fail_memory();
    KILN_IN_GRAPH(plan->graph);
    kiln_status status = job->build(plan, job);
    return status == KILN_OK ? kiln_status_now() : status;
}

/* A GPU's plan can be described on a machine that has none. */
static kiln_status resolve(kiln_job *job, int workers, const kiln_work *work) {
    const char *device = job->options.device;
    if (!job->only_plans || !device || strcmp(device, "cuda") != 0 || kiln_cuda_device_count() ||
        workers < 0 || workers > KILN_MAX_WORKERS)
        return kiln_placement_resolve(device, workers, work, &job->placement);
    job->placement =
        (kiln_placement){.backend = KILN_CUDA,
                         .workers = workers ? workers : 1,
                         .warning = "there is no GPU here, so this is the plan for an H100"};
    return KILN_OK;
}

static kiln_status place(kiln_job *job, const char *why_unsplit) {
    const kiln_run_options *options = &job->options;
    bool alone = job->plate == KILN_NO_PLATE;
    int workers =
        alone && (options->workers || job->placement.backend != KILN_CPU) ? 1 : options->workers;
    kiln_work work = workers ? (kiln_work){0} : kiln_job_work(job, job->plate);
    if (kiln_failed() || resolve(job, workers, &work) != KILN_OK) return KILN_FAILED;
    job->placement.alone = alone;
    if (job->placement.warning[0] &&
        kiln_warn(job->warnings, "%s", job->placement.warning) != KILN_OK)
        return KILN_FAILED;
    if (job->rearrange && job->rearrange(job, job->rearrange_context) != KILN_OK)
        return KILN_FAILED;
    if (job->copies && kiln_process_count() == 1) return KILN_OK;
    bool several = options->workers > 1 || kiln_process_count() > 1;
    return alone && several ? kiln_warn(job->warnings, "using one worker, since %s", why_unsplit)
                            : KILN_OK;
}

kiln_status kiln_job_plan(kiln_job *job) {
    if (job->parent && !job->settings) job->settings = job->parent->settings;
    if (job->parent)
        job->placement = job->parent->placement;
    else if (resolve(job, 1, NULL) != KILN_OK)
        return KILN_FAILED;
    if (build(job, &job->first) != KILN_OK) return KILN_FAILED;
    for (const kiln_warning *each = job->first.tracer->warnings; each; each = each->next)
        if (kiln_warn(job->warnings, "%s", each->text) != KILN_OK) return KILN_FAILED;
    if (job->parent && job->parent->copies) {
        job->plate = KILN_NO_PLATE;
        job->copies = true;
        return KILN_OK;
    }
    KILN_SCOPED_TEXT why = {0};
    kiln_status status = kiln_job_choose_plate(job, &why);
    if (status == KILN_OK && !job->parent) status = place(job, kiln_text_string(&why));
    return status;
}

/* ---- Starting ---- */

static const char agreed[] = "models, data shapes or settings";

static uint64_t hash_of(const kiln_job *job, const kiln_computation *plan) {
    const kiln_run_options *options = &job->options;
    KILN_IN_GRAPH(plan->graph);
    uint64_t parts[] = {
        kiln_computation_hash(plan), options->seed, options->precision, options->tf32, job->plate,
        job->settings_hash};
    return kiln_hash_bytes(0, parts, sizeof parts);
}

/* Processes must know that all have the same plan before they decide whether to form a team. */
static kiln_status compare_processes(kiln_job *job, kiln_status planned) {
    if (kiln_process_count() == 1 || (job->parent && job->placement.alone)) return planned;
    uint64_t hash = planned == KILN_OK ? hash_of(job, &job->first) : 0;
    return kiln_processes_agree(planned, hash, agreed);
}

typedef struct launch {
    kiln_job *job;
    const kiln_values *inherited; /* the parent's variables, or NULL */
} launch;

static kiln_status write_start(const kiln_job *job, kiln_computation *plan,
                               const kiln_trained *trained) {
    KILN_IN_GRAPH(plan->graph);
    KILN_SCOPED double *values =
        kiln_elements_of(trained->start, (kiln_point){.seed = job->options.seed});
    if (!values) return KILN_FAILED;
    kiln_status status = kiln_program_write(plan->program, trained->parameter.variable, values);
    if (status == KILN_OK && kiln_given(trained->average))
        status = kiln_program_write(plan->program, trained->average, values);
    return status;
}

static kiln_status write_parameter(const launch *start, kiln_computation *plan,
                                   const kiln_trained *trained) {
    if (!start->inherited)
        return kiln_given(trained->start) ? write_start(start->job, plan, trained) : KILN_OK;
    const kiln_parameter *parameter = &trained->parameter;
    const kiln_value *value = kiln_values_find(start->inherited, parameter->name);
    KILN_IN_GRAPH(plan->graph);
    int64_t count = kiln_shape_count(kiln_shape_of(parameter->variable));
    if (!value || value->element_count != count)
        return kiln_fail("parameter '%s' is not as it was when the fit was created; a model and "
                         "its context must not change",
                         parameter->name);
    return kiln_program_write(plan->program, parameter->variable, value->elements);
}

/* The parent's parameters, and those of its inputs that the job has too, such as baselines. */
static kiln_values *inheritance(kiln_job *job) {
    kiln_values *values = job->inherits == KILN_INHERIT_ITERATES ? kiln_job_iterates(job->parent)
                                                                 : kiln_job_variables(job->parent);
    const kiln_computation *own = &job->first, *parent = &job->parent->first;
    for (int i = 0; values && i < own->input_count; i++)
        for (int j = 0; j < parent->input_count; j++) {
            kiln_shape shape = kiln_job_shape(job, own->inputs[i].variable);
            if (strcmp(own->inputs[i].name, parent->inputs[j].name) != 0 ||
                !kiln_shape_equal(shape, kiln_job_shape(job->parent, parent->inputs[j].variable)))
                continue;
            double *elements = kiln_values_add(values, own->inputs[i].name, shape);
            if (elements)
                kiln_job_read_variable(job->parent, parent->parameter_count + j, elements);
        }
    if (!kiln_failed()) return values;
    kiln_values_destroy(values);
    return NULL;
}

static kiln_status start_task(kiln_worker *worker, void *context) {
    const launch *start = context;
    kiln_job *job = start->job;
    kiln_computation *plan = kiln_job_plan_of(job, worker);
    kiln_status status = worker->index == 0 ? KILN_OK : build(job, plan);
    uint64_t hash = status == KILN_OK ? hash_of(job, plan) : 0;
    if (kiln_worker_agree(worker, status, hash, agreed) != KILN_OK) return KILN_FAILED;
    if (job->plate == KILN_NO_PLATE && !job->copies && worker->index != 0) return KILN_OK;

    kiln_program_spec spec = spec_of(job, plan);
    spec.device = worker->device;
    if (job->plate != KILN_NO_PLATE)
        spec.shard = (kiln_shard){job->plate, worker->rank, worker->count, worker->reducer};
    if (job->plate != KILN_NO_PLATE && kiln_job_processes(job) > 1 &&
        kiln_data_compare(worker, job->placement.workers, &spec) != KILN_OK)
        return KILN_FAILED;
    if (kiln_job_choose_streaming(job, &spec) != KILN_OK) return KILN_FAILED;
    if (worker->index == 0) job->memory = spec.memory;
    plan->program = kiln_program_create(&spec);
    if (!plan->program) return KILN_FAILED;
    for (int i = 0; i < plan->parameter_count; i++)
        if (write_parameter(start, plan, plan->parameters[i]) != KILN_OK) return KILN_FAILED;
    for (int i = 0; start->inherited && i < plan->input_count && !kiln_failed(); i++) {
        const kiln_value *value = kiln_values_find(start->inherited, plan->inputs[i].name);
        if (value) kiln_program_write(plan->program, plan->inputs[i].variable, value->elements);
    }
    return kiln_status_now();
}

static kiln_status form_team(kiln_job *job) {
    job->team = job->parent ? job->parent->team : kiln_team_create(&job->placement);
    if (!job->team) return KILN_FAILED;
    job->placement = *kiln_team_placement(job->team);
    job->other = calloc(job->placement.workers, sizeof *job->other);
    if (!job->other) return kiln_fail_memory();
    /* Only a job that takes many steps has anything to lose by slower sums. */
    const char *warning = job->first.update_count ? kiln_team_warning(job->team) : NULL;
    return warning ? kiln_warn(job->warnings, "%s", warning) : KILN_OK;
}

/* In one process, a job with no updates has no copies that could drift apart. */
static kiln_status find_replicas(kiln_job *job) {
    if (job->plate == KILN_NO_PLATE || kiln_team_size(job->team) == 1 ||
        (job->first.update_count == 0 && kiln_job_processes(job) == 1))
        return KILN_OK;
    job->replicas = kiln_replicas_create(&job->first, job->options.precision);
    return kiln_status_now();
}

kiln_status kiln_job_start(kiln_job *job) {
    kiln_status status = kiln_job_plan(job);
    if (compare_processes(job, status) != KILN_OK || form_team(job) != KILN_OK) return KILN_FAILED;

    bool inherits = job->parent && job->inherits != KILN_INHERIT_NOTHING;
    kiln_values *inherited = inherits ? inheritance(job) : NULL;
    if (inherits && !inherited) return KILN_FAILED;
    status = kiln_team_run(job->team, start_task, &(launch){job, inherited});
    kiln_values_destroy(inherited);
    if (status != KILN_OK || find_replicas(job) != KILN_OK) return KILN_FAILED;
    const char *warning = kiln_program_warning(job->first.program);
    return warning ? kiln_warn(job->warnings, "%s", warning) : KILN_OK;
}

static kiln_status finish_task(kiln_worker *worker, void *context) {
    kiln_computation *plan = kiln_job_plan_of(context, worker);
    kiln_program_destroy(plan->program);
    kiln_graph_destroy(plan->graph);
    *plan = (kiln_computation){0};
    return KILN_OK;
}

void kiln_job_finish(kiln_job *job) {
    if (job->other) kiln_team_run(job->team, finish_task, job);
    if (!job->parent) kiln_team_destroy(job->team);
    kiln_graph_destroy(job->first.graph);
    free(job->other);
    free(job->replicas);
    job->replicas = NULL;
    job->first = (kiln_computation){0};
    job->other = NULL;
    job->team = NULL;
}

/* ---- Running ---- */

typedef struct order {
    kiln_job *job;
    int64_t number; /* of steps, of the step, or of the tensor */
    double *values;
    int64_t taken;
    bool variable; /* read a variable, not an output */
} order;

static kiln_status run_task(kiln_worker *worker, void *context) {
    order *run = context;
    const kiln_computation *plan = kiln_job_plan_of(run->job, worker);
    if (!plan->program) return KILN_OK;
    const kiln_replicas *replicas = run->job->replicas;
    double *losses = worker->index == 0 ? run->values : NULL;
    int64_t taken = 0;
    kiln_status status =
        replicas ? kiln_replicas_run(replicas, worker, plan, run->number, losses, &taken)
                 : kiln_program_run(plan->program, run->number, losses, &taken);
    if (worker->index == 0) run->taken = taken;
    return status;
}

kiln_status kiln_job_run(kiln_job *job, int64_t steps, double *losses, int64_t *taken) {
    order run = {.job = job, .number = steps, .values = losses};
    kiln_status status = kiln_team_run(job->team, run_task, &run);
    *taken = run.taken;
    if (status != KILN_OK || job->replicas) return status;
    /* With no plate to split, each process has worked out everything by itself. */
    if (kiln_team_broadcast_processes(job->team, taken, sizeof *taken) != KILN_OK)
        return KILN_FAILED;
    return losses ? kiln_team_broadcast_processes(job->team, losses, *taken * sizeof *losses)
                  : KILN_OK;
}

static kiln_status step_task(kiln_worker *worker, void *context) {
    const order *set = context;
    kiln_program *program = kiln_job_plan_of(set->job, worker)->program;
    return program ? kiln_program_set_step(program, set->number) : KILN_OK;
}

kiln_status kiln_job_set_step(kiln_job *job, int64_t step) {
    return kiln_team_run(job->team, step_task, &(order){.job = job, .number = step});
}

static kiln_status scalar_task(kiln_worker *worker, void *context) {
    const order *set = context;
    const kiln_computation *plan = kiln_job_plan_of(set->job, worker);
    return plan->program ? kiln_program_write(plan->program, plan->host_scalar, set->values)
                         : KILN_OK;
}

kiln_status kiln_job_set_scalar(kiln_job *job, double value) {
    return kiln_team_run(job->team, scalar_task, &(order){.job = job, .values = &value});
}

static kiln_status write_task(kiln_worker *worker, void *context) {
    const order *set = context;
    const kiln_computation *plan = kiln_job_plan_of(set->job, worker);
    if (!plan->program) return KILN_OK;
    return kiln_program_write(plan->program, kiln_computation_variable(plan, set->number).variable,
                              set->values);
}

/* No program has a place for a parameter that its steps neither read nor train. */
static kiln_status keep_on_host(kiln_job *job, kiln_trained *trained, const double *values) {
    KILN_IN_GRAPH(job->first.graph);
    size_t bytes = kiln_shape_count(kiln_shape_of(trained->parameter.variable)) * sizeof *values;
    if (!trained->written) trained->written = kiln_graph_alloc(bytes + 1);
    if (trained->written) memcpy(trained->written, values, bytes);
    return kiln_status_now();
}

kiln_status kiln_job_write_variable(kiln_job *job, int index, const double *values) {
    const kiln_computation *plan = &job->first;
    if (index < plan->parameter_count &&
        !kiln_program_holds(plan->program, kiln_computation_variable(plan, index).variable))
        return keep_on_host(job, plan->parameters[index], values);
    kiln_tensor variable = kiln_computation_variable(plan, index).variable;
    if (kiln_job_processes(job) == 1 || kiln_program_is_split(plan->program, variable))
        return kiln_team_run(job->team, write_task,
                             &(order){.job = job, .number = index, .values = (double *)values});
    int64_t count = kiln_shape_count(kiln_job_shape(job, variable)), bytes = count * sizeof *values;
    KILN_SCOPED double *first = kiln_doubles(count);
    if (!first ||
        kiln_team_broadcast_processes(job->team, memcpy(first, values, bytes), bytes) != KILN_OK)
        return KILN_FAILED;
    return kiln_team_run(job->team, write_task,
                         &(order){.job = job, .number = index, .values = first});
}

kiln_status kiln_job_write_parameter(kiln_job *job, const kiln_trained *trained,
                                     const double *values) {
    int iterate = kiln_computation_iterate(&job->first, trained);
    if (kiln_job_write_variable(job, trained->index, values) != KILN_OK) return KILN_FAILED;
    return iterate == trained->index ? KILN_OK : kiln_job_write_variable(job, iterate, values);
}

/* ---- Reading ---- */

static kiln_tensor wanted(const order *read, const kiln_computation *plan) {
    return read->variable ? kiln_computation_variable(plan, read->number).variable
                          : plan->output_tensors[read->number];
}

/* A parameter that no step reads or trains is not in the program, and is as it started or was
 * written. */
static kiln_status read_start(const order *read, const kiln_computation *plan) {
    const kiln_trained *trained = plan->parameters[read->number];
    if (trained->written) {
        kiln_shape shape = kiln_job_shape(read->job, trained->parameter.variable);
        memcpy(read->values, trained->written, kiln_shape_count(shape) * sizeof *read->values);
        return KILN_OK;
    }
    kiln_tensor start = kiln_given(trained->start) ? trained->start : trained->parameter.variable;
    KILN_IN_GRAPH(plan->graph);
    return kiln_evaluate(1, &start, &read->values, (kiln_point){.seed = read->job->options.seed});
}

static kiln_status read_task(kiln_worker *worker, void *context) {
    const order *read = context;
    const kiln_computation *plan = kiln_job_plan_of(read->job, worker);
    if (!plan->program) return KILN_OK;
    kiln_tensor t = wanted(read, plan);
    if (worker->index != 0 && !kiln_program_is_split(plan->program, t)) return KILN_OK;
    if (read->variable && !kiln_program_holds(plan->program, t)) return read_start(read, plan);
    return kiln_program_read(plan->program, t, read->values);
}

static kiln_status assemble(order read) {
    kiln_job *job = read.job;
    kiln_tensor t = wanted(&read, &job->first);
    int64_t count = kiln_shape_count(kiln_job_shape(job, t));
    bool spread = kiln_job_processes(job) > 1 && kiln_program_is_split(job->first.program, t);
    if (spread) memset(read.values, 0, count * sizeof *read.values);
    if (kiln_team_run(job->team, read_task, &read) != KILN_OK) return KILN_FAILED;
    return spread ? kiln_team_sum_processes(job->team, read.values, count)
                  : kiln_team_broadcast_processes(job->team, read.values, count * sizeof(double));
}

kiln_status kiln_job_read_output(kiln_job *job, int index, double *values) {
    return assemble((order){.job = job, .number = index, .values = values});
}

kiln_status kiln_job_read_variable(kiln_job *job, int index, double *values) {
    return assemble((order){.job = job, .number = index, .values = values, .variable = true});
}

typedef enum collection { OUTPUTS, RESULTS, ITERATES } collection;

static kiln_values *read_all(kiln_job *job, collection of) {
    bool variables = of != OUTPUTS;
    const kiln_computation *plan = &job->first;
    kiln_values *all = kiln_values_create();
    for (int i = 0; all && i < (variables ? plan->parameter_count : plan->output_count); i++) {
        order read = {.job = job, .number = i, .variable = variables};
        if (of == ITERATES) read.number = kiln_computation_iterate(plan, plan->parameters[i]);
        const char *name = variables ? plan->parameters[i]->parameter.name : plan->outputs[i].name;
        read.values = kiln_values_add(all, name, kiln_job_shape(job, wanted(&read, plan)));
        if (read.values && assemble(read) == KILN_OK) continue;
        kiln_values_destroy(all);
        return NULL;
    }
    return all;
}

kiln_values *kiln_job_outputs(kiln_job *job) { return read_all(job, OUTPUTS); }
kiln_values *kiln_job_variables(kiln_job *job) { return read_all(job, RESULTS); }
kiln_values *kiln_job_iterates(kiln_job *job) { return read_all(job, ITERATES); }

kiln_status kiln_run_options_validate(kiln_run_options *options, int default_precision) {
    if (!options->precision) options->precision = default_precision;
    if (!options->model) return kiln_fail("there is no model; give one with .model");
    if (options->precision != 32 && options->precision != 64)
        return kiln_fail("the precision is %d, but must be 32 or 64", options->precision);
    if (options->workers < 0)
        return kiln_fail("the number of workers is %d, but must be positive", options->workers);
    return kiln_device_check(options->device);
}
