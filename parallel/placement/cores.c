/* How many cores this process may use, and how many of them a step can keep busy. */
#include "parallel/placement/machine.h"

#include "parallel/transport/packet.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Returns the file's first number, or 0 (as for "max"), and stores the second if asked to. */
static long read_numbers(const char *folder, const char *name, long *second) {
    char path[PATH_MAX + 32], line[64] = "", *end;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    if (!fgets(line, sizeof line, file)) line[0] = '\0';
    fclose(file);
    long first = strtol(line, &end, 10);
    if (second) *second = strtol(end, NULL, 10);
    return first;
}

static int tighter(int a, int b) { return a > 0 && (b <= 0 || a < b) ? a : b; }

static int folder_quota(const char *folder) {
    long period = 0, quota = read_numbers(folder, "cpu.max", &period);
    if (quota <= 0) {
        quota = read_numbers(folder, "cpu.cfs_quota_us", NULL);
        period = read_numbers(folder, "cpu.cfs_period_us", NULL);
    }
    if (quota <= 0 || period <= 0) return 0;
    /* Rounded down: workers that exceed a quota are all paused together. */
    return (int)fmin(fmax(floor((double)quota / (double)period), 1), INT_MAX);
}

/* A group's ancestors limit it too, and in a container only the topmost folder may exist. */
static int group_quota(const char *root, const char *mount, const char *group) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s", root, mount, group);
    size_t top = strlen(root) + strlen(mount);
    for (int cores = 0;;) {
        cores = tighter(cores, folder_quota(folder));
        char *slash = strrchr(folder, '/');
        if (!slash || (size_t)(slash - folder) < top) return cores;
        *slash = '\0';
    }
}

int kiln_cgroup_cores(const char *root) {
    char line[PATH_MAX];
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file) return 0;
    int cores = 0;
    while (fgets(line, sizeof line, file)) { /* id:controllers:group */
        line[strcspn(line, "\n")] = '\0';
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) continue;
        *group++ = '\0';
        if (!*controllers) cores = tighter(cores, group_quota(root, "/sys/fs/cgroup", group));
        for (char *name; (name = strsep(&controllers, ","));)
            if (strcmp(name, "cpu") == 0)
                cores = tighter(cores, group_quota(root, "/sys/fs/cgroup/cpu", group));
    }
    fclose(file);
    return cores;
}

static int affinity_cores(pid_t process) {
    cpu_set_t mask[8]; /* room for 8,192 */
    if (sched_getaffinity(process, sizeof mask, mask) != 0)
        return (int)sysconf(_SC_NPROCESSORS_ONLN);
    return CPU_COUNT_S(sizeof mask, mask);
}

int kiln_usable_cores(void) {
    int own = affinity_cores(0), neighbours = kiln_process_local_count();
    /* A launcher may or may not have bound each process to its share, so what is divided is the
     * launcher's own mask. */
    int shared = neighbours > 1 ? affinity_cores(getppid()) : own;
    if (shared < own) shared = own;
    int share = tighter(shared, kiln_cgroup_cores("")) / neighbours;
    return share < 1 ? 1 : tighter(own, share);
}

double kiln_step_cost(const kiln_work *work, int workers, int processes) {
    const double meeting = 4000, meeting_per_worker = 400, per_element_read = 4;
    double cost = work->replicated + work->split / workers / processes;
    if (workers == 1) return cost;
    /* A small exchange is read whole from everybody; a large one is copied in, added, and out. */
    double reads = 8 * work->exchanged <= KILN_SMALL_BYTES ? workers : 3;
    return cost + meeting + meeting_per_worker * workers +
           per_element_read * reads * work->exchanged;
}

/* Every worker of a network would all-reduce and update all its weights. Measured on a 700,000
 * weight autoencoder, one weight costs as much as 500 operations of a matrix product. */
int kiln_useful_threads(const kiln_work *work, int cores) {
    const double per_weight = 500, tolerated = 0.1, least_each = 3e7;
    if (work->split == 0) return (int)fmax(1, fmin(cores, work->replicated / 2e6));
    if (2 * work->multiplied < work->split + work->replicated ||
        per_weight * work->exchanged < tolerated * work->split / cores)
        return 1;
    return (int)fmax(1, fmin(cores, work->multiplied / least_each));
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
