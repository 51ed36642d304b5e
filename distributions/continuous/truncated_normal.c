/* The normal distribution between two bounds, either of which may be infinite. Densities and
 * masses are relative to the density at the interval's nearest point to loc, its anchor, so that an
 * interval far out in a tail loses nothing. */
#include "distributions/common/formulas.h"

static kiln_constraint support_of(const kiln_tensor *arguments) {
    return kiln_between(arguments[2], arguments[3]);
}

static kiln_tensor is_ordered(const kiln_tensor *arguments) {
    return kiln_lt(arguments[2], arguments[3]);
}

typedef struct slice {
    kiln_tensor loc, scale, low, high; /* the bounds are finite */
    kiln_tensor anchor;
} slice;

/* No mass lies 40 scales beyond the anchor, so that point stands in for an infinite bound. */
static slice slice_of(const kiln_tensor *arguments, kiln_tensor low, kiln_tensor high) {
    slice s = {arguments[0], arguments[1],
               .anchor = kiln_detach(kiln_clamp(arguments[0], low, high))};
    kiln_tensor reach = kiln_detach(kiln_mul(40, s.scale));
    s.low = kiln_where(kiln_eq(low, -INFINITY), kiln_sub(s.anchor, reach), low);
    s.high = kiln_where(kiln_eq(high, INFINITY), kiln_add(s.anchor, reach), high);
    return s;
}

static slice whole(const kiln_tensor *arguments) {
    return slice_of(arguments, arguments[2], arguments[3]);
}

static slice wide_whole(const kiln_tensor *arguments) {
    kiln_tensor wide[4];
    for (int i = 0; i < 4; i++) wide[i] = kiln_wide(arguments[i]);
    return whole(wide);
}

static kiln_tensor z_of(slice s, kiln_tensor x) { return kiln_div(kiln_sub(x, s.loc), s.scale); }

/* The log of the relative density at that distance from the anchor. */
static kiln_tensor fall_by(slice s, kiln_tensor distance) {
    kiln_tensor d = kiln_div(distance, s.scale);
    return kiln_neg(kiln_mul(d, kiln_add(kiln_mul(0.5, d), z_of(s, s.anchor))));
}

static kiln_tensor fall_at(slice s, kiln_tensor x) { return fall_by(s, kiln_sub(x, s.anchor)); }
static kiln_tensor half_width(slice s) {
    return kiln_div(kiln_mul(0.5, kiln_sub(s.high, s.low)), s.scale);
}
static kiln_tensor middle(slice s) { return kiln_add(z_of(s, s.low), half_width(s)); }

/* About how much the log density changes from the middle to an end. */
static kiln_tensor unevenness(slice s) {
    return kiln_mul(half_width(s), kiln_maximum(kiln_abs(middle(s)), 1));
}

/* Taylor's series about the middle, whose coefficients are Hermite polynomials. */
static kiln_tensor narrow_log_mass(slice s) {
    kiln_tensor h = half_width(s), tilt = kiln_mul(middle(s), h);
    kiln_tensor before = kiln_scalar(1), hermite = tilt, rest = kiln_scalar(0);
    double factorial = 2;
    for (int n = 2; n <= 8; n++) {
        kiln_tensor next =
            kiln_sub(kiln_mul(tilt, hermite), kiln_mul(n - 1, kiln_square(h), before));
        before = hermite;
        hermite = next;
        factorial *= n + 1;
        if (n % 2 == 0) rest = kiln_add(rest, kiln_div(hermite, factorial));
    }
    kiln_tensor distance =
        kiln_add(kiln_sub(s.low, s.anchor), kiln_mul(0.5, kiln_sub(s.high, s.low)));
    return kiln_add(kiln_log(kiln_mul(2, h)), fall_by(s, distance), kiln_log1p(rest));
}

/* The log of the integral of the relative density, in units of the scale. */
static kiln_tensor log_mass(slice s) {
    kiln_tensor a = kiln_mul(M_SQRT1_2, z_of(s, s.low)), b = kiln_mul(M_SQRT1_2, z_of(s, s.high));
    kiln_tensor left = kiln_lt(b, 0), central = kiln_and(kiln_le(a, 0), kiln_not(left)),
                side = kiln_where(left, -1.0, 1.0);
    kiln_tensor in_tail =
        kiln_sub(kiln_mul(kiln_exp(fall_at(s, s.low)), kiln_erfcx(kiln_mul(side, a))),
                 kiln_mul(kiln_exp(fall_at(s, s.high)), kiln_erfcx(kiln_mul(side, b))));
    kiln_tensor in_centre = kiln_mul(kiln_sub(kiln_erf(b), kiln_erf(a)),
                                     kiln_exp(kiln_mul(0.5, kiln_square(z_of(s, s.anchor)))));
    kiln_tensor broad = kiln_add(kiln_log(kiln_where(central, in_centre, kiln_mul(side, in_tail))),
                                 KILN_LOG_SQRT_2PI - M_LN2);
    return kiln_where(kiln_lt(unevenness(s), 0.125), narrow_log_mass(s), broad);
}

static kiln_tensor log_prob(const kiln_tensor *arguments, kiln_tensor value) {
    slice s = whole(arguments);
    return kiln_sub(fall_at(s, value), kiln_add(log_mass(s), kiln_log(s.scale)));
}

static kiln_tensor log_share(const kiln_tensor *arguments, kiln_tensor low, kiln_tensor high) {
    slice all = whole(arguments), part = slice_of(arguments, low, high);
    return kiln_add(kiln_sub(log_mass(part), log_mass(all)), fall_at(all, part.anchor));
}

static kiln_tensor log_tail(const kiln_tensor *arguments, kiln_tensor value, bool upper) {
    kiln_tensor below = log_share(arguments, arguments[2], value),
                above = log_share(arguments, value, arguments[3]);
    kiln_tensor own = upper ? above : below, other = upper ? below : above;
    return kiln_where(kiln_lt(own, other), own, kiln_log1p(kiln_neg(kiln_exp(other))));
}

static kiln_tensor log_cdf(const kiln_tensor *arguments, kiln_tensor value) {
    return log_tail(arguments, value, false);
}

static kiln_tensor log_survival(const kiln_tensor *arguments, kiln_tensor value) {
    return log_tail(arguments, value, true);
}

static kiln_tensor height(slice s, kiln_tensor x) {
    return kiln_exp(kiln_sub(fall_at(s, x), log_mass(s)));
}
static kiln_tensor mean_z(slice s) { return kiln_sub(height(s, s.low), height(s, s.high)); }

/* Where the heights would cancel, the density is all but a straight line. */
static kiln_tensor is_flat(slice s) { return kiln_lt(unevenness(s), 2e-3); }
static kiln_tensor flat_variance(slice s) { return kiln_div(kiln_square(half_width(s)), 3); }

static kiln_tensor mean(const kiln_tensor *arguments) {
    slice s = wide_whole(arguments);
    kiln_tensor z =
        kiln_where(is_flat(s), kiln_mul(middle(s), kiln_sub(1, flat_variance(s))), mean_z(s));
    return kiln_from_z_score(arguments, z);
}

static kiln_tensor variance(const kiln_tensor *arguments) {
    slice s = wide_whole(arguments);
    kiln_tensor z = mean_z(s);
    kiln_tensor ends = kiln_sub(kiln_mul(kiln_sub(z_of(s, s.low), z), height(s, s.low)),
                                kiln_mul(kiln_sub(z_of(s, s.high), z), height(s, s.high)));
    return kiln_mul(kiln_square(s.scale),
                    kiln_where(is_flat(s), flat_variance(s), kiln_add(1, ends)));
}

/* Newton's steps extend the quantile function to where the probability underflows. */
static kiln_tensor normal_quantile_of_log(kiln_tensor log_p) {
    kiln_tensor twice = kiln_mul(-2, log_p),
                far = kiln_neg(kiln_sqrt(kiln_sub(twice, kiln_log(kiln_mul(2 * M_PI, twice)))));
    kiln_tensor z =
        kiln_where(kiln_lt(log_p, -600), far, kiln_minimum(kiln_normal_icdf(kiln_exp(log_p)), 9));
    for (int step = 0; step < 2; step++) {
        z = kiln_detach(z);
        kiln_tensor mills = kiln_div(kiln_erfcx(kiln_mul(-M_SQRT1_2, z)), M_2_SQRTPI * M_SQRT1_2);
        z = kiln_sub(z, kiln_mul(kiln_sub(kiln_normal_log_cdf(z), log_p), mills));
    }
    return z;
}

/* In float64, and mirrored if need be, so that the interval lies mostly in the lower tail. */
static kiln_tensor icdf(const kiln_tensor *arguments, kiln_tensor probability) {
    kiln_tensor low = arguments[2], high = arguments[3];
    slice s = wide_whole(arguments);
    kiln_tensor p = kiln_wide(probability), side = kiln_where(kiln_gt(middle(s), 0), -1.0, 1.0);
    kiln_tensor at_low =
        kiln_add(kiln_normal_log_cdf(kiln_mul(side, z_of(s, s.low))), kiln_log1p(kiln_neg(p)));
    kiln_tensor at_high =
        kiln_add(kiln_normal_log_cdf(kiln_mul(side, z_of(s, s.high))), kiln_log(p));
    kiln_tensor z = kiln_mul(side, normal_quantile_of_log(kiln_logaddexp(at_low, at_high)));
    kiln_tensor x =
        kiln_clamp(kiln_as_wide_as(probability, kiln_from_z_score(arguments, z)), low, high);
    return kiln_where(kiln_eq(probability, 0), low, kiln_where(kiln_eq(probability, 1), high, x));
}

static const kiln_family family = {
    .name = "TruncatedNormal",
    .arguments = {{"loc", KILN_RULE_FINITE, .self_checking = true},
                  {"scale", KILN_RULE_POSITIVE, .self_checking = true},
                  {"low", KILN_RULE_NUMBER, .self_checking = false},
                  {"high", KILN_RULE_NUMBER, .self_checking = false, .test = is_ordered,
                   .must_be = "greater than low"}},
    .reparameterized = true,
    .support_of = support_of,
    KILN_DENSITY_AND_MOMENTS,
    KILN_LOG_TAILS,
    .icdf = icdf,
};

kiln_distribution(kiln_truncated_normal)(kiln_tensor loc, kiln_tensor scale, kiln_tensor low,
                                         kiln_tensor high) {
    return KILN_DISTRIBUTION(&family, loc, scale, low, high);
}
