/* The plans that a GPU would get for the benchmark's real models, which need no GPU to look at. */
#include "bench/real/real.h"
#include "inference/svi/fit.h"
#include "tensor/toolchain/cuda_compiler.h"
#include "tests/support/testing.h"

#include <stdio.h>
#include <stdlib.h>

/* A thread may keep a few vectors off the chip, but no row of a layer and no matrix. */
enum { MOST_LOCAL_BYTES = 1024 };

static kiln_program_facts plan_for_gpu(bench_real *c, kiln_text *source) {
    assert_true(bench_real_blank(c));
    kiln_svi_options options = bench_real_options(c, "cuda");
    assert_ok(kiln_svi_options_validate(&options));
    kiln_warnings warnings = {0};
    kiln_job job = kiln_svi_job(&options, &warnings);
    job.only_plans = true;
    assert_ok(kiln_job_plan(&job));
    kiln_program_spec spec = kiln_job_spec(&job, 1);
    kiln_program_facts facts;
    assert_ok(kiln_program_plan(&spec, &facts, NULL, source));
    kiln_job_finish(&job);
    kiln_warnings_free(&warnings);
    bench_real_destroy(c);
    return facts;
}

static bool is_sound(const char *text) {
    bench_real c;
    assert_true(bench_real_parse(text, &c));
    kiln_program_facts facts = plan_for_gpu(&c, NULL);
    assert_true(facts.launches > 0);
    if (!facts.missed_products && !facts.idle_grids && facts.local_bytes <= MOST_LOCAL_BYTES)
        return true;
    print_error("%s: %d missed products, %d idle grids, %lld bytes of local arrays\n", text,
                facts.missed_products, facts.idle_grids, (long long)facts.local_bytes);
    return false;
}

static void full_sizes_get_sound_plans(void **state) {
    (void)state;
    int poor = 0;
    for (int i = 0; bench_real_model_at(i); i++) poor += !is_sound(bench_real_model_at(i)->name);
    assert_int_equal(poor, 0);
}

/* The sizes take turns at being moved by one, doubled and halved; KILN_TEST_ALL=1 tries all three
 * on each. Planning reads the data, so there is less of it here. */
static void moved_sizes_get_sound_plans(void **state) {
    (void)state;
    int poor = 0, turn = 0;
    for (int i = 0; bench_real_model_at(i); i++) {
        char scaled[48], text[128];
        bench_real c;
        snprintf(scaled, sizeof scaled, "%s:scale=0.02", bench_real_model_at(i)->name);
        assert_true(bench_real_parse(scaled, &c));
        for (int j = 0; c.of->sizes[j].name; j++, turn++) {
            const int64_t moved[] = {c.sizes[j] + 1, 2 * c.sizes[j], (c.sizes[j] + 1) / 2};
            for (int way = 0; way < 3; way++) {
                snprintf(text, sizeof text, "%s:%s=%lld", scaled, c.of->sizes[j].name,
                         (long long)moved[way]);
                if (way == turn % 3 || getenv("KILN_TEST_ALL")) poor += !is_sound(text);
            }
        }
    }
    assert_int_equal(poor, 0);
}

/* Between them: sorted keys, windows, factors, a scan and Kiln's own TF32 product. */
static void kernels_compile_with_nvrtc(void **state) {
    (void)state;
    if (!kiln_cuda_compiler_found()) skip();
    const char *cases[] = {"bpmf:scale=0.02", "cnn:tf32:scale=0.02", "gp", "hmm:scale=0.02"};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        bench_real c;
        kiln_text source = {0};
        kiln_blob cubin = {0};
        assert_true(bench_real_parse(cases[i], &c));
        plan_for_gpu(&c, &source);
        assert_ok(kiln_cuda_compile(kiln_text_string(&source), 90, &cubin));
        kiln_blob_free(&cubin);
        kiln_text_free(&source);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(full_sizes_get_sound_plans),
        cmocka_unit_test(moved_sizes_get_sound_plans),
        cmocka_unit_test(kernels_compile_with_nvrtc),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
