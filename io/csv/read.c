/* Reading a table in one pass, a window at a time. Only its structure can fail here: a cell that is
 * not a number is noted in its column, and becomes an error if a model asks that for numbers. */
#include "io/csv/batch.h"
#include "io/csv/dialect.h"
#include "io/csv/scan.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LONGEST_LINE_MEBIBYTES = 64, LARGEST_SAMPLE_BYTES = 1 << 22, THREADED_BYTES = 1 << 21 };

typedef struct reader {
    kiln_data_file *file;
    kiln_text_buffer *window;
    kiln_scanner scanner;
    /* The scanner sees whole lines only: a NUL stands in for the first byte after them. */
    char *limit, hidden;
    int64_t line;
    int64_t consumed;          /* the bytes that have left the window */
    int64_t width;             /* a row's cells; any beyond the file's columns are empty */
    int64_t gap_line, gap_row; /* of the first line of empty cells below a row */
    kiln_csv_batch batch;
} reader;

/* ---- The window ---- */

static char *end_of_whole_lines(const kiln_text_buffer *window) {
    char *chars = window->chars;
    if (window->ended) return chars + window->length;
    /* An LF may yet come for a CR among the last two bytes. */
    char *last = memrchr(chars, '\n', window->length);
    if (!last && window->length > 2) last = memrchr(chars, '\r', window->length - 2);
    return last ? last + 1 : chars;
}

static void hide_partial_line(reader *r) {
    r->limit = end_of_whole_lines(r->window);
    r->hidden = *r->limit;
    *r->limit = '\0';
}

static bool has_more(const reader *r) { return !r->window->ended; }

static kiln_status fail_length(const reader *r) {
    bool quote = r->scanner.fault;
    int64_t line = r->line + (quote ? 0 : kiln_line_of(r->scanner.at, r->limit) - 1);
    if (!r->width && line > KILN_SAMPLED_ROWS)
        return kiln_fail("%s has no header within its first %d MiB, which is the limit",
                         r->file->path, LONGEST_LINE_MEBIBYTES);
    return kiln_fail("%s line %" PRId64 " %s %d MiB, which is the limit", r->file->path, line,
                     quote ? "has a quote that is not closed within" : "is longer than",
                     LONGEST_LINE_MEBIBYTES);
}

/* Keeps the text from the scanner on, and adds to it. */
static kiln_status read_more(reader *r) {
    kiln_text_buffer *window = r->window;
    size_t dropped = (size_t)(r->scanner.at - window->chars);
    *r->limit = r->hidden;
    if (window->length - dropped >= (size_t)LONGEST_LINE_MEBIBYTES << 20) return fail_length(r);
    window->line = r->line;
    r->consumed += (int64_t)dropped;
    if (kiln_text_buffer_advance(window, dropped) != KILN_OK) return KILN_FAILED;
    r->scanner.at = window->chars;
    r->scanner.fault = KILN_QUOTES_OK;
    hide_partial_line(r);
    return KILN_OK;
}

static kiln_status read_sample(reader *r) {
    for (;;) {
        const char *body = kiln_past_comments(r->scanner.at);
        int64_t lines = kiln_line_of(body, r->limit) - 1;
        bool large = r->limit - body > LARGEST_SAMPLE_BYTES;
        if (!has_more(r) || lines >= KILN_SAMPLED_ROWS || (large && lines > 1)) return KILN_OK;
        if (read_more(r) != KILN_OK) return KILN_FAILED;
    }
}

static kiln_status fail_quote(const reader *r, int64_t line, int64_t column) {
    return kiln_fail("%s line %" PRId64 ", column %" PRId64 ": %s" KILN_QUOTE_ADVICE, r->file->path,
                     line, column + 1,
                     r->scanner.fault == KILN_OPEN_QUOTE
                         ? "a quote is never closed"
                         : "a quote is closed only on a later line, and text follows it");
}

static bool quote_may_close(const reader *r) {
    return r->scanner.fault == KILN_OPEN_QUOTE && has_more(r);
}

/* ---- The header ---- */

/* NumPy writes its header as a comment. */
static kiln_cell without_comment_sign(kiln_cell name) {
    if (name.quoted || name.length <= 2 || memcmp(name.chars, "# ", 2) != 0) return name;
    return (kiln_cell){.chars = name.chars + 2, .length = name.length - 2};
}

static kiln_status read_names(reader *r, kiln_data *data, bool row_names) {
    int64_t first = data->count;
    if (row_names && !kiln_data_append(data, (kiln_cell){.chars = ""}, r->file)) return KILN_FAILED;
    for (bool more = true; more;) {
        int64_t column = data->count - first;
        kiln_cell name;
        const char *start = r->scanner.at;
        more = kiln_scan_cell(&r->scanner, &name);
        if (r->scanner.fault) return fail_quote(r, r->line, column);
        r->line += kiln_line_of(start, r->scanner.at) - 1;
        if (column >= r->width) continue;
        if (!kiln_data_append(data, column ? name : without_comment_sign(name), r->file))
            return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status read_header(reader *r, kiln_data *data) {
    kiln_data_file *file = r->file;
    kiln_dialect dialect;
    if (read_sample(r) != KILN_OK) return KILN_FAILED;
    if (kiln_dialect_find(file->path, r->scanner.at, &dialect) != KILN_OK) return KILN_FAILED;
    if (!dialect.header)
        return kiln_fail("%s is empty%s; a table starts with a line of column names", file->path,
                         has_more(r) ? " in its first lines" : "");
    r->line = file->header_line = kiln_line_of(r->scanner.at, dialect.header);
    if (dialect.width > KILN_MOST_ARRAYS)
        return kiln_fail("%s line %" PRId64 " has %" PRId64 " columns, but the limit is %d; save a "
                         "wide matrix as .npy",
                         file->path, r->line, dialect.width, KILN_MOST_ARRAYS);
    r->scanner = (kiln_scanner){dialect.header, dialect.delimiter, .lenient = true};
    r->width = dialect.width;
    int64_t first = data->count;
    if (read_names(r, data, dialect.row_names) != KILN_OK) return KILN_FAILED;

    r->batch = (kiln_csv_batch){file, data->arrays + first, .delimiter = dialect.delimiter};
    file->columns = malloc((size_t)(data->count - first + 1) * sizeof *file->columns);
    if (!file->columns) return kiln_fail_memory();
    file->column_count = data->count - first;
    for (int64_t i = 0; i < file->column_count; i++) file->columns[i] = KILN_COLUMN_START;
    return KILN_OK;
}

/* ---- Rows ---- */

static kiln_status fail_width(const reader *r, int64_t line, int64_t cells, int64_t width) {
    const char *advice = "keep each row's empty cells, and put no notes or totals among the rows";
    if (cells > width) {
        advice = "quote any cell that holds the delimiter or a decimal comma, and give each column "
                 "a name";
    } else if (!*r->scanner.at && !has_more(r) && !strchr("\r\n", r->scanner.at[-1])) {
        advice = "the file may be cut short";
    }
    return kiln_fail("%s line %" PRId64 " has %" PRId64 " cell%s, but the header on line %" PRId64
                     " calls for %" PRId64 "; %s",
                     r->file->path, line, cells, cells == 1 ? "" : "s", r->file->header_line, width,
                     advice);
}

/* Room in the batch for one more row; NULL on failure. */
static uint32_t *next_starts(kiln_csv_batch *batch) {
    size_t stride = (size_t)batch->file->column_count + 1, used = (size_t)batch->rows * stride;
    if (used + stride > batch->capacity) {
        uint32_t *starts = realloc(batch->starts, (2 * used + stride) * sizeof *starts);
        if (!starts) return kiln_fail_memory(), NULL;
        batch->starts = starts;
        batch->capacity = 2 * used + stride;
    }
    return batch->starts + used;
}

/* Whether the cells past the columns are only what trailing delimiters make. */
static bool has_empty_rest(const reader *r, const kiln_row_scan *s) {
    kiln_scanner rest = {r->window->chars + s->starts[s->most], r->scanner.delimiter,
                         .lenient = true};
    kiln_cell cell = {0};
    while (kiln_scan_cell(&rest, &cell) && cell.length == 0) continue;
    return cell.length == 0;
}

/* A cell with line breaks may be the work of two stray quotes, such as ditto marks. Then each of
 * the row's lines is a whole row by itself. With commas, two lines of prose can be so by chance. */
static bool swallows_rows(const reader *r, const char *start) {
    char delimiter = r->scanner.delimiter;
    int64_t rows = 0;
    for (const char *at = start; at < r->scanner.at; at = kiln_past_line_end(at)) {
        int64_t cells = 1;
        const char *line = at;
        for (; !strchr("\r\n", *at); at++) cells += *at == delimiter;
        if (at > line && cells != r->width) return false;
        rows += at > line;
    }
    return r->width > 1 && rows > (delimiter == ',' ? 2 : 1);
}

static void skip_line(reader *r, const char *start) {
    r->scanner.at = kiln_past_line_end(start + strcspn(start, "\r\n"));
    r->scanner.fault = KILN_QUOTES_OK;
    r->line++;
}

/* Leaves the scanner where it was, with its fault, if the row may end in a later window. */
static kiln_status read_row(reader *r) {
    const char *start = r->scanner.at;
    int64_t columns = r->file->column_count, line = r->line;
    kiln_row_scan s = {.starts = next_starts(&r->batch), .most = columns};
    if (!s.starts) return KILN_FAILED;
    kiln_row_scan_row(&r->scanner, r->window->chars, &s);
    if (quote_may_close(r)) {
        r->scanner.at = start;
        return KILN_OK;
    }
    bool fits = !r->scanner.fault && (s.cells == columns || s.cells == r->width);
    if (kiln_may_be_comment(start) && !fits) return skip_line(r, start), KILN_OK;
    if (r->scanner.fault) return fail_quote(r, line + s.lines, s.cells);
    if (s.lines > 0 && swallows_rows(r, start))
        return kiln_fail("%s line %" PRId64 " opens a quote that line %" PRId64 " closes, yet each "
                         "of those lines is a whole row; remove stray quotes, or put their cells "
                         "in quotes" KILN_QUOTE_ADVICE,
                         r->file->path, line, line + s.lines);
    if (!fits) return fail_width(r, line, s.cells, r->width);
    if (s.cells != columns && !has_empty_rest(r, &s)) return fail_width(r, line, s.cells, columns);
    r->line += s.lines + 1;
    r->batch.rows++;
    return kiln_file_add_row(r->file, line);
}

/* In a table of one column, a blank line between rows is how an empty cell looks. */
static kiln_status add_empty_rows(reader *r, int64_t count) {
    for (; count > 0 && r->width == 1; count--) {
        uint32_t *starts = next_starts(&r->batch);
        if (!starts || kiln_file_add_row(r->file, r->line - count) != KILN_OK) return KILN_FAILED;
        starts[0] = (uint32_t)(r->limit - r->window->chars);
        starts[1] = starts[0] + 1;
        r->batch.rows++;
    }
    return KILN_OK;
}

/* From the rows so far and the file's size, so that each column is allocated about once. */
static kiln_status foresee_rows(const reader *r) {
    const double margin = 1.1;
    const kiln_data_file *file = r->file;
    double rows = (double)file->rows, bytes = (double)file->column_count * sizeof(double) * rows;
    if (kiln_check_room(file->path, bytes) != KILN_OK) return KILN_FAILED;
    if (file->rows < KILN_SAMPLED_ROWS || file->rows < file->columns[0].expected) return KILN_OK;
    double growth = (double)r->window->stream->size / (double)r->consumed;
    if (kiln_check_room(file->path, bytes * growth / 4) != KILN_OK) return KILN_FAILED;
    for (int64_t i = 0; i < file->column_count; i++)
        file->columns[i].expected = (int64_t)(margin * rows * growth);
    return KILN_OK;
}

/* The last row is held back if it calls itself a total, until the others can show that it is. */
static kiln_status store_rows(reader *r) {
    kiln_csv_batch *batch = &r->batch;
    kiln_data_file *file = r->file;
    int64_t last = batch->rows - 1;
    batch->chars = r->window->chars;
    if (last >= 0 && file->total_line)
        return kiln_fail("%s line %" PRId64 " totals the rows above it, yet more follow; remove it",
                         file->path, file->total_line);
    if (last < 0 || !kiln_csv_batch_row_says_total(batch, last)) return kiln_csv_batch_store(batch);
    batch->rows--;
    file->rows--;
    if (kiln_csv_batch_store(batch) != KILN_OK) return KILN_FAILED;
    if (kiln_csv_batch_row_is_total(batch, last)) {
        file->total_line = kiln_file_line(file, file->rows);
        return KILN_OK;
    }
    size_t stride = (size_t)file->column_count + 1;
    memmove(batch->starts, batch->starts + (size_t)last * stride, stride * sizeof *batch->starts);
    batch->rows++;
    file->rows++;
    return kiln_csv_batch_store(batch);
}

/* pandas writes a row of missing values as a spreadsheet writes a blank one. */
static void note_gap(reader *r, const char *line) {
    if (r->gap_line || r->file->rows == 0 ||
        !memchr(line, r->scanner.delimiter, (size_t)(r->scanner.at - line)))
        return;
    r->gap_line = r->line;
    r->gap_row = r->file->rows;
}

static kiln_status next_window(reader *r) {
    bool was_small = r->consumed < THREADED_BYTES;
    if (store_rows(r) != KILN_OK || read_more(r) != KILN_OK) return KILN_FAILED;
    if (was_small && r->consumed >= THREADED_BYTES) kiln_csv_batch_use_threads(&r->batch);
    return foresee_rows(r);
}

static kiln_status read_rows(reader *r) {
    for (int64_t blanks = 0;;) {
        const char *line = r->scanner.at;
        if (r->scanner.at == r->limit || r->scanner.fault) {
            if (!has_more(r)) return store_rows(r);
            if (next_window(r) != KILN_OK) return KILN_FAILED;
        } else if (kiln_scan_blank_line(&r->scanner)) {
            note_gap(r, line);
            blanks++;
            r->line++;
        } else {
            if (add_empty_rows(r, blanks) != KILN_OK || read_row(r) != KILN_OK) return KILN_FAILED;
            blanks = 0;
        }
    }
}

/* Semicolons are what spreadsheets use where the comma is the decimal mark. */
static kiln_decimal_convention custom_of(const reader *r) {
    if (r->scanner.delimiter == ',') return KILN_USUALLY_POINTS;
    return r->scanner.delimiter == ';' && r->width > 1 ? KILN_USUALLY_COMMAS : KILN_EITHER_MARK;
}

kiln_status kiln_csv_read(kiln_data *data, kiln_data_file *file, kiln_text_buffer *window) {
    reader r = {.file = file, .window = window, .scanner.at = window->chars, .line = 1};
    hide_partial_line(&r);
    kiln_status status = read_header(&r, data) == KILN_OK ? read_rows(&r) : KILN_FAILED;
    kiln_csv_batch_free(&r.batch);
    if (status != KILN_OK) return KILN_FAILED;
    if (file->rows == 0) return kiln_fail("%s has a header but no rows", file->path);
    if (r.gap_row < file->rows) file->gap_line = r.gap_line;
    kiln_resolve_decimal_marks(file->columns, file->column_count, custom_of(&r));
    for (int64_t i = 0; i < file->column_count; i++) {
        r.batch.arrays[i]->shape = (kiln_shape){.rank = 1, .sizes = {file->rows}};
        kiln_array_use_column(r.batch.arrays[i], &file->columns[i]);
    }
    return KILN_OK;
}
