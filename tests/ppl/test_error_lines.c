/* An error in a model gives the file and line of the call that failed. */
#include "tests/support/files.h"

#include <kiln/kiln.h>
#include <stdio.h>

enum { MISTAKES = 7 };

static int expected;
#define MISTAKE(number) if (*which == (number) && (expected = __LINE__))

static kiln_tensor three(void) { return kiln_exp(kiln_vector(1, 2, 3)); }

static void model(void *context) {
    const int *which = context;
    kiln_tensor x = kiln_vector(1, 2);
    MISTAKE(0) x = kiln_add(x, three());
    MISTAKE(1) x = kiln_input("absent");
    MISTAKE(2) x = kiln_slice(three(), 0, 1, 4);
    MISTAKE(3) x = kiln_full(0.0, kiln_rows());
    MISTAKE(4) kiln_order_levels("g", "a", "a");
    KILN_PLATE("rows", 2) {
        MISTAKE(5) kiln_sample("z", kiln_normal(three(), 1));
        MISTAKE(6) kiln_observe("w", kiln_normal(0, 1), three());
        kiln_observe("y", kiln_normal(0, 1), x);
    }
}

static void each_kind_of_call_gives_its_own_line(void **state) {
    (void)state;
    for (int which = 0; which < MISTAKES; which++) {
        assert_null(kiln_trace_create(.model = model, .context = &which));
        char place[64];
        snprintf(place, sizeof place, "test_error_lines.c:%d)", expected);
        assert_error_contains(place);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_kind_of_call_gives_its_own_line)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
