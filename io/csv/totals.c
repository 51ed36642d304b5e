/* Telling a spreadsheet's row of totals from data: it says so, and it sums the rows above. */
#include "base/unicode.h"
#include "io/csv/batch.h"

#include <math.h>
#include <strings.h>

enum { LABEL_COLUMNS = 4, LONGEST_CELL = 48 };

static bool says_total(kiln_cell cell) {
    static const char *const words[] = {
        "total", "totals", "totale", "totaal", "totalt",         "sum",       "summe",
        "summa", "suma",   "somme",  "gesamt", "gesamtergebnis", "insgesamt", "razem",
        "итого", "всего",  "合計",   "合计",   "总计",           "overall",   "all"};
    char text[LONGEST_CELL];
    if (cell.length >= sizeof text) return false;
    *(char *)mempcpy(text, cell.chars, cell.length) = '\0';
    char *rest = text;
    for (const char *word; (word = strsep(&rest, " :()*"));)
        for (size_t i = 0; i < sizeof words / sizeof *words; i++)
            if (kiln_utf8_same_letters(word, words[i])) return true;
    return false;
}

/* Each cell was rounded on its own for display, so the total may be off by a few last digits. */
static bool is_sum(const kiln_column *column, const char *text, char mark) {
    const double loosest = 0.01, tightest = 1e-9;
    double total = 0, sum = 0, terms = 0;
    if (!kiln_number_read(text, strlen(text), mark, &total) || !isfinite(total)) return false;
    for (int64_t i = 0; i < column->count; i++) {
        if (column->values[i] == 0 || isnan(column->values[i])) continue;
        sum += column->values[i];
        terms++;
    }
    const char *decimals = strchr(text, mark);
    double unit = decimals ? pow(10, -(double)strlen(decimals + 1)) : 1, size = fabs(total);
    return terms >= 2 &&
           fabs(sum - total) <= fmin(unit * sqrt(terms), loosest * size) + tightest * fmax(size, 1);
}

/* A total may be the only cell of its column that is large enough for a thousands separator. */
static bool sums_column(const kiln_column *column, kiln_cell cell) {
    char room[KILN_SIGNED_BYTES], text[LONGEST_CELL];
    cell = kiln_cell_with_hyphen(cell, room);
    if (column->is_text || cell.length >= sizeof text) return false;
    for (int kind = 0; kind < KILN_MARKS; kind++) {
        char *out = text;
        for (size_t i = 0; i < cell.length; i++)
            if (cell.chars[i] != ",."[kind]) *out++ = cell.chars[i];
        *out = '\0';
        if (is_sum(column, text, ".,"[kind])) return true;
    }
    return false;
}

bool kiln_csv_batch_row_says_total(const kiln_csv_batch *batch, int64_t row) {
    for (int64_t i = 0; i < batch->file->column_count && i < LABEL_COLUMNS; i++) {
        if (says_total(kiln_csv_batch_cell(batch, row, i))) return true;
    }
    return false;
}

/* A label that earlier rows have too is a group's, such as the oil company's. */
static bool is_new_label(const kiln_column *column, kiln_cell cell) {
    for (int32_t i = 0; column->is_text && i < column->words.count; i++) {
        kiln_cell known = kiln_dictionary_entry(&column->words, i);
        if (known.length == cell.length && !memcmp(known.chars, cell.chars, cell.length))
            return false;
    }
    return true;
}

bool kiln_csv_batch_row_is_total(const kiln_csv_batch *batch, int64_t row) {
    bool labelled = false, sums = false;
    for (int64_t i = 0; i < batch->file->column_count && !(labelled && sums); i++) {
        const kiln_column *column = &batch->file->columns[i];
        kiln_cell cell = kiln_csv_batch_cell(batch, row, i);
        labelled |= i < LABEL_COLUMNS && says_total(cell) && is_new_label(column, cell);
        sums = sums || sums_column(column, cell);
    }
    return labelled && sums;
}
