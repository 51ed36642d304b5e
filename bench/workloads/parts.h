/* The models and the data generators that the table of workloads pairs up. */
#ifndef KILN_BENCH_PARTS_H
#define KILN_BENCH_PARTS_H

#include "bench/workloads/workloads.h"

void bench_regression(void *context);
void bench_multilevel(void *context);
void bench_mixture(void *context);
void bench_local(void *context);
void bench_counts(void *context);
void bench_schools(void *context);
void bench_vae(void *context);
void bench_vae_guide(void *context);

bool bench_regression_data(bench_instance *instance);
bool bench_multilevel_data(bench_instance *instance);
bool bench_mixture_data(bench_instance *instance);
bool bench_local_data(bench_instance *instance);
bool bench_counts_data(bench_instance *instance);
bool bench_schools_data(bench_instance *instance);
bool bench_vae_data(bench_instance *instance);

enum { BENCH_VAE_HIDDEN = 400, BENCH_VAE_LATENT = 50 };

#endif
