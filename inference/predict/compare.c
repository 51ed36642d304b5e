/* Comparing models by the rows of their loo.csv. */
#include "base/float_environment.h"
#include "base/number.h"
#include "inference/predict/stacking.h"
#include "inference/results/folder/manifest.h"
#include "io/data/data.h"

#include <inttypes.h>
#include <kiln/query.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const double largest_sound_k = 0.7;

/* One folder's loo.csv. */
typedef struct scores {
    const char *folder;
    kiln_data *table;
    int64_t rows;
    kiln_coding names;
    const double *elpd, *p, *k;
    const double *observed; /* NULL in a file of Kiln 0.1.0 */
    double total;
} scores;

static const double *column_of(const scores *of, const char *name) {
    const kiln_data_array *array = kiln_failed() ? NULL : kiln_data_find(of->table, name);
    kiln_source numbers = {0};
    if (array && kiln_data_numbers(array, &numbers) == KILN_OK &&
        (numbers.dtype != KILN_F64 || kiln_shape_count(kiln_data_shape(array)) != of->rows))
        kiln_fail("%s/" KILN_LOO_FILE " is not a table", of->folder);
    return numbers.values;
}

static double sum_of(const double *x, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += x[i];
    return sum;
}

static kiln_status read_scores(scores *of, kiln_warnings *warnings) {
    if (!of->folder) return kiln_fail("kiln_compare needs folders, not NULL");
    kiln_folder_recover(of->folder);
    kiln_path path = kiln_path_in(of->folder, KILN_LOO_FILE);
    if (access(path.chars, F_OK) != 0)
        return kiln_fail("there is no %s; write it with loo --fit %s --out %s", path.chars,
                         of->folder, of->folder);
    if (!(of->table = kiln_data_read(path.chars))) return KILN_FAILED;
    kiln_data_rows(of->table, &of->rows);
    of->elpd = column_of(of, "elpd_loo");
    of->p = column_of(of, "p_loo");
    of->k = column_of(of, "pareto_k");
    if (kiln_data_has(of->table, "observed")) of->observed = column_of(of, "observed");
    if (kiln_failed()) return KILN_FAILED;
    if (of->rows == 0) return kiln_fail("%s has no observations", path.chars);
    int64_t unsound = 0;
    for (int64_t i = 0; i < of->rows; i++) {
        if (!(of->elpd[i] < INFINITY))
            return kiln_fail("%s is not a log density",
                             kiln_data_locate(kiln_data_find(of->table, "elpd_loo"), i).chars);
        unsound += of->k[i] > largest_sound_k;
    }
    of->total = sum_of(of->elpd, of->rows);
    if (unsound == 0) return KILN_OK;
    return kiln_warn(warnings,
                     "Pareto k is above %.1f for %" PRId64 " of the %" PRId64
                     " observations in %s, so its elpd_loo is unreliable and likely too high",
                     largest_sound_k, unsound, of->rows, of->folder);
}

/* ---- The same observations ---- */

/* Sorting the names takes as long as all else, so it waits until they are needed. */
static const char *name_at(scores *of, int64_t row) {
    const kiln_data_array *array = of->names.levels ? NULL : kiln_data_find(of->table, "name");
    if (array && kiln_shape_count(kiln_data_shape(array)) == of->rows)
        kiln_data_labels(array, true, &of->names);
    return of->names.levels ? of->names.labels[((const int32_t *)of->names.codes.values)[row]] : "";
}

/* The models may name their sites differently, and one may have had its data in float32. */
static kiln_status check_alike(scores *a, scores *b, kiln_warnings *warnings) {
#define DIFFERENT "%s and %s are fits of different observations, and cannot be compared: "
    if (a->rows != b->rows)
        return kiln_fail(DIFFERENT "one has %" PRId64 " and the other %" PRId64, a->folder,
                         b->folder, a->rows, b->rows);
    bool unchecked = false;
    for (int64_t i = 0; i < a->rows && !kiln_failed(); i++) {
        double x = a->observed ? a->observed[i] : NAN, y = b->observed ? b->observed[i] : NAN;
        if (isnan(x) || isnan(y)) {
            unchecked = true;
            if (strcmp(name_at(a, i), name_at(b, i)) != 0)
                kiln_fail(DIFFERENT "one has %s where the other has %s", a->folder, b->folder,
                          name_at(a, i), name_at(b, i));
        } else if (x != y && !(fabs(x - y) <= 1e-6 * fmin(fabs(x), fabs(y)) + 1e-12)) {
            kiln_fail(DIFFERENT "%s is %s in one, and %s is %s in the other", a->folder, b->folder,
                      name_at(a, i), kiln_number_exact(x).chars, name_at(b, i),
                      kiln_number_exact(y).chars);
        }
    }
    if (kiln_failed() || !unchecked) return kiln_status_now();
    return kiln_warn(warnings,
                     "%s and %s are taken to score the same observations by their names alone, "
                     "since a " KILN_LOO_FILE " lacks their values%s",
                     a->folder, b->folder,
                     a->observed && b->observed ? "" : "; running loo again adds them");
}

/* ---- The table ---- */

/* Of the sum of x - y, with y 0 if it is NULL. */
static double standard_error(const double *x, const double *y, int64_t count) {
    double mean = (sum_of(x, count) - (y ? sum_of(y, count) : 0)) / (double)count, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        double off = x[i] - (y ? y[i] : 0) - mean;
        squares += off * off;
    }
    return sqrt(squares);
}

static void tabulate(const scores *all, int count, kiln_values *result) {
    enum { RANK, ELPD, SE, P, DIFFERENCE, DSE, WEIGHT, COLUMNS };
    static const char *const names[] = {"rank",      "elpd_loo", "se",    "p_loo",
                                        "elpd_diff", "dse",      "weight"};
    double *columns[COLUMNS];
    for (int c = 0; c < COLUMNS; c++)
        if (!(columns[c] = kiln_values_add(result, names[c], (kiln_shape){1, {count}}))) return;
    KILN_SCOPED const double **densities =
        (const double **)kiln_calloc((size_t)count, sizeof *densities);
    if (!densities) return (void)kiln_fail_memory();
    const scores *best = all;
    for (int m = 0; m < count; m++)
        if (all[m].total > best->total) best = &all[m];
    for (int m = 0; m < count; m++) {
        const scores *own = &all[m];
        for (int other = 0; other < count; other++)
            columns[RANK][m] +=
                all[other].total > own->total || (all[other].total == own->total && other < m);
        columns[ELPD][m] = own->total;
        columns[SE][m] = standard_error(own->elpd, NULL, own->rows);
        columns[P][m] = sum_of(own->p, own->rows);
        columns[DIFFERENCE][m] = own == best ? 0 : best->total - own->total;
        columns[DSE][m] = own == best ? 0 : standard_error(best->elpd, own->elpd, own->rows);
        densities[m] = own->elpd;
    }
    kiln_stacking_weights(densities, count, all->rows, columns[WEIGHT]);
}

kiln_values *kiln_compare(const char *const *folders, int count) {
    KILN_DEFAULT_FENV;
    kiln_error_clear();
    if (!folders || count < 2) return kiln_fail("kiln_compare needs two folders or more"), NULL;
    kiln_values *result = kiln_values_create();
    scores *all = calloc((size_t)count, sizeof *all);
    if (!result || !all) return free(all), kiln_fail_memory(), kiln_values_unless_failed(result);
    for (int m = 0; m < count && !kiln_failed(); m++) {
        all[m].folder = folders[m];
        read_scores(&all[m], &result->warnings);
        for (int other = 0; other < m && !kiln_failed(); other++)
            check_alike(&all[other], &all[m], &result->warnings);
    }
    if (!kiln_failed()) tabulate(all, count, result);
    for (int m = 0; m < count; m++) kiln_data_destroy(all[m].table);
    free(all);
    return kiln_values_unless_failed(result);
}
