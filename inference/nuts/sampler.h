/* A sampler, as the files of this folder share it. */
#ifndef KILN_INFERENCE_NUTS_SAMPLER_H
#define KILN_INFERENCE_NUTS_SAMPLER_H

#include "inference/model/recording.h"
#include "inference/nuts/chain.h"
#include "inference/results/folder/growing.h"

#include <kiln/data.h>
#include <kiln/nuts.h>
#include <stdatomic.h>

enum { KILN_NO_CHAIN = -1 };

/* All that one worker has. */
typedef struct kiln_runner {
    kiln_space space;
    double *position; /* whole, but with only the coordinates that its sites need */
    bool gathers;     /* some worker's sites need coordinates that another holds */
    kiln_chain *chain;
    int number;        /* of the chain that it is running, or KILN_NO_CHAIN */
    double best_score; /* of that chain's pilots */
    int begun;         /* how many it has begun */
} kiln_runner;

/* Whether it keeps its chain's records for this process. */
static inline bool kiln_runner_leads(const kiln_runner *runner, const kiln_worker *worker) {
    return !runner->space.worker || worker->index == 0;
}

typedef struct kiln_chain_record {
    int64_t transitions, divergences;
    const double *start; /* a whole position */
    double score;        /* of its best pilot */
    bool unstartable;
} kiln_chain_record;

struct kiln_nuts {
    kiln_nuts_options options; /* validated */
    kiln_chain_settings settings;
    kiln_metric_kind metric;
    kiln_warnings warnings;
    kiln_nuts_facts facts;
    kiln_nuts_progress progress;

    kiln_data *fitted; /* the parameters of the fit that it started from, or NULL */
    double *starts;    /* whole positions: one for all chains, or one for each */
    kiln_init_region region;
    double *proposals;  /* whole positions for some of each chain's pilots, or NULL */
    double *pilot_ends; /* where each chain's best pilot ended, as far as this process has it */
    bool piloting;      /* the rounds run pilots, not yet chains */
    kiln_density density;
    kiln_runner **runners; /* by worker; each is allocated by its own thread */

    kiln_chain_record *chains;
    atomic_int next_chain;
    double deadline; /* of this round */
    kiln_recording recording;
    kiln_draws *reviewed; /* a finished run's result, until it is handed over */
    kiln_growing_files stream;
    bool broken;
};

/* As kiln_nuts_create_with, but the draws of huge sites hold at most `budget` numbers. */
kiln_nuts *kiln_nuts_create_within(const kiln_nuts_options *options, int64_t budget);

/* ---- settings.c ---- */

/* Fills in `options` and `settings`, and gives what the density takes. */
kiln_status kiln_nuts_validate(kiln_nuts *sampler, const kiln_nuts_options *options,
                               kiln_run_options *run);
kiln_status kiln_nuts_choose_metric(kiln_nuts *sampler);

/* ---- init.c ---- */

/* Before the density is planned, and after. */
kiln_status kiln_nuts_take_parameters(kiln_nuts *sampler);
kiln_status kiln_nuts_find_starts(kiln_nuts *sampler);
/* Once the runners are open. */
kiln_status kiln_nuts_find_centre(kiln_nuts *sampler);
/* Records why that chain could not begin, and returns KILN_FAILED. */
kiln_status kiln_nuts_refuse_start(const kiln_nuts *sampler, int chain);

/* ---- multistart.c ---- */

/* Decides how many there are, and makes their proposals. */
kiln_status kiln_multistart_prepare(kiln_nuts *sampler);
/* After each transition of a pilot: ends it, and starts the next, if that is due. */
void kiln_multistart_advance(kiln_nuts *sampler, const kiln_worker *worker, kiln_runner *runner);
/* Once all have ended, between rounds: gives each chain its start. */
void kiln_multistart_choose(kiln_nuts *sampler);

/* ---- runner.c ---- */

/* Tasks for the team, whose context is the sampler. */
kiln_status kiln_runner_open(kiln_worker *worker, void *context);
kiln_status kiln_runner_close(kiln_worker *worker, void *context);

/* ---- record.c ---- */

kiln_status kiln_runner_open_record(kiln_nuts *sampler, const kiln_worker *worker,
                                    kiln_runner *runner);
/* Stores this worker's part of the chain's latest draw. */
kiln_status kiln_nuts_record(kiln_nuts *sampler, const kiln_worker *worker, kiln_runner *runner,
                             const kiln_transition *made);

#endif
