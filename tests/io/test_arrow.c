/* Who owns an Arrow table's memory, and what a damaged one does. tests/clients/ tries the types,
 * with the real libraries. */
#include "tests/support/files.h"

#include "io/arrow/abi.h"
#include "io/data/data.h"

#include <errno.h>
#include <kiln/kiln.h>

static int batches_held, schemas_held, streams_held, batches_left, last_code;
static const double numbers[] = {9, 1.5, 2.5, 3.5};
static int8_t indices[4];
static const uint8_t all_but_last = 0x7;
static struct ArrowArray words, columns[2], *children[] = {&columns[0], &columns[1]};

static void release_batch(struct ArrowArray *batch) {
    batches_held--;
    batch->release = NULL;
}

static void release_schema(struct ArrowSchema *schema) {
    schemas_held--;
    schema->release = NULL;
}

static void release_stream(struct ArrowArrayStream *stream) {
    streams_held--;
    stream->release = NULL;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out) {
    (void)stream;
    static struct ArrowSchema text = {.format = "u"}, y = {"g", .name = "y"},
                              g = {"c", "g", .dictionary = &text}, *fields[] = {&y, &g};
    *out =
        (struct ArrowSchema){"+s", .n_children = 2, .children = fields, .release = release_schema};
    schemas_held++;
    return 0;
}

/* Each batch is the last three rows of the columns. */
static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out) {
    (void)stream;
    *out = (struct ArrowArray){0};
    if (batches_left-- == 0) return last_code;
    *out = (struct ArrowArray){3, .offset = 1, .n_children = 2, .children = children,
                               .release = release_batch};
    batches_held++;
    return 0;
}

static const char *get_last_error(struct ArrowArrayStream *stream) {
    (void)stream;
    return NULL;
}

static struct ArrowArrayStream stream_of(int batches) {
    static const int32_t offsets[] = {0, 4, 6};
    static const void *of_words[] = {NULL, offsets, "OsloNA"}, *of_y[] = {NULL, numbers},
                      *of_g[] = {&all_but_last, indices};
    memcpy(indices, (int8_t[]){0, 1, 0, 99}, sizeof indices);
    words = (struct ArrowArray){2, .n_buffers = 3, .buffers = of_words};
    columns[0] = (struct ArrowArray){4, .n_buffers = 2, .buffers = of_y};
    columns[1] = (struct ArrowArray){4, -1, .n_buffers = 2, .buffers = of_g, .dictionary = &words};
    batches_left = batches;
    last_code = 0;
    streams_held++;
    return (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_stream, NULL};
}

static void model(void *context) {
    (void)context;
    kiln_tensor a = {0};
    KILN_PLATE("g", kiln_levels("g")) {
        a = kiln_sample("a", kiln_normal(0, 1));
    }
    KILN_PLATE("rows", kiln_rows()) {
        kiln_observe("y", kiln_normal(kiln_take(a, kiln_codes("g"), 0), 1), kiln_input("y"));
    }
}

static void one_batch_is_borrowed_and_several_are_copied(void **state) {
    (void)state;
    for (int batches = 0; batches <= 5; batches++) {
        kiln_data *data = kiln_data_create();
        struct ArrowArrayStream stream = stream_of(batches);
        assert_ok(kiln_data_add_arrow_stream(data, "t", &stream));
        assert_int_equal(kiln_data_size(data, "t.g", 0), 3 * batches);
        const double *y = files_numbers(data, "t.y");
        assert_int_equal(y == numbers + 1, batches == 1);
        assert_int_equal(batches_held, batches == 1);
        for (int i = 0; i < 3 * batches; i++) assert_true(y[i] == numbers[1 + i % 3]);
        kiln_data_destroy(data);
        assert_true(!batches_held && !schemas_held && !streams_held);
    }
}

static void rows_with_nulls_can_be_dropped(void **state) {
    (void)state;
    kiln_data *data = kiln_data_create();
    struct ArrowArrayStream stream = stream_of(1);
    struct ArrowSchema schema;
    struct ArrowArray batch;
    assert_true(!get_schema(&stream, &schema) && !get_next(&stream, &batch));
    release_stream(&stream);
    assert_ok(kiln_data_add_arrow(data, NULL, &schema, &batch));
    assert_int_equal(kiln_data_add_arrow(data, NULL, &schema, &batch), KILN_FAILED);
    assert_error_contains("has been released");
    assert_null(kiln_trace_create(.model = model, .data = data));
    assert_error_contains("the Arrow table row 2, column 'g': the label is missing");
    assert_int_equal(kiln_data_drop_missing(data, .model = model), 1);
    kiln_coding coding;
    assert_ok(kiln_data_codes(kiln_data_find(data, "g"), &coding));
    assert_int_equal(coding.levels, 2);
    assert_string_equal(coding.labels[0], "NA");
    assert_true(files_numbers(data, "y")[1] == 2.5);
    kiln_data_destroy(data);
    assert_true(!batches_held && !schemas_held);
}

static void a_failure_releases_all_and_adds_nothing(void **state) {
    (void)state;
    kiln_data *data = kiln_data_create();
    for (int fault = 0; fault < 5; fault++) {
        struct ArrowArrayStream stream = stream_of(1);
        if (fault == 0) indices[1] = 2;
        if (fault == 1) columns[1].length = 3;
        if (fault == 2) words.n_buffers = 2;
        if (fault == 3) last_code = EIO;
        assert_int_equal(kiln_data_add_arrow_stream(fault == 4 ? NULL : data, NULL, &stream),
                         KILN_FAILED);
        assert_error_contains(fault < 3 ? "'g' is damaged" : fault == 3 ? strerror(EIO) : "NULL");
        assert_true(!batches_held && !schemas_held && !streams_held && !kiln_data_count(data));
    }
    kiln_data_destroy(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_batch_is_borrowed_and_several_are_copied),
        cmocka_unit_test(rows_with_nulls_can_be_dropped),
        cmocka_unit_test(a_failure_releases_all_and_adds_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
