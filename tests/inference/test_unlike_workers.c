/* Workers that round differently keep their copies of the global state together. */
#include "tests/inference/sampling.h"

#include "inference/svi/fit.h"
#include "tests/support/files.h"
#include "tests/support/launch.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

/* ---- Threads, which are made to differ by an array that each reads for itself ---- */

static pthread_t first_thread;

/* 1 on the first thread, and on the others one rounding of float32 more. */
static kiln_tensor nearly_one(void) {
    static const double ones[] = {1, 1 + 0x1p-23};
    const double *own = &ones[!pthread_equal(pthread_self(), first_thread)];
    return kiln_array("one", (kiln_source){own, KILN_F64, NULL}, (kiln_shape){0});
}

static void radon(void *unlike) {
    kiln_tensor mu = kiln_sample("mu", kiln_normal(0, 5));
    kiln_tensor tau = kiln_sample("tau", kiln_half_normal(1));
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 5));
    kiln_tensor sigma = kiln_sample("sigma", kiln_half_normal(1));
    kiln_tensor level = {0};
    KILN_PLATE("county", kiln_levels("county")) {
        level = kiln_sample("level", kiln_normal(unlike ? kiln_mul(mu, nearly_one()) : mu, tau));
    }
    KILN_PLATE("homes", kiln_rows()) {
        kiln_tensor mean = kiln_add(kiln_take(level, kiln_codes("county"), 0),
                                    kiln_mul(slope, kiln_input("basement")));
        kiln_observe("y", kiln_normal(mean, sigma), kiln_input("log_radon"));
    }
}

static kiln_data *radon_data(void) {
    return MUST(kiln_data_read(KILN_TEST_SOURCE_DIR "/examples/data/radon.csv"));
}

/* One worker finds 0.262, and other seeds move that by 0.005. */
static void assert_radon_converges(kiln_svi *fit) {
    assert_ok(kiln_svi_converge(fit));
    kiln_draws *draws = MUST(kiln_svi_draws(fit, 1000));
    assert_close(summary_of(draws, "tau", 0).mean, 0.262, 0.025, 0);
    kiln_draws_destroy(draws);
}

typedef struct measurement {
    kiln_job *job;
    double gaps[3];
} measurement;

static kiln_status measure_gap(kiln_worker *worker, void *context) {
    measurement *m = context;
    const kiln_computation *plan = kiln_job_plan_of(m->job, worker);
    for (int i = 0; i < plan->parameter_count; i++) {
        static _Thread_local double own[10000], first[10000];
        memset(own, 0, sizeof own);
        kiln_program_read(plan->program, plan->parameters[i]->parameter.variable, own);
        kiln_worker_broadcast(worker, memcpy(first, own, sizeof own), sizeof first, 0);
        for (int at = 0; at < 10000; at++)
            m->gaps[worker->rank] =
                fmax(m->gaps[worker->rank], fabs(own[at] - first[at]) / fmax(1, fabs(first[at])));
    }
    return kiln_status_now();
}

/* The largest difference between two workers' copies of a parameter, as a share if it is above 1.
 */
static double gap_of(kiln_svi *fit) {
    measurement m = {&fit->job, {0}};
    assert_ok(kiln_team_run(fit->job.team, measure_gap, &m));
    return fmax(m.gaps[1], m.gaps[2]);
}

static void unlike_threads_fit_radon(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = radon_data();
    kiln_svi *fit = MUST(kiln_svi_create(.model = radon, .context = data, .data = data,
                                         .device = device, .workers = 2));
    double widest = 0;
    for (int i = 0; i < 30; i++) {
        assert_ok(kiln_svi_run(fit, 37));
        widest = fmax(widest, gap_of(fit));
    }
    assert_true(widest > 0 && widest < 1e-2);
    assert_radon_converges(fit);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* All its loss is a sum over the rows, so no worker's loss shows that its copy has strayed. */
static void without_priors(void *context) {
    (void)context;
    kiln_tensor m = kiln_param("m", kiln_mul(nearly_one(), 2.0));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(m, 1), kiln_input("y"));
    }
}

static void copies_meet_even_if_the_losses_agree(void **state) {
    (void)state;
    kiln_data *data = one_to_five();
    kiln_svi *fit = MUST(kiln_svi_create(.model = without_priors, .data = data, .rate = 0.01,
                                         .device = "reference", .workers = 3));
    assert_ok(kiln_svi_run(fit, 1));
    assert_true(gap_of(fit) > 0);
    assert_ok(kiln_svi_run(fit, 1500));
    assert_true(gap_of(fit) == 0);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
}

/* The factor's curvature is negative, and the rows outweigh it. A copy that strays feels only the
 * factor, and so runs away as exp(62 t) while the posterior, N(0, 1/100), takes t = 0.3 to turn.
 * The wide latent, which a diagonal metric cannot tell from its sum with m, keeps trajectories
 * long. */
static void repelling(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_flat(kiln_real()));
    kiln_factor("repulsion", kiln_mul(1950, kiln_square(kiln_mul(m, nearly_one()))));
    KILN_PLATE("rows", 10) {
        kiln_observe("y", kiln_normal(m, 0.05), kiln_input("y"));
    }
    kiln_tensor wide = kiln_sample("wide", kiln_normal(0, 1));
    kiln_sample("twin", kiln_normal(wide, 0.02));
}

static void unlike_threads_share_a_chain(void **state) {
    (void)state;
    kiln_data *data = with_column(NULL, "y", (const double[10]){0}, 10);
    kiln_draws *draws =
        finish(kiln_nuts_create(.model = repelling, .data = data, .device = "cpu", .workers = 2,
                                .chains = 1, .warmup = 200, .draws = 600, .metric = "diagonal"));
    const double *divergent = draws_of(kiln_draws_sampler(draws), "divergent__");
    for (int i = 0; i < 600; i++) assert_true(divergent[i] == 0);
    assert_moments(draws, "m", 0, 0, 0.1);
    kiln_draws_destroy(draws);
    kiln_data_destroy(data);
}

/* ---- Processes with different compilers ---- */

static int play(void) {
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    setenv("KILN_CC", kiln_process_rank() ? "./separate" : "./fused", 1);
    kiln_data *data = radon_data();
    kiln_svi *fit =
        MUST(kiln_svi_create(.model = radon, .data = data, .device = "cpu", .workers = 1));
    assert_radon_converges(fit);
    kiln_values *found = MUST(kiln_svi_parameters(fit));
    uint64_t hash = kiln_hash_bytes(0, kiln_svi_losses(fit), kiln_svi_steps(fit) * sizeof(double));
    for (int i = 0; i < kiln_values_count(found); i++) {
        const kiln_value *each = kiln_values_at(found, i);
        hash = kiln_hash_bytes(hash, each->elements, each->element_count * sizeof(double));
    }
    assert_ok(kiln_processes_agree(KILN_OK, hash, "losses or parameters"));
    printf("process %d agrees\n", kiln_process_rank());
    kiln_values_destroy(found);
    kiln_svi_destroy(fit);
    kiln_data_destroy(data);
    return 0;
}

static void unlike_compilers_fit_radon(void **state) {
    (void)state;
    if (!launch_available()) skip();
    files_write("fused", "#!/bin/sh\nexec cc \"$@\"\n");
    files_write("separate", "#!/bin/sh\nexec cc \"$@\" -Og -ffp-contract=off\n");
    assert_int_equal(chmod("fused", 0700) | chmod("separate", 0700), 0);
    static launch_result result;
    launch_self(2, "unlike", (const char *const[]){"KILN_CACHE_DIR=cache", NULL}, &result);
    if (result.status != 0) fail_msg("%s", result.output);
    assert_contains(result.output, "process 1 agrees");
}

int main(void) {
    if (launch_role()) return play();
    first_thread = pthread_self();
    const struct CMUnitTest tests[] = {KILN_TEST_ON_COMPILED_DEVICES(unlike_threads_fit_radon),
                                       cmocka_unit_test(copies_meet_even_if_the_losses_agree),
                                       cmocka_unit_test(unlike_threads_share_a_chain),
                                       cmocka_unit_test(unlike_compilers_fit_radon)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
