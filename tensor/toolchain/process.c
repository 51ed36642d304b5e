/* Finds and runs another program. */
#include "tensor/toolchain/process.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static bool is_program(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

bool kiln_process_find(const char *name, char path[PATH_MAX]) {
    if (strchr(name, '/'))
        return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && is_program(path);
    const char *folders = secure_getenv("PATH");
    if (!folders) folders = "/usr/local/bin:/usr/bin:/bin";
    while (*folders) {
        int length = (int)strcspn(folders, ":");
        if (length > 0 && snprintf(path, PATH_MAX, "%.*s/%s", length, folders, name) < PATH_MAX &&
            is_program(path))
            return true;
        folders += length + (folders[length] == ':');
    }
    return false;
}

/* Into that process group, or for 0 a new one. Returns an errno. */
static int spawn_with(const char *const *arguments, const posix_spawn_file_actions_t *actions,
                      pid_t group, pid_t *child) {
    posix_spawnattr_t attributes;
    int cause = posix_spawnattr_init(&attributes);
    if (cause) return cause;
    sigset_t none, children;
    sigemptyset(&none);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &children);
    posix_spawnattr_setpgroup(&attributes, group);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    cause =
        posix_spawn(child, arguments[0], actions, &attributes, (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

/* `input` is a descriptor, or -1 for none. */
static int spawn(const char *const *arguments, int input, const char *log, pid_t group,
                 pid_t *child) {
    posix_spawn_file_actions_t actions;
    int cause = posix_spawn_file_actions_init(&actions);
    if (cause) return cause;
    cause = input >= 0 ? posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO)
                       : posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
                                                          O_RDONLY, 0);
    if (!cause)
        cause = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log,
                                                 O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (!cause) cause = posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    if (!cause) cause = spawn_with(arguments, &actions, group, child);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

/* A process group that ends with this process, however that dies: its leader waits for the end of a
 * pipe that only we hold, and then kills it. PR_SET_PDEATHSIG would reach gcc, but not its cc1. */
typedef struct process_group {
    pid_t leader;
    int lifeline;
} process_group;

static kiln_status open_group(process_group *group) {
    static const char *const watchdog[] = {"/bin/sh", "-c", "read -r line; kill -s KILL 0", NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return kiln_fail("cannot open a pipe: %s", strerror(errno));
    int cause = spawn(watchdog, ends[0], "/dev/null", 0, &group->leader);
    close(ends[0]);
    group->lifeline = ends[1];
    if (!cause) return KILN_OK;
    close(ends[1]);
    return kiln_fail("%s did not start: %s", watchdog[0], strerror(cause));
}

static void reap(pid_t child) {
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR) continue;
}

static void close_group(const process_group *group) {
    kill(-group->leader, SIGKILL);
    close(group->lifeline);
    reap(group->leader);
}

/* Counts pauses, not the clock, so that time spent suspended does not count against the child. */
static bool wait_for(pid_t child, double seconds, int *status) {
    enum { PAUSES_A_SECOND = 1000 };
    for (int64_t pauses = 0; (double)pauses < seconds * PAUSES_A_SECOND; pauses++) {
        pid_t ended = waitpid(child, status, WNOHANG);
        if (ended == child || (ended < 0 && errno == ECHILD)) return true;
        nanosleep(&(struct timespec){.tv_nsec = 1000000000 / PAUSES_A_SECOND}, NULL);
    }
    kill(child, SIGKILL);
    reap(child);
    return false;
}

kiln_status kiln_process_run(const char *const *arguments, const char *log, double seconds) {
    process_group group = {0};
    if (open_group(&group) != KILN_OK) return KILN_FAILED;
    pid_t child = 0;
    int status = 0, cause = spawn(arguments, -1, log, group.leader, &child);
    bool ended = !cause && wait_for(child, seconds, &status);
    close_group(&group);
    if (cause) return kiln_fail("%s did not start: %s", arguments[0], strerror(cause));
    if (!ended) return kiln_fail("%s did not finish in %.0f seconds", arguments[0], seconds);
    if (WIFSIGNALED(status))
        return kiln_fail("%s was killed by signal %d", arguments[0], WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        return kiln_fail("%s exited with status %d", arguments[0], WEXITSTATUS(status));
    return KILN_OK;
}
