/* What the launcher says about this process, in its environment. */
#include "base/launcher.h"

#include <limits.h>
#include <stdlib.h>

typedef struct launcher {
    const char *count, *rank, *local_count, *local_rank;
} launcher;

/* mpirun comes first, since it may run inside a Slurm step. Slurm's SLURM_NTASKS would not do: a
 * batch script has it too. MPICH is listed so that its jobs are refused, not run many times. */
static const launcher launchers[] = {
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"PMI_SIZE", "PMI_RANK", "MPI_LOCALNRANKS", "MPI_LOCALRANKID"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", NULL, "SLURM_LOCALID"}};

/* The number that starts the variable, or -1. */
static int read_number(const char *name) {
    const char *text = name ? getenv(name) : NULL;
    if (!text || *text < '0' || *text > '9') return -1;
    long number = strtol(text, NULL, 10);
    return number <= INT_MAX ? (int)number : -1;
}

static const launcher *find_launcher(void) {
    /* Slurm's PMI-2 plug-in sets MPICH's variables too, but not the local ones. */
    const launcher *partial = NULL;
    for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
        const launcher *found = &launchers[i];
        int rank = read_number(found->rank);
        if (rank < 0 || rank >= read_number(found->count)) continue;
        if (read_number(found->local_rank) >= 0) return found;
        if (!partial) partial = found;
    }
    return partial;
}

/* Independent processes still divide their machine. */
static const launcher *find_shared_job(void) {
    return read_number("KILN_INDEPENDENT") > 0 ? NULL : find_launcher();
}

int kiln_process_rank(void) {
    const launcher *found = find_shared_job();
    return found ? read_number(found->rank) : 0;
}

int kiln_process_count(void) {
    const launcher *found = find_shared_job();
    return found ? read_number(found->count) : 1;
}

int kiln_process_local_rank(void) {
    const launcher *found = find_launcher();
    int rank = found ? read_number(found->local_rank) : 0;
    return rank > 0 ? rank : 0;
}

/* Slurm lists the nodes' task counts as in "4(x2),3". */
static int slurm_local_count(void) {
    const char *list = getenv("SLURM_STEP_TASKS_PER_NODE");
    long node = read_number("SLURM_NODEID");
    while (list && node >= 0) {
        char *end;
        long tasks = strtol(list, &end, 10), repeats = 1;
        if (end[0] == '(' && end[1] == 'x') repeats = strtol(end + 2, &end, 10);
        if (tasks < 1 || tasks > INT_MAX || repeats < 1) break;
        if (node < repeats) return (int)tasks;
        node -= repeats;
        end += *end == ')';
        list = *end == ',' ? end + 1 : NULL;
    }
    return -1;
}

int kiln_process_local_count(void) {
    const launcher *found = find_launcher();
    if (!found) return 1;
    int count = found->local_count ? read_number(found->local_count) : slurm_local_count();
    return count > 0 ? count : 1;
}
