/* Quantiles of any distribution that has a distribution function, far into its tails. */
#include "distributions/combinators/base.h"
#include "tensor/scan.h"
#include "tensor/special.h"

/* The search runs over s, for the point sinh(s). 36 halvings leave it 1e-9 wide, from where one
 * Newton step finishes a continuous quantile; 48 tell apart counts up to 1e12. */
enum { HALVINGS = 36, COUNT_HALVINGS = 48, STEPS_FROM_ICDF = 4 };
static const double widest_free = 80, widest_count = 37, widest_log = 7.2; /* sinh(7.2) = 670 */

typedef struct goal {
    kiln_distribution of;
    kiln_tensor log_below, log_above;
    kiln_constraint within;
} goal;

/* The goal's smaller tail at x: how far its logarithm is past the goal, and that logarithm. */
typedef struct tail {
    kiln_tensor excess, logarithm;
} tail;

static tail tail_at(const goal *to, kiln_tensor x) {
    tail lower = {0}, upper = {0};
    if (kiln_given(to->log_below)) {
        lower.logarithm = kiln_log_cdf(to->of, x);
        lower.excess = kiln_sub(lower.logarithm, to->log_below);
        if (!kiln_given(to->log_above)) return lower;
    }
    upper.logarithm = kiln_log_survival(to->of, x);
    upper.excess = kiln_sub(to->log_above, upper.logarithm);
    if (!kiln_given(to->log_below)) return upper;
    kiln_tensor is_lower = kiln_lt(to->log_below, to->log_above);
    return (tail){kiln_where(is_lower, lower.excess, upper.excess),
                  kiln_where(is_lower, lower.logarithm, upper.logarithm)};
}

static kiln_tensor point_at(const goal *to, kiln_tensor s) {
    if (kiln_is_discrete(to->of)) return kiln_floor(kiln_sinh(s));
    return kiln_constrain(to->of.density->support, kiln_sinh(s));
}

static kiln_tensor bisect(const goal *to) {
    kiln_constraint support = to->of.density->support;
    bool bounded = kiln_given(support.low) || kiln_given(support.high);
    double reach = kiln_is_discrete(to->of) ? widest_count : bounded ? widest_log : widest_free;
    /* Below an upper bound alone, the bijection falls. */
    bool falls = !kiln_is_discrete(to->of) && bounded && !kiln_given(support.low);
    kiln_tensor top = kiln_cast(kiln_scalar(falls ? -reach : reach), KILN_WIDE);
    kiln_shape shape = kiln_shape_of(tail_at(to, point_at(to, top)).excess);

    kiln_scan *scan = kiln_scan_begin(kiln_is_discrete(to->of) ? COUNT_HALVINGS : HALVINGS);
    kiln_tensor reached = kiln_scan_carry(scan, kiln_expand(top, shape));
    kiln_tensor width = kiln_scan_carry(scan, top), middle = kiln_sub(reached, width);
    kiln_tensor past = kiln_ge(tail_at(to, point_at(to, middle)).excess, 0);
    kiln_scan_next(scan, reached, kiln_where(past, middle, reached));
    kiln_scan_next(scan, width, kiln_mul(0.5, width));
    kiln_scan_end(scan);
    return kiln_detach(point_at(to, kiln_scan_final(scan, reached)));
}

/* The log of a tail is close to a straight line, so this converges even from where the inverse
 * gave up. With x held fixed, the step's gradient is that of the implicit function. */
static kiln_tensor newton_step(const goal *to, kiln_tensor x) {
    x = kiln_detach(x);
    tail here = tail_at(to, x);
    kiln_tensor run = kiln_detach(kiln_exp(kiln_sub(here.logarithm, kiln_log_prob(to->of, x))));
    kiln_tensor next = kiln_sub(x, kiln_mul(here.excess, run));
    kiln_constraint support = to->of.density->support;
    kiln_tensor inside =
        kiln_and(kiln_gt(next, kiln_low_of(support)), kiln_lt(next, kiln_high_of(support)));
    return kiln_where(inside, next, x);
}

/* Where float64 cannot tell the probability from 0 or 1, the nearer bound is the better start. */
static kiln_tensor start_by_icdf(const goal *to) {
    kiln_tensor p = kiln_given(to->log_below)
                        ? kiln_exp(kiln_cast(to->log_below, KILN_WIDE))
                        : kiln_neg(kiln_expm1(kiln_cast(to->log_above, KILN_WIDE)));
    if (kiln_given(to->log_below) && kiln_given(to->log_above))
        p = kiln_where(kiln_lt(to->log_below, to->log_above), p,
                       kiln_neg(kiln_expm1(kiln_cast(to->log_above, KILN_WIDE))));
    kiln_tensor x = kiln_icdf(to->of, kiln_clamp(p, 1e-300, 1 - 0x1p-50));
    return kiln_clamp(x, kiln_low_of(to->within), kiln_high_of(to->within));
}

static bool has_closed_icdf(const kiln_dist *density) {
    if (!density->family->icdf || density->family->icdf == kiln_searched_icdf) return false;
    return density->child_count == 0 || has_closed_icdf(density->children[0].density);
}

kiln_tensor kiln_quantile(kiln_distribution of, kiln_tensor log_below, kiln_tensor log_above,
                          kiln_constraint within) {
    if (!kiln_dist_of(of)) return (kiln_tensor){0};
    const goal to = {of, log_below, log_above, within};
    /* Bisection would land on a point mass only nearly, and Newton's method would leave it. */
    if (of.density->has_atoms)
        kiln_fail("%s has point masses, so its quantiles cannot be searched for",
                  of.density->family->name);
    bool discrete = kiln_is_discrete(of), closed = !discrete && has_closed_icdf(of.density);
    kiln_tensor x = closed ? start_by_icdf(&to) : bisect(&to);
    for (int i = 0; i < (closed ? STEPS_FROM_ICDF : !discrete); i++) x = newton_step(&to, x);
    kiln_tensor wanted = kiln_given(log_below) ? log_below : log_above;
    return kiln_cast(kiln_where(kiln_isnan(wanted), NAN, x), KILN_REAL);
}

/* The slack lets a probability that is exactly a count's own give that count. */
static kiln_tensor search_at(kiln_distribution of, kiln_tensor probability) {
    if (!kiln_dist_of(of)) return (kiln_tensor){0};
    kiln_constraint support = of.density->support;
    kiln_tensor log_below = kiln_wide_log(probability), x;
    if (kiln_is_discrete(of))
        x = kiln_quantile(of, kiln_mul(log_below, 1 + 1e-12), (kiln_tensor){0}, support);
    else
        x = kiln_quantile(of, log_below, kiln_log1p(kiln_neg(kiln_wide(probability))), support);
    x = kiln_where(kiln_eq(probability, 0), kiln_low_of(support), x);
    return kiln_where(kiln_eq(probability, 1), kiln_high_of(support), x);
}

kiln_tensor kiln_searched_icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_dist single = *kiln_dist_holding(arguments);
    single.event_rank = single.core_rank;
    return search_at(kiln_distribution_keep(&single), probability);
}

kiln_tensor kiln_quantile_at(kiln_distribution of, kiln_tensor probability) {
    return of.density->family->icdf ? kiln_icdf(of, probability) : search_at(of, probability);
}
