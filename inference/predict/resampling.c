/* Conditioning the latents that prediction draws on the outcomes that it keeps, by sampling and
 * importance resampling (Rubin, 1987). Each particle makes one candidate in each round, from the
 * prior, and holds on to one with a chance in proportion to its likelihood. Where rows or levels
 * are independent given the fit, each of these units chooses for itself. */
#include "base/gsl_objects.h"
#include "inference/predict/simulate.h"
#include "inference/predict/substitute.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char choice_prefix[] = "auto.chosen.";
/* Under the second, candidates differ in their draw of the fit too, so that it learns as well. */
static const char weight_name[] = "auto.weight", update_name[] = "auto.update";

struct kiln_resampling {
    int *place; /* each latent's output, or 0 */
    bool by_unit;
    int output_count;
    const char **names;
    kiln_tensor *outputs; /* log weights, then each latent's candidates; the units come first */
};

/* ---- The weights ---- */

static const kiln_replayed_latent *grown_series(const kiln_replay *run,
                                                const kiln_resampling *made) {
    for (int i = 0; i < run->count; i++)
        if (made->place[i] && run->latents[i].is_series) return &run->latents[i];
    return NULL;
}

static bool continues_training(const kiln_replay *run) {
    for (const kiln_fitted_column *each = run->posterior->columns; each; each = each->next)
        if (each->changed && !each->continued && each->stand_in.rank > 0) return false;
    return true;
}

/* What the site's kept values add to those that the fit has seen. */
static kiln_tensor added_log_prob(const kiln_replay *run, const kiln_replayed_latent *series,
                                  const kiln_kept_outcome *kept) {
    const kiln_site *site = kept->site;
    for (int axis = 0; axis < site->rank; axis++) {
        int64_t size = site->sizes[axis], seen = kiln_fitted_length(series);
        if (size != series->site->sizes[series->axis]) {
            seen = (int64_t)kiln_training_fact(run->posterior->training, "rows");
            if (size != run->posterior->rows || size == seen) continue;
        }
        int batch_rank = site->rank - site->event_rank;
        kiln_tensor added = kiln_ge(kiln_arange(size), seen);
        if (axis < batch_rank)
            return kiln_where(kiln_trailing_axes(added, batch_rank - 1 - axis), site->log_prob,
                              0.0);
        kiln_tensor old =
            kiln_where(kiln_trailing_axes(added, site->rank - 1 - axis), NAN, kept->given);
        old = kiln_dist_log_prob(site->distribution.density, old, site->constraint, true);
        return kiln_sub(site->log_prob,
                        kiln_given(site->mask) ? kiln_where(site->mask, old, 0.0) : old);
    }
    return kiln_scalar(0);
}

static kiln_tensor scaled(const kiln_site *site, kiln_tensor log_prob) {
    return kiln_given(site->scale) ? kiln_mul(site->scale, log_prob) : log_prob;
}

static kiln_tensor joint_weight(const kiln_replay *run, const kiln_replayed_latent *updated) {
    kiln_tensor sum = kiln_total(kiln_scalar(0));
    for (const kiln_kept_outcome *each = run->tracer->kept; each; each = each->next) {
        kiln_tensor own = updated ? added_log_prob(run, updated, each) : each->site->log_prob;
        sum = kiln_add(sum, kiln_total(scaled(each->site, own)));
    }
    return kiln_unsqueeze(sum, 0);
}

/* Marks the latents that bear on the site. If they all do so through one thread, `found` gets it.
 */
static bool find_thread(const kiln_replay *run, const kiln_site *site, kiln_resampling *made,
                        kiln_dependence *found) {
    bool one = true;
    for (int i = 0; i < run->count; i++) {
        const kiln_replayed_latent *latent = &run->latents[i];
        if (!kiln_given(latent->chosen)) continue;
        kiln_dependence reach;
        kiln_find_dependence(latent->chosen, (kiln_tensor_list){0},
                             (kiln_tensor_list){1, &site->log_prob}, &reach);
        if (!reach.used) continue;
        made->place[i] = 1;
        kiln_axis_dependence own = reach.along[latent->axis], *first = &found->along[0];
        if (!found->used) *found = (kiln_dependence){true, {own}};
        one &= own.axis >= 0 && own.axis == first->axis && kiln_same_index(own.index, first->index);
    }
    return one;
}

/* How many units all the marked latents have, or 0 if they differ. */
static int64_t unit_count(const kiln_replay *run, const kiln_resampling *made) {
    int64_t units = 0;
    for (int i = 0; i < run->count; i++) {
        if (!made->place[i]) continue;
        int64_t own = run->latents[i].site->sizes[run->latents[i].axis];
        if (units && own != units) return 0;
        units = own;
    }
    return units;
}

/* Marks the latents that the kept outcomes bear on. Returns each unit's log weight, or {0} if there
 * are no units. `outcomes` gets how many numbers they bear on, if each has its own; else -1. */
static kiln_tensor unit_weights(const kiln_replay *run, kiln_resampling *made, int64_t *outcomes) {
    kiln_tensor sum = kiln_scalar(0);
    bool apart = true, own = true;
    int64_t numbers = 0;
    for (const kiln_kept_outcome *each = run->tracer->kept; each; each = each->next) {
        const kiln_site *site = each->site;
        kiln_dependence reach = {0};
        apart &= find_thread(run, site, made, &reach);
        if (!reach.used) continue;
        kiln_shape units = {1, {unit_count(run, made)}};
        apart &= units.sizes[0] > 0;
        own &= !kiln_given(reach.along[0].index);
        numbers += kiln_shape_count(kiln_site_shape(site));
        if (apart)
            sum =
                kiln_add(sum, kiln_dependence_collect(scaled(site, site->log_prob), &reach, units));
    }
    *outcomes = apart && own ? numbers : -1;
    return apart ? sum : (kiln_tensor){0};
}

/* ---- The program ---- */

static kiln_tensor units_first(const kiln_resampling *made, const kiln_replayed_latent *latent,
                               kiln_tensor t) {
    return made->by_unit && latent->axis ? kiln_transpose(t, 0, latent->axis) : t;
}

kiln_resampling *kiln_resampling_plan(const kiln_replay *run) {
    size_t most = (size_t)run->count + 1;
    kiln_resampling *made = run->tracer->kept ? kiln_graph_alloc(sizeof *made) : NULL;
    if (!made) return NULL;
    made->place = kiln_graph_alloc(most * sizeof *made->place);
    made->names = (const char **)kiln_graph_alloc(most * sizeof *made->names);
    made->outputs = kiln_graph_alloc(most * sizeof *made->outputs);
    if (kiln_failed()) return NULL;
    int64_t outcomes = 0;
    kiln_tensor weights = unit_weights(run, made, &outcomes);
    if (outcomes == 0 || kiln_failed()) return NULL;
    /* A unit's only outcome is kept or drawn, so no drawn one has anything to learn from. */
    if (outcomes == unit_count(run, made)) {
        kiln_tracer_warn(run->tracer, "the latents of new rows are drawn from their prior, even "
                                      "where the row's outcome is kept; fit again to learn them");
        return NULL;
    }
    made->by_unit = kiln_given(weights);
    const kiln_replayed_latent *updated =
        !made->by_unit && continues_training(run) ? grown_series(run, made) : NULL;
    made->names[0] = updated ? update_name : weight_name;
    made->outputs[made->output_count++] = made->by_unit ? weights : joint_weight(run, updated);
    for (int i = 0; i < run->count; i++) {
        const kiln_replayed_latent *latent = &run->latents[i];
        if (!made->place[i]) continue;
        made->place[i] = made->output_count++;
        made->names[made->place[i]] = kiln_graph_format("%s%s", choice_prefix, latent->site->name);
        made->outputs[made->place[i]] = units_first(made, latent, latent->site->value);
    }
    return made;
}

kiln_tensor kiln_resampling_choice(const kiln_resampling *resampling, kiln_computation *plan,
                                   const kiln_replay *run, int latent) {
    const kiln_replayed_latent *own = &run->latents[latent];
    int place = resampling ? resampling->place[latent] : 0;
    if (!place) return kiln_expand(kiln_scalar(NAN), kiln_shape_of(own->chosen));
    kiln_shape shape = kiln_shape_of(resampling->outputs[place]);
    return units_first(resampling, own,
                       kiln_replay_variable(plan, run, resampling->names[place], shape));
}

int kiln_resampling_outputs(const kiln_resampling *resampling, const char *const **names,
                            const kiln_tensor **tensors) {
    if (!resampling) return 0;
    *names = resampling->names;
    *tensors = resampling->outputs;
    return resampling->output_count;
}

/* ---- Choosing ---- */

/* A choice among candidates is biased by about the reciprocal of their effective number. */
enum { ENOUGH_CANDIDATES = 50, LEAST_LIMIT = 256, MOST_ROUNDS = 8192 };
/* The rounds' limit allows for about this many elements of a trace, for each particle. */
static const double particle_work = 2e7;
/* The candidates' steps are apart from those that make the draws. */
static const int64_t first_step = INT64_C(1) << 32;

/* One unit of one particle. */
typedef struct reservoir {
    double top;          /* the greatest log weight */
    double sum, squares; /* of the weights, relative to that */
    bool takes;          /* this round's candidate */
} reservoir;

typedef struct chooser {
    kiln_job *job;
    const kiln_posterior *posterior;
    int weight, end; /* the outputs */
    bool updates;
    int64_t chunk, units;
    reservoir *reservoirs;
    double *scratch, **held; /* the second for each output */
    int64_t *tried;          /* each particle's draw of the posterior in this round */
    gsl_rng *random;
} chooser;

static int64_t size_of(const chooser *c, int output) {
    return c->chunk * kiln_shape_count(kiln_output_shape(c->job, output));
}

static void write_choices(const chooser *c) {
    const kiln_computation *plan = &c->job->first;
    for (int i = c->weight + 1; i < c->end && !kiln_failed(); i++)
        kiln_job_write_variable(
            c->job, kiln_computation_find_input(plan, "", plan->outputs[i].name), c->held[i]);
}

static void offer(reservoir *r, double log_weight, double share) {
    r->takes = r->sum == 0;
    if (!isfinite(log_weight)) return;
    if (r->sum == 0 || log_weight > r->top) {
        double shrink = r->sum == 0 ? 0 : exp(r->top - log_weight);
        *r = (reservoir){log_weight, r->sum * shrink, r->squares * shrink * shrink, false};
    }
    double weight = exp(log_weight - r->top);
    r->sum += weight;
    r->squares += weight * weight;
    r->takes = share * r->sum < weight;
}

static kiln_status play_round(const chooser *c, int64_t *joint) {
    int64_t taken = 0, slots = c->chunk * c->units;
    if (kiln_job_run(c->job, 1, NULL, &taken) != KILN_OK ||
        kiln_job_read_output(c->job, c->weight, c->scratch) != KILN_OK)
        return KILN_FAILED;
    for (int64_t i = 0; i < slots; i++) {
        offer(&c->reservoirs[i], c->scratch[i], gsl_rng_uniform(c->random));
        if (c->updates && c->reservoirs[i].takes) joint[i] = c->tried[i];
    }
    for (int output = c->weight + 1; output < c->end; output++) {
        if (kiln_job_read_output(c->job, output, c->scratch) != KILN_OK) return KILN_FAILED;
        int64_t width = size_of(c, output) / slots;
        for (int64_t i = 0; i < slots; i++)
            if (c->reservoirs[i].takes)
                memcpy(c->held[output] + i * width, c->scratch + i * width,
                       (size_t)width * sizeof(double));
    }
    return KILN_OK;
}

/* The effective number of candidates in the worst unit, as a mean over the particles. */
static double least_effective(const chooser *c) {
    double least = INFINITY;
    for (int64_t unit = 0; unit < c->units; unit++) {
        double sum = 0;
        for (int64_t particle = 0; particle < c->chunk; particle++) {
            const reservoir *r = &c->reservoirs[particle * c->units + unit];
            sum += r->sum > 0 ? r->sum * r->sum / r->squares : 0;
        }
        least = fmin(least, sum / (double)c->chunk);
    }
    return least;
}

static int round_limit(const kiln_trace *model) {
    double elements = 1;
    for (int i = 0; i < model->count; i++)
        elements += (double)kiln_shape_count(kiln_site_shape(model->sites[i]));
    return (int)fmin(fmax(particle_work / elements, LEAST_LIMIT), MOST_ROUNDS);
}

static kiln_status choose(const chooser *c, int64_t first, int64_t *joint) {
    int limit = round_limit(c->job->first.model);
    unsigned long held = (unsigned long)kiln_posterior_count(c->posterior);
    memcpy(c->tried, joint, (size_t)c->chunk * sizeof *joint);
    for (int round = 1; !kiln_failed(); round++) {
        if (round == 1 || c->updates) kiln_replay_load(c->job, c->posterior, c->tried);
        if (kiln_failed() ||
            kiln_job_set_step(c->job, first_step + first / c->chunk * MOST_ROUNDS + round) !=
                KILN_OK ||
            play_round(c, joint) != KILN_OK)
            break;
        double effective = least_effective(c);
        /* Equal weights, as when all that was added is blank, leave nothing to choose. */
        if (effective >= ENOUGH_CANDIDATES || (round == 2 && effective == 2)) return KILN_OK;
        if (effective * limit < (double)ENOUGH_CANDIDATES * round)
            return kiln_fail("the outcomes that the fit has not seen tell too much of site '%s' to "
                             "be taken in without fitting; fit again on this data, with .missing = "
                             "KILN_SKIP for its blanks, and then predict on it",
                             c->job->first.outputs[c->weight + 1].name + strlen(choice_prefix));
        for (int64_t i = 0; c->updates && i < c->chunk; i++)
            c->tried[i] = (int64_t)gsl_rng_uniform_int(c->random, held);
    }
    return KILN_FAILED;
}

static bool make_room(chooser *c) {
    int64_t largest = size_of(c, c->weight);
    c->held = (double **)calloc((size_t)c->end, sizeof *c->held);
    c->reservoirs = calloc((size_t)largest + 1, sizeof *c->reservoirs);
    c->tried = calloc((size_t)c->chunk, sizeof *c->tried);
    if (!c->held || !c->reservoirs || !c->tried) return kiln_fail_memory(), false;
    for (int output = c->weight + 1; output < c->end; output++) {
        int64_t size = size_of(c, output);
        if (!(c->held[output] = kiln_doubles(size))) return false;
        for (int64_t i = 0; i < size; i++) c->held[output][i] = NAN;
        if (size > largest) largest = size;
    }
    c->scratch = kiln_doubles(largest);
    c->random = kiln_gsl_rng(gsl_rng_mt19937);
    return c->scratch && c->random;
}

kiln_status kiln_resample(kiln_job *job, const kiln_posterior *posterior, int64_t first,
                          int64_t *joint) {
    const kiln_computation *plan = &job->first;
    chooser c = {.job = job,
                 .posterior = posterior,
                 .weight = kiln_site_output_count(plan),
                 .end = plan->output_count - plan->check_count,
                 .chunk = kiln_chunk_of(plan->model)};
    if (c.weight == c.end) return KILN_OK;
    c.updates = plan->outputs[c.weight].name == update_name;
    c.units = size_of(&c, c.weight) / c.chunk;
    if (make_room(&c)) {
        gsl_rng_set(c.random, kiln_seed_for(job->options.seed + (uint64_t)first, "resampling"));
        write_choices(&c);
        if (choose(&c, first, joint) == KILN_OK &&
            kiln_job_set_step(job, first / c.chunk) == KILN_OK)
            write_choices(&c);
    }
    for (int output = 0; c.held && output < c.end; output++) free(c.held[output]);
    free((void *)c.held);
    free(c.reservoirs);
    free(c.tried);
    free(c.scratch);
    gsl_rng_free(c.random);
    return kiln_status_now();
}
