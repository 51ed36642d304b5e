/* Reading a table. Only its structure can fail here: a cell that is not a number is noted in its
 * column, and becomes an error if a model asks that column for numbers. */
#include "io/array.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLED_ROWS = 100 };

static kiln_status fail_quote(const kiln_data_file *file, const kiln_scanner *scanner,
                              int64_t column) {
    return kiln_fail("%s line %" PRId64 ", column %" PRId64 ": %s; inside a quoted cell, write a "
                     "quote as two",
                     file->path, kiln_line_of(file->bytes, scanner->at), column + 1,
                     scanner->fault == KILN_SCAN_OPEN_QUOTE ? "a quote is never closed"
                                                            : "text follows the closing quote");
}

/* ---- The delimiter ---- */

/* The cells of the next row, or 0 if there is none or it is malformed. */
static int64_t count_cells(kiln_scanner *scanner) {
    if (!kiln_scan_past_blanks(scanner)) return 0;
    kiln_cell cell;
    int64_t count = 1;
    while (kiln_scan_cell(scanner, &cell)) count++;
    return scanner->fault ? 0 : count;
}

/* 0 if the delimiter does not split the header, else 1 plus the rows that follow in that width. */
static int rate_delimiter(const char *text, char delimiter) {
    kiln_scanner scanner = {.at = text, .delimiter = delimiter};
    int64_t width = count_cells(&scanner);
    int rating = width > 1;
    while (rating && rating < SAMPLED_ROWS && count_cells(&scanner) == width) rating++;
    return rating;
}

static kiln_status choose_delimiter(kiln_data_file *file, const char **text) {
    const char *at = *text;
    if (strncmp(at, "sep=", 4) == 0 && at[4] && strchr(",;\t|", at[4]) && strchr("\r\n", at[5])) {
        file->delimiter = at[4];
        *text += 5;
        return KILN_OK;
    }
    int commas = rate_delimiter(at, ','), semicolons = rate_delimiter(at, ';');
    int tabs = rate_delimiter(at, '\t');
    /* A tab after each comma is padding; any other tab that splits every row is a delimiter. */
    const char *tab = tabs ? strchr(at, '\t') : NULL;
    if (tab && tab > at && ((commas && tab[-1] == ',') || (semicolons && tab[-1] == ';'))) tabs = 0;
    if (tabs && tabs >= commas && tabs >= semicolons) {
        file->delimiter = '\t';
    } else if (commas && commas == semicolons) {
        return kiln_fail("%s line 1: both commas and semicolons could be the delimiter; quote the "
                         "names, or start the file with the line sep=, or sep=;",
                         file->path);
    } else {
        file->delimiter = semicolons > commas ? ';' : ',';
    }
    return KILN_OK;
}

/* ---- Decimal marks ----
 * Where commas do not split cells, they may be decimal marks, and points may then group thousands.
 * 1.234 and 1,234 could each be either, so such a column follows the clear cells of the file. */

enum { POINT, COMMA, MARKS };

typedef struct column {
    kiln_data_array *array;
    double *values;
    int64_t first[MARKS]; /* the first row with each mark, plus one */
    bool clear[MARKS];    /* some cell's mark cannot be grouping thousands */
} column;

static bool might_group(kiln_cell cell, const char *mark) {
    const char *first = cell.chars + (cell.chars[0] == '-' || cell.chars[0] == '+');
    return mark > first && mark - first <= 3 && *first != '0' &&
           cell.chars + cell.length - mark == 4 && (mark[2] | 0x20) != 'e';
}

static bool read_with_either_mark(column *c, kiln_cell cell, int64_t row) {
    for (int kind = POINT; kind < MARKS; kind++) {
        if (!kiln_cell_number(cell, ".,"[kind], &c -> values[row])) continue;
        const char *mark = c->clear[kind] ? NULL : memchr(cell.chars, ".,"[kind], cell.length);
        if (mark && !c->first[kind]) c->first[kind] = row + 1;
        if (mark && !might_group(cell, mark)) c->clear[kind] = true;
        return true;
    }
    return false;
}

static void refuse_row(column *c, int64_t row, const char *reason) {
    c->array->first_text = row;
    c->array->text_reason = reason;
}

static void settle_marks(column *columns, int64_t count) {
    bool clear[MARKS] = {false, false};
    for (column *c = columns; c < columns + count; c++) {
        if (c->array->first_text >= 0) continue;
        for (int kind = POINT; kind < MARKS; kind++) clear[kind] |= c->clear[kind];
    }
    for (column *c = columns; c < columns + count; c++) {
        if (c->array->first_text >= 0) continue;
        int64_t point = c->first[POINT], comma = c->first[COMMA];
        if (point && comma) {
            refuse_row(c, (point > comma ? point : comma) - 1,
                       "has another decimal mark than the rows above; use one, and no thousands "
                       "separator");
        } else if ((comma && !c->clear[COMMA] && (!clear[COMMA] || clear[POINT])) ||
                   (point && !c->clear[POINT] && clear[COMMA] && !clear[POINT])) {
            refuse_row(c, point + comma - 1,
                       "is ambiguous: its mark may be decimal or may separate thousands; write "
                       "decimal points throughout, and no thousands separator");
        } else if (comma) {
            c->array->mark = ',';
        }
    }
}

/* ---- Rows ---- */

static kiln_status read_header(kiln_data *data, kiln_data_file *file, kiln_scanner *scanner) {
    if (!kiln_scan_past_blanks(scanner)) {
        return kiln_fail("%s is empty; a table starts with a line of column names", file->path);
    }
    for (bool more = true; more; file->columns++) {
        kiln_cell name;
        more = kiln_scan_cell(scanner, &name);
        if (scanner->fault) return fail_quote(file, scanner, file->columns);
        kiln_data_array *array = kiln_data_append(data, name, file);
        if (!array) return KILN_FAILED;
        array->column = file->columns;
    }
    file->body = scanner->at;
    return KILN_OK;
}

static kiln_status fail_width(const kiln_data_file *file, const char *row, int64_t cells) {
    const char *advice = "keep each row's empty cells";
    if (cells > file->columns) {
        advice = "quote any cell that holds the delimiter, and put nothing above the header";
    }
    return kiln_fail("%s line %" PRId64 " has %" PRId64 " cell%s, but the header on line %" PRId64
                     " has %" PRId64 "; %s",
                     file->path, kiln_line_of(file->bytes, row), cells, cells == 1 ? "" : "s",
                     kiln_line_of(file->bytes, file->body) - 1, file->columns, advice);
}

static kiln_status read_row(kiln_data_file *file, kiln_scanner *scanner, column *columns) {
    const char *start = scanner->at;
    int64_t cells = 0, row = file->rows;
    for (bool more = true; more; cells++) {
        kiln_cell cell;
        more = kiln_scan_cell(scanner, &cell);
        if (scanner->fault) return fail_quote(file, scanner, cells);
        if (cells >= file->columns || columns[cells].array->first_text >= 0) continue;
        column *c = &columns[cells];
        bool number = file->delimiter == ',' ? kiln_cell_number(cell, '.', &c->values[row])
                                             : read_with_either_mark(c, cell, row);
        if (!number) refuse_row(c, row, NULL);
    }
    if (cells != file->columns) return fail_width(file, start, cells);
    file->rows++;
    return KILN_OK;
}

static kiln_status read_rows(kiln_data_file *file, kiln_scanner *scanner, column *columns) {
    /* Untouched pages cost nothing, so it is enough to bound the rows. */
    const char *end = scanner->at + strlen(scanner->at);
    int64_t lines = kiln_line_of(scanner->at, end), fitting = (end - scanner->at) / file->columns;
    int64_t capacity = (lines < fitting ? lines : fitting) + 2;
    for (column *c = columns; c < columns + file->columns; c++) {
        c->values = kiln_array_allocate(c->array, KILN_F64, capacity);
        if (!c->values) return KILN_FAILED;
    }
    for (kiln_scanner ahead = *scanner; kiln_scan_past_blanks(&ahead); ahead = *scanner) {
        /* In a table of one column, a blank line between rows is how an empty cell looks. */
        if (file->columns > 1) *scanner = ahead;
        while (scanner->at <= ahead.at) {
            if (read_row(file, scanner, columns) != KILN_OK) return KILN_FAILED;
        }
    }
    if (file->rows == 0) return kiln_fail("%s has a header but no rows", file->path);
    return KILN_OK;
}

kiln_status kiln_csv_read(kiln_data *data, kiln_data_file *file, const char *text) {
    if (choose_delimiter(file, &text) != KILN_OK) return KILN_FAILED;
    kiln_scanner scanner = {.at = text, .delimiter = file->delimiter};
    int64_t first = data->count;
    if (read_header(data, file, &scanner) != KILN_OK) return KILN_FAILED;
    column *columns = calloc((size_t)file->columns, sizeof *columns);
    if (!columns) return kiln_fail_memory();
    for (int64_t i = 0; i < file->columns; i++) columns[i].array = data->arrays[first + i];
    kiln_status status = read_rows(file, &scanner, columns);
    settle_marks(columns, file->columns);
    for (int64_t i = 0; i < file->columns; i++) {
        columns[i].array->shape = (kiln_shape){.rank = 1, .sizes = {file->rows}};
    }
    free(columns);
    return status;
}
