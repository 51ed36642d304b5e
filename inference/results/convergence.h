/* R-hat, effective sample sizes and Monte Carlo errors of one quantity. */
#ifndef KILN_INFERENCE_RESULTS_CONVERGENCE_H
#define KILN_INFERENCE_RESULTS_CONVERGENCE_H

#include <kiln/chains.h>

enum { KILN_LEAST_DIAGNOSED = 4 }; /* draws in a chain */

/* Working memory for quantities with that many chains and draws in each. NULL on failure. */
typedef struct kiln_convergence kiln_convergence;
kiln_convergence *kiln_convergence_create(int chains, int64_t length);
void kiln_convergence_destroy(kiln_convergence *workspace);

/* Draw i of chain c is draws[(c * length + i) * stride]. */
kiln_diagnostics kiln_convergence_diagnose(kiln_convergence *workspace, const double *draws,
                                           int64_t stride);

/* Nested R-hat (Margossian and others, 2024), from the moments of equally long chains, which are
 * added in order. Set `size` and zero the rest. */
typedef struct kiln_nesting {
    int size; /* the chains in a superchain: at least two */
    int added;
    double own_mean, mean; /* of the latest superchain's chains, and of the superchains */
    double within, between;
} kiln_nesting;
void kiln_nesting_add(kiln_nesting *nesting, double mean, double variance);
double kiln_nested_r_hat(const kiln_nesting *nesting);

/* The estimated Bayesian fraction of missing information of one chain (Betancourt, 2016). */
double kiln_e_bfmi(const double *energies, int64_t length);

#endif
