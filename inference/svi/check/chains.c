/* Judging an automatic guide by how far short chains move from it (after Wang, Kasprzak and
 * Huggins, 2023). The chains are Langevin dynamics in the guide's noise, by the BAOAB scheme, which
 * is exact for a normal target without any accept step (Leimkuhler and Matthews, 2013). So its step
 * need not shrink with the dimension. Each chain has a twin that shares its random numbers and
 * whose target is the guide. The better the guide, the closer they stay, and a few hundred
 * gradients measure the difference of their moments. */
#include "inference/svi/check/check.h"

#include "inference/runtime/particles.h"
#include "inference/svi/guides/autoguide.h"
#include "inference/svi/objectives/elbo.h"

#include <math.h>

enum { CHAINS_IN_A_VECTOR = 8, MOST_CHAINS = 64, AMPLE_STEPS = 80, STEPS_FOR_A_DRAW = 3 };

/* A step is stable while the posterior is at most eight times as curved as the guide. The limit on
 * a force keeps the chains finite beyond that, where their spread gives the guide away. */
static const double step_size = 0.7, persistence = 0.5, strongest_force = 4;
/* Of a mean, in standard deviations, and of a standard deviation, as a share. */
static const double tolerated_shift = 0.25, tolerated_stretch = 0.22, tolerated_faults = 0.01;

/* For each element of a latent, over the counted steps: the sums of its value in the chains and in
 * their twins, and of their products. */
enum { CHAIN, TWIN, CHAIN_SQUARED, TWIN_SQUARED, BOTH, SUMS };

typedef struct settings {
    int64_t chains, warmup, steps;
} settings;

/* ---- The step ---- */

static void update(kiln_computation *plan, kiln_tensor variable, kiln_tensor value) {
    kiln_computation_add_update(plan, &(kiln_parameter){.batch_plate = KILN_NO_PLATE}, variable,
                                value);
}

static kiln_tensor noise_like(kiln_tensor like, const char *purpose, int part) {
    kiln_noise_address at = {.stream = kiln_hash_string(part, purpose),
                             .shape = kiln_shape_of(like)};
    for (int axis = 0; axis < at.shape.rank; axis++) at.plates[axis] = kiln_label_of(like, axis);
    return kiln_noise(KILN_NOISE_NORMAL, &at, kiln_scalar(0));
}

/* One tensor of the guide's noise, in all chains or in all twins. */
typedef struct walker {
    kiln_tensor position, velocity;
} walker;

static walker walker_for(kiln_tensor noise, const char *kind, int part, int64_t chains) {
    return (walker){kiln_variable(kiln_graph_format("check.%s.position.%d", kind, part),
                                  kiln_particles(noise, chains)),
                    kiln_variable(kiln_graph_format("check.%s.velocity.%d", kind, part),
                                  kiln_particles(noise_like(noise, "velocity", part), chains))};
}

/* `force` is that beyond a standard normal's. */
static void advance(kiln_computation *plan, walker w, kiln_tensor force, kiln_tensor refreshment) {
    kiln_tensor kicked = kiln_add(w.velocity, kiln_mul(step_size, kiln_sub(force, w.position)));
    kiln_tensor velocity = kiln_add(kiln_mul(persistence, kicked),
                                    kiln_mul(sqrt(1 - persistence * persistence), refreshment));
    update(plan, w.velocity, velocity);
    update(plan, w.position,
           kiln_add(w.position, kiln_mul(step_size / 2, kiln_add(kicked, velocity))));
}

static void add_sum(kiln_computation *plan, const settings *set, const char *name,
                    kiln_tensor by_chain) {
    kiln_tensor sum = kiln_where(kiln_ge(kiln_step(), set->warmup), kiln_sum(by_chain, 0), 0.0);
    kiln_tensor zeros = kiln_expand(kiln_total(kiln_scalar(0)), kiln_shape_of(sum));
    for (int axis = 0; axis < kiln_rank(sum); axis++)
        if (kiln_label_of(sum, axis) != KILN_NO_PLATE)
            zeros = kiln_label(zeros, axis, kiln_label_of(sum, axis));
    kiln_tensor variable = kiln_computation_add_input(plan, name, zeros);
    update(plan, variable, kiln_add(variable, sum));
}

/* The inputs are the count of points where the density is not finite, and each latent's sums. */
static kiln_status build(kiln_computation *plan, const kiln_job *job) {
    plan->few_steps = AMPLE_STEPS;
    const settings *set = job->request;
    kiln_tensor log_ratio = kiln_elbo_loss(plan, job, (kiln_elbo_spec){.particles = 1});
    if (kiln_failed()) return KILN_FAILED;
    kiln_tensor_list noises = kiln_autoguide_noises(plan->svi->automatic);
    kiln_tensor *own = kiln_graph_alloc(3 * noises.count * sizeof *own);
    if (!own) return KILN_FAILED;
    kiln_tensor *held = own + noises.count, *twins = held + noises.count;
    for (int i = 0; i < noises.count; i++) {
        held[i] = kiln_hold(walker_for(noises.items[i], "chain", i, set->chains).position);
        own[i] = kiln_own_particle(held[i]);
        twins[i] = kiln_own_particle(walker_for(noises.items[i], "twin", i, set->chains).position);
    }
    log_ratio = kiln_particles(
        kiln_rewrite(kiln_with_host_step(plan, log_ratio), noises.count, noises.items, own),
        set->chains);
    add_sum(plan, set, "check.faults", kiln_cast(kiln_isnan(kiln_poison(log_ratio)), KILN_WIDE));
    for (int i = 0; i < noises.count; i++) {
        kiln_tensor force = kiln_neg(kiln_grad(kiln_total(log_ratio), held[i]));
        force = kiln_where(kiln_isnan(force), 0.0,
                           kiln_minimum(kiln_maximum(force, -strongest_force), strongest_force));
        kiln_tensor refreshment =
            kiln_particles(noise_like(noises.items[i], "refreshment", i), set->chains);
        advance(plan, walker_for(noises.items[i], "chain", i, set->chains), force, refreshment);
        advance(plan, walker_for(noises.items[i], "twin", i, set->chains), kiln_scalar(0),
                refreshment);
    }
    for (int i = 0; i < plan->model->count; i++) {
        const kiln_site *site = plan->model->sites[i];
        if (!kiln_is_continuous_latent(site)) continue;
        kiln_tensor value = kiln_cast(kiln_with_host_step(plan, site->value), KILN_WIDE);
        kiln_tensor x =
            kiln_particles(kiln_rewrite(value, noises.count, noises.items, own), set->chains);
        kiln_tensor y =
            kiln_particles(kiln_rewrite(value, noises.count, noises.items, twins), set->chains);
        const kiln_tensor parts[SUMS] = {x, y, kiln_square(x), kiln_square(y), kiln_mul(x, y)};
        for (int s = 0; s < SUMS; s++)
            add_sum(plan, set, kiln_graph_format("check.%d.%s", s, site->name), parts[s]);
    }
    return kiln_status_now();
}

/* ---- Judging ---- */

/* The largest error of its kind, less what chance could make of the largest among so many. */
typedef struct finding {
    double size, measured;
    const kiln_site *site;
} finding;

typedef struct findings {
    finding shift, stretch;
} findings;

static void consider(finding *worst, const kiln_site *site, double measured, double chance) {
    double size = isnan(measured) ? INFINITY : fabs(measured) - chance;
    if (size > worst->size) *worst = (finding){size, measured, site};
}

static void judge_site(const kiln_site *site, const double *sums, double draws, findings *found) {
    int64_t count = kiln_shape_count(kiln_site_shape(site));
    double errors = sqrt(2 * log((double)count) * STEPS_FOR_A_DRAW / draws);
    for (int64_t i = 0; i < count; i++) {
        double mean[SUMS];
        for (int s = 0; s < SUMS; s++) mean[s] = sums[s * count + i] / draws;
        double variance = mean[CHAIN_SQUARED] - mean[CHAIN] * mean[CHAIN];
        double guides = mean[TWIN_SQUARED] - mean[TWIN] * mean[TWIN];
        if (guides <= 1e-13 * mean[TWIN_SQUARED])
            continue; /* a constant, as in a Cholesky factor */
        double apart = variance + guides - 2 * (mean[BOTH] - mean[CHAIN] * mean[TWIN]);
        double chance = errors * sqrt(fmax(apart, 0) / variance);
        consider(&found->shift, site, (mean[TWIN] - mean[CHAIN]) / sqrt(variance), chance);
        double ratio = sqrt(guides / variance);
        consider(&found->stretch, site, ratio - 1, chance * fmin(ratio, 1) * M_SQRT1_2);
    }
}

static void warn(const findings *found, double faults, kiln_warnings *warnings) {
    if (faults > tolerated_faults)
        kiln_warn(warnings,
                  "the log density over all rows is not finite at %.0f%% of the points near the "
                  "guide; it may reach outside the model's support, or a row that no minibatch "
                  "visited may hold a bad value",
                  100 * faults);
    else if (found->shift.site && found->shift.size > tolerated_shift &&
             found->shift.size / tolerated_shift > found->stretch.size / tolerated_stretch)
        kiln_warn(warnings,
                  "the guide is off centre: by short chains from it, its mean of '%s' is about "
                  "%.1f sd too %s; sample with hmc",
                  found->shift.site->name, fabs(found->shift.measured),
                  found->shift.measured < 0 ? "low" : "high");
    else if (found->stretch.site && found->stretch.size > tolerated_stretch)
        kiln_warn(warnings,
                  "the guide has the wrong spread: by short chains from it, its sd of '%s' is "
                  "about %.0f%% too %s; sample with hmc",
                  found->stretch.site->name, 100 * fabs(found->stretch.measured),
                  found->stretch.measured < 0 ? "small" : "large");
}

static kiln_status judge(kiln_job *job, const settings *set, kiln_values *result) {
    const kiln_computation *plan = &job->first;
    double draws = (double)(set->chains * (set->steps - set->warmup)), faults = 0;
    int input = plan->parameter_count;
    kiln_job_read_variable(job, input++, &faults);
    findings found = {0};
    for (int i = 0; i < plan->model->count && !kiln_failed(); i++) {
        const kiln_site *site = plan->model->sites[i];
        if (!kiln_is_continuous_latent(site)) continue;
        int64_t count = kiln_shape_count(kiln_site_shape(site));
        KILN_SCOPED double *sums = kiln_doubles(SUMS * count);
        for (int s = 0; s < SUMS && !kiln_failed(); s++)
            kiln_job_read_variable(job, input++, sums + s * count);
        if (!kiln_failed()) judge_site(site, sums, draws, &found);
    }
    if (kiln_failed()) return KILN_FAILED;
    kiln_values_put(result, NULL, "shift", (kiln_shape){0}, &found.shift.size);
    kiln_values_put(result, NULL, "stretch", (kiln_shape){0}, &found.stretch.size);
    warn(&found, faults / draws, &result->warnings);
    return kiln_status_now();
}

kiln_status kiln_check_by_chains(kiln_svi *fit, int64_t gradients, kiln_values *result) {
    double work = fmax((double)gradients, KILN_FEWEST_GRADIENTS);
    double vectors = fmin(fmax(floor(work / AMPLE_STEPS / CHAINS_IN_A_VECTOR), 1),
                          (double)MOST_CHAINS / CHAINS_IN_A_VECTOR);
    settings set = {.chains = (int64_t)vectors * CHAINS_IN_A_VECTOR};
    set.steps = (int64_t)work / set.chains;
    set.warmup = set.steps / 4;
    kiln_job job = kiln_svi_child_job(fit, build);
    job.request = &set;
    job.options.seed = kiln_seed_for(job.options.seed, "check");
    int64_t taken = 0;
    if (kiln_job_start(&job) == KILN_OK &&
        kiln_job_set_scalar(&job, (double)fit->steps) == KILN_OK &&
        kiln_job_run(&job, set.steps, NULL, &taken) == KILN_OK)
        judge(&job, &set, result);
    kiln_job_finish(&job);
    return kiln_status_now();
}
