/* Planning each transition, and learning from it. */
#include "inference/hmc/tuning.h"

#include "inference/model/space.h"
#include "inference/runtime/particles.h"

enum { SINGLE_STEPS = 10 };                  /* the first transitions have one leapfrog */
enum { STUCK = 15 };                         /* rejections in a row */
static const double longest_step = M_PI / 2; /* which draws afresh from an exact guide */
static const double most_stretch = 3;
static const double final_share = 0.15; /* of a warm-up, in which the metric is fixed */

kiln_tuning kiln_tuning_make(const kiln_ensemble *ensemble, double spare_leapfrogs,
                             double most_leapfrogs) {
    return (kiln_tuning){.key = kiln_seed_for(ensemble->spec.settings.seed, "hmc steps"),
                         .spare_leapfrogs = spare_leapfrogs,
                         .most_leapfrogs = fmin(most_leapfrogs, 1 << (KILN_HMC_DEPTH - 1)),
                         .step = pow((double)ensemble->dimension + 1, -0.25),
                         .target = ensemble->spec.settings.target_accept,
                         .variance = 1};
}

void kiln_tuning_begin(kiln_tuning *t, int64_t length) {
    t->began = t->learned;
    t->end = t->learned + length;
    t->averaging = kiln_averaging_from(t->step);
}

/* Along a curved ridge or a funnel the slowest motion is no straight line, so SNAPER misses it. */
double kiln_tuning_lengthen(kiln_tuning *t) {
    double before = kiln_mean_leapfrogs(t);
    t->least_log_stretch = t->log_stretch = t->mean_log_stretch =
        fmin(t->mean_log_stretch + log(2), log(most_stretch));
    return kiln_mean_leapfrogs(t) / before;
}

/* ---- Planning ---- */

double kiln_mean_leapfrogs(const kiln_tuning *t) {
    double most = t->most_leapfrogs;
    if (kiln_is_warming_up(t))
        most = fmin(most, 0.5 + fmax(0, (double)(t->learned - SINGLE_STEPS)));
    double log_stretch = kiln_is_warming_up(t) ? t->log_stretch : t->mean_log_stretch;
    return fmin(M_PI / 2 * exp(log_stretch) * sqrt(fmax(t->variance, 1)) / t->step, most);
}

/* The van der Corput sequence, which covers (0, 1) more evenly than chance does. */
static double radical_inverse(int64_t n) {
    double sum = 0;
    for (int bit = 1; n; n >>= 1, bit++) sum += ldexp((double)(n & 1), -bit);
    return sum;
}

/* A chain that has entered a part of the posterior that is too narrow for the shared step could
 * never leave it, nor could another enter. So now and then each takes a much shorter one. */
static double step_of(const kiln_tuning *t, int chain) {
    const double often = 0.15;
    kiln_rng rng = {.key = t->key, .chain = chain, .vectors = t->transitions};
    double chance = kiln_rng_uniform(&rng);
    return chance < often ? t->step * pow(20, -chance / often) : t->step;
}

/* Running averages remember about the last sixth of the warm-up in this frame. The frame counts for
 * as much as a few dozen draws. */
static double rate_of(const kiln_tuning *t, int chains) {
    return 1 / ((double)(t->learned - t->framed) / 6 + 1 + 32.0 / chains);
}

/* ---- Learning ---- */

/* A trajectory that was going well, and then met a density of zero, has hit a wall that no shorter
 * step would avoid. */
static bool hit_wall(const kiln_move *made, int64_t dimension) {
    return !isfinite(made->energy_error) && made->deepest_fall < 10 + 5 * sqrt((double)dimension);
}

/* On a normal target whose energy errors are mostly below 1, none is ever as large as 7. Such an
 * error at a usual step shows a narrower part of the posterior, and raises the target. A chain that
 * stays there counts only as it arrives. Few chains may not find such a part while they warm up, so
 * the target also rises for as long as that costs next to nothing. */
static void learn_step(kiln_tuning *t, const kiln_ensemble *e, const int *rejections) {
    const double highest_target = 0.98, careful_target = 0.95, pace = 0.02;
    double accept = 0, rough = 0, count = 0;
    for (int c = 0; c < e->chains; c++) {
        const kiln_move *made = &e->moves[c];
        if (e->step_sizes[c] < t->step || hit_wall(made, e->dimension)) continue;
        accept += kiln_accept_probability(made);
        rough += !(made->energy_error < 7) && isfinite(made->deepest_fall) && rejections[c] <= 2;
        count++;
    }
    if (count == 0) return;
    bool usual = t->learned > 5 * SINGLE_STEPS && t->averaging.count > SINGLE_STEPS &&
                 t->step < 1.1 * kiln_averaged_step(&t->averaging);
    if (usual && t->target < highest_target)
        t->target = fmin(1 - (1 - t->target) * exp(-rough / count), highest_target);
    if (t->target < careful_target && kiln_mean_leapfrogs(t) < t->spare_leapfrogs)
        t->target = fmin(t->target + pace * (1 - t->target), careful_target);
    double shortfall = t->target * e->best_accept - accept / count;
    t->step = kiln_averaging_next(&t->averaging, 0.5 * shortfall);
}

/* The criterion is the squared change of the squared projection, over the time that it took. */
static void learn_length(kiln_tuning *t, const kiln_ensemble *e, double rate) {
    const double pace = 0.05, memory = 0.95;
    double slope = 0, variance = 0, walls = 0;
    for (int c = 0; c < e->chains; c++) {
        const kiln_move *made = &e->moves[c];
        double accept = kiln_accept_probability(made);
        double change = made->after * made->after - made->before * made->before;
        double time = e->step_sizes[c] * (double)t->leapfrogs;
        variance += fmin(made->before * made->before, 100 * fmax(t->variance, 1)) / e->chains;
        walls += hit_wall(made, e->dimension);
        if (accept > 0 && e->step_sizes[c] == t->step)
            slope += accept * change * (4 * made->after * made->velocity - change / time);
    }
    t->variance += rate * (variance - t->variance);
    if (t->learned < 2 * SINGLE_STEPS || !isfinite(slope * slope)) return;
    slope /= pow(fmax(t->variance, 1), 1.5);
    t->squared_slope = memory * t->squared_slope + (1 - memory) * slope * slope;
    double climbed = t->log_stretch + (slope != 0 ? pace * slope / sqrt(t->squared_slope) : 0);
    /* Only walls take it below its least, and it then returns no faster than it fell. */
    t->log_stretch = 2 * walls > e->chains
                         ? t->log_stretch - pace
                         : fmin(fmax(climbed, fmin(t->log_stretch + pace, t->least_log_stretch)),
                                log(most_stretch));
    t->mean_log_stretch += rate * (t->log_stretch - t->mean_log_stretch);
}

static kiln_status free_stuck_chains(kiln_ensemble *e, int *rejections) {
    int count = 0;
    for (int c = 0; c < e->chains; c++) count += rejections[c] >= STUCK;
    if (count == 0 || 2 * count > e->chains) return KILN_OK;
    KILN_SCOPED bool *stuck = kiln_calloc(e->chains, sizeof *stuck);
    if (!stuck) return KILN_FAILED;
    for (int c = 0; c < e->chains; c++)
        if ((stuck[c] = rejections[c] >= STUCK)) rejections[c] = 0;
    return kiln_ensemble_regroup(e, stuck);
}

static kiln_status learn(kiln_tuning *t, kiln_ensemble *e, int *rejections) {
    for (int c = 0; c < e->chains; c++)
        rejections[c] = e->moves[c].accepted != 0 ? 0 : rejections[c] + 1;
    learn_length(t, e, rate_of(t, e->chains));
    learn_step(t, e, rejections);
    t->learned++;
    if (t->learned == SINGLE_STEPS || t->learned == (2 * t->began + t->end) / 3 ||
        t->learned == t->end) {
        t->step = fmin(kiln_averaged_step(&t->averaging), longest_step);
        t->averaging = kiln_averaging_from(t->step);
    }
    t->step = fmin(t->step, longest_step);
    return free_stuck_chains(e, rejections);
}

/* Lengths vary, so that no orbit keeps coming back to its start. One leapfrog is too short to. */
kiln_status kiln_tuned_transition(kiln_tuning *t, kiln_ensemble *e, int *rejections, double share) {
    const double spread = 0.8;
    double jitter = 1 + spread * (2 * radical_inverse(++t->transitions) - 1);
    t->leapfrogs = 1 + (int64_t)round(jitter * fmax(kiln_mean_leapfrogs(t) - 1, 0));
    /* Until the chains have filled the modes in which they began, a jump would only empty some. */
    if ((t->learned > 3 * SINGLE_STEPS || !kiln_is_warming_up(t)) && kiln_jumps_take(e) != KILN_OK)
        return KILN_FAILED;
    /* Process 0 decides, since another's maths library might round the other way. */
    if (kiln_team_broadcast_processes(e->job.team, t, sizeof *t) != KILN_OK) return KILN_FAILED;
    for (int c = 0; c < e->chains; c++) e->step_sizes[c] = step_of(t, c);
    bool adapts = (double)(t->end - t->learned) > final_share * (double)(t->end - t->began);
    kiln_control control = {.rate = adapts ? rate_of(t, e->chains) : 0, .share = share};
    if (kiln_ensemble_advance(e, t->leapfrogs, control) != KILN_OK) return KILN_FAILED;
    return kiln_is_warming_up(t) ? learn(t, e, rejections) : KILN_OK;
}

/* ---- The frame ---- */

/* The value of `learned` at the end of the window that holds `at`; 0 if it is in none. */
static int64_t window_end(const kiln_tuning *t, int64_t at, int64_t *start) {
    static const double ends[] = {0.1, 0.2, 0.35, 0.6};
    *start = t->began;
    for (size_t i = 0; i < sizeof ends / sizeof *ends; i++) {
        int64_t end = t->began + (int64_t)(ends[i] * (double)(t->end - t->began));
        if (at <= end) return end;
        *start = end;
    }
    return 0;
}

/* A frame that serves is left alone, since an estimate has noise of its own. */
static bool is_slow(const kiln_tuning *t) {
    const double steps_across = 6; /* the slowest direction's sd */
    return steps_across * t->step < sqrt(fmax(t->variance, 1));
}

/* A window's points are spread over it, and are as many as the frame has room for. */
kiln_status kiln_tune_frame(kiln_tuning *t, kiln_ensemble *e, kiln_hmc_frame *frame) {
    enum { SHORTEST_WARMUP = 100, FEWEST_POINTS = 64 };
    int64_t start = 0, end = window_end(t, t->learned, &start);
    if (!frame->block || !end || t->end - t->began < SHORTEST_WARMUP) return KILN_OK;
    int64_t stride = 1 + (end - start - 1) * e->chains / frame->points.capacity;
    if ((end - t->learned) % stride) return KILN_OK;
    if (kiln_team_broadcast_processes(e->job.team, t, sizeof *t) != KILN_OK) return KILN_FAILED;
    if ((is_slow(t) || frame->points.count) && kiln_frame_watch(frame, e) != KILN_OK)
        return KILN_FAILED;
    if (t->learned < end) return KILN_OK;
    if (!is_slow(t) || frame->points.count < FEWEST_POINTS)
        return kiln_frame_forget(frame), KILN_OK;
    t->framed = t->learned;
    t->variance = 1;
    t->averaging = kiln_averaging_from(t->step);
    return kiln_frame_fit(frame, e);
}
