/* Choosing where a density's chains run: on a GPU, on workers that share each, or side by side. */
#include "inference/model/density.h"

#include "parallel/placement/machine.h"

#include <math.h>
#include <string.h>

/* In the operations of kiln_step_cost: the host's work on a coordinate in a leapfrog; a GPU's
 * launch, copies and wait, which are about 25 microseconds; and how many a GPU does in the time of
 * one. */
static const double per_coordinate = 30, gpu_latency = 1e5, gpu_speed = 200;

typedef struct arrangement {
    kiln_placement placement;
    int threads; /* 1 if the chains run one after another */
    double cost; /* of a leapfrog in every chain */
} arrangement;

/* Sharding reads one copy of the data, so it wins a near tie. */
static arrangement best_on_cpu(const kiln_job *job, const kiln_work *work, int chains) {
    arrangement best = {.threads = 1};
    kiln_placement_resolve(job->placement.backend == KILN_REFERENCE ? "reference" : "cpu", 0, work,
                           &best.placement);
    int threads = (int)fmin(chains, kiln_usable_cores());
    int sharers = (int)fmax(best.placement.workers, best.placement.threads);
    best.cost = chains * kiln_step_cost(work, sharers, 1);
    double apart = ceil((double)chains / threads) * kiln_step_cost(work, 1, 1);
    if (job->plate == KILN_NO_PLATE || 1.1 * apart < best.cost) {
        best.threads = threads;
        best.cost = apart;
    }
    return best;
}

static void run_apart(kiln_job *job, int threads) {
    job->plate = KILN_NO_PLATE;
    job->copies = job->placement.alone = true;
    job->placement.workers = threads;
    job->placement.threads /= threads;
}

kiln_status kiln_density_place(kiln_job *job, const void *context) {
    const kiln_density_spec *spec = context;
    const kiln_run_options *o = &job->options;
    int chains = spec->chains;
    bool on_gpu = job->placement.backend == KILN_CUDA;
    bool may_leave_gpu = !o->device || !*o->device || strcmp(o->device, "auto") == 0;
    if (kiln_process_count() > 1) return KILN_OK;
    if (o->workers && job->plate == KILN_NO_PLATE && !on_gpu)
        run_apart(job, (int)fmin(o->workers, chains));
    if (o->workers) return KILN_OK;

    kiln_work work = kiln_job_work(job, job->plate);
    if (kiln_failed()) return KILN_FAILED;
    double vectors = 0;
    for (int i = 0; i < job->first.input_count; i++)
        vectors += per_coordinate *
                   (double)kiln_shape_count(kiln_job_shape(job, job->first.inputs[i].variable));
    double gpu_cost = chains * (gpu_latency + vectors + (work.split + work.replicated) / gpu_speed);
    *(job->plate == KILN_NO_PLATE ? &work.replicated : &work.split) += vectors;
    arrangement best = best_on_cpu(job, &work, chains);
    if (on_gpu && !(may_leave_gpu && best.cost < gpu_cost))
        best = (arrangement){.placement = job->placement, .threads = 1};
    best.placement.alone = job->placement.alone;
    job->placement = best.placement;
    int threads = spec->threads ? (int)fmin(spec->threads, chains) : best.threads;
    if (threads > 1 || spec->threads) run_apart(job, threads);
    return kiln_status_now();
}
