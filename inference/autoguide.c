/* The mean-field and full-rank guides.
 *
 * A mean-field latent is loc + scale * noise, with parameters of its own. The latents of the
 * full-rank part are slices of loc + scale * ((I + lower) noise), where `lower` is strictly lower
 * triangular. Every scale is the softplus of its variable. */
#include "inference/autoguide.h"

#include "inference/enumerate.h"
#include "inference/latents.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* A full-rank step multiplies two square matrices, which at 200 is 16 million operations. */
enum { AUTO_FULL_RANK = 200, MOST_FULL_RANK = 4096 };
enum { SMALL_PLATE = 128 };

/* Whitened steps widen a scale tenfold in 50 steps. So latents outside plates, such as the
 * coefficients of unscaled columns, can start too narrow for a draw to overflow the model. */
static const double start_scale = 0.1, narrow_start_scale = 1e-3;
static const double log_root_two_pi = 0.9189385332046728;

typedef struct latent {
    const kiln_site *surveyed;
    bool joint;                /* in the full-rank part */
    int64_t offset;            /* its place there */
    kiln_trained *loc, *scale; /* if mean-field */
    kiln_tensor log_density;   /* its share of the guide's, once it has been supplied */
} latent;

typedef struct kiln_autoguide {
    bool whitened;
    latent *latents; /* by name */
    int count;
    int64_t dimension; /* of the full-rank part, which has the fields below unless this is 0 */
    kiln_trained *loc, *scale, *lower;
    kiln_tensor draw, log_density;
} kiln_autoguide;

/* ---- Which latents are joined ---- */

bool kiln_has_rows(const kiln_tracer *tracer, const kiln_plate *const axes[KILN_MAX_RANK]) {
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) {
        const kiln_plate *plate = axes[axis];
        if (plate && (plate->size > SMALL_PLATE || plate->shard == KILN_ALWAYS ||
                      kiln_tracer_plate(tracer, plate->name)->wanted_batch < plate->size))
            return true;
    }
    return false;
}

static int64_t element_count(const kiln_site *site) {
    return kiln_shape_count(kiln_latent_shape(site));
}

static int64_t join(kiln_autoguide *guide, const kiln_tracer *tracer, bool small_plates) {
    int64_t dimension = 0;
    for (latent *each = guide->latents; each < guide->latents + guide->count; each++) {
        const kiln_site *site = each->surveyed;
        each->joint = element_count(site) > 0 && !kiln_given(site->mask) &&
                      !kiln_has_rows(tracer, site->axes) && (small_plates || !site->plate_count);
        each->offset = dimension;
        if (each->joint) dimension += element_count(site);
    }
    return dimension;
}

static void choose_family(kiln_autoguide *guide, const kiln_tracer *tracer, const char *name) {
    if (strcmp(name, "normal") == 0) return;
    bool automatic = strcmp(name, "auto") == 0;
    int64_t limit = automatic ? AUTO_FULL_RANK : MOST_FULL_RANK;
    guide->dimension = join(guide, tracer, true);
    if (guide->dimension > limit) guide->dimension = join(guide, tracer, false);
    if (guide->dimension <= limit) return;
    if (!automatic)
        kiln_fail("a full-rank guide can join %d latents, but the model has %" PRId64
                  " outside plates; choose the normal guide",
                  MOST_FULL_RANK, guide->dimension);
    guide->dimension = 0;
    for (int i = 0; i < guide->count; i++) guide->latents[i].joint = false;
}

/* ---- Parameters ---- */

/* `site` gives the parameter its plates; NULL for none. */
static kiln_trained *add_parameter(kiln_plan *plan, kiln_role role, const char *name,
                                   kiln_tensor initial, const kiln_site *site) {
    kiln_parameter made = {.name = name, .batch_plate = KILN_NO_PLATE, .trained = true};
    made.leaf = made.variable = kiln_variable(name, initial);
    made.constrained = site ? kiln_site_label(site, made.variable) : made.variable;
    for (int axis = 0; site && axis < site->rank; axis++) {
        const kiln_plate *plate = made.axes[axis] = site->axes[axis];
        if (!plate || plate->batch == plate->size || made.batch_plate != KILN_NO_PLATE) continue;
        made.batch_plate = plate->id;
        made.batch_axis = axis;
        made.leaf = kiln_hold(kiln_take(made.constrained, kiln_plate_rows(plate->id), axis));
    }
    made.value = site ? kiln_site_label(site, made.leaf) : made.leaf;
    kiln_trained *trained = kiln_plan_add_parameter(plan, &made);
    if (trained) trained->role = role;
    return trained;
}

static kiln_tensor scale_start(const kiln_autoguide *guide, const kiln_site *site) {
    double scale = guide->whitened && !site->plate_count ? narrow_start_scale : start_scale;
    return kiln_site_label(site,
                           kiln_expand(kiln_scalar(log(expm1(scale))), kiln_latent_shape(site)));
}

static kiln_trained *add_scale(kiln_plan *plan, const char *name, kiln_tensor initial,
                               const kiln_site *site) {
    kiln_trained *scale = add_parameter(plan, KILN_GUIDE_SPREAD, name, initial, site);
    if (scale) scale->parameter.constrained = kiln_softplus(scale->parameter.constrained);
    return scale;
}

static void add_mean_field(kiln_plan *plan, latent *own) {
    const kiln_site *site = own->surveyed;
    own->loc = add_parameter(plan, KILN_GUIDE_LOCATION,
                             kiln_graph_format("auto.%s.loc", site->name), site->init, site);
    own->scale = add_scale(plan, kiln_graph_format("auto.%s.scale", site->name),
                           scale_start(plan->automatic, site), site);
}

static kiln_tensor append_flat(kiln_tensor vector, kiln_tensor t) {
    kiln_tensor flat = kiln_reshape(t, -1);
    return kiln_given(vector) ? kiln_concatenate(vector, flat, 0) : flat;
}

static void add_full_rank(kiln_plan *plan, kiln_autoguide *guide) {
    kiln_tensor loc = {0}, scale = {0};
    for (const latent *each = guide->latents; each < guide->latents + guide->count; each++) {
        if (!each->joint) continue;
        loc = append_flat(loc, each->surveyed->init);
        scale = append_flat(scale, scale_start(guide, each->surveyed));
    }
    guide->loc = add_parameter(plan, KILN_GUIDE_LOCATION, "auto.loc", loc, NULL);
    guide->scale = add_scale(plan, "auto.scale", scale, NULL);
    guide->lower = add_parameter(plan, KILN_GUIDE_SPREAD, "auto.lower",
                                 kiln_full(0.0, guide->dimension, guide->dimension), NULL);
}

/* ---- Drawing ---- */

/* The parameter as the guide's location or spread. A whitened gradient does not go this way... */
static kiln_tensor setting(const kiln_autoguide *guide, const kiln_trained *trained) {
    return guide->whitened ? kiln_detach(trained->parameter.value) : trained->parameter.value;
}

/* ...but through this zero, which stands for a small change made to the noise. */
static kiln_tensor nudge(const kiln_trained *trained) {
    return kiln_sub(trained->parameter.value, kiln_detach(trained->parameter.value));
}

static kiln_tensor normal_log_density(kiln_tensor noise, kiln_tensor scale) {
    return kiln_add(kiln_mul(-0.5, kiln_square(noise)), kiln_neg(kiln_log(scale)),
                    -log_root_two_pi);
}

static kiln_tensor strictly_lower(kiln_tensor square) {
    kiln_tensor at = kiln_arange(kiln_size(square, 0));
    return kiln_where(kiln_lt(at, kiln_unsqueeze(at, 1)), square, 0.0);
}

static kiln_tensor times_lower(kiln_tensor square, kiln_tensor vector) {
    return kiln_matmul(strictly_lower(square), vector);
}

static void draw_full_rank(kiln_autoguide *guide) {
    kiln_noise_address at = {.stream = kiln_hash_string(0, "auto.loc"),
                             .shape = {1, {guide->dimension}}};
    for (int axis = 0; axis < KILN_MAX_RANK; axis++) at.plates[axis] = KILN_NO_PLATE;
    kiln_tensor noise = kiln_noise(KILN_NOISE_NORMAL, &at, kiln_scalar(0));
    if (guide->whitened)
        noise = kiln_add(noise, nudge(guide->loc), kiln_mul(nudge(guide->scale), noise),
                         times_lower(nudge(guide->lower), noise));
    kiln_tensor scale = kiln_softplus(setting(guide, guide->scale));
    kiln_tensor mixed = kiln_add(noise, times_lower(setting(guide, guide->lower), noise));
    guide->draw = kiln_add(setting(guide, guide->loc), kiln_mul(scale, mixed));
    guide->log_density = kiln_total(normal_log_density(noise, scale));
}

/* Sums a tensor that begins with the site's batch axes, under the site's mask and weights. */
static kiln_tensor site_total(const kiln_site *site, kiln_tensor t) {
    if (kiln_given(site->mask)) {
        kiln_tensor mask = site->mask;
        for (int axis = site->rank - site->event_rank; axis < kiln_rank(t); axis++)
            mask = kiln_unsqueeze(mask, -1);
        t = kiln_where(mask, t, 0.0);
    }
    return kiln_total(kiln_site_weigh(site, kiln_site_label(site, t)));
}

static kiln_tensor draw_mean_field(const kiln_autoguide *guide, latent *own, const kiln_site *site,
                                   kiln_shape shape) {
    const kiln_parameter *parameter = &own->loc->parameter;
    int taken = parameter->batch_plate == KILN_NO_PLATE ? -1 : parameter->batch_axis;
    kiln_noise_address at = kiln_site_address(site, shape);
    kiln_tensor noise = kiln_noise(KILN_NOISE_NORMAL, &at, kiln_scalar(0));
    if (guide->whitened)
        noise = kiln_add(noise, kiln_latent_batch(site, nudge(own->loc), taken),
                         kiln_mul(kiln_latent_batch(site, nudge(own->scale), taken), noise));
    kiln_tensor loc = kiln_latent_batch(site, setting(guide, own->loc), taken);
    kiln_tensor scale = kiln_softplus(kiln_latent_batch(site, setting(guide, own->scale), taken));
    own->log_density = site_total(site, normal_log_density(noise, scale));
    return kiln_add(loc, kiln_mul(scale, noise));
}

static kiln_tensor slice_full_rank(const kiln_autoguide *guide, latent *own, kiln_shape shape) {
    int64_t end = own->offset + kiln_shape_count(shape);
    own->log_density = kiln_scalar(0);
    return kiln_reshape_of(kiln_slice(guide->draw, own->offset, end, 0), shape.rank, shape.sizes);
}

static void supply(kiln_site *site, void *context) {
    if (!kiln_site_is_latent(site) || kiln_given(site->value)) return;
    kiln_autoguide *guide = context;
    latent *own = guide->latents, *end = own + guide->count;
    while (own < end && strcmp(own->surveyed->name, site->name) != 0) own++;
    if (own == end || !kiln_shape_equal(kiln_site_shape(site), kiln_site_shape(own->surveyed))) {
        kiln_fail("site '%s' differs between two runs of the model, which must be alike",
                  site->name);
        return;
    }
    kiln_shape shape = kiln_unconstrained_shape(site->support, kiln_site_shape(site));
    kiln_tensor unconstrained =
        kiln_site_label(site, own->joint ? slice_full_rank(guide, own, shape)
                                         : draw_mean_field(guide, own, site, shape));
    site->value = kiln_constrain(site->support, unconstrained);
    kiln_tensor log_det = kiln_constrain_log_det(site->support, unconstrained);
    if (!kiln_always_equals(log_det, 0))
        own->log_density = kiln_sub(own->log_density, site_total(site, log_det));
}

kiln_status kiln_autoguide_trace(kiln_plan *plan, const kiln_svi_options *options, bool whitened) {
    const kiln_trace *survey = kiln_latents_survey(plan->tracer, options->model, options->init);
    if (!survey) return KILN_FAILED;
    kiln_autoguide *guide = plan->automatic = kiln_graph_alloc(sizeof *guide);
    latent *latents = kiln_graph_alloc((survey->count + 1) * sizeof *latents);
    if (!guide || !latents) return KILN_FAILED;
    *guide = (kiln_autoguide){.whitened = whitened, .latents = latents};
    for (int i = 0; i < survey->count; i++)
        if (kiln_site_is_latent(survey->sites[i]) && kiln_given(survey->sites[i]->init))
            latents[guide->count++].surveyed = survey->sites[i];

    choose_family(guide, plan->tracer, options->auto_guide);
    for (int i = 0; i < guide->count; i++)
        if (!latents[i].joint) add_mean_field(plan, &latents[i]);
    if (guide->dimension) add_full_rank(plan, guide);
    if (kiln_failed()) return KILN_FAILED;
    if (guide->dimension) draw_full_rank(guide);

    kiln_handler handler = {.before = supply, .context = guide};
    plan->model = kiln_run_enumerating(
        plan->tracer, (kiln_run_spec){.model = options->model, .handler = &handler});
    for (int i = 0; i < guide->count; i++)
        if (!kiln_given(latents[i].log_density))
            kiln_fail("site '%s' is missing from a second run of the model, which must be alike",
                      latents[i].surveyed->name);
    return kiln_status_now();
}

kiln_tensor kiln_autoguide_log_density(const kiln_autoguide *guide) {
    kiln_tensor total = guide->dimension ? guide->log_density : kiln_total(kiln_scalar(0));
    for (int i = 0; i < guide->count; i++) total = kiln_add(total, guide->latents[i].log_density);
    return total;
}

bool kiln_autoguide_is_full_rank(const kiln_autoguide *guide) { return guide->dimension > 0; }

int64_t kiln_autoguide_offset(const kiln_autoguide *guide, const char *name) {
    for (const latent *each = guide->latents; each < guide->latents + guide->count; each++)
        if (each->joint && strcmp(each->surveyed->name, name) == 0) return each->offset;
    return -1;
}

/* ---- Whitened steps ---- */

/* A change of spread costs twice the divergence of an equal shift, so it gets half the rate. */
static const double spread_rate = 0.5;

/* The most that a row of `lower` moves in a step, summed over its entries. Their jitter feeds the
 * noise of their gradients: a regression on 150 columns diverged at 0.6, and not at 0.18. */
static const double most_shear = 0.1;

/* Returns the scale before the step. The move is one of the scale's logarithm, which is about the
 * variable itself while the scale is small, and its ratio to the scale once that is large. */
static kiln_tensor steer_scale(kiln_trained *trained) {
    kiln_tensor variable = trained->parameter.value, scale = kiln_softplus(kiln_detach(variable));
    trained->moved =
        kiln_sub(variable, kiln_mul(spread_rate, trained->move, kiln_maximum(scale, 1.0)));
    return scale;
}

/* The Cholesky factor L = diag(scale) (I + lower) becomes L (diag(growth) - shear). */
static void steer_full_rank(const kiln_autoguide *guide, kiln_tensor rate) {
    kiln_tensor scale = steer_scale(guide->scale), lower = guide->lower->parameter.value;
    kiln_tensor shift = kiln_add(guide->loc->move, times_lower(lower, guide->loc->move));
    guide->loc->moved = kiln_sub(guide->loc->parameter.value, kiln_mul(scale, shift));

    /* Adam moves every entry by about the rate, so a share of 1 / sqrt(dimension) keeps the whole
     * matrix's move at that. */
    double size = guide->dimension;
    kiln_tensor share = kiln_minimum(spread_rate / sqrt(size), kiln_div(most_shear / size, rate));
    kiln_tensor shear = kiln_mul(share, strictly_lower(guide->lower->move));
    kiln_tensor growth = kiln_div(kiln_softplus(guide->scale->moved), scale);
    kiln_tensor product =
        kiln_sub(kiln_mul(lower, growth), kiln_add(shear, kiln_matmul(lower, shear)));
    guide->lower->moved = strictly_lower(kiln_div(product, kiln_unsqueeze(growth, 1)));
}

void kiln_autoguide_steer(const kiln_autoguide *guide, kiln_tensor rate) {
    for (const latent *each = guide->latents; each < guide->latents + guide->count; each++) {
        if (each->joint) continue;
        kiln_tensor scale = steer_scale(each->scale);
        each->loc->moved = kiln_sub(each->loc->parameter.value, kiln_mul(scale, each->loc->move));
    }
    if (guide->dimension) steer_full_rank(guide, rate);
}
