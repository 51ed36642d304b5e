/* Finding labels among known levels. */
#include "io/labels/labels.h"

#include "base/arena.h"
#include "base/error.h"
#include "base/number.h"
#include "io/text/cells.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct level {
    const char *label;
    double value;
    int32_t code;
} level;

static bool read_value(level *l) {
    size_t length = strlen(l->label);
    return kiln_number_read(l->label, length, strchr(l->label, ',') ? ',' : '.', &l->value);
}

static int by_bytes(const void *a, const void *b) {
    return strcmp(((const level *)a)->label, ((const level *)b)->label);
}

static int by_value(const void *left, const void *right) {
    const level *a = left, *b = right;
    if (a->value != b->value) return a->value < b->value ? -1 : 1;
    return kiln_number_compare(a->label, b->label);
}

/* NULL without memory. */
static level *sorted(kiln_label_list known, bool *numeric) {
    size_t count = (size_t)known.count;
    level *levels = calloc(count + 1, sizeof *levels);
    if (!levels) return kiln_fail_memory(), NULL;
    *numeric = kiln_labels_mark(known.labels, known.count) != 0;
    for (int32_t i = 0; i < known.count; i++) {
        levels[i] = (level){.label = known.labels[i], .code = i};
        if (*numeric) read_value(&levels[i]);
    }
    if (*numeric) qsort(levels, count, sizeof *levels, by_value);
    for (size_t i = 1; *numeric && i < count; i++) *numeric = by_value(&levels[i - 1], &levels[i]);
    if (!*numeric) qsort(levels, count, sizeof *levels, by_bytes);
    return levels;
}

bool kiln_labels_are_numbers(kiln_label_list known) {
    bool numeric = false;
    if (kiln_labels_mark(known.labels, known.count)) free(sorted(known, &numeric));
    return numeric;
}

/* The labels with their times as values; NULL unless they are dates with only one reading. */
static level *timed(kiln_label_list list) {
    level *levels = kiln_calloc((size_t)list.count, sizeof *levels);
    kiln_dates dates = {0};
    if (levels) kiln_dates_of_labels(list.labels, list.count, KILN_ANY_FIRST, &dates);
    bool settled = levels && dates.moments && dates.any && dates.doubted < 0;
    for (int32_t i = 0; settled && i < list.count; i++) {
        levels[i] = (level){list.labels[i], dates.moments[i].clock - dates.moments[i].offset, i};
        settled = !isnan(levels[i].value);
    }
    free(dates.moments);
    return settled ? levels : (free(levels), NULL);
}

static int by_time(const void *left, const void *right) {
    const level *a = left, *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

struct kiln_label_index {
    size_t count;
    bool numeric;
    level *levels, *times; /* sorted; the second is NULL unless they are dates */
};

static void index_dates(kiln_label_index *index, kiln_label_list known) {
    index->times = index->numeric ? NULL : timed(known);
    if (index->times) qsort(index->times, index->count, sizeof(level), by_time);
}

/* A spreadsheet may have saved the new rows' dates in another form than the fit's. */
static void match_dates(const kiln_label_index *index, kiln_label_list wanted, int32_t *codes) {
    level *keys = index->times ? timed(wanted) : NULL;
    for (int64_t i = 0; keys && i < wanted.count; i++) {
        const level *found = bsearch(&keys[i], index->times, index->count, sizeof(level), by_time);
        if (found && codes[i] < 0) codes[i] = found->code;
    }
    free(keys);
}

/* Returns whether all were found. */
static bool look_up(const kiln_label_index *index, kiln_label_list wanted, int32_t *codes) {
    bool all = true;
    for (int64_t i = 0; i < wanted.count; i++) {
        level key = {.label = wanted.labels[i]};
        const level *found = index->numeric && !read_value(&key)
                                 ? NULL
                                 : bsearch(&key, index->levels, index->count, sizeof(level),
                                           index->numeric ? by_value : by_bytes);
        codes[i] = found ? found->code : -1;
        all &= found != NULL;
    }
    return all;
}

kiln_status kiln_labels_match(kiln_label_list known, kiln_label_list wanted, int32_t *codes) {
    kiln_label_index index = {.count = (size_t)known.count};
    if (!(index.levels = sorted(known, &index.numeric))) return KILN_FAILED;
    if (!look_up(&index, wanted, codes)) index_dates(&index, known);
    match_dates(&index, wanted, codes);
    free(index.levels);
    free(index.times);
    return KILN_OK;
}

kiln_label_index *kiln_label_index_create(kiln_label_list known) {
    kiln_label_index *index = calloc(1, sizeof *index);
    if (!index) return kiln_fail_memory(), NULL;
    index->count = (size_t)known.count;
    index->levels = sorted(known, &index->numeric);
    index_dates(index, known);
    return kiln_failed() ? (kiln_label_index_destroy(index), NULL) : index;
}

void kiln_label_index_destroy(kiln_label_index *index) {
    if (!index) return;
    free(index->levels);
    free(index->times);
    free(index);
}

kiln_status kiln_label_index_match(const kiln_label_index *index, kiln_label_list wanted,
                                   int32_t *codes) {
    if (!look_up(index, wanted, codes)) match_dates(index, wanted, codes);
    return kiln_status_now();
}

bool kiln_labels_equal(kiln_label_list a, kiln_label_list b) {
    if (a.count != b.count) return false;
    for (int64_t i = 0; a.labels != b.labels && i < a.count; i++)
        if (strcmp(a.labels[i], b.labels[i]) != 0) return false;
    return true;
}
