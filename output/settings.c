/* How a run was made, in words for the report. */
#include "output/output.h"

#include "inference/results/chains.h"
#include "inference/results/settings.h"
#include "io/data/array.h"

#include <inttypes.h>

enum { MOST_FILES = 12 };

const char *kiln_method_of(const kiln_output_options *given) {
    static const char *const samplers[] = {
        [KILN_BY_NUTS] = "The posterior, by the No-U-Turn sampler",
        [KILN_BY_HMC] = "The posterior, by Hamiltonian Monte Carlo in a guide's coordinates",
        [KILN_BY_USER] = "The posterior, by the program's own sampler"};
    if (given->draws && given->draws->chains)
        return samplers[given->draws->chains->settings.sampler];
    if (!given->draws || given->fit) return "The posterior, by stochastic variational inference";
    switch (given->draws->source) {
    case KILN_FROM_PRIOR: return "Draws from the prior";
    case KILN_FROM_PREDICTION: return "Predictions from a posterior";
    case KILN_FROM_LIKELIHOOD: return "The log likelihood of each observation";
    default: return "Draws from the posterior";
    }
}

typedef struct table {
    kiln_setting **end;
} table;

__attribute__((format(printf, 3, 4))) static void add_setting(table *rows, const char *name,
                                                              const char *format, ...) {
    char value[1024];
    KILN_PASS_FORMAT(vsnprintf, value, sizeof value);
    kiln_setting *row = *rows->end = kiln_graph_alloc(sizeof *row);
    if (!row) return;
    *row = (kiln_setting){name, kiln_graph_format("%s", value), NULL};
    rows->end = &row->next;
}

static void add_placement(table *rows, const char *device, int precision, int workers,
                          int total_workers, int processes) {
    add_setting(rows, "device", "%s, in float%d", device, precision);
    if (total_workers > workers)
        add_setting(rows, "workers", "%d in %d processes", total_workers, processes);
    else
        add_setting(rows, "workers", "%d", workers);
}

static void add_fit(table *rows, const kiln_svi *fit) {
    const kiln_svi_facts *facts = kiln_svi_facts_of(fit);
    const kiln_svi_options *options = kiln_svi_options_of(fit);
    add_placement(rows, facts->device, facts->precision, facts->workers, facts->total_workers,
                  facts->processes);
    add_setting(rows, "seed", "%" PRIu64, options->seed);
    add_setting(rows, "guide", "%s", facts->guide);
    add_setting(rows, "objective", "%s", options->objective ? options->objective : "elbo");
    add_setting(rows, "optimizer", "%s", options->optimizer ? options->optimizer : "the default");
    add_setting(rows, "steps", "%" PRId64, kiln_svi_steps(fit));
    for (int i = 0; kiln_setting_name(i); i++) {
        KILN_SCOPED_TEXT value = {0};
        kiln_setting_spell(i, options, &value);
        if (value.length) add_setting(rows, kiln_setting_name(i), "%s", value.chars);
    }
}

static void add_hmc(table *rows, const kiln_hmc_facts *facts) {
    const kiln_svi_facts *fit = kiln_svi_facts_of(facts->fit);
    add_placement(rows, fit->device, facts->precision, fit->workers, fit->total_workers,
                  fit->processes);
    add_setting(rows, "guide", "%s, of %" PRId64 " dimensions", fit->guide, facts->dimension);
}

static void add_chains(table *rows, const kiln_output_options *given) {
    const kiln_chain_settings *settings = &given->draws->chains->settings;
    const kiln_nuts_facts *facts = kiln_nuts_facts_of(given->sampler);
    if (given->hmc && !given->fit) add_hmc(rows, kiln_hmc_facts_of(given->hmc));
    if (facts) {
        add_placement(rows, facts->device, facts->precision, facts->workers, facts->total_workers,
                      facts->processes);
        add_setting(rows, "threads", "%d", facts->threads);
        add_setting(rows, "metric", "%s, of %" PRId64 " dimensions", facts->metric,
                    facts->dimension);
    }
    if (settings->sampler == KILN_BY_USER) {
        add_setting(rows, "chains", "%d, each of %" PRId64 " draws", settings->count,
                    settings->length);
        return;
    }
    if (!given->fit) add_setting(rows, "seed", "%" PRIu64, settings->seed);
    add_setting(rows, "chains", "%d, each of %" PRId64 " draws after a warm-up of %" PRId64,
                settings->count, settings->length, settings->warmup);
    add_setting(rows, "target acceptance", "%s", kiln_number_exact(settings->target_accept).chars);
    if (settings->skipped)
        add_setting(rows, "transitions a draw", "%" PRId64, settings->skipped + 1);
    if (settings->sampler == KILN_BY_NUTS)
        add_setting(rows, "maximum tree depth", "%d", settings->max_depth);
}

static void add_files(table *rows, const kiln_data *data) {
    const kiln_data_file *file = data ? data->files : NULL;
    for (int i = 0; file && i < MOST_FILES; i++, file = file->next) {
        if (file->columns)
            add_setting(rows, "data", "%s, of %s rows", file->path,
                        kiln_page_count(file->rows).chars);
        else
            add_setting(rows, "data", "%s", file->path);
    }
}

const kiln_setting *kiln_settings_of(const kiln_output_options *given) {
    kiln_setting *first = NULL;
    table rows = {&first};
    add_setting(&rows, "Kiln", "%s", kiln_version());
    add_files(&rows, given->data);
    if (given->fit) add_fit(&rows, given->fit);
    if (kiln_draws_chain_count(given->draws))
        add_chains(&rows, given);
    else if (!given->fit)
        add_setting(&rows, "seed", "%" PRIu64, given->draws->seed);
    return first;
}
