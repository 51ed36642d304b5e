/* The distribution of an invertible function of another's draws. */
#include "distributions/combinators/transforms.h"

#include <string.h>

static const kiln_bijection *bijection_of(const kiln_tensor *arguments) {
    return kiln_dist_holding(arguments)->details;
}

kiln_tensor kiln_transformed_forward(const kiln_dist *density, kiln_tensor x) {
    return bijection_of(density->arguments)->forward(density->arguments, x);
}

/* Rounding must not carry the image of a bound back to just outside it. */
kiln_tensor kiln_transformed_inverse(const kiln_dist *density, kiln_tensor y) {
    kiln_tensor x = bijection_of(density->arguments)->inverse(density->arguments, y);
    kiln_constraint domain = density->children[0].density->support;
    if (kiln_given(domain.low)) x = kiln_where(kiln_lt(x, domain.low), domain.low, x);
    if (kiln_given(domain.high)) x = kiln_where(kiln_gt(x, domain.high), domain.high, x);
    return x;
}

/* ---- Formulas ---- */

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    const kiln_dist *density = kiln_dist_holding(arguments);
    const kiln_bijection *bijection = bijection_of(arguments);
    kiln_distribution base = kiln_base_of(arguments);
    kiln_tensor x = kiln_transformed_inverse(density, value);
    kiln_tensor log_det = bijection->log_det(arguments, x);
    int summed = base.density->event_rank - bijection->event_rank;
    if (summed > 0) {
        kiln_shape each = kiln_shape_of(x);
        each.rank -= bijection->event_rank;
        log_det = kiln_dist_result(density, "log_det", log_det, each);
    }
    for (int i = 0; i < summed; i++) log_det = kiln_sum(log_det, -1);
    kiln_tensor sum = kiln_sub(kiln_log_prob(base, x), log_det);

    /* On the edge of the range or beyond it, the inverse is infinite or NaN. */
    kiln_constraint support = density->support;
    int rank = kiln_constraint_event_rank(support);
    if (rank == 0 && !kiln_given(support.low) && !kiln_given(support.high)) return sum;
    kiln_tensor inside =
        kiln_all(kiln_constraint_contains(support, value), density->core_rank - rank);
    inside = kiln_and(inside, kiln_all(kiln_not(kiln_isinf(x)), base.density->event_rank));
    kiln_tensor present = kiln_all(kiln_not(kiln_isnan(value)), density->core_rank);
    return kiln_where(kiln_or(inside, kiln_not(present)), sum, -INFINITY);
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    const kiln_dist *density = kiln_dist_holding(arguments);
    const kiln_dist *base = density->children[0].density;
    at = kiln_noise_axes(at, density->core_rank, 0);
    for (int axis = base->shape.rank - base->event_rank; axis < base->shape.rank; axis++)
        at = kiln_noise_axes(at, 0, base->shape.sizes[axis]);
    return kiln_transformed_forward(density, kiln_draw(at, 0, density->children[0]));
}

static kiln_tensor affine_mean(const kiln_tensor *arguments) {
    return bijection_of(arguments)->forward(arguments,
                                            kiln_distribution_mean(kiln_base_of(arguments)));
}

static kiln_tensor affine_variance(const kiln_tensor *arguments) {
    return kiln_mul(kiln_square(arguments[1]), kiln_distribution_variance(kiln_base_of(arguments)));
}

static kiln_tensor log_tail(const kiln_tensor *arguments, kiln_tensor value, bool upper) {
    const kiln_dist *density = kiln_dist_holding(arguments);
    kiln_tensor x = kiln_transformed_inverse(density, value);
    kiln_tensor inside = upper != bijection_of(arguments)->decreasing
                             ? kiln_log_survival(kiln_base_of(arguments), x)
                             : kiln_log_cdf(kiln_base_of(arguments), x);
    inside =
        kiln_where(kiln_ge(value, kiln_high_of(density->support)), upper ? -INFINITY : 0, inside);
    return kiln_where(kiln_le(value, kiln_low_of(density->support)), upper ? 0 : -INFINITY, inside);
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return log_tail(arguments, value, false);
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return log_tail(arguments, value, true);
}

static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor p) {
    const kiln_bijection *bijection = bijection_of(arguments);
    if (bijection->decreasing) p = kiln_sub(1, p);
    return bijection->forward(arguments, kiln_quantile_at(kiln_base_of(arguments), p));
}

bool kiln_is_transformed(const kiln_dist *density) { return density->family->log_prob == log_prob; }

/* ---- Making ---- */

/* The image of the base's bounds, or failing that the bijection's range. */
static kiln_constraint image_of(const kiln_bound_bijection *map, const kiln_family *family,
                                kiln_constraint domain) {
    const kiln_bijection *bijection = map->bijection;
    if (map->constraint.type) return map->constraint;
    kiln_constraint image = bijection->range ? bijection->range() : kiln_real();
    kiln_dist unfinished = {.family = family}; /* where the formula finds its state */
    memcpy(unfinished.arguments, map->arguments, sizeof map->arguments);
    kiln_tensor *ends[] = {&image.low, &image.high};
    if (kiln_given(domain.low))
        *ends[bijection->decreasing] = bijection->forward(unfinished.arguments, domain.low);
    if (kiln_given(domain.high))
        *ends[!bijection->decreasing] = bijection->forward(unfinished.arguments, domain.high);
    if (kiln_constraint_event_rank(image) > 0) return image;
    /* A constant that turned out infinite, such as the log of 0, is no bound. */
    for (int i = 0; i < 2; i++)
        if (kiln_given(*ends[i]) && kiln_rank(*ends[i]) == 0 && kiln_is_data(*ends[i]) &&
            isinf(kiln_item(*ends[i])))
            *ends[i] = (kiln_tensor){0};
    return image;
}

static bool check_base(const kiln_bound_bijection *map, const kiln_dist *base) {
    const char *name = base->family->name, *own = map->bijection->name;
    kiln_constraint domain = base->support;
    bool bounded = kiln_given(domain.low) || kiln_given(domain.high);
    if (kiln_constraint_is_discrete(domain) || kiln_constraint_event_rank(domain) > 0)
        kiln_fail("kiln_transformed needs a base whose elements range over intervals, unlike %s",
                  name);
    else if (bounded && (map->constraint.type || map->bijection->event_rank > 0))
        kiln_fail("kiln_transformed: %s takes unbounded numbers, but %s is bounded", own, name);
    else if (base->event_rank < map->bijection->event_rank)
        kiln_fail("kiln_transformed: %s takes vectors, but the event of this %s is a number; use "
                  "kiln_iid or kiln_to_event",
                  own, name);
    return !kiln_failed();
}

/* The base's event, whose last axis a constraint's bijection may reshape. */
static kiln_shape core_of(const kiln_bound_bijection *map, const kiln_dist *base) {
    kiln_shape event = kiln_event_shape(base), core = event;
    int rank = kiln_constraint_event_rank(map->constraint);
    if (rank == 0 || core.rank - 1 + rank > KILN_MAX_RANK) return core;
    core.rank--;
    for (int i = 0; i < rank; i++) core.sizes[core.rank++] = map->constraint.size;
    kiln_shape free = kiln_unconstrained_shape(map->constraint, core);
    if (!kiln_shape_equal(free, event))
        kiln_fail("kiln_transformed: the constraint's bijection takes an event of shape %s, but "
                  "that of this %s is %s",
                  kiln_shape_format(free).chars, base->family->name,
                  kiln_shape_format(event).chars);
    return core;
}

/* The axes of the base's event that the bijection runs over are part of each argument's event. */
static void line_up(kiln_family *family, kiln_tensor *arguments, kiln_shape core, int own_rank) {
    int extra = core.rank - own_rank;
    for (int i = 0; i < KILN_MAX_ARGUMENTS && family->arguments[i].name; i++) {
        kiln_argument *argument = &family->arguments[i];
        argument->self_checking = false;
        argument->event_rank += extra;
        kiln_shape given = kiln_shape_of(arguments[i]);
        while (!kiln_failed() && extra > 0 && kiln_rank(arguments[i]) < argument->event_rank)
            arguments[i] = kiln_unsqueeze(arguments[i], 0);
        for (int axis = 0; axis < extra; axis++) {
            int64_t size = kiln_size(arguments[i], axis - argument->event_rank);
            if (size != 1 && size != core.sizes[axis])
                kiln_fail("%s's %s has shape %s, which does not fit an event of shape %s",
                          family->name, argument->name, kiln_shape_format(given).chars,
                          kiln_shape_format(core).chars);
        }
    }
}

static kiln_distribution apply(kiln_distribution base, kiln_bound_bijection map) {
    const kiln_dist *inner = kiln_base_check("kiln_transformed", base, KILN_NEEDS_NO_ATOMS);
    kiln_family *family = kiln_graph_alloc(sizeof *family);
    if (!inner || !family || !check_base(&map, inner)) return (kiln_distribution){0};
    *family = (kiln_family){.name = map.bijection->name,
                            .reparameterized = true,
                            .log_prob = log_prob,
                            .draw = draw,
                            .mean = map.affine ? affine_mean : NULL,
                            .variance = map.affine ? affine_variance : NULL,
                            .log_cdf = log_cdf,
                            .log_survival = log_survival,
                            .icdf = icdf,
                            .state = map.bijection->state};
    memcpy(family->arguments, map.bijection->arguments, sizeof family->arguments);
    kiln_shape core = core_of(&map, inner);
    line_up(family, map.arguments, core, map.bijection->event_rank);
    return kiln_distribution_build(
        (kiln_dist_spec){.family = family,
                         .arguments = map.arguments,
                         .support = image_of(&map, family, inner->support),
                         .core = core,
                         .children = &base,
                         .child_count = 1,
                         .details = map.bijection});
}

kiln_distribution kiln_transformed_of(kiln_distribution base, int count,
                                      const kiln_transform *transforms) {
    if (count < 1 || !transforms) kiln_fail("kiln_transformed needs at least one transform");
    for (int i = 0; transforms && i < count && !kiln_failed(); i++) {
        if (transforms[i].state && kiln_valid(transforms[i].anchor))
            base = apply(base, *transforms[i].state);
        else
            kiln_fail("kiln_transformed: a transform is unset, or kept from another trace");
    }
    return kiln_failed() ? (kiln_distribution){0} : base;
}
