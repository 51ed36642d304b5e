/* The models behind the table of posteriors. */
#ifndef KILN_BENCH_POSTERIORS_MODELS_H
#define KILN_BENCH_POSTERIORS_MODELS_H

#include <kiln/kiln.h>

/* regressions.c */
void posterior_blr(void *context);
void posterior_earnings(void *context);
void posterior_eight_schools(void *context);
void posterior_gp_poisson(void *context);
void posterior_kidiq(void *context);
void posterior_kilpisjarvi(void *context);
void posterior_mesquite(void *context);
void posterior_nes(void *context);

/* series.c */
void posterior_ark(void *context);
void posterior_arma(void *context);
void posterior_hmm_drive(void *context);
void posterior_hmm_example(void *context);

/* dynamics.c */
void posterior_lotka_volterra(void *context);

#endif
