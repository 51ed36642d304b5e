/* The progress bar and the summary table. */
#include "cli/display.h"

#include "base/error.h"
#include "base/number.h"
#include "base/unicode.h"

#include <inttypes.h>
#include <kiln/chains.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    BAR_CELLS = 12,
    FIRST_LINE_SECONDS = 2,
    PLAIN_LINE_SECONDS = 10,
    TABLE_ROWS = 40,
    LEAST_ELEMENTS = 2
};

void kiln_print(FILE *stream, const char *format, ...) {
    char usual[2 * KILN_ERROR_BYTES]; /* so that "out of memory" needs none */
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    size_t bytes = (size_t)vsnprintf(usual, sizeof usual, format, arguments) + 1;
    char *larger = bytes > sizeof usual ? malloc(bytes) : NULL, *text = larger ? larger : usual;
    if (larger) vsnprintf(larger, bytes, format, again);
    va_end(again);
    va_end(arguments);
    kiln_utf8_sanitize(text, true);
    fputs(text, stream);
    free(larger);
}

/* ---- Progress ---- */

kiln_meter kiln_meter_start(bool shown) {
    if (!shown) return (kiln_meter){.silent = true};
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0)) {
        return (kiln_meter){.shown = FIRST_LINE_SECONDS - PLAIN_LINE_SECONDS};
    }
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    return (kiln_meter){.columns = size.ws_col ? size.ws_col : 80};
}

/* With no known end, a short block travels along the bar. */
static void draw_bar(const kiln_progress *progress, char bar[BAR_CELLS + 1]) {
    int start = 0, stop = 0;
    if (progress->last_step > 0) {
        stop = (int)(BAR_CELLS * progress->step / progress->last_step);
    } else {
        start = (int)fmod(progress->seconds * 5, BAR_CELLS - 2);
        stop = start + 3;
    }
    for (int i = 0; i < BAR_CELLS; i++) bar[i] = i >= start && i < stop ? '#' : '.';
    bar[BAR_CELLS] = '\0';
}

static void spell_time_left(double seconds, bool at_most, char *text, size_t capacity) {
    const char *bound = at_most ? "at most " : "";
    if (seconds < 100)
        snprintf(text, capacity, "  %s%.0f s left", bound, ceil(seconds));
    else if (seconds < 6000)
        snprintf(text, capacity, "  %s%.0f min left", bound, seconds / 60);
    else
        snprintf(text, capacity, "  %s%s h left", bound,
                 kiln_number_rounded(seconds / 3600, 3).chars);
}

void kiln_meter_show(kiln_meter *meter, const kiln_progress *progress, const char *news) {
    if (meter->silent) return;
    if (!meter->columns && progress->seconds - meter->shown < PLAIN_LINE_SECONDS) return;
    meter->shown = progress->seconds;
    double speed = (double)(progress->step - meter->first_step) / fmax(progress->seconds, 1e-6);
    int64_t end = progress->last_step > 0 ? progress->last_step : meter->most_steps;
    char bar[BAR_CELLS + 1], left[64] = "", line[256];
    if (end >= progress->step && speed > 0)
        spell_time_left((double)(end - progress->step) / speed, progress->last_step <= 0, left,
                        sizeof left);
    int length = snprintf(line, sizeof line, "step %" PRId64 "  %s  %.*f steps/s%s", progress->step,
                          news, speed < 1 ? 2 : speed < 10, speed, left);
    draw_bar(progress, bar);
    /* On a narrow terminal the bar gives way to the figures. */
    if (!meter->columns)
        fprintf(stderr, "%s\n", line);
    else if (length + BAR_CELLS + 4 > meter->columns)
        fprintf(stderr, "\r%.*s\x1b[K", meter->columns - 1, line);
    else
        fprintf(stderr, "\r[%s] %s\x1b[K", bar, line);
}

void kiln_meter_finish(const kiln_meter *meter) {
    if (meter->columns) fputs("\r\x1b[K", stderr);
}

/* ---- Summary ---- */

static int64_t at_most(int64_t count, int64_t limit) { return count < limit ? count : limit; }

/* The most elements that each site can show while the table stays short. */
static int64_t element_limit(const kiln_draws *draws) {
    for (int64_t limit = TABLE_ROWS; limit > LEAST_ELEMENTS; limit--) {
        int64_t rows = 0;
        for (int i = 0; i < kiln_draws_site_count(draws); i++) {
            rows += at_most(kiln_draws_at(draws, i)->element_count, limit);
        }
        if (rows <= TABLE_ROWS) return limit;
    }
    return LEAST_ELEMENTS;
}

/* A long vector is only sampled, so more than a few of its elements would be noise. */
static int64_t shown_elements(const kiln_drawn_site *site, int64_t limit) {
    return site->element_count <= limit ? site->element_count : at_most(limit, 5);
}

static kiln_excerpt element_name(const kiln_drawn_site *site, int64_t element) {
    char name[2 * sizeof(kiln_excerpt)];
    kiln_drawn_name(site, element, name, sizeof name);
    return kiln_string_excerpt(name);
}

/* Enough digits that a narrow posterior far from zero still shows its spread. */
static int digits_for(const kiln_summary *summary) {
    double ratio = fabs(summary->mean) / summary->sd;
    return isfinite(ratio) && ratio > 100 ? (int)fmin(log10(ratio) + 3, 10) : 4;
}

static kiln_status print_row(const kiln_drawn_site *site, int64_t element, int width) {
    kiln_summary summary;
    if (kiln_drawn_summary(site, element, &summary) != KILN_OK) return KILN_FAILED;
    kiln_excerpt name = element_name(site, element);
    int digits = digits_for(&summary);
    printf("%s%*s %11s %11s %11s %11s %11s", name.chars,
           width - kiln_utf8_length(name.chars, INT32_MAX), "",
           kiln_number_rounded(summary.mean, digits).chars,
           kiln_number_rounded(summary.sd, 3).chars, kiln_number_rounded(summary.q05, digits).chars,
           kiln_number_rounded(summary.q50, digits).chars,
           kiln_number_rounded(summary.q95, digits).chars);
    const kiln_diagnostics *found = kiln_drawn_diagnostics(site, element);
    if (found) printf(" %8.0f %6s", found->ess_bulk, kiln_number_rounded(found->r_hat, 4).chars);
    putchar('\n');
    return KILN_OK;
}

static bool varies(const kiln_drawn_site *site, int64_t element) {
    for (int64_t draw = 1; draw < at_most(site->draw_count, 50); draw++)
        if (site->draws[draw * site->element_count + element] != site->draws[element]) return true;
    return false;
}

typedef struct table_row {
    const kiln_drawn_site *site;
    int64_t element;
    int64_t more; /* of the site's elements, if this is the last that is shown */
} table_row;

/* Of a forecast, the elements that were drawn say more than the data that was kept. */
static int add_rows(const kiln_drawn_site *site, int64_t limit, table_row *rows) {
    int shown = (int)shown_elements(site, limit);
    int64_t first = 0;
    while (kiln_drawn_is_predicted(site) && first < site->element_count && !varies(site, first))
        first++;
    first = first == site->element_count ? 0 : at_most(first, site->element_count - shown);
    for (int i = 0; i < shown; i++)
        rows[i] = (table_row){site, first + i, i + 1 < shown ? 0 : site->element_count - shown};
    return shown;
}

/* Predictions come first, as they are what was asked for. */
kiln_status kiln_print_summary(const kiln_draws *draws) {
    int all = kiln_draws_site_count(draws);
    if (all == 0) {
        puts("The model has no latents to summarise. To see a parameter here, record it with "
             "kiln_deterministic.");
        return KILN_OK;
    }
    table_row rows[2 * TABLE_ROWS];
    int64_t limit = element_limit(draws);
    int count = 0, sites = 0, width = (int)strlen("name");
    for (int predicted = 1; predicted >= 0; predicted--)
        for (int i = 0; i < all && count < TABLE_ROWS; i++) {
            if (kiln_drawn_is_predicted(kiln_draws_at(draws, i)) != predicted) continue;
            count += add_rows(kiln_draws_at(draws, i), limit, rows + count);
            sites++;
        }
    for (const table_row *row = rows; row < rows + count; row++) {
        int needed = kiln_utf8_length(element_name(row->site, row->element).chars, INT32_MAX);
        width = needed > width ? needed : width;
    }
    printf("%-*s %11s %11s %11s %11s %11s%s\n", width, "name", "mean", "sd", "q05", "q50", "q95",
           kiln_draws_sampler(draws) ? " ess_bulk  r_hat" : "");
    for (const table_row *row = rows; row < rows + count; row++) {
        if (print_row(row->site, row->element, width) != KILN_OK) return KILN_FAILED;
        if (row->more)
            printf("... and %" PRId64 " more of %s\n", row->more,
                   kiln_string_excerpt(row->site->name).chars);
    }
    if (sites < all) printf("... and %d more sites\n", all - sites);
    return KILN_OK;
}
