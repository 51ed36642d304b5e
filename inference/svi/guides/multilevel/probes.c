/* Shifting draws along the directions, and taking the differences. */
#include "inference/svi/guides/multilevel/probes.h"

#include "tensor/graph/node.h"

#include <math.h>

/* In standard deviations: far enough to see past kinks and float32's rounding. */
static const double reach = 0.25;

/* A small model repeats each direction, as far as so many rows and effects in a step allow. */
enum { AMPLE_REPEATS = 6, AMPLE_ELEMENTS = 400000, PAIRS_IN_A_VECTOR = 4 };

/* ---- Directions ---- */

int64_t kiln_signs_direction(const kiln_multilevel *model, const kiln_grouping *g, int component) {
    int64_t at = model->width + component;
    while (g-- > model->groupings) at += g->size;
    return at;
}

/* Past those that are not in x, of the groupings before g. */
static int64_t past_common_modes(const kiln_multilevel *model, const kiln_grouping *g) {
    int64_t at = kiln_signs_direction(model, model->groupings + model->count, 0);
    for (const kiln_grouping *each = model->groupings; each < g; each++)
        if (each->regressors == KILN_ALL_LEVELS) at += each->size;
    return at;
}

int64_t kiln_common_direction(const kiln_multilevel *model, const kiln_grouping *g, int component) {
    return (g->regressors == KILN_MEANS ? g->width : past_common_modes(model, g)) + component;
}

int64_t kiln_direction_count(const kiln_multilevel *model) {
    return past_common_modes(model, model->groupings + model->count);
}

static kiln_tensor particle(void) {
    return kiln_intern((kiln_node){.op = KILN_OP_PARTICLE, .kind = KILN_INT});
}

/* The noise that another particle has. */
static kiln_tensor noise_of(kiln_tensor noise, kiln_tensor other) {
    const kiln_node *node = kiln_node_of(noise), *number = kiln_node_of(other);
    if (!node || !number) return (kiln_tensor){0};
    kiln_node copy = *node;
    copy.in[1] = number;
    return kiln_intern(copy);
}

kiln_tensor kiln_signs(const kiln_grouping *g, int component) {
    const char *name = kiln_graph_format("auto.%s.signs", g->members[0]->surveyed->name);
    kiln_site levels = {.name = name, .rank = 1, .axes = {g->plate}};
    kiln_noise_address at =
        kiln_site_address(&levels, (kiln_shape){1, {g->plate ? g->plate->batch : g->levels}});
    kiln_tensor uniform = kiln_noise(KILN_NOISE_UNIFORM, &at, kiln_scalar(0));
    return kiln_where(kiln_lt(noise_of(uniform, kiln_integer(component)), 0.5), -1.0, 1.0);
}

static kiln_tensor moved(kiln_tensor noise, kiln_tensor chosen, kiln_tensor by) {
    return kiln_add(noise, kiln_where(chosen, by, 0.0));
}

static void shift(const kiln_multilevel *model, kiln_multilevel_draw *draw, kiln_tensor direction,
                  kiln_tensor by) {
    draw->noise = moved(draw->noise, kiln_eq(direction, kiln_arange(model->globals->size)), by);
    for (int i = 0; draw->groupings && i < model->count; i++) {
        const kiln_grouping *g = &model->groupings[i];
        for (int k = 0; k < g->size; k++) {
            kiln_tensor *noise = &draw->groupings[i].noise.at[k][0];
            *noise = moved(*noise, kiln_eq(direction, kiln_signs_direction(model, g, k)),
                           kiln_mul(by, kiln_signs(g, k)));
            if (g->regressors)
                *noise = moved(*noise, kiln_eq(direction, kiln_common_direction(model, g, k)),
                               kiln_mul(by, kiln_common_mode(g).at[k][0]));
            if (g->regressors == KILN_ALL_LEVELS) {
                kiln_tensor own = kiln_add(kiln_arange(g->levels), g->width + k * g->levels);
                *noise = moved(*noise, kiln_eq(direction, own), by);
            }
        }
    }
}

/* ---- A step's draws ---- */

/* The first half of the particles are shifted forwards, and their partners backwards. */
static kiln_tensor direction_of(const kiln_multilevel *model, kiln_tensor number) {
    return kiln_mod(kiln_mod(number, kiln_integer(model->pairs)),
                    kiln_integer(kiln_direction_count(model)));
}

static kiln_tensor shift_of(const kiln_multilevel *model, kiln_tensor number) {
    return kiln_where(kiln_lt(number, model->pairs), reach, -reach);
}

static kiln_tensor paired(const kiln_multilevel *model, kiln_tensor t, kiln_tensor noise) {
    kiln_tensor shared = noise_of(noise, kiln_mod(particle(), kiln_integer(model->pairs)));
    return kiln_rewrite(t, 1, &noise, &shared);
}

void kiln_multilevel_probe(kiln_multilevel *model, kiln_multilevel_draw *draw, int particles) {
    double count = (double)kiln_direction_count(model);
    double pairs = fmax(count, fmin(AMPLE_REPEATS * count, AMPLE_ELEMENTS / model->whole_size));
    model->pairs = (int64_t)ceil(pairs / PAIRS_IN_A_VECTOR) * PAIRS_IN_A_VECTOR * particles;
    draw->noise = paired(model, draw->noise, draw->noise);
    for (int i = 0; i < model->count; i++) {
        const kiln_grouping *g = &model->groupings[i];
        for (int k = 0; k < g->size; k++)
            for (int m = 0; m < g->member_count; m++) {
                kiln_tensor *noise = &draw->groupings[i].noise.at[k][0];
                *noise = paired(model, *noise, g->members[m]->block->noises[0]);
            }
    }
    shift(model, draw, direction_of(model, particle()), shift_of(model, particle()));
    draw->noise = kiln_hold(draw->noise);
    for (int i = 0; i < model->count; i++)
        for (int k = 0; k < model->groupings[i].size; k++)
            draw->groupings[i].noise.at[k][0] = kiln_hold(draw->groupings[i].noise.at[k][0]);
}

kiln_tensor kiln_probed(const kiln_multilevel *model, kiln_tensor t) {
    int64_t count = kiln_direction_count(model), particles = 2 * model->pairs;
    kiln_tensor row = kiln_unsqueeze(kiln_arange(count + 1), 1), number = kiln_arange(particles);
    kiln_tensor takes = kiln_cast(kiln_eq(direction_of(model, number), row), KILN_REAL);
    kiln_tensor repeats = kiln_unsqueeze(kiln_maximum(kiln_sum(takes, 1), 1.0), 1);
    kiln_tensor differences = kiln_div(takes, kiln_mul(repeats, shift_of(model, number)));
    return kiln_matmul(kiln_where(kiln_lt(row, count), differences, 1.0 / (double)particles),
                       kiln_particles(t, particles));
}

/* ---- The centre ---- */

kiln_centre kiln_centre_of(const kiln_multilevel *model) {
    kiln_centre centre = {kiln_multilevel_blank(model), kiln_multilevel_blank(model)};
    shift(model, &centre.shifted, particle(), kiln_scalar(reach));
    kiln_multilevel_place(model, &centre.at);
    kiln_multilevel_place(model, &centre.shifted);
    return centre;
}

kiln_tensor kiln_probed_at_centre(const kiln_multilevel *model, kiln_tensor at,
                                  kiln_tensor shifted) {
    int64_t count = kiln_direction_count(model);
    kiln_tensor slope = kiln_mul(kiln_sub(shifted, at), 1 / reach);
    return kiln_particles(kiln_where(kiln_lt(particle(), count), slope, at), count + 1);
}
