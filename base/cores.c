/* Counting cores from the affinity mask and the quotas of control groups. */
#include "base/cores.h"

#include "base/launcher.h"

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
