/* A sampler, as the files of this folder share it. It runs in stages, each a warm-up and then a
 * full set of draws. If those fall short, a longer stage replaces them. */
#ifndef KILN_INFERENCE_HMC_SAMPLER_H
#define KILN_INFERENCE_HMC_SAMPLER_H

#include "inference/hmc/tuning.h"
#include "inference/results/folder/growing.h"

#include <kiln/hmc.h>

enum { KILN_USUAL_HMC_DRAWS = 4000 }; /* in all, at the least */

struct kiln_hmc {
    kiln_hmc_options options; /* validated; its fit is the sampler's own unless it is borrowed */
    bool borrows_fit;
    /* In leapfrogs of all chains. A refinement keeps within it from the start; any other run
     * finishes its first stage whatever that costs. */
    double budget;
    double spare; /* those that nobody would notice */
    bool refines;
    double elements; /* of the sites that are recorded */
    double room;     /* as in kiln_leapfrog_spec */
    kiln_warnings warnings;
    kiln_hmc_facts facts;
    kiln_hmc_progress progress;
    enum {
        KILN_FITTING,
        KILN_STARTING,
        KILN_WARMING_UP,
        KILN_SAMPLING,
        KILN_DONE,
        KILN_BROKEN
    } phase;

    kiln_ensemble ensemble;
    kiln_hmc_frame frame;
    kiln_tuning tuning;
    int *rejections;
    struct kiln_training *training;

    kiln_chain_settings settings; /* of this stage */
    int stage;
    kiln_recording recording; /* of the latest stage that has ended its warm-up */
    int64_t made, streamed;   /* a chain's transitions since then, and its draws in the files */
    kiln_growing_files stream;
    kiln_draws *reviewed; /* the latest finished stage's draws, until they are handed over */
    kiln_status verdict;  /* on those */
    bool cut_short;       /* they fall short, and the budget allows no other stage */
};

#endif
