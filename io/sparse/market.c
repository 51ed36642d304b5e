/* Reading Matrix Market's format: a banner, comments, the sizes, and a line for each entry. */
#include "io/data/array.h"

#include "base/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum { MOST_WORDS = 5, LONGEST_LINE = 1 << 20 };

typedef struct reader {
    const char *path;
    kiln_text_buffer *window;
    size_t at;
    int64_t line;
    kiln_cell words[MOST_WORDS + 1];
    int word_count;

    bool is_array, is_pattern, is_whole;
    int mirror; /* the factor of the element across the diagonal, or 0 */
    kiln_sparse_lists lists;
    int64_t capacity;
} reader;

/* ---- Lines ---- */

static bool is_space(char c) { return c == ' ' || c == '\t' || c == '\r'; }

/* Splits the next line into words. False at the end, and on failure. */
static bool read_line(reader *r) {
    const char *end;
    while (!(end = memchr(r->window->chars + r->at, '\n', r->window->length - r->at)) &&
           !r->window->ended) {
        if (r->window->length - r->at > LONGEST_LINE)
            return kiln_fail("%s line %" PRId64 " is longer than 1 MB", r->path, r->line + 1),
                   false;
        r->window->line = r->line + 1;
        if (kiln_text_buffer_advance(r->window, r->at) != KILN_OK) return false;
        r->at = 0;
    }
    const char *at = r->window->chars + r->at;
    if (!end && r->at == r->window->length) return false;
    r->at = end ? (size_t)(end + 1 - r->window->chars) : r->window->length;
    if (!end) end = r->window->chars + r->at;
    r->line++;
    for (r->word_count = 0; r->word_count <= MOST_WORDS; r->word_count++) {
        while (at < end && is_space(*at)) at++;
        if (at == end) break;
        kiln_cell *word = &r->words[r->word_count];
        for (word->chars = at; at < end && !is_space(*at);) at++;
        word->length = (size_t)(at - word->chars);
    }
    return true;
}

static bool read_filled_line(reader *r) {
    while (read_line(r))
        if (r->word_count && r->words[0].chars[0] != '%') return true;
    return false;
}

static bool word_is(kiln_cell word, const char *text) {
    return word.length == strlen(text) && strncasecmp(word.chars, text, word.length) == 0;
}

/* The line's words, of which the first `whole` are whole numbers. */
static kiln_status read_numbers(const reader *r, int count, int whole, double *numbers) {
    if (r->word_count != count)
        return kiln_fail("%s line %" PRId64 " has %s numbers; it needs %d", r->path, r->line,
                         r->word_count < count ? "too few" : "too many", count);
    for (int i = 0; i < count; i++) {
        kiln_cell word = r->words[i];
        bool known = kiln_number_read(word.chars, word.length, '.', &numbers[i]);
        if (!known && (known = word_is(word, "nan") || word_is(word, "-nan"))) numbers[i] = NAN;
        if (!known || (i < whole && !(isfinite(numbers[i]) && numbers[i] == floor(numbers[i]))))
            return kiln_fail("%s line %" PRId64 ": '%s' is not a %snumber", r->path, r->line,
                             kiln_cell_excerpt(word).chars, i < whole ? "whole " : "");
    }
    return KILN_OK;
}

/* ---- The head ---- */

static kiln_status read_banner(reader *r) {
    const kiln_cell *w = r->words;
    if (!read_line(r) || r->word_count != MOST_WORDS || !word_is(w[0], "%%MatrixMarket") ||
        !word_is(w[1], "matrix"))
        return kiln_fail("%s does not begin as a Matrix Market file does, with a line such as "
                         "%%%%MatrixMarket matrix coordinate real general",
                         r->path);
    r->is_array = word_is(w[2], "array");
    r->is_pattern = word_is(w[3], "pattern") && !r->is_array;
    r->is_whole = word_is(w[3], "integer") || word_is(w[3], "unsigned-integer");
    r->mirror = word_is(w[4], "symmetric") || word_is(w[4], "hermitian")
                    ? 1
                    : -word_is(w[4], "skew-symmetric");
    const kiln_cell *odd =
        !r->is_array && !word_is(w[2], "coordinate") ? &w[2]
        : !r->is_pattern && !r->is_whole && !word_is(w[3], "real") && !word_is(w[3], "double")
            ? &w[3]
        : !r->mirror && !word_is(w[4], "general") ? &w[4]
                                                  : NULL;
    return odd ? kiln_fail("%s line 1 says '%s', but Kiln reads a coordinate or array matrix that "
                           "is real, integer or pattern, and general, symmetric or skew-symmetric",
                           r->path, kiln_cell_excerpt(*odd).chars)
               : KILN_OK;
}

static kiln_status read_sizes(reader *r, double *count) {
    double sizes[3] = {0};
    int words = r->is_array ? 2 : 3;
    if (!read_filled_line(r)) return kiln_fail("%s is cut short before its sizes", r->path);
    if (read_numbers(r, words, words, sizes) != KILN_OK ||
        kiln_sparse_set_sides(r->path, sizes[0], sizes[1], &r->lists.matrix) != KILN_OK)
        return KILN_FAILED;
    if (r->mirror && sizes[0] != sizes[1])
        return kiln_fail("%s has a symmetry, but is not square", r->path);
    *count = !r->is_array ? sizes[2]
             : r->mirror  ? sizes[0] * (sizes[0] + r->mirror) / 2
                          : sizes[0] * sizes[1];
    return *count >= 0 ? KILN_OK : kiln_fail("%s states a negative number of entries", r->path);
}

/* ---- The entries ---- */

/* The lists grow with the lines that come, whatever the file has promised. */
static kiln_status add(reader *r, int64_t row, int64_t column, double value) {
    kiln_list *lists[] = {&r->lists.starts, &r->lists.indices, &r->lists.entries};
    int64_t at = lists[0]->count;
    if (at == r->capacity) {
        r->capacity += r->capacity / 2 + 1024;
        if (kiln_check_room(r->path, 16 * (double)r->capacity) != KILN_OK) return KILN_FAILED;
        for (int i = 0; i < 3; i++) {
            void *grown =
                realloc(lists[i]->values, (size_t)r->capacity * kiln_dtype_bytes(lists[i]->dtype));
            if (!grown) return kiln_fail_memory();
            lists[i]->values = grown;
        }
    }
    ((int32_t *)lists[0]->values)[at] = (int32_t)row;
    ((int32_t *)lists[1]->values)[at] = (int32_t)column;
    ((double *)lists[2]->values)[at] = value;
    for (int i = 0; i < 3; i++) lists[i]->count++;
    return KILN_OK;
}

static kiln_status add_mirrored(reader *r, int64_t row, int64_t column, double value) {
    if (value == 0) return KILN_OK;
    if (add(r, row, column, value) != KILN_OK) return KILN_FAILED;
    /* NOLINTNEXTLINE(readability-suspicious-call-argument): it is the transpose. */
    return r->mirror && row != column ? add(r, column, row, r->mirror * value) : KILN_OK;
}

static kiln_status read_coordinates(reader *r) {
    double numbers[3] = {[2] = 1};
    if (read_numbers(r, 3 - r->is_pattern, 2 + r->is_whole, numbers) != KILN_OK) return KILN_FAILED;
    for (int i = 0; i < 2; i++) {
        int64_t size = i ? r->lists.matrix.columns : r->lists.matrix.rows;
        if (numbers[i] < 1 || numbers[i] > (double)size)
            return kiln_fail(
                "%s line %" PRId64 ": the %s index %s is out of the range 1 to %" PRId64, r->path,
                r->line, i ? "column" : "row", kiln_cell_excerpt(r->words[i]).chars, size);
    }
    return add_mirrored(r, (int64_t)numbers[0] - 1, (int64_t)numbers[1] - 1, numbers[2]);
}

/* An array goes down each column, which with a symmetry starts at the diagonal or below it. */
static kiln_status read_element(reader *r, int64_t *row, int64_t *column) {
    double value = 0;
    if (read_numbers(r, 1, r->is_whole, &value) != KILN_OK ||
        add_mirrored(r, *row, *column, value) != KILN_OK)
        return KILN_FAILED;
    if (++*row < r->lists.matrix.rows) return KILN_OK;
    ++*column;
    *row = r->mirror ? *column + (r->mirror < 0) : 0;
    return KILN_OK;
}

static kiln_status read_all(reader *r) {
    double count = 0, found = 0;
    if (read_banner(r) != KILN_OK || read_sizes(r, &count) != KILN_OK) return KILN_FAILED;
    for (int64_t row = r->mirror < 0, column = 0; read_filled_line(r); found++) {
        if (found == count)
            return kiln_fail("%s line %" PRId64 " is beyond the %.0f entries that the file states",
                             r->path, r->line, count);
        if ((r->is_array ? read_element(r, &row, &column) : read_coordinates(r)) != KILN_OK)
            return KILN_FAILED;
    }
    if (found < count)
        kiln_fail("%s is cut short: it states %.0f entries, but has %.0f", r->path, count, found);
    return kiln_failed() ? KILN_FAILED : KILN_OK;
}

kiln_status kiln_market_read(kiln_data *data, const kiln_data_file *file, kiln_text_buffer *window,
                             kiln_cell name) {
    reader r = {.path = file->path,
                .window = window,
                .lists = {.format = KILN_BY_ENTRIES,
                          .starts.dtype = KILN_I32,
                          .indices.dtype = KILN_I32,
                          .entries.dtype = KILN_F64}};
    kiln_data_array *array = read_all(&r) == KILN_OK ? kiln_data_append(data, name, file) : NULL;
    kiln_status status = array ? kiln_array_take_sparse(array, file->path, &r.lists) : KILN_FAILED;
    kiln_sparse_free(&r.lists);
    return status;
}
