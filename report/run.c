/* What the report says of the run itself: its main figures, its warnings and its settings. */
#include "report/report.h"

#include "base/warnings.h"

enum { MOST_WARNINGS = 30, COMMAND_CHARACTERS = 20000 };

/* ---- The overview ---- */

static void print_fact(FILE *out, const char *name, kiln_number_text value) {
    fprintf(out, "<div><dt>%s</dt><dd>%s</dd></div>", name, value.chars);
}

static void print_sizes(FILE *out, const kiln_site_graph *model) {
    int64_t latent = 0, parameters = 0, observed = 0;
    for (int i = 0; i < model->count; i++) {
        const kiln_site *site = model->sites[i];
        int64_t count = 1;
        for (int axis = 0; axis < site->rank; axis++) count *= site->sizes[axis];
        if (site->kind == KILN_SITE_PARAM) parameters += count;
        if (site->kind == KILN_SITE_SAMPLE)
            *(site->observed || site->predicted ? &observed : &latent) += count;
    }
    if (observed) print_fact(out, "outcomes", kiln_page_count(observed));
    if (latent) print_fact(out, "latents", kiln_page_count(latent));
    if (parameters) print_fact(out, "parameters", kiln_page_count(parameters));
}

static void print_mixing(FILE *out, const kiln_draws *draws) {
    double r_hat = NAN, ess = NAN;
    int64_t divergences = 0;
    const kiln_diagnostics *found;
    for (int s = 0; s < kiln_draws_site_count(draws); s++)
        for (int64_t i = 0; (found = kiln_drawn_diagnostics(kiln_draws_at(draws, s), i)); i++) {
            r_hat = fmax(r_hat, found->r_hat);
            ess = fmin(ess, found->ess_bulk);
        }
    for (int c = 0; c < kiln_draws_chain_count(draws); c++)
        divergences += kiln_draws_chain(draws, c)->divergences;
    if (!isnan(r_hat)) print_fact(out, "largest R-hat", kiln_number_rounded(r_hat, 4));
    if (isfinite(ess)) print_fact(out, "least bulk ESS", kiln_page_count(llround(ess)));
    print_fact(out, "divergences", kiln_page_count(divergences));
}

void kiln_report_overview(FILE *out, const kiln_subject *subject) {
    const kiln_output_options *given = &subject->given;
    fprintf(out, "<p class=\"note\">%s</p>\n<dl class=\"facts\">", subject->method);
    print_sizes(out, &subject->model);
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
    KILN_SCOPED_BY(kiln_warnings_free) kiln_warnings all = {0};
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
}

/* ---- Settings ---- */

void kiln_report_settings(FILE *out, const kiln_subject *subject) {
    const kiln_output_options *given = &subject->given;
    kiln_page_section(out, "Reproducing the run");
    if (given->command) {
        fputs("<pre>", out);
        kiln_page_text(out, given->command, COMMAND_CHARACTERS);
        fputs("</pre>\n", out);
    }
    fputs("<div class=\"card\"><table>\n", out);
    for (const kiln_setting *row = subject->settings; row; row = row->next) {
        fprintf(out, "<tr><th>%s</th><td>", row->name);
        kiln_page_text(out, row->value, KILN_MESSAGE_CHARACTERS);
        fputs("</td></tr>\n", out);
    }
    fputs("</table></div>\n", out);
}
