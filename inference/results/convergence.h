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

/* The estimated Bayesian fraction of missing information of one chain (Betancourt, 2016). */
double kiln_e_bfmi(const double *energies, int64_t length);

#endif
