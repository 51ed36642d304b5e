/* Keeping the observed part of an event, and drawing the rest given it. */
#include "tests/inference/predicting.h"

static enum {
    NORMAL,
    BY_FACTOR,
    LOW_RANK,
    STUDENT,
    WALK,
    MIXTURE,
    LISTED_MIXTURE,
    HIDDEN_MARKOV,
    DIRICHLET
} family;

static kiln_distribution of_pairs(void) {
    kiln_tensor covariance = kiln_reshape(kiln_vector(1, 0.9, 0.9, 1), 2, 2);
    kiln_tensor lower = kiln_cholesky(covariance), halves = kiln_vector(0.5, 0.5);
    kiln_tensor centres = kiln_reshape(kiln_vector(-1, -3, 1, 3), 2, 2);
    switch (family) {
    case NORMAL: return kiln_multivariate_normal(0, covariance);
    case BY_FACTOR: return kiln_multivariate_normal_cholesky(kiln_vector(1, 5), lower);
    case LOW_RANK: return kiln_low_rank_multivariate_normal(0, kiln_full(sqrt(0.9), 2, 1), 0.1);
    case STUDENT: return kiln_multivariate_student_t(30, 0, lower);
    case WALK: return kiln_gaussian_random_walk(1, 2);
    case MIXTURE:
        return kiln_mixture(kiln_categorical(halves), kiln_to_event(kiln_normal(centres, 1), 1));
    case LISTED_MIXTURE:
        return kiln_mixture(kiln_categorical(halves), kiln_multivariate_normal(0, covariance),
                            kiln_multivariate_normal(50, covariance));
    case HIDDEN_MARKOV:
        return kiln_discrete_hmm(kiln_vector(0, 0),
                                 kiln_log(kiln_reshape(kiln_vector(0.9, 0.1, 0.3, 0.7), 2, 2)),
                                 kiln_normal(kiln_vector(-2, 2), 0.5), 2);
    default: return kiln_dirichlet(kiln_vector(1, 1));
    }
}

static void pairs(void *context) {
    (void)context;
    kiln_sample("unused", kiln_normal(0, 1));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", of_pairs(), kiln_columns("a", "b"), .missing = KILN_SKIP);
    }
}

/* The mean and sd of a normal of that sd, whose centre is `up` with that chance, and else -`up`. */
#define TWO_POINTS(chance, up, sd)                                                                 \
    { (2 * (chance)-1) * (up), sqrt(4 * (chance) * (1 - (chance)) * (up) * (up) + (sd) * (sd)) }

static void draws_the_rest_given_the_known_part(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    const double left = sqrt(1 - 0.81), upper = 1 / (1 + exp(-4));
    const struct {
        double second[2], first[2]; /* each given that the other is 2 */
    } expected[] = {[NORMAL] = {{1.8, left}, {1.8, left}},
                    [BY_FACTOR] = {{5.9, left}, {-1.7, left}},
                    [LOW_RANK] = {{1.8, left}, {1.8, left}},
                    [STUDENT] = {{1.8, left * sqrt(34.0 / 29)}, {1.8, left * sqrt(34.0 / 29)}},
                    [WALK] = {{2, 1}, {1, sqrt(0.5)}},
                    [MIXTURE] = {TWO_POINTS(upper, 3, 1), {1, 1}},
                    [LISTED_MIXTURE] = {{1.8, left}, {1.8, left}},
                    [HIDDEN_MARKOV] = {TWO_POINTS(0.7, 2, 0.5), TWO_POINTS(0.28 / 0.34, 2, 0.5)}};
    for (family = NORMAL; family < DIRICHLET; family++) {
        train(pairs, NULL, "a,b\n0.5,0.5\n", 0);
        /* A rare component gives an sd about three times a normal's standard error. */
        kiln_draws *draws = predicted("a,b\n2,NA\nNA,2\n3,4\n", .model = pairs, .device = device,
                                      .keep_observed = true, .draws = family == MIXTURE ? 9000 : 0);
        assert_drawn(draws, "y", 0, 2, 0);
        assert_drawn(draws, "y", 1, expected[family].second[0], expected[family].second[1]);
        assert_drawn(draws, "y", 2, expected[family].first[0], expected[family].first[1]);
        assert_drawn(draws, "y", 3, 2, 0);
        assert_drawn(draws, "y", 5, 4, 0);
        kiln_draws_destroy(draws);
    }
}

static void refuses_a_part_that_it_cannot_draw(void **state) {
    (void)state;
    family = DIRICHLET;
    train(pairs, NULL, "a,b\n0.5,0.5\n", 0);
    assert_refused("1 of its events lack only some elements, and Dirichlet", "a,b\n0.2,NA\n",
                   .model = pairs, .keep_observed = true);
    kiln_draws *draws = predicted("a,b\nNA,NA\n0.2,0.8\n", .model = pairs, .keep_observed = true);
    assert_drawn(draws, "y", 0, 0.5, sqrt(1.0 / 12));
    assert_drawn(draws, "y", 2, 0.2, 0);
    kiln_draws_destroy(draws);
}

static bool by_index;

static void answers(void *context) {
    (void)context;
    kiln_sample("unused", kiln_normal(0, 1));
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_categorical(kiln_vector(0.25, 0.5, 0.25)),
                     by_index ? kiln_index("y", .base = 1) : kiln_codes("y"));
    }
}

static void draws_the_blanks_of_an_outcome_of_codes(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    for (int i = 0; i < 2; i++) {
        by_index = i;
        train(answers, NULL, i ? "id,y\n1,1\n2,2\n3,3\n" : "id,y\n1,ant\n2,bee\n3,cat\n", 0);
        kiln_draws *draws = predicted(i ? "id,y\n1,\n2,3\n" : "id,y\n1,\n2,cat\n", .model = answers,
                                      .device = device, .keep_observed = true);
        assert_drawn(draws, "y", 0, 1, sqrt(0.5));
        assert_drawn(draws, "y", 1, 2, 0);
        kiln_draws_destroy(draws);
        draws = predicted("id,y\n1,\n", .model = answers, .keep_observed = true);
        assert_drawn(draws, "y", 0, 1, sqrt(0.5));
        kiln_draws_destroy(draws);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(draws_the_rest_given_the_known_part),
        KILN_TEST_ON_EACH_DEVICE(draws_the_blanks_of_an_outcome_of_codes),
        cmocka_unit_test(refuses_a_part_that_it_cannot_draw),
    };
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
