/* An array read as dates: a number for each element, or the reason why there is none. */
#include "io/data/array.h"

#include <stdlib.h>

static kiln_status fail_dates(const kiln_data_array *array, const kiln_spellings *spelled,
                              int64_t spelling, const char *reason) {
    int64_t position = 0, last = kiln_shape_count(array->shape) - 1;
    while (position < last && kiln_spelling_at(spelled, position) != spelling) position++;
    return kiln_fail("%s: '%s' %s", kiln_data_locate(array, position).chars,
                     kiln_cell_excerpt(kiln_spelling_text(spelled, spelling)).chars, reason);
}

static kiln_status check(const kiln_data_array *array, const kiln_spellings *spelled,
                         const kiln_dates *dates) {
    if (dates->zones_mixed)
        return fail_dates(array, spelled, dates->fitting,
                          "cannot be compared with the column's other times, since only some have "
                          "a time zone; give one to all, or to none");
    if (!dates->moments)
        return fail_dates(array, spelled, dates->fitting,
                          "is not a date in the form of the column's others; write them all as "
                          "2024-01-31 or 2024-01-31 09:30, and a missing one as NA");
    if (dates->doubted >= 0)
        return fail_dates(array, spelled, dates->doubted,
                          "is ambiguous: no date in its column settles the order of day, month and "
                          "year; give --dates dmy, mdy or ymd (.dates from a program), or write "
                          "them as 2024-01-31");
    return KILN_OK;
}

static double *spread(const kiln_data_array *array, const kiln_spellings *spelled,
                      kiln_timestamp *moments, double (*measure)(kiln_timestamp)) {
    int64_t count = kiln_shape_count(array->shape);
    double *values = calloc((size_t)count + 1, sizeof *values);
    if (!values) return kiln_fail_memory(), NULL;
    for (int64_t i = 0; i < spelled->count; i++) moments[i].clock = measure(moments[i]);
    for (int64_t i = 0; i < count; i++) values[i] = moments[kiln_spelling_at(spelled, i)].clock;
    return values;
}

double *kiln_array_measure_dates(const kiln_data_array *array, double (*measure)(kiln_timestamp),
                                 bool clocks_do) {
    kiln_spellings spelled = kiln_array_spellings(array);
    kiln_dates dates;
    double *values = NULL;
    if (kiln_dates_read(kiln_spelling_text, &spelled, spelled.count, kiln_data_date_order(array),
                        &dates) == KILN_OK &&
        (dates.any || dates.moments) && (clocks_do || !dates.clocks_alone) &&
        check(array, &spelled, &dates) == KILN_OK && dates.moments)
        values = spread(array, &spelled, dates.moments, measure);
    free(dates.moments);
    return values;
}

kiln_date_order kiln_data_date_order(const kiln_data_array *array) {
    return array && array->file ? array->file->date_order : KILN_ANY_FIRST;
}

static double days_in_utc(kiln_timestamp moment) {
    return (moment.clock - moment.offset) / KILN_DAY_SECONDS;
}

const double *kiln_array_days(const kiln_data_array *array) {
    kiln_derived *derived = array->derived;
    pthread_mutex_lock(&derived->lock);
    if (!derived->days) derived->days = kiln_array_measure_dates(array, days_in_utc, false);
    const double *days = derived->days;
    pthread_mutex_unlock(&derived->lock);
    return days;
}
