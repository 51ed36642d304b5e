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

typedef enum kiln_sampler_kind {
    KILN_BY_NUTS,
    KILN_BY_HMC,
    KILN_BY_USER /* so of the sampler's columns only lp__ is set */
} kiln_sampler_kind;

typedef struct kiln_chain_settings {
    kiln_sampler_kind sampler;
    int count, max_depth;
    int superchains; /* equal groups of adjacent chains that began at one point; or 0 */
    int64_t length, warmup;
    int64_t skipped; /* transitions between two draws */
    double target_accept;
    uint64_t seed;
} kiln_chain_settings;

/* Refuses numbers of chains and of transitions, or a target, that no sampler takes. */
kiln_status kiln_chain_settings_check(const kiln_chain_settings *settings);
/* Fails, naming `what`, unless the value is in the closed range. */
void kiln_check_range(const char *what, int64_t value, int64_t least, int64_t most);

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
int64_t kiln_chains_largest_thinning(const kiln_draws *draws);
/* Where a chain's draw of a site goes; NULL if it is thinned away. */
double *kiln_chains_row(const kiln_draws *draws, const kiln_drawn *drawn, int chain, int64_t draw);
/* A copy of the first `length` draws of some chains, without diagnostics. `length` is a multiple of
 * every site's thinning. NULL on failure. */
kiln_draws *kiln_chains_select(const kiln_draws *draws, const int *chains, int count,
                               int64_t length);

#endif
