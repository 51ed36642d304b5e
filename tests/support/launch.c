/* Runs the calling test program again, as several processes under mpirun, on loopback only. */
#include "tests/support/launch.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#if defined(KILN_WITH_MPI) && defined(KILN_TEST_MPIRUN)
static const char mpirun[] = KILN_TEST_MPIRUN;
#else
static const char mpirun[] = "";
#endif

enum { MAX_PROCESSES = 8, MAX_WORDS = 512, PATIENCE_SECONDS = 180 };

/* Shared memory between the processes, and no other machine. */
static const char *const options[] = {"--allow-run-as-root",
                                      "--oversubscribe",
                                      "--bind-to",
                                      "none",
                                      "--mca",
                                      "pml",
                                      "ob1",
                                      "--mca",
                                      "btl",
                                      "self,vader",
                                      "--mca",
                                      "btl_vader_single_copy_mechanism",
                                      "none",
                                      "--mca",
                                      "osc",
                                      "sm",
                                      "--mca",
                                      "plm",
                                      "isolated",
                                      "--mca",
                                      "oob_tcp_if_include",
                                      "lo",
                                      "--mca",
                                      "odls_base_sigkill_timeout",
                                      "0",
                                      NULL};

/* Open MPI leaks by design, and unloads the modules that a suppression would have to name. */
static const char *const defaults[] = {"env",
                                       "NCCL_SOCKET_IFNAME==lo",
                                       "NCCL_NET=Socket",
                                       "NCCL_IB_DISABLE=1",
                                       "NCCL_RAS_ENABLE=0",
                                       "LSAN_OPTIONS=detect_leaks=0",
                                       "KILN_TIMEOUT=60",
                                       NULL};

typedef struct command {
    const char *words[MAX_WORDS + 1];
    int count;
} command;

static void add_words(command *line, const char *const *words) {
    for (; words && *words && line->count < MAX_WORDS; words++) line->words[line->count++] = *words;
}

/* Returns false if the pipe was still open when patience ran out. */
static bool collect_output(int pipe_end, launch_result *result) {
    size_t used = 0;
    for (time_t start = time(NULL); time(NULL) - start < PATIENCE_SECONDS;) {
        struct pollfd watched = {.fd = pipe_end, .events = POLLIN};
        if (poll(&watched, 1, 1000) <= 0) continue;
        char chunk[4096];
        ssize_t got = read(pipe_end, chunk, sizeof chunk);
        if (got <= 0) return true;
        size_t room = sizeof result->output - 1 - used;
        size_t kept = (size_t)got < room ? (size_t)got : room;
        memcpy(result->output + used, chunk, kept);
        used += kept;
    }
    return false;
}

static void run_command(const command *line, launch_result *result) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t child;
    int error = posix_spawn(&child, mpirun, &actions, NULL, (char *const *)line->words, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error == 0) {
        bool ended = collect_output(ends[0], result);
        if (!ended) kill(child, SIGTERM);
        int status = 0;
        if (waitpid(child, &status, 0) == child && ended && WIFEXITED(status))
            result->status = WEXITSTATUS(status);
    }
    close(ends[0]);
}

bool launch_available(void) { return access(mpirun, X_OK) == 0; }

const char *launch_role(void) { return getenv("KILN_TEST_ROLE"); }

void launch_self(int processes, const char *role, const char *const *settings,
                 launch_result *result) {
    memset(result, 0, sizeof *result);
    result->status = -1;
    char self[PATH_MAX] = "", role_setting[1024], hosts[MAX_PROCESSES][48];
    if (processes > MAX_PROCESSES || readlink("/proc/self/exe", self, sizeof self - 1) < 0) return;
    snprintf(role_setting, sizeof role_setting, "KILN_TEST_ROLE=%s", role);

    command line = {.words = {mpirun}, .count = 1};
    add_words(&line, options);
    for (int rank = 0; rank < processes; rank++) {
        snprintf(hosts[rank], sizeof hosts[rank], "NCCL_HOSTID=test-host-%d", rank);
        if (rank > 0) add_words(&line, (const char *const[]){":", NULL});
        add_words(&line, (const char *const[]){"-np", "1", NULL});
        add_words(&line, defaults);
        add_words(&line, (const char *const[]){hosts[rank], role_setting, NULL});
        add_words(&line, settings);
        add_words(&line, (const char *const[]){self, NULL});
    }
    if (line.count < MAX_WORDS) run_command(&line, result);
}
