/* The predictive check: the data's histogram and statistics beside those of its replicates. */
#include "report/report.h"

#include <gsl/gsl_statistics_double.h>
#include <string.h>

enum { MOST_DOTS = 300, WIDTH = 320, HEIGHT = 220 };

/* ---- The histogram ---- */

/* They cover nearly all of the observations, and the bulk of the replicates. */
static kiln_bins bins_for(const kiln_replicates *r, bool whole) {
    double some[KILN_MOST_COMPARED];
    kiln_range range = KILN_EMPTY_RANGE;
    memcpy(some, r->observed, (size_t)r->size * sizeof *some);
    int64_t count = kiln_sort_finite(some, r->size), all = (int64_t)r->size * r->count;
    kiln_range_cover(&range, some[count / 200]);
    kiln_range_cover(&range, some[count - 1 - count / 200]);
    count = all < KILN_MOST_COMPARED ? all : KILN_MOST_COMPARED;
    for (int64_t i = 0; i < count; i++)
        some[i] = kiln_replicate(r, (int)(i % r->count))[i * r->size / count];
    count = kiln_sort_finite(some, count);
    kiln_range_cover(&range, kiln_sorted_quantile(some, count, 0.02));
    kiln_range_cover(&range, kiln_sorted_quantile(some, count, 0.98));
    bool few = whole && range.high - range.low < KILN_MOST_BINS - 2; /* so each class gets a bar */
    return kiln_bins_over(
        range, whole, few ? KILN_MOST_BINS : (int)fmin(fmax(sqrt(r->size), 8), KILN_MOST_BINS - 6));
}

static void plot_histogram(FILE *out, const kiln_replicates *r, bool whole) {
    kiln_bins bins = bins_for(r, whole);
    double seen[KILN_MOST_BINS], shares[KILN_MOST_BINS],
        by_bin[KILN_MOST_BINS][KILN_MOST_REPLICATES];
    kiln_band bands[KILN_MOST_BINS];
    kiln_bins_fill(bins, r->observed, r->size, seen);
    for (int row = 0; row < r->count; row++) {
        kiln_bins_fill(bins, kiln_replicate(r, row), r->size, shares);
        for (int bin = 0; bin < bins.count; bin++) by_bin[bin][row] = shares[bin];
    }
    kiln_plot plot = {out,
                      WIDTH,
                      HEIGHT,
                      .x = kiln_bins_span(bins, 0, bins.count),
                      .x_title = "value",
                      .y_title = "share",
                      .whole_x = whole};
    for (int bin = 0; bin < bins.count; bin++) {
        bands[bin] = kiln_band_of(0, by_bin[bin], r->count, 0.05, 0.95);
        kiln_range_cover(&plot.y, 1.05 * fmax(bands[bin].high, seen[bin]));
    }
    kiln_plot_open(&plot, "The histograms of the data and of its replicates");
    kiln_path_begin(&plot, "area");
    for (int bin = 0; bin < bins.count; bin++)
        kiln_path_box(&plot, kiln_bins_span(bins, bin, bin + 1),
                      (kiln_range){bands[bin].low, bands[bin].high});
    kiln_path_end(&plot);
    for (int data = 0; data < 2; data++) {
        kiln_path_begin(&plot, data ? "seen" : "thin");
        for (int bin = 0; bin < bins.count; bin++) {
            kiln_range span = kiln_bins_span(bins, bin, bin + 1);
            double share = data ? seen[bin] : bands[bin].middle;
            kiln_path_point(&plot, data && bin, span.low, share);
            kiln_path_point(&plot, true, span.high, share);
        }
        kiln_path_end(&plot);
    }
    kiln_plot_close(&plot);
}

/* ---- Each observation ---- */

static void plot_against_means(FILE *out, const kiln_replicates *r) {
    double means[MOST_DOTS];
    int count = r->size < MOST_DOTS ? r->size : MOST_DOTS;
    kiln_plot plot = {out,
                      WIDTH,
                      HEIGHT,
                      .x = KILN_EMPTY_RANGE,
                      .y = KILN_EMPTY_RANGE,
                      .x_title = "mean of its replicates",
                      .y_title = "observation"};
    for (int i = 0; i < count; i++) {
        int at = i * r->size / count;
        means[i] = gsl_stats_mean(kiln_replicate(r, 0) + at, (size_t)r->size, (size_t)r->count);
        kiln_range_cover(&plot.x, means[i]);
        kiln_range_cover(&plot.y, r->observed[at]);
    }
    plot.x = kiln_range_padded(plot.x);
    plot.y = kiln_range_padded(plot.y);
    kiln_plot_open(&plot, "Observations against their predictions");
    double low = fmax(plot.x.low, plot.y.low), high = fmin(plot.x.high, plot.y.high);
    kiln_path_begin(&plot, "guide");
    if (low < high) kiln_path_segment(&plot, low, low, high, high);
    kiln_path_end(&plot);
    kiln_path_begin(&plot, "cloud");
    for (int i = 0; i < count; i++)
        kiln_path_dot(&plot, means[i], r->observed[i * r->size / count]);
    kiln_path_end(&plot);
    kiln_plot_close(&plot);
}

/* ---- The section ---- */

static void print_refusal(FILE *out, const char *site, const char *reason) {
    fputs("<p class=\"card\">There is no check", out);
    if (site) {
        fputs(" of <b>", out);
        kiln_page_text(out, site, KILN_NAME_CHARACTERS);
        fputs("</b>", out);
    }
    fputs(": ", out);
    kiln_page_text(out, reason, KILN_MESSAGE_CHARACTERS);
    fputs(".</p>\n", out);
}

static void print_site(FILE *out, const char *site, const kiln_replicates *r, bool explain) {
    if (explain)
        fputs("<p class=\"note\">The data (orange) should look like the replicates that the model "
              "simulates: their median is blue, and the band holds 90% of them. A statistic in "
              "orange lies beyond every replicate's.</p>\n",
              out);
    bool whole = kiln_all_whole(r->observed, (int64_t)(r->count + 1) * r->size);
    fputs("<figure><figcaption><b>", out);
    kiln_page_text(out, site, KILN_NAME_CHARACTERS);
    fprintf(out, "</b><small>%d replicates of %s%s", r->count, r->sampled ? "a sample of " : "",
            kiln_page_count(r->size).chars);
    if (r->size < r->population) fprintf(out, " of its %s", kiln_page_count(r->population).chars);
    fputs(" values</small></figcaption><div class=\"grid g3\">", out);
    plot_histogram(out, r, whole);
    plot_against_means(out, r);
    kiln_print_statistics(out, r, whole);
    fputs("</div></figure>\n", out);
}

void kiln_report_check(FILE *out, const kiln_subject *subject) {
    if (!subject->check_title) return;
    kiln_page_section(out, subject->check_title);
    if (subject->lacks_outcomes)
        fputs("<p class=\"note\">It needs data with outcomes to compare.</p>\n", out);
    if (!subject->trace || subject->lacks_outcomes)
        return print_refusal(out, NULL, subject->reason);
    int count = subject->observed_sites, shown = 0;
    for (int i = 0; i < count && i < KILN_MOST_CHECKS; i++) {
        const kiln_site_check *check = &subject->checks[i];
        if (check->refusal)
            print_refusal(out, check->site, check->refusal);
        else
            print_site(out, check->site, &check->replicates, shown++ == 0);
    }
    if (count == 0) print_refusal(out, NULL, "the model has no kiln_observe to simulate");
    if (count > KILN_MOST_CHECKS)
        fprintf(out, "<p class=\"note\">%d more observed sites are not checked.</p>\n",
                count - KILN_MOST_CHECKS);
}
