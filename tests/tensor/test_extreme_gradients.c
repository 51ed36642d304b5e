/* Values and gradients at zeros of the data, at weights of zero and far into tails, against closed
 * forms and against finite differences of seeded random formulas in long double. */
#include "tests/tensor/expectations.h"

#include <kiln/kiln.h>

typedef kiln_tensor T;

static T number(double value) { return varying(kiln_scalar(value)); }
static T slope(T t, T variable) { return kiln_grad(kiln_total(t), variable); }

static void zeros_of_the_data_pass_no_gradient(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    T x = kiln_vector(0, 2, 3), k = number(1.5), h = number(0.7);
    double powers = pow(3, 0.7) + pow(4.5, 0.7);
    expect(slope(kiln_pow(kiln_mul(k, x), 0.7), k), 0.7 * powers / 1.5);
    T by_logs = kiln_exp(kiln_mul(h, kiln_log(kiln_mul(k, x))));
    expect(slope(by_logs, k), 0.7 * powers / 1.5);
    expect(slope(by_logs, h), pow(3, 0.7) * log(3) + pow(4.5, 0.7) * log(4.5));

    T u = kiln_pow(kiln_div(x, k), h);
    const T hill_curves[] = {kiln_div(u, kiln_add(1, u)),
                             kiln_div(1, kiln_add(1, kiln_pow(kiln_div(k, x), h))),
                             kiln_sigmoid(kiln_mul(h, kiln_sub(kiln_log(x), kiln_log(k))))};
    double in_k = 0, in_h = 0;
    for (int dose = 2; dose <= 3; dose++) {
        double share = 1 / (1 + pow(1.5 / dose, 0.7));
        in_k -= share * (1 - share) * 0.7 / 1.5;
        in_h += share * (1 - share) * log(dose / 1.5);
    }
    for (int i = 0; i < 3; i++) {
        expect(slope(hill_curves[i], k), in_k);
        expect(slope(hill_curves[i], h), in_h);
    }

    T places = varying(kiln_reshape(kiln_vector(0, 0, 3, 4), 2, 2));
    T steps = kiln_sub(kiln_unsqueeze(places, 0), kiln_unsqueeze(places, 1));
    expect(slope(kiln_sqrt(kiln_sum(kiln_square(steps), -1)), places), -1.2, -1.6, 1.2, 1.6);
    T weights = varying(kiln_vector(1, 3)), design = kiln_reshape(kiln_vector(0, 0, 1, 1), 2, 2);
    expect(slope(kiln_sqrt(kiln_matmul(design, weights)), weights), 0.25, 0.25);
    T doses = kiln_sub(kiln_vector(5, 9), kiln_min(kiln_vector(5, 9), 0));
    expect(slope(kiln_sqrt(kiln_mul(k, doses)), k), 1 / sqrt(1.5));
    T uptake = kiln_sub(1, kiln_exp(kiln_neg(kiln_mul(k, kiln_vector(0, 2)))));
    expect(slope(kiln_sqrt(uptake), k), exp(-3) / sqrt(-expm1(-3)));

    T times = kiln_mul(k, kiln_vector(1, 5));
    expect(slope(kiln_sqrt(kiln_sub(times, kiln_at(times, 0))), k), 1 / sqrt(1.5));

    T signs = kiln_vector(-1, 4), roots = kiln_sqrt(kiln_mul(k, signs)); /* the first is NaN */
    expect(slope(kiln_where(kiln_gt(kiln_mul(signs, kiln_full(1.0, 3, 1)), 0), roots, 0), k),
           3 / sqrt(1.5));
    expect(slope(kiln_take(roots, kiln_vector(1, 1), 0), k), 2 / sqrt(1.5));

    T zero = number(0); /* this slope truly is infinite */
    expect(slope(kiln_sqrt(zero), zero), INFINITY);
    check_expectations(on);
}

static void a_zero_is_found_anywhere_in_a_long_column(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    enum { LENGTH = 200000, PLACE = 6001 };
    open_graph();
    double *values = doubles(LENGTH);
    for (int i = 0; i < LENGTH; i++) values[i] = i == PLACE ? 0 : 4;
    T k = number(1), x = kiln_array("x", (kiln_source){values, KILN_F64, NULL}, SHAPE(LENGTH));
    expect(slope(kiln_sqrt(kiln_mul(k, x)), k), LENGTH - 1);
    check_expectations(on);
}

static double density(double x, double loc) { return exp(-0.5 * (x - loc) * (x - loc)); }

static void weights_of_zero_keep_their_gradients(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    T k = number(0), p = number(0.25), weights = kiln_stack(k, 0.5, 0.5, 0);
    kiln_distribution components = kiln_normal(kiln_vector(0, 1, 2), 1);
    double at_zero = 2 * density(0.4, 0) / (density(0.4, 1) + density(0.4, 2));
    expect(slope(kiln_log_prob(kiln_mixture(kiln_categorical(weights), components), 0.4), k),
           at_zero - 1);
    T each = kiln_log_prob(components, 0.4);
    expect(slope(kiln_logsumexp(kiln_add(kiln_log(weights), each), 0), k), at_zero);
    T by_row = kiln_take(kiln_log(weights), kiln_vector(2, 0, 1), 0);
    expect(slope(kiln_logsumexp(kiln_add(by_row, kiln_take(each, kiln_vector(2, 0, 1), 0)), 0), k),
           at_zero);

    T masked = kiln_mul(kiln_stack(p, kiln_sub(1, p), 0.5, 0), kiln_vector(0, 1, 1));
    expect(slope(kiln_logsumexp(kiln_add(kiln_log(masked), each), 0), p),
           -density(0.4, 1) / (0.75 * density(0.4, 1) + 0.5 * density(0.4, 2)));

    kiln_distribution counts = kiln_poisson(2);
    expect(slope(kiln_log_prob(kiln_zero_inflated(counts, k), kiln_vector(0, 3)), k), exp(2) - 2);
    T gates = kiln_mul(p, kiln_vector(0, 1));
    expect(slope(kiln_log_prob(kiln_zero_inflated(counts, gates), 0), p),
           (1 - exp(-2)) / (0.25 + 0.75 * exp(-2)));

    /* The states go 0, 1, 1, 2, so the chain stays twice and moves twice. */
    T stay = kiln_reshape(kiln_vector(1, 0, 0, 0, 1, 0, 0, 0, 1), 3, 3);
    T move = kiln_reshape(kiln_vector(0, 1, 0, 0, 0, 1, 0, 0, 1), 3, 3);
    T moves = kiln_add(kiln_mul(p, stay), kiln_mul(kiln_sub(1, p), move));
    kiln_distribution chain = kiln_discrete_hmm(kiln_log(kiln_vector(1, 0, 0)), kiln_log(moves),
                                                kiln_normal(kiln_vector(0, 2, 4), 0.25), 4);
    expect(slope(kiln_log_prob(chain, kiln_vector(0, 2, 2, 4)), p), 2 / 0.25 - 2 / 0.75);
    check_expectations(on);
}

static void enumerated(void *context) {
    (void)context;
    T k = kiln_sample("k", kiln_flat(kiln_real())), p = kiln_sample("p", kiln_flat(kiln_real()));
    KILN_PLATE("rows", 2) {
        T allowed = kiln_reshape(kiln_vector(1, 1, 0, 0, 1, 1), 2, 3);
        T weights = kiln_mul(kiln_stack(p, 1, 1, 0), allowed);
        kiln_observe("y", kiln_normal(kiln_sample("z", kiln_categorical(weights)), 1), 0.4);
        kiln_observe("w", kiln_normal(kiln_sample("on", kiln_bernoulli(k)), 1), 0.4);
    }
}

static void enumerated_sites_may_have_weights_of_zero(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    close_graph(NULL);
    kiln_data *at = kiln_data_create();
    assert_ok(kiln_data_add(at, "k", KILN_F64, &(double){0}));
    assert_ok(kiln_data_add(at, "p", KILN_F64, &(double){0.25}));
    double log_prob = 0, first = density(0.4, 0), second = density(0.4, 1);
    kiln_values *slopes = kiln_logp(&log_prob, .model = enumerated, .at = at, .device = on->name);
    assert_ok(slopes ? KILN_OK : KILN_FAILED);
    assert_close(kiln_values_find(slopes, "k")->elements[0], 2 * (second / first - 1), 1e-12, 0);
    assert_close(kiln_values_find(slopes, "p")->elements[0],
                 first / (0.25 * first + second) - 1 / 1.25, 1e-12, 0);
    kiln_values_destroy(slopes);
    kiln_data_destroy(at);
}

static double log_phi(double z) { return (double)logl(0.5L * erfcl(-z / sqrtl(2))); }
static double mills(double z) { return exp(-0.5 * z * z - log_phi(z)) / sqrt(2 * M_PI); }
static T failure(T p) { return kiln_log_prob(kiln_bernoulli(p), 0); }
static T success(T p) { return kiln_log_prob(kiln_bernoulli(p), 1); }

static void probabilities_are_not_rounded_before_their_logarithms(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    T z = number(9), far = number(-40), big = number(800), c = number(0.25);
    T erf = kiln_erf(kiln_mul(z, M_SQRT1_2));
    const T probits[] = {kiln_normal_cdf(z), kiln_mul(0.5, kiln_add(1, erf)),
                         kiln_cdf(kiln_normal(kiln_neg(z), 1), 0),
                         kiln_at(kiln_normal_cdf(kiln_mul(z, kiln_vector(2, 1))), 1)};
    for (int i = 0; i < 4; i++) {
        expect(failure(probits[i]), log_phi(-9));
        expect(slope(failure(probits[i]), z), -mills(-9));
    }
    expect(success(kiln_normal_cdf(far)), log_phi(-40));
    expect(success(kiln_add(0.5, kiln_mul(0.5, kiln_erf(kiln_mul(far, M_SQRT1_2))))), log_phi(-40));
    expect(kiln_log_prob(kiln_binomial(100, kiln_normal_cdf(z)), 99), log(100) + log_phi(-9));

    T odds = kiln_exp(big), inverse = kiln_exp(kiln_neg(big));
    const T logistics[] = {kiln_div(1, kiln_add(1, inverse)), kiln_div(odds, kiln_add(1, odds)),
                           kiln_mul(0.5, kiln_add(1, kiln_tanh(kiln_mul(0.5, big))))};
    for (int i = 0; i < 3; i++) {
        expect(failure(logistics[i]), -800);
        expect(slope(failure(logistics[i]), big), -1);
        expect(kiln_log(kiln_sub(1, logistics[i])), -800);
    }
    expect(failure(kiln_sub(1, kiln_exp(kiln_neg(kiln_exp(z))))), -exp(9));
    expect(success(kiln_sub(1, kiln_exp(kiln_neg(inverse)))), -800);
    T guessing = kiln_add(c, kiln_mul(kiln_sub(1, c), kiln_sigmoid(big)));
    expect(failure(guessing), log(0.75) - 800);
    expect(slope(failure(guessing), c), -1 / 0.75);
    T sure = kiln_sigmoid(kiln_neg(far));
    expect(failure(kiln_mul(kiln_vector(1, 0.5, 0), sure)), -40, -M_LN2, 0);
    expect(failure(kiln_mul(sure, kiln_sigmoid(kiln_sub(1, far)))), log1p(exp(-1)) - 40);

    T cuts = kiln_normal_cdf(kiln_sub(kiln_vector(0, 1), far));
    T classes = kiln_sub(kiln_concatenate(cuts, kiln_vector(1), 0),
                         kiln_concatenate(kiln_vector(0), cuts, 0));
    T ordinal = kiln_log_prob(kiln_categorical(classes), kiln_vector(0, 1, 2));
    expect(ordinal, 0, log_phi(-40), log_phi(-41));
    expect(kiln_div(slope(ordinal, far), 100), (mills(-40) + mills(-41)) / 100);
    expect(kiln_log(kiln_sub(kiln_sigmoid(kiln_add(big, 1)), kiln_sigmoid(big))),
           log1p(-exp(-1)) - 800);
    T decays = kiln_sub(kiln_exp(kiln_sub(-1, big)), inverse); /* negative, as is its divisor */
    expect(kiln_log(kiln_div(decays, far)), log1p(-exp(-1)) - 800 - log(40));
    expect(kiln_log(kiln_add(kiln_mul(c, inverse), kiln_exp(kiln_sub(-1, big)))),
           log(0.25 + exp(-1)) - 800);

    const kiln_distribution waits[] = {kiln_exponential(kiln_mul(c, 4)),
                                       kiln_gamma(1, kiln_mul(c, 4))};
    for (int i = 0; i < 2; i++)
        expect(kiln_log(kiln_sub(kiln_cdf(waits[i], 61), kiln_cdf(waits[i], 60))),
               log1p(-exp(-1)) - 60);
    T unexposed = kiln_expm1(kiln_neg(big));
    expect(kiln_log(kiln_sub(1, kiln_neg(unexposed))), -800);
    expect(kiln_log(kiln_sub(unexposed, kiln_expm1(kiln_sub(-1, big)))), log1p(-exp(-1)) - 800);
    expect(success(kiln_sub(1, kiln_pow(kiln_sub(1, kiln_sigmoid(far)), 5))), log(5) - 40);

    T logits = kiln_mul(big, kiln_reshape(kiln_vector(0, 1, 2, 1, 0, 0), 2, 3));
    T chosen = kiln_log_prob(kiln_categorical(kiln_softmax(logits, -1)), kiln_vector(0, 2));
    expect(chosen, -1600, -800);
    expect(slope(chosen, big), -3);
    kiln_distribution one_hot = kiln_one_hot_categorical(kiln_softmax(logits, -1));
    expect(kiln_log_prob(one_hot, kiln_vector(0, 1, 0)), -800, -800);
    T winner = kiln_at(kiln_softmax(kiln_mul(far, kiln_vector(0, 1, 1)), -1), 0);
    expect(failure(winner), M_LN2 - 40);
    expect(slope(failure(winner), far), 1);

    T rare = kiln_mul(c, kiln_sigmoid(kiln_mul(0.5, far))); /* a small one keeps its digits too */
    expect(kiln_mul(1e9, failure(rare)), 1e9 * log1p(-0.25 / (1 + exp(20))));
    check_expectations(on);
}

static void tanh_and_softplus_keep_their_tails(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    T x = varying(kiln_vector(-800, 0, 0.5, 25)), t = kiln_tanh(x);
    const T jacobians[] = {kiln_log(kiln_sub(1, kiln_square(t))),
                           kiln_log1p(kiln_neg(kiln_mul(t, t))),
                           kiln_log(kiln_sub(1, kiln_pow(t, 2)))};
    for (int i = 0; i < 3; i++) {
        expect(jacobians[i], log(4) - 1600, 0, -2 * log(cosh(0.5)), log(4) - 50);
        expect(slope(jacobians[i], x), 2, 0, -2 * tanh(0.5), -2);
    }
    T z = varying(kiln_vector(-800, -120, -30, 0)), rate = kiln_softplus(z);
    expect(kiln_log(rate), -800, -120, -30, log(M_LN2));
    expect(slope(kiln_log(rate), z), 1, 1, 1, 0.5 / M_LN2);
    T logits = kiln_sub(kiln_log(rate), M_LN2); /* of a mean that underflows */
    T none = kiln_log_prob(kiln_negative_binomial(2, logits), 0);
    expect(slope(none, z), 0, 0, -exp(-30), -1 / (2 + M_LN2));
    check_expectations(on);
}

static void counts_keep_their_slopes_where_their_means_underflow(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    T z = varying(kiln_vector(-800, -120, -120, 0, 0)), counts = kiln_vector(3, 200, 0, 0, 2);
    T soft = kiln_softplus(z), exposed = kiln_mul(kiln_vector(1, 2, 3, 4, 5), kiln_exp(z));
    expect(slope(kiln_log_prob(kiln_poisson(soft), counts), z), 3, 200, 0, -0.5, 1 / M_LN2 - 0.5);
    expect(slope(kiln_log_prob(kiln_poisson(exposed), counts), z), 3, 200, 0, -4, -3);
    expect(slope(kiln_log_prob(kiln_negative_binomial2(exposed, 4), counts), z), 3, 200, 0, -2,
           -4.0 / 3);
    check_expectations(on);
}

static void a_negative_binomial_may_have_a_mean_of_zero(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    T k = number(1), c = number(4), dose = kiln_vector(0, 2);
    const T means[] = {kiln_mul(k, dose), kiln_mul(kiln_exp(kiln_sub(k, 1)), dose),
                       kiln_exp(kiln_add(kiln_sub(k, 1), kiln_log(dose))),
                       kiln_sqrt(kiln_mul(kiln_square(k), kiln_square(dose)))};
    for (int i = 0; i < 4; i++) {
        const kiln_distribution counts[] = {
            kiln_negative_binomial2(means[i], c),
            kiln_negative_binomial(c, kiln_log(kiln_div(means[i], c)))};
        for (int j = 0; j < 2; j++) {
            T none = kiln_log_prob(counts[j], kiln_vector(0, 0));
            expect(none, 0, -4 * log(1.5));
            expect(slope(none, k), -4.0 / 3);
            expect(slope(none, c), 1.0 / 3 - log(1.5));
        }
    }
    check_expectations(on);
}

/* ---- Random formulas ---- */

enum { ROWS = 12, PARAMETERS = 2, POINTS = 1 + 2 * PARAMETERS };
static const long double nudge = 1e-6L;

/* A tensor, and its rows at the parameters' values and then either side of each. */
typedef struct formula {
    T tensor;
    long double at[POINTS][ROWS];
} formula;

typedef struct generator {
    uint64_t state;
    formula parameters[PARAMETERS];
} generator;

static int pick(generator *g, int count) {
    g->state = g->state * 6364136223846793005u + 1442695040888963407u;
    return (int)((g->state >> 33) % (uint64_t)count);
}

#define EACH_VALUE(f, expression)                                                                  \
    for (int p = 0; p < POINTS; p++)                                                               \
        for (int i = 0; i < ROWS; i++) (f).at[p][i] = (expression)
#define RETURN(t, expression)                                                                      \
    do {                                                                                           \
        formula made = {.tensor = (t)};                                                            \
        EACH_VALUE(made, expression);                                                              \
        return made;                                                                               \
    } while (0)
#define V(f) (f).at[p][i]

/* A column whose rows are 0, or 1 to `most` times the unit. */
static formula column(generator *g, double unit, int most) {
    double values[ROWS];
    for (int i = 0; i < ROWS; i++) values[i] = pick(g, 3) ? unit * (1 + pick(g, most)) : 0;
    RETURN(kiln_vector_of(ROWS, values), values[i]);
}

/* Never negative, and exactly 0 in some rows. */
static formula amount(generator *g, int depth) {
    formula k = g->parameters[pick(g, PARAMETERS)], h = g->parameters[pick(g, PARAMETERS)];
    if (!depth) {
        formula x = column(g, 0.25, 8);
        if (pick(g, 2)) RETURN(kiln_mul(k.tensor, x.tensor), V(k) * V(x));
        RETURN(kiln_div(x.tensor, k.tensor), V(x) / V(k));
    }
    formula a = amount(g, depth - 1), b = amount(g, pick(g, depth)), mask = column(g, 1, 1);
    T s = a.tensor, t = b.tensor;
    switch (pick(g, 10)) {
    case 0: RETURN(kiln_sqrt(s), sqrtl(V(a)));
    case 1: RETURN(kiln_pow(s, h.tensor), powl(V(a), V(h)));
    case 2: RETURN(kiln_exp(kiln_mul(h.tensor, kiln_log(s))), powl(V(a), V(h)));
    case 3: RETURN(kiln_div(1, kiln_add(1, kiln_div(k.tensor, s))), V(a) / (V(a) + V(k)));
    case 4: RETURN(kiln_add(s, t), V(a) + V(b));
    case 5: RETURN(kiln_sqrt(kiln_add(kiln_square(s), kiln_square(t))), hypotl(V(a), V(b)));
    case 6: RETURN(kiln_where(mask.tensor, s, t), V(mask) != 0 ? V(a) : V(b));
    case 7: RETURN(kiln_mul(mask.tensor, kiln_log1p(s)), V(mask) * log1pl(V(a)));
    case 8: RETURN(kiln_take(s, group_ids(ROWS, ROWS / 2, 5), 0), a.at[p][i * 5 % (ROWS / 2)]);
    default: RETURN(kiln_exp(kiln_neg(kiln_div(0.25, s))), expl(-0.25L / V(a)));
    }
}

static long double link_value(int kind, long double z) {
    return kind ? 0.5L * erfcl(-z / sqrtl(2)) : 1 / (1 + expl(-z));
}

static T link_of(int kind, T z) { return kind ? kiln_normal_cdf(z) : kiln_sigmoid(z); }

static formula log_density(generator *g) {
    formula a = amount(g, 1 + pick(g, 3)), b = amount(g, 1), k = g->parameters[0], z;
    formula reach = column(g, pick(g, 2) ? 6 : -6, 5);
    z.tensor = kiln_add(kiln_mul(k.tensor, reach.tensor), kiln_tanh(a.tensor));
    EACH_VALUE(z, V(k) * V(reach) + tanhl(V(a)));
    int kind = pick(g, 2);
    T p_of_z = link_of(kind, z.tensor);
    switch (pick(g, 6)) {
    case 0: return a;
    case 1:
        RETURN(kiln_logaddexp(kiln_sub(kiln_log(a.tensor), b.tensor), kiln_neg(k.tensor)),
               logl(V(a) * expl(-V(b)) + expl(-V(k))));
    case 2:
        RETURN(kiln_logsumexp(kiln_log(kiln_stack(a.tensor, b.tensor, k.tensor, -1)), -1),
               logl(V(a) + V(b) + V(k)));
    case 3:
        RETURN(kiln_add(success(p_of_z), failure(p_of_z)),
               logl(link_value(kind, V(z)) * link_value(kind, -V(z))));
    case 4: /* both links are symmetric, so the oracle stays in the lower tail */
        RETURN(kiln_log(kiln_sub(link_of(kind, kiln_add(z.tensor, 1)),
                                 link_of(kind, kiln_sub(z.tensor, 1)))),
               logl(link_value(kind, 1 - fabsl(V(z))) - link_value(kind, -1 - fabsl(V(z)))));
    default:
        RETURN(kiln_where(kiln_gt(a.tensor, 0), kiln_log(kiln_mul(a.tensor, p_of_z)), 0),
               V(a) > 0 ? logl(V(a) * link_value(kind, V(z))) : 0);
    }
}

typedef struct trial {
    T outputs[1 + PARAMETERS];
    double wanted[1 + PARAMETERS], sizes[1 + PARAMETERS];
} trial;

static trial random_trial(uint64_t seed) {
    generator g = {.state = kiln_hash_bytes(0, &seed, sizeof seed)};
    for (int k = 0; k < PARAMETERS; k++) {
        double value = 0.375 + pick(&g, 8) / 8.0;
        g.parameters[k].tensor = number(value);
        EACH_VALUE(g.parameters[k], value + (p == 1 + 2 * k ? nudge : p == 2 + 2 * k ? -nudge : 0));
    }
    formula f = log_density(&g);
    trial t = {.outputs = {kiln_total(f.tensor)}};
    for (int k = 0; k < PARAMETERS; k++) t.outputs[1 + k] = slope(f.tensor, g.parameters[k].tensor);
    for (int k = 0; k <= PARAMETERS; k++)
        for (int i = 0; i < ROWS; i++) {
            long double row = k ? (f.at[2 * k - 1][i] - f.at[2 * k][i]) / (2 * nudge) : f.at[0][i];
            t.wanted[k] += (double)row;
            t.sizes[k] += 1 + fabs((double)row);
        }
    return t;
}

static int count_wrong_trials(const kiln_test_device *on, int precision, int first) {
    enum { TRIALS = 24, EACH = 1 + PARAMETERS };
    open_graph();
    trial trials[TRIALS];
    for (int n = 0; n < TRIALS; n++) {
        trials[n] = random_trial((uint64_t)first * TRIALS + (uint64_t)n);
        for (int k = 0; k < EACH; k++) expected.tensors[expected.count++] = trials[n].outputs[k];
    }
    kiln_program_spec spec = spec_of_expectations(on->device, precision);
    kiln_program *program = kiln_program_create(&spec);
    assert_ok(program ? kiln_program_run(program, 1, NULL, NULL) : KILN_FAILED);
    int wrong = 0;
    for (int n = 0; n < TRIALS; n++)
        for (int k = 0; k < EACH; k++) {
            double got = NAN, tolerance = (precision == 32 ? 1e-4 : 1e-8) * trials[n].sizes[k];
            assert_ok(kiln_program_read(program, trials[n].outputs[k], &got));
            if (fabs(got - trials[n].wanted[k]) <= tolerance) continue;
            print_error("output %d of formula %d is %.12g, not %.12g\n", k, first * TRIALS + n, got,
                        trials[n].wanted[k]);
            wrong++;
        }
    kiln_program_destroy(program);
    return wrong;
}

static void random_formulas_match_finite_differences(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    bool interpreted = on->device.backend == KILN_REFERENCE;
    int wrong = 0;
    for (int batch = 0; batch < (interpreted ? 40 : 1); batch++)
        wrong += count_wrong_trials(on, interpreted ? 64 : 32, batch);
    assert_int_equal(wrong, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(zeros_of_the_data_pass_no_gradient),
        KILN_TEST_ON_EACH_DEVICE(a_zero_is_found_anywhere_in_a_long_column),
        KILN_TEST_ON_EACH_DEVICE(weights_of_zero_keep_their_gradients),
        KILN_TEST_ON_EACH_DEVICE(enumerated_sites_may_have_weights_of_zero),
        KILN_TEST_ON_EACH_DEVICE(probabilities_are_not_rounded_before_their_logarithms),
        KILN_TEST_ON_EACH_DEVICE(tanh_and_softplus_keep_their_tails),
        KILN_TEST_ON_EACH_DEVICE(counts_keep_their_slopes_where_their_means_underflow),
        KILN_TEST_ON_EACH_DEVICE(a_negative_binomial_may_have_a_mean_of_zero),
        KILN_TEST_ON_EACH_DEVICE(random_formulas_match_finite_differences),
    };
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
