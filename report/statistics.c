/* The predictive check's table: statistics of the data beside those of its replicates. */
#include "report/report.h"

kiln_statistics kiln_statistics_of(const double *x, int64_t count) {
    kiln_statistics found = {.of = {[KILN_LEAST] = INFINITY, [KILN_LARGEST] = -INFINITY}};
    double origin = NAN, sum = 0, squares = 0, zeros = 0;
    for (int64_t i = 0; i < count; i++) {
        if (isnan(x[i])) continue;
        if (found.count++ == 0) origin = isfinite(x[i]) ? x[i] : 0;
        sum += x[i] - origin;
        squares += (x[i] - origin) * (x[i] - origin);
        zeros += x[i] == 0;
        if (x[i] < found.of[KILN_LEAST]) found.of[KILN_LEAST] = x[i];
        if (x[i] > found.of[KILN_LARGEST]) found.of[KILN_LARGEST] = x[i];
    }
    double n = (double)found.count;
    found.of[KILN_MEAN] = origin + sum / n;
    found.of[KILN_SD] = sqrt(fmax(squares - sum * sum / n, 0) / (n - 1));
    found.of[KILN_ZEROS] = zeros / n;
    return found;
}

typedef struct comparison {
    double seen, values[2 * KILN_MOST_REPLICATES];
    int count;
    bool of_sample;
} comparison;

static void compare_rows(const kiln_replicates *r, comparison table[KILN_STATISTICS]) {
    kiln_statistics seen = kiln_statistics_of(r->observed, r->size);
    for (int s = 0; s < KILN_STATISTICS; s++)
        table[s] = (comparison){.seen = seen.of[s], .count = r->count, .of_sample = r->sampled};
    for (int number = 0; number < r->count; number++) {
        kiln_statistics own = kiln_statistics_of(kiln_replicate(r, number), r->size);
        for (int s = 0; s < KILN_STATISTICS; s++) table[s].values[number] = own.of[s];
    }
}

/* A replicate of a sample of the rows estimates one of them all in two ways: as it is, which is
 * better if the sample's outcomes are untypical by chance, and by its difference from the sample,
 * which is better if the sample lacks rare rows that the model predicts well. Both are pooled, and
 * a bootstrap of the rows adds the error of sampling them. Extremes have no such estimate. */
static void compare_all(const kiln_replicates *r, comparison table[KILN_STATISTICS]) {
    static const int estimable[] = {KILN_MEAN, KILN_SD, KILN_ZEROS};
    for (int number = 0; number < r->count; number++) {
        double data[KILN_MOST_COMPARED], replicate[KILN_MOST_COMPARED];
        for (int i = 0; i < r->size; i++) {
            int at = kiln_hashed_position((uint64_t)number, i, r->size);
            data[i] = r->observed[at];
            replicate[i] = kiln_replicate(r, number)[at];
        }
        kiln_statistics seen = kiln_statistics_of(data, r->size);
        kiln_statistics own = kiln_statistics_of(replicate, r->size);
        for (int i = 0; i < 3; i++) {
            int s = estimable[i];
            double moved = r->whole.of[s] + own.of[s] - seen.of[s];
            if (s != KILN_MEAN) moved = fmin(fmax(moved, 0), s == KILN_ZEROS ? 1 : INFINITY);
            table[s].values[number] = own.of[s];
            table[s].values[r->count + number] = moved;
            table[s].seen = r->whole.of[s];
            table[s].count = 2 * r->count;
            table[s].of_sample = false;
        }
    }
}

/* Only a statistic that lies beyond every replicate's is marked: one in ten leaves the 90%. */
static void print_row(FILE *out, const char *name, comparison *row) {
    int below = 0, above = 0;
    for (int i = 0; i < row->count; i++) {
        below += row->values[i] < row->seen;
        above += row->values[i] > row->seen;
    }
    kiln_band band = kiln_band_of(0, row->values, row->count, 0.05, 0.95);
    double low = band.low, high = band.high, spread = high - low;
    fprintf(out, "<tr><td>%s%s</td><td%s>%s</td><td>%s to %s</td></tr>\n", name,
            row->of_sample ? " <small>in the sample</small>" : "",
            below == row->count || above == row->count ? " class=\"bad\"" : "",
            kiln_page_number(row->seen, spread).chars, kiln_page_number(low, spread).chars,
            kiln_page_number(high, spread).chars);
}

void kiln_print_statistics(FILE *out, const kiln_replicates *r, bool whole_numbers) {
    static const char *const names[KILN_STATISTICS] = {"mean", "sd", "least", "largest",
                                                       "share of zeros"};
    comparison table[KILN_STATISTICS];
    compare_rows(r, table);
    if (r->whole.count > r->size) compare_all(r, table);
    fputs("<div><table class=\"numbers\"><tr><th></th><th>data</th><th>90% of replicates</th></tr>",
          out);
    for (int s = 0; s < (r->size == 1 ? 1 : whole_numbers ? KILN_STATISTICS : KILN_ZEROS); s++)
        print_row(out, names[s], &table[s]);
    fputs("</table></div>", out);
}
