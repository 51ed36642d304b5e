/* From a device string and a worker count to the workers' devices. */
#include "parallel/placement.h"

#include "parallel/machine.h"
#include "tensor/error.h"
#include "tensor/toolchain/cuda_driver.h"

#include <stdlib.h>
#include <string.h>

static bool is_auto(const char *device) {
    return !device || !*device || strcmp(device, "auto") == 0;
}

static kiln_status parse_gpus(const char *device, const char *list, kiln_placement *placement) {
    for (;; list++) {
        size_t digits = strspn(list, "0123456789");
        if (digits < 1 || digits > 6 || (list[digits] && list[digits] != ','))
            return kiln_fail("device '%.80s' needs GPU numbers between commas, as in cuda:0,2",
                             device);
        int ordinal = (int)strtol(list, NULL, 10);
        for (int i = 0; i < placement->gpu_count; i++)
            if (placement->gpus[i] == ordinal)
                return kiln_fail("device '%.80s' names GPU %d twice; to share a GPU, ask for "
                                 "more workers",
                                 device, ordinal);
        if (placement->gpu_count == KILN_MAX_GPUS)
            return kiln_fail("device '%.80s' names more than %d GPUs", device, KILN_MAX_GPUS);
        placement->gpus[placement->gpu_count++] = ordinal;
        list += digits;
        if (!*list) return KILN_OK;
    }
}

/* Leaves auto as the CPU. */
static kiln_status parse(const char *device, kiln_placement *placement) {
    *placement = (kiln_placement){.backend = KILN_CPU};
    if (is_auto(device) || strcmp(device, "cpu") == 0) return KILN_OK;
    placement->backend = KILN_REFERENCE;
    if (strcmp(device, "reference") == 0) return KILN_OK;
    placement->backend = KILN_CUDA;
    if (strcmp(device, "cuda") == 0) return KILN_OK;
    if (strncmp(device, "cuda:", 5) == 0) return parse_gpus(device, device + 5, placement);
    return kiln_fail("unknown device '%.80s'; use auto, cpu, reference, cuda, or a list of GPUs "
                     "such as cuda:0,2",
                     device);
}

kiln_status kiln_device_check(const char *device) {
    kiln_placement placement;
    return parse(device, &placement);
}

/* The processes on a machine divide its GPUs; if they outnumber them, they share round robin. */
static void keep_local_gpus(kiln_placement *placement) {
    int processes = kiln_process_local_count(), rank = kiln_process_local_rank() % processes;
    int count = placement->gpu_count, first = rank % count, kept = 1;
    if (processes <= count) {
        kept = count / processes;
        first = rank * kept;
    }
    memmove(placement->gpus, placement->gpus + first, (size_t)kept * sizeof(int));
    placement->gpu_count = kept;
}

static kiln_status place_on_gpus(int visible, const char *device, kiln_placement *placement) {
    if (visible <= 0)
        return kiln_fail("device '%.80s' needs a GPU, but %s; use the device cpu", device,
                         *kiln_cuda_absence() ? kiln_cuda_absence() : "none is visible");
    for (int i = 0; i < placement->gpu_count; i++)
        if (placement->gpus[i] >= visible)
            return kiln_fail("there is no GPU %d: this process sees %d, numbered from 0",
                             placement->gpus[i], visible);
    if (placement->gpu_count == 0)
        for (; placement->gpu_count < visible && placement->gpu_count < KILN_MAX_GPUS;
             placement->gpu_count++)
            placement->gpus[placement->gpu_count] = placement->gpu_count;
    keep_local_gpus(placement);
    if (placement->workers == 0) placement->workers = placement->gpu_count;
    if (placement->gpu_count > placement->workers) placement->gpu_count = placement->workers;
    return KILN_OK;
}

kiln_status kiln_placement_among(int visible_gpus, const char *device, int workers,
                                 const kiln_work *work, kiln_placement *placement) {
    if (parse(device, placement) != KILN_OK) return KILN_FAILED;
    if (workers < 0 || workers > KILN_MAX_WORKERS)
        return kiln_fail("the number of workers is %d; give 1 to %d, or 0 for the default", workers,
                         KILN_MAX_WORKERS);
    placement->workers = workers;
    if (is_auto(device) && visible_gpus > 0) placement->backend = KILN_CUDA;
    if (placement->backend == KILN_CUDA) return place_on_gpus(visible_gpus, device, placement);
    if (workers == 0 && work) {
        int cores = kiln_usable_cores(), processes = kiln_process_count();
        if (cores > KILN_MAX_WORKERS) cores = KILN_MAX_WORKERS;
        if (placement->backend == KILN_CPU && processes == 1)
            placement->threads = kiln_useful_threads(work, cores);
        workers = placement->threads > 1 ? 1 : kiln_useful_workers(work, cores, processes);
    }
    placement->workers = workers > 0 ? workers : 1;
    return KILN_OK;
}

kiln_status kiln_placement_resolve(const char *device, int workers, const kiln_work *work,
                                   kiln_placement *placement) {
    /* Starting the driver takes a good part of a second, which a CPU job should not pay. */
    bool may_use_gpu = is_auto(device) || strncmp(device, "cuda", 4) == 0;
    return kiln_placement_among(may_use_gpu ? kiln_cuda_device_count() : 0, device, workers, work,
                                placement);
}

kiln_device kiln_placement_device(const kiln_placement *placement, int index) {
    int ordinal = placement->gpu_count > 0 ? placement->gpus[index % placement->gpu_count] : 0;
    return (kiln_device){placement->backend, ordinal};
}

void kiln_placement_describe(const kiln_placement *placement, kiln_text *text) {
    static const char *const names[] = {
        [KILN_REFERENCE] = "reference", [KILN_CPU] = "cpu", [KILN_CUDA] = "cuda"};
    kiln_text_add(text, "%s", names[placement->backend]);
    for (int i = 0; i < placement->gpu_count; i++)
        kiln_text_add(text, "%c%d", i == 0 ? ':' : ',', placement->gpus[i]);
    kiln_text_add(text, ", %d worker%s", placement->workers, placement->workers == 1 ? "" : "s");
    if (placement->threads > 1) kiln_text_add(text, " with %d threads", placement->threads);
    if (!placement->alone && kiln_process_count() > 1)
        kiln_text_add(text, " in each of %d processes", kiln_process_count());
}
