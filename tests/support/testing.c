/* Assertions on numbers and errors, temporary folders, and the choice of cases. */
#include "tests/support/testing.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void select_cases(void) {
    const char *pattern = getenv("KILN_TEST_CASES");
    if (pattern) cmocka_set_test_filter(pattern);
}

void kiln_test_close(double actual, double expected, double absolute, double relative,
                     const char *expression, const char *file, int line) {
    double tolerance = absolute + relative * fabs(expected);
    if (actual == expected) return;
    if (isfinite(actual) && isfinite(expected) && fabs(actual - expected) <= tolerance) return;
    print_error("%s is %.17g, not %.17g within %.3g\n", expression, actual, expected, tolerance);
    _fail(file, line);
}

void kiln_test_error_contains(const char *fragment, const char *file, int line) {
    if (kiln_failed() && strstr(kiln_error(), fragment)) return;
    print_error("the error \"%s\" lacks \"%s\"\n", kiln_error(), fragment);
    _fail(file, line);
}

void kiln_test_ok(kiln_status status, const char *expression, const char *file, int line) {
    if (status == KILN_OK) return;
    print_error("%s gave status %d: %s\n", expression, (int)status, kiln_error());
    _fail(file, line);
}

char *kiln_temp_dir_create(void) {
    const char *parent = getenv("TMPDIR");
    char *folder = NULL;
    assert_true(asprintf(&folder, "%s/kiln-test-XXXXXX", parent && *parent ? parent : "/tmp") > 0);
    assert_non_null(mkdtemp(folder));
    return folder;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void kiln_temp_dir_destroy(char *folder) {
    if (!folder) return;
    int result = nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(folder);
    assert_int_equal(result, 0);
}
