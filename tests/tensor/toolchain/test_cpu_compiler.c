/* Compiling and loading C, with working, broken and missing compilers. */
#include "tensor/toolchain/cpu_compiler.h"
#include "tensor/toolchain/embedded.h"
#include "tensor/toolchain/files.h"
#include "tensor/toolchain/process.h"
#include "tests/support/testing.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char *folder;
static char script[PATH_MAX], runs[PATH_MAX];

static int set_up(void **state) {
    (void)state;
    folder = kiln_temp_dir_create();
    setenv("KILN_CACHE_DIR", folder, 1);
    unsetenv("KILN_CC");
    kiln_path_join(script, folder, "my cc");
    kiln_path_join(runs, folder, "my cc.runs");
    kiln_error_clear();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    kiln_temp_dir_destroy(folder);
    return 0;
}

/* Makes KILN_CC a script that adds a byte to `runs`, then runs the command. */
static void use_script(const char *command) {
    kiln_text text = {0};
    kiln_text_add(&text, "#!/bin/sh\necho >> \"$0.runs\"\n%s\n", command);
    unlink(script);
    assert_true(kiln_file_write(script, &(kiln_blob){text.chars, text.length}, 1));
    assert_int_equal(chmod(script, 0700), 0);
    setenv("KILN_CC", script, 1);
    kiln_text_free(&text);
}

static off_t run_count(void) {
    struct stat status;
    return stat(runs, &status) == 0 ? status.st_size : 0;
}

static kiln_cpu_module *compile_expression(const char *expression) {
    char source[512];
    snprintf(source, sizeof source, "volatile double zero; double value(void) { return %s; }",
             expression);
    return kiln_cpu_compile(source, false);
}

static double value_of(const kiln_cpu_module *module) {
    double (*value)(void) = module ? (double (*)(void))kiln_cpu_symbol(module, "value") : NULL;
    return value ? value() : -1;
}

static double evaluate(const char *expression) {
    kiln_cpu_module *module = compile_expression(expression);
    double value = value_of(module);
    kiln_cpu_module_destroy(module);
    return value;
}

static void keeps_modules_apart(void **state) {
    (void)state;
    assert_true(kiln_cpu_compiler_found());
    kiln_cpu_module *one = compile_expression("__builtin_exp(zero)"),
                    *two = compile_expression("2");
    assert_close(value_of(one), 1, 0, 0);
    kiln_cpu_module_destroy(one);
    assert_close(evaluate("3"), 3, 0, 0);
    assert_close(value_of(two), 2, 0, 0);
    assert_null(kiln_cpu_symbol(two, "absent"));
    assert_error_contains("no symbol named absent");
    kiln_cpu_module_destroy(two);
    kiln_cpu_module_destroy(NULL);
}

static void keeps_nan_and_subnormals(void **state) {
    (void)state;
    assert_close(evaluate("__builtin_isnan(zero / zero) && (zero + 0x1p-1022) / 4 > 0"), 1, 0, 0);
}

static void vector_width_is_the_compilers(void **state) {
    (void)state;
    assert_close(evaluate("\n#if __AVX512F__\n64\n#elif __AVX2__\n32\n#else\n16\n#endif\n"),
                 kiln_cpu_vector_bytes(), 0, 0);
}

static void *evaluate_seven(void *result) {
    *(double *)result = evaluate("7");
    return NULL;
}

static void starts_the_compiler_once(void **state) {
    (void)state;
    use_script("exec cc \"$@\"");
    pthread_t threads[4];
    double results[4];
    for (int i = 0; i < 4; i++)
        assert_false(pthread_create(&threads[i], NULL, evaluate_seven, &results[i]));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < 4; i++) assert_close(results[i], 7, 0, 0);
    assert_close(evaluate("7"), 7, 0, 0);
    assert_int_equal(run_count(), 1);

    use_script("exec cc \"$@\" # a new release");
    assert_close(evaluate("7"), 7, 0, 0);
    assert_int_equal(run_count(), 2);
}

static void works_uncached_and_leaves_nothing(void **state) {
    (void)state;
    assert_int_equal(chmod(folder, 0777), 0);
    setenv("TMPDIR", folder, 1);
    double value = evaluate("5");
    unsetenv("TMPDIR");
    assert_close(value, 5, 0, 0);
    assert_int_equal(rmdir(folder), 0);
    assert_int_equal(mkdir(folder, 0700), 0);
}

static void works_when_children_are_ignored(void **state) {
    (void)state;
    signal(SIGCHLD, SIG_IGN);
    double good = evaluate("5"), bad = evaluate("undeclared_name");
    signal(SIGCHLD, SIG_DFL);
    assert_close(good, 5, 0, 0);
    assert_close(bad, -1, 0, 0);
    assert_error_contains("undeclared_name");
}

static void assert_compiling_fails(const char *expression, const char *fragment) {
    kiln_error_clear();
    assert_null(compile_expression(expression));
    assert_error_contains(fragment);
}

static void reports_each_failure(void **state) {
    (void)state;
    assert_compiling_fails("undeclared_name", "undeclared_name");
    assert_error_contains("compiling a kernel failed");
    assert_compiling_fails("({ double absent(void); absent(); })", "did not load");
    use_script("kill -TERM $$");
    assert_compiling_fails("1", "killed by signal 15");
    use_script("true");
    assert_compiling_fails("1", "wrote no library");
    setenv("KILN_CC", "cc -O3", 1);
    assert_false(kiln_cpu_compiler_found());
    assert_compiling_fails("1", "KILN_CC is \"cc -O3\"");
}

static void stops_a_program_at_the_deadline(void **state) {
    (void)state;
    use_script("sleep 600");
    assert_int_equal(kiln_process_run((const char *[]){script, NULL}, runs, 0.05), KILN_FAILED);
    assert_error_contains("did not finish");
}

static void embeds_files_exactly(void **state) {
    (void)state;
    kiln_blob file;
    assert_true(kiln_file_read(KILN_TEST_SOURCE_DIR "/tensor/kernels/philox.h", &file));
    assert_string_equal(kiln_embedded("philox.h"), file.bytes);
    kiln_blob_free(&file);
    assert_null(kiln_embedded("absent.h"));
    assert_error_contains("absent.h");
}

#define COMPILER_TEST(body) cmocka_unit_test_setup_teardown(body, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        COMPILER_TEST(keeps_modules_apart),
        COMPILER_TEST(keeps_nan_and_subnormals),
        COMPILER_TEST(vector_width_is_the_compilers),
        COMPILER_TEST(starts_the_compiler_once),
        COMPILER_TEST(works_uncached_and_leaves_nothing),
        COMPILER_TEST(works_when_children_are_ignored),
        COMPILER_TEST(reports_each_failure),
        COMPILER_TEST(stops_a_program_at_the_deadline),
        COMPILER_TEST(embeds_files_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
