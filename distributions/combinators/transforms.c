/* The transforms that come with Kiln, and the making of a user's own. */
#include "distributions/combinators/transforms.h"

#include "base/options.h"
#include "distributions/common/formulas.h"

static kiln_transform keep(kiln_bound_bijection bound) {
    const kiln_argument *arguments = bound.bijection->arguments;
    for (int i = 0; i < KILN_MAX_ARGUMENTS && arguments[i].name; i++)
        if (!kiln_valid(bound.arguments[i]))
            kiln_fail("%s's %s is unset, or kept from another trace", bound.bijection->name,
                      arguments[i].name);
    kiln_bound_bijection *kept = kiln_failed() ? NULL : kiln_graph_alloc(sizeof *kept);
    if (!kept) return (kiln_transform){0};
    *kept = bound;
    return (kiln_transform){kept, kiln_scalar(0)};
}

/* ---- Affine ---- */

enum { LOC, SCALE };

static kiln_tensor affine_log_det(const kiln_tensor *arguments, kiln_tensor x) {
    (void)x;
    return kiln_log(kiln_abs(arguments[SCALE]));
}

#define AFFINE(scale_rule, falls)                                                                  \
    {                                                                                              \
        .name = "Affine",                                                                          \
        .arguments = {{.name = "loc", .rule = KILN_RULE_FINITE},                                   \
                      {.name = "scale", .rule = (scale_rule)}},                                    \
        .decreasing = (falls), .forward = kiln_from_z_score, .inverse = kiln_z_score,              \
        .log_det = affine_log_det                                                                  \
    }
static const kiln_bijection rising = AFFINE(KILN_RULE_POSITIVE, false);
static const kiln_bijection falling = AFFINE(KILN_RULE_FINITE, true);

static bool is_negative(kiln_tensor scale) {
    if (!kiln_valid(scale) || kiln_always_within(scale, 0, INFINITY)) return false;
    if (kiln_always_within(scale, -INFINITY, 0)) return true;
    return kiln_is_data(scale) && kiln_item(kiln_total(kiln_ge(scale, 0))) == 0;
}

kiln_transform(kiln_affine_transform)(kiln_tensor loc, kiln_tensor scale) {
    return keep((kiln_bound_bijection){
        is_negative(scale) ? &falling : &rising, {loc, scale}, .affine = true});
}

/* ---- Exp and sigmoid ---- */

#define WITHOUT_ARGUMENTS(name, formula)                                                           \
    static kiln_tensor name(const kiln_tensor *arguments, kiln_tensor t) {                         \
        (void)arguments;                                                                           \
        return formula;                                                                            \
    }
WITHOUT_ARGUMENTS(exp_forward, kiln_exp(t))
WITHOUT_ARGUMENTS(exp_inverse, kiln_log(t))
WITHOUT_ARGUMENTS(exp_log_det, t)
WITHOUT_ARGUMENTS(sigmoid_forward, kiln_sigmoid(t))
WITHOUT_ARGUMENTS(sigmoid_inverse, kiln_logit(t))
WITHOUT_ARGUMENTS(sigmoid_log_det, kiln_add(kiln_log_sigmoid(t), kiln_log_sigmoid(kiln_neg(t))))

kiln_transform kiln_exp_transform(void) {
    static const kiln_bijection exponential = {.name = "Exp",
                                               .range = kiln_positive,
                                               .forward = exp_forward,
                                               .inverse = exp_inverse,
                                               .log_det = exp_log_det};
    return keep((kiln_bound_bijection){.bijection = &exponential});
}

kiln_transform kiln_sigmoid_transform(void) {
    static const kiln_bijection sigmoid = {.name = "Sigmoid",
                                           .range = kiln_unit_interval,
                                           .forward = sigmoid_forward,
                                           .inverse = sigmoid_inverse,
                                           .log_det = sigmoid_log_det};
    return keep((kiln_bound_bijection){.bijection = &sigmoid});
}

/* ---- Into a constraint's set ---- */

static kiln_tensor into_set(const kiln_tensor *arguments, kiln_tensor x) {
    return kiln_constrain(kiln_dist_holding(arguments)->support, x);
}

static kiln_tensor out_of_set(const kiln_tensor *arguments, kiln_tensor y) {
    return kiln_unconstrain(kiln_dist_holding(arguments)->support, y);
}

static kiln_tensor set_log_det(const kiln_tensor *arguments, kiln_tensor x) {
    return kiln_constrain_log_det(kiln_dist_holding(arguments)->support, x);
}

#define CONSTRAINED(rank, falls)                                                                   \
    {                                                                                              \
        .name = "Constrained", .event_rank = (rank), .decreasing = (falls), .forward = into_set,   \
        .inverse = out_of_set, .log_det = set_log_det                                              \
    }

kiln_transform kiln_biject_to(kiln_constraint constraint) {
    static const kiln_bijection numbers = CONSTRAINED(0, false), capped = CONSTRAINED(0, true),
                                vectors = CONSTRAINED(1, false);
    if (!constraint.type || kiln_constraint_is_discrete(constraint))
        kiln_fail("kiln_biject_to needs a constraint whose set is continuous");
    bool falls = kiln_given(constraint.high) && !kiln_given(constraint.low);
    const kiln_bijection *bijection = kiln_constraint_event_rank(constraint) ? &vectors
                                      : falls                                ? &capped
                                                                             : &numbers;
    return keep((kiln_bound_bijection){.bijection = bijection, .constraint = constraint});
}

/* ---- A user's own ---- */

static bool check_bijection(const kiln_bijection *own, int count) {
    if (!own->name || !own->forward || !own->inverse || !own->log_det)
        kiln_fail("a bijection needs a name, forward, inverse and log_det");
    else if (own->event_rank != 0 && own->event_rank != 1)
        kiln_fail("%s's .event_rank must be 0 or 1", own->name);
    return !kiln_failed() && kiln_arguments_check(own->name, own->arguments, count);
}

kiln_transform kiln_transform_from(const kiln_bijection *bijection, size_t bijection_size,
                                   int count, const kiln_tensor *arguments) {
    const char *call = "kiln_transform_of";
    if (!bijection || (count > 0 && !arguments)) {
        kiln_fail("%s needs a bijection and its arguments, not NULL", call);
        return (kiln_transform){0};
    }
    kiln_bijection *own = kiln_graph_alloc(sizeof *own);
    if (!own || !kiln_read_keywords(call, own, sizeof *own, bijection, bijection_size) ||
        !check_bijection(own, count))
        return (kiln_transform){0};
    kiln_bound_bijection bound = {.bijection = own};
    for (int i = 0; i < count; i++) bound.arguments[i] = arguments[i];
    return keep(bound);
}
