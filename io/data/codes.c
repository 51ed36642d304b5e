/* An array read as labels: its sorted levels, and each element's code. Elements are told apart by
 * their text, never by a double, so that long numeric ids stay distinct. */
#include "io/data/array.h"

#include "io/labels/labels.h"

#include <math.h>
#include <stdlib.h>

/* One distinct spelling. */
typedef struct spelling {
    int32_t number; /* in the order of first use */
    bool missing;
    char *label;
    uint64_t head; /* its first bytes, which settle most comparisons without a visit to the label */
    double value;
} spelling;

typedef struct coder {
    const kiln_data_array *array;
    int64_t count;
    int32_t *entries; /* each element's spelling, by its number */
    spelling *spellings;
    int32_t spelling_count;
    int32_t present_count; /* the spellings that are not missing, once those are put last */
    bool as_text, numeric;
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

static uint64_t head_of(const char *label) {
    uint64_t head = 0;
    memcpy(&head, label, strnlen(label, sizeof head));
    return __builtin_bswap64(head);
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
        c->spellings[c->spelling_count++] =
            (spelling){.number = i, .label = label, .head = head_of(label)};
    }
    return KILN_OK;
}

/* The digits of an id that has more places than its exponent form shows; else 0. */
static int64_t digits_shown(const spelling *s) {
    const char *exponent = strpbrk(s->label, "eE");
    if (!exponent || fabs(s->value) < 1e11) return 0;
    int64_t digits = exponent - s->label - 1 - (s->value < 0); /* less the mark */
    return (double)digits <= log10(fabs(s->value)) ? digits : 0;
}

/* A spreadsheet saves 123456789012 as 1.23457E+11, and %g as 1.23457e+11, which makes one id of
 * many. R uses the second form only where it is exact, and writes its other long ids in full. */
static kiln_status check_ids(const coder *c) {
    enum { SPREADSHEET_DIGITS = 5, PRINTF_DIGITS = 6, EXACT_DIGITS = 15 };
    const spelling *end = c->spellings + c->present_count;
    bool in_full = false;
    for (const spelling *s = c->spellings; s < end; s++)
        in_full |= fabs(s->value) >= 1e11 && !strpbrk(s->label, "eE");
    for (const spelling *s = c->spellings; s < end; s++) {
        int fewest = in_full ? EXACT_DIGITS : PRINTF_DIGITS;
        if (fabs(s->value) < 1e11 ||
            digits_shown(s) < (strchr(s->label, 'E') ? SPREADSHEET_DIGITS : fewest))
            continue;
        return kiln_fail("%s: '%s' is an id that has lost its last digits, so it may stand for "
                         "several; save the ids again, as text or as integers",
                         first_use(c, s).chars, kiln_string_excerpt(s->label).chars);
    }
    return KILN_OK;
}

static void put_missing_last(coder *c) {
    for (spelling *s = c->spellings; s < c->spellings + c->spelling_count; s++) {
        if (s->missing) continue;
        spelling present = *s;
        *s = c->spellings[c->present_count];
        c->spellings[c->present_count++] = present;
    }
}

/* Finds whether the labels are numbers. If so, a word such as None can only be a missing one. As R
 * writes them, "NA" in quotes is a label, and NA is none. */
static void judge_labels(coder *c) {
    const kiln_column *column = c->array->column;
    bool numbers = false, words = c->as_text;
    spelling *end = c->spellings + c->spelling_count;
    for (spelling *s = c->spellings; s < end; s++) {
        kiln_cell cell = {.chars = s->label, .length = strlen(s->label)};
        if (kiln_number_read(cell.chars, cell.length, column ? column->mark : '.', &s->value)) {
            numbers = true;
            continue;
        }
        s->value = 0;
        kiln_word word = kiln_cell_word(cell, &s->value);
        s->missing =
            word == KILN_WORD_MISSING && (!column || column->first_bare_word || !*s->label);
        words |= !isnan(s->value);
    }
    c->numeric = numbers && !words;
    for (spelling *s = c->spellings; c->numeric && s < end; s++) s->missing = isnan(s->value);
    put_missing_last(c);
}

static const char *kept(kiln_text text) { return text.failed ? NULL : text.chars; }

static kiln_status mark_gaps(const coder *c, const int32_t *level_of, kiln_coding *coding) {
    uint8_t *gaps = calloc((size_t)c->count + 1, sizeof *gaps);
    if (!gaps) return kiln_fail_memory();
    coding->gaps = (kiln_source){.values = gaps, .dtype = KILN_U8};
    for (int64_t i = 0; i < c->count; i++) gaps[i] = level_of[c->entries[i]] < 0;
    int64_t first = (const uint8_t *)memchr(gaps, 1, (size_t)c->count) - gaps;
    bool bare = !c->numeric && c->array->column && c->array->column->first_bare_word;
    if (bare) first = c->array->column->first_bare_word - 1;
    const spelling *s = c->spellings + c->present_count;
    while (s->number != c->entries[first]) s++;
    kiln_text message = {0};
    kiln_text_add(&message, "%s: the label is missing (%s); " KILN_BLANK_ADVICE "%s",
                  kiln_data_locate(c->array, first).chars, *s->label ? s->label : "empty",
                  bare ? ", or put it in quotes if it is a label" : "");
    return (coding->first_gap = kept(message)) ? KILN_OK : KILN_FAILED;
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

static int by_bytes(const void *left, const void *right) {
    const spelling *a = left, *b = right;
    if (a->head != b->head) return a->head < b->head ? -1 : 1;
    return strcmp(a->label, b->label);
}

static size_t padding(const char *label) {
    size_t zeros = 0;
    while (label[zeros] == '0' && label[zeros + 1] >= '0' && label[zeros + 1] <= '9') zeros++;
    return zeros;
}

static int by_time(const void *a, const void *b) {
    double x = ((const spelling *)a)->value, y = ((const spelling *)b)->value;
    return x != y ? (x < y ? -1 : 1) : by_bytes(a, b);
}

/* `labels` has room for them all. Returns whether they are sorted by time. */
static bool sort_spellings(coder *c, const char **labels) {
    size_t count = (size_t)c->present_count;
    qsort(c->spellings, count, sizeof(spelling), c->numeric ? by_value : by_bytes);
    for (size_t i = 0; i < count; i++) labels[i] = c->spellings[i].label;
    /* Times can count up as text and yet be out of order, by their zones or by AM and PM. */
    bool clocks = count > 0 && strchr(labels[0], ':');
    if (c->numeric || (!clocks && kiln_labels_count_up(labels, c->present_count))) return false;
    KILN_SCOPED double *times = kiln_labels_as_times((kiln_label_list){labels, c->present_count},
                                                     kiln_data_date_order(c->array));
    if (!times) return false;
    for (size_t i = 0; i < count; i++) c->spellings[i].value = times[i];
    qsort(c->spellings, count, sizeof(spelling), by_time);
    return true;
}

static kiln_status doubt(const coder *c, kiln_coding *coding, const char *a, const char *b,
                         const char *verdict) {
    kiln_text text = {0};
    kiln_text_add(&text, "%s has the labels '%s' and '%s', which %s",
                  kiln_data_locate(c->array, -1).chars, kiln_string_excerpt(a).chars,
                  kiln_string_excerpt(b).chars, verdict);
    return (coding->doubt = kept(text)) ? KILN_OK : KILN_FAILED;
}

/* Gives equal values (1 and 1.0) one level, with the earlier spelling, and fills `level_of`. */
static kiln_status merge(coder *c, int32_t *level_of, const char **labels, kiln_coding *coding) {
    spelling level = {0};
    for (spelling *s = c->spellings; s < c->spellings + c->present_count; s++) {
        if (!level.label || (c->numeric ? compare_values(&level, s) : by_bytes(&level, s)) != 0) {
            level = *s;
            labels[coding->levels++] = s->label;
            s->label = NULL;
        } else if (padding(level.label) != padding(s->label)) {
            return kiln_fail("%s: '%s' may or may not be the same level as '%s'; spell them alike, "
                             "or put a letter before each id",
                             first_use(c, s).chars, kiln_string_excerpt(s->label).chars,
                             kiln_string_excerpt(level.label).chars);
        } else if (!coding->doubt && c->array->column &&
                   doubt(c, coding, level.label, s->label,
                         "are one number and so one level; if they are two, put a letter before "
                         "each label") != KILN_OK) {
            return KILN_FAILED;
        }
        level_of[s->number] = (int32_t)coding->levels - 1;
    }
    for (int32_t i = c->present_count; i < c->spelling_count; i++)
        level_of[c->spellings[i].number] = -1;
    return KILN_OK;
}

static kiln_status doubt_alike(const coder *c, kiln_coding *coding) {
    int64_t pair[2];
    if (c->numeric) return KILN_OK;
    if (kiln_labels_find_alike(coding->labels, coding->levels, pair) != KILN_OK) return KILN_FAILED;
    if (pair[0] < 0) return KILN_OK;
    return doubt(c, coding, coding->labels[pair[0]], coding->labels[pair[1]],
                 "are two levels, though they differ only in letter case, spaces, a full stop or "
                 "Unicode form; "
                 "if they are one, spell them alike");
}

/* Turns the entries into codes, unless it fails. */
static kiln_status renumber(coder *c, const kiln_dictionary *known, kiln_coding *coding) {
    if (spell_labels(c, known) != KILN_OK) return KILN_FAILED;
    judge_labels(c);
    if (c->numeric && c->array->column && check_ids(c) != KILN_OK) return KILN_FAILED;
    const char **labels = (const char **)calloc((size_t)c->spelling_count + 1, sizeof *labels);
    KILN_SCOPED int32_t *level_of = kiln_calloc((size_t)c->spelling_count, sizeof *level_of);
    coding->labels = labels;
    if (!labels || !level_of) return kiln_fail_memory();
    coding->by_time = sort_spellings(c, labels);
    kiln_status status = merge(c, level_of, labels, coding);
    if (status == KILN_OK) status = doubt_alike(c, coding);
    if (status == KILN_OK && c->present_count < c->spelling_count)
        status = mark_gaps(c, level_of, coding);
    for (int32_t i = c->present_count; i < c->spelling_count; i++)
        level_of[c->spellings[i].number] = 0;
    for (int64_t i = 0; status == KILN_OK && i < c->count; i++)
        c->entries[i] = level_of[c->entries[i]];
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

static kiln_status encode(const kiln_data_array *array, bool as_text, kiln_coding *coding) {
    coder c = {.array = array, .count = kiln_shape_count(array->shape), .as_text = as_text};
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
    free((void *)coding->gaps.values);
    free((void *)coding->first_gap);
    free((void *)coding->doubt);
    *coding = (kiln_coding){0};
}

kiln_status kiln_data_labels(const kiln_data_array *array, bool as_text, kiln_coding *coding) {
    if (kiln_array_load(array) != KILN_OK) return KILN_FAILED;
    if (array->sparse)
        return kiln_fail("%s is a sparse matrix, which has no labels; read it with kiln_input",
                         kiln_data_locate(array, -1).chars);
    as_text &= array->column && !array->column->is_text; /* the others have only one reading */
    kiln_derived *derived = array->derived;
    pthread_mutex_lock(&derived->lock);
    bool coded = derived->coded[as_text] =
        derived->coded[as_text] || encode(array, as_text, &derived->codings[as_text]) == KILN_OK;
    *coding = derived->codings[as_text];
    pthread_mutex_unlock(&derived->lock);
    return coded ? KILN_OK : KILN_FAILED;
}

kiln_status kiln_data_codes(const kiln_data_array *array, kiln_coding *coding) {
    if (kiln_data_labels(array, false, coding) != KILN_OK) return KILN_FAILED;
    return coding->first_gap ? kiln_fail("%s", coding->first_gap) : KILN_OK;
}

/* Kept, so that all workers share one copy and no step looks a code up twice. */
kiln_status kiln_data_recode(const kiln_data_array *array, const int32_t *recoding,
                             kiln_coding *coding) {
    const int32_t *codes = coding->codes.values;
    size_t levels = (size_t)coding->levels, count = (size_t)kiln_shape_count(array->shape);
    kiln_derived *derived = array->derived;
    pthread_mutex_lock(&derived->lock);
    kiln_recoded *found = derived->recoded;
    while (found &&
           (found->from != codes || memcmp(found->values, recoding, levels * sizeof *codes) != 0))
        found = found->next;
    if (!found && (found = malloc(sizeof *found + (levels + count) * sizeof *codes))) {
        *found = (kiln_recoded){derived->recoded, codes};
        memcpy(found->values, recoding, levels * sizeof *codes);
        for (size_t i = 0; i < count; i++) found->values[levels + i] = recoding[codes[i]];
        derived->recoded = found;
    }
    pthread_mutex_unlock(&derived->lock);
    if (!found) return kiln_fail_memory();
    coding->codes.values = found->values + levels;
    return KILN_OK;
}
