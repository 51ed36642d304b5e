/* Arrays that are stored narrow or sparse read as their dense forms do, and take little memory. */
#include "tensor/toolchain/cuda_compiler.h"
#include "tests/tensor/expectations.h"

typedef struct matrix {
    kiln_tensor compact, dense; /* the second is of doubles */
} matrix;

static kiln_tensor array_of(const void *values, kiln_dtype dtype, kiln_shape shape) {
    return kiln_array(fresh_name(), (kiln_source){.values = values, .dtype = dtype}, shape);
}

/* About one element in `gap` is not 0. The first row is empty, and the last element is set. */
static kiln_sparse *sparse_counts(int64_t rows, int64_t columns, int64_t gap, double *dense) {
    kiln_sparse *sparse = kiln_graph_alloc(sizeof *sparse);
    int64_t *starts = kiln_graph_alloc((size_t)(rows + 1) * sizeof *starts), count = 0;
    size_t most = (size_t)(2 * rows * columns / gap + 64);
    int32_t *indices = kiln_graph_alloc(most * sizeof *indices);
    int16_t *entries = kiln_graph_alloc(most * sizeof *entries);
    for (int64_t at = columns, last = rows * columns - 1; at <= last; count++) {
        indices[count] = (int32_t)(at % columns);
        entries[count] = (int16_t)(1 + at % 13 * (at % 7 ? 1 : 50));
        starts[at / columns + 1]++;
        if (dense) dense[at] = entries[count];
        int64_t next = at + 1 + (int64_t)(kiln_hash_word(1, (uint64_t)at) % (uint64_t)(2 * gap));
        at = at < last && next > last ? last : next;
    }
    for (int64_t row = 0; row < rows; row++) starts[row + 1] += starts[row];
    *sparse = (kiln_sparse){rows, columns, starts, indices, {.values = entries, .dtype = KILN_I16}};
    return sparse;
}

static matrix sparse_matrix(int64_t rows, int64_t columns, int64_t gap) {
    double *dense = doubles(rows * columns);
    return (matrix){
        array_of(sparse_counts(rows, columns, gap, dense), KILN_CSR, SHAPE(rows, columns)),
        array_of(dense, KILN_F64, SHAPE(rows, columns))};
}

static matrix byte_matrix(int64_t rows, int64_t columns) {
    uint8_t *bytes = kiln_graph_alloc((size_t)(rows * columns));
    double *dense = doubles(rows * columns);
    for (int64_t at = 0; at < rows * columns; at++)
        dense[at] = bytes[at] = (uint8_t)kiln_hash_word(2, (uint64_t)at);
    return (matrix){array_of(bytes, KILN_U8, SHAPE(rows, columns)),
                    array_of(dense, KILN_F64, SHAPE(rows, columns))};
}

/* Compares a formula of `x` for the matrix's two forms. */
#define expect_alike(m, formula)                                                                   \
    do {                                                                                           \
        kiln_tensor x = (m).dense, want = formula;                                                 \
        x = (m).compact;                                                                           \
        expect_values(#formula, formula, count_of(want), evaluated(want));                         \
    } while (0)

static void every_narrow_type_has_its_values(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    enum { KINDS = 6, COUNT = 120 };
    static const struct {
        kiln_dtype dtype;
        uint16_t bits[KINDS];
        double values[KINDS];
    } types[] = {{KILN_U8, {0, 1, 127, 128, 255, 7}, {0, 1, 127, 128, 255, 7}},
                 {KILN_I8, {0, 1, 127, 128, 255, 7}, {0, 1, 127, -128, -1, 7}},
                 {KILN_U16, {0, 1, 0x7fff, 0x8000, 0xffff, 256}, {0, 1, 32767, 32768, 65535, 256}},
                 {KILN_I16, {0, 1, 0x7fff, 0x8000, 0xffff, 256}, {0, 1, 32767, -32768, -1, 256}},
                 {KILN_F16,
                  {0xbe00, 0x83ff, 0x7bff, 0xfc00, 0x7e00, 0x400},
                  {-1.5, -0x3ffp-24, 65504, -INFINITY, NAN, 0x1p-14}},
                 {KILN_BF16,
                  {0x3fc0, 0xc000, 0, 0x7f80, 0x7fc0, 0x4f80},
                  {1.5, -2, 0, INFINITY, NAN, 0x1p32}}};
    kiln_tensor scale = varying(kiln_scalar(0x1p14));
    for (size_t t = 0; t < sizeof types / sizeof *types; t++) {
        size_t bytes = kiln_dtype_bytes(types[t].dtype);
        char *stored = kiln_graph_alloc(COUNT * bytes);
        double want[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            memcpy(stored + i * bytes, &types[t].bits[i / 5 % KINDS], bytes);
            want[i] = types[t].values[i / 5 % KINDS] * 0x1p14;
        }
        expect_values("a narrow type",
                      kiln_mul(array_of(stored, types[t].dtype, SHAPE(COUNT)), scale), COUNT, want);
    }
    check_expectations(on);
}

static void expect_each_way_of_reading(matrix m) {
    int64_t rows = kiln_size(m.dense, 0), columns = kiln_size(m.dense, 1);
    kiln_tensor one = varying(kiln_scalar(1)),
                batch = kiln_plate_rows(kiln_graph_plate(fresh_name(), rows, 5));
    kiln_tensor picked = kiln_cast(varying(kiln_vector(3, 0, 3, (double)columns - 1)), KILN_INT);
    expect_alike(m, kiln_mul(x, one));
    expect_alike(m, kiln_sum(kiln_mul(x, kiln_arange(columns)), 1));
    expect_alike(m, kiln_mul(kiln_take(x, batch, 0), one));
    expect_alike(m, kiln_take(x, picked, 1));
    expect_alike(m, kiln_mul(kiln_slice(kiln_slice(x, 1, rows, 0), 3, columns, 1), one));
    expect_alike(m, kiln_mul(kiln_reshape(x, columns, rows), one));
}

static void views_and_gathers_find_their_elements(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    expect_each_way_of_reading(sparse_matrix(37, 70, 3));
    expect_each_way_of_reading(sparse_matrix(40, 3001, 4000)); /* several levels of bitmaps */
    expect_each_way_of_reading(byte_matrix(90, 5));
    check_expectations(on);
}

/* From two million entries on. The threads' first and last rows share nodes. */
static void several_threads_bind_one_matrix(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    matrix m = sparse_matrix(1801, 1901, 1);
    kiln_tensor signs = varying(kiln_floor(scattered(SHAPE(1901), -1, 2)));
    expect_alike(m, kiln_sum(kiln_mul(x, signs), 1));
    check_expectations(on);
}

static void libraries_get_expanded_operands(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    kiln_tensor weights = varying(kiln_floor(scattered(SHAPE(100, 64), -4, 4)));
    matrix sparse = sparse_matrix(80, 100, 5), bytes = byte_matrix(80, 100);
    expect_alike(sparse, kiln_matmul(x, weights));
    expect_alike(bytes, kiln_matmul(x, weights));
    check_expectations(on);
}

/* ---- Memory, from plans alone ---- */

static int64_t planned_bytes(kiln_tensor loss, kiln_tensor variable, kiln_backend_kind backend,
                             kiln_shard shard) {
    kiln_tensor slope = kiln_grad(loss, variable);
    kiln_program_spec spec = {.graph = kiln_graph_current(),
                              .outputs = &slope,
                              .output_count = 1,
                              .loss = loss,
                              .device.backend = backend,
                              .precision = 32,
                              .shard = shard};
    kiln_program_facts facts;
    assert_ok(kiln_program_plan(&spec, &facts, NULL, NULL));
    return facts.memory_bytes;
}

static kiln_tensor logistic_loss(kiln_tensor x, kiln_tensor weights) {
    return kiln_total(kiln_softplus(kiln_matmul(kiln_log1p(x), weights)));
}

static void bytes_stay_bytes(void **state) {
    (void)state;
    open_graph();
    enum { ROWS = 20000, COLUMNS = 500 };
    kiln_tensor x =
        array_of(kiln_graph_alloc((size_t)ROWS * COLUMNS), KILN_U8, SHAPE(ROWS, COLUMNS));
    kiln_tensor weights = varying(kiln_full(0.0, COLUMNS));
    for (kiln_backend_kind backend = KILN_CPU; backend <= KILN_CUDA; backend++)
        assert_in_range(planned_bytes(logistic_loss(x, weights), weights, backend, (kiln_shard){0}),
                        ROWS * COLUMNS, ROWS * COLUMNS * 13 / 10);
}

static void sparse_matrices_stay_sparse_and_are_shared_out(void **state) {
    (void)state;
    open_graph();
    enum { ROWS = 200000, COLUMNS = 1000, GAP = 1000, ENTRIES = ROWS / GAP * COLUMNS };
    int plate = kiln_graph_plate("rows", ROWS, ROWS);
    kiln_tensor x =
        array_of(sparse_counts(ROWS, COLUMNS, GAP, NULL), KILN_CSR, SHAPE(ROWS, COLUMNS));
    kiln_tensor weights = varying(kiln_full(0.0, COLUMNS)),
                loss = logistic_loss(kiln_label(x, 0, plate), weights);
    int64_t whole = planned_bytes(loss, weights, KILN_CPU, (kiln_shard){0});
    assert_in_range(whole, 2 * ENTRIES, 40 * ENTRIES);
    assert_in_range(planned_bytes(loss, weights, KILN_CPU, (kiln_shard){plate, 1, 4, NULL}),
                    whole / 5, whole / 2);
}

/* ---- Whole numbers that come in wide types ---- */

enum { TALL = 1 << 14, ACROSS = 65, CELLS = TALL * ACROSS };

static kiln_tensor counts_up_to(int most, kiln_dtype dtype) {
    void *values = doubles(CELLS);
    for (int64_t at = 0; at < CELLS; at++) {
        int count = most - (int)(at % 251);
        if (dtype == KILN_F32) ((float *)values)[at] = (float)count;
        if (dtype == KILN_F64) ((double *)values)[at] = count;
        if (dtype == KILN_I32) ((int32_t *)values)[at] = count;
    }
    return array_of(values, dtype, SHAPE(TALL, ACROSS));
}

static kiln_tensor minibatch_of(kiln_tensor x) {
    return kiln_take(x, kiln_plate_rows(kiln_graph_plate(fresh_name(), kiln_size(x, 0), 40)), 0);
}

static int bytes_a_cell(kiln_tensor x) {
    kiln_tensor scale = varying(kiln_scalar(1)), loss = kiln_total(kiln_sin(kiln_mul(x, scale)));
    int64_t bytes = planned_bytes(loss, scale, KILN_CUDA, (kiln_shard){0}) / CELLS;
    assert_int_equal(planned_bytes(loss, scale, KILN_CPU, (kiln_shard){0}) / CELLS, bytes);
    return (int)bytes;
}

static void whole_numbers_are_stored_narrow(void **state) {
    (void)state;
    open_graph();
    kiln_tensor marks = counts_up_to(255, KILN_F64);
    assert_int_equal(bytes_a_cell(minibatch_of(marks)), 1);
    assert_int_equal(bytes_a_cell(kiln_div(minibatch_of(marks), kiln_total(kiln_log1p(marks)))), 1);
    assert_int_equal(bytes_a_cell(minibatch_of(counts_up_to(256, KILN_F32))), 2);
    assert_int_equal(bytes_a_cell(minibatch_of(counts_up_to(65536, KILN_I32))), 4);
    assert_int_equal(bytes_a_cell(minibatch_of(group_ids(CELLS, 256, 7))), 1);
    assert_int_equal(bytes_a_cell(minibatch_of(group_ids(CELLS, 257, 7))), 2);
    assert_int_equal(bytes_a_cell(minibatch_of(group_ids(CELLS, 65537, 7))), 4);
    assert_int_equal(bytes_a_cell(group_ids(CELLS, 256, 7)), 1);
    assert_int_equal(bytes_a_cell(marks), 4);
}

static void narrowed_arrays_keep_their_values(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    kiln_source columns[ACROSS];
    uint8_t *bytes = kiln_graph_alloc(TALL);
    double *wide = doubles(TALL);
    for (int i = 0; i < TALL; i++) bytes[i] = (uint8_t)i, wide[i] = i;
    for (int j = 0; j < ACROSS; j++)
        columns[j] =
            j % 2 ? (kiln_source){bytes, KILN_U8, NULL} : (kiln_source){wide, KILN_F64, NULL};
    kiln_tensor arrays[] = {
        counts_up_to(255, KILN_F32), counts_up_to(65535, KILN_F64),
        kiln_slice(counts_up_to(300, KILN_I32), 1, ACROSS, 1),
        kiln_array(fresh_name(), (kiln_source){NULL, KILN_F64, columns}, SHAPE(TALL, ACROSS)),
        kiln_take(varying(kiln_arange(65536)), group_ids(CELLS, 65536, 7), 0)};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++)
        expect_as_reference("a minibatch", minibatch_of(arrays[i]));
    expect_as_reference(
        "a whole pass",
        kiln_mean(kiln_sin(kiln_mul(group_ids(CELLS, 256, 7), varying(kiln_scalar(0.01)))), 0));
    check_expectations(on);
}

/* ---- Products over all the rows, by tiles ---- */

enum { TILED_ROWS = 8403, TILED_COLUMNS = 512, HIDDEN = 20 };

/* A loss and its gradients, with a product on each side of the rows and a softmax between them. */
static void autoencode(kiln_tensor x, kiln_tensor *outputs) {
    kiln_tensor shift = kiln_variable("shift", kiln_full(0.1, TILED_ROWS, 1));
    kiln_tensor waves =
        kiln_sin(kiln_reshape(kiln_arange((int64_t)TILED_COLUMNS * HIDDEN), TILED_COLUMNS, HIDDEN));
    kiln_tensor weights = kiln_variable("weights", kiln_mul(waves, 0.01));
    kiln_tensor hidden = kiln_add(kiln_matmul(kiln_sqrt(x), weights), shift);
    kiln_tensor logits = kiln_matmul(hidden, kiln_transpose(weights, 0, 1));
    kiln_tensor bias = kiln_variable("bias", kiln_full(0.0, 7, TILED_COLUMNS));
    logits = kiln_add(logits, kiln_take(bias, group_ids(TILED_ROWS, 7, 3), 0));
    outputs[0] = kiln_total(kiln_mul(x, kiln_log_softmax(logits, 1)));
    outputs[3] = kiln_grad(outputs[0], bias);
    outputs[1] = kiln_grad(outputs[0], weights);
    outputs[2] = kiln_grad(outputs[0], shift);
}

static kiln_program *after_one_step(kiln_program_spec spec, int64_t *bytes) {
    kiln_program_facts facts;
    assert_ok(kiln_program_plan(&spec, &facts, NULL, NULL));
    *bytes = facts.memory_bytes;
    kiln_program *program = kiln_program_create(&spec);
    assert_ok(program ? kiln_program_run(program, 1, NULL, NULL) : KILN_FAILED);
    return program;
}

static void tiles_give_the_dense_products(void **state) {
    kiln_device device = kiln_test_device_of(state)->device;
    open_graph();
    matrix m = sparse_matrix(TILED_ROWS, TILED_COLUMNS, 10);
    double *values[2][4];
    kiln_tensor outputs[4];
    int64_t bytes[2];
    for (int form = 0; form < 2; form++) {
        autoencode(form ? m.compact : m.dense, outputs);
        kiln_program *program = after_one_step((kiln_program_spec){.graph = kiln_graph_current(),
                                                                   .outputs = outputs,
                                                                   .output_count = 4,
                                                                   .device = device,
                                                                   .precision = 64},
                                               &bytes[form]);
        for (int i = 0; i < 4; i++)
            assert_ok(kiln_program_read(program, outputs[i],
                                        values[form][i] = doubles(count_of(outputs[i]))));
        kiln_program_destroy(program);
    }
    for (int i = 0; i < 4; i++)
        for (int64_t at = 0; at < count_of(outputs[i]); at++)
            assert_close(values[1][i][at], values[0][i][at], 1e-8, 1e-10);
    assert_in_range(bytes[1], 0, bytes[0] / 2);
}

static void kernels_compile_with_nvrtc(void **state) {
    (void)state;
    if (!kiln_cuda_compiler_found()) skip();
    open_graph();
    expect_each_way_of_reading(sparse_matrix(37, 700, 3));
    expect_each_way_of_reading(byte_matrix(90, 512));
    kiln_program_spec spec = spec_of_expectations((kiln_device){KILN_CUDA, 0}, 32);
    KILN_SCOPED_TEXT source = {0};
    kiln_blob cubin = {0};
    assert_ok(kiln_program_plan(&spec, NULL, NULL, &source));
    assert_ok(kiln_cuda_compile(kiln_text_string(&source), 90, &cubin));
    kiln_blob_free(&cubin);
}

/* As doubles, the matrix would take 80 GB. */
static void statistics_of_a_vast_matrix_are_known_while_tracing(void **state) {
    (void)state;
    open_graph();
    enum { SIDE = 100000 };
    const kiln_sparse *sparse = sparse_counts(SIDE, SIDE, 1000000, NULL);
    double total = 0;
    for (int64_t entry = 0; entry < sparse->starts[SIDE]; entry++)
        total += log1p(kiln_source_at(sparse->entries, entry));
    assert_close(kiln_item(kiln_total(kiln_log1p(array_of(sparse, KILN_CSR, SHAPE(SIDE, SIDE))))),
                 total, 0, 1e-12);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(every_narrow_type_has_its_values),
        KILN_TEST_ON_EACH_DEVICE(views_and_gathers_find_their_elements),
        KILN_TEST_ON_COMPILED_DEVICES(several_threads_bind_one_matrix),
        KILN_TEST_ON_COMPILED_DEVICES(libraries_get_expanded_operands),
        KILN_TEST_ON_COMPILED_DEVICES(tiles_give_the_dense_products),
        cmocka_unit_test(kernels_compile_with_nvrtc),
        cmocka_unit_test(bytes_stay_bytes),
        cmocka_unit_test(whole_numbers_are_stored_narrow),
        KILN_TEST_ON_COMPILED_DEVICES(narrowed_arrays_keep_their_values),
        cmocka_unit_test(statistics_of_a_vast_matrix_are_known_while_tracing),
        cmocka_unit_test(sparse_matrices_stay_sparse_and_are_shared_out)};
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
