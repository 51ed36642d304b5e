/* From a device string and a worker count to the workers' devices. */
#include "parallel/placement/placement.h"

#include "base/error.h"
#include "parallel/placement/machine.h"
#include "tensor/toolchain/cuda_compiler.h"
#include "tensor/toolchain/cuda_driver.h"

#include <stdio.h>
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
    kiln_error_clear();
    kiln_placement placement;
    return parse(device, &placement);
}

/* ---- Dividing GPUs among processes ---- */

/* Processes take adjacent GPUs, as evenly as can be. If they outnumber them, they take turns. */
static bool takes(int gpu, int gpus, int process, int processes) {
    if (processes > gpus) return gpu == process % gpus;
    return gpu >= process * gpus / processes && gpu < (process + 1) * gpus / processes;
}

static void keep_gpus(kiln_placement *placement, const bool *kept) {
    placement->gpu_count = 0;
    for (int i = 0; i < placement->offered_count; i++)
        if (kept[i]) placement->gpus[placement->gpu_count++] = placement->offered[i];
    if (placement->one_per_gpu) placement->workers = placement->gpu_count;
    if (placement->gpu_count > placement->workers) placement->gpu_count = placement->workers;
}

static bool sees(const kiln_gpu_view *view, uint64_t gpu) {
    for (int i = 0; i < KILN_MAX_GPUS && view->gpus[i]; i++)
        if (view->gpus[i] == gpu) return true;
    return false;
}

static bool seen_alike(const kiln_gpu_view *views, int processes, uint64_t a, uint64_t b) {
    for (int p = 0; p < processes; p++)
        if (sees(&views[p], a) != sees(&views[p], b)) return false;
    return true;
}

/* The GPUs that the same processes see are one pool, in the order that the first of those has. */
static bool falls_to(const kiln_gpu_view *views, int processes, int own, uint64_t gpu) {
    const kiln_gpu_view *first = NULL;
    int sharers = 0, turn = 0, pooled = 0, place = 0;
    for (int p = 0; p < processes; p++) {
        if (!sees(&views[p], gpu)) continue;
        if (!first) first = &views[p];
        if (p == own) turn = sharers;
        sharers++;
    }
    for (int i = 0; first && i < KILN_MAX_GPUS && first->gpus[i]; i++) {
        if (first->gpus[i] == gpu) place = pooled;
        pooled += seen_alike(views, processes, gpu, first->gpus[i]);
    }
    return pooled > 0 && takes(place, pooled, turn, sharers);
}

void kiln_placement_divide(kiln_placement *placement, const kiln_gpu_view *views, int processes,
                           int own) {
    bool kept[KILN_MAX_GPUS] = {0};
    for (int i = 0; i < placement->offered_count; i++)
        kept[i] = falls_to(views, processes, own, views[own].gpus[i]);
    keep_gpus(placement, kept);
}

static void keep_local_gpus(kiln_placement *placement) {
    int processes = kiln_process_local_count(), rank = kiln_process_local_rank() % processes;
    bool kept[KILN_MAX_GPUS] = {0};
    for (int i = 0; i < placement->offered_count; i++)
        kept[i] = takes(i, placement->offered_count, rank, processes);
    keep_gpus(placement, kept);
}

/* ---- Resolving ---- */

static bool is_usable(const kiln_gpu_survey *gpus, int ordinal) {
    return ordinal >= KILN_MAX_GPUS || !(gpus->unusable >> ordinal & 1);
}

static kiln_status offer_named_gpus(const kiln_gpu_survey *gpus, kiln_placement *placement) {
    for (int i = 0; i < placement->gpu_count; i++) {
        int ordinal = placement->offered[placement->offered_count++] = placement->gpus[i];
        if (ordinal >= gpus->visible)
            return kiln_fail("there is no GPU %d: this process sees %d, numbered from 0", ordinal,
                             gpus->visible);
        if (!is_usable(gpus, ordinal))
            return kiln_fail("GPU %d cannot be used: %s", ordinal, gpus->why);
    }
    return KILN_OK;
}

static void offer_usable_gpus(const kiln_gpu_survey *gpus, kiln_placement *placement) {
    for (int i = 0; i < gpus->visible && i < KILN_MAX_GPUS; i++)
        if (is_usable(gpus, i)) placement->offered[placement->offered_count++] = i;
    if (*gpus->why)
        snprintf(placement->warning, sizeof placement->warning, "%s, since %s",
                 placement->offered_count ? "leaving out a GPU" : "using the CPU", gpus->why);
}

/* Leaves auto on the CPU if no GPU can be used. */
static kiln_status place_on_gpus(const kiln_gpu_survey *gpus, const char *device,
                                 kiln_placement *placement) {
    if (placement->gpu_count == 0)
        offer_usable_gpus(gpus, placement);
    else if (gpus->visible > 0 && offer_named_gpus(gpus, placement) != KILN_OK)
        return KILN_FAILED;
    if (placement->offered_count == 0) {
        if (is_auto(device)) return KILN_OK;
        const char *why = *gpus->why ? gpus->why : kiln_cuda_absence();
        return kiln_fail("device '%.80s' needs a GPU, but %s; use the device cpu", device,
                         *why ? why : "none is visible");
    }
    placement->backend = KILN_CUDA;
    placement->one_per_gpu = placement->workers == 0;
    keep_local_gpus(placement);
    return KILN_OK;
}

kiln_status kiln_placement_among(const kiln_gpu_survey *gpus, const char *device, int workers,
                                 const kiln_work *work, kiln_placement *placement) {
    if (parse(device, placement) != KILN_OK) return KILN_FAILED;
    if (workers < 0 || workers > KILN_MAX_WORKERS)
        return kiln_fail("the number of workers is %d; give 1 to %d, or 0 for the default", workers,
                         KILN_MAX_WORKERS);
    placement->workers = workers;
    if ((is_auto(device) || placement->backend == KILN_CUDA) &&
        place_on_gpus(gpus, device, placement) != KILN_OK)
        return KILN_FAILED;
    if (placement->backend == KILN_CUDA) return KILN_OK;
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

static void survey_gpus(kiln_gpu_survey *gpus) {
    gpus->visible = kiln_cuda_device_count();
    if (kiln_cuda_driver_is_faulty())
        snprintf(gpus->why, sizeof gpus->why, "%s", kiln_cuda_absence());
    for (int i = 0; i < gpus->visible && i < KILN_MAX_GPUS && !kiln_failed(); i++) {
        if (kiln_cuda_compiler_check(kiln_cuda_architecture(i)) == KILN_OK) continue;
        if (!gpus->unusable) snprintf(gpus->why, sizeof gpus->why, "%s", kiln_error());
        gpus->unusable |= UINT64_C(1) << i;
        kiln_error_clear();
    }
}

kiln_status kiln_placement_resolve(const char *device, int workers, const kiln_work *work,
                                   kiln_placement *placement) {
    /* Starting the driver takes a good part of a second, which a CPU job should not pay. */
    kiln_gpu_survey gpus = {0};
    if (is_auto(device) || strncmp(device, "cuda", 4) == 0) survey_gpus(&gpus);
    return kiln_placement_among(&gpus, device, workers, work, placement);
}

kiln_device kiln_placement_device(const kiln_placement *placement, int index) {
    int ordinal = placement->gpu_count > 0 ? placement->gpus[index % placement->gpu_count] : 0;
    return (kiln_device){placement->backend, ordinal};
}

const char *kiln_backend_name(kiln_backend_kind backend) {
    return backend == KILN_REFERENCE ? "reference" : backend == KILN_CPU ? "cpu" : "cuda";
}

void kiln_placement_describe(const kiln_placement *placement, kiln_text *text) {
    kiln_text_add(text, "%s", kiln_backend_name(placement->backend));
    for (int i = 0; i < placement->gpu_count; i++)
        kiln_text_add(text, "%c%d", i == 0 ? ':' : ',', placement->gpus[i]);
    kiln_text_add(text, ", %d worker%s", placement->workers, placement->workers == 1 ? "" : "s");
    if (placement->threads > 1) kiln_text_add(text, " with %d threads", placement->threads);
    if (!placement->alone && kiln_process_count() > 1)
        kiln_text_add(text, " in each of %d processes", kiln_process_count());
}
