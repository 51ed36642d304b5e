/* The trial of longer trajectories. A coordinate's stride is its mean squared jump over twice its
 * variance, which is one minus its autocorrelation. */
#include "inference/nuts/min_length.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TRIAL_LENGTH = 60, LEAST_WINDOW = 4 * TRIAL_LENGTH };
/* A slow coordinate's draw is worth less than 0.3 of an independent one. */
static const double slow_stride = 0.45, lengthening = 4, least_payoff = 0.5;

kiln_status kiln_min_length_init(kiln_min_length *reach, const kiln_space *space) {
    *reach = (kiln_min_length){.previous = kiln_doubles(3 * space->size)};
    if (!reach->previous) return KILN_FAILED;
    reach->jumps = reach->previous + space->size;
    reach->weights = reach->jumps + space->size;
    return KILN_OK;
}

void kiln_min_length_free(kiln_min_length *reach) { free(reach->previous); }

static void clear_totals(kiln_min_length *reach, const kiln_space *space) {
    reach->time = 0;
    memset(reach->jumps, 0, (size_t)space->size * sizeof *reach->jumps);
}

void kiln_min_length_restart(kiln_min_length *reach, const kiln_space *space, const double *point,
                             int64_t length) {
    reach->least_time = 0;
    reach->watched = 0;
    reach->baseline = length < LEAST_WINDOW ? 0 : length - TRIAL_LENGTH;
    memcpy(reach->previous, point, (size_t)space->size * sizeof *point);
    clear_totals(reach, space);
}

/* The share of an independent draw that the slow coordinates' are worth; NaN if there are none. */
static double worth(const kiln_min_length *reach, kiln_space *space, int64_t transitions) {
    double sums[] = {kiln_space_dot(space, reach->weights, reach->jumps), 0};
    for (int64_t i = space->counted; i < space->size; i++) sums[1] += reach->weights[i] > 0;
    kiln_space_sum(space, sums, 2);
    double stride = sums[0] / sums[1] / (double)transitions;
    return stride > 1 ? 1 : stride / (2 - stride);
}

static void begin_trial(kiln_min_length *reach, kiln_space *space, const kiln_points *points) {
    for (int64_t i = 0; i < space->size; i++) {
        double weight = (double)points->count / (2 * points->squares[0][i]);
        reach->weights[i] =
            weight * reach->jumps[i] < slow_stride * (double)reach->baseline ? weight : 0;
    }
    reach->usual_worth = worth(reach, space, reach->baseline);
    reach->usual_time = reach->time / (double)reach->baseline;
    if (reach->usual_worth > 0) reach->least_time = lengthening * reach->usual_time;
    clear_totals(reach, space);
}

static void end_trial(kiln_min_length *reach, kiln_space *space) {
    double gain = worth(reach, space, TRIAL_LENGTH) / reach->usual_worth;
    double cost = reach->time / TRIAL_LENGTH / reach->usual_time;
    if (!(gain > least_payoff * cost)) reach->least_time = 0;
    reach->baseline = 0;
}

void kiln_min_length_learn(kiln_min_length *reach, kiln_space *space, const kiln_points *points,
                           const double *point, double time) {
    if (!reach->baseline) return;
    for (int64_t i = 0; i < space->size; i++) {
        reach->jumps[i] += (point[i] - reach->previous[i]) * (point[i] - reach->previous[i]);
        reach->previous[i] = point[i];
    }
    reach->time += time;
    if (++reach->watched == reach->baseline) begin_trial(reach, space, points);
    if (reach->watched == reach->baseline + TRIAL_LENGTH) end_trial(reach, space);
}

/* One more doubling still stays short of the maximum, whose being reached is a warning. */
int kiln_min_length_depth(const kiln_min_length *reach, double step, int max_depth) {
    if (reach->least_time == 0) return 0;
    return (int)fmax(0, fmin(round(log2(reach->least_time / step)), max_depth - 2));
}
