/* Censoring replicates as the data was. A row that was seen to end has no bound, though it too
 * would have been censored had it lasted. Its bound is unknown but for lying beyond its value, and
 * is drawn from the Kaplan-Meier estimate of the bounds' distribution. */
#include "output/replicates.h"

#include <math.h>
#include <stdlib.h>

typedef struct row {
    double time;
    bool censored;
    int position;
} row;

static int by_time(const void *left, const void *right) {
    const row *a = left, *b = right;
    if (a->time != b->time) return a->time < b->time ? -1 : 1;
    return a->censored != b->censored ? a->censored - b->censored : a->position - b->position;
}

/* Efron's rule: a row that ended hands its share equally to all later ones. */
static double draw_bound(const row *rows, int count, int at, uint64_t seed) {
    while (!rows[at].censored) {
        if (at == count - 1) return INFINITY;
        at += 1 + kiln_hashed_position(seed, at, count - 1 - at);
    }
    return rows[at].time;
}

void kiln_replicates_censor(kiln_replicates *made, const double *bounds, double sign) {
    row rows[KILN_MOST_COMPARED];
    int count = 0;
    for (int i = 0; i < made->size; i++) {
        double time = sign * made->observed[i], bound = sign * bounds[i];
        if (!isfinite(time)) continue;
        /* Bounds that do not follow from the outcomes are the true ones. */
        if (bound > time && bound < INFINITY) return;
        rows[count++] = (row){time, bound <= time, i};
    }
    qsort(rows, (size_t)count, sizeof *rows, by_time);
    for (int number = 0; number < made->count; number++)
        for (int at = 0; at < count; at++) {
            double *value = &kiln_replicate(made, number)[rows[at].position];
            double bound = draw_bound(rows, count, at, (uint64_t)number * KILN_MOST_COMPARED + at);
            if (!rows[at].censored && sign * *value > bound) *value = sign * bound;
        }
}
