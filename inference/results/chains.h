/* What a set of draws holds besides its sites, when it came from Markov chains. */
#ifndef KILN_INFERENCE_RESULTS_CHAINS_H
#define KILN_INFERENCE_RESULTS_CHAINS_H

#include "inference/results/results.h"

#include <kiln/chains.h>

/* The sampler's columns, in order. */
enum {
    KILN_LP,
    KILN_ACCEPT_STAT,
    KILN_STEP_SIZE,
    KILN_TREE_DEPTH,
    KILN_LEAPFROGS,
    KILN_DIVERGENT,
    KILN_ENERGY,
    KILN_SAMPLER_COLUMNS
};

enum { KILN_USUAL_CHAINS = 4 };

typedef struct kiln_chain_settings {
    int count, max_depth;
    int64_t length, warmup;
    double target_accept;
    uint64_t seed;
    bool external; /* a user's own sampler ran them, so of the sampler's columns only lp__ is set */
} kiln_chain_settings;

/* A site with fewer draws than the chains have is thinned: it keeps every k-th of each chain. */
typedef struct kiln_chains {
    kiln_chain_settings settings;
    kiln_draws *sampler;
    kiln_chain_facts facts[];
} kiln_chains;

/* Draws with zeroed sampler's columns and no sites yet; NULL on failure. */
kiln_draws *kiln_chains_create(kiln_chain_settings settings);
void kiln_chains_destroy(kiln_chains *chains); /* for kiln_draws_destroy */
/* The k above: 1 for a site that has all its draws. */
int64_t kiln_chains_thinning(const kiln_draws *draws, const kiln_drawn_site *site);
/* Where a chain's draw of a site goes; NULL if it is thinned away. */
double *kiln_chains_row(const kiln_draws *draws, const kiln_drawn *drawn, int chain, int64_t draw);
/* A copy of the first `length` draws of some chains, without diagnostics. `length` is a multiple of
 * every site's thinning. NULL on failure. */
kiln_draws *kiln_chains_select(const kiln_draws *draws, const int *chains, int count,
                               int64_t length);

#endif
