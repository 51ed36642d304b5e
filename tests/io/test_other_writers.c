/* Draws as Stan's interfaces write them, and safetensors headers that are unusual but valid. */
#include "io/csv/stan.h"
#include "io/data/data.h"
#include "tests/support/files.h"

#include <stdio.h>
#include <stdlib.h>

static const char sampled[] =
    "# model = m\n# method = sample (Default)\n#   sample\n"
    "#     num_warmup = 3\n#     save_warmup = true\n#     thin = 2\n"
    "#     algorithm = hmc (Default)\n"
    "lp__,accept_stat__,mu\n-9,0.1,40\n-8,0.2,30\n"
    "# Adaptation terminated\n# Step size = 0.9\n"
    "# Diagonal elements of inverse mass matrix:\n# 0.5, 0.25\n"
    "-1,0.9,5\n-2,0.8,6\n# \n#  Elapsed Time: 0.1 seconds (Warm-up)\n# \n";

static void rows_before_the_draws_are_skipped(void **state) {
    (void)state;
    const char *files[] = {
        sampled, "# warmup=1\n# save_warmup=1\n# thin=1\nlp__,mu\n0,40\n0,5\n0,6\n",
        "# num_warmup = 1000\n# save_warmup = false (Default)\nlp__,mu\n0,5\n0,6\n",
        "# num_warmup = 9\n# save_warmup = 1\n# algorithm = fixed_param\nlp__,mu\n0,5\n0,6\n",
        "# method = variational\nlp__,mu\n# Stepsize adaptation complete.\n0,5.5\n0,5\n0,6\n"};
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        files_write("draws-1.csv", files[i]);
        kiln_draw_column mu = {.name = "mu"};
        assert_ok(kiln_stan_csv_read_some("draws-1.csv", &mu, 1, &(kiln_draw_choice){0}));
        assert_true(mu.draws == 2 && mu.values[0] == 5 && mu.values[1] == 6);
        free(mu.values);
    }
}

static void stans_output_is_a_table(void **state) {
    (void)state;
    kiln_data *data = files_read_data("output.csv", sampled);
    assert_int_equal(kiln_data_size(data, "mu", 0), 4);
    assert_true(files_numbers(data, "mu")[2] == 5);
    assert_string_equal(kiln_data_locate(kiln_data_find(data, "mu"), 3).chars,
                        "output.csv line 16, column 'mu'");
    kiln_data_destroy(data);
    data = files_read_data("output.csv", "# a = 1\nlp__,mu,sd\n# Adaptation terminated\n0,5,1\n");
    assert_true(files_numbers(data, "mu")[0] == 5);
    kiln_data_destroy(data);
}

static void write_safetensors(const char *path, const char *padding, uint64_t more) {
    const char *header = "{\"y\":{\"dtype\":\"F64\",\"shape\":[1],\"data_offsets\":[0,8]}}";
    uint64_t length = strlen(padding) + strlen(header) + more;
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fwrite(&length, sizeof length, 1, file);
    fprintf(file, "%s%s", padding, header);
    fwrite(&(double){2.5}, sizeof(double), 1, file);
    assert_int_equal(fclose(file), 0);
}

static void a_header_may_begin_with_spaces(void **state) {
    (void)state;
    const char *ways[][2] = {{"t.safetensors", "   "}, {"unnamed", "\n\t"}};
    for (int i = 0; i < 2; i++) {
        write_safetensors(ways[i][0], ways[i][1], 0);
        kiln_data *data = kiln_data_read(ways[i][0]);
        assert_true(files_numbers(data, "y")[0] == 2.5);
        kiln_data_destroy(data);
    }
    write_safetensors("t.safetensors", "", 100000000);
    assert_null(kiln_data_read("t.safetensors"));
    assert_error_contains("but the limit is 100000000");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(rows_before_the_draws_are_skipped),
                                       cmocka_unit_test(stans_output_is_a_table),
                                       cmocka_unit_test(a_header_may_begin_with_spaces)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
