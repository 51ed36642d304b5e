/* Mixtures, with the choice of component summed out. The components lie along the last batch axis
 * of one child, or are the children. */
#include "distributions/combinators/base.h"
#include "distributions/common/vectors.h"

#include <inttypes.h>
#include <string.h>

/* Something that a component gives for a value, or for a draw's address. */
typedef kiln_tensor (*feature)(kiln_distribution component, kiln_tensor value);

static int component_axis(const kiln_dist *mixture) { return -1 - mixture->core_rank; }

/* Each component's feature, along an axis before the last `inner` axes. */
static kiln_tensor of_components(const kiln_tensor *arguments, feature each, kiln_tensor value,
                                 int inner) {
    const kiln_dist *mixture = kiln_dist_holding(arguments);
    if (mixture->child_axes) {
        if (kiln_given(value)) value = kiln_unsqueeze(value, component_axis(mixture));
        return each(mixture->children[0], value);
    }
    kiln_tensor *all = kiln_graph_alloc((size_t)mixture->child_count * sizeof *all);
    if (!all) return (kiln_tensor){0};
    for (int k = 0; k < mixture->child_count; k++) all[k] = each(mixture->children[k], value);
    return kiln_stack_of(mixture->child_count, all, -1 - inner);
}

/* ---- Probabilities ---- */

static kiln_tensor mix_logs(const kiln_tensor *arguments, feature each, kiln_tensor value) {
    kiln_tensor terms = of_components(arguments, each, value, 0);
    return kiln_logsumexp(kiln_add(kiln_log_probs_in(arguments, 0), terms), -1);
}

/* A value may be outside one component's support, and still be possible. */
static kiln_tensor guarded(kiln_distribution component, kiln_tensor log_prob) {
    kiln_constraint support = component.density->support;
    bool bounded = kiln_given(support.low) || kiln_given(support.high);
    return bounded ? kiln_without_impossible(log_prob) : log_prob;
}

static kiln_tensor density_of(kiln_distribution component, kiln_tensor value) {
    return guarded(component, kiln_log_prob(component, value));
}

static kiln_tensor density_of_present(kiln_distribution component, kiln_tensor value) {
    return guarded(component,
                   kiln_dist_log_prob(component.density, value, (kiln_constraint){0}, true));
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    return mix_logs(arguments, density_of, value);
}

static kiln_tensor log_prob_of_part(const kiln_tensor *arguments, kiln_tensor value) {
    return mix_logs(arguments, density_of_present, value);
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_minimum(mix_logs(arguments, kiln_log_cdf, value), 0);
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return kiln_minimum(mix_logs(arguments, kiln_log_survival, value), 0);
}

/* ---- Moments ---- */

static kiln_tensor average(const kiln_tensor *arguments, kiln_tensor features) {
    const kiln_dist *mixture = kiln_dist_holding(arguments);
    kiln_tensor weights = kiln_trailing_axes(kiln_probs_in(arguments, 0), mixture->core_rank);
    return kiln_sum(kiln_mul(weights, features), component_axis(mixture));
}

static kiln_tensor mean_of(kiln_distribution component, kiln_tensor unused) {
    (void)unused;
    return kiln_distribution_mean(component);
}

static kiln_tensor spread_about(kiln_distribution component, kiln_tensor centre) {
    kiln_tensor offset = kiln_sub(kiln_distribution_mean(component), centre);
    return kiln_add(kiln_distribution_variance(component), kiln_square(offset));
}

static kiln_tensor mean(const kiln_tensor *arguments) {
    int inner = kiln_dist_holding(arguments)->core_rank;
    return average(arguments, of_components(arguments, mean_of, (kiln_tensor){0}, inner));
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    int inner = kiln_dist_holding(arguments)->core_rank;
    return average(arguments, of_components(arguments, spread_about, mean(arguments), inner));
}

/* ---- Draws ---- */

static kiln_tensor draw_along_axis(const kiln_dist *mixture, const kiln_noise_address *at,
                                   kiln_tensor choice, kiln_tensor known) {
    int64_t count = kiln_size(mixture->arguments[0], -1);
    const kiln_noise_address *all = kiln_noise_axes(at, mixture->core_rank, count);
    for (int axis = at->shape.rank - mixture->core_rank; axis < at->shape.rank; axis++)
        all = kiln_noise_axes(all, 0, at->shape.sizes[axis]);
    kiln_tensor chosen = kiln_eq(kiln_unsqueeze(choice, -1), kiln_arange(count));
    if (kiln_given(known)) known = kiln_unsqueeze(known, component_axis(mixture));
    kiln_tensor draws = kiln_draw_given(all, 1, mixture->children[0], known);
    return kiln_sum(kiln_where(kiln_trailing_axes(chosen, mixture->core_rank), draws, 0.0),
                    component_axis(mixture));
}

/* What is known, unless that is {0}, tells of the component too. */
static kiln_tensor draw_given(const kiln_tensor *arguments, const kiln_noise_address *at,
                              kiln_tensor known) {
    const kiln_dist *mixture = kiln_dist_holding(arguments);
    kiln_distribution mixing = kiln_is_logits(arguments, 0) ? kiln_categorical_logits(arguments[0])
                                                            : kiln_categorical(arguments[0]);
    if (kiln_given(known))
        mixing = kiln_categorical_logits(
            kiln_add(kiln_log_probs_in(arguments, 0),
                     of_components(arguments, density_of_present, known, 0)));
    kiln_tensor choice = kiln_draw(kiln_noise_axes(at, mixture->core_rank, 0), 0, mixing);
    kiln_tensor place = kiln_trailing_axes(choice, mixture->core_rank);
    if (mixture->child_axes)
        return kiln_where(kiln_isnan(place), NAN, draw_along_axis(mixture, at, choice, known));
    kiln_tensor value = kiln_scalar(NAN);
    for (int k = 0; k < mixture->child_count; k++)
        value = kiln_where(kiln_eq(place, k),
                           kiln_draw_given(at, k + 1, mixture->children[k], known), value);
    return value;
}

static kiln_tensor draw(const kiln_tensor *arguments, const kiln_noise_address *at) {
    return draw_given(arguments, at, (kiln_tensor){0});
}

#define MIXTURE(weights)                                                                           \
    {                                                                                              \
        .name = "Mixture", .arguments = {weights}, .log_prob = log_prob, .draw = draw,             \
        .mean = mean, .variance = variance, .log_cdf = log_cdf, .log_survival = log_survival,      \
        .icdf = kiln_searched_icdf                                                                 \
    }
static const kiln_family by_probs = MIXTURE(KILN_PROBS), by_logits = MIXTURE(KILN_LOGITS);

/* ---- Making ---- */

static kiln_constraint support_along_axis(const kiln_dist *components, int64_t count) {
    int axis = -1 - components->event_rank;
    if (components->shape.rank + axis < 0 ||
        components->shape.sizes[components->shape.rank + axis] != count)
        kiln_fail("kiln_mixture has %" PRId64 " weights, but the components have shape %s and "
                  "event rank %d; they must lie along the last batch axis",
                  count, kiln_shape_format(components->shape).chars, components->event_rank);
    kiln_constraint support = components->support;
    if (kiln_given(support.low) && kiln_rank(support.low) >= -axis)
        support.low = kiln_min(support.low, axis);
    if (kiln_given(support.high) && kiln_rank(support.high) >= -axis)
        support.high = kiln_max(support.high, axis);
    return support;
}

static kiln_constraint support_of_list(int count, const kiln_distribution *components,
                                       int64_t weights) {
    const kiln_dist *first = components[0].density;
    if (weights != count)
        kiln_fail("kiln_mixture has %" PRId64 " weights, but %d components", weights, count);
    kiln_constraint support = first->support;
    for (int k = 1; k < count && !kiln_failed(); k++) {
        const kiln_dist *next = components[k].density;
        bool numbers = !kiln_constraint_event_rank(support) && !next->support.type->event_rank;
        if (!kiln_shape_equal(kiln_event_shape(first), kiln_event_shape(next)))
            kiln_fail("kiln_mixture: the events of its components have shapes %s and %s",
                      kiln_shape_format(kiln_event_shape(first)).chars,
                      kiln_shape_format(kiln_event_shape(next)).chars);
        else if (kiln_is_discrete(components[0]) != kiln_is_discrete(components[k]) ||
                 first->has_atoms != next->has_atoms ||
                 (!numbers && support.type != next->support.type))
            kiln_fail("kiln_mixture cannot mix %s and %s, whose densities are on different kinds "
                      "of set; for a mass at 0, use kiln_zero_inflated",
                      first->family->name, next->family->name);
        kiln_constraint both = kiln_hull(support, next->support);
        support =
            numbers ? both : (kiln_constraint){support.type, both.low, both.high, support.size};
    }
    return support;
}

kiln_distribution kiln_mixture_of(kiln_distribution mixing, int count,
                                  const kiln_distribution *components) {
    const char *call = "kiln_mixture";
    const kiln_dist *choice = kiln_base_check(call, mixing, KILN_NEEDS_NUMBERS);
    if (choice && (strcmp(choice->family->name, "Categorical") != 0 || choice->argument_count != 1))
        kiln_fail("%s chooses a component by a Categorical, not by %s", call, choice->family->name);
    if (!choice || count < 1 || !components) {
        kiln_fail("%s needs at least one component", call);
        return (kiln_distribution){0};
    }
    for (int k = 0; k < count; k++)
        if (!kiln_base_check(call, components[k], 0)) return (kiln_distribution){0};

    const kiln_dist *first = components[0].density;
    bool scores_parts = first->event_rank > first->core_rank || first->log_prob_of_part;
    int64_t weights = kiln_size(choice->arguments[0], -1);
    return kiln_distribution_build(
        (kiln_dist_spec){.family = kiln_is_logits(choice->arguments, 0) ? &by_logits : &by_probs,
                         .arguments = choice->arguments,
                         .support = count == 1 ? support_along_axis(first, weights)
                                               : support_of_list(count, components, weights),
                         .core = kiln_event_shape(first),
                         .children = components,
                         .child_count = count,
                         .child_axes = count == 1,
                         .log_prob_of_part = scores_parts ? log_prob_of_part : NULL,
                         .draw_given = scores_parts ? draw_given : NULL});
}
