/* Creating and destroying a fit, and its accessors. */
#include "inference/svi/fit.h"

#include "base/float_environment.h"
#include "inference/runtime/site_lists.h"
#include "inference/svi/checkpoint/checkpoint.h"
#include "inference/svi/guides/multilevel/multilevel.h"
#include "inference/svi/init/init.h"
#include "inference/svi/optimizers/optimizer.h"

#include <stdlib.h>
#include <string.h>

static kiln_status build_on_declared_supports(kiln_computation *plan, const kiln_job *job) {
    if (!kiln_svi_step_of(plan)) return KILN_FAILED;
    plan->svi->declared_supports = true;
    return kiln_svi_build(plan, job);
}

static kiln_status warn_of_dense_updates(const kiln_job *job) {
    if (((const kiln_svi_options *)job->settings)->sparse_updates != KILN_ALWAYS) return KILN_OK;
    return kiln_warn(
        job->warnings, "sparse updates change nothing here: %s",
        kiln_multilevel_of(&job->first)
            ? "the multilevel guide updates all levels at once; choose the unstructured one"
            : "they need a table that is longer than a minibatch's keys, and whose rows the loss "
              "uses one by one");
}

kiln_status kiln_svi_gather_facts(const kiln_job *job, kiln_svi_facts *facts, kiln_text *schedule) {
    const kiln_computation *plan = &job->first;
    int workers = job->placement.workers * kiln_job_processes(job);
    kiln_program_spec spec = kiln_job_spec(job, workers);
    kiln_program_facts planned = {0};
    if (!kiln_program_compiled_facts(plan->program, &planned) &&
        kiln_program_plan(&spec, &planned, schedule, NULL) != KILN_OK)
        return KILN_FAILED;
    *facts = (kiln_svi_facts){
        .device = kiln_backend_name(job->placement.backend),
        .guide = plan->svi->automatic ? kiln_autoguide_name(plan->svi->automatic) : "handwritten",
        .sharded_plate =
            job->plate == KILN_NO_PLATE ? NULL : kiln_graph_plate_name(plan->graph, job->plate),
        .precision = job->placement.backend == KILN_REFERENCE ? 64 : job->options.precision,
        .workers = job->placement.workers,
        .process = kiln_process_rank(),
        .processes = kiln_process_count(),
        .passes = planned.passes,
        .plate_passes = planned.plate_passes,
        .products = planned.products,
        .launches = planned.launches,
        .exchanges = planned.exchanges,
        .exchange_bytes = planned.exchange_bytes,
        .memory_bytes = planned.memory_bytes,
        .total_workers = job->team ? kiln_team_size(job->team) : workers,
        .sharded_table = planned.sharded_table == KILN_NO_PLATE
                             ? NULL
                             : kiln_graph_plate_name(plan->graph, planned.sharded_table),
        .sparse_tables = planned.visited_tables,
        .streamed_steps = planned.window_steps,
        .may_widen = facts->may_widen,
        .data_changed = facts->data_changed};
    return facts->sparse_tables ? KILN_OK : warn_of_dense_updates(job);
}

/* The caller's strings need not last. Those that are only names already point to constants. */
static kiln_status keep_strings(kiln_svi *fit) {
    const char **strings[KILN_KEPT_STRINGS] = {&fit->options.auto_guide, &fit->options.rates,
                                               &fit->options.checkpoint, &fit->options.device,
                                               &fit->options.sites};
    for (int i = 0; i < KILN_KEPT_STRINGS; i++) {
        if (!*strings[i]) continue;
        *strings[i] = fit->strings[i] = strdup(*strings[i]);
        if (!fit->strings[i]) return kiln_fail_memory();
    }
    return KILN_OK;
}

static int earlier_precision(const kiln_svi_options *options) {
    if (options->warm_fit) return options->warm_fit->options.precision;
    return options->warm_start ? kiln_checkpoint_precision(options->warm_start) : 0;
}

static kiln_status set_up(kiln_svi *fit, const kiln_svi_options *options, bool declared_supports) {
    if (kiln_options_copy(&fit->options, sizeof fit->options, options) != KILN_OK)
        return KILN_FAILED;
    fit->options.struct_size = sizeof fit->options;
    bool open_precision = fit->options.precision == 0;
    if (open_precision && earlier_precision(&fit->options) == 64) {
        fit->options.precision = 64;
        open_precision = false;
    }
    if (kiln_svi_options_validate(&fit->options) != KILN_OK || keep_strings(fit) != KILN_OK)
        return KILN_FAILED;
    fit->job = kiln_svi_job(&fit->options, &fit->warnings);
    if (declared_supports) fit->job.build = build_on_declared_supports;
    if (kiln_job_start(&fit->job) != KILN_OK ||
        kiln_site_list_check_drawn(fit->options.sites, fit->job.first.model) != KILN_OK)
        return KILN_FAILED;
    fit->facts.may_widen = open_precision &&
                           kiln_optimizer_kind_of(&fit->options) == KILN_WHITENED_ADAM &&
                           fit->job.placement.backend != KILN_REFERENCE;
    fit->stopping = kiln_stopping_make(kiln_stopping_config_of(&fit->job.first, &fit->options));
    if (!fit->options.max_steps)
        fit->options.max_steps = kiln_default_max_steps(&fit->stopping.config);
    fit->chunk = 1;
    fit->midpoint =
        kiln_doubles(fit->stopping.config.averages ? kiln_drift_snapshot_size(&fit->job) : 0);
    /* Now, so that a save in a hurry has nothing to compile or to read. */
    if (!fit->midpoint || (fit->options.checkpoint && kiln_svi_survey_data(fit) != KILN_OK))
        return KILN_FAILED;
    kiln_svi_plan_next_save(fit, 0);
    return kiln_svi_gather_facts(&fit->job, &fit->facts, NULL);
}

kiln_svi *kiln_svi_create_unstarted(const kiln_svi_options *options, bool declared_supports) {
    if (kiln_begin_call() != KILN_OK) return NULL;
    kiln_svi *fit = kiln_calloc(1, sizeof *fit);
    if (fit && set_up(fit, options, declared_supports) == KILN_OK) return fit;
    kiln_svi_destroy(fit);
    return NULL;
}

static kiln_status start(kiln_svi *fit) {
    const char *path = fit->options.warm_start;
    kiln_svi *earlier = fit->options.warm_fit;
    fit->options.warm_start = NULL;
    fit->options.warm_fit = NULL;
    if (path && earlier)
        return kiln_fail("both .warm_start and .warm_fit were given; leave one out");
    if (earlier) return kiln_start_from_fit(fit, earlier);
    return path ? kiln_start_warm(fit, path) : kiln_start_search(fit);
}

kiln_svi *kiln_svi_create_with(const kiln_svi_options *options) {
    KILN_DEFAULT_FENV;
    kiln_svi *fit = kiln_svi_create_unstarted(options, false);
    if (!fit) return NULL;
    if (start(fit) == KILN_OK && kiln_svi_set_scalars(fit) == KILN_OK &&
        kiln_laplace_refresh(fit) == KILN_OK)
        return fit;
    kiln_svi_destroy(fit);
    return NULL;
}

void kiln_svi_destroy(kiln_svi *fit) {
    if (!fit) return;
    kiln_laplace_finish(fit);
    kiln_job_finish(&fit->job);
    kiln_warnings_free(&fit->warnings);
    kiln_values_destroy(fit->frozen);
    kiln_values_destroy(fit->fingerprints);
    for (int i = 0; i < KILN_KEPT_STRINGS; i++) free(fit->strings[i]);
    free(fit->atlas.numbers);
    free(fit->midpoint);
    free(fit->losses);
    free(fit->view);
    free(fit);
}

int64_t kiln_svi_steps(const kiln_svi *fit) { return fit ? fit->steps : 0; }
const double *kiln_svi_losses(const kiln_svi *fit) { return fit ? fit->losses : NULL; }
const kiln_svi_facts *kiln_svi_facts_of(const kiln_svi *fit) { return fit ? &fit->facts : NULL; }

const kiln_svi_options *kiln_svi_options_of(const kiln_svi *fit) {
    return fit ? &fit->options : NULL;
}

const char *kiln_svi_warning(const kiln_svi *fit, int index) {
    return fit ? kiln_warnings_at(&fit->warnings, index) : NULL;
}

kiln_status kiln_svi_begin_call(const kiln_svi *fit) {
    /* The reason why kiln_svi_create gave NULL is the more useful message. */
    if (!fit) return kiln_fail("there is no fit: it is NULL");
    if (kiln_begin_call() != KILN_OK) return KILN_FAILED;
    if (fit->broken) return kiln_fail("a device or worker of this fit has failed; create another");
    return KILN_OK;
}
