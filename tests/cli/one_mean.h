/* For tests that are their own subject: a tiny model behind kiln_main, and runs of it that can be
 * stopped. Its posterior mean is that of y, to within a four-hundredth. */
#ifndef KILN_TESTS_CLI_ONE_MEAN_H
#define KILN_TESTS_CLI_ONE_MEAN_H

#include "tests/support/files.h"

#include <fcntl.h>
#include <kiln/kiln.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static inline void one_mean(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_normal(0, 10));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(m, 1), kiln_input("y"));
    }
}

static inline void write_tables(void) {
    files_write("one.csv", "y\n0\n1\n2\n1\n");
    files_write("six.csv", "y\n5\n6\n7\n6\n");
}

static inline const files_outcome *run(const char *arguments) {
    char line[512];
    snprintf(line, sizeof line, "%s --device reference", arguments);
    return files_run("/proc/self/exe", line);
}

static inline void assert_refused(const char *arguments, const char *cause) {
    const files_outcome *ran = run(arguments);
    assert_exits(ran, 1);
    assert_contains(ran->err, cause);
}

/* Its output goes to background.txt. */
static inline pid_t start(const char *arguments) {
    char line[512], *words[32] = {"model"}, *rest = NULL;
    snprintf(line, sizeof line, "%s --device reference", arguments);
    for (int i = 1; i < 31 && words[i - 1]; i++)
        words[i] = strtok_r(i > 1 ? NULL : line, " ", &rest);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    remove("background.txt");
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "background.txt", O_WRONLY | O_CREAT,
                                     0600);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    pid_t child = 0;
    assert_int_equal(posix_spawn(&child, "/proc/self/exe", &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

/* Returns the status of waitpid. */
static inline int stop(pid_t child, int number) {
    int status = 0;
    kill(child, number);
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static inline void await_file(pid_t child, const char *path) {
    for (int waited = 0; !files_exist(path); waited++) {
        if (waited == 120000 || waitpid(child, NULL, WNOHANG) != 0) {
            if (waited == 120000) stop(child, SIGKILL);
            fail_msg("no %s came: %s", path, files_read("background.txt"));
        }
        usleep(1000);
    }
}

#endif
