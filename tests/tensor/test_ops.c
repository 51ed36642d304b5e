/* Every op of the table: its reference value against a known one, its gradient against finite
 * differences, and both on each compiled backend against the reference. */
#include "tensor/backends/compiled.h"
#include "tensor/choices.h"
#include "tensor/scan.h"
#include "tensor/special.h"
#include "tensor/toolchain/cuda_compiler.h"
#include "tests/tensor/expectations.h"

#include <kiln/linear_algebra.h>

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_randist.h>

/* ---- Ops on reals, which kiln_elementwise can build from their row alone ---- */

typedef enum slope { DIFFERENCES = 1, WITHIN_UNIT, FROM_ONE, STOPPED, UNKNOWN } slope;

/* The value, from mpmath, is at the operands 0.75, 1.5 and 2.5. */
static const struct {
    slope slope;
    double value;
} rows[KILN_OP_COUNT] = {
    [KILN_OP_NEG] = {DIFFERENCES, -0.75},
    [KILN_OP_ABS] = {DIFFERENCES, 0.75},
    [KILN_OP_SQUARE] = {DIFFERENCES, 0.5625},
    [KILN_OP_RECIPROCAL] = {DIFFERENCES, 1.333333333333333},
    [KILN_OP_SQRT] = {DIFFERENCES, 0.8660254037844386},
    [KILN_OP_EXP] = {DIFFERENCES, 2.117000016612675},
    [KILN_OP_EXPM1] = {DIFFERENCES, 1.117000016612675},
    [KILN_OP_LOG] = {DIFFERENCES, -0.2876820724517809},
    [KILN_OP_LOG1P] = {DIFFERENCES, 0.5596157879354227},
    [KILN_OP_SIGMOID] = {DIFFERENCES, 0.679178699175393},
    [KILN_OP_SOFTPLUS] = {DIFFERENCES, 1.1368710061149},
    [KILN_OP_TANH] = {DIFFERENCES, 0.6351489523872873},
    [KILN_OP_SIN] = {DIFFERENCES, 0.6816387600233341},
    [KILN_OP_COS] = {DIFFERENCES, 0.7316888688738209},
    [KILN_OP_ERF] = {DIFFERENCES, 0.7111556336535151},
    [KILN_OP_FLOOR] = {DIFFERENCES, 0},
    [KILN_OP_LGAMMA] = {DIFFERENCES, 0.2032809514312954},
    [KILN_OP_DIGAMMA] = {DIFFERENCES, -1.085860879786472},
    [KILN_OP_TRIGAMMA] = {UNKNOWN, 2.541879647671606},
    [KILN_OP_POISON] = {DIFFERENCES, 0},
    [KILN_OP_ADD] = {DIFFERENCES, 2.25},
    [KILN_OP_SUB] = {DIFFERENCES, -0.75},
    [KILN_OP_MUL] = {DIFFERENCES, 1.125},
    [KILN_OP_DIV] = {DIFFERENCES, 0.5},
    [KILN_OP_POW] = {DIFFERENCES, 0.649519052838329},
    [KILN_OP_MINIMUM] = {DIFFERENCES, 0.75},
    [KILN_OP_MAXIMUM] = {DIFFERENCES, 1.5},
    [KILN_OP_LOG_GAMMA_SLOPE] = {UNKNOWN, 0.5895843515356092},
    [KILN_OP_TAN] = {DIFFERENCES, 0.9315964599440725},
    [KILN_OP_ASIN] = {WITHIN_UNIT, 0.848062078981481},
    [KILN_OP_ACOS] = {WITHIN_UNIT, 0.7227342478134156},
    [KILN_OP_ATAN2] = {DIFFERENCES, 0.4636476090008061},
    [KILN_OP_SINH] = {DIFFERENCES, 0.82231673193583},
    [KILN_OP_COSH] = {DIFFERENCES, 1.294683284676845},
    [KILN_OP_ASINH] = {DIFFERENCES, 0.6931471805599453},
    [KILN_OP_ACOSH] = {FROM_ONE, NAN},
    [KILN_OP_ATANH] = {WITHIN_UNIT, 0.9729550745276567},
    [KILN_OP_ERFC] = {DIFFERENCES, 0.2888443663464849},
    [KILN_OP_ERFCX] = {DIFFERENCES, 0.5069376502931448},
    [KILN_OP_ERFINV] = {WITHIN_UNIT, 0.8134198475976185},
    [KILN_OP_NORMAL_LOG_CDF] = {DIFFERENCES, -0.2569942668383652},
    [KILN_OP_NORMAL_ICDF] = {WITHIN_UNIT, 0.6744897501960817},
    [KILN_OP_I0E] = {DIFFERENCES, 0.5411652192034953},
    [KILN_OP_I1E] = {DIFFERENCES, 0.189887793304855},
    [KILN_OP_GAMMA_LOGIT] = {DIFFERENCES, 5.099909846861937},
    [KILN_OP_GAMMA_QUANTILE] = {DIFFERENCES, 0.2707589406052142},
    [KILN_OP_BETA_LOGIT] = {DIFFERENCES, 4.204901530401098},
    [KILN_OP_BETA_LOGIT_SLOPE] = {UNKNOWN, -1.635548181271128},
    [KILN_OP_BETA_QUANTILE] = {DIFFERENCES, 1.249550042817668},
    [KILN_OP_KEEP_POSITIVE] = {DIFFERENCES, 0.75},
    [KILN_OP_KEEP_BELOW_ONE] = {WITHIN_UNIT, 0.75},
    [KILN_OP_EQ] = {DIFFERENCES, 0},
    [KILN_OP_LT] = {DIFFERENCES, 1},
    [KILN_OP_LE] = {DIFFERENCES, 1},
    [KILN_OP_ISNAN] = {DIFFERENCES, 0},
    [KILN_OP_AND] = {DIFFERENCES, 1},
    [KILN_OP_OR] = {DIFFERENCES, 1},
    [KILN_OP_NOT] = {DIFFERENCES, 0},
    [KILN_OP_WHERE] = {DIFFERENCES, 1.5},
    [KILN_OP_DETACH] = {STOPPED, 0.75},
    [KILN_OP_HOLD] = {DIFFERENCES, 0.75},
};

/* clang-format off */
static const double edges[] = {NAN, INFINITY, -INFINITY, 0, 1, -1, 2, 0.75, -0.375, -2.5, 1.5,
                               0x1p-10, 30, -30.25, 100};
/* clang-format on */
enum { EDGES = sizeof edges / sizeof *edges, PAIRS = EDGES * EDGES };

static void reference_values_are_the_known_ones(void **state) {
    (void)state;
    open_graph();
    kiln_tensor in[] = {varying(kiln_scalar(0.75)), varying(kiln_scalar(1.5)), kiln_scalar(2.5)};
    for (kiln_op op = 0; op < KILN_OP_COUNT; op++)
        if (rows[op].slope)
            expect_values(kiln_ops[op].name, kiln_elementwise(op, in), 1, &rows[op].value);
    kiln_tensor i = kiln_add(kiln_arange(4), kiln_step(), 5);
    expect(kiln_floor_div(i, kiln_integer(3)), 1, 2, 2, 2);
    expect(kiln_mod(i, kiln_integer(3)), 2, 0, 1, 2);
    check_expectations(&kiln_test_reference);
}

/* The slope of a draw is defined only where a draw can be, so it is met through one. */
static bool takes_edges(kiln_op op) { return rows[op].slope && op != KILN_OP_LOG_GAMMA_SLOPE; }

static void add_elementwise(kiln_tensor a, kiln_tensor b) {
    for (kiln_op op = 0; op < KILN_OP_COUNT; op++)
        if (takes_edges(op))
            expect_as_reference(kiln_ops[op].name, KILN_ELEMENTWISE(op, a, b, kiln_scalar(2.5)));
}

static void add_reductions(kiln_tensor t, int axis) {
    expect_as_reference("sum", kiln_sum(t, axis));
    expect_as_reference("mean", kiln_mean(t, axis));
    expect_as_reference("max", kiln_max(t, axis));
    expect_as_reference("logsumexp", kiln_logsumexp(t, axis));
}

/* An odd count of elements leaves part of a vector and of a warp unused. */
static void edges_match_the_reference(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    double first[PAIRS], second[PAIRS];
    for (int i = 0; i < PAIRS; i++) first[i] = edges[i / EDGES], second[i] = edges[i % EDGES];
    kiln_tensor a = varying(kiln_vector_of(PAIRS, first));
    kiln_tensor b = varying(kiln_vector_of(PAIRS, second));
    add_elementwise(a, b);
    expect_as_reference("logaddexp", kiln_logaddexp(a, b));
    kiln_tensor table = varying(kiln_reshape(a, EDGES, EDGES));
    add_reductions(table, 0);
    add_reductions(table, 1);
    kiln_tensor nothing = varying(kiln_full(1, 0));
    add_elementwise(nothing, varying(kiln_full(2, 0)));
    add_reductions(nothing, 0);
    check_expectations(on);
}

static int mismatches_at(kiln_program *program, const kiln_tensor *in, const double *x,
                         bool narrow) {
    for (int i = 0; i < 2; i++) assert_ok(kiln_program_write(program, in[i], &x[i]));
    assert_ok(kiln_program_run(program, 1, NULL, NULL));
    int wrong = 0, output = 0;
    for (kiln_op op = 0; op < KILN_OP_COUNT; op++) {
        if (!takes_edges(op)) continue;
        kiln_tensor t = expected.tensors[output++];
        double got, want = kiln_ops[op].value(x);
        assert_ok(kiln_program_read(program, t, &got));
        if (matches(got, want, kiln_kind_of(t), narrow)) continue;
        print_error("%s(%g, %g) is %.17g, not %.17g\n", kiln_ops[op].name, x[0], x[1], got, want);
        wrong++;
    }
    return wrong;
}

/* A single element has no axis, so it takes the scalar form of each op. */
static void single_edges_match_the_reference(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    kiln_tensor in[] = {varying(kiln_vector(1)), varying(kiln_vector(1))};
    add_elementwise(in[0], in[1]);
    int wrong = 0;
    for (int precision = 32; precision <= 64; precision += 32) {
        kiln_program_spec spec = spec_of_expectations(on->device, precision);
        kiln_program *program = kiln_program_create(&spec);
        assert_non_null(program);
        for (int i = 0; i < PAIRS; i++) {
            double x[] = {edges[i / EDGES], edges[i % EDGES], 2.5};
            wrong += mismatches_at(program, in, x, precision == 32);
        }
        kiln_program_destroy(program);
    }
    assert_int_equal(wrong, 0);
}

/* ---- Gradients ---- */

static bool differencing; /* once is enough, since the other backends are held to the reference */

static double loss_at(kiln_tensor loss, kiln_tensor x, double *values, int64_t i, double shift) {
    double kept = values[i], value, *into = &value;
    values[i] += shift;
    kiln_point point = {.bindings = &(kiln_binding){x, values}, .binding_count = 1};
    assert_ok(kiln_evaluate(1, &loss, &into, point));
    values[i] = kept;
    return value;
}

static void compare_with_differences(const char *label, kiln_tensor loss, kiln_tensor x) {
    const double h = 1e-5; /* truncation, h^2, and rounding, 1e-16 / h, are both far below 1e-7 */
    double *values = evaluated(x), *gradient = evaluated(kiln_grad(loss, x));
    for (int64_t i = 0; i < count_of(x); i += 1 + count_of(x) / 24) {
        double want = (loss_at(loss, x, values, i, h) - loss_at(loss, x, values, i, -h)) / (2 * h);
        if (!(fabs(gradient[i] - want) <= 1e-7 * fmax(1, fabs(want))))
            fail_msg("%s: gradient %d is %.12g, not %.12g", label, (int)i, gradient[i], want);
    }
}

/* Unequal weights tell the elements of the result apart. */
static kiln_tensor weighted(kiln_tensor y) {
    return kiln_total(kiln_mul(y, scattered(kiln_shape_of(y), 0.5, 1.5)));
}

static void add_gradients(const char *label, kiln_tensor y, int count, const kiln_tensor *points) {
    kiln_tensor loss = weighted(y);
    for (int i = 0; i < count; i++) {
        if (differencing) compare_with_differences(label, loss, points[i]);
        expect_as_reference(label, kiln_grad(loss, points[i]));
    }
}

#define GRADIENTS(y, ...) add_gradients(#y, y, KILN_LIST(kiln_tensor, __VA_ARGS__))
#define VALUE_AND_GRADIENTS(y, ...) (expect_as_reference(#y, y), GRADIENTS(y, __VA_ARGS__))

static kiln_tensor parameter(kiln_shape shape) { return varying(scattered(shape, -1, 1)); }

static void add_elementwise_gradients(void) {
    kiln_tensor in[] = {varying(kiln_vector(0.25, 0.75, 1.375, 2.5, 3.125)),
                        varying(kiln_vector(1.5, 0.5, 2.25, 0.125, 0.625)), kiln_scalar(2.5)};
    for (kiln_op op = 0; op < KILN_OP_COUNT; op++) {
        if (!rows[op].slope) continue;
        kiln_tensor first = rows[op].slope == WITHIN_UNIT ? kiln_mul(0.25, in[0])
                            : rows[op].slope == FROM_ONE  ? kiln_add(1, in[0])
                                                          : in[0];
        kiln_tensor y = KILN_ELEMENTWISE(op, first, in[1], in[2]);
        double g = rows[op].slope == STOPPED ? 0 : NAN;
        if (rows[op].slope < STOPPED)
            add_gradients(kiln_ops[op].name, y, kiln_ops[op].arity > 1 ? 2 : 1, in);
        else
            expect_values(kiln_ops[op].name, kiln_grad(weighted(y), in[0]), 5,
                          (double[]){g, g, g, g, g});
    }
    kiln_tensor a = in[0], b = in[1];
    GRADIENTS(kiln_abs(kiln_sub(b, 1)), b);
    GRADIENTS(kiln_beta_logit(a, b, kiln_sub(a, b)), a, b);
    GRADIENTS(kiln_beta_logit_quantile(a, b, kiln_sub(a, b)), a, b);
    GRADIENTS(kiln_where(kiln_lt(a, b), kiln_square(a), kiln_mul(a, b)), a, b);
    GRADIENTS(kiln_logaddexp(a, b), a, b);
    GRADIENTS(kiln_exp(kiln_cast(a, KILN_WIDE)), a);
}

/* These ops have operands that must agree, or are right only in part of their range. */
static const kiln_op saddle_ops[] = {
    KILN_OP_STIRLING,         KILN_OP_STIRLING_SLOPE,     KILN_OP_LOG_RATIO, KILN_OP_DEVIANCE,
    KILN_OP_POISSON_DEVIANCE, KILN_OP_DISPERSED_DEVIANCE, KILN_OP_SLOPED};

static void expect_formula(const char *label, kiln_tensor t, kiln_tensor formula) {
    expect_values(label, t, count_of(t), evaluated(formula));
}

static kiln_tensor deviance_formula(kiln_tensor count, kiln_tensor mean) {
    return kiln_sub(kiln_sub(mean, count), kiln_mul(count, kiln_log(kiln_div(mean, count))));
}

static void add_saddle_parts(void) {
    kiln_tensor a = varying(kiln_vector(0.25, 1.125, 2.5, 130, 150));
    kiln_tensor m = varying(kiln_vector(2, 1.25, 0.5, 140, 30)), excess = kiln_sub(m, a);
    kiln_tensor log_ratio = kiln_log_ratio(kiln_div(m, a), kiln_div(excess, a));
    expect_formula("stirling", kiln_stirling(a),
                   kiln_add(kiln_sub(kiln_lgamma(a), kiln_mul(a, kiln_log(a))), a));
    expect_formula("its slope", kiln_stirling_slope(a), kiln_sub(kiln_digamma(a), kiln_log(a)));
    expect_formula("log_ratio", log_ratio, kiln_log(kiln_div(m, a)));
    expect_formula("deviance", kiln_deviance(a, excess, log_ratio), deviance_formula(a, m));
    kiln_tensor large = kiln_ge(a, KILN_LARGE_COUNT),
                share = kiln_div(kiln_add(a, 3), kiln_add(m, 3));
    expect_formula("of a Poisson", kiln_poisson_deviance(a, kiln_log(m)),
                   kiln_mul(large, deviance_formula(a, m)));
    kiln_tensor both = kiln_add(deviance_formula(a, kiln_mul(share, m)),
                                deviance_formula(kiln_scalar(3), kiln_mul(share, 3)));
    expect_formula("dispersed", kiln_dispersed_deviance(a, m, kiln_scalar(3)),
                   kiln_mul(large, both));
    GRADIENTS(kiln_stirling(a), a);
    GRADIENTS(kiln_stirling_slope(a), a);
    GRADIENTS(log_ratio, a, m);
    GRADIENTS(kiln_mul(0.01, kiln_deviance(a, excess, log_ratio)), a, m);
}

static void add_gradients_across_axes(void) {
    kiln_tensor t = parameter(SHAPE(5, 3)), u = parameter(SHAPE(3, 2)), v = parameter(SHAPE(3));
    GRADIENTS(kiln_mul(t, v), t, v);
    GRADIENTS(kiln_square(kiln_sum(t, 0)), t);
    GRADIENTS(kiln_square(kiln_mean(t, 1)), t);
    GRADIENTS(kiln_max(t, 0), t);
    GRADIENTS(kiln_min(t, 1), t);
    GRADIENTS(kiln_logsumexp(t, 1), t);
    GRADIENTS(kiln_matmul(t, u), t, u);
    GRADIENTS(kiln_matmul(t, v), t, v);
    GRADIENTS(kiln_take(t, kiln_vector(2, 0, 2, 2), 1), t);
    GRADIENTS(kiln_slice(t, 1, 4, 0), t);
    GRADIENTS(kiln_concatenate(kiln_exp(t), kiln_transpose(u, 0, 1), 0), t, u);
    GRADIENTS(kiln_reshape(kiln_sin(t), 3, 5), t);

    kiln_tensor x = parameter(SHAPE(67, 41)), w = parameter(SHAPE(41, 35));
    VALUE_AND_GRADIENTS(kiln_tanh(kiln_div(kiln_matmul(x, w), 8)), x, w);
}

/* A sorted column, a second column, and keys that change at each step: one scatter of each kind. */
static void add_gradients_of_group_effects(void) {
    enum { ROWS = 701, BATCH = 301 };
    int rows_plate = kiln_graph_plate("rows", ROWS, ROWS);
    int batch_plate = kiln_graph_plate("batched", ROWS, BATCH);
    kiln_tensor a = parameter(SHAPE(40)), b = parameter(SHAPE(53));
    kiln_tensor eta =
        kiln_add(kiln_at(a, group_ids(ROWS, 40, 7)), kiln_at(b, group_ids(ROWS, 53, 5)));
    GRADIENTS(kiln_label(kiln_softplus(eta), 0, rows_plate), a, b);
    kiln_tensor ids = kiln_at(group_ids(ROWS, 53, 11), kiln_plate_rows(batch_plate));
    VALUE_AND_GRADIENTS(kiln_mul(kiln_exp(kiln_at(b, ids)), kiln_plate_weights(batch_plate)), b);
}

static void add_ordered_gradients(void) {
    kiln_tensor t = parameter(SHAPE(40)), b = parameter(SHAPE(2));
    kiln_tensor a = varying(kiln_reshape(kiln_vector(4, 1, 1, 3), 2, 2));
    GRADIENTS(kiln_solve_triangular(kiln_cholesky(a), b), a, b);
    kiln_scan *scan = kiln_scan_begin(40);
    kiln_tensor carry = kiln_scan_carry(scan, b), inside = kiln_sin(carry);
    kiln_scan_next(scan, carry, kiln_add(inside, kiln_at(t, kiln_scan_step(scan))));
    kiln_scan_end(scan);
    GRADIENTS(kiln_add(kiln_scan_history(scan, inside), kiln_scan_final(scan, carry)), t, b);
}

static void add_gradients_through_choices(void) {
    kiln_tensor t = parameter(SHAPE(5, 3)), choice = kiln_choice("z", 3);
    GRADIENTS(kiln_choice_logsumexp(kiln_pick(t, choice), choice), t);
    kiln_tensor effects = parameter(SHAPE(3)),
                rows = kiln_sin(kiln_at(effects, group_ids(7, 3, 2)));
    kiln_dependence reach;
    kiln_find_dependence(effects, (kiln_tensor_list){0}, (kiln_tensor_list){1, &rows}, &reach);
    GRADIENTS(kiln_dependence_collect(rows, &reach, SHAPE(3)), effects);
}

static kiln_tensor noise(kiln_noise_kind kind, kiln_tensor parameter) {
    kiln_noise_address at = {.stream = kind, .shape = SHAPE(5), .plates = {KILN_NO_PLATE}};
    return kiln_noise(kind, &at, parameter);
}

static kiln_tensor concentrations(void) { return varying(kiln_vector(0.25, 1, 2.5, 12, 80)); }

static void add_draws(void) {
    kiln_tensor scale = parameter(SHAPE(5)), a = concentrations();
    kiln_tensor z = kiln_mul(scale, noise(KILN_NOISE_NORMAL, scale));
    VALUE_AND_GRADIENTS(kiln_particles(kiln_tanh(z), 3), scale);
    expect_as_reference("uniform", noise(KILN_NOISE_UNIFORM, a));
    expect_as_reference("poisson", noise(KILN_NOISE_POISSON, a));
    expect_as_reference("von_mises", noise(KILN_NOISE_VON_MISES, a));
    kiln_noise_address at = {.shape = SHAPE(5), .plates = {KILN_NO_PLATE}};
    expect_as_reference("binomial", kiln_binomial_noise(&at, kiln_floor(a), kiln_scalar(0.25)));
    kiln_tensor y = noise(KILN_NOISE_LOG_GAMMA, a);
    expect_as_reference("log_gamma", y);
    expect_as_reference("log_gamma's gradient", kiln_grad(kiln_total(y), a));
}

static void add_all_gradients(bool with_differences) {
    open_graph();
    differencing = with_differences;
    add_elementwise_gradients();
    add_saddle_parts();
    add_gradients_across_axes();
    add_gradients_of_group_effects();
    add_ordered_gradients();
    add_gradients_through_choices();
    add_draws();
}

static void gradients_are_right(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    add_all_gradients(on->device.backend == KILN_REFERENCE);
    check_expectations(on);
}

/* A rejection sampler is not smooth in its parameter. The path is that of a fixed quantile. */
static void a_gamma_draw_moves_with_its_quantile(void **state) {
    (void)state;
    open_graph();
    kiln_tensor concentration = concentrations(), y = noise(KILN_NOISE_LOG_GAMMA, concentration);
    double *a = evaluated(concentration), *logs = evaluated(y);
    double *gradient = evaluated(kiln_grad(kiln_total(y), concentration));
    for (int i = 0; i < 5; i++) {
        double x = exp(logs[i]), h = 1e-5 * a[i];
        double rise = gsl_cdf_gamma_P(x, a[i] + h, 1) - gsl_cdf_gamma_P(x, a[i] - h, 1);
        assert_close(gradient[i], -rise / (2 * h) / (x * gsl_ran_gamma_pdf(x, a[i], 1)), 0, 1e-6);
    }
}

/* ---- No op is left out ---- */

typedef struct survey {
    kiln_step_graph step;
    bool met[KILN_OP_COUNT];
} survey;

/* A GPU's plan has every op that a CPU's has. */
static void survey_plan(void *context) {
    survey *s = context;
    kiln_program_spec spec = spec_of_expectations(kiln_test_cuda.device, 32);
    kiln_plan plan;
    kiln_step_lower(&s->step, &spec, KILN_TYPE_F32);
    kiln_plan_build(&plan, &s->step,
                    kiln_gpu_machine(KILN_USUAL_MULTIPROCESSORS, KILN_HOPPER, false), 0);
    kiln_term_list terms = kiln_step_terms(&s->step);
    for (int i = 0; i < terms.count; i++) s->met[terms.items[i]->op] = true;
}

static void every_op_has_a_case(void **state) {
    (void)state;
    /* These three need updates or workers, and test_programs.c has their cases. The libraries' need
     * large matrices, and test_products.c and test_ordered.c have theirs. */
    survey s = {.met = {[KILN_OP_NEXT] = true, [KILN_OP_PUT] = true, [KILN_OP_ALL_REDUCE] = true}};
    for (kiln_op op = KILN_OP_CONTRACT; op <= KILN_OP_SUBSTITUTE; op++) s.met[op] = true;
    s.met[KILN_OP_UNUSED] = true;
    s.met[KILN_OP_PREFIX] = true; /* see test_prefixes.c */
    s.met[KILN_OP_FIRST] = true;  /* see test_sparse_updates.c */
    add_all_gradients(false);
    const kiln_graph *graph = kiln_graph_current();
    for (uint32_t id = 0; id < graph->node_count; id++) s.met[graph->nodes[id]->op] = true;
    assert_ok(kiln_step_guard(&s.step, survey_plan, &s));
    kiln_arena_free(&s.step.terms.arena);
    for (kiln_op op = 0; op < KILN_OP_COUNT; op++) {
        assert_non_null(kiln_ops[op].name);
        bool needs_row = kiln_ops[op].typing == KILN_TYPING_REAL;
        for (size_t i = 0; i < sizeof saddle_ops / sizeof *saddle_ops; i++)
            needs_row &= op != saddle_ops[i];
        if (!s.met[op] || (needs_row && !rows[op].slope))
            fail_msg("the op %s has no case", kiln_ops[op].name);
    }
}

/* So that a machine with no GPU still meets each op's spelling in CUDA. */
static void every_op_compiles_with_nvrtc(void **state) {
    (void)state;
    if (!kiln_cuda_compiler_found()) skip();
    add_all_gradients(false);
    add_elementwise(parameter(SHAPE(5)), parameter(SHAPE(5)));
    kiln_program_spec spec = spec_of_expectations(kiln_test_cuda.device, 32);
    kiln_text source = {0};
    kiln_blob cubin = {0};
    assert_ok(kiln_program_plan(&spec, NULL, NULL, &source));
    assert_ok(kiln_cuda_compile(kiln_text_string(&source), 90, &cubin));
    kiln_blob_free(&cubin);
    kiln_text_free(&source);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_has_a_case),
        cmocka_unit_test(every_op_compiles_with_nvrtc),
        cmocka_unit_test(reference_values_are_the_known_ones),
        cmocka_unit_test(a_gamma_draw_moves_with_its_quantile),
        KILN_TEST_ON_COMPILED_DEVICES(edges_match_the_reference),
        KILN_TEST_ON_COMPILED_DEVICES(single_edges_match_the_reference),
        KILN_TEST_ON_EACH_DEVICE(gradients_are_right),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
