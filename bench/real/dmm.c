/* The deep Markov model (Krishnan et al., 2017) of pieces of music of unequal lengths: gated
 * transitions, Bernoulli notes, and a guide that first reads each piece backwards. */
#include "bench/real/models.h"

enum { PIECES, STEPS, NOTES, BATCH, LATENT, EMISSION, TRANSITION, MEMORY };

static kiln_tensor first_state(const char *name, const int64_t *n) {
    kiln_tensor shared = kiln_param(name, kiln_full(0.0, n[LATENT]));
    return kiln_add(kiln_full(0.0, n[BATCH], n[LATENT]), shared);
}

static kiln_distribution transition(kiln_tensor z, const int64_t *n) {
    kiln_tensor gate = kiln_relu(kiln_linear("gate1", z, n[TRANSITION]));
    gate = kiln_sigmoid(kiln_linear("gate2", gate, n[LATENT]));
    kiln_tensor proposal = kiln_relu(kiln_linear("proposal1", z, n[TRANSITION]));
    proposal = kiln_linear("proposal2", proposal, n[LATENT]);
    kiln_tensor loc = kiln_add(kiln_mul(kiln_sub(1, gate), kiln_linear("drift", z, n[LATENT])),
                               kiln_mul(gate, proposal));
    kiln_tensor scale = kiln_softplus(kiln_linear("spread", kiln_relu(proposal), n[LATENT]));
    return kiln_to_event(kiln_normal(loc, scale), 1);
}

static kiln_distribution emission(kiln_tensor z, const int64_t *n) {
    kiln_tensor h = kiln_relu(kiln_linear("emission1", z, n[EMISSION]));
    h = kiln_relu(kiln_linear("emission2", h, n[EMISSION]));
    return kiln_to_event(kiln_bernoulli_logits(kiln_linear("emission3", h, n[NOTES])), 1);
}

static void model(void *context) {
    const int64_t *n = sizes_of(context);
    kiln_tensor z = first_state("first", n);
    KILN_PLATE("pieces", n[PIECES], .batch = n[BATCH]) {
        kiln_tensor notes = kiln_subsample(kiln_input("notes"), 0);
        kiln_tensor length = kiln_subsample(kiln_input("length"), 0);
        KILN_SCAN("time", n[STEPS], &z) {
            kiln_tensor t = kiln_plate_index("time");
            kiln_distribution next_state = transition(z, n);
            KILN_MASK(kiln_lt(t, length)) {
                z = kiln_sample("z", next_state);
                kiln_observe("notes", emission(z, n), kiln_take(notes, t, 1));
            }
        }
    }
}

/* For each step, a recurrent network's summary of the notes from there to the end. */
static kiln_tensor read_backwards(kiln_tensor notes, kiln_tensor length, const int64_t *n) {
    kiln_tensor h = kiln_full(0.0, n[BATCH], n[MEMORY]);
    KILN_SCAN("backwards", n[STEPS], &h) {
        kiln_tensor t = kiln_sub(n[STEPS] - 1, kiln_plate_index("backwards"));
        kiln_tensor heard = kiln_linear("listen", kiln_take(notes, t, 1), n[MEMORY]);
        kiln_tensor recalled = kiln_linear("recall", h, n[MEMORY], .no_bias = true);
        kiln_tensor playing = kiln_unsqueeze(kiln_lt(t, length), -1);
        h = kiln_where(playing, kiln_relu(kiln_add(heard, recalled)), h);
    }
    return kiln_flip(kiln_history(h), 0);
}

static void guide(void *context) {
    const int64_t *n = sizes_of(context);
    kiln_tensor z = first_state("guide_first", n);
    KILN_PLATE("pieces", n[PIECES], .batch = n[BATCH]) {
        kiln_tensor length = kiln_subsample(kiln_input("length"), 0);
        kiln_tensor ahead = read_backwards(kiln_subsample(kiln_input("notes"), 0), length, n);
        KILN_SCAN("time", n[STEPS], &z) {
            kiln_tensor t = kiln_plate_index("time");
            kiln_tensor behind = kiln_tanh(kiln_linear("combine", z, n[MEMORY]));
            kiln_tensor h = kiln_mul(0.5, kiln_add(behind, kiln_at(ahead, t)));
            KILN_MASK(kiln_lt(t, length)) {
                kiln_tensor loc = kiln_linear("loc", h, n[LATENT]);
                kiln_tensor scale = kiln_softplus(kiln_linear("scale", h, n[LATENT]));
                z = kiln_sample("z", kiln_to_event(kiln_normal(loc, scale), 1));
            }
        }
    }
}

static bench_work work(const int64_t *n) {
    double weights = (double)n[LATENT] * (4 * n[TRANSITION] + 2 * n[LATENT]) +
                     (double)n[EMISSION] * (n[LATENT] + n[EMISSION] + n[NOTES]) +
                     (double)n[MEMORY] * (n[NOTES] + n[MEMORY] + 3 * n[LATENT]);
    double activations =
        2 * n[TRANSITION] + 7 * n[LATENT] + 2 * n[EMISSION] + 2 * n[NOTES] + 3 * n[MEMORY];
    double states = (double)n[BATCH] * n[STEPS];
    return (bench_work){states * weights, states * activations + weights};
}

/* ---- Data: each piece has its favourite notes, and fills at least a quarter of the steps ---- */

static bool allocate(bench_real *c) {
    const int64_t *n = c->sizes;
    return bench_arrays_add(&c->arrays, "notes", KILN_F32, n[PIECES], n[STEPS], n[NOTES]) &&
           bench_arrays_add(&c->arrays, "length", KILN_F32, n[PIECES]);
}

static void draw_piece(void *c, int64_t piece) {
    const int64_t *n = sizes_of(c), shortest = (n[STEPS] + 3) / 4;
    float *notes = (float *)array_of(c, 0) + piece * n[STEPS] * n[NOTES];
    uint64_t state = stream(0, piece);
    int64_t length = shortest + skewed_index(&state, n[STEPS] - shortest + 1, 1);
    ((float *)array_of(c, 1))[piece] = (float)length;
    for (int64_t note = 0; note < n[NOTES]; note++) {
        float chance = 1 - powf(uniform(&state), 1.0F / 12); /* Beta(1, 12) */
        for (int64_t t = 0; t < length; t++) notes[t * n[NOTES] + note] = uniform(&state) < chance;
    }
}

static void generate(bench_real *c) { bench_parallel_for(c->sizes[PIECES], draw_piece, c); }

const bench_real_model bench_dmm = {
    .name = "dmm",
    .model = model,
    .guide = guide,
    .allocate = allocate,
    .generate = generate,
    .work = work,
    .sizes = {[PIECES] = {"pieces", 5000, 12, 512},
              [STEPS] = {"steps", 64, 5, 0},
              [NOTES] = {"notes", 88, 9, 0},
              [BATCH] = {"batch", 256, 3, 0},
              [LATENT] = {"latent", 64, 2, 0},
              [EMISSION] = {"emission", 100, 6, 0},
              [TRANSITION] = {"transition", 128, 4, 0},
              [MEMORY] = {"memory", 256, 7, 0}},
};
