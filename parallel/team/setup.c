/* Setting up a new team: who is in it, and whether NCCL or the host carries its sums. */
#include "parallel/placement/machine.h"
#include "parallel/placement/placement.h"
#include "parallel/team/member.h"

#include <stdlib.h>
#include <string.h>

typedef enum preference { PREFER_AUTO, PREFER_MEMORY, PREFER_NCCL } preference;

typedef struct process_info {
    int32_t workers, backend, preference;
} process_info;

static kiln_status read_preference(int32_t *preference) {
    const char *setting = getenv("KILN_COLLECTIVE");
    if (!setting || !*setting || strcmp(setting, "auto") == 0)
        *preference = PREFER_AUTO;
    else if (strcmp(setting, "memory") == 0)
        *preference = PREFER_MEMORY;
    else if (strcmp(setting, "nccl") == 0)
        *preference = PREFER_NCCL;
    else
        return kiln_fail("KILN_COLLECTIVE is '%.40s'; use auto, memory or nccl", setting);
    return KILN_OK;
}

static kiln_status assign_ranks(kiln_team *team, const process_info *infos, int process,
                                int processes) {
    for (int i = 0; i < processes; i++) {
        if (infos[i].backend != infos[0].backend)
            return kiln_fail("processes 0 and %d have different kinds of device; name one that "
                             "every machine has",
                             i);
        if (infos[i].preference != infos[0].preference)
            return kiln_fail("processes 0 and %d have different values of KILN_COLLECTIVE", i);
        if (i == process) team->first_rank = team->size;
        team->size += infos[i].workers;
    }
    return KILN_OK;
}

static kiln_status gather_processes(kiln_team *team, const process_info *own) {
    int process = team->process_group ? kiln_process_rank() : 0;
    int processes = team->process_group ? kiln_process_count() : 1;
    KILN_SCOPED process_info *infos = kiln_calloc((size_t)processes, sizeof *infos);
    if (!infos) return KILN_FAILED;
    infos[process] = *own;
    if (kiln_team_combine(team, KILN_CALL_GATHER, infos, processes * (int64_t)sizeof *infos) !=
        KILN_OK)
        return KILN_FAILED;
    return assign_ranks(team, infos, process, processes);
}

/* By machine and place on the bus; never 0. */
static kiln_status identify_gpu(const kiln_team *team, uint64_t host, int ordinal,
                                uint64_t *identity) {
    char bus_id[KILN_BUS_ID_BYTES] = "";
    kiln_status status = team->gpu->bus_id(ordinal, bus_id);
    *identity = kiln_hash_string(host, bus_id) | 1;
    return status;
}

/* A launcher may show each process all of a machine's GPUs, or only its own. */
kiln_status kiln_team_divide_gpus(kiln_team *team) {
    if (!team->process_group) return KILN_OK;
    kiln_placement *placement = &team->placement;
    int own = kiln_process_rank(), processes = kiln_process_count();
    KILN_SCOPED kiln_gpu_view *views = kiln_calloc((size_t)processes, sizeof *views);
    if (!views) return KILN_FAILED;
    kiln_status status = KILN_OK;
    for (int i = 0; i < placement->offered_count && status == KILN_OK; i++)
        status =
            identify_gpu(team, kiln_host_identity(), placement->offered[i], &views[own].gpus[i]);
    if (status == KILN_OK)
        status =
            kiln_team_combine(team, KILN_CALL_GATHER, views, processes * (int64_t)sizeof *views);
    if (status == KILN_OK && placement->offered_count > 0)
        kiln_placement_divide(placement, views, processes, own);
    return status;
}

/* As NCCL would see it, for which NCCL_HOSTID stands for the machine. */
static kiln_status find_sharing(kiln_team *team, bool *shared) {
    const char *host_id = getenv("NCCL_HOSTID");
    uint64_t host = host_id ? kiln_hash_string(0, host_id) : kiln_host_identity();
    KILN_SCOPED uint64_t *gpus = kiln_calloc((size_t)team->size, sizeof *gpus);
    if (!gpus) return KILN_FAILED;
    kiln_status status = KILN_OK;
    for (int i = 0; i < team->placement.workers && status == KILN_OK; i++)
        status = identify_gpu(team, host, kiln_placement_device(&team->placement, i).ordinal,
                              &gpus[team->first_rank + i]);
    if (status == KILN_OK)
        status =
            kiln_team_combine(team, KILN_CALL_GATHER, gpus, team->size * (int64_t)sizeof *gpus);
    for (int i = 0; i < team->size; i++)
        for (int j = 0; j < i; j++) *shared |= gpus[i] == gpus[j];
    return status;
}

kiln_status kiln_team_setup(kiln_team *team) {
    process_info own = {.workers = team->placement.workers, .backend = team->placement.backend};
    if (read_preference(&own.preference) != KILN_OK || gather_processes(team, &own) != KILN_OK)
        return KILN_FAILED;
    if (!team->gpu || team->size < 2 || own.preference == PREFER_MEMORY) return KILN_OK;
    bool shared = false;
    if (find_sharing(team, &shared) != KILN_OK) return KILN_FAILED;
    if (shared && own.preference != PREFER_NCCL) return KILN_OK;
    team->lacks_nccl = own.preference == PREFER_AUTO && kiln_nccl_is_absent();
    if (kiln_team_combine(team, KILN_CALL_GATHER, &team->lacks_nccl, sizeof(bool)) != KILN_OK)
        return KILN_FAILED;
    if (team->lacks_nccl) return KILN_OK;
    team->nccl = kiln_nccl_create(!team->process_group && kiln_process_count() == 1, shared);
    return team->nccl ? KILN_OK : KILN_FAILED;
}
