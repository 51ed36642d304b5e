/* Simulation-based calibration (Talts, Betancourt, Simpson, Vehtari and Gelman, 2018) of the
 * sampler on a multilevel logistic regression. Each replication draws the latents and the data with
 * GSL, samples the posterior, and ranks each true value among the draws. If the sampler is right,
 * every rank is equally likely. */
#ifndef KILN_BENCH_SAMPLING_CALIBRATION_H
#define KILN_BENCH_SAMPLING_CALIBRATION_H

#include <kiln/kiln.h>

enum { CALIBRATION_QUANTITIES = 6, CALIBRATION_BINS = 10 };
extern const char *const calibration_names[CALIBRATION_QUANTITIES];

typedef struct calibration_settings {
    int replications;
    int64_t warmup;
    uint64_t seed;
    const char *device;
    bool miscalibrated; /* the model counts each row twice, so the check should fail */
    bool lockstep;      /* hmc, in place of nuts */
} calibration_settings;

typedef struct calibration {
    int counts[CALIBRATION_QUANTITIES][CALIBRATION_BINS];
    double p_values[CALIBRATION_QUANTITIES]; /* of Pearson's test that the counts are uniform */
    double least_p_value;
    int64_t divergences, draws;
} calibration;

/* False if the library fails, which leaves kiln_error(). */
bool calibration_run(calibration_settings settings, calibration *found);

#endif
