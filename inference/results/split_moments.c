/* Accumulating the moments of half chains, and comparing them. */
#include "inference/results/split_moments.h"

#include "base/error.h"
#include "inference/results/convergence.h"

#include <math.h>
#include <stdlib.h>

typedef struct moments {
    double mean, squares;
} moments;

struct kiln_halves {
    int chains;
    int64_t middle, elements;
    moments of[]; /* by chain, half and element */
};

kiln_halves *kiln_halves_create(int chains, int64_t length, int64_t elements) {
    kiln_halves *h = calloc(1, sizeof *h + 2 * (size_t)chains * (size_t)elements * sizeof *h->of);
    if (!h) return kiln_fail_memory(), NULL;
    h->chains = chains;
    h->middle = length / 2;
    h->elements = elements;
    return h;
}

void kiln_halves_destroy(kiln_halves *h) { free(h); }

void kiln_halves_add(kiln_halves *h, int chain, int64_t draw, int64_t count, const int64_t *places,
                     const double *values) {
    bool late = draw >= h->middle;
    moments *half = h->of + (2 * chain + late) * h->elements;
    double share = 1 / (double)(draw + 1 - (late ? h->middle : 0));
    for (int64_t i = 0; i < count; i++) { /* Welford's recurrence */
        moments *own = half + places[i];
        double step = values[i] - own->mean;
        own->mean += share * step;
        own->squares += step * (values[i] - own->mean);
    }
}

void kiln_halves_set(kiln_halves *h, int64_t draw, const double *means, const double *squares) {
    for (int chain = 0; chain < h->chains; chain++) {
        moments *half = h->of + (2 * chain + (draw >= h->middle)) * h->elements;
        for (int64_t i = 0; i < h->elements; i++) half[i] = (moments){*means++, *squares++};
    }
}

/* As an analysis of variance, so that the halves of an interrupted run may differ in length. */
static double r_hat_of(const kiln_halves *h, const int64_t *drawn, int64_t element) {
    double total = 0, groups = 0, mean = 0, within = 0, between = 0;
    for (int half = 0; half < 2 * h->chains; half++) {
        int64_t all = drawn[half / 2], early = all < h->middle ? all : h->middle;
        double count = (double)(half % 2 ? all - early : early);
        if (count == 0) continue;
        const moments *own = h->of + half * h->elements + element;
        double step = own->mean - mean;
        total += count;
        groups++;
        mean += count / total * step;
        between += count * step * (own->mean - mean);
        within += own->squares;
    }
    double ratio = (between / (groups - 1)) / (within / (total - groups));
    return isnan(ratio) ? 0 : sqrt(1 + (ratio - 1) * groups / total);
}

void kiln_halves_r_hats(const kiln_halves *h, const int64_t *drawn, double *r_hats) {
    for (int64_t i = 0; i < h->elements; i++) r_hats[i] = r_hat_of(h, drawn, i);
}

/* Of `a_count` draws and `b_count` others together. */
static moments pooled(moments a, double a_count, moments b, double b_count) {
    double step = b.mean - a.mean, share = b_count / (a_count + b_count);
    return (moments){a.mean + share * step, a.squares + b.squares + a_count * share * step * step};
}

void kiln_halves_summarise(const kiln_halves *h, int64_t drawn, int superchains, double *pairs,
                           double *nested_r_hats) {
    double count = (double)drawn, early = fmin(count, (double)h->middle);
    for (int64_t i = 0; i < h->elements; i++) {
        kiln_nesting nesting = {.size = h->chains / superchains};
        moments all = {0};
        for (int chain = 0; chain < h->chains; chain++) {
            const moments *first = h->of + 2 * h->elements * chain + i;
            moments own = pooled(*first, early, first[h->elements], count - early);
            kiln_nesting_add(&nesting, own.mean, own.squares / (count - 1));
            all = pooled(all, chain * count, own, count);
        }
        pairs[2 * i] = all.mean;
        pairs[2 * i + 1] = sqrt(all.squares / (h->chains * count - 1));
        nested_r_hats[i] = kiln_nested_r_hat(&nesting);
    }
}
