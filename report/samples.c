/* Sorting and binning the numbers that are to be plotted. */
#include "report/plot.h"

#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>

int64_t kiln_sort_finite(double *values, int64_t count) {
    int64_t finite = 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(values[i])) values[finite++] = values[i];
    gsl_sort(values, 1, (size_t)finite);
    return finite;
}

double kiln_sorted_quantile(const double *sorted, int64_t count, double fraction) {
    return count ? gsl_stats_quantile_from_sorted_data(sorted, 1, (size_t)count, fraction) : NAN;
}

kiln_band kiln_band_of(double x, double *values, int64_t count, double low, double high) {
    count = kiln_sort_finite(values, count);
    return (kiln_band){x, kiln_sorted_quantile(values, count, low),
                       kiln_sorted_quantile(values, count, 0.5),
                       kiln_sorted_quantile(values, count, high)};
}

bool kiln_all_whole(const double *values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (isfinite(values[i]) && (values[i] != floor(values[i]) || fabs(values[i]) > 1e12))
            return false;
    return true;
}

kiln_bins kiln_bins_over(kiln_range range, bool whole, int most) {
    if (!whole || !(range.low <= range.high) || !isfinite(range.high - range.low)) {
        range = kiln_range_padded(range);
        return (kiln_bins){range.low, (range.high - range.low) / most, most};
    }
    double low = floor(range.low), numbers = ceil(range.high) - low + 1;
    double width = ceil(numbers / most);
    return (kiln_bins){low - 0.5, width, (int)ceil(numbers / width)};
}

kiln_range kiln_bins_span(kiln_bins bins, int first, int end) {
    return (kiln_range){bins.low + first * bins.width, bins.low + end * bins.width};
}

void kiln_bins_fill(kiln_bins bins, const double *values, int64_t count,
                    double shares[KILN_MOST_BINS]) {
    for (int bin = 0; bin < KILN_MOST_BINS; bin++) shares[bin] = 0;
    for (int64_t i = 0; i < count; i++) {
        double place = (values[i] - bins.low) / bins.width;
        if (place >= 0 && place < bins.count) shares[(int)place] += 1 / (double)count;
    }
}
