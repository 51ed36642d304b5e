/* Replicating observations. A prediction already holds its replicates. For a posterior they are
 * interpreted, for a sample of the rows alone: compiling would cost more than most fits do. */
#include "output/replicates.h"

#include "inference/model/observations.h"
#include "inference/predict/posterior.h"
#include "inference/runtime/particles.h"
#include "tensor/preview.h"

#include <math.h>
#include <string.h>

enum { USUAL_REPLICATES = 50, LEAST_REPLICATES = 10, LEAST_COMPARED = 15, LEAST_ROWS = 8 };

/* More than the usual replicates are made only within this many elements: about 10 ms. */
static const double cheap_work = 4e5;
/* The elements that may be computed for statistics of all the data. */
static const double most_whole_work = 3e7;

/* ---- Choosing elements ---- */

/* The positions that are kept along each axis. */
typedef struct selection {
    kiln_shape whole, kept;
    int64_t *positions[KILN_MAX_RANK]; /* in the current graph */
} selection;

static int longest_axis(kiln_shape shape) {
    int longest = 0;
    for (int axis = 1; axis < shape.rank; axis++)
        if (shape.sizes[axis] > shape.sizes[longest]) longest = axis;
    return longest;
}

/* One position from each of equal stretches, so that neither sorted nor periodic data misleads. */
static kiln_status select_elements(kiln_shape whole, int most, selection *chosen) {
    *chosen = (selection){whole, whole, {0}};
    for (int64_t count; (count = kiln_shape_count(chosen->kept)) > most;) {
        int64_t *size = &chosen->kept.sizes[longest_axis(chosen->kept)];
        int64_t fitting = most / (count / *size);
        *size = fitting >= LEAST_ROWS ? fitting : *size > LEAST_ROWS ? LEAST_ROWS : *size - 1;
    }
    for (int axis = 0; axis < whole.rank; axis++) {
        int64_t size = whole.sizes[axis], kept = chosen->kept.sizes[axis];
        int64_t *positions = chosen->positions[axis] = kiln_graph_alloc(kept * sizeof *positions);
        if (!positions) return KILN_FAILED;
        for (int64_t i = 0; i < kept; i++) {
            int64_t first = i * size / kept, length = (i + 1) * size / kept - first;
            positions[i] = first + kiln_hashed_position(axis, i, length);
        }
    }
    return KILN_OK;
}

static kiln_tensor selected(kiln_tensor t, const selection *chosen) {
    for (int axis = 0; axis < chosen->whole.rank; axis++)
        if (chosen->kept.sizes[axis] < chosen->whole.sizes[axis])
            t = kiln_preview(t, axis, chosen->positions[axis], chosen->kept.sizes[axis]);
    return kiln_cast(t, KILN_WIDE);
}

static int64_t whole_position(const selection *chosen, int64_t kept) {
    int64_t position = 0, stride = 1;
    for (int axis = chosen->whole.rank; axis-- > 0;) {
        position += stride * chosen->positions[axis][kept % chosen->kept.sizes[axis]];
        kept /= chosen->kept.sizes[axis];
        stride *= chosen->whole.sizes[axis];
    }
    return position;
}

/* ---- Room, and the observations ---- */

static kiln_status fail_cost(void) {
    return kiln_fail("it would take too long, since even a few of its elements need much of the "
                     "model; the predict command makes this check in full");
}

static kiln_status make_room(kiln_replicates *made, const selection *chosen, int count) {
    *made = (kiln_replicates){.count = count,
                              .size = (int)kiln_shape_count(chosen->kept),
                              .population = kiln_shape_count(chosen->whole)};
    made->sampled = made->size < made->population;
    made->observed = kiln_doubles((int64_t)(count + 1) * made->size);
    return kiln_status_now();
}

static kiln_status observe(kiln_tensor t, const selection *chosen, double *budget, double *values) {
    t = selected(t, chosen);
    kiln_effort effort;
    if (kiln_effort_of(t, &effort) != KILN_OK) return KILN_FAILED;
    if (effort.once + effort.each_step > fmax(*budget, cheap_work)) return fail_cost();
    *budget -= effort.once + effort.each_step;
    return kiln_evaluate(1, &t, &values, (kiln_point){0});
}

static kiln_status survey_all(kiln_tensor observations, kiln_replicates *made) {
    kiln_tensor t = kiln_cast(observations, KILN_WIDE);
    kiln_effort effort;
    if (kiln_effort_of(t, &effort) != KILN_OK) return KILN_FAILED;
    if (fmax(effort.once + effort.each_step, (double)made->population) > most_whole_work)
        return KILN_OK;
    KILN_SCOPED double *values = kiln_elements_of(t, (kiln_point){0});
    if (values) made->whole = kiln_statistics_of(values, made->population);
    return kiln_status_now();
}

static kiln_status censor(const kiln_site *site, const selection *chosen, double *budget,
                          kiln_replicates *made) {
    const kiln_dist *density = site->distribution.density;
    for (int side = 0; side < 2 && strcmp(density->family->name, "Censored") == 0; side++) {
        kiln_tensor bound = density->arguments[side];
        double bounds[KILN_MOST_COMPARED];
        if (kiln_shape_count(kiln_shape_of(bound)) == 1 || !kiln_is_fixed(bound)) continue;
        if (observe(kiln_expand(bound, chosen->whole), chosen, budget, bounds) != KILN_OK)
            return KILN_FAILED;
        kiln_replicates_censor(made, bounds, side ? 1 : -1);
    }
    return KILN_OK;
}

static kiln_status drop_missing(kiln_replicates *made) {
    bool present[KILN_MOST_COMPARED], all_copies = true;
    int size = 0;
    for (int i = 0; i < made->size; i++) size += present[i] = isfinite(made->observed[i]);
    if (size == 0) return kiln_fail("its values are missing or masked");
    double *to = made->observed;
    for (int row = -1; row < made->count; row++)
        for (int i = 0; i < made->size; i++)
            if (present[i]) *to++ = kiln_replicate(made, row)[i];
    made->size = size;
    for (int row = 0; row < made->count; row++)
        for (int i = 0; i < size; i++) /* a prediction may have been made in float32 */
            all_copies &= (float)kiln_replicate(made, row)[i] == (float)made->observed[i];
    return all_copies ? kiln_fail("every draw repeats the observed values") : KILN_OK;
}

/* ---- From a prediction ---- */

static kiln_status copy_draws(const kiln_draws *draws, const kiln_site *site, selection *chosen,
                              kiln_replicates *made) {
    const kiln_drawn_site *drawn = kiln_draws_find(draws, site->name);
    kiln_shape shape = kiln_site_shape(site);
    if (!drawn || drawn->element_count != kiln_shape_count(shape))
        return kiln_fail("the draws do not hold it in the shape of its observations");
    int count = (int)fmin((double)drawn->draw_count, KILN_MOST_REPLICATES);
    if (select_elements(shape, KILN_MOST_COMPARED, chosen) != KILN_OK ||
        make_room(made, chosen, count) != KILN_OK)
        return KILN_FAILED;
    for (int i = 0; i < made->size; i++) {
        const double *column = drawn->draws + whole_position(chosen, i);
        for (int row = 0; row < count; row++)
            kiln_replicate(made, row)[i] =
                column[row * drawn->draw_count / count * drawn->element_count];
    }
    return KILN_OK;
}

/* ---- From a posterior ---- */

typedef struct replica {
    kiln_graph *graph;
    kiln_tensor value; /* of the site: step s uses draw s of the posterior's `held` */
    int64_t held;
} replica;

static kiln_status trace_replica(const kiln_output_options *given, const kiln_site *site,
                                 replica *copy) {
    const kiln_posterior posterior = {
        .options = {.model = given->model, .context = given->context, .data = given->data},
        .name = "the fit",
        .draws = given->draws,
        .training = given->draws->training,
        .keep_latents = true,
        .rows = kiln_rows_or_zero(given->data)};
    if (!posterior.training) return kiln_fail("the draws have no record of their training");
    copy->held = kiln_posterior_count(&posterior);
    copy->value = kiln_replay_in_place(&posterior, site->name);
    if (!kiln_failed() && !kiln_shape_equal(kiln_shape_of(copy->value), kiln_site_shape(site)))
        kiln_fail("its predictions have another shape than its observations");
    return kiln_status_now();
}

static kiln_status run_replica(const replica *copy, kiln_tensor t, uint64_t seed,
                               kiln_replicates *made) {
    kiln_program *program =
        kiln_program_create(&(kiln_program_spec){.graph = copy->graph,
                                                 .outputs = &t,
                                                 .output_count = 1,
                                                 .precision = 64,
                                                 .seed = kiln_seed_for(seed, "replicates")});
    for (int row = 0; program && row < made->count && !kiln_failed(); row++) {
        int64_t step = copy->held < made->count ? row : row * copy->held / made->count;
        if (kiln_program_set_step(program, step) == KILN_OK &&
            kiln_program_run(program, 1, NULL, NULL) == KILN_OK)
            kiln_program_read(program, t, kiln_replicate(made, row));
    }
    kiln_program_destroy(program);
    return kiln_status_now();
}

/* Takes fewer elements until the usual replicates are affordable, or until that stops helping. */
static kiln_tensor afford(const replica *copy, kiln_shape shape, double *budget, selection *chosen,
                          int *count) {
    for (int most = KILN_MOST_COMPARED;; most /= 4) {
        selection fewer;
        kiln_effort effort, less;
        if (select_elements(shape, most, chosen) != KILN_OK ||
            select_elements(shape, most / 4, &fewer) != KILN_OK)
            break;
        kiln_graph *outer = kiln_graph_enter(copy->graph);
        kiln_tensor t = selected(copy->value, chosen);
        bool enough = kiln_effort_of(t, &effort) == KILN_OK &&
                      effort.once + USUAL_REPLICATES * effort.each_step <= *budget;
        bool helps = !enough && most / 4 >= LEAST_COMPARED &&
                     kiln_effort_of(selected(copy->value, &fewer), &less) == KILN_OK &&
                     less.each_step < 0.8 * effort.each_step;
        kiln_graph_enter(outer);
        if (kiln_failed()) break;
        if (helps) continue;
        double wanted = fmax(USUAL_REPLICATES, cheap_work / effort.each_step);
        double possible =
            fmin(fmin(wanted, KILN_MOST_REPLICATES), (*budget - effort.once) / effort.each_step);
        if (!(possible >= LEAST_REPLICATES)) break;
        *count = (int)possible;
        *budget -= effort.once + *count * effort.each_step;
        return t;
    }
    fail_cost();
    return (kiln_tensor){0};
}

static kiln_status simulate(const kiln_output_options *given, const kiln_site *site, double *budget,
                            selection *chosen, kiln_replicates *made) {
    replica copy = {.graph = kiln_graph_create()};
    if (!copy.graph) return kiln_fail_memory();
    kiln_graph *outer = kiln_graph_enter(copy.graph);
    trace_replica(given, site, &copy);
    kiln_graph_enter(outer);
    int count = 0;
    kiln_tensor t = {0};
    if (!kiln_failed()) t = afford(&copy, kiln_site_shape(site), budget, chosen, &count);
    if (!kiln_failed() && make_room(made, chosen, count) == KILN_OK)
        run_replica(&copy, t, given->draws->seed, made);
    kiln_graph_destroy(copy.graph);
    return kiln_status_now();
}

kiln_status kiln_replicates_make(const kiln_output_options *given, const kiln_tracer *tracer,
                                 const kiln_site *site, double *budget, kiln_replicates *made) {
    const kiln_draws *draws = given->draws;
    selection chosen = {0};
    *made = (kiln_replicates){0};
    if (kiln_shape_count(kiln_site_shape(site)) == 0) return kiln_fail("it has no elements");
    if (!kiln_is_fixed(site->value))
        return kiln_fail("what it observes depends on latents or parameters, not on data alone");
    kiln_status status = draws->source == KILN_FROM_POSTERIOR
                             ? simulate(given, site, budget, &chosen, made)
                             : copy_draws(draws, site, &chosen, made);
    kiln_tensor observations = kiln_site_observations(tracer, site);
    if (status != KILN_OK || observe(observations, &chosen, budget, made->observed) != KILN_OK ||
        censor(site, &chosen, budget, made) != KILN_OK ||
        (made->sampled && survey_all(observations, made) != KILN_OK))
        return KILN_FAILED;
    return drop_missing(made);
}
