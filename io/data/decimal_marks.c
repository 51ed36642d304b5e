/* Settling what single cells leave open. A comma may be a decimal mark, and a point may then
 * separate thousands. 1.234 and 1,234 could each be either, so they follow the clear cells of their
 * column, or else those of the file. A cell such as 1,2 may also be a list, so it speaks for other
 * columns only where semicolons bear it out. */
#include "io/data/column.h"

#include <math.h>

static bool might_group(kiln_cell cell, const char *mark) {
    const char *first = cell.chars + (cell.chars[0] == '-' || cell.chars[0] == '+');
    return mark > first && mark - first <= 3 && *first != '0' &&
           cell.chars + cell.length - mark == 4 && (mark[1] | 0x20) != 'e' &&
           (mark[2] | 0x20) != 'e';
}

void kiln_column_heed_mark(kiln_column *column, kiln_cell cell, int kind) {
    const char *mark = column->clear[kind] ? NULL : memchr(cell.chars, ".,"[kind], cell.length);
    if (!mark) return;
    if (!column->first_mark[kind]) column->first_mark[kind] = column->count + 1;
    column->clear[kind] = !might_group(cell, mark);
    column->mark = *mark;
}

static void refuse(kiln_column *column, int64_t position, const char *reason) {
    column->refused = position;
    column->refused_text = kiln_column_excerpt(column, position - 1);
    column->reason = reason;
}

static void settle_comma(kiln_column *column, const bool clear[KILN_MARKS],
                         kiln_decimal_convention custom) {
    int64_t first = column->first_mark[KILN_COMMA];
    if (custom == KILN_ONLY_POINTS || (custom == KILN_USUALLY_POINTS && clear[KILN_POINT])) {
        refuse(column, first,
               "is not a number, since this file has decimal points; write no decimal comma and "
               "no thousands separator");
    } else if (!column->clear[KILN_COMMA] &&
               (!clear[KILN_COMMA] || clear[KILN_POINT] || custom != KILN_USUALLY_COMMAS)) {
        refuse(column, first,
               "is ambiguous: its comma may be decimal or may separate thousands; remove the "
               "separators, or give one cell a fourth decimal");
    } else {
        column->mark = ',';
    }
}

static bool has_point(kiln_cell cell) { return memchr(cell.chars, '.', cell.length) != NULL; }

static bool is_whole(kiln_cell cell, double value) {
    return value != 0 && isfinite(value) && !has_point(cell) && strchr("-0123456789", *cell.chars);
}

static bool is_ungrouped(kiln_cell cell, double value) {
    return is_whole(cell, value) && fabs(value) >= 1000;
}

static bool ends_in_zero(kiln_cell cell, double value) {
    return value != 0 && has_point(cell) && cell.chars[cell.length - 1] == '0';
}

/* Every point of the column has three digits after it. Whatever writes 950 for 950.000 would write
 * 1.2 for 1.200, so those two together speak for thousands. */
static void settle_point(kiln_column *column, const bool clear[KILN_MARKS],
                         kiln_decimal_convention custom) {
    int64_t first = column->first_mark[KILN_POINT];
    bool ambiguous = clear[KILN_POINT] ? clear[KILN_COMMA] && custom != KILN_USUALLY_POINTS
                                       : clear[KILN_COMMA] || custom == KILN_USUALLY_COMMAS;
    bool settled =
        custom == KILN_ONLY_POINTS || (custom == KILN_USUALLY_POINTS && clear[KILN_POINT]);
    bool open = !settled && !kiln_column_find(column, is_ungrouped);
    bool mixed = open && kiln_column_find(column, is_whole);
    bool unsettled = open && custom == KILN_EITHER_MARK && !clear[KILN_POINT];
    if (ambiguous || (mixed && (unsettled || kiln_column_find(column, ends_in_zero))))
        refuse(column, first,
               "is ambiguous: its point may be decimal or may separate thousands; remove the "
               "separators, or give one cell a fourth decimal");
    else if (unsettled)
        column->doubted = first;
}

static bool has_minus(kiln_cell cell, double value) { return value < 0 && *cell.chars != '('; }

/* A table of estimates puts their standard errors in parentheses. */
static void settle_brackets(kiln_column *column) {
    if (kiln_column_find(column, has_minus))
        refuse(column, column->first_bracket,
               "is ambiguous: it would be negative, but the column also has minus signs; write it "
               "with or without one");
}

/* Among rainfalls T is a trace, and among marks F is a failure. */
static void settle_answers(kiln_column *column) {
    for (int64_t i = 0; i < column->count; i++) {
        double value = column->values[i];
        if (value == 0 || value == 1 || isnan(value)) continue;
        refuse(column, column->first_answer,
               "is ambiguous: it would be true or false, but the column has other numbers than 0 "
               "and 1; write the number that it stands for");
        return;
    }
}

void kiln_resolve_decimal_marks(kiln_column *columns, int64_t count,
                                kiln_decimal_convention custom) {
    bool clear[KILN_MARKS] = {false, false};
    for (const kiln_column *c = columns; c < columns + count; c++)
        for (int kind = 0; kind < KILN_MARKS; kind++) clear[kind] |= !c->is_text && c->clear[kind];
    for (kiln_column *c = columns; c < columns + count; c++) {
        c->mark = '.';
        if (c->is_text) continue;
        int64_t point = c->first_mark[KILN_POINT], comma = c->first_mark[KILN_COMMA];
        if (point && comma) {
            refuse(c, point > comma ? point : comma,
                   "has another decimal mark than the rows above; use one, and no thousands "
                   "separator");
        } else if (comma) {
            settle_comma(c, clear, custom);
        } else if (point && !c->clear[KILN_POINT]) {
            settle_point(c, clear, custom);
        }
        if (c->first_answer && !c->refused) settle_answers(c);
        if (c->first_bracket && !c->refused) settle_brackets(c);
    }
}
