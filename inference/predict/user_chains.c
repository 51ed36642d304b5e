/* Turning a user's own chains on a density into draws that can be written and predicted from. */
#include "base/float_environment.h"
#include "inference/model/recording.h"
#include "inference/predict/record_fit.h"
#include "inference/runtime/particles.h"

#include <inttypes.h>
#include <math.h>

/* Random numbers count the draws in 32 bits. */
static const int64_t most_draws = 1000000000;

typedef struct user_chains {
    kiln_recording recording;
    kiln_chain_settings settings;
    const double *positions;
} user_chains;

static const double *position_of(const user_chains *all, int64_t row) {
    return all->positions ? all->positions + row * all->recording.density->dimension : NULL;
}

/* No sampler accepts a position without density, so one shows a mistake, as in the layout. */
static kiln_status store_log_densities(const user_chains *all) {
    kiln_density *density = all->recording.density;
    double *column = all->recording.draws->chains->sampler->sites[KILN_LP].draws;
    int64_t length = all->settings.length;
    for (int64_t row = 0; row < all->settings.count * length; row++) {
        const double *position = position_of(all, row);
        if (kiln_density_gradient(density, position, &column[row], NULL) != KILN_OK)
            return KILN_FAILED;
        if (isfinite(column[row])) continue;
        kiln_density_check(density, position);
        kiln_error_prepend("draw %" PRId64 " of chain %" PRId64 " has no finite log density: ",
                           row % length + 1, row / length + 1);
        return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status record_task(kiln_worker *worker, void *context) {
    user_chains *all = context;
    int64_t length = all->settings.length;
    for (int64_t row = 0; row < all->settings.count * length; row++)
        if (kiln_recording_add(&all->recording, worker, worker->index == 0, (int)(row / length),
                               row % length, position_of(all, row)) != KILN_OK)
            return KILN_FAILED;
    return KILN_OK;
}

static kiln_status record(user_chains *all, kiln_density *density) {
    kiln_recording *recording = &all->recording;
    kiln_status room =
        kiln_recording_of_density(recording, density, all->settings, KILN_DRAW_BUDGET);
    const int64_t sizes[] = {all->settings.count, all->settings.length};
    if (kiln_processes_agree(room, kiln_hash_bytes(0, sizes, sizeof sizes), "numbers of draws") !=
            KILN_OK ||
        store_log_densities(all) != KILN_OK ||
        kiln_team_run(density->job.team, record_task, all) != KILN_OK)
        return KILN_FAILED;
    for (int c = 0; c < all->settings.count; c++)
        if (kiln_recording_assemble(recording, c, all->settings.length) != KILN_OK)
            return KILN_FAILED;
    kiln_draws *draws = recording->draws;
    if (kiln_recording_review(recording, draws) == KILN_NOT_CONVERGED)
        draws->ending = KILN_UNCONVERGED;
    if (kiln_failed()) return KILN_FAILED;
    draws->training = kiln_training_record(&density->job.options, NULL, density->job.request);
    return kiln_status_now();
}

kiln_draws *kiln_density_draws(kiln_density *density, const double *positions, int chains,
                               int64_t length) {
    KILN_DEFAULT_FENV;
    if (kiln_density_begin_call(density, positions) != KILN_OK) return NULL;
    if (chains < 1 || length < 1 || length > most_draws / chains) {
        kiln_fail("there are %d chains of %" PRId64
                  " draws, but both must be positive, with at most %" PRId64 " draws in all",
                  chains, length, most_draws);
        return NULL;
    }
    if (kiln_density_start_sites(density) != KILN_OK) return NULL;
    /* The columns of NUTS stay 0, which is below any maximum depth. */
    user_chains all = {.settings = {.count = chains,
                                    .length = length,
                                    .max_depth = 1,
                                    .seed = density->job.options.seed,
                                    .sampler = KILN_BY_USER},
                       .positions = positions};
    kiln_draws *draws = NULL;
    if (record(&all, density) == KILN_OK) {
        draws = all.recording.draws;
        all.recording.draws = NULL;
    }
    kiln_recording_free(&all.recording);
    return draws;
}
