/* One cell's text: it reads back as it was written, a column gives back its spelling, and the fast
 * reading of a number agrees with the C library's. */
#include "io/data/column.h"
#include "io/text/fast_number_simd.h"
#include "io/write/writers.h"
#include "tests/fuzz/fuzzing.h"

static void check_writing(const char *text) {
    char *written = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&written, &length);
    FUZZ_REQUIRE(stream);
    kiln_csv_write_cell(stream, text, "");
    FUZZ_REQUIRE(fclose(stream) == 0);
    char first = written[written[0] == '"'];
    FUZZ_REQUIRE(!first || !strchr("=+-@\t\r", first));
    kiln_scanner scanner = {.at = written, .delimiter = ','};
    kiln_cell cell;
    FUZZ_REQUIRE(!kiln_scan_cell(&scanner, &cell) && !scanner.fault && !*scanner.at);
    length = kiln_cell_unescape(cell, written);
    FUZZ_REQUIRE(length == strlen(text) && memcmp(written, text, length) == 0);
    free(written);
}

static void check_column(char *text) {
    kiln_cell cell = {.chars = text, .length = strlen(text)};
    kiln_column column = KILN_COLUMN_START;
    FUZZ_REQUIRE(kiln_column_add(&column, cell) == KILN_OK);
    if (!column.is_text) {
        FUZZ_REQUIRE(!strcmp(kiln_column_excerpt(&column, 0).chars, kiln_cell_excerpt(cell).chars));
        char *comma = strchr(text, ','), *end = NULL;
        if (comma) *comma = '.';
        double expected = strtod(text, &end), value = column.values[0];
        FUZZ_REQUIRE(*end || value == expected || value != value);
    }
    kiln_column_free(&column);
}

static void check_vector_reading(const char *text, char mark) {
    char room[KILN_PLAIN_LOOKBACK + 2 * KILN_PLAIN_BYTES] = "";
    memset(room, '.', KILN_PLAIN_LOOKBACK);
    char *start = room + KILN_PLAIN_LOOKBACK;
    char *end = mempcpy(start, text, strnlen(text, KILN_PLAIN_BYTES));
    kiln_plain read, scanned;
    if (strchr(text, '\n') || !kiln_plain_read(start, end, mark, &read)) return;
    FUZZ_REQUIRE(kiln_plain_scan(start, mark, &scanned) == end);
    FUZZ_REQUIRE(read.value == scanned.value && read.digits == scanned.digits);
    FUZZ_REQUIRE(read.form == scanned.form && read.exponent == scanned.exponent);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
    char *text = strndup((const char *)bytes, count);
    FUZZ_REQUIRE(text);
    check_writing(text);
    check_vector_reading(text, '.');
    check_vector_reading(text, KILN_NO_MARK);
    check_column(text);
    free(text);
    return 0;
}
