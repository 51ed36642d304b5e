/* What the report says of the run itself: its main figures, its warnings and its settings. */
#include "report/report.h"

#include "inference/results/chains.h"
#include "inference/results/settings.h"
#include "io/data/array.h"

#include <inttypes.h>

enum { MOST_WARNINGS = 30, MOST_FILES = 12, COMMAND_CHARACTERS = 20000 };

/* ---- The overview ---- */

static void print_fact(FILE *out, const char *name, kiln_number_text value) {
    fprintf(out, "<div><dt>%s</dt><dd>%s</dd></div>", name, value.chars);
}

static const char *method_of(const kiln_output_options *given) {
    if (!given->draws || given->fit) return "The posterior, by stochastic variational inference";
    if (given->draws->chains && given->draws->chains->settings.external)
        return "The posterior, by the program's own sampler";
    if (given->draws->chains) return "The posterior, by the No-U-Turn sampler";
    switch (given->draws->source) {
    case KILN_FROM_PRIOR: return "Draws from the prior";
    case KILN_FROM_PREDICTION: return "Predictions from a posterior";
    case KILN_FROM_LIKELIHOOD: return "The log likelihood of each observation";
    default: return "Draws from the posterior";
    }
}

static void print_sizes(FILE *out, const kiln_trace *trace) {
    int64_t latent = 0, parameters = 0, observed = 0;
    for (int i = 0; trace && i < trace->count; i++) {
        const kiln_site *site = trace->sites[i];
        int64_t count = kiln_shape_count(kiln_site_shape(site));
        if (site->kind == KILN_SITE_PARAM) parameters += count;
        if (site->kind == KILN_SITE_SAMPLE)
            *(kiln_site_is_latent(site) ? &latent : &observed) += count;
    }
    if (observed) print_fact(out, "outcomes", kiln_page_count(observed));
    if (latent) print_fact(out, "latents", kiln_page_count(latent));
    if (parameters) print_fact(out, "parameters", kiln_page_count(parameters));
}

static void print_mixing(FILE *out, const kiln_draws *draws) {
    double r_hat = NAN, ess = NAN;
    int64_t divergences = 0;
    for (const kiln_drawn *each = draws->sites; each < draws->sites + draws->site_count; each++)
        for (int64_t i = 0; each->diagnostics && i < each->site.element_count; i++) {
            r_hat = fmax(r_hat, each->diagnostics[i].r_hat);
            ess = fmin(ess, each->diagnostics[i].ess_bulk);
        }
    for (int c = 0; c < kiln_draws_chain_count(draws); c++)
        divergences += kiln_draws_chain(draws, c)->divergences;
    if (!isnan(r_hat)) print_fact(out, "largest R-hat", kiln_number_rounded(r_hat, 4));
    if (isfinite(ess)) print_fact(out, "least bulk ESS", kiln_page_count(llround(ess)));
    print_fact(out, "divergences", kiln_page_count(divergences));
}

void kiln_report_overview(FILE *out, const kiln_subject *subject) {
    const kiln_output_options *given = &subject->given;
    fprintf(out, "<p class=\"note\">%s</p>\n<dl class=\"facts\">", method_of(given));
    print_sizes(out, subject->trace);
    if (given->fit) print_fact(out, "steps", kiln_page_count(kiln_svi_steps(given->fit)));
    int64_t count = 0;
    for (int i = 0; i < kiln_draws_site_count(given->draws); i++)
        count = llround(fmax((double)count, (double)kiln_draws_at(given->draws, i)->draw_count));
    if (count) print_fact(out, "draws", kiln_page_count(count));
    const kiln_value *k = kiln_values_find(given->check, "pareto_k");
    if (k && isfinite(k->elements[0]))
        print_fact(out, "Pareto k of the guide", kiln_number_rounded(k->elements[0], 2));
    if (kiln_draws_chain_count(given->draws)) print_mixing(out, given->draws);
    fputs("</dl>\n", out);
}

/* ---- Warnings ---- */

static bool gather(kiln_warnings *all, const char *text) {
    return text && kiln_warn(all, "%s", text) == KILN_OK;
}

void kiln_report_warnings(FILE *out, const kiln_subject *subject) {
    const kiln_output_options *given = &subject->given;
    kiln_warnings all = {0};
    for (int i = 0; given->warnings && gather(&all, given->warnings[i]);) i++;
    for (int i = 0; gather(&all, kiln_svi_warning(given->fit, i));) i++;
    for (int i = 0; gather(&all, kiln_nuts_warning(given->sampler, i));) i++;
    for (int i = 0; gather(&all, kiln_values_warning(given->check, i));) i++;
    for (int i = 0; gather(&all, kiln_draws_warning(given->draws, i));) i++;
    if (all.count) {
        kiln_page_section(out, "Warnings");
        fputs("<ul class=\"warnings\">", out);
        for (int i = 0; i < all.count && i < MOST_WARNINGS; i++) {
            fputs("<li>", out);
            kiln_page_text(out, all.texts[i], KILN_MESSAGE_CHARACTERS);
            fputs("</li>\n", out);
        }
        if (all.count > MOST_WARNINGS)
            fprintf(out, "<li>and %d more</li>", all.count - MOST_WARNINGS);
        fputs("</ul>\n", out);
    } else {
        fputs("<p class=\"good\" style=\"margin-top:12px\">The run gave no warnings.</p>\n", out);
    }
    kiln_warnings_free(&all);
}

/* ---- Settings ---- */

__attribute__((format(printf, 3, 4))) static void print_setting(FILE *out, const char *name,
                                                                const char *format, ...) {
    char value[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    fprintf(out, "<tr><th>%s</th><td>", name);
    kiln_page_text(out, value, KILN_MESSAGE_CHARACTERS);
    fputs("</td></tr>\n", out);
}

static void print_placement(FILE *out, const char *device, int precision, int workers,
                            int total_workers, int processes) {
    print_setting(out, "device", "%s, in float%d", device, precision);
    if (total_workers > workers)
        print_setting(out, "workers", "%d in %d processes", total_workers, processes);
    else
        print_setting(out, "workers", "%d", workers);
}

static void print_fit(FILE *out, const kiln_svi *fit) {
    const kiln_svi_facts *facts = kiln_svi_facts_of(fit);
    const kiln_svi_options *options = kiln_svi_options_of(fit);
    print_placement(out, facts->device, facts->precision, facts->workers, facts->total_workers,
                    facts->processes);
    print_setting(out, "seed", "%" PRIu64, options->seed);
    print_setting(out, "guide", "%s", facts->guide);
    print_setting(out, "objective", "%s", options->objective ? options->objective : "elbo");
    print_setting(out, "optimizer", "%s", options->optimizer ? options->optimizer : "the default");
    print_setting(out, "steps", "%" PRId64, kiln_svi_steps(fit));
    for (int i = 0; kiln_setting_name(i); i++) {
        kiln_text value = {0};
        kiln_setting_spell(i, options, &value);
        if (value.length) print_setting(out, kiln_setting_name(i), "%s", value.chars);
        kiln_text_free(&value);
    }
}

static void print_chains(FILE *out, const kiln_chain_settings *settings, const kiln_nuts *sampler) {
    const kiln_nuts_facts *facts = kiln_nuts_facts_of(sampler);
    if (facts) {
        print_placement(out, facts->device, facts->precision, facts->workers, facts->total_workers,
                        facts->processes);
        print_setting(out, "threads", "%d", facts->threads);
        print_setting(out, "metric", "%s, of %" PRId64 " dimensions", facts->metric,
                      facts->dimension);
    }
    if (settings->external) {
        print_setting(out, "chains", "%d, each of %" PRId64 " draws", settings->count,
                      settings->length);
        return;
    }
    print_setting(out, "seed", "%" PRIu64, settings->seed);
    print_setting(out, "chains", "%d, each of %" PRId64 " draws after a warm-up of %" PRId64,
                  settings->count, settings->length, settings->warmup);
    print_setting(out, "target acceptance", "%s", kiln_number_exact(settings->target_accept).chars);
    print_setting(out, "maximum tree depth", "%d", settings->max_depth);
}

static void print_files(FILE *out, const kiln_data *data) {
    const kiln_data_file *file = data ? data->files : NULL;
    for (int i = 0; file && i < MOST_FILES; i++, file = file->next) {
        if (file->columns)
            print_setting(out, "data", "%s, of %s rows", file->path,
                          kiln_page_count(file->rows).chars);
        else
            print_setting(out, "data", "%s", file->path);
    }
}

void kiln_report_settings(FILE *out, const kiln_subject *subject) {
    const kiln_output_options *given = &subject->given;
    kiln_page_section(out, "Reproducing the run");
    if (given->command) {
        fputs("<pre>", out);
        kiln_page_text(out, given->command, COMMAND_CHARACTERS);
        fputs("</pre>\n", out);
    }
    fputs("<div class=\"card\"><table>\n", out);
    print_setting(out, "Kiln", "%s", kiln_version());
    print_files(out, given->data);
    if (given->fit)
        print_fit(out, given->fit);
    else if (given->draws->chains)
        print_chains(out, &given->draws->chains->settings, given->sampler);
    else
        print_setting(out, "seed", "%" PRIu64, given->draws->seed);
    fputs("</table></div>\n", out);
}
