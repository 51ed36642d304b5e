/* Bases for smooth effects: B-splines, as R's splines::bs makes them, and Fourier series. */
#include "ppl/formulas/variables.h"

#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>

enum { MOST_DEGREE = 5, MOST_KNOTS = KILN_MOST_BASIS_COLUMNS + MOST_DEGREE + 2 };

static int whole_number(kiln_run *run, const kiln_syntax *node, int low, int high) {
    double number = kiln_expression_constant(run, node);
    if (number >= low && number <= high && number == floor(number)) return (int)number;
    kiln_syntax_fail(node, "this must be a whole number from %d to %d", low, high);
    return low;
}

static const char **add_suffixes(kiln_covariate *basis, int count) {
    const char **suffixes = (const char **)kiln_graph_alloc((size_t)count * sizeof *suffixes);
    basis->count = count;
    basis->suffixes = suffixes;
    return suffixes;
}

/* ---- B-splines ---- */

/* Puts the boundary at both ends of `knots`, and unless they are stated, the quantiles of the
 * values within it between. A boundary that is infinite becomes x's extreme. */
static void place_knots(kiln_tensor x, double *knots, int count, bool stated) {
    double low = knots[0], high = knots[count - 1];
    size_t rows = (size_t)kiln_size(x, 0), present = 0;
    KILN_SCOPED double *values = kiln_elements_of(x, (kiln_point){0});
    for (size_t i = 0; values && i < rows; i++)
        if (isfinite(values[i]) && values[i] >= low && values[i] <= high)
            values[present++] = values[i];
    for (int i = 0; present && i < count; i += stated ? count - 1 : 1) {
        double rank = (double)(present - 1) * i / (count - 1), part = rank - floor(rank);
        knots[i] = gsl_stats_select(values, 1, present, (size_t)rank);
        if (part > 0)
            knots[i] += part * (gsl_stats_select(values, 1, present, (size_t)rank + 1) - knots[i]);
    }
    if (isfinite(low)) knots[0] = low, knots[count - 1] = high;
}

static void freeze_knots(kiln_run *run, const char *label, kiln_tensor x, double *knots, int count,
                         bool stated) {
    const char *name = kiln_graph_format("%s.knots", label);
    kiln_tensor kept = kiln_frozen_before(run, name);
    if (!kiln_given(kept)) {
        place_knots(x, knots, count, stated);
        kiln_frozen(name, kiln_cast(kiln_vector_of(count, knots), KILN_WIDE));
    } else if (kiln_shape_count(kiln_shape_of(kept)) == count) {
        kiln_evaluate(1, &kept, &knots, (kiln_point){0});
    }
}

/* The Cox-de Boor recursion, for all columns at once: `splines[j]` holds, for each column, the
 * spline of the degree so far that begins j knots after the column's own. The outermost intervals
 * between the boundary knots `first` and `last` are open, which continues their polynomials. */
static kiln_tensor splines_at(kiln_tensor x, const double *knots, int columns, int degree,
                              double first, double last) {
    double low[KILN_MOST_BASIS_COLUMNS], high[KILN_MOST_BASIS_COLUMNS];
    kiln_tensor splines[MOST_DEGREE + 1];
    for (int j = 0; j <= degree; j++) {
        for (int i = 0; i < columns; i++) {
            const double *t = knots + i + j;
            bool empty = t[0] == t[1] || t[0] < first || t[1] > last;
            low[i] = empty ? INFINITY : t[0] == first ? -INFINITY : t[0];
            high[i] = t[1] == last ? INFINITY : t[1];
        }
        splines[j] = kiln_and(kiln_ge(x, kiln_vector_of(columns, low)),
                              kiln_lt(x, kiln_vector_of(columns, high)));
    }
    for (int k = 1; k <= degree; k++) {
        kiln_tensor rises[MOST_DEGREE + 1];
        for (int j = 0; j <= degree - k + 1; j++) {
            for (int i = 0; i < columns; i++) {
                double width = knots[i + j + k] - knots[i + j];
                high[i] = width > 0 ? 1 / width : 0;
            }
            rises[j] = kiln_mul(kiln_sub(x, kiln_vector_of(columns, knots + j)),
                                kiln_vector_of(columns, high));
        }
        for (int j = 0; j <= degree - k; j++)
            splines[j] = kiln_add(kiln_mul(rises[j], splines[j]),
                                  kiln_mul(kiln_sub(1, rises[j + 1]), splines[j + 1]));
    }
    return splines[0];
}

/* Returns how many there are. */
static int read_knots(kiln_run *run, const kiln_syntax *list, double *knots, int most) {
    bool several = kiln_syntax_calls(list, "c");
    int count = 0;
    for (const kiln_syntax *each = several ? list->left : list; each && !kiln_failed();
         each = several ? each->next : NULL) {
        if (count == most) return kiln_syntax_fail(each, "there are over %d knots", most), count;
        knots[count++] = kiln_expression_constant(run, each);
    }
    return count;
}

bool kiln_spline_basis(kiln_run *run, const kiln_syntax *call, kiln_covariate *into) {
    const kiln_syntax *given[5];
    if (!kiln_syntax_arguments(
            call, (const char *[]){"x", "df", "knots", "degree", "Boundary.knots", NULL}, 1, given))
        return false;
    if (given[1] && given[2]) return kiln_syntax_fail(given[2], "give df or knots, not both");
    kiln_tensor x = kiln_expression_rows(run, given[0]);
    int degree = given[3] ? whole_number(run, given[3], 1, MOST_DEGREE) : 3, columns = degree;
    double knots[MOST_KNOTS] = {0}, *distinct = knots + degree;
    if (given[1]) columns = whole_number(run, given[1], degree, KILN_MOST_BASIS_COLUMNS);
    if (given[2])
        columns += read_knots(run, given[2], distinct + 1, KILN_MOST_BASIS_COLUMNS - degree);
    int count = columns - degree + 2;
    double boundary[2] = {-INFINITY, INFINITY};
    if (given[4] && (read_knots(run, given[4], boundary, 2) < 2 || boundary[0] >= boundary[1]))
        kiln_syntax_fail(given[4], "give the lower boundary and then the upper, as in c(0, 24)");
    distinct[0] = boundary[0], distinct[count - 1] = boundary[1];
    if (!kiln_failed()) freeze_knots(run, into->label, x, distinct, count, given[2] != NULL);
    double first = distinct[0], last = distinct[count - 1];
    if (first == last || !isfinite(first))
        return kiln_syntax_blame(call) &&
               kiln_syntax_fail(call, "splines need at least two different values");
    for (int i = 0; i < degree; i++) knots[i] = first, distinct[count + i] = last;
    gsl_sort(knots, 1, (size_t)count + 2 * (size_t)degree);
    /* R leaves out the first spline, and with it the lowest knot. */
    into->numbers = splines_at(kiln_unsqueeze(x, 1), knots + 1, columns, degree, first, last);
    if (columns == 1) into->numbers = kiln_squeeze(into->numbers, 1);
    const char **suffixes = add_suffixes(into, columns);
    for (int i = 0; suffixes && i < columns; i++)
        suffixes[i] = columns > 1 ? kiln_graph_format("%d", i + 1) : "";
    return kiln_syntax_blame(call);
}

/* ---- Fourier series ---- */

bool kiln_fourier_basis(kiln_run *run, const kiln_syntax *call, kiln_covariate *into) {
    const kiln_syntax *given[3];
    if (!kiln_syntax_arguments(call, (const char *[]){"x", "period", "k", NULL}, 2, given))
        return false;
    kiln_tensor x = kiln_expression_rows(run, given[0]);
    double period = kiln_expression_constant(run, given[1]);
    if (period <= 0) return kiln_syntax_fail(given[1], "the period must be positive");
    int columns = 2 * (given[2] ? whole_number(run, given[2], 1, KILN_MOST_BASIS_COLUMNS / 2) : 1);
    double frequencies[KILN_MOST_BASIS_COLUMNS], phases[KILN_MOST_BASIS_COLUMNS];
    const char **suffixes = add_suffixes(into, columns);
    if (!suffixes || kiln_failed()) return false;
    for (int i = 0; i < columns; i++) {
        int harmonic = i / 2 + 1;
        frequencies[i] = 2 * M_PI * harmonic / period;
        phases[i] = i % 2 * M_PI_2;
        suffixes[i] = kiln_graph_format("%s%d", i % 2 ? "cos" : "sin", harmonic);
    }
    kiln_tensor angles = kiln_mul(kiln_unsqueeze(x, 1), kiln_vector_of(columns, frequencies));
    into->numbers = kiln_sin(kiln_add(angles, kiln_vector_of(columns, phases)));
    return kiln_syntax_blame(call);
}
