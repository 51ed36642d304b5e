/* Draws that came from Markov chains: what the sampler did, and how far to trust them. Each site
 * holds its chains one after another, all of the same length. Whatever these calls return is owned
 * by the draws, and later versions add fields at the ends of the structs. */
#ifndef KILN_CHAINS_H
#define KILN_CHAINS_H

#include <kiln/results.h>

/* 0 if the draws are independent, as a guide's or a prior's are. */
KILN_API int kiln_draws_chain_count(const kiln_draws *draws);

/* The sampler's own columns, as scalar sites with Stan's names and in its order: lp__,
 * accept_stat__, stepsize__, treedepth__, n_leapfrog__, divergent__ and energy__. NULL if there are
 * no chains. */
KILN_API const kiln_draws *kiln_draws_sampler(const kiln_draws *draws);

/* One chain, after its warm-up. */
typedef struct kiln_chain_facts {
    double step_size, accept; /* the means of stepsize__ and accept_stat__ */
    double e_bfmi;            /* below 0.3, momentum explores the energy too slowly */
    int64_t divergences;
    int64_t cut_short; /* transitions that reached the maximum tree depth */
    int64_t leapfrogs;
} kiln_chain_facts;

/* NULL if there is no such chain. They count from 0. */
KILN_API const kiln_chain_facts *kiln_draws_chain(const kiln_draws *draws, int chain);

/* As defined by Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021), over split chains. All are
 * NaN if a draw is, or with fewer than 4 draws in a chain; r_hat is NaN for a constant. */
typedef struct kiln_diagnostics {
    double r_hat;              /* rank-normalised: the larger of the plain and the folded one */
    double ess_bulk, ess_tail; /* effective sample sizes */
    double mcse_mean, mcse_sd; /* Monte Carlo standard errors */
    /* Of Margossian and others (2024), over groups of chains that began at one point. NaN unless
     * the draws are hmc's. */
    double r_hat_nested;
} kiln_diagnostics;

/* NULL if there are no chains, or no such element. `site` came from kiln_draws_at or _find. */
KILN_API const kiln_diagnostics *kiln_drawn_diagnostics(const kiln_drawn_site *site,
                                                        int64_t element);

#endif
