/* Data in .npy, .safetensors and IDX files, whole and malformed. */
#include "io/binary/crc32.h"
#include "io/data/data.h"
#include "tests/support/files.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>

static const double reals[] = {1.5, -2, 3, 4, 5, 6};

/* The header is padded so that the values start `skew` bytes past a multiple of 8. */
static void write_file(const char *path, const char *magic, size_t magic_bytes, size_t length_bytes,
                       const char *header, size_t skew, size_t value_bytes) {
    uint64_t length = strlen(header);
    while ((magic_bytes + length_bytes + length) % 8 != skew) length++;
    remove(path);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    fwrite(magic, 1, magic_bytes, file);
    fwrite(&length, 1, length_bytes, file);
    fprintf(file, "%-*s", (int)length, header);
    fwrite(reals, 1, value_bytes, file);
    assert_int_equal(fclose(file), 0);
}

static kiln_data *npy(const char *type, const char *fortran, const char *shape, size_t bytes) {
    char header[256];
    snprintf(header, sizeof header, "{'descr': %s, 'fortran_order': %s, 'shape': %s, }", type,
             fortran, shape);
    write_file("x.npy", "\x93NUMPY\1", 8, 2, header, 0, bytes);
    return kiln_data_read("./x.npy");
}

static kiln_data *safetensors(const char *header, size_t skew, size_t bytes) {
    char quoted[512];
    snprintf(quoted, sizeof quoted, "%s", header);
    for (char *at = quoted; (at = strchr(at, '\''));) *at = '"';
    write_file("d.safetensors", "", 0, 8, quoted, skew, bytes);
    return kiln_data_read("d.safetensors");
}

static void assert_array(const kiln_data *data, const char *name, kiln_dtype dtype,
                         const char *shape, const void *bytes, size_t count) {
    const kiln_data_array *array = data ? kiln_data_find(data, name) : NULL;
    kiln_source source = {0};
    assert_ok(array ? kiln_data_numbers(array, &source) : KILN_FAILED);
    assert_int_equal(source.dtype, dtype);
    assert_string_equal(kiln_shape_format(kiln_data_shape(array)).chars, shape);
    assert_memory_equal(source.values, bytes, count);
}

#define assert_refused(data, fragment) (assert_null(data), assert_error_contains(fragment))

static void npy_gives_an_array_named_as_its_file(void **state) {
    (void)state;
    const struct {
        const char *type, *fortran, *shape, *printed;
        kiln_dtype dtype;
        size_t bytes;
    } cases[] = {{"'<f8'", "False", "(2, 3)", "(2, 3)", KILN_F64, 48},
                 {"'<f4'", "True", "(3,)", "(3)", KILN_F32, 12},
                 {"'<i8'", "False", "()", "()", KILN_I64, 8},
                 {"'<i4'", "False", "(0, 7)", "(0, 7)", KILN_I32, 0},
                 {"'|b1'", "False", "(5L,)", "(5)", KILN_U8, 5}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        kiln_data *data = npy(cases[i].type, cases[i].fortran, cases[i].shape, cases[i].bytes);
        assert_array(data, "x", cases[i].dtype, cases[i].printed, reals, cases[i].bytes);
        kiln_data_destroy(data);
    }
    write_file("y.npy", "\x93NUMPY\2", 8, 4,
               "{\"shape\":(6,),\"fortran_order\":False,\"descr\":\"<f8\"}", 3, 48);
    kiln_data *data = kiln_data_read("y.npy");
    assert_close(files_numbers(data, "y")[5], 6, 0, 0);
    kiln_data_destroy(data);
}

static void a_malformed_npy_is_refused_with_the_cause(void **state) {
    (void)state;
    assert_refused(npy("'<f8'", "False", "(7,)", 48), "cut short: its shape (7) needs 56 bytes");
    assert_refused(npy("'<f8'", "False", "(5,)", 48), "more than one array");
    assert_refused(npy("'<f8'", "0", "(6,)", 48), "no fortran_order");
    assert_refused(npy("'<c8'", "False", "(6,)", 48), "type '<c8'");
    assert_refused(npy("'|O'", "False", "(6,)", 48), "type '|O'; convert it");
    assert_refused(npy("[('a', '<f8')]", "False", "(6,)", 48), "records");
    assert_refused(npy("'<f8'", "False", "(-6,)", 48), "not a list of sizes");
    assert_refused(npy("'<f8'", "False", "(6", 48), "not a list of sizes");
    assert_refused(npy("'<f8'", "False", "(4294967296, 4294967296)", 0), "vast");
    assert_refused(npy("'<f8'", "False", "(1,1,1,1,1,1,1,1,1)", 8), "more than 8 axes");
    for (int size = 60; size >= 0; size--) {
        assert_int_equal(truncate("x.npy", size), 0);
        assert_refused(kiln_data_read("x.npy"), size >= 8 ? "cut short" : "x.npy is");
    }
    write_file("x.npy", "\x93NUMPY\4", 8, 4, "{}", 0, 0);
    assert_refused(kiln_data_read("x.npy"), "version 4");
    assert_int_equal(rename("x.npy", "x.bin"), 0);
    assert_refused(kiln_data_read("x.bin"), "version 4");
    assert_refused(files_read_data("table.npy", "x,y\n1,2\n3,4\n"), "not a .npy file");
}

#define ENTRY(name, type, shape, span)                                                             \
    "'" name "':{'dtype':'" type "','shape':[" shape "],'data_offsets':[" span "]}"
#define ONE(...) "{" ENTRY("a", __VA_ARGS__) "}"

static void safetensors_gives_each_of_its_arrays(void **state) {
    (void)state;
    const char *header = "{'__metadata__':{'by':'hand'},"                                 /**/
        ENTRY("b", "I32", "2,2", "16,32") "," ENTRY("a", "F64", "2", "0,16") ","          /**/
        ENTRY("tiny", "F8_E4M3", "4", "32,36") "," ENTRY("flag", "BOOL", "", "36,37") "," /**/
        ENTRY("deep", "U8", "0,1,1,1,1,1,1,1,1", "37,37") "}";
    for (size_t skew = 0; skew < 2; skew++) {
        kiln_data *data = safetensors(header, skew, 37);
        assert_array(data, "b", KILN_I32, "(2, 2)", reals + 2, 16);
        assert_array(data, "flag", KILN_U8, "()", (const char *)reals + 36, 1);
        assert_int_equal((uintptr_t)files_numbers(data, "a") % sizeof(double), 0);
        assert_close(files_numbers(data, "a")[1], -2, 0, 0);
        assert_refused(kiln_data_find(data, "tiny"), "'tiny' has the type F8_E4M3");
        kiln_error_clear();
        assert_refused(kiln_data_find(data, "deep"), "'deep' has more than 8 axes");
        kiln_data_destroy(data);
    }
}

static void malformed_safetensors_are_refused_with_the_cause(void **state) {
    (void)state;
    assert_refused(safetensors(ONE("F64", "2", "0,16"), 0, 9), "'a' ends 7 bytes after");
    assert_refused(safetensors(ONE("F64", "2", "0,16"), 0, 24), "do not add up");
    assert_refused(safetensors(ONE("F64", "3", "0,16"), 0, 16), "do not fit its shape");
    assert_refused(safetensors(ONE("F64", "2", "16,0"), 0, 16), "bad data_offsets");
    assert_refused(safetensors(ONE("F64", "-2", "0,16"), 0, 16), "bad shape");
    assert_refused(safetensors(ONE("F64", "4294967296,4294967296", "0,0"), 0, 0), "bad shape");
    assert_refused(safetensors("{'a':3}", 0, 0), "'a' has no dtype");
    assert_refused(safetensors("{'a':{", 0, 0), "not valid JSON");
    assert_refused(
        safetensors("{" ENTRY("a", "F64", "2", "0,16") "," ENTRY("b", "F64", "1", "8,16") "}", 0,
                    24),
        "'b' overlaps");
    assert_int_equal(truncate("d.safetensors", 30), 0);
    assert_refused(kiln_data_read("d.safetensors"), "cut short in its header");
    assert_refused(files_read_data("t.safetensors", "x,y\n1,2\n3,4\n"), "not a safetensors file");
}

/* Gzips the file if its name says so. */
static kiln_data *read_bytes(const char *path, const void *head, size_t head_bytes,
                             const void *values, size_t value_bytes) {
    remove(path);
    gzFile file = gzopen(path, strstr(path, ".gz") ? "w" : "wT");
    assert_non_null(file);
    gzwrite(file, head, (unsigned)head_bytes);
    gzwrite(file, values, (unsigned)value_bytes);
    assert_int_equal(gzclose(file), Z_OK);
    return kiln_data_read(path);
}

static kiln_data *npy_of(const char *type, const char *rest, const void *values, size_t bytes) {
    char head[128] = "\x93NUMPY\1\0\x76";
    snprintf(head + 10, sizeof head - 10, "{'descr': '%s', 'fortran_order': %s}", type, rest);
    return read_bytes("x.npy.gz", head, sizeof head, values, bytes);
}

#define BYTES(literal) literal, sizeof(literal) - 1
#define VALUES(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})
#define assert_gives(reading, ...)                                                                 \
    do {                                                                                           \
        kiln_data *read_ = (reading);                                                              \
        assert_array(read_, __VA_ARGS__);                                                          \
        kiln_data_destroy(read_);                                                                  \
    } while (0)

static void other_types_and_orders_are_converted(void **state) {
    (void)state;
    const char *pair = "False, 'shape': (2,)";
    assert_gives(npy_of("|i1", pair, BYTES("\xff\x7f")), "x", KILN_I8, "(2)",
                 VALUES(int8_t, -1, 127));
    assert_gives(npy_of(">u2", pair, BYTES("\xff\xfe\0\1")), "x", KILN_U16, "(2)",
                 VALUES(uint16_t, 65534, 1));
    assert_gives(npy_of("<u4", pair, VALUES(uint32_t, UINT32_MAX, 2)), "x", KILN_I64, "(2)",
                 VALUES(int64_t, UINT32_MAX, 2));
    assert_gives(npy_of(">f2", pair, BYTES("\xbe\0\x7b\xff")), "x", KILN_F16, "(2)",
                 VALUES(uint16_t, 0xbe00, 0x7bff));
    assert_gives(npy_of("<f8", "True, 'shape': (2, 1, 3)", reals, sizeof reals), "x", KILN_F64,
                 "(2, 1, 3)", VALUES(double, 1.5, 3, 5, -2, 4, 6));
    const char head[] =
        "\x3b\0\0\0\0\0\0\0{\"a\":{\"dtype\":\"BF16\",\"shape\":[2],\"data_offsets\":[0,4]}}    ";
    assert_gives(read_bytes("any.gz", BYTES(head), VALUES(uint16_t, 0x3fc0, 0xc000)), "a",
                 KILN_BF16, "(2)", VALUES(uint16_t, 0x3fc0, 0xc000));

    kiln_data *data = npy_of("<u8", pair, VALUES(uint64_t, 1, UINT64_MAX));
    assert_refused(kiln_data_find(data, "x"), "holds a number of 2^63 or more");
    kiln_data_destroy(data);
    data = npy_of("<U2", pair, VALUES(uint32_t, 0xe9, 0, 'a', 'b'));
    kiln_coding coding;
    assert_ok(kiln_data_codes(kiln_data_find(data, "x"), &coding));
    assert_string_equal(coding.labels[0], "ab");
    assert_string_equal(coding.labels[1], "é");
    kiln_data_destroy(data);
}

static void idx_gives_an_array_named_as_its_file_or_as_asked(void **state) {
    (void)state;
    const char head[] = "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\2";
    assert_gives(read_bytes("train-images-idx3-ubyte.gz", BYTES(head), BYTES("abcd")),
                 "train-images", KILN_U8, "(2, 1, 2)", BYTES("abcd"));
    assert_gives(read_bytes("y.idx", BYTES("\0\0\x0d\1\0\0\0\1"), BYTES("\xbf\xc0\0\0")), "y",
                 KILN_F32, "(1)", VALUES(float, -1.5F));
    assert_refused(read_bytes("short", BYTES(head), BYTES("abc")),
                   "cut short: its shape (2, 1, 2) needs 4 bytes");
    assert_refused(read_bytes("short", head, 9, BYTES("")), "cut short in its header");
    assert_refused(read_bytes("deep", BYTES("\0\0\x08\x09"), BYTES("")), "more than 8 axes");

    kiln_data *data = kiln_data_create();
    assert_ok(kiln_data_read_as(data, "images", "train-images-idx3-ubyte.gz"));
    assert_int_equal(kiln_data_size(data, "images", 2), 2);

    kiln_data_destroy(data);
}

/* A change to the file shows through, so no copy was made. */
static void values_stay_in_the_file(void **state) {
    (void)state;
    kiln_data *sets[] = {npy("'<f8'", "False", "(6,)", 48),
                         safetensors(ONE("F64", "6", "0,48"), 0, 48)};
    for (int i = 0; i < 2; i++) {
        int descriptor = open(i ? "d.safetensors" : "x.npy", O_WRONLY);
        assert_true(descriptor >= 0 && lseek(descriptor, -8, SEEK_END) > 0);
        assert_int_equal(write(descriptor, reals, 8), 8);
        close(descriptor);
        assert_close(files_numbers(sets[i], i ? "a" : "x")[5], 1.5, 0, 0);
        kiln_data_destroy(sets[i]);
    }
}

static void the_checksum_is_the_standard_one(void **state) {
    (void)state;
    assert_int_equal(kiln_crc32(0, "123456789", 9), 0xcbf43926);
    assert_int_equal(kiln_crc32(kiln_crc32(0, "1234", 4), "56789", 5), 0xcbf43926);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(npy_gives_an_array_named_as_its_file),
        cmocka_unit_test(a_malformed_npy_is_refused_with_the_cause),
        cmocka_unit_test(safetensors_gives_each_of_its_arrays),
        cmocka_unit_test(malformed_safetensors_are_refused_with_the_cause),
        cmocka_unit_test(other_types_and_orders_are_converted),
        cmocka_unit_test(idx_gives_an_array_named_as_its_file_or_as_asked),
        cmocka_unit_test(values_stay_in_the_file),
        cmocka_unit_test(the_checksum_is_the_standard_one)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
