/* Times the sampler's leapfrog on a workload, in one real chain, and prints a line of JSON:
 * leapfrogs DEVICE CASE WARMUP DRAWS. `steps --help` lists the cases. */
#include "bench/workloads/workloads.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Keeps the first report after the warm-up. */
static bool watch(const kiln_nuts_progress *progress, void *context) {
    kiln_nuts_progress *warm = context;
    if (!warm->draws) *warm = *progress;
    return true;
}

static void print_result(const char *name, const kiln_nuts_facts *facts,
                         const kiln_nuts_progress *warm, const kiln_draws *draws) {
    const kiln_nuts_progress *all = facts->progress;
    kiln_nuts_progress from = warm->draws < all->draws ? *warm : (kiln_nuts_progress){0};
    const kiln_chain_facts *chain = kiln_draws_chain(draws, 0);
    printf(
        "{\"system\": \"kiln\", \"case\": \"%s\", \"leapfrog_us\": %.2f, \"with_warmup_us\": %.2f, "
        "\"leapfrogs_a_draw\": %.1f, \"accept\": %.3f, \"divergences\": %" PRId64
        ", \"seconds\": %.3f, \"device\": \"%s\", \"precision\": %d, \"metric\": \"%s\"}\n",
        name, 1e6 * (all->seconds - from.seconds) / (double)(all->leapfrogs - from.leapfrogs),
        1e6 * all->seconds / (double)all->leapfrogs, (double)chain->leapfrogs / (double)all->draws,
        chain->accept, chain->divergences, all->seconds, facts->device, facts->precision,
        facts->metric);
}

int main(int argc, char **argv) {
    if (argc != 5) return fputs("usage: leapfrogs DEVICE CASE WARMUP DRAWS\n", stderr), 2;
    bench_case chosen;
    bench_instance instance;
    if (!bench_case_parse(argv[2], &(bench_settings){.device = argv[1], .precision = 32},
                          &chosen) ||
        !bench_instance_create(&chosen, &instance))
        return 1;
    kiln_svi_options fit = bench_instance_options(&instance);
    kiln_nuts_progress warm = {0};
    kiln_nuts *sampler =
        kiln_nuts_create(.model = fit.model, .context = fit.context, .data = fit.data,
                         .device = fit.device, .workers = fit.workers, .precision = fit.precision,
                         .chains = 1, .warmup = strtol(argv[3], NULL, 10),
                         .draws = strtol(argv[4], NULL, 10), .progress = watch,
                         .progress_context = &warm);
    kiln_draws *draws = kiln_nuts_run(sampler) != KILN_FAILED ? kiln_nuts_draws(sampler) : NULL;
    bool done = draws || bench_report_error();
    if (draws) print_result(argv[2], kiln_nuts_facts_of(sampler), &warm, draws);
    kiln_draws_destroy(draws);
    kiln_nuts_destroy(sampler);
    bench_instance_destroy(&instance);
    return !done;
}
