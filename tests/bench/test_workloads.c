/* The benchmark's workloads keep their fusion, and its cases mean what they say. */
#include "bench/workloads/workloads.h"
#include "tests/support/devices.h"

static bench_case parse(const char *text, const char *device) {
    bench_case parsed;
    assert_true(bench_case_parse(text, &(bench_settings){.device = device, .workers = 1}, &parsed));
    return parsed;
}

static void plates_take_few_passes(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    const struct {
        const char *text;
        int passes; /* at most, library products included */
    } pins[] = {
        {"logistic:scale=0.002", 1},
        {"logistic:scale=0.002:columns=3", 1},
        {"logistic:scale=0.002:columns=37:likelihood=student_t", 1},
        {"logistic:scale=0.002:columns=500", 2}, /* the second reads a number for each row */
        {"logistic:scale=0.002:particles=4", 1},
        {"logistic:scale=0.002:precision=64", 1},
        {"minibatch:scale=0.002", 1},
        {"multilevel:scale=0.002", 1},
        {"multilevel:scale=0.002:skewed:likelihood=negative_binomial", 1},
        {"multilevel:scale=0.002:crossed", 2}, /* a second grouping column may add one */
        {"multilevel_few:scale=0.002", 1},
        {"mixture:scale=0.002", 1},
        {"mixture:scale=0.002:components=3", 1},
        {"mixture:scale=0.002:components=40", 2}, /* the second reads a number for each row */
        {"local:scale=0.002", 1},
        {"schools", 1},
        {"counts:scale=0.002", 6},
        {"vae", 21},
    };
    for (size_t i = 0; i < sizeof pins / sizeof *pins; i++) {
        bench_case c = parse(pins[i].text, on->name);
        bench_instance instance;
        assert_true(bench_instance_create(&c, &instance));
        kiln_svi_options options = bench_instance_options(&instance);
        kiln_description *description = kiln_describe_with(&options);
        assert_ok(description ? KILN_OK : KILN_FAILED);
        assert_non_null(description);
        int passes = description->facts->plate_passes;
        if (passes < 1 || passes > pins[i].passes) {
            fail_msg("%s should take at most %d:\n%s", pins[i].text, pins[i].passes,
                     description->text);
        }
        kiln_description_destroy(description);
        bench_instance_destroy(&instance);
    }
}

static kiln_svi_facts facts_on_4_workers(const char *name, double scale, const char *device) {
    bench_case c;
    assert_true(bench_case_parse(
        name, &(bench_settings){.device = device, .workers = 4, .scale = scale}, &c));
    bench_instance instance;
    assert_true(bench_instance_create(&c, &instance));
    kiln_svi_options options = bench_instance_options(&instance);
    kiln_description *description = kiln_describe_with(&options);
    assert_ok(description ? KILN_OK : KILN_FAILED);
    assert_non_null(description);
    kiln_svi_facts facts = *description->facts;
    kiln_description_destroy(description);
    bench_instance_destroy(&instance);
    return facts;
}

static void a_step_has_one_all_reduce(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    for (int i = 0; bench_workload_at(i); i++)
        assert_int_equal(facts_on_4_workers(bench_workload_at(i)->name, 0.002, device).exchanges,
                         1);
    assert_int_equal(facts_on_4_workers("local", 0.002, device).exchange_bytes,
                     facts_on_4_workers("local", 0.02, device).exchange_bytes);
}

static void workloads_match_the_reference(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    const char *cases[] = {
        "logistic",           "minibatch", "multilevel:crossed",   "mixture", "local",
        "counts:columns=200", "schools",   "vae:rows=3:columns=20"};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        bench_case c = parse(cases[i], on->name);
        bench_check check;
        if (!bench_case_check(&c, &check)) fail_msg("%s does not", cases[i]);
    }
}

static void cases_scale_their_sizes(void **state) {
    (void)state;
    bench_settings scaled = parse("multilevel:scale=0.02", NULL).settings;
    assert_true(scaled.rows == 400000 && scaled.groups == 2000);
    assert_int_equal(parse("multilevel_few:scale=0.02", NULL).settings.groups, 100);
    assert_int_equal(parse("logistic:columns=500", NULL).settings.rows, 1024000);
    assert_int_equal(parse("vae:scale=0.02", NULL).settings.rows, 256);
    const char *wrong[] = {"logit", "logistic:colums=3", "logistic:columns=0", "local:crossed"};
    bench_case c;
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        assert_false(bench_case_parse(wrong[i], &(bench_settings){0}, &c));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(plates_take_few_passes),
        KILN_TEST_ON_COMPILED_DEVICES(workloads_match_the_reference),
        KILN_TEST_ON_COMPILED_DEVICES(a_step_has_one_all_reduce),
        cmocka_unit_test(cases_scale_their_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
