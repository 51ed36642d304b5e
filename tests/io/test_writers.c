/* The formats that Kiln writes, and the replacing of files in a folder. */
#include "base/json.h"
#include "io/csv/stan.h"
#include "io/data/data.h"
#include "io/folder/folder.h"
#include "io/write/writers.h"
#include "tests/support/files.h"

#include <json.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>

static const double matrices[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
static const double scalars[] = {0.1, -INFINITY, 3};
static const kiln_named_array blocks[] = {
    {"a,\"b\"", {.rank = 0}, 3, scalars},
    {"w", {.rank = 2, .sizes = {2, 3}}, 2, matrices},
};

static void writes_stan_csv(void **state) {
    (void)state;
    FILE *stream = fopen("draws.csv", "w");
    assert_non_null(stream);
    kiln_stan_csv_write(stream, blocks, 2);
    fclose(stream);
    const char *rows = "0.1,1,4,2,5,3,6\n-inf,7,10,8,11,9,12\n", *text = files_read("draws.csv");
    assert_contains(text, "\"a,\"\"b\"\"\",w.1.1,w.2.1,w.1.2,w.2.2,w.1.3,w.2.3\n");
    assert_string_equal(strchr(text, '\n') + 1, rows);
    assert_close(kiln_stan_csv_bytes(blocks, 2), (double)strlen(rows), 0.5, 0);
}

static void text_is_no_formula_and_reads_back(void **state) {
    (void)state;
    const char *labels[] = {"=1+1", "+a",    "-a",     "@SUM(A1)", "\t=a",      "\r=a", " =a",
                            "'=a",  "''=a",  "'tis",   "'",        "a ",        "'a ",  "a;=b",
                            "a\nb", "\"a\"", "=\"a\"", "# a",      "a\302\240", "voilà"};
    enum { COUNT = sizeof labels / sizeof *labels, FORMULAS = 9 };
    FILE *stream = fopen("labels.csv", "w");
    assert_non_null(stream);
    long starts[COUNT];
    fputs("label,row\n", stream);
    for (int i = 0; i < COUNT; i++) {
        starts[i] = ftell(stream);
        kiln_csv_write_cell(stream, labels[i], "");
        fprintf(stream, ",%d\n", i);
    }
    fclose(stream);
    for (int i = 0; i < FORMULAS; i++)
        assert_memory_equal(files_read("labels.csv") + starts[i], "\"'", 2);
    kiln_data *data = kiln_data_read("labels.csv");
    kiln_coding coding;
    assert_true(files_numbers(data, "row")[COUNT - 1] == COUNT - 1);
    assert_ok(kiln_data_codes(kiln_data_find(data, "label"), &coding));
    for (int i = 0; i < COUNT; i++)
        assert_string_equal(coding.labels[((const int32_t *)coding.codes.values)[i]], labels[i]);
    kiln_data_destroy(data);
}

static void draws_read_back_under_any_name(void **state) {
    (void)state;
    const kiln_named_array odd[] = {{"=a\n\n#\"b\" ", {.rank = 0}, 2, scalars},
                                    {"-w ", blocks[1].shape, 2, matrices}};
    FILE *stream = fopen("draws.csv", "w");
    assert_non_null(stream);
    kiln_stan_csv_write(stream, odd, 2);
    fclose(stream);
    kiln_draw_column sites[] = {{.name = odd[0].name},
                                {.name = odd[1].name, .shape = odd[1].shape}};
    assert_ok(kiln_stan_csv_read_some("draws.csv", sites, 2, &(kiln_draw_choice){0}));
    assert_true(sites[0].draws == 2 && sites[1].draws == 2);
    assert_memory_equal(sites[0].values, scalars, 2 * sizeof *scalars);
    assert_memory_equal(sites[1].values, matrices, sizeof matrices);
    free(sites[0].values);
    free(sites[1].values);

    files_write("draws.csv", "v.1,v.1,v.4,v.4\n1,2,3,4\n");
    kiln_draw_column vector = {.name = "v", .shape = {1, {4}}};
    assert_int_equal(kiln_stan_csv_read_some("draws.csv", &vector, 1, &(kiln_draw_choice){0}),
                     KILN_FAILED);
    assert_error_contains("one column for each of the 4 elements");
    kiln_error_clear();
}

static void writes_safetensors(void **state) {
    (void)state;
    FILE *stream = fopen("draws.safetensors", "w");
    assert_non_null(stream);
    assert_ok(kiln_safetensors_write(stream, blocks, 2));
    long size = ftell(stream);
    fclose(stream);
    const char *bytes = files_read("draws.safetensors");
    uint64_t length = 0;
    memcpy(&length, bytes, sizeof length);
    assert_int_equal(length % 8, 0);
    assert_int_equal(size, 8 + length + sizeof scalars + sizeof matrices);
    assert_memory_equal(bytes + 8 + length, scalars, sizeof scalars);
    assert_memory_equal(bytes + 8 + length + sizeof scalars, matrices, sizeof matrices);

    json_object *header = json_tokener_parse(bytes + 8);
    json_object *expected = json_tokener_parse(
        "{'a,\"b\"': {'dtype': 'F64', 'shape': [3], 'data_offsets': [0, 24]},"
        " 'w': {'dtype': 'F64', 'shape': [2, 2, 3], 'data_offsets': [24, 120]}}");
    assert_true(expected && json_object_equal(header, expected));
    json_object_put(header);
    json_object_put(expected);
}

static void writes_json_arrays(void **state) {
    (void)state;
    kiln_text text = {0};
    kiln_json_add_array(&text, blocks[1].shape.rank, blocks[1].shape.sizes, matrices);
    kiln_json_add_array(&text, 1, (int64_t[]){2}, scalars);
    assert_string_equal(kiln_text_string(&text), "[[1, 2, 3], [4, 5, 6]][0.1, -Infinity]");
    kiln_text_free(&text);
}

static kiln_status write_text(FILE *stream, const void *text) {
    fputs(text, stream);
    return KILN_OK;
}

static void replaces_only_its_own_files(void **state) {
    (void)state;
    const kiln_folder_file first[] = {{"a", write_text, "old"}, {"b", write_text, "old"}};
    const kiln_folder_file second[] = {{"a", write_text, "new"}, {"b", NULL, NULL}};
    assert_ok(kiln_folder_dry_run("deep/er/", first, 2));
    assert_false(files_exist("deep"));
    assert_ok(kiln_folder_replace("deep/er/", first, 2));
    files_write("deep/er/notes", "mine");
    assert_ok(kiln_folder_dry_run("deep/er", second, 2));
    assert_string_equal(files_read("deep/er/a"), "old");
    assert_ok(kiln_folder_replace("deep/er", second, 2));
    assert_string_equal(files_read("deep/er/a"), "new");
    assert_string_equal(files_read("deep/er/notes"), "mine");
    assert_int_equal(files_count("deep/er"), 2);
}

/* A limit on the size of files fails a write just as a full disk does. */
static void a_full_disk_changes_nothing(void **state) {
    (void)state;
    const kiln_folder_file before[] = {{"a", write_text, "old"}};
    const kiln_folder_file after[] = {{"a", write_text, "new"}, {"b", write_text, "far too long"}};
    assert_ok(kiln_folder_replace("full", before, 1));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){.rlim_cur = 4, .rlim_max = usual.rlim_max});
    kiln_status existing = kiln_folder_replace("full", after, 2);
    kiln_status fresh = kiln_folder_replace("fresh/er", after, 2);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_true(existing == KILN_FAILED && fresh == KILN_FAILED);
    assert_error_contains("cannot write full/b: File too large");
    assert_string_equal(files_read("full/a"), "old");
    assert_int_equal(files_count("full"), 1);
    assert_false(files_exist("fresh"));
}

static void finds_obstacles_beforehand(void **state) {
    (void)state;
    const kiln_folder_file file = {"a", write_text, ""};
    files_write("plain", "");
    kiln_error_clear();
    assert_int_equal(kiln_folder_dry_run("plain", &file, 1), KILN_FAILED);
    assert_error_contains("plain: Not a directory");
    assert_true(mkdir("taken", 0700) == 0 && mkdir("taken/a", 0700) == 0);
    kiln_error_clear();
    assert_int_equal(kiln_folder_dry_run("taken", &file, 1), KILN_FAILED);
    assert_error_contains("taken/a: Is a directory");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_stan_csv),
        cmocka_unit_test(text_is_no_formula_and_reads_back),
        cmocka_unit_test(draws_read_back_under_any_name),
        cmocka_unit_test(writes_safetensors),
        cmocka_unit_test(writes_json_arrays),
        cmocka_unit_test(replaces_only_its_own_files),
        cmocka_unit_test(a_full_disk_changes_nothing),
        cmocka_unit_test(finds_obstacles_beforehand),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
