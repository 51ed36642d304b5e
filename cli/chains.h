/* What the commands that run Markov chains share. */
#ifndef KILN_CLI_CHAINS_H
#define KILN_CLI_CHAINS_H

#include "cli/command.h"
#include "cli/display.h"

/* The fit in the folder that --fit names; NULL on failure. */
kiln_svi *kiln_load_given_fit(const kiln_invocation *call);
/* As the library takes it, from a flag that is -1 unless it is given. */
int64_t kiln_warmup_of(int64_t flag);

/* Returns whether the chains are to go on: with files to keep whole, a signal stops them here. */
bool kiln_show_chains(const kiln_invocation *call, kiln_meter *meter,
                      const kiln_nuts_progress *progress);
void kiln_print_chains_taken(const kiln_invocation *call, const kiln_nuts_progress *progress);
/* Keeps the error. A process that ended before the first had written its files would make mpirun
 * kill that one. */
void kiln_wait_for_files(void);

#endif
