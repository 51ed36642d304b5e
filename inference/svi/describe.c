/* Describing a fit without compiling it. */
#include "base/float_environment.h"
#include "inference/model/dot.h"
#include "inference/svi/fit.h"
#include "tensor/lookups.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct owned_description {
    kiln_description public; /* first, so that the public pointer leads here */
    kiln_text text, dot, plate, table;
    kiln_svi_facts facts;
    kiln_warnings warnings;
} owned_description;

static void add_plates(kiln_text *text, const kiln_job *job) {
    if (job->first.tracer->plates) kiln_text_add(text, "\nplates\n");
    for (const kiln_declared_plate *each = job->first.tracer->plates; each; each = each->next) {
        const kiln_plate *plate = &each->plate;
        kiln_text_add(text, "  %s: size %" PRId64 ", dim %d", plate->name, plate->size, plate->dim);
        if (plate->batch < plate->size) kiln_text_add(text, ", batch %" PRId64, plate->batch);
        kiln_text_add(text, "%s\n", plate->id == job->plate ? ", sharded" : "");
    }
}

static void add_guide(kiln_text *text, const kiln_job *job, const kiln_svi_facts *facts) {
    const kiln_computation *plan = &job->first;
    kiln_text_add(text, "\nguide: %s\n", facts->guide);
    if (plan->svi->guide) kiln_trace_describe(plan->svi->guide, text);
    for (int i = 0; !plan->svi->guide && i < plan->parameter_count; i++) {
        const kiln_parameter *parameter = &plan->parameters[i]->parameter;
        kiln_text_add(text, "  %s %s\n", parameter->name,
                      kiln_shape_format(kiln_shape_of(parameter->constrained)).chars);
    }
}

static const char *treatment_of(const kiln_job *job, const kiln_site *site) {
    const kiln_computation *plan = &job->first;
    const kiln_site *twin = plan->svi->guide ? kiln_trace_find(plan->svi->guide, site->name) : NULL;
    if (site->enumerated) return "summed out of the model";
    if (!twin || kiln_is_data(twin->value)) return "held at a given value";
    const char *baseline = kiln_graph_format("%s.baseline", site->name);
    bool weighted = ((const kiln_svi_options *)job->settings)->importance_samples > 0;
    if (!weighted && kiln_computation_find_input(plan, "auto.", baseline) < 0)
        return "enumerated in the guide";
    return kiln_graph_format("sampled, with score-function gradients, since %s",
                             plan->svi->why_sampled ? plan->svi->why_sampled
                                                    : "the objective says so");
}

static void add_discrete_sites(kiln_text *text, const kiln_job *job) {
    const char *heading = "\ndiscrete latents\n";
    for (int i = 0; i < job->first.model->count; i++) {
        const kiln_site *site = job->first.model->sites[i];
        if (!kiln_site_is_latent(site) || !kiln_constraint_is_discrete(site->support)) continue;
        kiln_text_add(text, "%s  %s: %s\n", heading, site->name, treatment_of(job, site));
        heading = "";
    }
}

/* One worker exchanges nothing, so its description says what several would. */
static void add_exchanges(kiln_text *text, const kiln_job *job) {
    int workers = job->placement.workers * kiln_job_processes(job);
    kiln_program_spec spec = kiln_job_spec(job, workers > 1 ? workers : 2);
    kiln_program_facts facts;
    if (kiln_program_plan(&spec, &facts, NULL, NULL) != KILN_OK) return;
    if (facts.sharded_table != KILN_NO_PLATE)
        kiln_text_add(text, ", by plate '%s'",
                      kiln_graph_plate_name(spec.graph, facts.sharded_table));
    kiln_text_add(text, "\nall-reduces in a step%s: %d, of %" PRId64 " bytes\n",
                  workers > 1 ? "" : " on several workers", facts.exchanges, facts.exchange_bytes);
}

static void add_step(kiln_text *text, kiln_job *job, const kiln_svi_facts *facts,
                     const kiln_text *schedule) {
    kiln_text_add(text, "\ndevice: ");
    kiln_placement_describe(&job->placement, text);
    kiln_text_add(text, ", float%d, %" PRId64 " bytes on the first\n", facts->precision,
                  facts->memory_bytes);
    if (facts->sharded_plate) {
        kiln_text_add(text, "shard: plate '%s'", facts->sharded_plate);
        add_exchanges(text, job);
    } else {
        KILN_SCOPED_TEXT why = {0};
        kiln_job_choose_plate(job, &why);
        kiln_text_add(text, "shard: none, since %s\n", kiln_text_string(&why));
    }
    for (const kiln_lookup *each = job->first.lookups; each && facts->sparse_tables;
         each = each->next)
        kiln_text_add(text, "sparse updates: '%s', in %" PRId64 " visits a step\n", each->name,
                      each->visits);
    if (facts->streamed_steps)
        kiln_text_add(text,
                      "data: streamed from the host, the rows of %" PRId64 " steps at a time\n",
                      facts->streamed_steps);
    kiln_text_add(text, "\nkernels: %d in a step, %d over the sharded plate\n%s", facts->passes,
                  facts->plate_passes, kiln_text_string(schedule));
}

/* A job that runs leaves this to its workers. */
static kiln_status choose_streaming(kiln_job *job) {
    kiln_program_spec spec = kiln_job_spec(job, job->placement.workers * kiln_job_processes(job));
    kiln_status status = kiln_job_choose_streaming(job, &spec);
    job->memory = spec.memory;
    return status;
}

static void write_description(owned_description *made, kiln_job *job) {
    static const char *const no_warnings[] = {NULL};
    KILN_SCOPED_TEXT schedule = {0};
    if (kiln_svi_gather_facts(job, &made->facts, &schedule) == KILN_OK) {
        KILN_IN_GRAPH(job->first.graph);
        kiln_trace_describe(job->first.model, &made->text);
        add_plates(&made->text, job);
        add_guide(&made->text, job, &made->facts);
        add_discrete_sites(&made->text, job);
        add_step(&made->text, job, &made->facts, &schedule);
        kiln_trace_dot(job->first.model, &made->dot);
    }
    if (made->facts.sharded_table) {
        kiln_text_add(&made->table, "%s", made->facts.sharded_table);
        made->facts.sharded_table = kiln_text_string(&made->table);
    }
    if (made->facts.sharded_plate) {
        kiln_text_add(&made->plate, "%s", made->facts.sharded_plate);
        made->facts.sharded_plate = kiln_text_string(&made->plate);
    }
    made->public = (kiln_description){
        .text = kiln_text_string(&made->text),
        .dot = kiln_text_string(&made->dot),
        .facts = &made->facts,
        .warnings = made->warnings.texts ? (const char *const *)made->warnings.texts : no_warnings};
}

kiln_description *kiln_describe_with(const kiln_svi_options *options) {
    KILN_DEFAULT_FENV;
    kiln_svi_options validated;
    if (kiln_begin_call() != KILN_OK ||
        kiln_options_copy(&validated, sizeof validated, options) != KILN_OK ||
        kiln_svi_options_validate(&validated) != KILN_OK)
        return NULL;
    owned_description *made = kiln_calloc(1, sizeof *made);
    if (!made) return NULL;
    kiln_job job = kiln_svi_job(&validated, &made->warnings);
    job.only_plans = true;
    if (kiln_job_plan(&job) == KILN_OK && choose_streaming(&job) == KILN_OK)
        write_description(made, &job);
    kiln_job_finish(&job);
    if (!kiln_failed()) return &made->public;
    kiln_description_destroy(&made->public);
    return NULL;
}

void kiln_description_destroy(kiln_description *description) {
    owned_description *made = (owned_description *)description;
    if (!made) return;
    kiln_text_free(&made->text);
    kiln_text_free(&made->dot);
    kiln_text_free(&made->plate);
    kiln_text_free(&made->table);
    kiln_warnings_free(&made->warnings);
    free(made);
}
