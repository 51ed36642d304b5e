/* Workers that split the rows by a large plate keep its effects to themselves. */
#include "tests/inference/ratings.h"

enum { STEPS = 8, ROWS = 9000, USERS = 1100, FILMS = 30 };

static const ratings usual = {.rows = ROWS, .users = USERS, .films = FILMS};

static kiln_svi_facts described(kiln_model model, const ratings *of, const kiln_data *data,
                                const char *device, int workers, const char *fragment) {
    kiln_svi_options options = ratings_options(model, of, data);
    options.device = device;
    options.workers = workers;
    kiln_description *description = MUST(kiln_describe_with(&options));
    kiln_svi_facts facts = *description->facts;
    assert_contains(description->text, fragment);
    kiln_description_destroy(description);
    return facts;
}

/* The films' gradient travels, with a few scalars. The users' ids follow their popularity, so
 * ranges of them would give one worker most of the rows, or else most of the users. */
static void nothing_of_the_users_travels(void **state) {
    (void)state;
    const ratings many = {.rows = 60000, .users = 20000, .films = FILMS},
                  whole = {.rows = 60000, .users = 20000, .films = FILMS, .shard = KILN_NEVER};
    kiln_data *data = ratings_data(&many);
    for (const char *const *on = (const char *[]){"cpu", "cuda", NULL}; *on; on++) {
        kiln_svi_facts one = described(ratings_model, &many, data, *on, 1, "");
        kiln_svi_facts four =
            described(ratings_model, &many, data, *on, 4, "plate 'rows', by plate 'users'\n");
        assert_int_equal(four.exchanges, 1);
        assert_in_range(four.exchange_bytes, 8 * FILMS, 8 * (FILMS + 16));
        assert_close((double)four.memory_bytes / (double)one.memory_bytes, 0.25, 0.03, 0);
        assert_true(
            described(ratings_model, &whole, data, *on, 4, "plate 'rows'\n").exchange_bytes >
            8 * many.users);
    }
    kiln_data_destroy(data);
}

/* Each user has a vector, and a prior mean from a coarser plate and from data on the users. */
static void nested_model(void *context) {
    const ratings *of = context;
    kiln_tensor town = {0}, taste = {0}, ids = kiln_arange(of->users);
    KILN_PLATE("towns", 40) {
        town = kiln_sample("town", kiln_normal(0, 1));
    }
    KILN_PLATE("users", of->users) {
        kiln_tensor mean =
            kiln_add(kiln_take(town, kiln_mod(ids, kiln_integer(40)), 0), kiln_sin(ids));
        taste = kiln_sample("taste", kiln_iid(kiln_normal(kiln_unsqueeze(mean, -1), 1), 2));
    }
    KILN_PLATE("rows", of->rows) {
        kiln_tensor own = looked_up(taste, "user");
        kiln_tensor noise = kiln_sample("noise", kiln_normal(0, 0.1));
        kiln_observe("y", kiln_normal(kiln_add(kiln_sum(kiln_square(own), -1), noise), 1),
                     kiln_input("y"));
    }
}

static void workers_match_one(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    kiln_data *data = ratings_data(&usual);
    for (const kiln_model *model = (kiln_model[]){ratings_model, nested_model, NULL}; *model;
         model++) {
        kiln_svi_options options = ratings_options(*model, &usual, data);
        kiln_svi *one = fit_for(options, "reference", 1, STEPS);
        kiln_svi *three = fit_for(options, device, 3, STEPS);
        assert_string_equal(kiln_svi_facts_of(three)->sharded_table, "users");
        assert_same_fit(three, one, 1e-10);
        kiln_svi_destroy(one);
    }
    kiln_data_destroy(data);
}

static void checkpoints_load_on_any_workers(void **state) {
    (void)state;
    kiln_data *data = ratings_data(&usual);
    kiln_svi_options options = ratings_options(ratings_model, &usual, data);
    options.rate = 0;
    options.plain_start = true;
    kiln_svi *four = fit_for(options, "reference", 4, STEPS);
    assert_ok(kiln_svi_save(four, "four"));
    assert_ok(kiln_svi_run(four, STEPS));
    for (options.workers = 1; options.workers <= 4; options.workers++) {
        options.device = "reference";
        kiln_svi *resumed = MUST(kiln_svi_load_with("four", &options));
        assert_ok(kiln_svi_run(resumed, STEPS));
        assert_same_fit(resumed, four, options.workers == 4 ? 0 : 1e-10);
    }
    kiln_svi_destroy(four);
    kiln_data_destroy(data);
}

/* A second column would read other workers' users, and one user's rows cannot be shared. */
static void other_tables_stay_whole(void **state) {
    (void)state;
    kiln_data *data = ratings_data(&usual);
    described(rivals_model, &usual, data, "cpu", 4, "plate 'rows'\n");
    described(ratings_model, &usual, data, "cpu", 8, "by plate 'users'");
    described(ratings_model, &usual, data, "cpu", 128, "plate 'rows'\n");
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(nothing_of_the_users_travels),
                                       KILN_TEST_ON_EACH_DEVICE(workers_match_one),
                                       cmocka_unit_test(checkpoints_load_on_any_workers),
                                       cmocka_unit_test(other_tables_stay_whole)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
