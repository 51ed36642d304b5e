/* Finds and runs another program. */
#include "tensor/toolchain/process.h"

#include "tensor/error.h"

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

/* In a process group of its own, so that its children can be killed with it. Returns an errno. */
static int spawn_with(const char *const *arguments, const posix_spawn_file_actions_t *actions,
                      pid_t *child) {
    posix_spawnattr_t attributes;
    int cause = posix_spawnattr_init(&attributes);
    if (cause) return cause;
    sigset_t none, children;
    sigemptyset(&none);
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &children);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
                                              POSIX_SPAWN_SETSIGDEF);
    cause =
        posix_spawn(child, arguments[0], actions, &attributes, (char *const *)arguments, environ);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

static int spawn(const char *const *arguments, const char *log, pid_t *child) {
    posix_spawn_file_actions_t actions;
    int cause = posix_spawn_file_actions_init(&actions);
    if (cause) return cause;
    cause = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!cause)
        cause = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log,
                                                 O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (!cause) cause = posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    if (!cause) cause = spawn_with(arguments, &actions, child);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

/* Counts pauses, not the clock, so that time spent suspended does not count against the child. */
static bool wait_for(pid_t child, double seconds, int *status) {
    enum { PAUSES_A_SECOND = 1000 };
    for (int64_t pauses = 0; (double)pauses < seconds * PAUSES_A_SECOND; pauses++) {
        pid_t ended = waitpid(child, status, WNOHANG);
        if (ended == child || (ended < 0 && errno == ECHILD)) return true;
        nanosleep(&(struct timespec){.tv_nsec = 1000000000 / PAUSES_A_SECOND}, NULL);
    }
    kill(-child, SIGKILL);
    while (waitpid(child, status, 0) < 0 && errno == EINTR) continue;
    return false;
}

kiln_status kiln_process_run(const char *const *arguments, const char *log, double seconds) {
    pid_t child = 0;
    int status = 0, cause = spawn(arguments, log, &child);
    if (cause) return kiln_fail("%s did not start: %s", arguments[0], strerror(cause));
    if (!wait_for(child, seconds, &status))
        return kiln_fail("%s did not finish in %.0f seconds", arguments[0], seconds);
    if (WIFSIGNALED(status))
        return kiln_fail("%s was killed by signal %d", arguments[0], WTERMSIG(status));
    if (WEXITSTATUS(status) != 0)
        return kiln_fail("%s exited with status %d", arguments[0], WEXITSTATUS(status));
    return KILN_OK;
}
