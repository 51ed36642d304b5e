/* Descending on the violation of a density's domain, from several starts. */
#include "inference/model/init/feasible.h"

#include "base/gsl_objects.h"
#include "inference/runtime/particles.h"
#include "tensor/domain.h"

#include <gsl/gsl_randist.h>
#include <math.h>
#include <string.h>

/* Bad data makes every start fail, so a large model gets few before its error. */
enum { MOST_STARTS = 32, FEW_STARTS = 2, LARGE_MODEL = 1 << 17 };
enum { MOST_STEPS = 200, MOST_HALVINGS = 60 };
static const double least_gain = 1e-3, first_radius = 0.1;
/* The step at which a linear violation would vanish is lengthened, to end inside the support. */
static const double overshoot = 2.6;

typedef struct finder {
    const kiln_latent_layout *layout;
    const bool *movable;
    kiln_tensor density, violation, *gradients;
    kiln_binding *bindings; /* to `trial` */
    double **slopes;        /* into `slope` */
    double *point, *trial, *slope;
} finder;

static void evaluate(const finder *f, int count, const kiln_tensor *tensors, double *const *into) {
    kiln_point at = {f->layout->options->seed, f->layout->step, f->bindings, f->layout->count};
    if (!kiln_failed()) kiln_evaluate(count, tensors, into, at);
}

/* At `length` down the slope from the point. */
static double value_at(const finder *f, kiln_tensor scalar, double length) {
    for (int64_t i = 0; i < f->layout->size; i++) f->trial[i] = f->point[i] - length * f->slope[i];
    double value = NAN, *into = &value;
    evaluate(f, 1, &scalar, &into);
    return value;
}

/* Polyak's step, halved for as long as that does no worse: an exponential overshoots by far. */
static bool take_step(const finder *f) {
    double before = value_at(f, f->violation, 0), squares = 0;
    if (!(before > 0)) return false;
    evaluate(f, f->layout->count, f->gradients, f->slopes);
    for (int64_t i = 0; i < f->layout->size; i++) {
        if (!f->movable[i] || !isfinite(f->slope[i])) f->slope[i] = 0;
        squares += f->slope[i] * f->slope[i];
    }
    double length = overshoot * before / squares, best = (1 - least_gain) * before, chosen = 0;
    for (int i = 0; i < MOST_HALVINGS && isfinite(length) && !kiln_failed(); i++, length /= 2) {
        double value = value_at(f, f->violation, length);
        if (value <= best)
            best = value, chosen = length;
        else if (chosen > 0)
            break;
    }
    for (int64_t i = 0; i < f->layout->size; i++) f->point[i] -= chosen * f->slope[i];
    return chosen > 0;
}

static bool descend(const finder *f) {
    for (int step = 0; step < MOST_STEPS && !kiln_failed(); step++) {
        if (isfinite(value_at(f, f->density, 0))) return true;
        if (!take_step(f)) break;
    }
    return false;
}

/* In turn: near the origin, ever less so; and from the prior. */
static void propose(const finder *f, int number, const double *origin, gsl_rng *random) {
    double radius = ldexp(first_radius, number / 4);
    for (int64_t i = 0; i < f->layout->size; i++)
        f->point[i] = origin[i] + gsl_ran_flat(random, -radius, radius);
    if (number % 2) kiln_propose(f->layout, KILN_PRIOR_DRAW, number, 1, f->point);
    for (int64_t i = 0; i < f->layout->size; i++)
        if (!f->movable[i]) f->point[i] = origin[i];
}

static int affordable_starts(const kiln_trace *model) {
    int64_t elements = 0;
    for (int i = 0; i < model->count; i++)
        elements += kiln_shape_count(kiln_site_shape(model->sites[i]));
    return elements > LARGE_MODEL ? FEW_STARTS : MOST_STARTS;
}

static void search(finder *f, gsl_rng *random, double *origin) {
    const kiln_latent_layout *layout = f->layout;
    f->violation = kiln_domain_violation(f->density);
    f->gradients = kiln_graph_alloc((layout->count + 1) * sizeof *f->gradients);
    f->bindings = kiln_graph_alloc((layout->count + 1) * sizeof *f->bindings);
    f->slopes = kiln_graph_alloc((layout->count + 1) * sizeof *f->slopes);
    for (int i = 0; i < layout->count && !kiln_failed(); i++) {
        const kiln_span *span = &layout->spans[i];
        f->gradients[i] = kiln_grad(f->violation, span->variable);
        f->bindings[i] = (kiln_binding){span->variable, f->trial + span->first};
        f->slopes[i] = f->slope + span->first;
    }
    gsl_rng_set(random, kiln_seed_for(layout->options->seed, "support"));
    int starts = affordable_starts(layout->plan->model);
    for (int number = 0; number < starts && !kiln_failed(); number++) {
        propose(f, number, origin, random);
        if (!descend(f)) continue;
        memcpy(origin, f->point, (size_t)layout->size * sizeof *origin);
        return;
    }
}

void kiln_find_support(const kiln_latent_layout *layout, kiln_tensor density, const bool *movable,
                       double *point) {
    int64_t size = layout->size;
    if (kiln_failed() || !memchr(movable, true, (size_t)size)) return;
    KILN_SCOPED double *all = kiln_doubles(3 * size);
    gsl_rng *random = kiln_gsl_rng(gsl_rng_mt19937);
    if (all && random) {
        KILN_IN_GRAPH(layout->plan->graph);
        search(&(finder){layout, movable, density, .point = all, .trial = all + size,
                         .slope = all + 2 * size},
               random, point);
        kiln_error_clear(); /* the caller's next evaluation names what is wrong */
    }
    gsl_rng_free(random);
}
