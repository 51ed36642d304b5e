/* Dates and times as people save them. Each text is split into its day and its clock. Only the
 * distinct days are tried against the forms, since a column of times has few of them. */
#include "io/text/dates.h"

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

enum { USUAL_CLOCK_BYTES = sizeof "09:30:15" - 1 };

typedef struct reader {
    locale_t english;
    kiln_date_order order;
    int64_t count;        /* of the texts that have been split */
    int32_t *day_of;      /* for each, its place in `days`; -1 if it is missing */
    kiln_dictionary days; /* as they are spelled */
} reader;

/* ---- Clocks ---- */

static bool read_clock(const char *at, locale_t english, kiln_timestamp *moment, int *zoned) {
    struct tm clock = {0};
    if (!(at = strptime_l(at, "%H:%M", &clock, english))) return false;
    double fraction = 0;
    if (*at == ':') {
        if (!(at = strptime_l(at, ":%S", &clock, english))) return false;
        double unit = 1;
        if (*at == '.' || *at == ',')
            for (at++; isdigit_l((unsigned char)*at, english); at++) {
                unit /= 10;
                fraction += (*at - '0') * unit;
            }
    }
    at += strspn(at, SPACES);
    int half = tolower_l((unsigned char)*at, english);
    if ((half == 'a' || half == 'p') && tolower_l((unsigned char)at[1], english) == 'm') {
        if (clock.tm_hour < 1 || clock.tm_hour > NOON) return false;
        clock.tm_hour = clock.tm_hour % NOON + (half == 'p' ? NOON : 0);
        at += 2 + strspn(at + 2, SPACES);
    }
    *zoned = *at != '\0';
    if (strncmp(at, "UTC", 3) == 0 || strncmp(at, "GMT", 3) == 0) at += 3;
    if (*at && !(at = strptime_l(at, "%z", &clock, english))) return false;
    *moment = (kiln_timestamp){(clock.tm_hour * 60 + clock.tm_min) * 60 + clock.tm_sec + fraction,
                               (double)clock.tm_gmtoff};
    return !*at;
}

/* The seconds of a text that ends as " 09:30:15" or "T09:30:15" does; else -1. That is how programs
 * write times, and reading them through strptime makes a column of them take twice as long. */
static int usual_clock(kiln_cell text) {
    if (text.length <= USUAL_CLOCK_BYTES || text.length >= TEXT_BYTES) return -1;
    const char *at = text.chars + text.length - USUAL_CLOCK_BYTES - 1;
    if ((at[0] != ' ' && at[0] != 'T') || at[3] != ':' || at[6] != ':') return -1;
    int seconds = 0;
    for (int field = 0; field < 3; field++, at += 3) {
        unsigned tens = (unsigned)(at[1] - '0'), ones = (unsigned)(at[2] - '0');
        if (tens > 5 || ones > 9) return -1;
        seconds = 60 * seconds + (int)(10 * tens + ones);
    }
    return seconds < KILN_DAY_SECONDS ? seconds : -1;
}

/* Leaves the day in `text`, and sets `zoned` if there is a clock. False if it is no date. */
static bool take_clock(kiln_cell *text, locale_t english, kiln_timestamp *moment, int *zoned) {
    int seconds = usual_clock(*text);
    if (seconds >= 0) {
        text->length -= USUAL_CLOCK_BYTES;
        moment->clock = seconds;
        *zoned = false;
        return true;
    }
    char copy[TEXT_BYTES];
    if (text->length >= sizeof copy) return false;
    *(char *)mempcpy(copy, text->chars, text->length) = '\0';
    const char *clock = strchr(copy, ':');
    if (!clock) return strpbrk(copy, DIGITS) != NULL;
    while (clock > copy && isdigit_l((unsigned char)clock[-1], english)) clock--;
    text->length = (size_t)(clock - copy);
    return read_clock(clock, english, moment, zoned);
}

/* Reads the clocks and collects the days, up to the first text that is no date in any form. */
static kiln_status split(reader *r, const kiln_cell *texts, int64_t count, kiln_dates *dates) {
    int zones = -1; /* whether the clocks so far have one */
    for (; r->count < count; r->count++) {
        kiln_cell day = texts[r->count];
        kiln_timestamp *moment = &dates->moments[r->count];
        double value = 0;
        if (kiln_cell_word(day, &value) != KILN_WORD_OTHER && isnan(value)) {
            r->day_of[r->count] = -1;
            continue;
        }
        int zoned = zones;
        if (!take_clock(&day, r->english, moment, &zoned)) break;
        dates->zones_mixed = zones >= 0 && zoned != zones;
        if (dates->zones_mixed) break;
        zones = zoned;
        if (kiln_dictionary_add(&r->days, &day, 1, &r->day_of[r->count]) != KILN_OK)
            return KILN_FAILED;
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
    readings *all = calloc((size_t)count, sizeof *all);
    if (!all) return kiln_fail_memory();
    for (day = 0; day < count; day++) all[day] = (readings){first[day], other[day]};
    qsort(all, (size_t)count, sizeof *all, by_first);
    for (day = 1; day < count; day++) dates->order_doubted |= all[day - 1].other > all[day].other;
    free(all);
    return KILN_OK;
}

static kiln_status add_days(const reader *r, kiln_dates *dates) {
    int32_t count = r->days.count, most = 0;
    double *days = calloc(2 * (size_t)count + 1, sizeof *days);
    if (!days) return kiln_fail_memory();
    for (const struct form *form = forms; count && form < forms + COUNT(forms); form++) {
        bool found = most == count;
        int32_t fitting = read_days(r, *form, found ? days + count : days);
        if (found && fitting == count && compare(r, days, days + count, dates) != KILN_OK)
            return free(days), KILN_FAILED;
        if (fitting <= most) continue;
        most = fitting;
        dates->clocks_alone = !*form->pattern;
    }
    dates->any = most > 0;
    dates->fitting = first_text_of(r, most);
    dates->zones_mixed &= most == count;
    for (int64_t i = 0; most == count && i < r->count; i++)
        dates->moments[i].clock += r->day_of[i] < 0 ? NAN : days[r->day_of[i]];
    free(days);
    return KILN_OK;
}

kiln_status kiln_dates_read(const kiln_cell *texts, int64_t count, kiln_date_order order,
                            kiln_dates *dates) {
    *dates =
        (kiln_dates){.moments = calloc((size_t)count + 1, sizeof(kiln_timestamp)), .doubted = -1};
    reader r = {.english = newlocale(LC_ALL_MASK, "C", (locale_t)0),
                .order = order,
                .day_of = calloc((size_t)count + 1, sizeof *r.day_of)};
    kiln_status status = KILN_FAILED;
    if (!dates->moments || !r.english || !r.day_of)
        kiln_fail_memory();
    else if (split(&r, texts, count, dates) == KILN_OK)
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
