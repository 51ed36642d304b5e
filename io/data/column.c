/* Filling a column, and getting its spellings back. */
#include "io/data/column.h"

#include "base/arena.h"
#include "base/error.h"

#include <math.h>
#include <stdlib.h>

void kiln_column_free(kiln_column *column) {
    free(column->values);
    free(column->notes);
    free(column->entries);
    kiln_dictionary_free(&column->words);
}

/* ---- Spellings ---- */

typedef struct cursor {
    const double *value;
    const uint8_t *note;
} cursor;

/* The double gives all but the last four of 19 digits, and the note's 16 bits settle those. */
static uint64_t digits_of(double value, int scale, const uint8_t *low_bits) {
    double power =
        scale >= 0 && scale < KILN_POWERS_OF_TEN ? kiln_powers_of_ten[scale] : pow(10, scale);
    uint64_t digits = (uint64_t)(fabs(value) * power + 0.5);
    if (!low_bits) return digits;
    uint16_t low = 0;
    memcpy(&low, low_bits, sizeof low);
    return digits + (uint64_t)(int16_t)(uint16_t)(low - digits);
}

/* The next cell's text, which may be put in `room`. */
static kiln_cell next_spelling(cursor *c, char room[KILN_PLAIN_BYTES]) {
    double value = *c->value++;
    int form = *c->note++, decimals = form & KILN_NOTE_DECIMALS, exponent = 0;
    if (decimals == KILN_NOTE_DECIMALS) {
        kiln_cell cell = {.chars = (const char *)c->note, .length = strlen((const char *)c->note)};
        c->note += cell.length + 1;
        return cell;
    }
    const uint8_t *low_bits = form & KILN_NOTE_LONG ? c->note : NULL;
    if (low_bits) c->note += sizeof(uint16_t);
    char *end = room + KILN_PLAIN_BYTES, *at = end;
    if (form & KILN_NOTE_EXPONENT) {
        exponent = *c->note < 128 ? *c->note : *c->note - 256;
        c->note++;
        *--at = (char)('0' + abs(exponent) % 10);
        *--at = (char)('0' + abs(exponent) / 10);
        *--at = exponent < 0 ? '-' : '+';
        *--at = 'e';
    }
    uint64_t digits = digits_of(value, decimals - exponent, low_bits);
    for (int place = 0; digits || place <= decimals; place++, digits /= 10) {
        if (place && place == decimals) *--at = form & KILN_NOTE_COMMA ? ',' : '.';
        *--at = (char)('0' + digits % 10);
    }
    if (signbit(value)) *--at = '-';
    return (kiln_cell){.chars = at, .length = (size_t)(end - at)};
}

kiln_status kiln_column_spell_out(const kiln_column *column, kiln_dictionary *known,
                                  int32_t *entries) {
    cursor c = {column->values, column->notes};
    for (int64_t first = 0; first < column->count; first += KILN_DICTIONARY_BATCH) {
        kiln_cell cells[KILN_DICTIONARY_BATCH];
        char room[KILN_DICTIONARY_BATCH][KILN_PLAIN_BYTES];
        int count = 0;
        for (; count < KILN_DICTIONARY_BATCH && first + count < column->count; count++)
            cells[count] = next_spelling(&c, room[count]);
        if (kiln_dictionary_add(known, cells, count, entries + first) != KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

kiln_excerpt kiln_column_excerpt(const kiln_column *column, int64_t position) {
    cursor c = {column->values, column->notes};
    char room[KILN_PLAIN_BYTES];
    while (position-- > 0) next_spelling(&c, room);
    return kiln_cell_excerpt(next_spelling(&c, room));
}

int64_t kiln_column_find(const kiln_column *column, bool (*test)(kiln_cell, double)) {
    cursor c = {column->values, column->notes};
    char room[KILN_PLAIN_BYTES];
    for (int64_t i = 0; i < column->count; i++)
        if (test(next_spelling(&c, room), column->values[i])) return i + 1;
    return 0;
}

void kiln_column_drop(kiln_column *column, const bool *dropped, int64_t width) {
    cursor c = {column->values, column->notes};
    char room[KILN_PLAIN_BYTES];
    int64_t count = column->count, doubted = column->doubted;
    bool had_bare_word = column->first_bare_word;
    column->count = column->first_bare_word = column->doubted = 0;
    column->noted = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *note = c.note;
        kiln_cell cell = next_spelling(&c, room);
        if (dropped[i / width]) continue;
        if (had_bare_word && isnan(column->values[i]))
            kiln_column_heed_word(column, cell, column->count);
        if (doubted && !column->doubted && i + 1 >= doubted) column->doubted = column->count + 1;
        column->values[column->count++] = column->values[i];
        memmove(column->notes + column->noted, note, (size_t)(c.note - note));
        column->noted += (size_t)(c.note - note);
    }
}

/* ---- Room ---- */

/* Pages that are never touched cost nothing, so a guess that is too large does no harm. Huge
 * pages are asked for only at the expected size, since they keep a block from growing in place. */
static void *resize(const kiln_column *column, void *block, size_t bytes) {
    block = realloc(block, bytes);
    if (!block) kiln_fail_memory();
    if (block && column->expected > 2 * column->count) kiln_prefer_huge_pages(block, bytes);
    return block;
}

static kiln_status grow_cells(kiln_column *column, int64_t needed) {
    int64_t capacity = column->expected >= needed ? column->expected : needed + column->count;
    void *block = column->is_text
                      ? resize(column, column->entries, (size_t)capacity * sizeof(int32_t))
                      : resize(column, column->values, (size_t)capacity * sizeof(double));
    if (!block) return KILN_FAILED;
    if (column->is_text) column->entries = block;
    if (!column->is_text) column->values = block;
    column->capacity = capacity;
    return KILN_OK;
}

kiln_status kiln_column_grow(kiln_column *column, int64_t cells, size_t note_bytes) {
    if (column->count + cells > column->capacity &&
        grow_cells(column, column->count + cells) != KILN_OK)
        return KILN_FAILED;
    size_t needed = column->noted + note_bytes;
    if (column->is_text || needed <= column->note_capacity) return KILN_OK;
    size_t capacity = needed + column->noted;
    if (column->count > 0 && column->expected > column->count)
        capacity += (size_t)((double)(column->expected - column->count) * (double)column->noted /
                             (double)column->count);
    uint8_t *notes = resize(column, column->notes, capacity);
    if (!notes) return KILN_FAILED;
    column->notes = notes;
    column->note_capacity = capacity;
    return KILN_OK;
}

/* ---- Adding ---- */

static kiln_status add_text(kiln_column *column, kiln_cell cell) {
    if (kiln_column_reserve(column, 1, 0) != KILN_OK) return KILN_FAILED;
    return kiln_dictionary_add(&column->words, &cell, 1, &column->entries[column->count++]);
}

kiln_status kiln_column_review_words(kiln_column *column) {
    enum { FEWEST_WORDS = 1 << 19, FEWEST_TIMES = 1 << 12 };
    const double unique = 0.98;
    if (column->words.count < FEWEST_TIMES || column->words.has_repeats) return KILN_OK;
    /* Times of day are mostly read as numbers, for which nobody needs to know the repeats. */
    kiln_cell last = kiln_dictionary_entry(&column->words, column->words.count - 1);
    bool enough = column->words.count >= FEWEST_WORDS || memchr(last.chars, ':', last.length);
    if (enough && column->words.count > unique * (double)column->count)
        return kiln_dictionary_stop_searching(&column->words, column->expected);
    return KILN_OK;
}

kiln_status kiln_column_find_repeats(kiln_column *column) {
    if (!column->words.has_repeats) return KILN_OK;
    kiln_dictionary distinct = {0};
    int32_t total = column->words.count, *numbers = malloc((size_t)total * sizeof *numbers);
    if (!numbers) return kiln_fail_memory();
    kiln_status status = KILN_OK;
    for (int32_t first = 0; first < total && status == KILN_OK; first += KILN_DICTIONARY_BATCH) {
        kiln_cell cells[KILN_DICTIONARY_BATCH];
        int count = 0;
        for (; count < KILN_DICTIONARY_BATCH && first + count < total; count++)
            cells[count] = kiln_dictionary_entry(&column->words, first + count);
        status = kiln_dictionary_add(&distinct, cells, count, numbers + first);
    }
    for (int64_t i = 0; status == KILN_OK && i < column->count; i++)
        column->entries[i] = numbers[column->entries[i]];
    free(numbers);
    kiln_dictionary_free(status == KILN_OK ? &column->words : &distinct);
    if (status == KILN_OK) column->words = distinct;
    return status;
}

static kiln_status become_text(kiln_column *column, kiln_cell cause) {
    column->capacity = column->count + 1;
    column->entries = malloc((size_t)column->capacity * sizeof *column->entries);
    if (!column->entries) return kiln_fail_memory();
    if (kiln_column_spell_out(column, &column->words, column->entries) != KILN_OK)
        return KILN_FAILED;
    free(column->values);
    free(column->notes);
    column->values = NULL;
    column->notes = NULL;
    column->is_text = true;
    column->refused = column->count + 1;
    column->refused_text = kiln_cell_excerpt(cause);
    column->reason = kiln_why_no_number(column->refused_text.chars);
    return add_text(column, cause);
}

static kiln_status add_verbatim(kiln_column *column, kiln_cell cell, double value) {
    if (kiln_column_reserve(column, 1, cell.length + 2) != KILN_OK) return KILN_FAILED;
    uint8_t *note = column->notes + column->noted;
    note[0] = KILN_NOTE_DECIMALS;
    *(char *)mempcpy(note + 1, cell.chars, cell.length) = '\0';
    column->noted += cell.length + 2;
    column->values[column->count++] = value;
    return KILN_OK;
}

kiln_status kiln_column_add_plain(kiln_column *column, const kiln_plain *plain) {
    if (kiln_column_reserve(column, 1, KILN_NOTE_BYTES) != KILN_OK) return KILN_FAILED;
    column->values[column->count++] = plain->value;
    column->noted = (size_t)(kiln_plain_note(plain, column->notes + column->noted) - column->notes);
    return KILN_OK;
}

static bool is_plain(kiln_cell cell, char mark, kiln_plain *plain) {
    char padded[KILN_PLAIN_BYTES + sizeof(uint64_t)] = {0};
    if (cell.length >= KILN_PLAIN_BYTES) return false;
    memcpy(padded, cell.chars, cell.length);
    return kiln_plain_scan(padded, mark, plain) == padded + cell.length;
}

void kiln_column_heed_word(kiln_column *column, kiln_cell cell, int64_t position) {
    double value = 0;
    if (column->first_bare_word || cell.length < sizeof "NA" - 1 || cell.length >= sizeof "NULL" ||
        (cell.quoted && column->has_missing_word) ||
        kiln_cell_word(cell, &value) != KILN_WORD_MISSING)
        return;
    column->has_missing_word = true;
    if (!cell.quoted) column->first_bare_word = position + 1;
}

/* A spreadsheet's accounting format shows 0 as a dash, with a space for each decimal and one more.
 * With other spaces around it, the dash may as well be a missing value in a padded table. */
static kiln_status add_padded_dash(kiln_column *column, kiln_cell cell) {
    enum { ACCOUNTING_PADDING = 3 };
    if (cell.padding != ACCOUNTING_PADDING && !column->refused) {
        column->refused = column->count + 1;
        column->refused_text = kiln_cell_excerpt(cell);
        column->reason = "is ambiguous: with spaces around it, it may be a spreadsheet's zero or "
                         "a missing value; write 0 or NA";
    }
    return add_verbatim(column, cell, 0);
}

kiln_status kiln_column_add(kiln_column *column, kiln_cell cell) {
    kiln_column_heed_word(column, cell, column->count);
    if (column->is_text) return add_text(column, cell);
    int kind = memchr(cell.chars, ',', cell.length) ? KILN_COMMA : KILN_POINT;
    kiln_plain plain;
    if (is_plain(cell, ".,"[kind], &plain)) {
        kiln_column_heed_mark(column, cell, kind);
        return kiln_column_add_plain(column, &plain);
    }
    double value = 0;
    char room[KILN_SIGNED_BYTES];
    kiln_cell number = kiln_cell_with_hyphen(cell, room);
    if (kiln_number_read(number.chars, number.length, ".,"[kind], &value)) {
        kiln_column_heed_mark(column, number, kind);
        if (*cell.chars == '(' && !column->first_bracket) column->first_bracket = column->count + 1;
        return add_verbatim(column, cell, value);
    }
    if (cell.padding) return add_padded_dash(column, cell);
    kiln_word word = kiln_cell_word(cell, &value);
    if (word == KILN_WORD_OTHER) return become_text(column, cell);
    if (word == KILN_WORD_ANSWER && !column->first_answer) column->first_answer = column->count + 1;
    return add_verbatim(column, cell, value);
}
