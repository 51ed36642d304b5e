/* Whether labels have an order of their own: that of numbers, of dates, or of numbers in text. */
#include "io/labels/labels.h"

#include "base/arena.h"
#include "base/number.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

enum { YEAR_DIGITS = 4 };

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

double *kiln_labels_numbers(const char *const *labels, int64_t count) {
    char mark = count ? kiln_labels_mark(labels, count) : '\0';
    double *numbers = mark ? kiln_doubles(count) : NULL;
    for (int64_t i = 0; numbers && i < count; i++)
        kiln_number_read(labels[i], strlen(labels[i]), mark, &numbers[i]);
    return numbers;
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

double *kiln_labels_as_times(kiln_label_list list, kiln_date_order order) {
    if (list.count == 0 || !strpbrk(list.labels[0], DIGITS)) return NULL;
    kiln_dates dates;
    kiln_dates_of_labels(list.labels, list.count, order, &dates);
    bool settled = dates.moments && !dates.order_doubted;
    double *times = settled ? kiln_doubles(list.count) : NULL;
    for (int64_t i = 0; times && i < list.count; i++) {
        times[i] = dates.moments[i].clock - dates.moments[i].offset;
        settled &= !isnan(times[i]);
    }
    free(dates.moments);
    return settled ? times : (free(times), NULL);
}

/* ---- Any order ---- */

bool kiln_labels_in_order(kiln_label_list list, kiln_date_order order) {
    const char *const *labels = list.labels;
    int64_t count = list.count, i = 1;
    if (kiln_labels_mark(labels, count)) {
        while (i < count && kiln_number_compare(labels[i - 1], labels[i]) < 0) i++;
        return i >= count;
    }
    if (kiln_labels_count_up(labels, count)) return true;
    KILN_SCOPED double *times = kiln_labels_as_times(list, order);
    while (times && i < count && times[i - 1] < times[i]) i++;
    return i >= count;
}
