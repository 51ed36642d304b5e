/* Cells that came as text, kept in little more room than their values, yet with their spellings.
 * A column holds doubles and notes (io/text/fast_number.h) until a cell is not a number. From then
 * on it holds a dictionary, and each cell's number in that. */
#ifndef KILN_IO_DATA_COLUMN_H
#define KILN_IO_DATA_COLUMN_H

#include "io/text/dictionary.h"
#include "io/text/fast_number.h"

enum { KILN_POINT, KILN_COMMA, KILN_MARKS };

typedef struct kiln_column {
    int64_t count, capacity;
    double *values;
    uint8_t *notes;
    size_t noted, note_capacity;
    char mark; /* that of an earlier cell, or KILN_NO_MARK */
    bool is_text;
    int32_t *entries;
    kiln_dictionary words;
    int64_t expected; /* a guess at the final count, or 0 */

    /* Positions here count from 1, and 0 is none. */
    int64_t first_mark[KILN_MARKS], first_answer, first_bracket;
    int64_t first_bare_word; /* for a missing value, such as NA; in quotes it may be a label */
    bool has_missing_word;   /* in quotes or not */
    int64_t doubted;         /* a number that is read as a decimal, though it may be thousands */
    bool clear[KILN_MARKS];  /* some cell's mark cannot be separating thousands */
    int64_t refused;         /* the cell that keeps the column from being numbers */
    kiln_excerpt refused_text;
    const char *reason; /* static */
} kiln_column;

#define KILN_COLUMN_START ((kiln_column){.mark = KILN_NO_MARK})
void kiln_column_free(kiln_column *column);

/* Makes room for so many more cells, and bytes of notes. */
kiln_status kiln_column_grow(kiln_column *column, int64_t cells, size_t note_bytes);
static inline kiln_status kiln_column_reserve(kiln_column *column, int64_t cells,
                                              size_t note_bytes) {
    bool roomy = column->count + cells <= column->capacity &&
                 (!note_bytes || column->noted + note_bytes <= column->note_capacity);
    return roomy ? KILN_OK : kiln_column_grow(column, cells, note_bytes);
}

/* Takes any cell that is not escaped. */
kiln_status kiln_column_add(kiln_column *column, kiln_cell cell);
/* The same, faster, for a number that tells nothing new about marks, if the column is not text. */
kiln_status kiln_column_add_plain(kiln_column *column, const kiln_plain *plain);

/* Notes the cell at a position from 0, if it is a word for a missing value. */
void kiln_column_heed_word(kiln_column *column, kiln_cell cell, int64_t position);

static inline bool kiln_column_mark_is_clear(const kiln_column *column) {
    return column->mark == KILN_NO_MARK || column->clear[column->mark == ','];
}

/* Text whose cells nearly all differ, such as names or remarks, is seldom used, and its dictionary
 * would take most of the time and memory. The first call may therefore stop looking for repeats,
 * and the second makes up for that. */
kiln_status kiln_column_review_words(kiln_column *column);
kiln_status kiln_column_find_repeats(kiln_column *column);

/* The rest are for a column that is not text. This gives each cell's number in `known`. */
kiln_status kiln_column_spell_out(const kiln_column *column, kiln_dictionary *known,
                                  int32_t *entries);
kiln_excerpt kiln_column_excerpt(const kiln_column *column, int64_t position);

/* Takes out the rows that are marked, each of `width` cells. */
void kiln_column_drop(kiln_column *column, const bool *dropped, int64_t width);

/* The position, from 1, of the first cell whose spelling and value pass the test; or 0. */
int64_t kiln_column_find(const kiln_column *column, bool (*test)(kiln_cell, double));

/* ---- decimal_marks.c: what only all the cells of a file can tell ---- */

typedef enum kiln_decimal_convention {
    KILN_ONLY_POINTS,
    KILN_USUALLY_POINTS,
    KILN_EITHER_MARK,
    KILN_USUALLY_COMMAS
} kiln_decimal_convention;

/* Notes the mark of a number that is about to be added. */
void kiln_column_heed_mark(kiln_column *column, kiln_cell cell, int kind);
/* Call once all cells are in. Sets each column's final mark, and refuses those in doubt. */
void kiln_resolve_decimal_marks(kiln_column *columns, int64_t count,
                                kiln_decimal_convention custom);

#endif
