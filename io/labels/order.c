/* Whether labels have an order of their own: that of numbers, of dates, or of numbers in text. */
#include "io/labels/labels.h"

#include "base/error.h"
#include "io/text/number.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DIGITS "0123456789"
#define COUNT(list) (sizeof(list) / sizeof *(list))

enum { YEAR_DIGITS = 4, FIRST_YEAR = 1000, LAST_YEAR = 2999, TM_BASE_YEAR = 1900 };

/* ---- Numbers ---- */

char kiln_labels_mark(const char *const *labels, int64_t count) {
    for (const char *mark = ".,"; *mark; mark++) {
        int64_t i = 0;
        for (double value = 0; i < count; i++)
            if (!kiln_number_read(labels[i], strlen(labels[i]), *mark, &value)) break;
        if (i == count) return *mark;
    }
    return 0;
}

/* After a year, the first number that differs decides. Otherwise nothing tells which number counts
 * most, as in Q2 2023 and Q1 2024, so none may fall. */
static bool counts_up(const char *a, const char *b) {
    bool risen = false, after_year = false;
    for (int field = 0;; field++) {
        size_t text = strcspn(a, DIGITS), other = strcspn(b, DIGITS);
        if (!risen && (text != other || strncmp(a, b, text) != 0)) return false;
        a += text, b += other;
        if (!*a || !*b) return risen;
        if (field == 0) after_year = strspn(a, DIGITS) == YEAR_DIGITS;
        char *a_end = NULL, *b_end = NULL;
        unsigned long long x = strtoull(a, &a_end, 10), y = strtoull(b, &b_end, 10);
        if (y < x) return false;
        risen |= y > x;
        if (risen && after_year) return true;
        a = a_end, b = b_end;
    }
}

/* As in -1 SD, -2 SD, where the numbers fall as their digits rise. */
static bool has_sign(const char *label) {
    size_t text = strcspn(label, DIGITS);
    return text > 0 && label[text - 1] == '-' && (text == 1 || label[text - 2] == ' ');
}

bool kiln_labels_count_up(const char *const *labels, int64_t count) {
    for (int64_t i = 1; i < count; i++)
        if (has_sign(labels[i - 1]) || !counts_up(labels[i - 1], labels[i])) return false;
    return true;
}

/* ---- Dates ---- */

/* A space stands for any separator. Without a century or a month's name, only slashes make a date
 * of three numbers, since 1.2.10 and 3-11-20 are more often versions and ids. */
static const struct form {
    const char *pattern;
    bool needs_slash;
} date_forms[] = {{"%Y %m %d", false}, {"%d %m %Y", false}, {"%m %d %Y", false},
                  {"%d %b %Y", false}, {"%b %d %Y", false}, {"%Y %b %d", false},
                  {"%d %b %y", false}, {"%b %Y", false},    {"%Y %b", false},
                  {"%m %Y", true},     {"%d %m %y", true},  {"%m %d %y", true},
                  {"%y %m %d", true},  {"", false}};
static const char *const clock_forms[] = {"", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"};

static bool read_time(const char *label, struct form form, locale_t english, double *seconds) {
    char text[48];
    size_t length = strlen(label);
    if (length >= sizeof text || (form.needs_slash && !strchr(label, '/'))) return false;
    /* strptime would also split a bare run of digits. */
    if (strspn(label, DIGITS) > YEAR_DIGITS || !strpbrk(label, DIGITS)) return false;
    memcpy(text, label, length + 1);
    for (char *at = text; (at = strpbrk(at, "/.-,")); at++) *at = ' ';
    struct tm date = {.tm_mday = 1};
    const char *rest = strptime_l(text, form.pattern, &date, english);
    int year = date.tm_year + TM_BASE_YEAR;
    if (!rest || year < FIRST_YEAR || year > LAST_YEAR) return false;
    for (size_t i = 0; i < COUNT(clock_forms); i++) {
        struct tm moment = date;
        const char *end = strptime_l(rest, clock_forms[i], &moment, english);
        if (end && !*end) return *seconds = (double)timegm(&moment), true;
    }
    return false;
}

typedef struct readings {
    double first, other;
} readings;

static int by_first(const void *a, const void *b) {
    double x = ((const readings *)a)->first, y = ((const readings *)b)->first;
    return (x > y) - (x < y);
}

static bool in_same_order(const double *first, const double *other, int64_t count) {
    readings *all = calloc((size_t)count, sizeof *all);
    if (!all) return kiln_fail_memory(), false;
    for (int64_t i = 0; i < count; i++) all[i] = (readings){first[i], other[i]};
    qsort(all, (size_t)count, sizeof *all, by_first);
    int64_t i = 1;
    while (i < count && all[i - 1].other <= all[i].other) i++;
    free(all);
    return i == count;
}

double *kiln_labels_as_times(const char *const *labels, int64_t count) {
    if (count == 0 || !strpbrk(labels[0], DIGITS)) return NULL;
    locale_t english = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    double *times = calloc(2 * (size_t)count, sizeof *times);
    bool found = false, settled = english && times;
    if (!settled) kiln_fail_memory();
    for (size_t form = 0; settled && form < COUNT(date_forms); form++) {
        double *into = found ? times + count : times;
        int64_t i = 0;
        while (i < count && read_time(labels[i], date_forms[form], english, &into[i])) i++;
        if (i < count) continue;
        settled = !found || in_same_order(times, into, count);
        found = true;
    }
    if (english) freelocale(english);
    return found && settled ? times : (free(times), NULL);
}

/* ---- Any order ---- */

bool kiln_labels_in_order(kiln_label_list list) {
    const char *const *labels = list.labels;
    int64_t count = list.count, i = 1;
    if (kiln_labels_mark(labels, count)) {
        while (i < count && kiln_number_compare(labels[i - 1], labels[i]) < 0) i++;
        return i >= count;
    }
    if (kiln_labels_count_up(labels, count)) return true;
    double *times = kiln_labels_as_times(labels, count);
    while (times && i < count && times[i - 1] < times[i]) i++;
    free(times);
    return i >= count;
}
