/* Putting the page together. */
#include "report/report.h"

const kiln_drawn_site *kiln_subject_next_site(const kiln_subject *subject, int *at) {
    const kiln_draws *draws = subject->given.draws;
    while (*at < (subject->trace ? subject->model.count : kiln_draws_site_count(draws))) {
        int i = (*at)++;
        const kiln_drawn_site *site = subject->trace
                                          ? kiln_draws_find(draws, subject->model.sites[i]->name)
                                          : kiln_draws_at(draws, i);
        if (site && site->element_count > 0 && site->draw_count > 0) return site;
    }
    return NULL;
}

void kiln_report_print(FILE *out, const kiln_subject *subject) {
    static void (*const sections[])(FILE *, const kiln_subject *) = {
        kiln_report_overview, kiln_report_warnings, kiln_report_marginals,
        kiln_report_effects,  kiln_report_check,    kiln_report_loss,
        kiln_report_chains,   kiln_report_model,    kiln_report_settings};
    kiln_page_open(out, subject->given.title ? subject->given.title : "Kiln report");
    for (size_t i = 0; i < sizeof sections / sizeof *sections && !kiln_failed(); i++)
        sections[i](out, subject);
    kiln_page_close(out);
}
