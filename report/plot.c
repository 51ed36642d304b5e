/* Frames, axes and paths. */
#include "report/plot.h"

#include <string.h>

enum { TICK_SPACING_X = 70, TICK_SPACING_Y = 40, MOST_TICKS = 24, DIGIT_WIDTH = 7 };

/* Differences of numbers within this do not overflow. */
static const double largest = 1e300;

void kiln_range_cover(kiln_range *range, double value) {
    if (isfinite(value)) *range = (kiln_range){fmin(range->low, value), fmax(range->high, value)};
}

static kiln_range with_extent(kiln_range range) {
    if (!(range.low <= range.high)) return (kiln_range){0, 1};
    range.low = fmin(fmax(range.low, -largest), largest);
    range.high = fmin(fmax(range.high, -largest), largest);
    if (range.high - range.low > fmax(1e-13 * fabs(range.low), 1 / largest)) return range;
    double half = fabs(range.low) > 1e-200 ? fabs(range.low) / 10 : 1;
    return (kiln_range){range.low - half, range.high + half};
}

kiln_range kiln_range_padded(kiln_range range) {
    range = with_extent(range);
    double pad = (range.high - range.low) / 25;
    return (kiln_range){range.low - pad, range.high + pad};
}

static double share_of(kiln_range range, double value) {
    return fmin(fmax((value - range.low) / (range.high - range.low), 0), 1);
}

double kiln_plot_x(const kiln_plot *plot, double x) {
    return plot->left + share_of(plot->x, x) * (plot->right - plot->left);
}

double kiln_plot_y(const kiln_plot *plot, double y) {
    return plot->bottom - share_of(plot->y, y) * (plot->bottom - plot->top);
}

/* Not by %f, whose decimal mark is the locale's. */
kiln_number_text kiln_pixels(double pixels) {
    kiln_number_text text;
    int tenths = (int)lround(fabs(pixels) * 10);
    snprintf(text.chars, sizeof text.chars, tenths % 10 ? "%s%d.%d" : "%s%d", pixels < 0 ? "-" : "",
             tenths / 10, tenths % 10);
    return text;
}

/* ---- Axes ---- */

typedef struct ticks {
    int count, longest;
    double at[MOST_TICKS];
    kiln_number_text labels[MOST_TICKS];
} ticks;

/* Multiples of 1, 2 or 5 times a power of ten. */
static ticks ticks_in(kiln_range range, double wanted, bool whole) {
    double rough = (range.high - range.low) / fmax(wanted, 2);
    double power = pow(10, floor(log10(rough))), ratio = rough / power;
    double step = power * (ratio < 1.5 ? 1 : ratio < 3.2 ? 2 : ratio < 7 ? 5 : 10);
    if (whole) step = fmax(step, 1);
    ticks made = {0};
    for (double first = ceil(range.low / step); made.count < MOST_TICKS; made.count++) {
        double at = (first + made.count) * step + 0.0; /* never -0 */
        if (at > range.high) break;
        made.at[made.count] = at;
        made.labels[made.count] = kiln_page_number(at, step);
        made.longest = (int)fmax(made.longest, (double)strlen(made.labels[made.count].chars));
    }
    return made;
}

static void draw_y_axis(const kiln_plot *plot, const ticks *marks) {
    kiln_path_begin(plot, "rule");
    for (int i = 0; i < marks->count; i++)
        kiln_path_segment(plot, plot->x.low, marks->at[i], plot->x.high, marks->at[i]);
    kiln_path_end(plot);
    for (int i = 0; i < marks->count; i++)
        fprintf(plot->out, "<text class=\"end\" x=\"%d\" y=\"%s\">%s</text>", (int)plot->left - 6,
                kiln_pixels(kiln_plot_y(plot, marks->at[i]) + 4).chars, marks->labels[i].chars);
    if (plot->y_title)
        fprintf(plot->out, "<text transform=\"translate(10 %d)rotate(-90)\">%s</text>",
                (int)(plot->top + plot->bottom) / 2, plot->y_title);
}

static void draw_x_axis(const kiln_plot *plot) {
    double width = plot->right - plot->left, free_from = 0;
    ticks marks = ticks_in(plot->x, width / TICK_SPACING_X + 1, plot->whole_x);
    int bottom = (int)plot->bottom;
    kiln_path_begin(plot, "axis");
    kiln_path_segment(plot, plot->x.low, plot->y.low, plot->x.high, plot->y.low);
    for (int i = 0; i < marks.count; i++)
        fprintf(plot->out, "M%s %dv4", kiln_pixels(kiln_plot_x(plot, marks.at[i])).chars, bottom);
    kiln_path_end(plot);
    for (int i = 0; i < marks.count; i++) {
        double half = (double)strlen(marks.labels[i].chars) * DIGIT_WIDTH / 2;
        double x = kiln_plot_x(plot, marks.at[i]);
        if (x - half < free_from || x + half > plot->width + 2) continue;
        free_from = x + half + 4;
        fprintf(plot->out, "<text x=\"%s\" y=\"%d\">%s</text>", kiln_pixels(x).chars, bottom + 16,
                marks.labels[i].chars);
    }
    if (plot->x_title)
        fprintf(plot->out, "<text x=\"%d\" y=\"%d\">%s</text>", (int)(plot->left + width / 2),
                bottom + 31, plot->x_title);
}

void kiln_plot_open(kiln_plot *plot, const char *about) {
    plot->x = with_extent(plot->x);
    plot->y = with_extent(plot->y);
    plot->top = 6;
    plot->bottom = plot->height - (plot->x_title ? 35 : 20);
    plot->right = plot->width - 10;
    ticks marks = {0};
    if (!plot->no_y_axis)
        marks = ticks_in(plot->y, (plot->bottom - plot->top) / TICK_SPACING_Y, false);
    plot->left =
        plot->margin ? plot->margin : 10 + marks.longest * DIGIT_WIDTH + (plot->y_title ? 14 : 0);
    fprintf(plot->out, "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">", plot->width,
            plot->height, about);
    if (!plot->no_y_axis) draw_y_axis(plot, &marks);
    draw_x_axis(plot);
}

void kiln_plot_close(const kiln_plot *plot) { fputs("</svg>\n", plot->out); }

/* ---- Paths ---- */

void kiln_path_begin(const kiln_plot *plot, const char *classes) {
    fprintf(plot->out, "<path class=\"%s\" d=\"", classes);
}

void kiln_path_end(const kiln_plot *plot) { fputs("\"/>", plot->out); }

void kiln_path_point(const kiln_plot *plot, bool joined, double x, double y) {
    fprintf(plot->out, "%c%s %s", joined ? 'L' : 'M', kiln_pixels(kiln_plot_x(plot, x)).chars,
            kiln_pixels(kiln_plot_y(plot, y)).chars);
}

void kiln_path_segment(const kiln_plot *plot, double x0, double y0, double x1, double y1) {
    if (isnan(x0) || isnan(y0) || isnan(x1) || isnan(y1)) return;
    kiln_path_point(plot, false, x0, y0);
    kiln_path_point(plot, true, x1, y1);
}

void kiln_path_dot(const kiln_plot *plot, double x, double y) {
    if (isnan(x) || isnan(y)) return;
    kiln_path_point(plot, false, x, y);
    fputs("h0", plot->out);
}

void kiln_path_box(const kiln_plot *plot, kiln_range x, kiln_range y) {
    kiln_path_point(plot, false, x.low, y.low);
    fprintf(plot->out, "V%sH%sV%sz", kiln_pixels(kiln_plot_y(plot, y.high)).chars,
            kiln_pixels(kiln_plot_x(plot, x.high)).chars,
            kiln_pixels(kiln_plot_y(plot, y.low)).chars);
}

static bool is_finite(const kiln_band *band) {
    return isfinite(band->low) && isfinite(band->middle) && isfinite(band->high);
}

void kiln_plot_bands(kiln_plot *plot, const char *about, const kiln_band *bands, int count) {
    plot->x = plot->y = KILN_EMPTY_RANGE;
    for (int i = 0; i < count; i++) {
        kiln_range_cover(&plot->x, bands[i].x);
        kiln_range_cover(&plot->y, bands[i].low);
        kiln_range_cover(&plot->y, bands[i].high);
    }
    plot->y = kiln_range_padded(plot->y);
    kiln_plot_open(plot, about);
    int drawn = 0;
    kiln_path_begin(plot, "area");
    for (int i = 0; i < count; i++)
        if (is_finite(&bands[i])) kiln_path_point(plot, drawn++, bands[i].x, bands[i].high);
    for (int i = count; i-- > 0;)
        if (is_finite(&bands[i])) kiln_path_point(plot, true, bands[i].x, bands[i].low);
    kiln_path_end(plot);
    drawn = 0;
    kiln_path_begin(plot, count == 1 ? "dots" : "line");
    for (int i = 0; i < count; i++)
        if (is_finite(&bands[i])) kiln_path_point(plot, drawn++, bands[i].x, bands[i].middle);
    if (drawn == 1) fputs("h0", plot->out);
    kiln_path_end(plot);
}
