/* Reading a list of texts as dates and times, all of one form. */
#ifndef KILN_IO_TEXT_DATES_H
#define KILN_IO_TEXT_DATES_H

#include <kiln/base.h>

struct kiln_cell;

enum { KILN_DAY_SECONDS = 86400 };

/* Which comes first in a date of three numbers, if the user has said so. */
typedef enum kiln_date_order { KILN_ANY_FIRST, KILN_DMY, KILN_MDY, KILN_YMD } kiln_date_order;

typedef struct kiln_timestamp {
    double clock;  /* seconds since 1970 by the clock as it is written; NaN if missing */
    double offset; /* of that clock from UTC */
} kiln_timestamp;

typedef struct kiln_dates {
    kiln_timestamp
        *moments;       /* by the first form that fits; NULL if none does. The caller frees it. */
    int64_t fitting;    /* how many texts come before the first that does not fit */
    bool any;           /* one of those is a date */
    bool zones_mixed;   /* that text has a time zone and they have none, or the reverse */
    bool clocks_alone;  /* there are times of day, and no dates */
    int64_t doubted;    /* the first text that another form reads as another day, or -1 */
    bool order_doubted; /* another form puts them in another order */
} kiln_dates;

typedef struct kiln_cell kiln_text_at(const void *list, int64_t position);

/* Fails only without memory. */
kiln_status kiln_dates_read(kiln_text_at *text_at, const void *list, int64_t count,
                            kiln_date_order order, kiln_dates *dates);
kiln_status kiln_dates_of_labels(const char *const *labels, int64_t count, kiln_date_order order,
                                 kiln_dates *dates);

#endif
