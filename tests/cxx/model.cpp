// The public interface from C++: operators, keywords in any order, blocks, and a fit.
#include <kiln/kiln.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define CHECK(condition) check(condition, #condition, __LINE__)

static void check(bool holds, const char *text, int line) {
    if (holds) return;
    std::fprintf(stderr, "line %d: %s fails. %s\n", line, text, kiln_error());
    std::exit(1);
}

static void arithmetic(void *) {
    const kiln_tensor v = kiln_vector(1, 2.5, 4);
    kiln_tensor x = {0};
    x = 3;
    x += v[1];
    x *= 2;
    x -= 1u;
    x /= v[2];
    CHECK(kiln_item(x) == 2.5);
    CHECK(kiln_item(1 - x * 2.f + 7 / -x) == -6.8);
    CHECK(kiln_item(kiln_sum((v > 1 && !(v == 4)) || 2 >= v, 0)) == 2);
    CHECK(kiln_item(kiln_sum(kiln_where(v != x, v <= x, v < 3) * v, 0)) == 3.5);
    CHECK(kiln_item(kiln_stack(v, 0, x, -1)[2][kiln_integer(2)]) == 2.5);
    CHECK(kiln_size(kiln_reshape(kiln_concatenate(v, kiln_full(x, 3), 0), 2, -1), 1) == 3);
    CHECK(kiln_item(kiln_cumsum(v, 0)[1]) == 3.5);
    const kiln_tensor lower = kiln_cholesky(kiln_full(4.0, 1, 1));
    CHECK(kiln_item(kiln_solve_triangular(lower, kiln_vector(3), .transposed = true)) == 1.5);
    CHECK(kiln_item(kiln_clamp(x, 0, 1)) == 1);
}

/* Neither descriptor names all its fields, so each starts from {}. */
static kiln_family rayleigh() {
    kiln_family family{};
    family.name = "Rayleigh";
    family.arguments[0].name = "scale";
    family.arguments[0].rule = KILN_RULE_POSITIVE;
    family.support = kiln_positive;
    family.log_prob = [](const kiln_tensor *scale, kiln_tensor x) {
        return kiln_log(x / kiln_square(*scale)) - kiln_square(x / *scale) / 2;
    };
    return family;
}

static kiln_bijection doubling() {
    kiln_bijection map{};
    map.name = "Doubling";
    map.forward = [](const kiln_tensor *, kiln_tensor x) { return 2 * x; };
    map.inverse = [](const kiln_tensor *, kiln_tensor y) { return y / 2; };
    map.log_det = [](const kiln_tensor *, kiln_tensor) { return kiln_log(2); };
    return map;
}

static void every_block(void *) {
    static const kiln_family family = rayleigh();
    static const kiln_bijection map = doubling();
    const kiln_distribution normal = kiln_normal(0, 1);
    kiln_trace *inner = nullptr;
    kiln_handler nothing{};
    KILN_SEED(1)
        KILN_BLOCK()
            KILN_TRACE(&inner) kiln_sample("a", normal);
    KILN_REPLAY(inner)
        KILN_HANDLER(&nothing)
            KILN_SCALE(2)
                KILN_MASK(true) kiln_sample("a", normal);
    KILN_DO("b", 1)
        KILN_CONDITION("b", 2) kiln_sample("b", kiln_distribution_of(&family, 1));
    KILN_UNCONDITION() kiln_observe("c", kiln_transformed(normal, kiln_transform_of(&map)), 1);
    KILN_SUBSTITUTE("d", 1) kiln_sample("d", kiln_truncated(normal, 0, INFINITY));
    KILN_LIFT("e", normal) kiln_param("e", 1, .event_rank = 0, .constraint = kiln_real());
    KILN_REPARAM("f", .centered = 0.5) kiln_sample("f", kiln_iid(normal, 2), .init = 1);
    KILN_SCOPE(std::string("g").c_str())
        KILN_BLOCK("hidden") {
            kiln_sample("x",
                        kiln_mixture(kiln_categorical_logits(kiln_vector(0, 0)), normal, normal));
            kiln_linear("layer", kiln_columns("x", "y"), 2, .bias_init = 0, .init = 0.5);
        }
    kiln_tensor level = kiln_scalar(0);
    KILN_SCAN("time", 3, &level) {
        level += kiln_plate_index("time");
    }
    kiln_deterministic("levels", kiln_history(level));
    KILN_SCOPE("formula") {
        kiln_deterministic("mean", kiln_predictor("x", .scale = 2, .location = kiln_scalar(1)) +
                                       kiln_varying("1 | x", .sd = kiln_half_normal(1)));
    }
    kiln_factor("none", 0 * kiln_index("x", .size = 9, .base = 1));
}

static void network(void *) {
    kiln_tensor x = kiln_embedding("words", kiln_reshape(kiln_arange(6), 2, 3), 6, 4, .init = 0.1);
    x = kiln_add(x, kiln_mul(2, kiln_weights("places", kiln_sizes(3, 4)), x), 1);
    x = kiln_layer_norm("layer", kiln_attention("attend", x, 2));
    x = kiln_batch_norm("batch", kiln_conv1d("conv", kiln_dropout("drop", x, 0.5), 2, .kernel = 1));
    kiln_factor("fit", kiln_relu(x));
}

static void line(void *) {
    kiln_tensor slope =
        kiln_sample("slope", kiln_normal(0, 1), .init = 0.5, .constraint = kiln_real());
    KILN_PLATE("rows", kiln_rows(), .shard = KILN_NEVER, .dim = -1) {
        kiln_tensor x = kiln_subsample(kiln_input("x"), 0, .plate = "rows");
        kiln_observe("y", kiln_normal(slope * x, 1), kiln_input("y"), .missing = KILN_SKIP);
    }
}

/* The posterior's precision is 1 + 1 + 4, and its mean (2 + 10) / 6. */
static void check_slope(kiln_draws *draws) {
    kiln_summary slope;
    CHECK(draws && kiln_drawn_summary(kiln_draws_find(draws, "slope"), 0, &slope) == KILN_OK);
    CHECK(std::fabs(slope.mean - 2) < 0.25);
    kiln_draws_destroy(draws);
}

static void infer(const kiln_data *data) {
    kiln_data *at = kiln_data_create();
    const double one = 1;
    CHECK(kiln_data_add(at, "slope", KILN_F64, &one) == KILN_OK);
    double log_prob = 0;
    kiln_values *gradient =
        kiln_logp(&log_prob, .at = at, .device = "reference", .data = data, .model = line);
    CHECK(gradient && kiln_values_at(gradient, 0)->elements[0] == 6);
    kiln_values_destroy(gradient);
    kiln_data_destroy(at);
    kiln_density *density = kiln_density_create(.device = "reference", .data = data, .model = line);
    CHECK(kiln_density_dimension(density) > 0);
    kiln_density_destroy(density);

    kiln_svi *fit = kiln_svi_create(.plain_start = true, .seed = 1, .device = "reference",
                                    .data = data, .model = line);
    CHECK(fit && kiln_svi_run(fit, 500) == KILN_OK);
    check_slope(kiln_svi_draws(fit, 200));
    check_slope(kiln_svi_refine(fit, .draws = 200, .when = "never"));
    kiln_hmc *chains = kiln_hmc_create(.chains = 2, .draws = 100, .warmup = 30, .fit = fit);
    CHECK(chains && kiln_hmc_run(chains) != KILN_FAILED);
    check_slope(kiln_hmc_draws(chains));
    kiln_hmc_destroy(chains);
    kiln_svi_destroy(fit);
    kiln_nuts *sampler = kiln_nuts_create(.draws = 200, .warmup = 100, .chains = 1,
                                          .device = "reference", .data = data, .model = line);
    CHECK(sampler && kiln_nuts_run(sampler) != KILN_FAILED);
    kiln_draws *draws = kiln_nuts_draws(sampler);
    kiln_values *loo =
        kiln_loo(.posterior = draws, .device = "reference", .data = data, .model = line);
    CHECK(kiln_values_find(loo, "elpd_loo") != nullptr);
    kiln_values_destroy(loo);
    check_slope(draws);
    kiln_nuts_destroy(sampler);

    kiln_draws *prior =
        kiln_predict(.draws = 3, .device = "reference", .data = data, .model = line);
    CHECK(kiln_draws_count(prior) == 3);
    kiln_draws_destroy(prior);
    kiln_description *described = kiln_describe(.device = "reference", .data = data, .model = line);
    CHECK(described != nullptr);
    kiln_description_destroy(described);
}

static void labelled(void *) {
    kiln_order_levels("x", "5", "2", "1");
    kiln_share_levels("x", "y");
    CHECK(kiln_levels("y") == 3 && kiln_item(kiln_codes("y")[0]) == 1);
}

static void mismatched(void *line) {
    kiln_tensor two = kiln_group_sum(kiln_input("x"), "y"), three = kiln_arange(3);
    *static_cast<int *>(line) = __LINE__ + 1;
    kiln_tensor sum = two + three;
    kiln_deterministic("sum", sum);
}

KILN_BRIDGESTAN(line, .workers = 1, .device = "reference");

int main(int argc, char **argv) {
    const std::vector<double> x = {1, 2}, y = {2, 5};
    kiln_data *data = kiln_data_create();
    CHECK(kiln_data_add(data, "x", KILN_F64, x.data(), x.size()) == KILN_OK);
    CHECK(kiln_data_borrow(data, "y", KILN_F64, y.data(), y.size()) == KILN_OK);
    for (kiln_model model : {arithmetic, every_block, network, labelled}) {
        kiln_trace *trace = kiln_trace_create(.data = data, .model = model);
        double total = 0;
        CHECK(trace && kiln_trace_total(trace, &total) == KILN_OK);
        kiln_trace_destroy(trace);
    }
    CHECK(kiln_data_read_into(data, "absent.csv", .encoding = "cp1252") == KILN_FAILED);
    int failing = 0;
    CHECK(!kiln_trace_create(.data = data, .model = mismatched, .context = &failing));
    CHECK(std::string(kiln_error()).find("model.cpp:" + std::to_string(failing)) !=
          std::string::npos);
    CHECK(kiln_data_drop_missing(data, .model = line) == 0);
    infer(data);
    int status = kiln_main(argc, argv, .data = data, .model = line);
    kiln_data_destroy(data);
    return status;
}
