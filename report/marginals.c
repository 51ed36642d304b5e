/* A histogram for each scalar, and for each element of a very short vector. */
#include "report/report.h"

enum { MOST_ELEMENTS = 4, MOST_PLOTS = 20, MOST_DRAWS = 4000 };

bool kiln_has_labels(const kiln_drawn_site *site) {
    for (int axis = 0; axis < site->rank; axis++)
        if (kiln_drawn_labels(site, axis)) return true;
    return false;
}

bool kiln_has_marginals(const kiln_drawn_site *site) {
    return site->element_count <= (kiln_has_labels(site) ? 1 : MOST_ELEMENTS);
}

static void plot_histogram(FILE *out, const kiln_drawn_site *site, int64_t element,
                           const kiln_summary *summary) {
    double values[MOST_DRAWS], shares[KILN_MOST_BINS];
    int64_t count = site->draw_count < MOST_DRAWS ? site->draw_count : MOST_DRAWS;
    for (int64_t i = 0; i < count; i++)
        values[i] = site->draws[i * site->draw_count / count * site->element_count + element];
    count = kiln_sort_finite(values, count);
    bool whole = kiln_all_whole(values, count);
    kiln_range range = {kiln_sorted_quantile(values, count, 0.002),
                        kiln_sorted_quantile(values, count, 0.998)};
    /* A heavy tail would otherwise squeeze the bulk into one bar. */
    double reach = 1.5 * (summary->q95 - summary->q05);
    if (reach > 0)
        range = (kiln_range){fmax(range.low, summary->q05 - reach),
                             fmin(range.high, summary->q95 + reach)};
    kiln_bins bins = kiln_bins_over(range, whole, count < 500 ? 15 : KILN_MOST_BINS - 1);
    kiln_bins_fill(bins, values, count, shares);
    kiln_plot plot = {out,
                      230,
                      100,
                      .x = kiln_bins_span(bins, 0, bins.count),
                      .whole_x = whole,
                      .no_y_axis = true};
    for (int bin = 0; bin < bins.count; bin++) kiln_range_cover(&plot.y, shares[bin]);
    kiln_plot_open(&plot, "A histogram of the draws");
    kiln_path_begin(&plot, "area");
    for (int bin = 0; bin < bins.count; bin++)
        if (shares[bin] > 0)
            kiln_path_box(&plot, kiln_bins_span(bins, bin, bin + 1), (kiln_range){0, shares[bin]});
    kiln_path_end(&plot);
    kiln_path_begin(&plot, "thick");
    kiln_path_segment(&plot, summary->q05, 0, summary->q95, 0);
    kiln_path_end(&plot);
    kiln_path_begin(&plot, "dots");
    kiln_path_dot(&plot, summary->q50, 0);
    kiln_path_end(&plot);
    kiln_plot_close(&plot);
}

static void print_marginal(FILE *out, const kiln_drawn_site *site, int64_t element) {
    kiln_summary s;
    if (kiln_drawn_summary(site, element, &s) != KILN_OK) return;
    fputs("<figure><figcaption><b>", out);
    kiln_page_text(out, kiln_page_element(site, element).chars, KILN_NAME_CHARACTERS);
    fprintf(out, "</b><small>%s ± %s</small></figcaption>", kiln_page_number(s.mean, s.sd).chars,
            kiln_page_number(s.sd, s.sd).chars);
    plot_histogram(out, site, element, &s);
    fprintf(out, "<small>90%% from %s to %s</small></figure>\n",
            kiln_page_number(s.q05, s.sd).chars, kiln_page_number(s.q95, s.sd).chars);
}

void kiln_report_marginals(FILE *out, const kiln_subject *subject) {
    int64_t count = 0;
    int at = 0;
    for (const kiln_drawn_site *site; (site = kiln_subject_next_site(subject, &at));) {
        for (int64_t i = 0; kiln_has_marginals(site) && i < site->element_count; i++, count++) {
            if (count == 0) {
                kiln_page_section(out, "Marginals");
                fputs("<p class=\"note\">Each with its mean ± sd. The dot is the median, and the "
                      "bar the central 90%.</p>\n<div class=\"grid g4\">",
                      out);
            }
            if (count < MOST_PLOTS && !kiln_failed()) print_marginal(out, site, i);
        }
    }
    if (count) fputs("</div>\n", out);
    if (count > MOST_PLOTS)
        fprintf(out, "<p class=\"note\">summary.csv has %s more.</p>\n",
                kiln_page_count(count - MOST_PLOTS).chars);
}
