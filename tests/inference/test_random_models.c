/* Random models on 1 to 9 workers match one worker of the reference backend. Each has up to three
 * nested plates in a random order of dims, any of which is sharded and any subsampled, and a random
 * chain of gathers, masks, means over plates, latents and layers. KILN_TEST_MODELS=n tries more. */
#include "tests/inference/fitting.h"

#include <kiln/layers.h>
#include <stdio.h>

enum { MOST_PLATES = 3, MOST_LINKS = 5, GROUPS = 4, MOST_WORKERS = 9, STEPS = 4 };
enum { REFERENCE_MODELS = 60, COMPILED_MODELS = 3 };

typedef enum link_kind {
    GATHER,       /* of a group's latent, by a column of one plate */
    CENTRE,       /* on the mean over one plate */
    SOFTMAX,      /* over one plate: a maximum and a sum */
    LATENT,       /* one for each element */
    PLATE_LATENT, /* one for each row of one plate */
    PARAMETER,    /* likewise */
    PUT,          /* at a mask, and at rows of the first plate */
    NETWORK,
    LINK_KINDS
} link_kind;

typedef struct design {
    int plates, sharded; /* a plate's number is its axis */
    int64_t sizes[MOST_PLATES], batches[MOST_PLATES];
    int nesting[MOST_PLATES];
    int links;
    struct {
        link_kind kind;
        int plate;
    } chain[MOST_LINKS];
    bool masked, skips_missing, counts;
    int particles;
    double rate;
    kiln_data *data;
} design;

static const char *const plate_names[MOST_PLATES] = {"a", "b", "c"};
static const char *const group_columns[MOST_PLATES] = {"a.group", "b.group", "c.group"};

/* ---- Drawing a design ---- */

static void add_data(design *d, gsl_rng *random) {
    enum { MOST_ELEMENTS = 1024 };
    double x[MOST_ELEMENTS], y[MOST_ELEMENTS], mask[MOST_ELEMENTS] = {0};
    int64_t count = 1;
    d->data = MUST(kiln_data_create());
    for (int p = 0; p < d->plates && p < MOST_PLATES; p++) {
        count *= d->sizes[p];
        for (int64_t i = 0; i < d->sizes[p]; i++) x[i] = gsl_rng_uniform_int(random, GROUPS);
        with_column(d->data, group_columns[p], x, d->sizes[p]);
    }
    assert_true(count <= MOST_ELEMENTS);
    for (int64_t i = 0; i < count; i++) {
        x[i] = gsl_ran_ugaussian(random);
        y[i] = gsl_ran_poisson(random, 2);
        mask[i] = gsl_ran_bernoulli(random, 0.7);
        if ((d->masked && !mask[i]) || (d->skips_missing && gsl_ran_bernoulli(random, 0.2)))
            y[i] = NAN;
    }
    assert_ok(kiln_data_add_of(d->data, "x", KILN_F64, x, d->plates, d->sizes));
    assert_ok(kiln_data_add_of(d->data, "y", KILN_F64, y, d->plates, d->sizes));
    assert_ok(kiln_data_add_of(d->data, "mask", KILN_F64, mask, d->plates, d->sizes));
}

static design design_of(int seed) {
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    gsl_rng_set(random, seed + 1);
    design d = {.plates = 1 + gsl_rng_uniform_int(random, MOST_PLATES)};
    d.sharded = gsl_rng_uniform_int(random, d.plates);
    for (int p = 0; p < d.plates; p++) {
        d.sizes[p] = p == d.sharded ? 2 + gsl_rng_uniform_int(random, 20)
                                    : 1 + gsl_rng_uniform_int(random, 6);
        bool subsampled = d.sizes[p] > 2 && gsl_ran_bernoulli(random, 0.4);
        d.batches[p] = subsampled ? 2 + (int64_t)gsl_rng_uniform_int(random, d.sizes[p] - 2) : 0;
        d.nesting[p] = p;
    }
    gsl_ran_shuffle(random, d.nesting, d.plates, sizeof *d.nesting);
    d.links = 2 + gsl_rng_uniform_int(random, MOST_LINKS - 1);
    for (int i = 0; i < d.links; i++) {
        d.chain[i].kind = gsl_rng_uniform_int(random, LINK_KINDS);
        d.chain[i].plate = gsl_rng_uniform_int(random, d.plates);
    }
    d.masked = gsl_ran_bernoulli(random, 0.5);
    d.skips_missing = gsl_ran_bernoulli(random, 0.3);
    d.counts = gsl_ran_bernoulli(random, 0.5);
    d.particles = 1 + gsl_ran_bernoulli(random, 0.2);
    d.rate = gsl_ran_bernoulli(random, 0.5) ? 0.02 : 0;
    add_data(&d, random);
    gsl_rng_free(random);
    return d;
}

/* ---- Its model ---- */

static int enter_plate(const design *d, int p) {
    return kiln_plate_enter(plate_names[p], d->sizes[p],
                            &(kiln_plate_options){.struct_size = sizeof(kiln_plate_options),
                                                  .batch = d->batches[p],
                                                  .dim = p - d->plates,
                                                  .shard = p == d->sharded ? KILN_ALWAYS : 0});
}

/* Returns the outermost block. */
static int enter_plates(const design *d) {
    int outermost = enter_plate(d, d->nesting[0]);
    for (int i = 1; i < d->plates; i++) enter_plate(d, d->nesting[i]);
    return outermost;
}

static kiln_tensor batch_of(const design *d, const char *name) {
    kiln_tensor t = kiln_input(name);
    for (int p = 0; p < d->plates && p < MOST_PLATES; p++)
        t = kiln_subsample(t, p, .plate = plate_names[p]);
    return t;
}

static kiln_tensor along(const design *d, int p, kiln_tensor vector) {
    for (int later = p + 1; later < d->plates; later++) vector = kiln_unsqueeze(vector, -1);
    return vector;
}

static kiln_tensor network(const char *name, kiln_tensor h) {
    h = kiln_linear(name, kiln_unsqueeze(h, -1), 2, .no_bias = true, .prior = kiln_normal(0, 1));
    char norm[16];
    snprintf(norm, sizeof norm, "%s.norm", name);
    h = kiln_batch_norm(norm, kiln_sin(h), .channels_last = true, .epsilon = 0.1);
    return kiln_mean(kiln_dropout(name, kiln_tanh(h), 0.25), -1);
}

static kiln_tensor add_link(const design *d, int link, kiln_tensor h, kiln_tensor level) {
    char name[8];
    snprintf(name, sizeof name, "link%c", '0' + link);
    int p = d->chain[link].plate;
    link_kind kind = d->chain[link].kind;
    int block = kind == LATENT || kind == NETWORK ? enter_plates(d) : enter_plate(d, p);
    if (kind == GATHER) {
        kiln_tensor group = kiln_subsample(kiln_index(group_columns[p], .size = GROUPS), 0);
        h = kiln_add(h, along(d, p, kiln_take(level, group, 0)));
    } else if (kind == CENTRE) {
        h = kiln_sub(h, kiln_mul(0.7, kiln_unsqueeze(kiln_mean(kiln_sin(h), p), p)));
    } else if (kind == SOFTMAX) {
        h = kiln_add(kiln_exp(kiln_sub(h, kiln_unsqueeze(kiln_logsumexp(h, p), p))), kiln_sin(h));
    } else if (kind == LATENT) {
        h = kiln_sample(name, kiln_normal(h, 0.5));
    } else if (kind == PLATE_LATENT) {
        h = kiln_mul(h, kiln_sample(name, kiln_gamma(3, 2)));
    } else if (kind == PARAMETER) {
        h = kiln_mul(h, kiln_param(name, along(d, p, kiln_full(0.8, d->sizes[p]))));
    } else if (kind == PUT) {
        h = kiln_put(h, kiln_gt(h, 0.6), kiln_at(level, 0));
        if (!d->batches[0]) h = kiln_put(h, kiln_vector(0, d->sizes[0] - 1), kiln_at(level, 1));
    } else {
        h = network(name, h);
    }
    kiln_leave(&block);
    return h;
}

static void random_model(void *context) {
    const design *d = context;
    kiln_tensor spread = kiln_sample("spread", kiln_half_normal(1)), level = {0};
    kiln_tensor slope = kiln_sample("slope", kiln_normal(0, 1), .init = kiln_scalar(0.5));
    KILN_PLATE("groups", GROUPS) {
        level = kiln_sample("level", kiln_normal(0, spread));
    }
    int block = enter_plates(d);
    kiln_tensor h = kiln_mul(slope, batch_of(d, "x"));
    kiln_leave(&block);
    for (int link = 0; link < d->links; link++) h = add_link(d, link, h, level);

    block = enter_plates(d);
    if (d->masked) kiln_mask_enter(batch_of(d, "mask"));
    kiln_observe("y", d->counts ? kiln_poisson_log(kiln_tanh(h)) : kiln_student_t(4, h, spread),
                 batch_of(d, "y"), .missing = d->skips_missing ? KILN_SKIP : 0);
    kiln_leave(&block);
}

/* ---- Comparing ---- */

static kiln_svi *fit_of(design *d, int seed, const char *device, int workers) {
    kiln_svi *fit =
        kiln_svi_create(.model = random_model, .context = d, .data = d->data, .device = device,
                        .workers = workers, .precision = 64, .seed = seed, .rate = d->rate,
                        .particles = d->particles, .plain_start = true);
    if (!fit || kiln_svi_run(fit, STEPS) != KILN_OK)
        fail_msg("model %d on %d workers: %s", seed, workers, kiln_error());
    assert_int_equal(kiln_svi_facts_of(fit)->workers, workers);
    assert_string_equal(kiln_svi_facts_of(fit)->sharded_plate, plate_names[d->sharded]);
    return fit;
}

/* Adam divides a gradient that is zero but for rounding by 1e-8, so parameters get more room. */
static void compare(design *d, int seed, kiln_svi *oracle, const char *device, int workers) {
    kiln_svi *fit = fit_of(d, seed, device, workers);
    for (int step = 0; step < STEPS; step++) {
        double loss = kiln_svi_losses(fit)[step], expected = kiln_svi_losses(oracle)[step];
        if (!(fabs(loss - expected) <= 1e-8 * (1 + fabs(expected))))
            fail_msg("model %d on %d workers, step %d: the loss is %.12g, not %.12g", seed, workers,
                     step, loss, expected);
    }
    assert_same_values(MUST(kiln_svi_parameters(fit)), MUST(kiln_svi_parameters(oracle)), 1e-6);
    kiln_svi_destroy(fit);
}

static int model_count(int usual) {
    const char *asked = getenv("KILN_TEST_MODELS");
    return asked ? (int)strtol(asked, NULL, 10) : usual;
}

static void workers_do_not_change_the_fit(void **state) {
    (void)state;
    int idle_workers = 0, minibatches = 0, positions[MOST_PLATES] = {0};
    for (int seed = 0; seed < model_count(REFERENCE_MODELS); seed++) {
        design d = design_of(seed);
        kiln_svi *oracle = fit_of(&d, seed, "reference", 1);
        for (int workers = 2 + seed % 4; workers <= MOST_WORKERS; workers += 4) {
            compare(&d, seed, oracle, "reference", workers);
            idle_workers += workers > d.sizes[d.sharded];
        }
        minibatches += d.batches[d.sharded] > 0;
        positions[d.sharded] += d.plates == MOST_PLATES;
        kiln_svi_destroy(oracle);
        kiln_data_destroy(d.data);
    }
    assert_true(idle_workers && minibatches && positions[0] && positions[1] && positions[2]);
}

/* Each of these costs a compilation. */
static void backends_do_not_change_the_fit(void **state) {
    const char *device = kiln_test_device_of(state)->name;
    for (int seed = 0; seed < model_count(COMPILED_MODELS); seed++) {
        design d = design_of(seed);
        kiln_svi *oracle = fit_of(&d, seed, "reference", 1);
        compare(&d, seed, oracle, device, 1 + (8 + 7 * seed) % MOST_WORKERS);
        kiln_svi_destroy(oracle);
        kiln_data_destroy(d.data);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(workers_do_not_change_the_fit),
        KILN_TEST_ON_COMPILED_DEVICES(backends_do_not_change_the_fit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
