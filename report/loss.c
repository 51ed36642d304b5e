/* The loss curve: the whole fit, and its end on a scale of its own. */
#include "report/report.h"

enum { POINTS = 100, LEAST_IN_POINT = 5, MOST_IN_POINT = 200, LEAST_FOR_END = 40 };

/* One step's loss is noisy and heavy-tailed, so each point is the median of a stretch. */
static kiln_band band_of(const double *losses, int64_t first, int64_t end) {
    double some[MOST_IN_POINT];
    int64_t length = end - first, count = length < MOST_IN_POINT ? length : MOST_IN_POINT;
    for (int64_t i = 0; i < count; i++) some[i] = losses[first + i * length / count];
    return kiln_band_of((double)(first + end + 1) / 2, some, count, 0.1, 0.9);
}

static void plot_losses(FILE *out, const char *caption, const double *losses, int64_t first,
                        int64_t end) {
    kiln_band bands[POINTS];
    int64_t length = end - first;
    int count = (int)(length < POINTS                    ? length
                      : length / LEAST_IN_POINT < POINTS ? length / LEAST_IN_POINT
                                                         : POINTS);
    for (int i = 0; i < count; i++)
        bands[i] = band_of(losses, first + i * length / count, first + (i + 1) * length / count);
    fprintf(out, "<figure><figcaption><b>%s</b></figcaption>", caption);
    kiln_plot plot = {out, 500, 210, .x_title = "step", .y_title = "loss", .whole_x = true};
    kiln_plot_bands(&plot, "The loss by step", bands, count);
    kiln_plot_close(&plot);
    fputs("</figure>\n", out);
}

void kiln_report_loss(FILE *out, const kiln_subject *subject) {
    const kiln_svi *fit = subject->given.fit;
    int64_t steps = fit ? kiln_svi_steps(fit) : 0;
    if (steps == 0) return;
    const double *losses = kiln_svi_losses(fit);
    kiln_band last = band_of(losses, steps - (steps + 9) / 10, steps);
    kiln_page_section(out, "Loss");
    fprintf(
        out,
        "<p class=\"note\">The negative ELBO: its running median, and a band that holds 80%% of "
        "the steps. It ends at about %s, and should end flat.</p>\n<div class=\"grid g2\">",
        kiln_page_number(last.middle, last.high - last.low).chars);
    plot_losses(out, "All steps", losses, 0, steps);
    if (steps >= LEAST_FOR_END) plot_losses(out, "The second half", losses, steps / 2, steps);
    fputs("</div>\n", out);
}
