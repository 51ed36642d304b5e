/* Kiln inside a program that forks, traps, dies, or uses GSL and other BLAS libraries itself. */
#include "tests/inference/sampling.h"

#include "base/thread_pool.h"
#include "tensor/toolchain/cpu_compiler.h"
#include "tests/support/files.h"
#include "tests/support/workers.h"

#include <fcntl.h>
#include <fenv.h>
#include <float.h>
#include <gsl/gsl_cblas.h>
#include <gsl/gsl_errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__SANITIZE_THREAD__)
static const bool can_fork = false; /* the sanitizer refuses new threads in a child */
#else
static const bool can_fork = true;
#endif

/* Outside a test, a failed assertion ends the process. */
static void in_a_child(void (*work)(void *), void *context) {
    if (!can_fork) skip();
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        signal(SIGFPE, SIG_DFL);
        alarm(120);
        work(context);
        _exit(0);
    }
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* ---- Forks ---- */

typedef struct twins {
    kiln_svi *behind, *ahead;
} twins;

static void catch_up(void *context) {
    twins *fits = context;
    assert_ok(kiln_svi_run(fits->behind, 20));
    assert_same_losses(fits->behind, fits->ahead, 0);
    kiln_svi_destroy(fits->behind);
    kiln_svi_destroy(fits->ahead);
}

static void a_forked_child_goes_on_with_its_workers(void **state) {
    (void)state;
    kiln_data *data = count_data();
    const count_variant variant = {0};
    twins fits = {count_fit(data, &variant, "reference", 2),
                  count_fit(data, &variant, "reference", 2)};
    assert_ok(kiln_svi_run(fits.ahead, 20));
    in_a_child(catch_up, &fits);
    catch_up(&fits);
    kiln_data_destroy(data);
}

static void mark_part(void *parts, int part) { ((int *)parts)[part] = 1; }

static void use_pool(void *pool) {
    int parts[3] = {0};
    kiln_thread_pool_run(pool, mark_part, parts);
    assert_int_equal(parts[0] + parts[1] + parts[2], 3);
    kiln_thread_pool_destroy(pool);
}

static void a_forked_child_goes_on_with_its_pool(void **state) {
    (void)state;
    if (!can_fork) skip();
    kiln_thread_pool *pool = MUST(kiln_thread_pool_create(3));
    in_a_child(use_pool, pool);
    use_pool(pool);
}

static void use_gpus(void *team) {
    assert_int_equal(kiln_team_run(team, check_host_collectives, NULL), KILN_FAILED);
    assert_error_contains("created before a fork, and its GPU cannot be used in the child");
    kiln_team_destroy(team);
}

static void a_forked_child_is_refused_its_gpus(void **state) {
    (void)state;
    if (!can_fork) skip();
    kiln_team *team = MUST(gpu_team(&host_gpus, 2, 1));
    in_a_child(use_gpus, team);
    kiln_team_destroy(team);
}

/* ---- Floating point ---- */

static void bounded_model(void *context) {
    (void)context;
    kiln_tensor rate = kiln_sample("rate", kiln_half_normal(3));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_poisson(rate), kiln_input("y"));
    }
}

static void use_every_call(void *last_loss) {
    const int traps = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW;
    fesetround(FE_UPWARD);
    feenableexcept(traps);
    const int enabled = fegetexcept();
    kiln_data *data = MUST(files_read_data("rows.csv", "y,unused\n0,NA\n2,1e999\n5,-inf\n"));
    kiln_data *at = with_number(NULL, "rate", 1);
#define COMMON .model = bounded_model, .data = data, .device = "reference"
    kiln_svi *fit = MUST(kiln_svi_create(COMMON, .workers = 2));
    assert_ok(kiln_svi_run(fit, 20));
    assert_memory_equal(&kiln_svi_losses(fit)[19], last_loss, sizeof(double));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 50));
    assert_ok(kiln_output_write("fit", .fit = fit, .draws = draws));
    assert_ok(kiln_svi_save(fit, "saved"));
    kiln_svi_destroy(MUST(kiln_svi_load("saved", COMMON)));
    kiln_draws_destroy(MUST(kiln_predict(COMMON, .posterior = draws)));
    kiln_values_destroy(MUST(kiln_loo(COMMON, .posterior = draws)));
    kiln_values_destroy(MUST(kiln_logp(&(double){0}, COMMON, .at = at)));
    kiln_description_destroy(MUST(kiln_describe(COMMON)));
    kiln_trace_destroy(MUST(kiln_trace_create(.model = bounded_model, .data = data)));
    kiln_draws *chains = finish(kiln_nuts_create(COMMON, .chains = 2, .warmup = 20, .draws = 20));
    summary_of(chains, "rate", 0);
    assert_int_equal(fegetexcept(), enabled);
    assert_int_equal(fegetround(), FE_UPWARD);
}

static void the_hosts_traps_and_rounding_do_not_reach_a_fit(void **state) {
    (void)state;
    kiln_data *data = with_column(NULL, "y", (const double[]){0, 2, 5}, 3);
    kiln_svi *fit = MUST(kiln_svi_create(COMMON, .workers = 2));
    assert_ok(kiln_svi_run(fit, 20));
    double last_loss = kiln_svi_losses(fit)[19];
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    in_a_child(use_every_call, &last_loss);
}

/* ---- Dying ---- */

/* The compiler's own child holds a pipe, which therefore ends when that child does. */
static void the_compiler_dies_with_its_host(void **state) {
    (void)state;
    if (!can_fork) skip();
    files_write("slow_cc", "#!/bin/sh\n(echo started; exec sleep 100) >pipe &\nwait\n");
    assert_int_equal(chmod("slow_cc", 0700) | mkfifo("pipe", 0600), 0);
    const int signals[] = {SIGTERM, SIGKILL};
    for (int i = 0; i < 2; i++) {
        pid_t host = fork();
        if (host == 0) {
            setenv("KILN_CC", "./slow_cc", 1);
            setenv("KILN_CACHE_DIR", "cache", 1);
            setenv("TMPDIR", ".", 1);
            _exit(kiln_cpu_compile("int x;", false) != NULL);
        }
        char line[16];
        struct pollfd watched = {.fd = open("pipe", O_RDONLY), .events = POLLIN};
        assert_true(read(watched.fd, line, sizeof line) > 0);
        kill(host, signals[i]);
        waitpid(host, NULL, 0);
        assert_int_equal(poll(&watched, 1, 50000), 1);
        assert_int_equal(read(watched.fd, line, sizeof line), 0);
        close(watched.fd);
    }
}

/* ---- Libraries ---- */

static int gsl_errors;

static void count_error(const char *reason, const char *file, int line, int code) {
    (void)reason, (void)file, (void)line, (void)code;
    gsl_errors++;
}

static void gsl_keeps_its_handler_and_meets_no_error(void **state) {
    (void)state;
    const double x[] = {0,     -1,      -2,     -3,      -4,           -1e9, -4.5,  -1e300,
                        1e300, DBL_MAX, 1e-300, -1e-300, DBL_TRUE_MIN, 1e99, 1e-99, 1};
    enum { COUNT = sizeof x / sizeof *x };
    double digamma[COUNT], trigamma[COUNT];
    kiln_graph *graph = MUST(kiln_graph_create());
    kiln_graph_enter(graph);
    assert_null(gsl_set_error_handler(count_error));
    kiln_tensor at = kiln_variable("x", kiln_vector_of(COUNT, x));
    kiln_tensor results[] = {kiln_digamma(at), kiln_grad(kiln_total(kiln_digamma(at)), at)};
    assert_ok(kiln_evaluate(2, results, (double *[]){digamma, trigamma}, (kiln_point){0}));
    kiln_graph_destroy(graph);
    gsl_set_error_handler(NULL);
    assert_int_equal(gsl_errors, 0);
    assert_true(isnan(digamma[1]));
    assert_close(trigamma[8], 1e-300, 0, 1e-12);
    assert_close(trigamma[COUNT - 1], M_PI * M_PI / 6, 0, 1e-12);
}

/* OpenBLAS's header clashes with GSL's. */
int openblas_get_num_threads(void);
void openblas_set_num_threads(int threads);

static void *multiply(void *threads) {
    double a = 2, b = 3, c = 0;
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, 1, 1, 1, 1, &a, 1, &b, 1, 0, &c, 1);
    *(int *)threads = c == 6 ? openblas_get_num_threads() : -1;
    return NULL;
}

/* Under OpenMP a new thread starts with the default again. */
static void each_thread_keeps_openblas_serial(void **state) {
    (void)state;
    for (int i = 0; i < 2; i++) {
        openblas_set_num_threads(2);
        pthread_t thread;
        int threads = 0;
        assert_int_equal(pthread_create(&thread, NULL, multiply, &threads), 0);
        pthread_join(thread, NULL);
        assert_int_equal(threads, 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_forked_child_goes_on_with_its_workers),
        cmocka_unit_test(a_forked_child_goes_on_with_its_pool),
        cmocka_unit_test(a_forked_child_is_refused_its_gpus),
        cmocka_unit_test(the_hosts_traps_and_rounding_do_not_reach_a_fit),
        cmocka_unit_test(the_compiler_dies_with_its_host),
        cmocka_unit_test(gsl_keeps_its_handler_and_meets_no_error),
        cmocka_unit_test(each_thread_keeps_openblas_serial)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
