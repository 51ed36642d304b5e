/* Writing summary.csv. */
#include "inference/results/folder/summary_file.h"

#include "base/float_environment.h"
#include "base/number.h"
#include "inference/results/chains.h"
#include "inference/results/summary.h"
#include "io/write/writers.h"

#include <stdlib.h>

enum { AT_ONCE = 1 << 17 }; /* elements that are summarised */
/* Fewer numbers are not worth a thread, and more rows would take too much memory. */
enum { FEWEST_NUMBERS_AHEAD = 1 << 20, MOST_ROWS_AHEAD = 1 << 20 };

static void write_numbers(FILE *stream, const double *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        fputc_unlocked(',', stream);
        fputs_unlocked(kiln_number_exact(numbers[i]).chars, stream);
    }
}

static kiln_status write_summary_row(FILE *stream, const kiln_drawn_site *site, int64_t element,
                                     kiln_summary summary, bool nested) {
    size_t capacity = kiln_drawn_name(site, element, NULL, 0) + 1;
    KILN_SCOPED char *name = kiln_calloc(1, capacity);
    if (!name) return KILN_FAILED;
    kiln_drawn_name(site, element, name, capacity);
    kiln_csv_write_cell(stream, name, "");
    write_numbers(stream,
                  (double[]){summary.mean, summary.sd, summary.q05, summary.q50, summary.q95}, 5);
    const kiln_diagnostics *found = kiln_drawn_diagnostics(site, element);
    if (found)
        write_numbers(stream,
                      (double[]){found->ess_bulk, found->r_hat, found->ess_tail, found->mcse_mean,
                                 found->mcse_sd, found->r_hat_nested},
                      5 + nested);
    fputc_unlocked('\n', stream);
    return KILN_OK;
}

static kiln_status write_site_summary(FILE *stream, const kiln_drawn_site *site, bool nested) {
    int64_t count = site->element_count, most = count < AT_ONCE ? count : AT_ONCE;
    KILN_SCOPED kiln_summary *summaries = kiln_calloc((size_t)most, sizeof *summaries);
    kiln_status status = summaries ? KILN_OK : KILN_FAILED;
    for (int64_t at = 0; at < count && status == KILN_OK && !ferror(stream); at++) {
        if (at % most == 0)
            status =
                kiln_drawn_summaries(site, at, count - at < most ? count - at : most, summaries);
        if (status == KILN_OK)
            status = write_summary_row(stream, site, at, summaries[at % most], nested);
    }
    return status;
}

static kiln_status write_summary(FILE *stream, const kiln_draws *draws) {
    bool nested = draws->chains && draws->chains->settings.superchains;
    fprintf(stream, "name,mean,sd,q05,q50,q95%s%s\n",
            kiln_draws_sampler(draws) ? ",ess_bulk,r_hat,ess_tail,mcse_mean,mcse_sd" : "",
            nested ? ",r_hat_nested" : "");
    for (int i = 0; i < kiln_draws_site_count(draws); i++)
        if (write_site_summary(stream, kiln_draws_at(draws, i), nested) != KILN_OK)
            return KILN_FAILED;
    return KILN_OK;
}

/* ---- Ahead of its turn. After any failure there, it is simply written in its turn. ---- */

static void *write_ahead(void *context) {
    KILN_DEFAULT_FENV;
    kiln_summary_file *file = context;
    FILE *memory = open_memstream(&file->text, &file->length);
    if (!memory) return NULL;
    bool written = write_summary(memory, file->draws) == KILN_OK && !ferror(memory);
    file->ready = fclose(memory) == 0 && written && file->text;
    return NULL;
}

static void finish_ahead(kiln_summary_file *file) {
    if (file->running) pthread_join(file->thread, NULL);
    file->running = false;
}

void kiln_summary_file_begin(kiln_summary_file *file, const kiln_draws *draws) {
    *file = (kiln_summary_file){.draws = draws};
    int64_t rows = 0;
    for (int i = 0; i < kiln_draws_site_count(draws); i++)
        rows += draws->sites[i].site.element_count;
    file->running = rows * kiln_draws_count(draws) >= FEWEST_NUMBERS_AHEAD &&
                    rows <= MOST_ROWS_AHEAD &&
                    pthread_create(&file->thread, NULL, write_ahead, file) == 0;
}

kiln_status kiln_summary_file_write(FILE *stream, const void *file) {
    kiln_summary_file *own = (kiln_summary_file *)file;
    finish_ahead(own);
    if (!own->ready) return write_summary(stream, own->draws);
    fwrite(own->text, 1, own->length, stream);
    return KILN_OK;
}

void kiln_summary_file_end(kiln_summary_file *file) {
    finish_ahead(file);
    free(file->text);
}
