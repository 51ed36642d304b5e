/* Columns that are computed from others when their names are first looked up: a part of a date, as
 * in hour(time), and the group that several columns make, as in origin:dest. Since they are arrays
 * with names, a fit keeps their levels and fingerprints as it does those of any other. */
#include "io/data/array.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_PARTS = 8, NAME_BYTES = 1024 };

/* ---- Parts of dates ---- */

static struct tm calendar(double seconds) {
    struct tm date;
    gmtime_r(&(time_t){isnan(seconds) ? 0 : (time_t)floor(seconds)}, &date);
    return date;
}

static double if_present(kiln_timestamp at, int value) {
    return isnan(at.clock) ? at.clock : value;
}
static double year(kiln_timestamp at) { return if_present(at, calendar(at.clock).tm_year + 1900); }
static double month(kiln_timestamp at) { return if_present(at, calendar(at.clock).tm_mon + 1); }
static double day(kiln_timestamp at) { return if_present(at, calendar(at.clock).tm_mday); }
static double hour(kiln_timestamp at) { return if_present(at, calendar(at.clock).tm_hour); }
static double seconds(kiln_timestamp at) { return at.clock; }
static double weekday(kiln_timestamp at) {
    return if_present(at, (calendar(at.clock).tm_wday + 6) % 7 + 1);
}

static const struct date_part {
    const char *opening;
    double (*measure)(kiln_timestamp);
} date_parts[] = {{"year(", year}, {"month(", month},  {"day(", day}, {"weekday(", weekday},
                  {"hour(", hour}, {"date(", seconds}, {NULL, NULL}};

static kiln_status spell_dates(kiln_data_array *array, const double *times) {
    if (kiln_array_start_column(array) != KILN_OK) return KILN_FAILED;
    for (int64_t i = 0, count = kiln_shape_count(array->shape); i < count; i++) {
        char text[sizeof "2024-01-31"];
        struct tm date = calendar(times[i]);
        size_t length = isnan(times[i]) ? 0 : strftime(text, sizeof text, "%Y-%m-%d", &date);
        if (kiln_column_add(array->column, (kiln_cell){.chars = text, .length = length}) != KILN_OK)
            return KILN_FAILED;
    }
    kiln_array_finish_column(array);
    return KILN_OK;
}

static kiln_status fill_date_part(kiln_data_array *array, const struct date_part *part,
                                  const kiln_data_array *source) {
    if (source->lacks_local_clock)
        return kiln_fail("%s has a time zone other than UTC, whose clock '%s' would need; drop the "
                         "zone first, as pandas's tz_localize(None) does",
                         kiln_data_locate(source, -1).chars, array->name);
    kiln_coding spelled; /* for 20240131, which is held as a number */
    if (!kiln_array_is_text(source) && kiln_data_labels(source, false, &spelled) != KILN_OK)
        return KILN_FAILED;
    pthread_mutex_lock(&source->derived->lock);
    double *values = kiln_array_measure_dates(source, part->measure, part->measure == hour);
    pthread_mutex_unlock(&source->derived->lock);
    if (!values)
        return kiln_fail("%s does not hold dates, which '%s' needs; write them as 2024-01-31 or "
                         "2024-01-31 09:30",
                         kiln_data_locate(source, -1).chars, array->name);
    array->owned = values;
    array->source = (kiln_source){.values = values, .dtype = KILN_F64};
    return part->measure == seconds ? spell_dates(array, values) : KILN_OK;
}

/* ---- Groups ---- */

/* A combination of codes. They are big-endian, so that their bytes sort as they do. */
typedef struct combination {
    uint32_t codes[MOST_PARTS];
    int32_t number; /* in the order of first use */
} combination;

static int by_codes(const void *a, const void *b) {
    return memcmp(a, b, sizeof((const combination *)a)->codes);
}

/* 7.0 is the level 7, as it is in a column alone, and quotes keep a:b with c apart from a with b:c.
 */
static void add_label(kiln_text *text, const char *label) {
    size_t whole = strspn(label, "-0123456789");
    if (whole && label[whole] == '.' && !label[whole + 1 + strspn(label + whole + 1, "0")])
        return kiln_text_add(text, "%.*s", (int)whole, label);
    if (!strpbrk(label, ":\"")) return kiln_text_add(text, "%s", label);
    kiln_text_add(text, "\"");
    for (; *label; label++) kiln_text_add(text, *label == '"' ? "\"%c" : "%c", *label);
    kiln_text_add(text, "\"");
}

/* Names the levels, and gives each combination's number its code. */
static void sort_levels(kiln_coding *group, const kiln_dictionary *known, const kiln_coding *parts,
                        int count, int32_t *code_of) {
    KILN_SCOPED combination *all = kiln_calloc((size_t)known->count + 1, sizeof *all);
    const char **labels = (const char **)calloc((size_t)known->count + 1, sizeof *labels);
    group->labels = labels;
    if (!all || !labels) return (void)kiln_fail_memory();
    for (int32_t i = 0; i < known->count; i++) {
        kiln_cell entry = kiln_dictionary_entry(known, i);
        memcpy(all[i].codes, entry.chars, entry.length);
        all[i].number = i;
    }
    qsort(all, (size_t)known->count, sizeof *all, by_codes);
    for (int32_t i = 0; i < known->count && !kiln_failed(); i++) {
        kiln_text label = {0};
        for (int part = 0; part < count; part++) {
            if (part) kiln_text_add(&label, ":");
            add_label(&label, parts[part].labels[__builtin_bswap32(all[i].codes[part])]);
        }
        labels[group->levels++] = label.chars;
        code_of[all[i].number] = i;
    }
}

static void code_rows(kiln_coding *group, const kiln_coding *parts, int count, int64_t rows) {
    int32_t *codes = calloc((size_t)rows + 1, sizeof *codes);
    uint8_t *gaps = group->first_gap ? calloc((size_t)rows + 1, sizeof *gaps) : NULL;
    group->codes = (kiln_source){.values = codes, .dtype = KILN_I32};
    group->gaps = (kiln_source){.values = gaps, .dtype = KILN_U8};
    if (!codes || (group->first_gap && !gaps)) return (void)kiln_fail_memory();
    kiln_dictionary known = {0};
    for (int64_t row = 0; row < rows && !kiln_failed(); row++) {
        uint32_t key[MOST_PARTS];
        for (int part = 0; part < count; part++) {
            const uint8_t *blank = parts[part].gaps.values;
            key[part] = __builtin_bswap32(((const uint32_t *)parts[part].codes.values)[row]);
            if (gaps && blank) gaps[row] |= blank[row];
        }
        kiln_cell cell = {.chars = (const char *)key, .length = (size_t)count * sizeof *key};
        if (!gaps || !gaps[row]) kiln_dictionary_add(&known, &cell, 1, &codes[row]);
    }
    KILN_SCOPED int32_t *code_of = kiln_calloc((size_t)known.count + 1, sizeof *code_of);
    if (code_of && !kiln_failed()) {
        sort_levels(group, &known, parts, count, code_of);
        for (int64_t row = 0; row < rows; row++)
            if (!gaps || !gaps[row]) codes[row] = code_of[codes[row]];
    }
    kiln_dictionary_free(&known);
}

static void keep_first(const char **kept, const char *message) {
    if (message && !*kept && !(*kept = strdup(message))) kiln_fail_memory();
}

static kiln_status fill_group(kiln_data_array *array, const kiln_data_array *const *sources,
                              int count) {
    kiln_coding parts[MOST_PARTS], *group = &array->derived->codings[0];
    for (int i = 0; i < count; i++) {
        if (!kiln_shape_equal(sources[i]->shape, array->shape))
            return kiln_fail("the group '%s' needs columns of one length, but '%s' has shape %s "
                             "and '%s' has %s",
                             array->name, sources[0]->name, kiln_shape_format(array->shape).chars,
                             sources[i]->name, kiln_shape_format(sources[i]->shape).chars);
        if (kiln_data_labels(sources[i], false, &parts[i]) != KILN_OK) return KILN_FAILED;
        keep_first(&group->first_gap, parts[i].first_gap);
        keep_first(&group->doubt, parts[i].doubt);
    }
    if (!kiln_failed()) code_rows(group, parts, count, kiln_shape_count(array->shape));
    array->is_group = array->derived->coded[0] = true;
    return kiln_failed() ? KILN_FAILED : KILN_OK;
}

/* ---- Names ---- */

typedef struct recipe {
    char text[NAME_BYTES];
    const char *sources[MOST_PARTS];
    int count;
    const struct date_part *date_part; /* NULL for a group */
} recipe;

static bool parse(const char *name, recipe *found) {
    size_t length = strlen(name);
    if (length == 0 || length >= sizeof found->text) return false;
    memcpy(found->text, name, length + 1);
    found->count = 0;
    found->date_part = NULL;
    if (strchr(name, ':')) {
        char *rest = found->text;
        while (rest && found->count < MOST_PARTS)
            found->sources[found->count++] = strsep(&rest, ":");
        return !rest;
    }
    for (const struct date_part *part = date_parts; part->opening; part++) {
        size_t opening = strlen(part->opening);
        if (strncmp(name, part->opening, opening) != 0 || name[length - 1] != ')') continue;
        found->text[length - 1] = '\0';
        found->sources[found->count++] = found->text + opening;
        found->date_part = part;
        return true;
    }
    return false;
}

bool kiln_data_can_compute(const kiln_data *data, const char *name) {
    recipe wanted;
    bool can = parse(name, &wanted);
    for (int i = 0; can && i < wanted.count; i++) can = kiln_data_has(data, wanted.sources[i]);
    return can;
}

static kiln_data_array *compute(const char *name, const recipe *wanted,
                                const kiln_data_array *const *sources) {
    kiln_cell cell = {.chars = name, .length = strlen(name)};
    kiln_data_array *array = kiln_array_create(NULL, cell, sources[0]->file);
    if (!array) return NULL;
    array->shape = sources[0]->shape;
    kiln_status status = wanted->date_part ? fill_date_part(array, wanted->date_part, sources[0])
                                           : fill_group(array, sources, wanted->count);
    if (status == KILN_OK) return array;
    kiln_array_destroy(array);
    return NULL;
}

const kiln_data_array *kiln_data_compute(const kiln_data *data, const char *name) {
    recipe wanted;
    const kiln_data_array *sources[MOST_PARTS] = {0};
    if (!parse(name, &wanted) || wanted.count < 1) return NULL;
    for (int i = 0; i < wanted.count; i++)
        if (!(sources[i] = kiln_data_find(data, wanted.sources[i]))) return NULL;
    kiln_computed *computed = data->computed;
    pthread_mutex_lock(&computed->lock);
    kiln_data_array *array = computed->first;
    while (array && strcmp(array->name, name) != 0) array = array->next_in_bucket;
    if (!array && (array = compute(name, &wanted, sources))) {
        array->next_in_bucket = computed->first;
        computed->first = array;
    }
    pthread_mutex_unlock(&computed->lock);
    return array;
}

void kiln_data_forget_computed(kiln_data *data) {
    while (data->computed->first) {
        kiln_data_array *array = data->computed->first;
        data->computed->first = array->next_in_bucket;
        kiln_array_destroy(array);
    }
}
