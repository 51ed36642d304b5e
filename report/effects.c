/* Sites with many elements, as intervals: all of them by label, or an outline and the extremes. */
#include "report/report.h"

#include <stdlib.h>

enum { MOST_SITES = 8, MOST_LISTED = 96, COLUMNS = 3, LEAST_IN_COLUMN = 12 };
enum { OUTLINE_POINTS = 200, EXTREMES = 8, ROW_HEIGHT = 15, LABEL_CHARACTERS = 20 };

typedef struct effect {
    int64_t element;
    kiln_summary summary;
} effect;

static bool summarise(const kiln_drawn_site *site, effect *effects, int count) {
    for (int i = 0; i < count; i++)
        if (kiln_drawn_summary(site, effects[i].element, &effects[i].summary) != KILN_OK)
            return false;
    return true;
}

static int by_falling_median(const void *left, const void *right) {
    const effect *a = left, *b = right;
    double x = fmax(a->summary.q50, -INFINITY), y = fmax(b->summary.q50, -INFINITY); /* no NaN */
    return x != y ? (x < y) - (x > y) : (a->element > b->element) - (a->element < b->element);
}

/* ---- Intervals with their labels ---- */

/* A frame that suits all these effects, so that several plots of them can be compared. */
static kiln_plot frame_for(FILE *out, const kiln_drawn_site *site, const effect *effects, int count,
                           int width) {
    kiln_plot plot = {out, width, .x = KILN_EMPTY_RANGE, .no_y_axis = true};
    int longest = 0;
    for (const effect *each = effects; each < effects + count; each++) {
        kiln_range_cover(&plot.x, each->summary.q05);
        kiln_range_cover(&plot.x, each->summary.q95);
        int length = kiln_utf8_length(kiln_page_label(site, each->element).chars, LABEL_CHARACTERS);
        longest = length > longest ? length : longest;
    }
    plot.x = kiln_range_padded(plot.x);
    plot.margin = 14 + longest * 7;
    return plot;
}

static void print_label(const kiln_plot *plot, const kiln_drawn_site *site, const effect *shown,
                        double y) {
    const kiln_summary *s = &shown->summary;
    kiln_element_name label = kiln_page_label(site, shown->element);
    fprintf(plot->out, "<text class=\"end ink\" x=\"%d\" y=\"%s\">", plot->margin - 6,
            kiln_pixels(kiln_plot_y(plot, y) + 4).chars);
    kiln_page_text(plot->out, label.chars, LABEL_CHARACTERS);
    fputs("<title>", plot->out);
    kiln_page_text(plot->out, label.chars, 2 * KILN_NAME_CHARACTERS);
    fprintf(plot->out, ": %s (%s to %s)</title></text>", kiln_page_number(s->q50, s->sd).chars,
            kiln_page_number(s->q05, s->sd).chars, kiln_page_number(s->q95, s->sd).chars);
}

/* `rows` is at least `count`. */
static void plot_intervals(kiln_plot plot, const kiln_drawn_site *site, const effect *effects,
                           int count, int rows) {
    plot.height = rows * ROW_HEIGHT + 30;
    plot.y = (kiln_range){0.3 - rows, 0.5};
    kiln_plot_open(&plot, "Medians and 90% intervals");
    kiln_path_begin(&plot, "rule");
    for (int i = 0; i < count; i++) kiln_path_segment(&plot, plot.x.low, -i, plot.x.high, -i);
    kiln_path_end(&plot);
    kiln_path_begin(&plot, "guide");
    if (plot.x.low < 0 && plot.x.high > 0) kiln_path_segment(&plot, 0, plot.y.low, 0, plot.y.high);
    kiln_path_end(&plot);
    kiln_path_begin(&plot, "line");
    for (int i = 0; i < count; i++)
        kiln_path_segment(&plot, effects[i].summary.q05, -i, effects[i].summary.q95, -i);
    kiln_path_end(&plot);
    kiln_path_begin(&plot, "dots");
    for (int i = 0; i < count; i++) kiln_path_dot(&plot, effects[i].summary.q50, -i);
    kiln_path_end(&plot);
    for (int i = 0; i < count; i++) print_label(&plot, site, &effects[i], -i);
    kiln_plot_close(&plot);
}

static void open_figure(FILE *out, const kiln_drawn_site *site, bool wide, const char *remark) {
    fprintf(out, "<figure%s><figcaption><b>", wide ? " style=\"grid-column:1/-1\"" : "");
    kiln_page_text(out, site->name, KILN_NAME_CHARACTERS);
    fprintf(out, "</b><small>%s elements%s</small></figcaption>",
            kiln_page_count(site->element_count).chars, remark);
}

/* A site that is `alone` in the section spreads over the page even if it is short. */
static void list_all(FILE *out, const kiln_drawn_site *site, bool alone) {
    effect effects[MOST_LISTED];
    int count = (int)site->element_count;
    for (int i = 0; i < count; i++) effects[i].element = i;
    if (!summarise(site, effects, count)) return;
    bool sorted = kiln_has_labels(site) && site->rank == 1;
    int columns = count > 2 * LEAST_IN_COLUMN ? COLUMNS : alone && count >= 10 ? 2 : 1;
    if (sorted) qsort(effects, (size_t)count, sizeof *effects, by_falling_median);
    open_figure(out, site, columns > 1, sorted ? ", by median" : "");
    kiln_plot frame = frame_for(out, site, effects, count, columns == COLUMNS ? 335 : 500);
    int rows = (count + columns - 1) / columns;
    fprintf(out, "<div class=\"grid g%d\">", columns == COLUMNS ? 3 : 2);
    for (int first = 0; first < count; first += rows)
        plot_intervals(frame, site, effects + first, count - first < rows ? count - first : rows,
                       rows);
    fputs("</div></figure>\n", out);
}

/* ---- Too many to list ---- */

static void plot_outline(FILE *out, const kiln_drawn_site *site, bool sorted) {
    effect effects[OUTLINE_POINTS];
    kiln_band bands[OUTLINE_POINTS];
    int64_t all = site->element_count;
    int count = all < OUTLINE_POINTS ? (int)all : OUTLINE_POINTS;
    for (int i = 0; i < count; i++) effects[i].element = i * (all - 1) / (count - 1);
    if (!summarise(site, effects, count)) return;
    if (sorted) qsort(effects, (size_t)count, sizeof *effects, by_falling_median);
    for (int i = 0; i < count; i++) {
        const effect *each = &effects[sorted ? count - 1 - i : i];
        bands[i] = (kiln_band){sorted ? 100.0 * i / (count - 1) : (double)each->element,
                               each->summary.q05, each->summary.q50, each->summary.q95};
    }
    char title[64];
    snprintf(title, sizeof title, count < all ? "%s, at %d evenly spaced elements" : "%s",
             sorted ? "percentile" : "position", count);
    kiln_plot plot = {out, 500, 2 * EXTREMES * ROW_HEIGHT + 30, .x_title = title, .whole_x = true};
    kiln_plot_bands(&plot, "Medians and 90% intervals", bands, count);
    kiln_plot_close(&plot);
}

/* By their means, which one pass over the draws gives. */
static bool find_extremes(const kiln_drawn_site *site, effect extremes[2 * EXTREMES]) {
    int64_t count = site->element_count;
    KILN_SCOPED double *sums = kiln_doubles(count);
    if (!sums) return false;
    for (const double *row = site->draws; row < site->draws + site->draw_count * count;
         row += count)
        for (int64_t i = 0; i < count; i++) sums[i] += row[i];
    for (int found = 0; found < 2 * EXTREMES; found++) {
        double sign = found < EXTREMES ? 1 : -1;
        int64_t best = found;
        for (int64_t i = 0; i < count; i++)
            if (sign * sums[i] > sign * sums[best] || (isnan(sums[best]) && !isnan(sums[i])))
                best = i;
        extremes[found].element = best;
        sums[best] = NAN;
    }
    return summarise(site, extremes, 2 * EXTREMES);
}

/* The order of a plate's members means nothing, but that of a scan's steps or a vector does. */
static bool is_unordered(const kiln_subject *subject, const kiln_drawn_site *site) {
    const kiln_site *traced = kiln_trace_find(subject->trace, site->name);
    return kiln_has_labels(site) || (traced && traced->axes[0] && traced->axes[0]->dim != 0);
}

static void outline(FILE *out, const kiln_subject *subject, const kiln_drawn_site *site) {
    effect extremes[2 * EXTREMES];
    if (!find_extremes(site, extremes)) return;
    qsort(extremes, sizeof extremes / sizeof *extremes, sizeof *extremes, by_falling_median);
    open_figure(out, site, true, ": an outline, and the highest and the lowest means");
    fputs("<div class=\"grid g2\">", out);
    plot_outline(out, site, is_unordered(subject, site));
    plot_intervals(frame_for(out, site, extremes, 2 * EXTREMES, 500), site, extremes, 2 * EXTREMES,
                   2 * EXTREMES);
    fputs("</div></figure>\n", out);
}

/* Sites with labels come first, since those are the groups that a reader looks for. */
void kiln_report_effects(FILE *out, const kiln_subject *subject) {
    int count = 0, all = 0;
    for (int i = 0; i < kiln_draws_site_count(subject->given.draws); i++)
        all += !kiln_has_marginals(kiln_draws_at(subject->given.draws, i));
    for (int pass = 0; pass < 2; pass++) {
        int at = 0;
        for (const kiln_drawn_site *site; (site = kiln_subject_next_site(subject, &at));) {
            if (kiln_has_marginals(site) || kiln_has_labels(site) != (pass == 0)) continue;
            if (count++ == 0) {
                kiln_page_section(out, "Groups and vectors");
                fputs("<p class=\"note\">Each element's median and central 90%.</p>\n"
                      "<div class=\"grid g2\">",
                      out);
            }
            if (count > MOST_SITES || kiln_failed()) continue;
            if (site->element_count <= MOST_LISTED)
                list_all(out, site, all == 1);
            else
                outline(out, subject, site);
        }
    }
    if (count) fputs("</div>\n", out);
    if (count > MOST_SITES)
        fprintf(out, "<p class=\"note\">summary.csv has %d more such sites.</p>\n",
                count - MOST_SITES);
}
