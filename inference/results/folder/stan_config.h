/* The JSON that CmdStan puts beside each file of draws, without which CmdStanPy reads none. */
#ifndef KILN_INFERENCE_RESULTS_FOLDER_STAN_CONFIG_H
#define KILN_INFERENCE_RESULTS_FOLDER_STAN_CONFIG_H

#include "inference/results/results.h"
#include "io/folder/folder.h"

#define KILN_STAN_CONFIG_ENDING "_config.json"

typedef struct kiln_stan_config {
    char name[32];
    const kiln_draws *draws;
    int chain; /* from 1 */
} kiln_stan_config;

/* The file points to `config`, which this fills. */
kiln_folder_file kiln_stan_config_file(kiln_stan_config *config, const kiln_draws *draws,
                                       int chain);

#endif
