/* Stopping the command line and resuming it. Given arguments, this program is its own subject. */
#include "tests/inference/saving.h"

#include "parallel/team/team.h"
#include "tests/support/launch.h"

#include <fcntl.h>
#include <kiln/main.h>
#include <kiln/output.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
enum { KILLS = 10 }; /* each plans the fit twice, which then takes seconds */
#else
enum { KILLS = 50 };
#endif
enum { PATIENCE_MILLISECONDS = 120000 };
#define ENDLESS "svi --quiet --steps 1e12 --checkpoint-every 0.0005 "

static const count_variant variant = {.per_row = true, .batch = 17};

static int split(char *line, char *words[32]) {
    int count = 1;
    words[0] = "model";
    for (char *rest = NULL; count < 31 && (words[count] = strtok_r(line, " ", &rest)); line = NULL)
        count++;
    return count;
}

static int play(int argc, char **argv) {
    signal(SIGINT, SIG_DFL); /* which a shell's background job ignores */
    kiln_data *data = count_data();
    int status =
        kiln_main(argc, argv, .model = count_model, .context = (void *)&variant, .data = data);
    kiln_data_destroy(data);
    return status;
}

/* Changes whenever the file is replaced; 0 if there is none. */
static int64_t edition_of(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 ? facts.st_size : 0;
}

static bool await_edition_after(const char *path, int64_t edition) {
    for (int waited = 0; waited < PATIENCE_MILLISECONDS && edition_of(path) == edition; waited++)
        usleep(1000);
    return edition_of(path) != edition;
}

static void *terminate_once_saved(void *path) {
    await_edition_after(path, 0);
    kill(getpid(), SIGTERM);
    return NULL;
}

/* Under mpirun the role holds the arguments, and only the last process gets a signal. */
static int play_role(const char *role) {
    char line[256], *words[32] = {0};
    snprintf(line, sizeof line, "%s", role);
    pthread_t thread;
    if (kiln_process_rank() == kiln_process_count() - 1 &&
        pthread_create(&thread, NULL, terminate_once_saved, "mpi/fit.safetensors") == 0)
        pthread_detach(thread);
    return play(split(line, words), words);
}

static pid_t start(const char *arguments) {
    char line[256], *words[32] = {0};
    snprintf(line, sizeof line, "%s", arguments);
    split(line, words);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    remove("errors.txt");
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "errors.txt", O_WRONLY | O_CREAT,
                                     0600);
    pid_t child = 0;
    assert_int_equal(posix_spawn(&child, "/proc/self/exe", &actions, NULL, words, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

static int end(pid_t child, int number) {
    int status = 0;
    kill(child, number);
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static const files_outcome *run(const char *arguments) {
    return files_run("/proc/self/exe", arguments);
}

static int64_t step_of(const char *path, const char *device) {
    kiln_data *data = count_data();
    kiln_svi *fit = MUST(kiln_svi_load(path, .model = count_model, .context = (void *)&variant,
                                       .data = data, .device = device, .workers = 1));
    int64_t step = kiln_svi_steps(fit);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    return step;
}

static void assert_interrupted(const char *errors, const char *path) {
    char message[256];
    snprintf(message, sizeof message, "error: interrupted after step %lld, which is saved in %s",
             (long long)step_of(path, "reference"), path);
    assert_contains(errors, message);
    assert_null(strstr(strstr(errors, message) + 1, "error: "));
}

/* ---- The tests ---- */

static void resuming_counts_all_steps_and_keeps_the_settings(void **state) {
    (void)state;
#define COMMON "svi --device reference --draws 20 "
#define SETTINGS "--seed 5 --rate 0.02 --particles 2 --guide normal "
    assert_exits(run(COMMON SETTINGS "--steps 20 --out straight"), 0);
    assert_exits(run(COMMON SETTINGS "--steps 9 --out parts"), 0);
    const files_outcome *ran = run(COMMON "--resume --steps 20 --out parts");
    assert_exits(ran, 0);
    assert_contains(ran->err, "Took 11 more steps");
    assert_true(same_bytes("parts/draws-1.csv", "straight/draws-1.csv"));
    assert_true(same_bytes("parts/loss.csv", "straight/loss.csv"));

    const char *refused[][2] = {{COMMON "--resume --steps 19 --out parts", "already at step 20"},
                                {COMMON "--resume --guide full-rank --out parts", "another guide"},
                                {COMMON "--resume --out none", "cannot open none/fit.safetensors"}};
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        assert_exits(ran = run(refused[i][0]), 1);
        assert_contains(ran->err, refused[i][1]);
    }
    assert_exits(ran = run("svi --resume"), 2);
    assert_contains(ran->err, "--out DIR");

    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = 6000, .rlim_max = usual.rlim_max});
    ran = run(COMMON "--resume --steps 30 --out parts");
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_exits(ran, 1);
    assert_contains(ran->err, "error: cannot write parts/fit.safetensors");
    assert_contains(ran->out, "\nslope ");
    assert_true(same_bytes("parts/fit.safetensors", "straight/fit.safetensors"));
    assert_int_equal(files_count("parts"), 8 + !kiln_netcdf_missing());
}

static void a_signal_saves_the_fit(void **state) {
    (void)state;
    for (int i = 0; i < 2; i++) {
        remove("stopped/fit.safetensors");
        pid_t child = start(ENDLESS "--device reference --out stopped");
        bool saved = await_edition_after("stopped/fit.safetensors", 0);
        int status = end(child, i ? SIGINT : SIGTERM);
        assert_true(saved && WIFEXITED(status));
        assert_int_equal(WEXITSTATUS(status), 1);
        assert_interrupted(files_read("errors.txt"), "stopped/fit.safetensors");
        assert_int_equal(files_count("stopped"), 1);
    }
}

static void a_signal_to_one_process_stops_and_saves_all(void **state) {
    (void)state;
    if (!launch_available()) skip();
    static launch_result result;
    launch_self(3, ENDLESS "--device reference --out mpi", NULL, &result);
    assert_int_equal(result.status, 1);
    assert_interrupted(result.output, "mpi/fit.safetensors");
    /* The processes' parts of the data's fingerprint add up to the whole. */
    const files_outcome *ran = run("svi --device reference --resume --steps 0 --out mpi");
    assert_contains(ran->err, "already at step");
    assert_null(strstr(ran->err, "has changed"));
}

/* Saves are so frequent that many kills fall in one. Every fifth counts from the process's start.
 */
static void kills_at_random_moments_lose_no_bit(void **state) {
    (void)state;
    const char *path = "killed/fit.safetensors";
    assert_exits(run("svi --device cpu --workers 1 --seed 9 --steps 0 --draws 2 --out killed"), 0);
    kiln_data *data = count_data();
    kiln_svi *unbroken =
        MUST(kiln_svi_create(.model = count_model, .context = (void *)&variant, .data = data,
                             .device = "cpu", .workers = 1, .seed = 9));
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    for (int kill = 0; kill < KILLS; kill++) {
        int64_t edition = edition_of(path);
        pid_t child = start(ENDLESS "--device cpu --workers 1 --resume --out killed");
        bool early = kill % 5 == 0, running = early || await_edition_after(path, edition);
        usleep(gsl_rng_uniform_int(random, early ? 40000 : 6000));
        int status = end(child, SIGKILL);
        if (!running || !WIFSIGNALED(status)) fail_msg("%s", files_read("errors.txt"));
        assert_ok(kiln_svi_run(unbroken, step_of(path, "cpu") - kiln_svi_steps(unbroken)));
        assert_ok(kiln_svi_save(unbroken, "unbroken"));
        assert_true(same_bytes(path, "unbroken"));
    }
    char arguments[256];
    assert_ok(kiln_svi_run(unbroken, 5000));
    assert_ok(kiln_svi_save(unbroken, "unbroken"));
    snprintf(arguments, sizeof arguments,
             "svi --device cpu --workers 1 --resume --draws 2 --out killed --steps %lld",
             (long long)kiln_svi_steps(unbroken));
    assert_exits(run(arguments), 0);
    assert_true(same_bytes(path, "unbroken"));
    assert_int_equal(files_count("killed"),
                     8 + !kiln_netcdf_missing()); /* nothing half written is left */
    gsl_rng_free(random);
    kiln_svi_destroy(unbroken);
    kiln_data_destroy(data);
}

int main(int argc, char **argv) {
    if (launch_role()) return play_role(launch_role());
    if (argc > 1) return play(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resuming_counts_all_steps_and_keeps_the_settings),
        cmocka_unit_test(a_signal_saves_the_fit),
        cmocka_unit_test(a_signal_to_one_process_stops_and_saves_all),
        cmocka_unit_test(kills_at_random_moments_lose_no_bit)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
