/* Making starts, descending from each, and comparing where they end. */
#include "inference/svi/init/multistart.h"

#include "base/gsl_objects.h"
#include "inference/model/init/feasible.h"
#include "inference/model/init/line_scan.h"
#include "inference/svi/init/lbfgs.h"
#include "inference/svi/init/leads.h"
#include "inference/svi/init/no_mode.h"

#include <gsl/gsl_randist.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The search takes about this many operations, or a second. Its first descent may take more,
 * and so may a posterior that turns out to have several modes. */
static const double total_work = 3e9, rival_work = 6e9, trifling_work = 1e8;
enum { LEAST_EVALUATIONS = 1600, MOST_EVALUATIONS = 12000 }; /* of one descent */
enum { ROUND_STEPS = 12, MOST_DENSE = 256, MOST_RETREATS = 12, SCORED_PAIRS = 8 };
enum { FEW_STARTS = 4, MANY_STARTS = 24, USUAL_STARTS = 96, MOST_STARTS = 400 };
enum { CHEAP_EVALUATIONS = 4000 }; /* beside the steps of a fit that follow */
enum { FIRST_SCAN = 1000 };        /* evaluations */
enum { SURE_HITS = 3, MOST_SWEEPS = 4 };

/* In nats. A later start must beat an earlier one by more than the noise of their losses. */
static const double negligible_gain = 1e-3, same_height = 0.1, clear_gain = 0.5;

typedef struct search {
    kiln_surface *surface;
    kiln_probe *probe;
    int64_t allowance; /* evaluations for one descent */
    int64_t *dense, dense_count;
    double *noise, *scratch;
    double wildest;      /* the highest loss at which a descent may start */
    kiln_candidate pole; /* the best of those that ended at one */
    double lowest;
    double led;         /* the loss of the latest best whose leads were followed */
    int descents, hits; /* finite ones, and those that reached the lowest value */
    int last_news;      /* the count of descents when one last found a new mode */
} search;

void kiln_findings_free(kiln_findings *found) {
    kiln_candidate_free(&found->best);
    kiln_modes_free(&found->modes);
}

/* ---- Scoring ---- */

/* Every call has the same draws, in mirrored pairs, less their own squares as a control. */
static double mean_loss(kiln_surface *surface, const double *point, const kiln_scaling *scaling,
                        double shrinkage, gsl_rng *random, double *noise) {
    int64_t size = surface->probe->size;
    double *offset = noise + surface->size, total = 0;
    gsl_rng_set(random, 1);
    for (int pair = 0; pair < SCORED_PAIRS && isfinite(total); pair++) {
        for (int64_t i = 0; i < size; i++) {
            noise[i] = gsl_ran_gaussian_ziggurat(random, 1);
            total -= pow(shrinkage, 2) * (noise[i] * noise[i] - 1);
        }
        kiln_scaling_apply(scaling, noise, offset);
        for (int sign = -1; sign <= 1; sign += 2) {
            for (int64_t i = 0; i < size; i++)
                surface->point[i] = point[i] + sign * shrinkage * offset[i];
            total += kiln_probe_at(surface->probe, surface->point, surface->slope);
        }
    }
    return total / (2 * SCORED_PAIRS) - kiln_scaling_log_det(scaling, size) -
           (double)size * log(shrinkage);
}

double kiln_search_score(kiln_surface *surface, const double *point, const kiln_scaling *scaling,
                         double *shrinkage) {
    gsl_rng *random = kiln_gsl_rng(gsl_rng_mt19937);
    double *noise = kiln_doubles(2 * surface->size), best = INFINITY;
    *shrinkage = 1;
    for (int halvings = 0; halvings < MOST_RETREATS && !kiln_failed(); halvings++) {
        double loss = mean_loss(surface, point, scaling, ldexp(1, -halvings), random, noise);
        if (isfinite(best) && !(loss < best)) break;
        if (isfinite(loss)) best = loss, *shrinkage = ldexp(1, -halvings);
    }
    gsl_rng_free(random);
    free(noise);
    return best;
}

/* ---- Starts ---- */

/* In turn: the origin; a draw from the prior; Stan's, within 2 of zero; and a leap from the best so
 * far, which parts the components of a mixture that lie together, however the data is scaled.
 * Stan's gives way to values near one or zero, where the support allows those. */
static void propose(search *s, int number, const kiln_candidate *best, double *point) {
    const kiln_surface *surface = s->surface;
    int64_t size = s->probe->size;
    bool leaps = number % 3 == 0 && number > 0 && isfinite(best->loss);
    for (int64_t i = 0; i < size; i++) {
        point[i] = number > 0 ? gsl_ran_flat(surface->random, -2, 2) : 0;
        s->noise[i] = gsl_ran_gaussian_ziggurat(surface->random, 2);
    }
    if (number % 3 == 1) kiln_propose(&s->probe->layout, KILN_PRIOR_DRAW, number, 1, point);
    if (number % 6 == 2) kiln_propose(&s->probe->layout, KILN_NEAR_ONE, number, 1, point);
    if (number % 12 == 11) kiln_propose(&s->probe->layout, KILN_NEAR_ZERO, number, 1, point);
    if (leaps) kiln_scaling_apply(&best->scaling, s->noise, s->scratch);
    for (int64_t i = 0; i < size; i++) {
        if (leaps) point[i] = best->point[i] + s->scratch[i];
        if (!surface->movable[i] || !isfinite(point[i])) point[i] = surface->origin[i];
    }
}

/* Draws a start towards the origin until its loss is finite and not astronomical. From there a
 * descent would gain a constant factor in each step, and need hundreds. */
static bool make_tame(search *s, double *point) {
    const double *origin = s->surface->origin;
    for (int retreats = 0; retreats < MOST_RETREATS; retreats++) {
        bool at_origin = memcmp(point, origin, (size_t)s->probe->size * sizeof *point) == 0;
        double loss = kiln_probe_at(s->probe, point, s->scratch);
        if (at_origin) s->wildest = fmax(s->wildest, isfinite(loss) ? 100 * loss : 0);
        if (at_origin || loss < s->wildest) return isfinite(loss);
        for (int64_t i = 0; i < s->probe->size; i++)
            point[i] = origin[i] + (point[i] - origin[i]) / 4;
    }
    return false;
}

/* Sets each smoothed latent's spread to that share of its unit. */
static void set_spreads(const search *s, const kiln_scaling *scaling, double share, double *point) {
    for (int64_t i = 0; i < s->surface->smoothed_count; i++)
        point[s->probe->size + i] = log(share * scaling->units[s->surface->smoothed[i]]);
}

static void size_up(search *s, kiln_candidate *own) {
    set_spreads(s, &own->scaling, 0, own->point);
    kiln_scaling_equilibrate(&own->scaling, s->surface, own->point);
    set_spreads(s, &own->scaling, 0.5, own->point);
    if (s->surface->smoothed_count) kiln_scaling_equilibrate(&own->scaling, s->surface, own->point);
}

/* The origin is often a saddle, at which all of a mixture's components are alike. */
static void break_symmetry(search *s, kiln_candidate *own) {
    for (int64_t i = 0; i < s->probe->size; i++)
        if (s->surface->movable[i])
            own->point[i] += gsl_ran_flat(s->surface->random, -0.5, 0.5) * own->scaling.units[i];
}

/* ---- A descent ---- */

/* A spread's optimum is about its unit, so one that lags far behind can catch up at once. */
static void catch_up(search *s, kiln_candidate *own) {
    size_t bytes = (size_t)s->surface->size * sizeof *own->point;
    memcpy(s->noise, own->point, bytes);
    set_spreads(s, &own->scaling, 1, s->noise);
    double value = kiln_surface_at(s->surface, s->noise, s->scratch);
    if (!(value < own->value)) return;
    memcpy(own->point, s->noise, bytes);
    own->value = value;
}

static void measure(search *s, kiln_candidate *own) {
    kiln_scaling_equilibrate(&own->scaling, s->surface, own->point);
    if (s->surface->smoothed_count) catch_up(s, own);
    if (!kiln_failed() && kiln_scaling_join(&own->scaling, s->dense, s->dense_count) == KILN_OK)
        kiln_scaling_measure(&own->scaling, s->surface, own->point, 1, KILN_USUAL_REACH);
}

/* The curvature changes by orders of magnitude on the way, so it is measured anew in each round. */
static void descend(search *s, kiln_candidate *own) {
    int64_t end = s->probe->evaluations + s->allowance;
    int64_t round = (ROUND_STEPS + s->dense_count) * kiln_surface_cost(s->surface);
    do {
        int64_t last = s->probe->evaluations + round;
        double before = own->value;
        own->value = kiln_descend(s->surface, &own->scaling, own->point, last < end ? last : end);
        if (!isfinite(own->value)) return;
        own->converged =
            before - own->value < negligible_gain + s->probe->rounding * fabs(before) &&
            isfinite(before);
        if (!own->converged) measure(s, own);
        round += round / 4;
    } while (!own->converged && s->probe->evaluations < end && !kiln_failed());
    if (own->converged)
        kiln_scaling_measure(&own->scaling, s->surface, own->point, 2, KILN_USUAL_REACH);
}

/* ---- Comparing ---- */

static void swap(kiln_candidate *a, kiln_candidate *b) {
    kiln_candidate kept = *a;
    *a = *b;
    *b = kept;
}

/* Leaves the worse of the two in `own`. */
static void compare(search *s, kiln_candidate *own, kiln_findings *found) {
    double shrinkage = 1;
    own->loss = kiln_search_score(s->surface, own->point, &own->scaling, &shrinkage);
    /* Rounding hides how narrow a pole is, so that it would seem to hold all the mass. */
    int64_t pole = isfinite(own->value) ? kiln_find_pole(s->surface, own) : -1;
    if (pole >= 0) {
        found->pole = pole;
        if (own->loss < s->pole.loss) swap(own, &s->pole);
    }
    if (pole >= 0 || !isfinite(own->loss)) return;
    if (own->converged && kiln_modes_add(&found->modes, s->surface, own, &found->best))
        s->last_news = s->descents;
    if (own->loss < found->best.loss - (found->best.converged ? clear_gain : 0))
        swap(own, &found->best);
}

static void count_descent(search *s, double value) {
    s->descents++;
    double tolerance = same_height + s->probe->rounding * fabs(value);
    if (value < s->lowest - tolerance) s->hits = 0;
    s->hits += value < s->lowest + tolerance;
    s->lowest = fmin(s->lowest, value);
}

/* Number -1 is the origin as it is, which any descent has to beat. A `given` point replaces the
 * proposal. */
static void try_start(search *s, int number, const double *given, kiln_findings *found) {
    kiln_candidate own = {.point = kiln_doubles(s->surface->size), .value = INFINITY};
    if (kiln_scaling_init(&own.scaling, s->surface->size) == KILN_OK) {
        if (given)
            memcpy(own.point, given, (size_t)s->probe->size * sizeof *given);
        else
            propose(s, number, &found->best, own.point);
        if (make_tame(s, own.point)) {
            size_up(s, &own);
            if (number == 0) break_symmetry(s, &own);
            if (number >= 0) descend(s, &own);
            if (isfinite(own.value)) count_descent(s, own.value);
            compare(s, &own, found);
        }
    }
    kiln_candidate_free(&own);
}

static double log_density(void *probe, const double *point) {
    return -kiln_probe_at(probe, point, NULL);
}

/* Starts may all agree because they all lie on one plateau. */
static void leave_plateaus(search *s, kiln_findings *found) {
    int64_t size = s->probe->size;
    kiln_line_scan sweep = {&s->probe->layout, s->surface->movable, .size = size,
                            .log_density = log_density, .context = s->probe};
    double *point = kiln_doubles(size), before = INFINITY;
    for (int i = 0; point && i < MOST_SWEEPS && found->best.loss < before - clear_gain; i++) {
        before = found->best.loss;
        memcpy(point, found->best.point, (size_t)size * sizeof *point);
        if (kiln_line_scan_from(&sweep, point, s->scratch)) try_start(s, MOST_STARTS, point, found);
    }
    free(point);
}

static bool can_afford(const search *s, double work) {
    return (double)s->probe->evaluations * s->probe->work < work;
}

/* A better mode has leads of its own. Lines with many bumps get a closer look. */
static void follow_leads(search *s, kiln_findings *found) {
    int64_t size = s->probe->size;
    KILN_SCOPED double *leads = kiln_doubles(KILN_MOST_LEADS * size);
    for (int i = 0; leads && i < MOST_SWEEPS && found->best.loss < s->led - clear_gain; i++) {
        s->led = found->best.loss;
        double evaluations = fmin(trifling_work / s->probe->work, FIRST_SCAN);
        int count = kiln_find_leads(s->surface, found->best.point, evaluations, leads);
        if (count > KILN_MOST_LEADS / 2)
            count = kiln_find_leads(s->surface, found->best.point,
                                    4 * trifling_work / s->probe->work, leads);
        for (int k = 0; k < count && (k == 0 || can_afford(s, rival_work)); k++)
            try_start(s, MOST_STARTS, leads + k * size, found);
    }
}

static int count_rivals(const kiln_findings *found) {
    int count = -1;
    for (int i = 0; i < found->modes.count; i++)
        count += found->modes.items[i].loss < found->best.loss + KILN_NEGLIGIBLE_MASS;
    return count;
}

/* A posterior that has two modes often has more. Starts go on from that `number` until the latest
 * three quarters of them have found none. */
static void look_for_rivals(search *s, int number, kiln_findings *found) {
    follow_leads(s, found);
    if (count_rivals(found) < 1) return;
    for (; number < MOST_STARTS && can_afford(s, rival_work) && !kiln_failed(); number++) {
        if (s->descents >= 2 * USUAL_STARTS && s->descents >= 4 * s->last_news) break;
        try_start(s, number, NULL, found);
    }
    follow_leads(s, found);
}

/* Descents from ordinary starts may all end at a local mode of a density that has a pole. */
static void look_for_pole(search *s, kiln_findings *found) {
    const kiln_surface *surface = s->surface;
    KILN_SCOPED double *point = kiln_doubles(s->probe->size);
    if (!point) return;
    memcpy(point, surface->origin, (size_t)s->probe->size * sizeof *point);
    kiln_propose(&s->probe->layout, KILN_COLLAPSED, 0, 1, point);
    try_start(s, MOST_STARTS, point, found);
}

/* Where there are several optima, more starts may find more. */
static bool is_sure(const search *s) {
    double work = (double)s->probe->evaluations * s->probe->work;
    bool cheap = work < trifling_work || s->probe->evaluations < CHEAP_EVALUATIONS;
    if (s->hits == s->descents) return s->descents >= (cheap ? 2 * MANY_STARTS : FEW_STARTS);
    return s->descents >= MANY_STARTS && s->hits >= SURE_HITS && work > total_work / 4;
}

/* The global coordinates, unless measuring their block would take much of a descent. */
static void choose_block(search *s) {
    for (int64_t i = 0; i < s->probe->size; i++)
        if (s->surface->global[i]) s->dense[s->dense_count++] = i;
    if (s->dense_count > MOST_DENSE ||
        8 * s->dense_count * kiln_surface_cost(s->surface) > s->allowance)
        s->dense_count = 0;
}

/* In evaluations. */
static double budget_of(const kiln_probe *probe) { return total_work / probe->work; }

/* End it even after a failure. */
static search begin_search(kiln_surface *surface) {
    kiln_probe *probe = surface->probe;
    double budget = budget_of(probe);
    search s = {.surface = surface,
                .probe = probe,
                .allowance = (int64_t)fmin(fmax(budget, LEAST_EVALUATIONS), MOST_EVALUATIONS),
                .dense = kiln_calloc((size_t)probe->size + 1, sizeof *s.dense),
                .noise = kiln_doubles(surface->size),
                .scratch = kiln_doubles(surface->size),
                .wildest = 1e12,
                .pole.loss = INFINITY,
                .lowest = INFINITY,
                .led = INFINITY};
    if (s.dense) choose_block(&s);
    return s;
}

static kiln_status end_search(search *s) {
    kiln_candidate_free(&s->pole);
    free(s->dense);
    free(s->noise);
    free(s->scratch);
    return kiln_status_now();
}

kiln_status kiln_search(kiln_surface *surface, kiln_findings *found) {
    kiln_probe *probe = surface->probe;
    double budget = budget_of(probe);
    *found = (kiln_findings){.best = {.value = INFINITY, .loss = INFINITY},
                             .pole = -1,
                             .ample = budget > MOST_EVALUATIONS};
    search s = begin_search(surface);
    if (!kiln_failed() && !isfinite(kiln_probe_at(probe, surface->origin, NULL)))
        kiln_find_support(&probe->layout, probe->job.first.labelled, surface->movable,
                          surface->origin);
    int starts = memchr(surface->movable, true, (size_t)probe->size) ? USUAL_STARTS : 1;
    int number = -1;
    for (; number < starts && !is_sure(&s) && !kiln_failed(); number++) {
        if ((double)probe->evaluations > (s.descents ? budget : fmax(budget, LEAST_EVALUATIONS)))
            break;
        try_start(&s, number, NULL, found);
    }
    if (!kiln_failed()) leave_plateaus(&s, found);
    if (budget > LEAST_EVALUATIONS && found->best.converged && !kiln_failed())
        look_for_rivals(&s, number, found);
    if (surface->has_hierarchy_of_points && found->pole < 0 && !kiln_failed())
        look_for_pole(&s, found);
    if (isfinite(s.pole.loss) && !found->best.converged) swap(&s.pole, &found->best);
    found->rivals = kiln_keep_rivals(&found->modes, surface, &found->best);
    return end_search(&s);
}

kiln_status kiln_search_finish(kiln_surface *surface, kiln_candidate *candidate) {
    search s = begin_search(surface);
    if (!candidate->converged && !kiln_failed()) descend(&s, candidate);
    return end_search(&s);
}
