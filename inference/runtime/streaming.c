/* Deciding whether a worker's rows stay on the host, for want of room on its device. */
#include "inference/runtime/job.h"

#include "base/number.h"
#include "tensor/toolchain/cuda_driver.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Libraries, code and NCCL need some of a GPU. The data's own pages need the rest of the host. */
static const double gpu_share = 0.9, host_share = 0.5;
/* Data that takes less of the memory than this is not what fills it. */
static const double small_share = 1.0 / 16;

static kiln_status read_limit(double *bytes) {
    const char *setting = getenv("KILN_DEVICE_MB");
    double megabytes = INFINITY;
    if (setting && *setting &&
        (!kiln_number_read(setting, strlen(setting), '.', &megabytes) || megabytes <= 0))
        return kiln_fail("KILN_DEVICE_MB is '%.40s'; give a positive number of megabytes", setting);
    *bytes = 0x1p20 * megabytes;
    return KILN_OK;
}

static double own_memory(const kiln_placement *placement, kiln_device device) {
    if (device.backend != KILN_CUDA)
        return host_share * (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE) /
               (placement->workers * kiln_process_local_count());
    if (!placement->gpu_count) return INFINITY; /* one that is only described */
    return gpu_share * (double)kiln_cuda_free_memory(device.ordinal) /
           ceil((double)placement->workers / placement->gpu_count);
}

static kiln_status add_bytes(void *bytes, const kiln_array_use *array) {
    *(double *)bytes += (double)kiln_shape_count(array->shape) * sizeof(double);
    return KILN_OK;
}

static bool has_minibatches(const kiln_job *job) {
    return job && kiln_computation_epoch(&job->first) > 1;
}

/* A job over all the rows of such a fit has nothing to stream, but may spill to the host. */
kiln_status kiln_job_choose_streaming(const kiln_job *job, kiln_program_spec *spec) {
    bool subsamples = has_minibatches(job);
    double memory = 0, data = 0;
    if (spec->device.backend == KILN_REFERENCE || !(subsamples || has_minibatches(job->parent)))
        return KILN_OK;
    if (read_limit(&memory) != KILN_OK) return KILN_FAILED;
    memory = fmin(memory, own_memory(&job->placement, spec->device));
    if (subsamples) {
        kiln_program_facts resident;
        if (kiln_failed() || kiln_program_arrays(spec, add_bytes, &data) != KILN_OK ||
            data < small_share * memory ||
            kiln_program_plan(spec, &resident, NULL, NULL) != KILN_OK ||
            (double)(resident.memory_bytes + resident.binding_bytes) <= memory)
            return kiln_status_now();
    }
    spec->memory = (int64_t)ceil(memory);
    spec->host_threads = kiln_usable_cores() / job->placement.workers;
    return kiln_status_now();
}
