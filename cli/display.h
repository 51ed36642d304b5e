/* What a person reads while a command runs, and after it. */
#ifndef KILN_CLI_DISPLAY_H
#define KILN_CLI_DISPLAY_H

#include <kiln/svi.h>
#include <stdio.h>

/* For text that may hold a user's: of the control characters, only line feeds get through. */
void kiln_print(FILE *stream, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Progress on standard error: a bar on a terminal, else a plain line now and then. */
typedef struct kiln_meter {
    int columns;        /* of the terminal; 0 if there is none */
    double shown;       /* when it last printed */
    int64_t first_step; /* of a resumed fit; the caller may set this */
    int64_t most_steps; /* at which a fit gives up converging; the caller may set this */
    bool silent;
} kiln_meter;

kiln_meter kiln_meter_start(bool shown);
void kiln_meter_show(kiln_meter *meter, const kiln_progress *progress, const char *news);
void kiln_meter_finish(const kiln_meter *meter); /* wipes the bar */

/* A table on standard output, of about a screen at most. */
kiln_status kiln_print_summary(const kiln_draws *draws);

#endif
