/* The table of posteriordb's models. Their data is not in the project, so the test that needs it
 * skips unless KILN_POSTERIORDB is set. */
#include "bench/posteriors/posteriors.h"
#include "tests/ppl/tracing.h"

TEST(a_model_is_found_by_an_unambiguous_part_of_its_name) {
    for (int i = 0; posterior_at(i); i++)
        assert_ptr_equal(posterior_find(posterior_at(i)->name), posterior_at(i));
    assert_string_equal(posterior_find("kidiq")->name, "kidiq-kidscore_interaction");
    assert_null(posterior_find("interaction"));
    assert_null(posterior_find("radon"));
}

TEST(every_reported_quantity_is_an_element_of_a_site) {
    if (!posterior_folder()) skip();
    for (int i = 0; posterior_at(i); i++) {
        kiln_data *data = posterior_data(posterior_at(i));
        kiln_trace *trace = kiln_trace_create(.model = posterior_at(i)->model, .data = data);
        require_no_error();
        posterior_reference reference;
        assert_true(posterior_read_reference(posterior_at(i), &reference) && reference.count > 0);
        for (int row = 0; row < reference.count; row++) {
            const posterior_quantity *each = &reference.quantities[row];
            assert_true(each->element <
                        kiln_shape_count(kiln_site_shape(site_of(trace, each->site))));
            assert_true(each->q05 < each->q50 && each->q50 < each->q95 &&
                        each->mcse_mean < each->sd);
        }
        kiln_trace_destroy(trace);
        kiln_data_destroy(data);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_model_is_found_by_an_unambiguous_part_of_its_name),
        cmocka_unit_test(every_reported_quantity_is_an_element_of_a_site),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
