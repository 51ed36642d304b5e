/* The progress bar and the summary table. */
#include "cli/display.h"

#include "io/cells.h"
#include "io/number.h"

#include <inttypes.h>
#include <kiln/chains.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_CELLS = 20, PLAIN_LINE_SECONDS = 10, TABLE_ROWS = 40, LEAST_ELEMENTS = 2 };

/* ---- Progress ---- */

kiln_meter kiln_meter_start(void) {
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0)) {
        return (kiln_meter){0};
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

void kiln_meter_show(kiln_meter *meter, const kiln_progress *progress, const char *news) {
    if (meter->silent) return;
    if (!meter->columns && progress->seconds - meter->shown < PLAIN_LINE_SECONDS) return;
    meter->shown = progress->seconds;
    double speed = (double)(progress->step - meter->first_step) / fmax(progress->seconds, 1e-6);
    char bar[BAR_CELLS + 1], left[48] = "", line[192];
    draw_bar(progress, bar);
    if (progress->last_step > 0 && speed > 0) {
        snprintf(left, sizeof left, "  %.0f s left",
                 (double)(progress->last_step - progress->step) / speed);
    }
    snprintf(line, sizeof line, "[%s] step %" PRId64 "  %s  %.0f steps/s%s", bar, progress->step,
             news, speed, left);
    if (meter->columns) {
        fprintf(stderr, "\r%.*s\x1b[K", meter->columns - 1, line);
    } else {
        fprintf(stderr, "%s\n", strstr(line, "step"));
    }
}

bool kiln_meter_report(const kiln_progress *progress, void *meter) {
    char news[48];
    snprintf(news, sizeof news, "loss %s", kiln_number_rounded(progress->loss, 7).chars);
    kiln_meter_show(meter, progress, news);
    return true;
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

static int characters_in(const char *text) {
    int count = 0;
    for (; *text; text++) count += (*text & 0xc0) != 0x80;
    return count;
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
    printf("%s%*s %11s %11s %11s %11s %11s", name.chars, width - characters_in(name.chars), "",
           kiln_number_rounded(summary.mean, digits).chars,
           kiln_number_rounded(summary.sd, 3).chars, kiln_number_rounded(summary.q05, digits).chars,
           kiln_number_rounded(summary.q50, digits).chars,
           kiln_number_rounded(summary.q95, digits).chars);
    const kiln_diagnostics *found = kiln_drawn_diagnostics(site, element);
    if (found) printf(" %8.0f %6s", found->ess_bulk, kiln_number_rounded(found->r_hat, 4).chars);
    putchar('\n');
    return KILN_OK;
}

kiln_status kiln_print_summary(const kiln_draws *draws) {
    int64_t limit = element_limit(draws), rows = 0;
    int sites = 0, width = (int)strlen("name");
    for (; sites < kiln_draws_site_count(draws) && rows < TABLE_ROWS; sites++) {
        const kiln_drawn_site *site = kiln_draws_at(draws, sites);
        for (int64_t element = 0; element < shown_elements(site, limit); element++, rows++) {
            int needed = characters_in(element_name(site, element).chars);
            width = needed > width ? needed : width;
        }
    }
    printf("%-*s %11s %11s %11s %11s %11s%s\n", width, "name", "mean", "sd", "q05", "q50", "q95",
           kiln_draws_sampler(draws) ? " ess_bulk  r_hat" : "");
    for (int i = 0; i < sites; i++) {
        const kiln_drawn_site *site = kiln_draws_at(draws, i);
        int64_t shown = shown_elements(site, limit);
        for (int64_t element = 0; element < shown; element++) {
            if (print_row(site, element, width) != KILN_OK) return KILN_FAILED;
        }
        if (shown == site->element_count) continue;
        printf("... and %" PRId64 " more of %s\n", site->element_count - shown,
               kiln_string_excerpt(site->name).chars);
    }
    if (sites < kiln_draws_site_count(draws)) {
        printf("... and %d more sites\n", kiln_draws_site_count(draws) - sites);
    }
    return KILN_OK;
}
