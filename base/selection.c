/* Quickselect and quicksort, on Lomuto's partition without branches. */
#include "base/selection.h"

#include <math.h>

/* Moves those below the bound to the front, and counts them. */
static int64_t partition(double *values, int64_t count, double bound) {
    int64_t below = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = values[i];
        values[i] = values[below];
        values[below] = value;
        below += value < bound;
    }
    return below;
}

static double least(double a, double b) { return a < b ? a : b; }
static double most(double a, double b) { return a > b ? a : b; }

/* The places follow from the count, by a hash, so that no usual pattern gives poor pivots. */
static double median_of_three(const double *values, int64_t count) {
    uint64_t hash = (uint64_t)count * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    int64_t third = count / 3, at = (int64_t)(hash * (uint64_t)third >> 32);
    double a = values[at], b = values[at + third], c = values[at + 2 * third];
    return most(least(a, b), least(most(a, b), c));
}

/* Those from `first` to before `end` are in their places, and no value crosses either bound. */
typedef struct cut {
    int64_t first, end;
} cut;

/* A pivot that is the least has its equals set aside, so that ties take linear time. */
static cut divide(double *values, int64_t count) {
    double pivot = median_of_three(values, count);
    int64_t below = partition(values, count, pivot);
    if (below) return (cut){below, below};
    return (cut){0,
                 pivot == INFINITY ? count : partition(values, count, nextafter(pivot, INFINITY))};
}

enum { FEW = 6 };

static void sort_few(double *values, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        double carried = values[i];
        for (int64_t j = 0; j < i; j++) {
            double held = values[j];
            values[j] = least(carried, held);
            carried = most(held, carried);
        }
        values[i] = carried;
    }
}

double kiln_select_rank(double *values, int64_t count, int64_t rank) {
    while (count > FEW) {
        cut at = divide(values, count);
        if (rank < at.first)
            count = at.first;
        else if (rank >= at.end)
            values += at.end, count -= at.end, rank -= at.end;
        else
            return values[rank];
    }
    sort_few(values, count);
    return values[rank];
}

/* It calls itself for the shorter part, which bounds the depth. */
void kiln_sort_numbers(double *values, int64_t count) {
    while (count > FEW) {
        cut at = divide(values, count);
        if (at.first < count - at.end) {
            kiln_sort_numbers(values, at.first);
            values += at.end, count -= at.end;
        } else {
            kiln_sort_numbers(values + at.end, count - at.end);
            count = at.first;
        }
    }
    sort_few(values, count);
}
