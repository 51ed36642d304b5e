/* Telling machines apart, and how many cores a step can keep busy. */
#include "parallel/placement/machine.h"

#include "parallel/transport/packet.h"

#include <math.h>
#include <stdio.h>
#include <unistd.h>

uint64_t kiln_host_identity(void) {
    char name[256] = "", boot_id[64] = "";
    gethostname(name, sizeof name - 1);
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file && !fgets(boot_id, sizeof boot_id, file)) boot_id[0] = '\0';
    if (file) fclose(file);
    return kiln_hash_string(kiln_hash_string(0, name), boot_id);
}

double kiln_step_cost(const kiln_work *work, int workers, int processes) {
    const double meeting = 4000, meeting_per_worker = 400, per_element_read = 4;
    double shares = (double)workers * processes;
    if (work->rows > 0) shares = work->rows / ceil(work->rows / shares);
    double cost = work->replicated + work->split / shares;
    if (workers == 1) return cost;
    /* A small exchange is read whole from everybody; a large one is copied in, added, and out. */
    double reads = 8 * work->exchanged <= KILN_SMALL_BYTES ? workers : 3;
    return cost + meeting + meeting_per_worker * workers +
           per_element_read * reads * work->exchanged;
}

/* Every worker of a network would all-reduce and update all its weights. Measured on a 700,000
 * weight autoencoder, one weight costs as much as 500 operations of a matrix product. */
static int threads_for_products(const kiln_work *work, int cores) {
    const double per_weight = 500, tolerated = 0.1, least_each = 3e7;
    if (2 * work->multiplied < work->split + work->replicated ||
        per_weight * work->exchanged < tolerated * work->split / cores)
        return 1;
    return (int)fmax(1, fmin(cores, work->multiplied / least_each));
}

/* Threads share what every worker would repeat. The rest may be scatters, which they cannot share.
 */
int kiln_useful_threads(const kiln_work *work, int cores) {
    int threads = (int)fmax(1, fmin(cores, work->replicated / 2e6));
    double sharded = kiln_step_cost(work, kiln_useful_workers(work, cores, 1), 1);
    if (work->split + work->replicated / threads >= sharded) threads = 1;
    return (int)fmax(threads, threads_for_products(work, cores));
}

int kiln_useful_workers(const kiln_work *work, int cores, int processes) {
    /* A step of a few microseconds has little to gain, and much to lose if a core is busy. */
    const double least_shared = 1e5;
    double best = kiln_step_cost(work, 1, processes);
    if (best < least_shared) return 1;
    for (int workers = 2; workers <= cores; workers++)
        best = fmin(best, kiln_step_cost(work, workers, processes));
    /* The last few percent are not worth the cores that they take. */
    int workers = 1;
    while (workers < cores && kiln_step_cost(work, workers, processes) > 1.05 * best) workers++;
    return workers;
}
