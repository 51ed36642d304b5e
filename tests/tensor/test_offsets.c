/* Seeded formulas of a centred column give the same in float32 when the column is shifted far from
 * zero, on all its rows, in minibatches and in a scan. */
#include "tensor/scan.h"
#include "tests/tensor/expectations.h"

#include <kiln/kiln.h>

typedef kiln_tensor T;

enum { ROWS = 60, BATCH = 12, CENTRINGS = 9, USES = 4 };

typedef struct table {
    T start, end; /* two columns of times */
    double shift;
    int plate;
} table;

static T column(uint64_t seed, double shift, double unit, bool integers) {
    double *values = doubles(ROWS);
    int64_t *whole = kiln_graph_alloc(ROWS * sizeof *whole);
    for (int i = 0; i < ROWS; i++) {
        values[i] = shift + unit * (double)(kiln_hash_bytes(seed, &i, sizeof i) % 40);
        whole[i] = (int64_t)values[i];
    }
    kiln_source source = {values, KILN_F64, NULL};
    return kiln_array(fresh_name(), integers ? (kiln_source){whole, KILN_I64, NULL} : source,
                      SHAPE(ROWS));
}

static T gaps_by_scan(T t) {
    kiln_scan *scan = kiln_scan_begin(ROWS);
    T before = kiln_scan_carry(scan, kiln_at(t, 0)), now = kiln_at(t, kiln_scan_step(scan));
    kiln_scan_next(scan, before, now);
    kiln_scan_end(scan);
    return kiln_scan_history(scan, kiln_sub(now, before));
}

static T rows_of(const table *data, T t) {
    return kiln_take(kiln_label(t, 0, data->plate), kiln_plate_rows(data->plate), 0);
}

/* Each is free of the shift. */
static T centred(const table *data, int way, T latent) {
    T t = data->start, rows = rows_of(data, t), centre = kiln_mean(t, 0);
    switch (way) {
    case 0: return rows_of(data, kiln_sub(t, centre));
    case 1: return kiln_sub(rows, centre);
    case 2: return kiln_add(rows, -data->shift - 0.375);
    case 3: return kiln_sub(rows_of(data, data->end), rows);
    case 4: return kiln_sub(kiln_div(rows, 3), kiln_div(kiln_min(t, 0), 3));
    case 5: return kiln_sub(rows_of(data, data->end), kiln_add(rows, latent));
    case 6: return kiln_where(kiln_lt(rows, centre), 1.0, -2.0);
    case 7: return kiln_sum(kiln_abs(kiln_sub(kiln_unsqueeze(rows, 1), kiln_slice(t, 0, 3, 0))), 1);
    default: return rows_of(data, gaps_by_scan(t));
    }
}

static T used(int way, T x, T latent) {
    switch (way) {
    case 0: return x;
    case 1: return kiln_mean(kiln_square(kiln_sub(kiln_mul(latent, x), 1)), 0);
    case 2: return kiln_grad(kiln_total(kiln_tanh(kiln_mul(kiln_mul(0.125, latent), x))), latent);
    default: return kiln_grad(kiln_total(kiln_log_prob(kiln_normal(latent, 8), x)), latent);
    }
}

static void expect_no_change(uint64_t seed, int64_t batch, double shift, double unit) {
    int plate = kiln_graph_plate(fresh_name(), ROWS, batch);
    bool integers = unit == 1;
    table near = {column(seed, 0, unit, integers), column(seed + 9, 0, unit, integers), 0, plate};
    table far = {column(seed, shift, unit, integers), column(seed + 9, shift, unit, integers),
                 shift, plate};
    T latent = varying(kiln_scalar(0.25));
    for (int way = 0; way < CENTRINGS; way++) {
        int use = (int)(kiln_hash_bytes(seed, &way, sizeof way) % USES);
        T wanted = used(use, centred(&near, way, latent), latent);
        expect_values(kiln_graph_string((char[]){(char)('0' + way), ' ', (char)('0' + use), 0}),
                      used(use, centred(&far, way, latent), latent), count_of(wanted),
                      evaluated(wanted));
    }
}

static void check_in_float32(const kiln_test_device *on) {
    kiln_program_spec spec = spec_of_expectations(on->device, 32);
    kiln_program *program = kiln_program_create(&spec);
    assert_ok(program ? kiln_program_run(program, 1, NULL, NULL) : KILN_FAILED);
    int wrong = 0;
    for (int i = 0; i < expected.count; i++) wrong += count_mismatches(program, i, true);
    kiln_program_destroy(program);
    assert_int_equal(wrong, 0);
}

static void a_shift_changes_nothing_once_it_is_centred(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    open_graph();
    expect_no_change(1, ROWS, 1.7e9, 0.75);
    expect_no_change(2, BATCH, 1.7e9, 0.75);
    expect_no_change(3, BATCH, 1.7e9, 1);
    expect_no_change(4, ROWS, 20240101, 1);
    expect_no_change(5, BATCH, -93271.3, 0.3);
    check_in_float32(on);
}

static void close_columns_and_periods_keep_their_digits(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    static const double here[] = {-33.8688, 47.6062, 1.3521, 64.1466},
                        there[] = {-33.868799, 47.606202, 1.352103, 64.146604};
    open_graph();
    T a = kiln_array("here", (kiln_source){here, KILN_F64, NULL}, SHAPE(4));
    T b = kiln_array("there", (kiln_source){there, KILN_F64, NULL}, SHAPE(4));
    T million = varying(kiln_scalar(1e6));
    expect(kiln_mul(million, kiln_sub(b, a)), 1, 2, 3, 4);
    table data = {column(6, 1.7e9, 1, false), .plate = kiln_graph_plate("rows", ROWS, BATCH)};
    T t = rows_of(&data, data.start);
    expect_as_reference("a season", kiln_sin(kiln_mul(t, 2 * M_PI / 60)));
    expect_as_reference("a time within it", kiln_sub(t, kiln_mul(7, kiln_floor(kiln_div(t, 7)))));
    check_in_float32(on);
}

/* Most rows have no event, and a sample of the column holds none of the others. */
static void a_rare_timestamp_keeps_its_digits(void **state) {
    const kiln_test_device *on = kiln_test_device_of(state);
    enum { MANY = 60000, RARE = 2000 };
    open_graph();
    const double usual[] = {0, NAN, 2024}, rare[] = {1.7e9 + 3, 1.7e9 + 3, 2024.0001};
    const double origins[] = {1.7e9, 1.7e9, 2024}, units[] = {1, 1, 1e4};
    for (int way = 0; way < 3; way++) {
        double *values = doubles(MANY);
        for (int i = 0; i < MANY; i++) values[i] = i == RARE ? rare[way] : usual[way];
        T t = kiln_array(fresh_name(), (kiln_source){values, KILN_F64, NULL}, SHAPE(MANY));
        T since = kiln_mul(varying(kiln_scalar(units[way])), kiln_sub(t, origins[way]));
        expect(kiln_total(kiln_where(kiln_eq(kiln_arange(MANY), RARE), since, 0.0)),
               way < 2 ? 3 : 1);
    }
    double *values = doubles(MANY);
    for (int i = 0; i < MANY; i++) values[i] = i == RARE ? 1.7e9 + 3 : 0;
    T start = kiln_array(fresh_name(), (kiln_source){values, KILN_F64, NULL}, SHAPE(MANY));
    double *later = memcpy(doubles(MANY), values, MANY * sizeof *values);
    later[RARE] += 5;
    T end = kiln_array(fresh_name(), (kiln_source){later, KILN_F64, NULL}, SHAPE(MANY));
    expect(kiln_total(kiln_square(kiln_mul(varying(kiln_scalar(1)), kiln_sub(end, start)))), 25);
    check_in_float32(on);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        KILN_TEST_ON_EACH_DEVICE(a_shift_changes_nothing_once_it_is_centred),
        KILN_TEST_ON_EACH_DEVICE(close_columns_and_periods_keep_their_digits),
        KILN_TEST_ON_EACH_DEVICE(a_rare_timestamp_keeps_its_digits),
    };
    return cmocka_run_group_tests(tests, NULL, close_graph);
}
