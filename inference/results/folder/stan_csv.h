/* Writing draws as CmdStan does. */
#ifndef KILN_INFERENCE_RESULTS_FOLDER_STAN_CSV_H
#define KILN_INFERENCE_RESULTS_FOLDER_STAN_CSV_H

#include "inference/results/chains.h"
#include "io/folder/folder.h"
#include "io/write/writers.h"

#define KILN_STAN_CONFIG_ENDING "_config.json"

kiln_named_array kiln_drawn_array(const kiln_drawn_site *site); /* all its draws, borrowed */

/* Whether CSV files have room for all the sites. If not, they get the smallest. */
bool kiln_chains_fit_csv(const kiln_draws *draws);

typedef struct kiln_chain_file {
    char name[32];
    const kiln_draws *draws;
    int chain;
    int64_t first, end; /* row -1 is the header */
} kiln_chain_file;

/* Sets one of `files` for each chain, which holds its first `length` draws. They point into the
 * result, which the caller frees; NULL on failure. */
kiln_chain_file *kiln_chain_files(const kiln_draws *draws, int64_t length, kiln_folder_file *files);
/* Adds the draws from `first` to before `end` to such a file. */
kiln_status kiln_chain_append(const char *folder, const kiln_draws *draws, int chain, int64_t first,
                              int64_t end);

/* The configuration of a file of draws, of a chain or not; `chain` counts from 0. The result points
 * to `config`, which this fills. */
kiln_folder_file kiln_stan_config_file(kiln_chain_file *config, const kiln_draws *draws, int chain);

#endif
