/* An index out of range inside a scan is an error, unless the model leaves that step out. */
#include "tests/ppl/tracing.h"

#include <kiln/kiln.h>
#include <string.h>

typedef kiln_tensor T;
enum { STEPS = 4 };

typedef enum use {
    COMPARED,
    SKIPPED,
    UNDER_A_LATENT,
    CARRIED,
    BY_SERIES,
    WRITTEN,
    RECORDED,
    CHOSEN, /* from here on, the step is left out */
    MASKED,
    WEIGHTLESS,
    SHORT_CIRCUITED,
    MULTIPLIED,
    TESTED,
    FLAGGED,
    CARRIED_PAST_THE_END,
    USES
} use;

static void observe(T loc) { kiln_observe("y", kiln_normal(loc, 1), 0); }

static void lagged(void *context) {
    T y = kiln_vector(1, 2, -1, 2), carry = kiln_scalar(0), z = kiln_sample("z", kiln_normal(0, 1));
    KILN_SCAN("time", STEPS, &carry) {
        T t = kiln_plate_index("time"), before = kiln_at(y, kiln_sub(t, 1));
        T rose = kiln_gt(before, 0), later = kiln_gt(t, 0);
        switch (*(const use *)context) {
        case COMPARED: observe(rose); break;
        case SKIPPED:
            kiln_observe("y", kiln_normal(0, 1), kiln_at(y, kiln_add(t, 1)), .missing = KILN_SKIP);
            break;
        case UNDER_A_LATENT: observe(kiln_where(kiln_gt(z, 9), rose, 0)); break;
        case CARRIED: observe(kiln_gt(carry, 0)), carry = before; break;
        case BY_SERIES:
            observe(
                kiln_sum(kiln_gt(kiln_take(kiln_full(1.0, 3, STEPS), kiln_sub(t, 2), 1), 0), 0));
            break;
        case WRITTEN: observe(kiln_gt(kiln_at(kiln_put(y, kiln_mul(t, 2), 0), 1), 0)); break;
        case RECORDED: kiln_deterministic("y", rose); break;
        case CHOSEN: observe(kiln_where(later, rose, 0)); break;
        case MASKED:
            KILN_MASK(later) observe(rose);
            break;
        case WEIGHTLESS:
            KILN_SCALE(later) observe(rose);
            break;
        case SHORT_CIRCUITED: observe(kiln_and(later, rose)); break;
        case MULTIPLIED: observe(kiln_mul(later, rose)); break;
        case TESTED: observe(kiln_where(kiln_isnan(before), 0, rose)); break;
        case FLAGGED: observe(kiln_where(carry, rose, 0)), carry = kiln_scalar(1); break;
        default: observe(kiln_gt(carry, 0)), carry = kiln_at(y, kiln_add(t, 1));
        }
    }
}

TEST(a_step_that_counts_is_refused) {
    static const char *const indices[] = {"index -1", "index 4", "index -1", "index -1",
                                          "index -1", "index 6", "index -1"};
    for (use each = 0; each < CHOSEN; each++) {
        assert_null(kiln_trace_create(.model = lagged, .context = &each));
        assert_error_contains(each == WRITTEN ? "site 'y': kiln_put" : "site 'y': kiln_");
        assert_error_contains("scan 'time'");
        assert_error_contains(indices[each]);
        assert_error_contains("from 0 to 3");
        kiln_error_clear();
    }
}

/* Each has a mean of 1 at two steps, and of 0 at the others. */
static void a_step_that_is_left_out_is_allowed(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    T totals[USES];
    for (use each = CHOSEN; each < USES; each++) {
        kiln_trace *trace = run_with((kiln_tracer_spec){.context = &each}, lagged);
        require_no_error();
        totals[each] = site_of(trace, "y")->total;
    }
    kiln_program *program = run_once(on, 32, USES - CHOSEN, totals + CHOSEN);
    for (use each = CHOSEN; each < USES; each++) {
        double total = 0;
        assert_ok(kiln_program_read(program, totals[each], &total));
        assert_close(total, (STEPS - (each == MASKED || each == WEIGHTLESS)) * LOG_PHI_0 - 1, 1e-5,
                     0);
    }
    kiln_program_destroy(program);
    close_graph();
}

static void counting(void *stride) {
    T y = kiln_vector(1, 2, -1, 2), place = kiln_scalar(0);
    KILN_SCAN("time", STEPS, &place) {
        observe(kiln_gt(kiln_at(y, place), 0));
        place = kiln_add(place, *(const double *)stride);
    }
}

static void an_index_from_a_carry_spoils_the_density_and_is_named(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    kiln_trace *good = run_with((kiln_tracer_spec){.context = &(double){1}}, counting);
    kiln_trace *bad = run_with((kiln_tracer_spec){.context = &(double){1.5}}, counting);
    const T totals[] = {site_of(good, "y")->total, site_of(bad, "y")->total};
    kiln_program *program = run_once(on, 32, 2, totals);
    double got[2];
    for (int i = 0; i < 2; i++) assert_ok(kiln_program_read(program, totals[i], &got[i]));
    assert_close(got[0], STEPS * LOG_PHI_0 - 1.5, 1e-5, 0);
    assert_true(isnan(got[1]));
    kiln_text why = {0};
    assert_true(kiln_trace_diagnose(bad, (kiln_point){0}, 1, &why));
    assert_non_null(strstr(kiln_text_string(&why), "the index 4.5 is not a whole number"));
    kiln_text_free(&why);
    kiln_program_destroy(program);
    close_graph();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_step_that_counts_is_refused),
        KILN_TEST_ON_EACH_DEVICE(a_step_that_is_left_out_is_allowed),
        KILN_TEST_ON_EACH_DEVICE(an_index_from_a_carry_spoils_the_density_and_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
