/* The files of a folder of results. */
#include "inference/output.h"

#include "inference/chains/chains.h"
#include "inference/training.h"
#include "io/folder.h"
#include "io/number.h"
#include "io/writers.h"
#include "parallel/team.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define LARGEST_DRAWS_CSV_BYTES 100e6

enum { SUMMARY, DRAWS_CSV, DRAWS_SAFETENSORS, LOSS, TRAINING, REPORT, LOO, FILE_COUNT };

static void name_files(kiln_folder_file files[FILE_COUNT]) {
    files[SUMMARY] = (kiln_folder_file){.name = "summary.csv"};
    files[DRAWS_CSV] = (kiln_folder_file){.name = "draws-1.csv"};
    files[DRAWS_SAFETENSORS] = (kiln_folder_file){.name = "draws.safetensors"};
    files[LOSS] = (kiln_folder_file){.name = "loss.csv"};
    files[TRAINING] = (kiln_folder_file){.name = KILN_TRAINING_FILE};
    files[REPORT] = (kiln_folder_file){.name = "report.html"};
    files[LOO] = (kiln_folder_file){.name = "loo.csv"}; /* of earlier draws, so only ever removed */
}

static void keep_training(kiln_folder_file files[FILE_COUNT], const kiln_draws *draws) {
    files[TRAINING].write = draws->training ? kiln_training_write : NULL;
    files[TRAINING].context = draws->training;
}

static void write_numbers(FILE *stream, const double *numbers, size_t count) {
    for (size_t i = 0; i < count; i++) fprintf(stream, ",%s", kiln_number_exact(numbers[i]).chars);
}

static kiln_status write_summary_row(FILE *stream, const kiln_drawn_site *site, int64_t element) {
    kiln_summary summary;
    if (kiln_drawn_summary(site, element, &summary) != KILN_OK) return KILN_FAILED;
    size_t capacity = kiln_drawn_name(site, element, NULL, 0) + 1;
    char *name = malloc(capacity);
    if (!name) return kiln_fail_memory();
    kiln_drawn_name(site, element, name, capacity);
    kiln_csv_write_cell(stream, name, "");
    free(name);
    const double cells[] = {summary.mean, summary.sd, summary.q05, summary.q50, summary.q95};
    write_numbers(stream, cells, sizeof cells / sizeof *cells);
    const kiln_diagnostics *found = kiln_drawn_diagnostics(site, element);
    if (found) {
        const double more[] = {found->ess_bulk, found->r_hat, found->ess_tail, found->mcse_mean,
                               found->mcse_sd};
        write_numbers(stream, more, sizeof more / sizeof *more);
    }
    fputc('\n', stream);
    return KILN_OK;
}

static kiln_status write_summary(FILE *stream, const void *draws) {
    fprintf(stream, "name,mean,sd,q05,q50,q95%s\n",
            kiln_draws_sampler(draws) ? ",ess_bulk,r_hat,ess_tail,mcse_mean,mcse_sd" : "");
    for (int i = 0; i < kiln_draws_site_count(draws); i++) {
        const kiln_drawn_site *site = kiln_draws_at(draws, i);
        for (int64_t element = 0; element < site->element_count && !ferror(stream); element++) {
            if (write_summary_row(stream, site, element) != KILN_OK) return KILN_FAILED;
        }
    }
    return KILN_OK;
}

static kiln_status write_losses(FILE *stream, const void *fit) {
    const double *losses = kiln_svi_losses(fit);
    fputs("step,loss\n", stream);
    for (int64_t step = 0; step < kiln_svi_steps(fit) && !ferror(stream); step++) {
        fprintf(stream, "%" PRId64 ",%s\n", step + 1, kiln_number_exact(losses[step]).chars);
    }
    return KILN_OK;
}

typedef struct block_list {
    kiln_block *blocks;
    int count;
} block_list;

static kiln_status list_blocks(const kiln_draws *draws, block_list *list) {
    int sites = kiln_draws_site_count(draws);
    list->count = sites + kiln_draws_site_count(kiln_draws_sampler(draws));
    list->blocks = calloc((size_t)list->count + 1, sizeof *list->blocks);
    if (!list->blocks) return kiln_fail_memory();
    for (int i = 0; i < list->count; i++) {
        const kiln_drawn_site *site = i < sites
                                          ? kiln_draws_at(draws, i)
                                          : kiln_draws_at(kiln_draws_sampler(draws), i - sites);
        list->blocks[i] = (kiln_block){.name = site->name,
                                       .shape.rank = site->rank,
                                       .draws = site->draw_count,
                                       .values = site->draws};
        memcpy(list->blocks[i].shape.sizes, site->sizes, sizeof site->sizes);
    }
    return KILN_OK;
}

static kiln_status write_draws_csv(FILE *stream, const void *context) {
    const block_list *list = context;
    kiln_stan_csv_write(stream, list->blocks, list->count);
    return KILN_OK;
}

static kiln_status write_draws_safetensors(FILE *stream, const void *context) {
    const block_list *list = context;
    return kiln_safetensors_write(stream, list->blocks, list->count);
}

/* One byte is enough to meet a disk that is already full. */
static kiln_status write_trial(FILE *stream, const void *context) {
    (void)context;
    fputc('\n', stream);
    return KILN_OK;
}

kiln_status kiln_output_check(const char *folder) {
    kiln_error_clear();
    if (kiln_process_rank() != 0) return KILN_OK;
    kiln_folder_file files[FILE_COUNT];
    name_files(files);
    files[SUMMARY].write = write_trial;
    return kiln_folder_rehearse(folder, files, FILE_COUNT);
}

kiln_status kiln_output_begin_chains(const char *folder, const kiln_draws *draws) {
    kiln_folder_file files[FILE_COUNT];
    name_files(files);
    keep_training(files, draws);
    return kiln_chains_replace(folder, files, FILE_COUNT, draws, 0);
}

kiln_status kiln_output_replace(const char *folder, const kiln_output_options *given,
                                kiln_status (*report)(FILE *stream, const void *options)) {
    kiln_folder_file files[FILE_COUNT];
    name_files(files);
    block_list list = {0};
    const kiln_draws *chains = NULL; /* that get a CSV file each */
    if (given->draws) {
        if (list_blocks(given->draws, &list) != KILN_OK) return KILN_FAILED;
        bool large = given->draws->chains
                         ? !kiln_chains_fit_csv(given->draws)
                         : kiln_stan_csv_bytes(list.blocks, list.count) > LARGEST_DRAWS_CSV_BYTES;
        if (given->draws->chains && !large) chains = given->draws;
        kiln_folder_file *file = &files[large ? DRAWS_SAFETENSORS : DRAWS_CSV];
        file->write = large ? write_draws_safetensors : write_draws_csv;
        file->context = &list;
        files[SUMMARY].write = write_summary;
        files[SUMMARY].context = given->draws;
        keep_training(files, given->draws);
    }
    files[LOSS].write = given->fit ? write_losses : NULL;
    files[LOSS].context = given->fit;
    files[REPORT].write = report;
    files[REPORT].context = given;
    kiln_status status = kiln_chains_replace(folder, files, FILE_COUNT, chains,
                                             chains ? chains->chains->settings.length : 0);
    free(list.blocks);
    if (status == KILN_OK) kiln_output_drop_unfinished(folder);
    return status;
}
