/* The message of each mistake with plates and shapes. */
#include "tests/ppl/tracing.h"

typedef struct mistake {
    kiln_model model;
    const char *message;
} mistake;

#define STANDARD kiln_normal(0, 1)

/* ---- Plates ---- */

MODEL(reopened) {
    KILN_PLATE("B", 3)
        KILN_PLATE("B", 3) {
        }
}
MODEL(negative_size) {
    KILN_PLATE("p", -1) {
    }
}
MODEL(negative_batch) {
    KILN_PLATE("p", 3, .batch = -2) {
    }
}
MODEL(positive_dim) {
    KILN_PLATE("p", 3, .dim = 1) {
    }
}
MODEL(odd_shard) {
    KILN_PLATE("p", 3, .shard = 7) {
    }
}
MODEL(resized) {
    for (int size = 3; size < 5; size++)
        KILN_PLATE("p", size) {
        }
}
MODEL(rebatched) {
    for (int i = 0; i < 2; i++)
        KILN_PLATE("p", 5, .batch = 2 * i) {
        }
}
MODEL(moved) {
    for (int i = 1; i < 3; i++)
        KILN_PLATE("p", 5, .dim = -i) {
        }
}
MODEL(torn) {
    KILN_PLATE("p", 5, .shard = KILN_ALWAYS) {
    }
    KILN_PLATE("p", 5, .shard = KILN_NEVER) {
    }
}
MODEL(two_shards) {
    KILN_PLATE("p", 5, .shard = KILN_ALWAYS)
        KILN_PLATE("q", 6, .shard = KILN_ALWAYS) {
        }
}
MODEL(same_dim) {
    KILN_PLATE("q", 2) {
    }
    KILN_PLATE("p", 5)
        KILN_PLATE("q", 2) {
        }
}
MODEL(too_deep) {
    for (char name[] = "a"; name[0] < 'j'; name[0]++) kiln_plate_enter(name, 1, NULL);
}
MODEL(closed_index) {
    KILN_PLATE("p", 2) {
    }
    kiln_plate_index("p");
}

/* ---- Minibatches ---- */

MODEL(subsample_outside) { kiln_subsample(kiln_vector(1, 2), 0); }
MODEL(subsample_which) {
    KILN_PLATE("p", 4, .batch = 2)
        KILN_PLATE("q", 5, .batch = 3) kiln_subsample(kiln_full(0, 4), 0);
}
MODEL(subsample_short) {
    KILN_PLATE("p", 4, .batch = 2) kiln_subsample(kiln_vector(1, 2), 0);
}
MODEL(full_observation) {
    KILN_PLATE("p", 4, .batch = 2) kiln_observe("y", STANDARD, kiln_full(0, 4));
}
MODEL(full_argument) {
    KILN_PLATE("p", 4, .batch = 2) kiln_sample("x", kiln_normal(kiln_full(0, 4), 1));
}
MODEL(escaped_batch) {
    kiln_tensor z = {0};
    KILN_PLATE("p", 4, .batch = 2) z = kiln_sample("z", STANDARD);
    kiln_observe("y", kiln_normal(z, 1), kiln_vector(0, 0));
}
MODEL(batch_as_event) {
    KILN_PLATE("p", 4, .batch = 2) {
        kiln_sample("x",
                    kiln_to_event(kiln_normal(kiln_subsample(kiln_vector(1, 2, 3, 4), 0), 1), 1));
    }
}
MODEL(global_ids) {
    KILN_PLATE("p", 4, .batch = 2) kiln_take(kiln_sample("z", STANDARD), kiln_plate_index("p"), 0);
}
MODEL(replayed_out_of_plate) {
    kiln_trace *guide = NULL;
    KILN_BLOCK()
        KILN_TRACE(&guide) kiln_sample("z", kiln_iid(STANDARD, 2));
    KILN_REPLAY(guide)
        KILN_PLATE("p", 4, .batch = 2) kiln_sample("z", STANDARD);
}

/* ---- Shapes of sites ---- */

MODEL(column_of_observations) {
    KILN_PLATE("p", 3) kiln_observe("y", kiln_normal(kiln_vector(0, 1, 2), 1), kiln_full(0, 3, 1));
}
MODEL(column_without_plates) {
    kiln_observe("y", kiln_normal(kiln_vector(0, 1, 2), 1), kiln_full(0, 3, 1));
}
MODEL(stray_target) {
    KILN_PLATE("batch", 128)
        KILN_PLATE("time", 183, .dim = -2) kiln_observe("tokens", STANDARD, kiln_full(0, 128, 183));
}
MODEL(short_event) { kiln_observe("y", kiln_iid(STANDARD, 3), kiln_vector(1)); }
MODEL(column_of_rows) {
    KILN_PLATE("p", 3) kiln_sample("x", kiln_normal(kiln_full(0, 3, 1), 1));
}
MODEL(undeclared_axis) {
    kiln_sample("first", STANDARD);
    KILN_PLATE("p", 3) kiln_sample("x", kiln_normal(kiln_full(0, 2, 3), 1));
}
MODEL(undeclared_factor) {
    KILN_PLATE("p", 3) kiln_factor("f", kiln_full(0, 2, 3));
}
MODEL(wrong_length) {
    KILN_PLATE("p", 3) kiln_sample("x", kiln_normal(kiln_vector(1, 2), 1));
}
MODEL(too_many_axes) {
    KILN_PLATE("p", 3, .dim = -8) kiln_sample("x", kiln_iid(STANDARD, 2));
}
MODEL(wide_mask) {
    KILN_MASK(kiln_vector(1, 0)) kiln_sample("x", STANDARD);
}
MODEL(wide_scale) {
    KILN_SCALE(kiln_vector(1, 2)) kiln_factor("f", 1);
}
MODEL(wide_init) { kiln_sample("x", STANDARD, .init = kiln_vector(1, 2)); }
MODEL(replayed_shorter) {
    kiln_trace *guide = NULL;
    KILN_BLOCK()
        KILN_TRACE(&guide) kiln_sample("a", kiln_iid(STANDARD, 2));
    KILN_REPLAY(guide) kiln_sample("a", kiln_iid(STANDARD, 3));
}

/* ---- Parameters in plates ---- */

MODEL(shared_in_plate) {
    KILN_PLATE("p", 4) kiln_param("w", 0);
}
MODEL(batch_sized) {
    KILN_PLATE("p", 4, .batch = 2) kiln_param("w", kiln_full(0, 2));
}
MODEL(undeclared_rows) {
    KILN_PLATE("p", 4) kiln_param("w", kiln_full(0, 2, 4));
}
MODEL(doubly_batched) {
    KILN_PLATE("p", 4, .batch = 2)
        KILN_PLATE("q", 5, .batch = 3) kiln_param("w", kiln_full(0, 5, 4));
}

static const mistake mistakes[] = {
    {reopened, "plate 'B' is already open"},
    {negative_size, "plate 'p' has the negative size -1"},
    {negative_batch, "plate 'p' has the negative .batch -2"},
    {positive_dim, "plate 'p' has .dim = 1; dims count from the right"},
    {odd_shard, ".shard must be KILN_ALWAYS or KILN_NEVER"},
    {resized, "plate 'p' has size 4 here but had 3"},
    {rebatched, "plate 'p' has a batch of 2 here but had 5"},
    {moved, "plate 'p' has dim -2 here but had -1"},
    {torn, "plate 'p' has both .shard"},
    {two_shards, "plates 'p' and 'q' both have .shard = KILN_ALWAYS"},
    {same_dim, "plates 'p' and 'q' both have dim -1"},
    {too_deep, "plate 'i' is nested too deeply"},
    {closed_index, "kiln_plate_index: no plate 'p' is open"},
    {subsample_outside, "kiln_subsample must be called inside a KILN_PLATE"},
    {subsample_which, "plates 'p' and 'q' are both subsampled; choose one with .plate"},
    {subsample_short, "axis 0 of a tensor shaped (2) must have the full size of plate 'p', 4"},
    {full_observation, "has shape (2); pass it through kiln_subsample"},
    {full_argument, "needs 2 at dim -1; pass full-size tensors through kiln_subsample"},
    {escaped_batch, "site 'y': it uses a minibatch of plate 'p', so it must be inside that plate"},
    {batch_as_event, "with the rows at dim -1 of its batch axes"},
    {global_ids, "cannot be indexed by row ids"},
    {replayed_out_of_plate,
     "site 'z' must be inside the subsampled plate 'p' both here and in the guide"},
    {column_of_observations, "site 'y': the observed value has shape (3, 1), but the distribution, "
                             "in its plates, has shape (3)"},
    {column_without_plates,
     "shape (3, 1), but the distribution has shape (3, 3); an observed array is never broadcast"},
    {stray_target, "shape (128, 183), but the distribution, in its plates, has shape (183, 128)"},
    {short_event, "shape (1), but the distribution has shape (3)"},
    {undeclared_axis,
     "site 'x': the distribution has batch shape (2, 3), but no plate declares dim -2; open a "
     "plate for it, or use kiln_to_event or kiln_iid\nthe sites so far:\nsite "},
    {column_of_rows, "no plate declares dim -2; drop the last axis with kiln_squeeze(t, -1)"},
    {undeclared_factor, "no plate declares dim -2; open a plate for it, or sum over it"},
    {wrong_length, "batch shape (2), but plate 'p' needs 3 at dim -1"},
    {too_many_axes, "its plates and event need 9 axes, but 8 is the limit"},
    {wide_mask, "site 'x': its mask has shape (2), which does not broadcast to ()"},
    {wide_scale, "site 'f': its scale has shape (2)"},
    {wide_init, "site 'x': its .init has shape (2)"},
    {replayed_shorter,
     "site 'a': the replayed or supplied value has shape (2), but the distribution has shape (3)"},
    {shared_in_plate, "site 'w': the initial value has shape () and event rank 0, but plate 'p' "
                      "needs its full size, 4"},
    {batch_sized, "needs its full size, 4, at dim -1"},
    {undeclared_rows, "no plate declares dim -2; open a plate for it, or set .event_rank"},
    {doubly_batched, "only one subsampled plate, but 'q' is a second"},
};

TEST(each_mistake_is_named_and_the_next_model_works) {
    for (int i = 0; i < COUNT(mistakes); i++)
        assert_refused_and_forgotten(mistakes[i].model, mistakes[i].message);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_mistake_is_named_and_the_next_model_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
