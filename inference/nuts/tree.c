/* The No-U-Turn sampler of Hoffman and Gelman (2014), with the multinomial choice of a point and
 * the generalised U-turn criterion of Betancourt, "A conceptual introduction to Hamiltonian Monte
 * Carlo" (2017). The trajectory doubles, forwards or backwards, until some part of it turns. */
#include "inference/nuts/tree.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double divergent_error = 1000; /* in energy */

/* An end of the trajectory. */
typedef struct tip {
    double *point, *momentum, *force;
} tip;

/* Consecutive leapfrogs: the sum of their momenta, and the first and last of those. */
typedef struct span {
    double *sum, *first, *last;
} span;

struct kiln_tree {
    kiln_space *space;
    const kiln_metric *metric;
    kiln_rng *rng;
    double *memory, *scratch;
    tip tips[2]; /* backwards and forwards in time */
    span whole;  /* in order of time */
    /* The finished parts of the subtree that is growing, in the order made; the largest first. */
    span parts[KILN_MOST_DEPTH];
    double *candidate; /* that subtree's choice among its points */
    double candidate_energy, start_energy;
    int min_depth;
};

static double *take(double **next, int64_t count) {
    *next += count;
    return *next - count;
}

static span take_span(double **next, int64_t size) {
    double *all = take(next, 3 * size);
    return (span){all, all + size, all + 2 * size};
}

kiln_tree *kiln_tree_create(kiln_space *space, const kiln_metric *metric, kiln_rng *rng,
                            int max_depth) {
    int64_t size = space->size, point = kiln_point_size(space);
    kiln_tree *tree = malloc(sizeof *tree);
    double *next = kiln_doubles(1 + 3 * point + (8 + 3 * (int64_t)max_depth) * size);
    if (!tree || !next) return free(tree), free(next), kiln_fail_memory(), NULL;
    *tree = (kiln_tree){.space = space, .metric = metric, .rng = rng, .memory = next};
    for (tip *each = tree->tips; each < tree->tips + 2; each++) {
        each->point = take(&next, point);
        each->momentum = take(&next, size);
        each->force = take(&next, size);
    }
    tree->candidate = take(&next, point);
    tree->scratch = take(&next, size + 1);
    tree->whole = take_span(&next, size);
    for (int i = 0; i < max_depth; i++) tree->parts[i] = take_span(&next, size);
    return tree;
}

void kiln_tree_destroy(kiln_tree *tree) {
    if (tree) free(tree->memory);
    free(tree);
}

static void copy(double *to, const double *from, int64_t count) {
    memcpy(to, from, (size_t)count * sizeof *to);
}

/* ---- Leapfrogs ---- */

/* Infinite wherever the density or its gradient is not finite. It also aligns the force. */
static double energy_at(kiln_tree *tree, const tip *at) {
    kiln_space *space = tree->space;
    double energy = kiln_space_dot(space, at->momentum, at->momentum) / 2 -
                    kiln_space_once(space, kiln_log_density(space, at->point));
    energy = kiln_space_sum_aligning(space, energy, at->force, tree->scratch);
    return isfinite(energy) ? energy : INFINITY;
}

static void kick(const tip *at, double step, int64_t first, int64_t end) {
#pragma omp simd
    for (int64_t i = first; i < end; i++) at->momentum[i] += step * at->force[i];
}

/* Returns the new energy. */
static double leapfrog(kiln_tree *tree, const tip *at, double step) {
    kiln_space *space = tree->space;
    kick(at, step / 2, 0, space->size);
    kiln_metric_move(tree->metric, space, step, at->momentum, at->point, tree->scratch);
    kiln_space_evaluate(space, at->point);
    kiln_metric_force(tree->metric, space, kiln_gradient(space, at->point), at->force);
    kick(at, step / 2, space->counted, space->size);
    double energy = energy_at(tree, at);
    kick(at, step / 2, 0, space->counted); /* now that their force is the first worker's */
    return energy;
}

static void launch(kiln_tree *tree, const double *point) {
    kiln_space *space = tree->space;
    const tip *at = &tree->tips[0];
    copy(at->point, point, kiln_point_size(space));
    kiln_rng_normals(tree->rng, space, at->momentum);
    kiln_metric_force(tree->metric, space, kiln_gradient(space, point), at->force);
    tree->start_energy = energy_at(tree, at);
}

double kiln_tree_probe(kiln_tree *tree, const double *point, double step) {
    launch(tree, point);
    return tree->start_energy - leapfrog(tree, &tree->tips[0], step);
}

/* ---- U-turns ---- */

static span single(double *momentum) { return (span){momentum, momentum, momentum}; }

static void begin_span(span to, const double *momentum, int64_t size) {
    copy(to.sum, momentum, size);
    copy(to.first, momentum, size);
    copy(to.last, momentum, size);
}

/* Extends `a` by `b` to 2^depth points, and returns whether the result turns: whether one of its
 * ends moves against its sum. On a nearly normal posterior a whole period could slip through that
 * test, so each half is also tested together with the nearest leapfrog of the other. */
static bool join(const kiln_tree *tree, span a, span b, int depth) {
    kiln_space *space = tree->space;
    double d0 = 0, d1 = 0, d2 = 0, d3 = 0, d4 = 0, d5 = 0;
#pragma omp simd reduction(+ : d0, d1, d2, d3, d4, d5)
    for (int64_t i = space->counted; i < space->size; i++) {
        double both = a.sum[i] + b.sum[i], early = a.sum[i] + b.first[i],
               late = a.last[i] + b.sum[i];
        d0 += both * a.first[i];
        d1 += both * b.last[i];
        d2 += early * a.first[i];
        d3 += early * b.first[i];
        d4 += late * a.last[i];
        d5 += late * b.last[i];
    }
#pragma omp simd
    for (int64_t i = 0; i < space->size; i++) {
        a.sum[i] += b.sum[i];
        a.last[i] = b.last[i];
    }
    if (depth < tree->min_depth) return false;
    double dots[] = {d0, d1, d2, d3, d4, d5};
    kiln_space_sum(space, dots, 6);
    for (int i = 0; i < 6; i++)
        if (!(dots[i] > 0)) return true;
    return false;
}

/* ---- Growing ---- */

/* A sum of exp(start_energy - energy), held as `sum` times that of the `lowest` energy. */
typedef struct weight {
    double lowest, sum;
} weight;

/* Returns the new part's share of the total. */
static double add_weight(weight *total, weight part) {
    if (part.lowest < total->lowest) {
        total->sum *= exp(part.lowest - total->lowest);
        total->lowest = part.lowest;
    } else {
        part.sum *= exp(total->lowest - part.lowest);
    }
    total->sum += part.sum;
    return part.sum / total->sum;
}

/* Takes 2^depth leapfrogs from the tip, and returns their weight: 0 if they diverge or turn among
 * themselves. They end as parts[0]. Replacing the candidate with the probability of each point's
 * share so far chooses it in proportion to its weight, with few copies. */
static weight grow(kiln_tree *tree, const tip *at, double step, kiln_transition *made) {
    kiln_space *space = tree->space;
    weight total = {0};
    for (int64_t leaf = 0, parts = 0; leaf < INT64_C(1) << made->depth; leaf++) {
        double energy = leapfrog(tree, at, step), error = energy - tree->start_energy;
        made->leapfrogs++;
        made->divergent = !(error < divergent_error);
        if (made->divergent) return (weight){0};
        made->accept += error > 0 ? exp(-error) : 1;
        if (leaf == 0) total = (weight){energy, 1};
        if (leaf == 0 || kiln_rng_uniform(tree->rng) < add_weight(&total, (weight){energy, 1})) {
            copy(tree->candidate, at->point, kiln_point_size(space));
            tree->candidate_energy = energy;
        }
        if (leaf % 2 == 0) {
            begin_span(tree->parts[parts++], at->momentum, space->size);
            continue;
        }
        /* Each trailing one of the leaf's number is a subtree that it completes. */
        if (join(tree, tree->parts[parts - 1], single(at->momentum), 1)) return (weight){0};
        for (int depth = 2; leaf >> (depth - 1) & 1; depth++, parts--)
            if (join(tree, tree->parts[parts - 2], tree->parts[parts - 1], depth))
                return (weight){0};
    }
    return total;
}

kiln_transition kiln_tree_transition(kiln_tree *tree, double *point, double step, int min_depth,
                                     int max_depth) {
    kiln_space *space = tree->space;
    tree->min_depth = min_depth;
    launch(tree, point);
    copy(tree->tips[1].point, tree->tips[0].point, kiln_point_size(space) + 2 * space->size);
    begin_span(tree->whole, tree->tips[0].momentum, space->size);
    weight total = {tree->start_energy, 1};
    kiln_transition made = {.step = step, .energy = tree->start_energy};
    for (bool turned = false; !turned && made.depth < max_depth; made.depth++) {
        bool forwards = kiln_rng_uniform(tree->rng) < 0.5;
        weight added = grow(tree, &tree->tips[forwards], forwards ? step : -step, &made);
        if (added.sum == 0) break;
        /* The new half wins by its weight over the old half's, which favours a far point. */
        double share = add_weight(&total, added);
        if (kiln_rng_uniform(tree->rng) * (1 - share) < share) {
            copy(point, tree->candidate, kiln_point_size(space));
            made.energy = tree->candidate_energy;
            made.moved = true;
        }
        span whole = tree->whole, reversed = {whole.sum, whole.last, whole.first};
        turned = join(tree, forwards ? whole : reversed, tree->parts[0], made.depth + 1);
    }
    made.accept /= (double)made.leapfrogs;
    kiln_space_align(space, point);
    return made;
}
