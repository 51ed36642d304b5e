/* Runs the simulation-based calibration of nuts or hmc, and prints its ranks. */
#include "bench/sampling/calibration.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    calibration_settings settings = {.replications =
                                         argc > 1 ? (int)strtol(argv[1], NULL, 10) : 2000,
                                     .seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 0,
                                     .lockstep = argc > 3 && strcmp(argv[3], "hmc") == 0};
    if (argc > 3 + settings.lockstep || settings.replications < 5 * CALIBRATION_BINS) {
        fprintf(stderr,
                "usage: calibrate [REPLICATIONS [SEED [hmc]]], with at least 50 replications\n");
        return 2;
    }
    calibration found;
    if (!calibration_run(settings, &found)) {
        fprintf(stderr, "error: %s\n", kiln_error());
        return 1;
    }
    printf("%-15s %7s  ranks, by tenths\n", "quantity", "p");
    for (int q = 0; q < CALIBRATION_QUANTITIES; q++) {
        printf("%-15s %7.3f ", calibration_names[q], found.p_values[q]);
        for (int bin = 0; bin < CALIBRATION_BINS; bin++) printf(" %4d", found.counts[q][bin]);
        printf("\n");
    }
    bool passes = found.least_p_value > 0.01 / CALIBRATION_QUANTITIES;
    printf("%" PRId64 " of %" PRId64
           " transitions diverged. At the 1%% level for all six, it %s.\n",
           found.divergences, found.draws, passes ? "passes" : "FAILS");
    return !passes;
}
