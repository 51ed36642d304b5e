/* Markov chains: what each did, and trace and rank plots of the elements that mixed worst. */
#include "report/report.h"

enum { MOST_ELEMENTS = 6, COLOURS = 6, MOST_ROWS = 16, TRACE_POINTS = 250 };
enum { RANK_BINS = 20, MOST_RANKED = 2000, MOST_MARKS = 200, HEIGHT = 130 };

static int at_most(int64_t count, int limit) { return count < limit ? (int)count : limit; }

static int64_t chain_length(const kiln_draws *draws) {
    return kiln_draws_count(kiln_draws_sampler(draws)) / kiln_draws_chain_count(draws);
}

static void print_table(FILE *out, const kiln_draws *draws) {
    int chains = kiln_draws_chain_count(draws);
    fputs("<div class=\"card\"><table class=\"numbers\"><tr><th>chain</th><th>step size</th>"
          "<th>acceptance</th><th>leapfrogs a draw</th><th>divergences</th>"
          "<th>at the maximum depth</th><th>E-BFMI</th></tr>\n",
          out);
    for (int c = 0; c < at_most(chains, MOST_ROWS); c++) {
        const kiln_chain_facts *f = kiln_draws_chain(draws, c);
        double leapfrogs = (double)f->leapfrogs / (double)chain_length(draws);
        fprintf(out,
                "<tr><td><span class=\"c%d\">■</span> %d</td><td>%s</td><td>%s</td><td>%s</td>"
                "<td%s>%s</td><td>%s</td><td>%s</td></tr>\n",
                c, c + 1, kiln_number_rounded(f->step_size, 3).chars,
                kiln_number_rounded(f->accept, 2).chars, kiln_page_number(leapfrogs, NAN).chars,
                f->divergences ? " class=\"bad\"" : "", kiln_page_count(f->divergences).chars,
                kiln_page_count(f->cut_short).chars, kiln_number_rounded(f->e_bfmi, 2).chars);
    }
    fputs("</table>", out);
    if (chains > COLOURS)
        fprintf(out, "<small>There are %d chains. The plots show the first %d.</small>", chains,
                COLOURS);
    fputs("</div>\n", out);
}

/* ---- One element ---- */

typedef struct series {
    const kiln_drawn_site *site;
    int64_t element, length; /* of a chain, as it is kept */
    double r_hat;
} series;

/* Point i of `count` that are spread over a chain. */
static double point_of(const series *s, int chain, int i, int count) {
    int64_t row = chain * s->length + i * s->length / count;
    return s->site->draws[row * s->site->element_count + s->element];
}

static void mark_divergences(const kiln_plot *plot, const kiln_draws *draws) {
    const kiln_drawn_site *divergent = kiln_draws_find(kiln_draws_sampler(draws), "divergent__");
    int64_t length = chain_length(draws);
    bool marked[MOST_MARKS] = {0};
    kiln_path_begin(plot, "seen");
    for (int64_t i = 0; i < divergent->draw_count; i++) {
        bool *mark = &marked[i % length * MOST_MARKS / length];
        if (divergent->draws[i] == 0 || *mark) continue;
        *mark = true;
        kiln_path_point(plot, false, (double)(i % length), plot->y.low);
        fputs("v-7", plot->out);
    }
    kiln_path_end(plot);
}

static void plot_traces(FILE *out, const kiln_draws *draws, const series *s, int chains) {
    int count = at_most(s->length, TRACE_POINTS);
    double length = (double)chain_length(draws);
    kiln_plot plot = {out, 500, HEIGHT, .x = {0, length}, .y = KILN_EMPTY_RANGE, .whole_x = true};
    for (int c = 0; c < chains; c++)
        for (int i = 0; i < count; i++) kiln_range_cover(&plot.y, point_of(s, c, i, count));
    plot.y = kiln_range_padded(plot.y);
    kiln_plot_open(&plot, "Each chain by draw");
    for (int c = 0; c < chains; c++) {
        fprintf(out, "<path class=\"trace c%d\" d=\"M", c);
        for (int i = 0; i < count; i++) /* whole pixels, which halves the page */
            fprintf(out, "%ld %ld ", lround(kiln_plot_x(&plot, length * i / count)),
                    lround(kiln_plot_y(&plot, point_of(s, c, i, count))));
        kiln_path_end(&plot);
    }
    mark_divergences(&plot, draws);
    kiln_plot_close(&plot);
}

/* How many of the sorted values are below x, or with `or_equal` not above it. */
static int64_t count_below(const double *sorted, int64_t count, double x, bool or_equal) {
    int64_t low = 0;
    while (low < count) {
        int64_t middle = low + (count - low) / 2;
        if (sorted[middle] < x || (or_equal && sorted[middle] == x))
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* A tied draw is spread over the ranks that it shares, so that discrete latents look flat too.
 * A chain that is like the others has heights of 1. */
static void rank_heights(const series *s, int chain, int each, const double *sorted, int64_t all,
                         double heights[RANK_BINS]) {
    for (int i = 0; i < each; i++) {
        double x = point_of(s, chain, i, each), scale = RANK_BINS / (double)all;
        if (!isfinite(x)) continue;
        double from = (double)count_below(sorted, all, x, false) * scale;
        double to = (double)count_below(sorted, all, x, true) * scale;
        for (int bin = (int)from; bin < RANK_BINS && bin < to; bin++)
            heights[bin] += (fmin(to, bin + 1) - fmax(from, bin)) / (to - from) * RANK_BINS / each;
    }
}

static void plot_ranks(FILE *out, const series *s, int chains) {
    int each = at_most(s->length, MOST_RANKED);
    KILN_SCOPED double *sorted = kiln_doubles((int64_t)chains * each);
    if (!sorted) return;
    for (int c = 0; c < chains; c++)
        for (int i = 0; i < each; i++) sorted[c * each + i] = point_of(s, c, i, each);
    int64_t all = kiln_sort_finite(sorted, (int64_t)chains * each);
    const double lane = 2, bar = 100.0 / RANK_BINS;
    kiln_plot plot = {out, 500, HEIGHT, .x = {0, 100}, .y = {0, lane * chains}, .no_y_axis = true};
    kiln_plot_open(&plot, "The ranks of each chain among all draws, in percent");
    for (int c = 0; c < chains; c++) {
        double heights[RANK_BINS] = {0}, base = lane * (chains - 1 - c);
        rank_heights(s, c, each, sorted, all, heights);
        fprintf(out, "<path class=\"ranks c%d\" d=\"", c);
        for (int bin = 0; bin < RANK_BINS; bin++)
            kiln_path_box(&plot, (kiln_range){bar * bin, bar * (bin + 0.94)},
                          (kiln_range){base, base + fmin(heights[bin], 0.95 * lane)});
        kiln_path_end(&plot);
        kiln_path_begin(&plot, "guide");
        kiln_path_segment(&plot, 0, base + 1, 100, base + 1);
        kiln_path_end(&plot);
    }
    kiln_plot_close(&plot);
}

static void print_series(FILE *out, const kiln_draws *draws, series s) {
    const kiln_diagnostics *found = kiln_drawn_diagnostics(s.site, s.element);
    int chains = at_most(kiln_draws_chain_count(draws), COLOURS);
    s.length = s.site->draw_count / kiln_draws_chain_count(draws);
    fputs("<figure><figcaption><b>", out);
    kiln_page_text(out, kiln_page_element(s.site, s.element).chars, KILN_NAME_CHARACTERS);
    fputs("</b>", out);
    if (found)
        fprintf(out,
                "<small%s>R-hat %s</small><small>· bulk ESS %s</small><small>· tail ESS %s</small>"
                "<small>· MCSE of the mean %s</small>",
                found->r_hat > 1.01 ? " class=\"bad\"" : "",
                kiln_number_rounded(found->r_hat, 4).chars,
                kiln_page_number(round(found->ess_bulk), NAN).chars,
                kiln_page_number(round(found->ess_tail), NAN).chars,
                kiln_number_rounded(found->mcse_mean, 2).chars);
    fputs("</figcaption><div class=\"grid g2\">", out);
    plot_traces(out, draws, &s, chains);
    plot_ranks(out, &s, chains);
    fputs("</div></figure>\n", out);
}

/* ---- Choosing them ---- */

static series worst_of(const kiln_drawn_site *site) {
    series worst = {.site = site};
    const kiln_diagnostics *found;
    for (int64_t i = 0; (found = kiln_drawn_diagnostics(site, i)); i++)
        if (found->r_hat > worst.r_hat) worst = (series){site, i, .r_hat = found->r_hat};
    return worst;
}

void kiln_report_chains(FILE *out, const kiln_subject *subject) {
    const kiln_draws *draws = subject->given.draws;
    if (!kiln_draws_chain_count(draws)) return;
    series chosen[MOST_ELEMENTS + 1];
    int count = 0, at = 0;
    for (const kiln_drawn_site *site; (site = kiln_subject_next_site(subject, &at));) {
        series next = worst_of(site);
        int place = count;
        for (; place > 0 && chosen[place - 1].r_hat < next.r_hat; place--)
            chosen[place] = chosen[place - 1];
        chosen[place] = next;
        count += count < MOST_ELEMENTS;
    }
    chosen[count++] = (series){.site = kiln_draws_find(kiln_draws_sampler(draws), "lp__")};
    kiln_page_section(out, "Chains");
    fputs("<p class=\"note\">Trace plots (left) and rank plots (right) of the sites with the "
          "largest R-hat, each at its worst element, and of the log density. Chains that agree "
          "overlap, and have flat ranks. Marks on the axis are divergences.</p>\n",
          out);
    if (!subject->external_chains) print_table(out, draws);
    for (int i = 0; i < count && !kiln_failed(); i++) print_series(out, draws, chosen[i]);
}
