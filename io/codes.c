/* An array read as labels: its sorted levels, and each element's code. Elements are told apart by
 * their text, never by a double, so that long numeric ids stay distinct. */
#include "io/array.h"

#include <math.h>
#include <stdlib.h>

/* One distinct spelling. */
typedef struct spelling {
    int32_t number; /* in the order of first use */
    char *label;
    double value;
} spelling;

typedef struct coder {
    const kiln_data_array *array;
    int64_t count;
    int32_t *entries; /* each element's spelling, by its number */
    spelling *spellings;
    int32_t spelling_count;
    bool numeric;
} coder;

static kiln_data_place first_use(const coder *c, const spelling *s) {
    int64_t position = 0;
    while (c->entries[position] != s->number) position++;
    return kiln_data_locate(c->array, position);
}

/* ---- Spellings ---- */

/* An array that did not come as text is told apart by the bytes of its values. */
static kiln_status collect_values(const coder *c, kiln_dictionary *known) {
    size_t width = kiln_dtype_bytes(c->array->source.dtype);
    const char *at = c->array->source.values;
    for (int64_t first = 0; first < c->count; first += KILN_DICTIONARY_BATCH) {
        kiln_cell cells[KILN_DICTIONARY_BATCH];
        int count = 0;
        for (; count < KILN_DICTIONARY_BATCH && first + count < c->count; count++, at += width)
            cells[count] = (kiln_cell){.chars = at, .length = width};
        if (kiln_dictionary_add(known, cells, count, c->entries + first) != KILN_OK)
            return KILN_FAILED;
    }
    return KILN_OK;
}

static kiln_status spell_labels(coder *c, const kiln_dictionary *known) {
    c->spellings = calloc((size_t)known->count + 1, sizeof *c->spellings);
    if (!c->spellings) return kiln_fail_memory(), KILN_FAILED;
    for (int32_t i = 0; i < known->count; i++) {
        kiln_cell entry = kiln_dictionary_entry(known, i);
        char *label = c->array->column
                          ? kiln_cell_copy(entry)
                          : strdup(kiln_value_excerpt(c->array->source.dtype, entry.chars).chars);
        if (!label) return kiln_fail_memory(), KILN_FAILED;
        c->spellings[c->spelling_count++] = (spelling){.number = i, .label = label};
    }
    return KILN_OK;
}

/* A spreadsheet saves 123456789012 as 1.23457E+11, and so makes one id of many. */
static bool is_rounded_id(const spelling *s) {
    enum { FEWEST_DIGITS = 5 };
    const char *exponent = strpbrk(s->label, "eE");
    if (!exponent || fabs(s->value) < 1e11) return false;
    int64_t digits = exponent - s->label - 1 - (s->value < 0); /* less the mark */
    return digits >= FEWEST_DIGITS && (double)digits <= log10(fabs(s->value));
}

static kiln_status fail_missing(const coder *c, const spelling *s) {
    return kiln_fail("%s: the label is missing (%s); fill it in or remove the row",
                     first_use(c, s).chars, *s->label ? s->label : "empty");
}

/* Finds whether the labels are numbers. If so, a word such as None can only be a missing one. */
static kiln_status judge_labels(coder *c) {
    const spelling *no_number = NULL, *rounded = NULL;
    const kiln_column *column = c->array->column;
    bool numbers = false, words = false;
    for (spelling *s = c->spellings; s < c->spellings + c->spelling_count; s++) {
        kiln_cell cell = {.chars = s->label, .length = strlen(s->label)};
        if (kiln_number_read(cell.chars, cell.length, column ? column->mark : '.', &s->value)) {
            numbers = true;
            if (!rounded && column && is_rounded_id(s)) rounded = s;
            continue;
        }
        kiln_word word = kiln_cell_word(cell, &s->value);
        if (word == KILN_WORD_MISSING) return fail_missing(c, s);
        if (word == KILN_WORD_MISSING_NUMBER && !no_number) no_number = s;
        words |= word != KILN_WORD_MISSING_NUMBER;
    }
    c->numeric = numbers && !words;
    if (c->numeric && no_number) return fail_missing(c, no_number);
    if (!c->numeric || !rounded) return KILN_OK;
    return kiln_fail(
        "%s: '%s' is an id that has lost its last digits, so it may stand for several; "
        "save the ids again, as text or as integers",
        first_use(c, rounded).chars, kiln_string_excerpt(rounded->label).chars);
}

/* ---- Levels ---- */

static int compare_values(const spelling *a, const spelling *b) {
    if (a->value != b->value) return a->value < b->value ? -1 : 1;
    return kiln_number_compare(a->label, b->label);
}

static int by_value(const void *a, const void *b) {
    int order = compare_values(a, b);
    return order ? order : ((const spelling *)a)->number - ((const spelling *)b)->number;
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(((const spelling *)a)->label, ((const spelling *)b)->label);
}

static size_t padding(const char *label) {
    size_t zeros = 0;
    while (label[zeros] == '0' && label[zeros + 1] >= '0' && label[zeros + 1] <= '9') zeros++;
    return zeros;
}

/* Gives equal values (1 and 1.0) one level, with the earlier spelling, and fills `level_of`. */
static kiln_status merge(coder *c, int32_t *level_of, kiln_coding *coding) {
    char **labels = (char **)calloc((size_t)c->spelling_count + 1, sizeof *labels);
    if (!labels) return kiln_fail_memory();
    coding->labels = (const char *const *)labels;
    spelling level = {0};
    for (spelling *s = c->spellings; s < c->spellings + c->spelling_count; s++) {
        if (!level.label || (c->numeric ? compare_values(&level, s) : by_bytes(&level, s)) != 0) {
            level = *s;
            labels[coding->levels++] = s->label;
            s->label = NULL;
        } else if (padding(level.label) != padding(s->label)) {
            return kiln_fail("%s: '%s' may or may not be the same level as '%s'; spell them alike, "
                             "or put a letter before each id",
                             first_use(c, s).chars, kiln_string_excerpt(s->label).chars,
                             kiln_string_excerpt(level.label).chars);
        }
        level_of[s->number] = (int32_t)coding->levels - 1;
    }
    return KILN_OK;
}

/* Turns the entries into codes, unless it fails. */
static kiln_status renumber(coder *c, const kiln_dictionary *known, kiln_coding *coding) {
    if (spell_labels(c, known) != KILN_OK || judge_labels(c) != KILN_OK) return KILN_FAILED;
    qsort(c->spellings, (size_t)c->spelling_count, sizeof(spelling),
          c->numeric ? by_value : by_bytes);
    int32_t *level_of = calloc((size_t)c->spelling_count + 1, sizeof *level_of);
    if (!level_of) return kiln_fail_memory();
    kiln_status status = merge(c, level_of, coding);
    for (int64_t i = 0; status == KILN_OK && i < c->count; i++)
        c->entries[i] = level_of[c->entries[i]];
    free(level_of);
    return status;
}

/* A column of text gives up its entries and its dictionary, which serve nothing else. */
static kiln_status encode_text(coder *c, kiln_column *column, kiln_coding *coding) {
    c->entries = column->entries;
    if (kiln_column_find_repeats(column) != KILN_OK ||
        renumber(c, &column->words, coding) != KILN_OK)
        return KILN_FAILED;
    coding->codes = (kiln_source){.values = c->entries, .dtype = KILN_I32};
    column->entries = NULL;
    kiln_dictionary_free(&column->words);
    return KILN_OK;
}

static kiln_status encode_numbers(coder *c, const kiln_column *column, kiln_coding *coding) {
    c->entries = calloc((size_t)c->count + 1, sizeof *c->entries);
    if (!c->entries) return kiln_fail_memory();
    coding->codes = (kiln_source){.values = c->entries, .dtype = KILN_I32};
    kiln_dictionary known = {0};
    kiln_status status =
        column ? kiln_column_spell_out(column, &known, c->entries) : collect_values(c, &known);
    if (status == KILN_OK) status = renumber(c, &known, coding);
    kiln_dictionary_free(&known);
    return status;
}

static kiln_status encode(const kiln_data_array *array, kiln_coding *coding) {
    coder c = {.array = array, .count = kiln_shape_count(array->shape)};
    kiln_column *column = array->column;
    kiln_status status = column && column->is_text ? encode_text(&c, column, coding)
                                                   : encode_numbers(&c, column, coding);
    for (int32_t i = 0; i < c.spelling_count; i++) free(c.spellings[i].label);
    free(c.spellings);
    if (status != KILN_OK) kiln_coding_free(coding);
    return status;
}

void kiln_coding_free(kiln_coding *coding) {
    for (int64_t i = 0; i < coding->levels; i++) free((void *)coding->labels[i]);
    free((void *)coding->labels);
    free((void *)coding->codes.values);
    *coding = (kiln_coding){0};
}

kiln_status kiln_data_codes(const kiln_data_array *array, kiln_coding *coding) {
    if (array->fault) return kiln_fail("%s", array->fault);
    kiln_derived *derived = array->derived;
    pthread_mutex_lock(&derived->lock);
    if (!derived->coded) derived->coded = encode(array, &derived->coding) == KILN_OK;
    bool coded = derived->coded;
    *coding = derived->coding;
    pthread_mutex_unlock(&derived->lock);
    return coded ? KILN_OK : KILN_FAILED;
}
