/* The demo's table and a JSON data set, saved in every mixture of the ordinary ways, and as other
 * programs have saved a small table: each must read as the clean file does, to the bit. */
#include "io/data/data.h"
#include "tests/support/files.h"

#include <ctype.h>
#include <glob.h>
#include <iconv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))
#define DEMO KILN_TEST_SOURCE_DIR "/examples/data/radon.csv"
#define SAVED KILN_TEST_SOURCE_DIR "/tests/io/saved"

/* ---- Comparing ---- */

static void assert_same_array(const kiln_data_array *got, const kiln_data_array *clean,
                              const char *way) {
    kiln_source a = {0}, b = {0};
    kiln_coding x = {0}, y = {0};
    bool numbers = kiln_data_numbers(clean, &b) == KILN_OK;
    kiln_error_clear();
    if ((numbers ? kiln_data_numbers(got, &a) : kiln_data_codes(got, &x)) != KILN_OK)
        fail_msg("%s: %s", way, kiln_error());
    if (!numbers) assert_ok(kiln_data_codes(clean, &y));
    if (!kiln_shape_equal(kiln_data_shape(got), kiln_data_shape(clean)))
        fail_msg("%s: the shape", way);
    for (int64_t i = 0; i < kiln_shape_count(kiln_data_shape(clean)); i++) {
        bool same = false;
        if (numbers) {
            double u = ((const double *)a.values)[i], v = ((const double *)b.values)[i];
            same = u == v || (isnan(u) && isnan(v));
        } else {
            int32_t code = ((const int32_t *)x.codes.values)[i];
            same = code == ((const int32_t *)y.codes.values)[i] &&
                   !strcmp(x.labels[code], y.labels[code]);
        }
        if (!same) fail_msg("%s: %s differs", way, kiln_data_locate(got, i).chars);
    }
}

static void assert_reads_as(const char *path, const char *encoding, const kiln_data *clean,
                            const char *way) {
    kiln_data *data = kiln_data_create();
    if (kiln_data_read_into(data, path, .encoding = encoding) != KILN_OK)
        fail_msg("%s: %s", way, kiln_error());
    for (int64_t i = 0; i < kiln_data_count(clean); i++) {
        const kiln_data_array *array = kiln_data_at(clean, i);
        const kiln_data_array *got = kiln_data_find(data, kiln_data_name(array));
        if (!got) fail_msg("%s: %s", way, kiln_error());
        assert_same_array(got, array, way);
    }
    kiln_data_destroy(data);
}

/* ---- Saving ---- */

static const struct {
    const char *name, *mark;
} encodings[] = {{"UTF-8", ""},
                 {"UTF-8", "\xef\xbb\xbf"},
                 {"WINDOWS-1252", ""},
                 {"UTF-16LE", "\xff\xfe"},
                 {"UTF-16BE", "\xfe\xff"},
                 {"UTF-16LE", ""}};
static const char *const line_ends[] = {"\n", "\r\n", "\r", "\r\r\n"};

static const char *told(int encoding) {
    return *encodings[encoding].mark ? NULL : encodings[encoding].name;
}

static void save(const char *path, kiln_text *text, int encoding, bool gzipped) {
    size_t left = text->length, room = 2 * left;
    char *bytes = malloc(room + 1), *in = text->chars, *out = bytes;
    iconv_t converter = iconv_open(encodings[encoding].name, "UTF-8");
    assert_true(bytes && iconv(converter, &in, &left, &out, &room) == 0);
    iconv_close(converter);
    remove(path);
    gzFile file = gzopen(path, gzipped ? "w1" : "wT");
    assert_non_null(file);
    gzputs(file, encodings[encoding].mark);
    gzwrite(file, bytes, (unsigned)(out - bytes));
    assert_int_equal(gzclose(file), Z_OK);
    free(bytes);
    kiln_text_free(text);
}

typedef struct way {
    int dialect, quotes, line_end, title, blanks, spaces, letters, words, extra, encoding, gzipped;
} way;
static const way choices = {7, 3, COUNT(line_ends), 5, 3, 2, 3, 5, 4, COUNT(encodings), 2};
static const char delimiters[] = ",;;\t\t|,", marks[] = ".,..,.,";

static void add_cell(kiln_text *text, const way *w, const char *cell, bool number, bool last) {
    char delimiter = delimiters[w->dialect], copy[64];
    snprintf(copy, sizeof copy, "%s", cell);
    if (number && strchr(copy, '.')) *strchr(copy, '.') = marks[w->dialect];
    bool quoted = w->quotes > number || strchr(copy, delimiter) || strpbrk(copy, "\"\n");
    const char *quote = quoted ? "\"" : "", *space = w->spaces ? " " : "";
    kiln_text_add(text, "%s%s%s%s%s%s", space, quote, copy, quote, space,
                  last ? line_ends[w->line_end] : (char[]){delimiter, '\0'});
}

static void add_title(kiln_text *text, const way *w) {
    const char *end = line_ends[w->line_end];
    if (w->title == 1) kiln_text_add(text, "Radon in Minnesota%s", end);
    if (w->title == 2)
        kiln_text_add(text, "Radon, by county; 1987%sSource: a survey%s%s", end, end, end);
    if (w->title == 3) kiln_text_add(text, "# exported 2024-05-01, 12:30%s", end);
    for (int i = 0, cells = 3 + (w->extra > 0); w->title == 4 && i < 2 * cells; i++)
        add_cell(text, w, i ? "" : "Radon", false, i % cells == cells - 1);
}

/* The demo has no accents and no gaps, so it is given some. Row 0 is the header. */
static void add_row(kiln_text *text, const way *w, char *cells[3], int row) {
    static const char *const words[][3] = {{"0", "1", "NA"},
                                           {"FALSE", "TRUE", ""},
                                           {"False", "True", "nan"},
                                           {"no", "yes", "#N/A"},
                                           {"f", "t", "NULL"}};
    static const char *const notes[] = {
        "a \"\"5\"\" disk", "1,2", "two\nlines", "#REF!", "1e999", ""};
    char names[3][32];
    for (int i = 0; i < 3; i++) {
        snprintf(names[i], sizeof names[i], "%s", cells[i]);
        for (char *c = names[i]; row == 0 && *c; c++)
            if (w->letters == 1 || (w->letters == 2 && c == names[i])) *c = (char)toupper(*c);
    }
    if (w->extra == 1) add_cell(text, w, row ? "17" : "", true, false);
    add_cell(text, w, strcmp(names[0], "Fir") ? names[0] : "Föhre, l’Œuf", false, false);
    add_cell(text, w, row ? words[w->words][names[1][0] == '1'] : names[1], row > 0, false);
    add_cell(text, w, row % 50 == 7 ? words[w->words][2] : names[2], row > 0, w->extra < 2);
    if (w->extra >= 2)
        add_cell(text, w,
                 w->extra == 3 ? ""
                 : row         ? notes[row % COUNT(notes)]
                               : "note",
                 false, true);
    if (w->blanks == 1 && row % 3 == 0) kiln_text_add(text, "%s", line_ends[w->line_end]);
    for (int i = 0; w->blanks == 2 && row % 90 == 1 && i < 3; i++)
        add_cell(text, w, "", false, i == 2);
}

static void save_demo(const char *path, const way *w) {
    kiln_text text = {0};
    add_title(&text, w);
    char *demo = strdup(files_read(DEMO)), *rest = demo;
    for (int row = 0; rest && *rest; row++) {
        char *cells[3];
        for (int i = 0; i < 3; i++) cells[i] = strsep(&rest, ",\n");
        add_row(&text, w, cells, row);
    }
    free(demo);
    save(path, &text, w->encoding, w->gzipped);
}

/* ---- The tests ---- */

static void the_demo_reads_alike_however_it_is_saved(void **state) {
    (void)state;
    save_demo("clean.csv", &(way){0});
    kiln_data *clean = kiln_data_read("clean.csv");
    const double *y = files_numbers(clean, "log_radon");
    assert_true(kiln_data_size(clean, "county", 0) == 400 && y[0] == 1.513 && isnan(y[6]));
    const char *wanted = getenv("KILN_TEST_WAYS");
    unsigned short seed[3] = {1, 2, 3};
    for (long trial = wanted ? strtol(wanted, NULL, 10) : 500; trial > 0; trial--) {
        int picks[sizeof(way) / sizeof(int)];
        memcpy(picks, &choices, sizeof picks);
        kiln_text name = {0};
        for (int i = 0; i < COUNT(picks); i++)
            kiln_text_add(&name, "%d", picks[i] = (int)(nrand48(seed) % picks[i]));
        way w;
        memcpy(&w, picks, sizeof w);
        save_demo("t.csv", &w);
        assert_reads_as("t.csv", told(w.encoding), clean, kiln_text_string(&name));
        kiln_text_free(&name);
    }
    kiln_data_destroy(clean);
}

static void json_reads_alike_however_it_is_saved(void **state) {
    (void)state;
    /* Each ~ is a line end. */
    const char *texts[] = {
        "{\"J\":2,\"y\":[[28,-3.5],[null,Infinity]],\"on\":[1,0],\"g\":[\"Zoë\",\"a/b\"]}",
        "~{~\t\"J\": 2,~\t\"y\": [~[ 28.0 , -3.50 ],~[NaN, \"Inf\"]~],~\"on\": [true, false],~"
        "\"g\": [\"Zo\\u00eb\", \"a\\/b\"]~}~~",
        "{ \"g\" : [\"Zoë\", \"a/b\"], \"about\": {\"by\": [\"me\", {}]}, \"ragged\": [[1], []],~"
        "\"y\": [[2.8E1, -35e-1], [\"NA\", \"+inf\"]], \"on\": [\"TRUE\", \"0\"], \"J\": 2e0, "
        "\"j\": 3}"};
    kiln_data *clean = files_read_data("clean.json", texts[0]);
    assert_true(files_numbers(clean, "y")[1] == -3.5);
    for (int i = 0; i < COUNT(texts) * COUNT(line_ends) * COUNT(encodings) * 4; i++) {
        const char *path = (const char *[]){"t.json", "t.txt", "t.JSON.gz", "t"}[i % 4];
        int rest = i / 4, line_end = rest % COUNT(line_ends);
        rest /= COUNT(line_ends);
        kiln_text text = {0};
        for (const char *c = texts[rest / COUNT(encodings)]; *c; c++)
            kiln_text_add(&text, "%s", *c == '~' ? line_ends[line_end] : (char[]){*c, '\0'});
        save(path, &text, rest % COUNT(encodings), i % 4 >= 2);
        assert_reads_as(path, told(rest % COUNT(encodings)), clean, path);
    }
    kiln_data_destroy(clean);
}

/* tests/io/save_files.py had pandas, Python, R and LibreOffice write these. */
static void other_programs_files_read_alike(void **state) {
    (void)state;
    kiln_data *clean = kiln_data_read(SAVED "/clean.csv");
    assert_int_equal(kiln_data_count(clean), 4);
    glob_t found;
    assert_int_equal(glob(SAVED "/*-*", 0, NULL, &found), 0);
    assert_true(found.gl_pathc > 25);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        bool windows =
            strstr(path, "office-windows") || strstr(path, "german") || strstr(path, "csv2");
        const char *unmarked = strstr(path, "r-empty-na") ? "UTF-16LE" : NULL;
        assert_reads_as(path, windows ? "cp1252" : unmarked, clean, path);
    }
    globfree(&found);
    kiln_data_destroy(clean);
}

static void a_pipe_reads_as_a_file_does(void **state) {
    (void)state;
    save_demo("t.csv.gz", &(way){.encoding = 3, .gzipped = 1});
    kiln_data *clean = kiln_data_read("t.csv.gz");
    struct stat facts;
    int ends[2];
    assert_true(clean && stat("t.csv.gz", &facts) == 0 && pipe(ends) == 0);
    assert_int_equal(write(ends[1], files_read("t.csv.gz"), (size_t)facts.st_size), facts.st_size);
    close(ends[1]);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    assert_reads_as(path, NULL, clean, "a pipe");
    close(ends[0]);
    kiln_data_destroy(clean);
}

static void a_damaged_gzip_file_is_refused(void **state) {
    (void)state;
    save_demo("t.csv.gz", &(way){.gzipped = 1});
    FILE *file = fopen("t.csv.gz", "r+");
    assert_true(file && fseek(file, -8, SEEK_END) == 0);
    long size = ftell(file) + 8;
    fputs("oops", file);
    fclose(file);
    assert_null(kiln_data_read("t.csv.gz"));
    assert_error_contains("t.csv.gz is damaged: its gzip data cannot be unpacked (incorrect data");
    for (size -= 5; size > 1; size -= 13) {
        assert_int_equal(truncate("t.csv.gz", size), 0);
        assert_null(kiln_data_read("t.csv.gz"));
        assert_error_contains("t.csv.gz is cut short");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_demo_reads_alike_however_it_is_saved),
                                       cmocka_unit_test(json_reads_alike_however_it_is_saved),
                                       cmocka_unit_test(other_programs_files_read_alike),
                                       cmocka_unit_test(a_pipe_reads_as_a_file_does),
                                       cmocka_unit_test(a_damaged_gzip_file_is_refused)};
    return cmocka_run_group_tests(tests, files_enter_folder, files_leave_folder);
}
