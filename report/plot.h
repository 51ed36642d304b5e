/* Plots as inline SVG. What lies outside a plot's ranges is drawn on its edge. */
#ifndef KILN_REPORT_PLOT_H
#define KILN_REPORT_PLOT_H

#include "report/page.h"

#include <math.h>

typedef struct kiln_range {
    double low, high;
} kiln_range;

#define KILN_EMPTY_RANGE ((kiln_range){INFINITY, -INFINITY})
void kiln_range_cover(kiln_range *range, double value); /* unless it is not finite */
kiln_range kiln_range_padded(kiln_range range);

/* The caller sets the fields up to `margin`; sizes are in pixels. */
typedef struct kiln_plot {
    FILE *out;
    int width, height;
    kiln_range x, y;
    const char *x_title, *y_title; /* the report's own words, or NULL */
    bool whole_x, no_y_axis;       /* the first puts ticks on whole numbers alone */
    int margin;                    /* on the left; 0 for what the y axis needs */
    double left, right, top, bottom;
} kiln_plot;

/* Draws the axes. `about` describes the plot to a screen reader. */
void kiln_plot_open(kiln_plot *plot, const char *about);
void kiln_plot_close(const kiln_plot *plot);
double kiln_plot_x(const kiln_plot *plot, double x);
double kiln_plot_y(const kiln_plot *plot, double y);
kiln_number_text kiln_pixels(double pixels);

/* A path of these CSS classes holds what is drawn until it ends. */
void kiln_path_begin(const kiln_plot *plot, const char *classes);
void kiln_path_end(const kiln_plot *plot);
void kiln_path_point(const kiln_plot *plot, bool joined, double x, double y);
void kiln_path_segment(const kiln_plot *plot, double x0, double y0, double x1, double y1);
void kiln_path_dot(const kiln_plot *plot, double x, double y);
void kiln_path_box(const kiln_plot *plot, kiln_range x, kiln_range y);

/* One place along a line with a band around it. */
typedef struct kiln_band {
    double x, low, middle, high;
} kiln_band;
/* Opens the plot with ranges that cover the bands, and draws those that are finite. */
void kiln_plot_bands(kiln_plot *plot, const char *about, const kiln_band *bands, int count);

/* ---- samples.c ---- */

/* Moves the finite values to the front, sorted, and returns their number. */
int64_t kiln_sort_finite(double *values, int64_t count);
double kiln_sorted_quantile(const double *sorted, int64_t count, double fraction);
kiln_band kiln_band_of(double x, double *values, int64_t count, double low, double high);
bool kiln_all_whole(const double *values, int64_t count);

enum { KILN_MOST_BINS = 32 };
typedef struct kiln_bins {
    double low, width;
    int count;
} kiln_bins;

/* Up to `most` bins over the range. For whole numbers each holds equally many of them. */
kiln_bins kiln_bins_over(kiln_range range, bool whole, int most);
kiln_range kiln_bins_span(kiln_bins bins, int first, int end);
/* Each bin's share of all the values, whether those fall in a bin or not. */
void kiln_bins_fill(kiln_bins bins, const double *values, int64_t count,
                    double shares[KILN_MOST_BINS]);

#endif
