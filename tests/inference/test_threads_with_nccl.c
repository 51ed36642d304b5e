/* Fits whose threads add through real NCCL on one GPU, which needs NCCL 2.30.3 or later. */
#include "tests/inference/ratings.h"
#include "tests/inference/sampling.h"

#include "inference/svi/fit.h"
#include "tests/parallel/collective.h"

static int force_nccl(void **state) {
    (void)state;
    return setenv("KILN_COLLECTIVE", "nccl", 1) | setenv("KILN_TIMEOUT", "60", 1);
}

/* A library that KILN_NCCL_LIBRARY names has to load, and only its age excuses it. */
static void require_shared_nccl(void) {
    kiln_test_require_gpu();
    kiln_team *team = kiln_team_create(&(kiln_placement){.backend = KILN_CUDA, .workers = 2});
    if (!team && (strstr(kiln_error(), "2.30.3 or later") || !getenv("KILN_NCCL_LIBRARY"))) skip();
    kiln_team_destroy(MUST(team));
}

static void three_workers_match_one(void **state) {
    (void)state;
    require_shared_nccl();
    kiln_data *data = count_data();
    const count_variant variants[] = {{.per_row = false}, {.per_row = true, .batch = 17}};
    for (int i = 0; i < 2; i++) {
        kiln_svi *one = count_fit(data, &variants[i], "cuda:0", 1);
        kiln_svi *three = count_fit(data, &variants[i], "cuda:0", 3);
        assert_string_equal(kiln_team_collective(three->job.team), "nccl");
        /* Far enough for the workers to compare their copies. */
        assert_ok(kiln_svi_run(one, 30));
        assert_ok(kiln_svi_run(three, 30));
        assert_same_losses(three, one, 1e-8);
        assert_same_values(MUST(kiln_svi_parameters(three)), MUST(kiln_svi_parameters(one)), 1e-7);
        kiln_svi_destroy(three);
        kiln_svi_destroy(one);
    }
    kiln_data_destroy(data);
}

static void four_workers_share_a_table(void **state) {
    (void)state;
    require_shared_nccl();
    for (int sparse = 0; sparse < 2; sparse++) {
        const ratings of = {.rows = 9000, .users = 5000, .films = 30, .batch = sparse ? 100 : 0};
        kiln_data *data = ratings_data(&of);
        kiln_svi_options options = ratings_options(ratings_model, &of, data);
        options.sparse_updates = sparse;
        kiln_svi *one = fit_for(options, "cuda:0", 1, 70),
                 *four = fit_for(options, "cuda:0", 4, 70);
        assert_string_equal(kiln_team_collective(four->job.team), "nccl");
        assert_true(sparse ? four->facts.sparse_tables == 1 : four->facts.sharded_table != NULL);
        assert_same_fit(four, one, 1e-9);
        kiln_svi_destroy(one);
        kiln_data_destroy(data);
    }
}

static kiln_draws *short_chain(const kiln_data *data, int workers) {
    return finish(kiln_nuts_create(.model = mean_model, .data = data, .device = "cuda:0",
                                   .workers = workers, .chains = 1, .warmup = 10, .draws = 10));
}

static void three_workers_share_a_chain(void **state) {
    (void)state;
    require_shared_nccl();
    kiln_data *data = one_to_five();
    kiln_draws *one = short_chain(data, 1);
    assert_same_chains(short_chain(data, 3), one, 1e-6);
    kiln_draws_destroy(one);
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(three_workers_match_one),
                                       cmocka_unit_test(four_workers_share_a_table),
                                       cmocka_unit_test(three_workers_share_a_chain)};
    return cmocka_run_group_tests(tests, force_nccl, NULL);
}
