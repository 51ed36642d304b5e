/* Starting a chain and warming it up. The warm-up estimates the metric at the end of each of a
 * series of growing windows, and tunes the step size throughout and for a while after them. */
#include "inference/nuts/chain.h"

#include "inference/model/init/line_scan.h"
#include "inference/runtime/particles.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_WINDOW = 10, FIRST_DEPTH = 5, MOST_DOUBLINGS = 100 };
enum { CLIMBING_WINDOW = 3, CLIMBING_MEMORY = 5, CLIMBING_DEPTH = 6 };
enum { PATIENT_ATTEMPTS = 20, SWEPT_WINDOW = 2 };
static const double start_radius = 2, least_radius = 1e-3, wild_factor = 1e4;
static const double final_share = 0.12; /* of the warm-up, after the last window */

kiln_chain *kiln_chain_create(kiln_space *space, const kiln_init_region *region,
                              kiln_chain_settings settings, kiln_metric_kind kind) {
    kiln_chain *chain = malloc(sizeof *chain);
    if (!chain) return kiln_fail_memory(), NULL;
    *chain = (kiln_chain){.settings = settings, .space = space, .region = region};
    chain->point = kiln_doubles(kiln_point_size(space));
    chain->spare = kiln_doubles(2 * kiln_point_size(space));
    chain->tree = kiln_tree_create(space, &chain->metric, &chain->rng, settings.max_depth);
    if (chain->point && chain->spare && chain->tree &&
        kiln_metric_init(&chain->metric, kind, space) == KILN_OK &&
        kiln_points_init(&chain->points, kind, space, settings.warmup) == KILN_OK &&
        kiln_min_length_init(&chain->reach, space) == KILN_OK)
        return chain;
    kiln_chain_destroy(chain);
    return NULL;
}

void kiln_chain_destroy(kiln_chain *chain) {
    if (!chain) return;
    kiln_min_length_free(&chain->reach);
    kiln_points_free(&chain->points);
    kiln_metric_free(&chain->metric);
    kiln_tree_destroy(chain->tree);
    free(chain->point);
    free(chain->spare);
    free(chain);
}

/* ---- The step size ---- */

/* Doubles or halves the step until one leapfrog's acceptance crosses the target. */
static void search_step(kiln_chain *chain) {
    double wanted = log(chain->settings.target_accept);
    bool grows = kiln_tree_probe(chain->tree, chain->point, chain->step) > wanted;
    for (int i = 0; i < MOST_DOUBLINGS; i++) {
        double next = grows ? 2 * chain->step : chain->step / 2;
        bool accepted = kiln_tree_probe(chain->tree, chain->point, next) > wanted;
        if (accepted || !grows) chain->step = next;
        if (accepted != grows) break;
    }
    chain->averaging = kiln_averaging_from(chain->step);
}

/* Tuning tries steps so long that they diverge on any posterior. One that diverges while it is near
 * the average shows that the curvature varies from place to place. */
static bool shows_roughness(const kiln_averaging *a, const kiln_transition *made) {
    return made->divergent && a->count > FIRST_WINDOW && made->step < 1.6 * kiln_averaged_step(a);
}

/* ---- Windows ---- */

/* A window is half as long as the adaptation so far. If there is no room for two more after it, it
 * is the last, and runs until the final tuning of the step size. */
static void open_window(kiln_chain *chain) {
    int64_t now = chain->transitions, warmup = chain->settings.warmup;
    int64_t last = warmup - (int64_t)fmax(final_share * (double)warmup, FIRST_WINDOW);
    int64_t half = (now - chain->origin) / 2, length = half > FIRST_WINDOW ? half : FIRST_WINDOW;
    chain->window_end = now + 3 * length > last ? last : now + length;
    if (chain->window_end <= now) return;
    chain->rough = false;
    kiln_points_restart(&chain->points, chain->space, chain->window_end - now);
    if (chain->window_end == last)
        kiln_min_length_restart(&chain->reach, chain->space, chain->point, last - now);
}

/* Under a poor metric a full trajectory is very long, and a short one teaches as much. */
static int depth_limit(const kiln_chain *chain) {
    int limit = FIRST_DEPTH + chain->windows / 2, most = chain->settings.max_depth;
    bool early = 5 * (chain->transitions - chain->origin) < chain->settings.warmup;
    return early && limit < most ? limit : most;
}

/* Far from the bulk, whichever direction is quickest turns each trajectory at once, and the others
 * creep. So a chain that is still climbing after its first windows ignores short U-turns. */
static int least_depth(const kiln_chain *chain, double step, int most) {
    bool climbing = chain->windows >= CLIMBING_WINDOW && chain->transitions < chain->window_end &&
                    chain->transitions < chain->climbed + CLIMBING_MEMORY;
    if (climbing) return most < CLIMBING_DEPTH ? most : CLIMBING_DEPTH;
    return kiln_min_length_depth(&chain->reach, step, most);
}

static void adapt_afresh(kiln_chain *chain) {
    chain->origin = chain->climbed = chain->transitions;
    chain->windows = 0;
    chain->rough = false;
    chain->step = 1;
    kiln_metric_guess(&chain->metric, chain->space, chain->point);
    kiln_min_length_restart(&chain->reach, chain->space, chain->point, 0);
    search_step(chain);
    open_window(chain);
}

/* NaN unless the gradient is finite too. */
static double log_density_at(void *context, const double *position) {
    kiln_chain *chain = context;
    kiln_space *space = chain->space;
    double *point = memcpy(chain->spare, position, (size_t)space->size * sizeof *point);
    kiln_space_evaluate(space, point);
    double density = kiln_space_once(space, kiln_log_density(space, point));
    for (int64_t i = 0; i < space->size; i++)
        if (!isfinite(kiln_gradient(space, point)[i])) density = NAN;
    kiln_space_sum(space, &density, 1);
    return density;
}

/* Returns whether the sweep has moved the chain, which then begins its adaptation again. */
static bool leap(kiln_chain *chain, bool (*sweep_by)(const kiln_line_scan *, double *, double *)) {
    kiln_space *space = chain->space;
    const kiln_init_region *region = chain->region;
    int first_span = chain->rng.chain * region->layout.count / chain->settings.count;
    kiln_line_scan sweep = {&region->layout, region->movable, space->places, space->size,
                            log_density_at,  chain,           first_span};
    if (!sweep_by(&sweep, chain->point, chain->spare + kiln_point_size(space))) return false;
    kiln_space_evaluate(space, chain->point);
    kiln_space_align(space, chain->point);
    adapt_afresh(chain);
    return true;
}

bool kiln_chain_leap_to_bump(kiln_chain *chain) { return leap(chain, kiln_line_scan_to_bump); }

/* Once a chain that is past its pilots has reached the bulk, and while most of its warm-up is
 * ahead. */
static bool is_due_for_sweep(const kiln_chain *chain) {
    return chain->region->random && chain->windows == SWEPT_WINDOW &&
           chain->origin >= chain->region->pilot_transitions &&
           2 * chain->transitions <= chain->settings.warmup;
}

/* In the bulk, a transition changes the log density by about the root of the dimension. */
static kiln_status learn(kiln_chain *chain, const kiln_transition *made, double gain) {
    if (gain > 10 + 4 * sqrt((double)chain->space->dimension)) chain->climbed = chain->transitions;
    if (chain->transitions <= chain->window_end && made->moved)
        kiln_points_add(&chain->points, chain->space, chain->point);
    kiln_min_length_learn(&chain->reach, chain->space, &chain->points, chain->point,
                          made->step * (double)made->leapfrogs);
    chain->rough |= shows_roughness(&chain->averaging, made);
    chain->step =
        kiln_averaging_next(&chain->averaging, chain->settings.target_accept - made->accept);
    if (chain->transitions == chain->window_end || chain->transitions == chain->settings.warmup)
        chain->step = kiln_averaged_step(&chain->averaging);
    if (chain->transitions != chain->window_end) return KILN_OK;
    if (kiln_metric_estimate(&chain->metric, chain->space, &chain->points) != KILN_OK)
        return KILN_FAILED;
    chain->windows++;
    if (is_due_for_sweep(chain) && leap(chain, kiln_line_scan_from)) return KILN_OK;
    search_step(chain);
    open_window(chain);
    return KILN_OK;
}

/* Where some parts of the posterior are too narrow for the tuned step, a chain would stick in them,
 * and lengthened trajectories find such parts. Its steps are then shortened at random. */
static double next_step(kiln_chain *chain) {
    bool varies = chain->rough || chain->reach.least_time > 0;
    if (chain->transitions < chain->settings.warmup || !varies) return chain->step;
    return chain->step * pow(3, -kiln_rng_uniform(&chain->rng));
}

kiln_status kiln_chain_advance(kiln_chain *chain, kiln_transition *made) {
    double step = next_step(chain);
    int most = depth_limit(chain), least = least_depth(chain, step, most);
    /* A trajectory that has gone past its turn may not find the next one for long. */
    if (chain->reach.least_time > 0 && least + 1 < most) most = least + 1;
    double before = kiln_log_density(chain->space, chain->point);
    *made = kiln_tree_transition(chain->tree, chain->point, step, least, most);
    if (chain->transitions++ < chain->settings.warmup &&
        learn(chain, made, kiln_log_density(chain->space, chain->point) - before) != KILN_OK)
        return KILN_FAILED;
    return chain->space->failed ? KILN_FAILED : KILN_OK;
}

/* ---- Starting ---- */

/* `start` may be NULL. Returns whether the density and its gradient are finite. */
static bool try_start(kiln_chain *chain, const double *start, double radius) {
    kiln_space *space = chain->space;
    double *point = chain->point;
    kiln_rng_uniforms(&chain->rng, space, point);
    for (int64_t i = 0; i < space->size; i++) {
        int64_t place = space->places[i];
        double offset = chain->region->movable[place] ? radius * (2 * point[i] - 1) : 0;
        point[i] =
            start && !isnan(start[place]) ? start[place] : chain->region->centre[place] + offset;
    }
    kiln_space_evaluate(space, point);
    kiln_space_align(space, point);
    double faults = 0;
    for (int64_t i = space->size; i < kiln_point_size(space); i++) faults += !isfinite(point[i]);
    kiln_space_sum(space, &faults, 1);
    return faults == 0;
}

double kiln_chain_try_centre(kiln_chain *chain) {
    try_start(chain, NULL, 0);
    return kiln_log_density(chain->space, chain->point);
}

/* A large correlation matrix is nearly singular at most points of the usual radius. Rounding then
 * swamps the energy, and the chain never moves. */
static bool is_wild(const kiln_chain *chain) {
    double centre = chain->region->centre_density;
    return kiln_log_density(chain->space, chain->point) <
           centre - wild_factor * (fabs(centre) + 100);
}

/* Coefficients of large, unscaled columns overflow the model unless they start near zero. So after
 * some attempts the radius shrinks, and a proposal gives way to the centre. */
bool kiln_chain_restart(kiln_chain *chain, const double *start) {
    double radius = start_radius;
    for (int attempt = 1;; attempt++) {
        bool patient = attempt <= PATIENT_ATTEMPTS, last = attempt == KILN_START_ATTEMPTS;
        bool finite =
            try_start(chain, patient || !chain->region->random ? start : NULL, last ? 0 : radius);
        if (finite && (last || radius < least_radius || !is_wild(chain))) break;
        if (last) return false;
        radius *= finite ? 0.5 : patient ? 1 : 0.8;
    }
    adapt_afresh(chain);
    return true;
}

bool kiln_chain_begin(kiln_chain *chain, int number, int64_t transitions, const double *start) {
    /* These words are hashed into the seed, so they cannot change without changing the draws. */
    const char *purpose = transitions ? "nuts, after scouting" : "nuts";
    chain->rng = (kiln_rng){.key = kiln_seed_for(chain->settings.seed, purpose), .chain = number};
    chain->transitions = transitions;
    return kiln_chain_restart(chain, start);
}
