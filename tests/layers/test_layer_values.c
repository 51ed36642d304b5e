/* Each layer's outputs, gradients and running statistics against PyTorch's.
 * make_fixtures.py has the same cases, and wrote the two files. */
#include "io/data/data.h"
#include "ppl/core/state.h"
#include "ppl/core/trace.h"
#include "tests/inference/fitting.h"
#include "tests/support/files.h"

#include <kiln/layers.h>
#include <stdio.h>

#define FIXTURE(name) KILN_TEST_SOURCE_DIR "/tests/layers/pytorch_" name ".json"

enum { ROWS = 3, MOST_PARAMETERS = 128 };

/* A parameter with a row for each of the plate's. The fit's starting values replace these. */
static kiln_tensor part(const char *name, const char *suffix) {
    char full[64];
    snprintf(full, sizeof full, "%s.%s", name, suffix);
    kiln_tensor start = kiln_input(full);
    return kiln_param(full, start, .event_rank = kiln_rank(start) - 1);
}

static kiln_tensor input(const char *name) { return part(name, "x"); }

/* The gradient of the probe is the output. */
static void probe(const char *name, kiln_tensor y) {
    kiln_tensor weights = part(name, "probe");
    if (!kiln_shape_equal(kiln_shape_of(y), kiln_shape_of(weights)))
        kiln_fail("%s has the wrong shape, %s", name, kiln_shape_format(kiln_shape_of(y)).chars);
    kiln_factor(name, kiln_neg(kiln_sum(kiln_reshape(kiln_mul(y, weights), ROWS, -1), 1)));
}

static void dense_layers(void) {
    probe("linear", kiln_linear("linear", input("linear"), 3));
    kiln_tensor tokens = kiln_reshape(kiln_vector(0, 3, 3, 3, 1, 0), ROWS, 2);
    probe("embedding", kiln_mul(kiln_embedding("embedding", tokens, 5, 3), input("embedding")));
    probe("relu", kiln_relu(input("relu")));
    probe("gelu", kiln_gelu(input("gelu")));
}

static void convolutions(void) {
    probe("conv1d", kiln_conv1d("conv1d", input("conv1d"), 3, .kernel = 3, .stride = 2,
                                .padding = 3, .dilation = 2));
    probe("same", kiln_conv1d("same", input("same"), 2, .kernel = 4, .padding = KILN_SAME,
                              .no_bias = true));
    probe("causal", kiln_conv1d("causal", input("causal"), 1, .kernel = 2, .dilation = 3,
                                .padding = KILN_CAUSAL));
    probe("conv2d", kiln_conv2d("conv2d", input("conv2d"), 2, .kernels = kiln_sizes(3, 2),
                                .strides = kiln_sizes(2, 1), .paddings = kiln_sizes(1, 0),
                                .dilations = kiln_sizes(1, 2),
                                .mask = kiln_lt(kiln_reshape(kiln_arange(6), 3, 2), 3)));
    probe("conv3d", kiln_conv3d("conv3d", input("conv3d"), 2, .kernel = 2, .stride = 2,
                                .paddings = kiln_sizes(1, 0, 0)));
}

static void norms(void) {
    probe("batch", kiln_batch_norm("batch", input("batch")));
    probe("last", kiln_batch_norm("last", input("last"), .channels_last = true, .epsilon = 0.01,
                                  .momentum = 0.3, .no_affine = true));
    probe("twice", kiln_batch_norm("twice", kiln_sin(kiln_batch_norm("twice", input("twice")))));
    kiln_tensor real = kiln_lt(kiln_arange(4), 3), padded = kiln_where(real, input("padded"), NAN);
    probe("padded", kiln_where(real, kiln_batch_norm("padded", padded, .mask = real), 0.0));
    probe("frozen", kiln_batch_norm("frozen", input("frozen"), .mode = KILN_EVALUATING));
    probe("layer", kiln_layer_norm("layer", input("layer"), .rank = 2));
}

static void attentions(void) {
    probe("self", kiln_attention("self", input("self"), 2, .causal = true));
    kiln_tensor x = input("cross"), row = kiln_reshape(kiln_plate_index("rows"), ROWS, 1, 1);
    probe("cross",
          kiln_attention("cross", kiln_slice(x, 0, 2, 1), 2, .key = kiln_slice(x, 0, 3, 2),
                         .value = kiln_slice(x, 2, 4, 2), .mask = kiln_le(kiln_arange(3), row)));
}

static void all_layers(void *context) {
    (void)context;
    KILN_PLATE("rows", ROWS, .shard = KILN_ALWAYS) {
        dense_layers();
        convolutions();
        norms();
        attentions();
    }
}

static kiln_data *start, *expected;

static int read_fixtures(void **state) {
    (void)state;
    start = kiln_data_read(FIXTURE("start"));
    expected = kiln_data_read(FIXTURE("expected"));
    return !start || !expected;
}

static int destroy_fixtures(void **state) {
    (void)state;
    kiln_data_destroy(start);
    kiln_data_destroy(expected);
    return 0;
}

static void assert_as_expected(const char *name, const double *values, int64_t count,
                               double tolerance) {
    const double *wanted = files_numbers(expected, name);
    assert_int_equal(count, kiln_shape_count(kiln_data_shape(kiln_data_find(expected, name))));
    for (int64_t i = 0; i < count; i++)
        if (!(fabs(values[i] - wanted[i]) < tolerance * (1 + fabs(wanted[i]))))
            fail_msg("element %d of %s is %.10f, not %.10f", (int)i, name, values[i], wanted[i]);
}

static void a_fit_matches_pytorch(void **state) {
    (void)state;
    for (int workers = 1; workers <= 4; workers *= 2) {
        kiln_svi *fit = MUST(kiln_svi_create(.model = all_layers, .data = start, .init = start,
                                             .device = "reference", .workers = workers));
        kiln_values *gradient = MUST(kiln_svi_gradient(fit, NULL));
        assert_ok(kiln_svi_run(fit, 1));
        kiln_values *after = MUST(kiln_svi_parameters(fit));
        assert_int_equal(kiln_values_count(after), kiln_data_count(expected));
        for (int i = 0; i < kiln_values_count(after); i++) {
            const kiln_value *value = kiln_values_at(after, i);
            if (!strstr(value->name, ".running"))
                value = MUST(kiln_values_find(gradient, value->name));
            assert_as_expected(value->name, value->elements, value->element_count, 1e-9);
        }
        kiln_values_destroy(after);
        kiln_values_destroy(gradient);
        kiln_svi_destroy(fit);
    }
}

/* For each parameter: its gradient, or for state its next value. Returns how many. */
static int add_outputs(const kiln_trace *trace, kiln_tensor outputs[MOST_PARAMETERS]) {
    kiln_tensor loss = kiln_neg(kiln_trace_log_joint(trace));
    int count = 0;
    for (const kiln_parameter *each = trace->tracer->parameters; each; each = each->next) {
        kiln_tensor next = kiln_state_after(trace, each);
        assert_true(count < MOST_PARAMETERS);
        outputs[count++] = !each->is_state    ? kiln_grad(loss, each->variable)
                           : kiln_given(next) ? next
                                              : each->variable;
    }
    return count;
}

/* One program without an optimizer, since compiling a fit of all these layers is slow. */
static void float32_kernels_match_pytorch(void **state) {
    kiln_program_spec spec = {.device = kiln_test_device_of(state)->device, .precision = 32};
    kiln_graph_enter(spec.graph = MUST(kiln_graph_create()));
    kiln_tracer *tracer = kiln_tracer_create((kiln_tracer_spec){.data = start, .training = true});
    kiln_trace *trace = MUST(kiln_tracer_run(tracer, (kiln_run_spec){.model = all_layers}));
    kiln_tensor outputs[MOST_PARAMETERS];
    spec.output_count = add_outputs(trace, outputs);
    spec.outputs = outputs;
    assert_int_equal(spec.output_count, kiln_data_count(expected));

    kiln_program *program = MUST(kiln_program_create(&spec));
    for (const kiln_parameter *each = tracer->parameters; each; each = each->next)
        assert_ok(kiln_program_write(program, each->variable, files_numbers(start, each->name)));
    assert_ok(kiln_program_run(program, 1, NULL, NULL));
    const kiln_tensor *output = outputs;
    for (const kiln_parameter *each = tracer->parameters; each; each = each->next, output++) {
        int64_t count = kiln_shape_count(kiln_shape_of(*output));
        double *values = MUST(calloc(count, sizeof *values));
        assert_ok(kiln_program_read(program, *output, values));
        assert_as_expected(each->name, values, count, 1e-4);
        free(values);
    }
    kiln_program_destroy(program);
    kiln_graph_destroy(spec.graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fit_matches_pytorch),
        KILN_TEST_ON_COMPILED_DEVICES(float32_kernels_match_pytorch)};
    return cmocka_run_group_tests(tests, read_fixtures, destroy_fixtures);
}
