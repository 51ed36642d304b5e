/* What every test includes: cmocka, assertions on numbers and errors, and temporary folders. */
#ifndef KILN_TESTS_SUPPORT_TESTING_H
#define KILN_TESTS_SUPPORT_TESTING_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

#ifdef __clang_analyzer__
/* cmocka leaves a failed test by longjmp, which its header does not tell the analyser. */
#undef assert_true
#undef assert_false
#undef assert_non_null
#undef fail
#undef skip
#define assert_true(condition) ((condition) ? (void)0 : __builtin_abort())
#define assert_false(condition) assert_true(!(condition))
#define assert_non_null(pointer) assert_true((pointer) != NULL)
#define fail() __builtin_abort()
#define skip() __builtin_abort()
#endif

/* Passes if |actual - expected| <= absolute + relative * |expected|, or if both are the same
 * infinity. A NaN on either side fails. */
#define assert_close(actual, expected, absolute, relative)                                         \
    kiln_test_close(actual, expected, absolute, relative, #actual, __FILE__, __LINE__)

/* Passes if this thread's error holds the fragment. The error stays, for further fragments. */
#define assert_error_contains(fragment) kiln_test_error_contains(fragment, __FILE__, __LINE__)

/* Passes on KILN_OK, and otherwise prints this thread's error. */
#define assert_ok(status) kiln_test_ok(status, #status, __FILE__, __LINE__)

void kiln_test_close(double actual, double expected, double absolute, double relative,
                     const char *expression, const char *file, int line);
void kiln_test_error_contains(const char *fragment, const char *file, int line);
void kiln_test_ok(kiln_status status, const char *expression, const char *file, int line);

/* A new, empty, private folder. */
char *kiln_temp_dir_create(void);

/* Removes the folder with all that it holds, and frees the name. Accepts NULL. */
void kiln_temp_dir_destroy(char *folder);

#endif
