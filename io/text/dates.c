/* Dates and times as people save them. Each text is split into its day and its clock. Only the
 * distinct days are tried against the forms, since a column of times has few of them. */
#include "io/text/dates.h"

#include "base/arena.h"
#include "base/error.h"
#include "io/text/dictionary.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define SPACES " \xc2\xa0\xe2\x80\xaf" /* with the no-break ones that come before AM and PM */
#define COUNT(list) (sizeof(list) / sizeof *(list))

enum { TEXT_BYTES = 64, FIRST_YEAR = 1000, LAST_YEAR = 2999, TM_BASE_YEAR = 1900, NOON = 12 };

typedef struct span {
    const char *chars;
    size_t length;
} span;

/* What follows a clock's digits. */
typedef struct suffix {
    char half; /* 'a', 'p', or 0 on a clock of 24 hours */
    bool zoned;
    double offset;
} suffix;

typedef struct reader {
    kiln_text_at *text_at;
    const void *list;
    locale_t english;
    kiln_date_order order;
    int64_t count;        /* of the texts that have been split */
    int32_t *day_of;      /* for each, its place in `days`; -1 if it is missing */
    kiln_dictionary days; /* as they are spelled */
    span last_suffix;     /* most clocks have that of the one before */
    suffix suffix;
} reader;

/* ---- Clocks ---- */

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

static bool same_text(span a, span b) {
    return a.length == b.length && (!a.length || memcmp(a.chars, b.chars, a.length) == 0);
}

static bool read_suffix(reader *r, span text) {
    if (same_text(text, r->last_suffix)) return true;
    char copy[TEXT_BYTES];
    *(char *)mempcpy(copy, text.chars, text.length) = '\0';
    const char *at = copy + strspn(copy, SPACES);
    int half = tolower_l((unsigned char)*at, r->english);
    bool halved =
        (half == 'a' || half == 'p') && tolower_l((unsigned char)at[1], r->english) == 'm';
    if (halved) at += 2 + strspn(at + 2, SPACES);
    bool zoned = *at != '\0';
    struct tm zone = {0};
    if (strncmp(at, "UTC", 3) == 0 || strncmp(at, "GMT", 3) == 0) at += 3;
    if (*at && !(at = strptime_l(at, "%z", &zone, r->english))) return false;
    if (*at) return false;
    r->last_suffix = text;
    r->suffix = (suffix){(char)(halved ? half : 0), zoned, (double)zone.tm_gmtoff};
    return true;
}

/* Steps past one or two digits; -1 if there are none. Unlike its day, each row's clock is new, and
 * strptime would take longer over it than all the rest of loading does. */
static inline int take_field(const char **at, const char *end) {
    if (*at == end || !is_digit(**at)) return -1;
    int value = *(*at)++ - '0';
    return *at < end && is_digit(**at) ? 10 * value + *(*at)++ - '0' : value;
}

static bool read_clock(reader *r, const char *at, const char *end, kiln_timestamp *moment) {
    int hour = take_field(&at, end), second = 0;
    int minute = *at++ == ':' ? take_field(&at, end) : -1;
    double parts = 0, whole = 1; /* of a second */
    if (at < end && *at == ':') {
        at++;
        second = take_field(&at, end);
        if (at < end && (*at == '.' || *at == ','))
            for (at++; at < end && is_digit(*at); at++) {
                parts = 10 * parts + (*at - '0');
                whole *= 10;
            }
    }
    if (hour < 0 || hour >= 2 * NOON || minute < 0 || minute > 59 || second < 0 || second > 61 ||
        !read_suffix(r, (span){at, (size_t)(end - at)}) ||
        (r->suffix.half && (hour < 1 || hour > NOON)))
        return false;
    if (r->suffix.half) hour = hour % NOON + (r->suffix.half == 'p' ? NOON : 0);
    *moment =
        (kiln_timestamp){(hour * 60 + minute) * 60 + second + parts / whole, r->suffix.offset};
    return true;
}

/* Where the text's clock begins, or its end if it has none. */
static const char *clock_in(span text) {
    const char *clock = memchr(text.chars, ':', text.length);
    if (!clock) return text.chars + text.length;
    while (clock > text.chars && is_digit(clock[-1])) clock--;
    return clock;
}

static bool is_missing(span text) {
    double value = 0;
    kiln_cell cell = {.chars = text.chars, .length = text.length};
    return kiln_cell_word(cell, &value) != KILN_WORD_OTHER && isnan(value);
}

static bool has_digit(span text) {
    for (size_t i = 0; i < text.length; i++)
        if (is_digit(text.chars[i])) return true;
    return false;
}

/* Reads the clocks and collects the days, up to the first text that is no date in any form. */
static kiln_status split(reader *r, int64_t count, kiln_dates *dates) {
    int zones = -1; /* whether the clocks so far have one */
    span last_day = {0};
    for (int32_t place = -1; r->count < count; r->count++) {
        kiln_cell cell = r->text_at(r->list, r->count);
        span text = {cell.chars, cell.length};
        if (text.length >= TEXT_BYTES) break;
        const char *clock = clock_in(text), *end = text.chars + text.length;
        if (clock < end && read_clock(r, clock, end, &dates->moments[r->count])) {
            dates->zones_mixed = zones >= 0 && r->suffix.zoned != zones;
            if (dates->zones_mixed) break;
            zones = r->suffix.zoned;
        } else if (is_missing(text)) {
            r->day_of[r->count] = -1;
            continue;
        } else if (clock < end || !has_digit(text)) {
            break;
        }
        span day = {text.chars, (size_t)(clock - text.chars)};
        if ((place < 0 || !same_text(day, last_day)) &&
            kiln_dictionary_add(&r->days, &(kiln_cell){.chars = day.chars, .length = day.length}, 1,
                                &place) != KILN_OK)
            return KILN_FAILED;
        last_day = day;
        r->day_of[r->count] = place;
    }
    return KILN_OK;
}

/* ---- Days ---- */

/* Without a century or a month's name, only slashes make a date of three numbers, since 1.2.10 and
 * 3-11-20 are more often versions and ids. The last form is that of a clock alone. */
static const struct form {
    const char *pattern;
    kiln_date_order order; /* that which a stated order must be, if another form could fit too */
    bool needs_slash;
} forms[] = {{"%Y-%m-%d", KILN_ANY_FIRST, false}, {"%d-%m-%Y", KILN_DMY, false},
             {"%m-%d-%Y", KILN_MDY, false},       {"%d-%b-%Y", KILN_ANY_FIRST, false},
             {"%b-%d-%Y", KILN_ANY_FIRST, false}, {"%Y-%b-%d", KILN_ANY_FIRST, false},
             {"%d-%b-%y", KILN_ANY_FIRST, false}, {"%b-%d-%y", KILN_ANY_FIRST, false},
             {"%b-%Y", KILN_ANY_FIRST, false},    {"%Y-%b", KILN_ANY_FIRST, false},
             {"%Y-%m", KILN_ANY_FIRST, false},    {"%m-%Y", KILN_ANY_FIRST, true},
             {"%d-%m-%y", KILN_DMY, true},        {"%m-%d-%y", KILN_MDY, true},
             {"%y-%m-%d", KILN_YMD, true},        {"", KILN_ANY_FIRST, false}};

static bool says_nothing(const char *word, locale_t english) {
    static const char *const fillers[] = {"T", "at", "of", "st", "nd", "rd", "th"};
    for (size_t i = 0; i < COUNT(fillers); i++)
        if (strcasecmp_l(word, fillers[i], english) == 0) return true;
    struct tm unused;
    const char *end = strptime_l(word, "%a", &unused, english);
    return end && !*end;
}

typedef struct fields {
    char chars[2 * TEXT_BYTES];
    bool has_slash;
} fields;

/* The day's numbers and its month's name, joined by hyphens; or "?", which fits no form. */
static fields fields_of(kiln_cell day, locale_t english) {
    enum { COMPACT_DIGITS = sizeof "20240131" - 1 };
    char text[TEXT_BYTES], word[TEXT_BYTES];
    *(char *)mempcpy(text, day.chars, day.length) = '\0';
    fields found = {.has_slash = strchr(text, '/') != NULL};
    char *end = found.chars;
    for (const char *at = text; *at; at += strspn(at, "/.,-" SPACES)) {
        size_t digits = strspn(at, DIGITS), length = digits ? digits : strspn(at, LETTERS);
        if (!length) return (fields){.chars = "?"};
        *(char *)mempcpy(word, at, length) = '\0';
        at += length;
        if (!digits && says_nothing(word, english)) continue;
        if (strcasecmp_l(word, "Sept", english) == 0) word[3] = '\0';
        if (end > found.chars) *end++ = '-';
        if (digits == COMPACT_DIGITS) {
            end = stpcpy(mempcpy(end, word, 4), "-");
            end = stpcpy(stpcpy(mempcpy(end, word + 4, 2), "-"), word + 6);
        } else {
            end = stpcpy(end, word);
        }
    }
    return day.length && end == found.chars ? (fields){.chars = "?"} : found;
}

static bool read_day(const reader *r, int32_t day, struct form form, double *seconds) {
    fields text = fields_of(kiln_dictionary_entry(&r->days, day), r->english);
    if (form.needs_slash && !text.has_slash && !r->order) return false;
    struct tm date = {.tm_mday = 1, .tm_year = 1970 - TM_BASE_YEAR};
    const char *rest = strptime_l(text.chars, form.pattern, &date, r->english);
    int year = date.tm_year + TM_BASE_YEAR, stated = date.tm_mday;
    if (!rest || *rest || year < FIRST_YEAR || year > LAST_YEAR) return false;
    *seconds = (double)timegm(&date);
    return date.tm_mday == stated; /* timegm turns 30 February into March */
}

/* 2009-10 and 2010-11 are seasons, unless another text such as 2010-12 shows them to be months. */
static bool are_seasons(const double *days, int32_t count) {
    for (int32_t i = 0; i < count; i++) {
        struct tm date;
        gmtime_r(&(time_t){(time_t)days[i]}, &date);
        if ((date.tm_year + TM_BASE_YEAR) % 100 != date.tm_mon) return false;
    }
    return true;
}

/* Returns how many of the days fit, from the first. */
static int32_t read_days(const reader *r, struct form form, double *days) {
    if (r->order && form.order && form.order != r->order) return 0;
    int32_t day = 0;
    while (day < r->days.count && read_day(r, day, form, &days[day])) day++;
    return strcmp(form.pattern, "%Y-%m") == 0 && are_seasons(days, day) ? 0 : day;
}

static int64_t first_text_of(const reader *r, int32_t day) {
    int64_t text = 0;
    while (text < r->count && r->day_of[text] != day) text++;
    return text;
}

typedef struct readings {
    double first, other;
} readings;

static int by_first(const void *a, const void *b) {
    double x = ((const readings *)a)->first, y = ((const readings *)b)->first;
    return (x > y) - (x < y);
}

static kiln_status compare(const reader *r, const double *first, const double *other,
                           kiln_dates *dates) {
    int32_t count = r->days.count, day = 0;
    while (day < count && first[day] == other[day]) day++;
    if (day == count) return KILN_OK;
    if (dates->doubted < 0) dates->doubted = first_text_of(r, day);
    KILN_SCOPED readings *all = kiln_calloc((size_t)count, sizeof *all);
    if (!all) return KILN_FAILED;
    for (day = 0; day < count; day++) all[day] = (readings){first[day], other[day]};
    qsort(all, (size_t)count, sizeof *all, by_first);
    for (day = 1; day < count; day++) dates->order_doubted |= all[day - 1].other > all[day].other;
    return KILN_OK;
}

static kiln_status add_days(const reader *r, kiln_dates *dates) {
    int32_t count = r->days.count, most = 0;
    KILN_SCOPED double *days = kiln_doubles(2 * (int64_t)count);
    if (!days) return KILN_FAILED;
    for (const struct form *form = forms; count && form < forms + COUNT(forms); form++) {
        bool found = most == count;
        int32_t fitting = read_days(r, *form, found ? days + count : days);
        if (found && fitting == count && compare(r, days, days + count, dates) != KILN_OK)
            return KILN_FAILED;
        if (fitting <= most) continue;
        most = fitting;
        dates->clocks_alone = !*form->pattern;
    }
    dates->any = most > 0;
    dates->fitting = first_text_of(r, most);
    dates->zones_mixed &= most == count;
    for (int64_t i = 0; most == count && i < r->count; i++)
        dates->moments[i].clock += r->day_of[i] < 0 ? NAN : days[r->day_of[i]];
    return KILN_OK;
}

kiln_status kiln_dates_read(kiln_text_at *text_at, const void *list, int64_t count,
                            kiln_date_order order, kiln_dates *dates) {
    *dates =
        (kiln_dates){.moments = calloc((size_t)count + 1, sizeof(kiln_timestamp)), .doubted = -1};
    if (dates->moments)
        kiln_prefer_huge_pages(dates->moments, (size_t)count * sizeof(kiln_timestamp));
    reader r = {.text_at = text_at,
                .list = list,
                .english = newlocale(LC_ALL_MASK, "C", (locale_t)0),
                .order = order,
                .day_of = calloc((size_t)count + 1, sizeof *r.day_of)};
    kiln_status status = KILN_FAILED;
    if (!dates->moments || !r.english || !r.day_of)
        kiln_fail_memory();
    else if (split(&r, count, dates) == KILN_OK)
        status = add_days(&r, dates);
    if (r.english) freelocale(r.english);
    free(r.day_of);
    kiln_dictionary_free(&r.days);
    if (status != KILN_OK || dates->fitting < count) {
        free(dates->moments);
        dates->moments = NULL;
    }
    return status;
}

static kiln_cell label_at(const void *labels, int64_t position) {
    const char *label = ((const char *const *)labels)[position];
    return (kiln_cell){.chars = label, .length = strlen(label)};
}

kiln_status kiln_dates_of_labels(const char *const *labels, int64_t count, kiln_date_order order,
                                 kiln_dates *dates) {
    return kiln_dates_read(label_at, (const void *)labels, count, order, dates);
}
