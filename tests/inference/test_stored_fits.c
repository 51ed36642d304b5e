/* Reading a fit back from its folder: its precision, its columns, and only the draws that are used.
 */
#include "tests/inference/predicting.h"

#include "inference/predict/posterior.h"
#include "io/write/writers.h"

#include <sys/stat.h>
#include <unistd.h>

/* In float32, adding 1e8 rounds m to 0. */
static void delicate(void *context) {
    (void)context;
    kiln_tensor m = kiln_sample("m", kiln_uniform(1, 3));
    kiln_deterministic("again", kiln_sub(kiln_abs(kiln_add(kiln_mul(m, m), 1e8)), 1e8));
}

static void assert_in_float64(kiln_draws *draws) {
    double m = kiln_draws_find(succeeded(draws), "m")->draws[0];
    assert_close(kiln_draws_find(draws, "again")->draws[0], m * m, 1e-6, 0);
    kiln_draws_destroy(draws);
}

static void a_fits_precision_is_the_default(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_nuts *sampler = kiln_nuts_create(.model = delicate, .device = "reference", .chains = 1,
                                          .warmup = 20, .draws = 20);
    assert_int_not_equal(kiln_nuts_run(sampler), KILN_FAILED);
    kiln_draws *chains = kiln_nuts_draws(sampler);
    assert_in_float64(kiln_predict(.model = delicate, .posterior = chains, .device = device));
    kiln_svi *fit =
        kiln_svi_create(.model = delicate, .device = "reference", .precision = 64, .rate = 0.1);
    kiln_draws *draws = kiln_svi_draws(fit, 20);
    assert_ok(kiln_output_write("wide", .draws = draws));
    assert_in_float64(kiln_predict(.model = delicate, .fit = "wide", .device = device));
    assert_ok(kiln_svi_save(fit, "saved.safetensors"));
    kiln_svi *warm = kiln_svi_create(.model = delicate, .device = device, .rate = 0.1,
                                     .warm_start = "saved.safetensors");
    assert_true(warm && kiln_svi_facts_of(warm)->precision == 64);
    kiln_svi_destroy(warm);
    kiln_draws_destroy(draws);
    kiln_svi_destroy(fit);
    kiln_draws_destroy(chains);
    kiln_nuts_destroy(sampler);
}

static int precision_for(const char *folder, int asked) {
    kiln_posterior posterior;
    int64_t count = 0;
    assert_ok(kiln_posterior_open(
        &posterior, &KILN_PREDICT_OPTIONS_(.model = delicate, .fit = folder, .precision = asked),
        KILN_PREDICT_SITES, &count));
    int precision = posterior.options.precision;
    kiln_posterior_close(&posterior);
    return precision;
}

static void older_fits_give_their_precision_too(void **state) {
    (void)state;
    assert_int_equal(precision_for(KILN_TEST_SOURCE_DIR "/tests/cli/folders_0.1.0/svi", 0), 64);
    assert_int_equal(precision_for(KILN_TEST_SOURCE_DIR "/tests/cli/folders_0.1.0/nuts", 0), 64);
    assert_int_equal(precision_for(KILN_TEST_SOURCE_DIR "/tests/cli/folders_0.1.0/nuts", 32), 32);
    train(delicate, NULL, "x\n1\n", 0);
    assert_int_equal(precision_for("fit", 0), 32);
}

static void dotted(void *context) {
    (void)context;
    kiln_sample("b", kiln_iid(kiln_normal(0, 1), 3));
    kiln_tensor b1 = kiln_sample("b.1", kiln_normal(10, 1));
    kiln_sample("w", kiln_iid(kiln_normal(20, 1), 2, 2));
    kiln_sample("w.2", kiln_iid(kiln_normal(30, 1), 2));
    kiln_deterministic("d", kiln_add(b1, kiln_arange(2)));
    kiln_sample("d.2", kiln_normal(40, 1));
    kiln_sample("e", kiln_iid(kiln_normal(50, 1), 2));
    kiln_deterministic("e.1", b1);
}

static void assert_same_draws(const kiln_draws *a, const kiln_draws *b) {
    assert_int_equal(kiln_draws_site_count(a), kiln_draws_site_count(b));
    for (int i = 0; i < kiln_draws_site_count(a); i++) {
        const kiln_drawn_site *site = kiln_draws_at(a, i);
        assert_memory_equal(site->draws, kiln_draws_at(b, i)->draws,
                            (size_t)(site->draw_count * site->element_count) * sizeof(double));
    }
}

/* Returns the draws of "b" that were read in order to make `count`. */
static int64_t assert_reads_back(const kiln_draws *posterior, const char *folder, int64_t count) {
    kiln_predict_options options = KILN_PREDICT_OPTIONS_(.model = dotted, .device = "reference",
                                                         .fit = folder, .draws = count);
    kiln_draws *stored = succeeded(kiln_predict_with(&options));
    kiln_draws *direct = succeeded(kiln_predict(.model = dotted, .device = "reference",
                                                .posterior = posterior, .draws = count));
    assert_same_draws(stored, direct);
    kiln_draws_destroy(stored);
    kiln_draws_destroy(direct);
    kiln_posterior opened;
    assert_ok(kiln_posterior_open(&opened, &options, KILN_PREDICT_SITES, &count));
    const kiln_drawn *b = &opened.read->sites[0];
    int64_t copied = b->draws ? b->site.draw_count : 0;
    kiln_posterior_close(&opened);
    return copied;
}

static void dotted_names_and_chosen_draws_read_back(void **state) {
    (void)state;
    kiln_nuts *sampler = kiln_nuts_create(.model = dotted, .device = "reference", .chains = 3,
                                          .warmup = 20, .draws = 30);
    assert_int_not_equal(kiln_nuts_run(sampler), KILN_FAILED);
    kiln_draws *draws = kiln_nuts_draws(sampler);
    assert_ok(kiln_output_write("dots", .draws = draws));
    assert_int_equal(assert_reads_back(draws, "dots", 100), 90);
    assert_int_equal(assert_reads_back(draws, "dots", 7), 7);

    /* As a kill leaves a chain that is growing. */
    FILE *file = fopen("dots/draws-3.csv", "a");
    assert_non_null(file);
    fputs("-1.5,0.9", file);
    fclose(file);
    assert_int_equal(assert_reads_back(draws, "dots", 90), 90);

    kiln_named_array blocks[8];
    for (int i = 0; i < 8; i++) {
        const kiln_drawn_site *site = kiln_draws_at(draws, i);
        blocks[i] = (kiln_named_array){
            site->name, {site->rank, {site->sizes[0], site->sizes[1]}}, 90, site->draws};
    }
    assert_true(mkdir("binary", 0700) == 0 && (file = fopen("binary/draws.safetensors", "w")));
    assert_ok(kiln_safetensors_write(file, blocks, 8));
    fclose(file);
    assert_int_equal(assert_reads_back(draws, "binary", 7), 0);
    kiln_draws_destroy(draws);
    kiln_nuts_destroy(sampler);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_COMPILED_DEVICES(a_fits_precision_is_the_default),
        cmocka_unit_test(older_fits_give_their_precision_too),
        cmocka_unit_test(dotted_names_and_chosen_draws_read_back)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
